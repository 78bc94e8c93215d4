"""What each kernel cost to build, against how long it ran."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ndprof.graph.device_commands import SETUP, Commands, known_ns, typed_arrays
from ndprof.model.device import Command, DeviceWork
from ndprof.text.wording import dtype_name


class Kernel(NamedTuple):
    """One kernel of one program. pyopencl builds a program for each combination of dtypes."""

    #: "" for a program from which no kernel was taken.
    name: str
    #: Of the arrays of the op that launched it; empty if it was given bare buffers.
    dtypes: tuple[str, ...]
    #: The rows of its launches; and of its program's builds and its own fetches.
    launch_rows: Sequence[int]
    setup_rows: Sequence[int]
    launches: DeviceWork
    builds: int
    #: Its share of the builds, a fetch for each, and the delay of its first launches, in which
    #: drivers finish compiling. None if the program was built before the recording.
    build_ns: int | None
    #: How many kernels share the builds, in equal parts.
    sharers: int

    @property
    def run_ns(self) -> int | None:
        return known_ns(self.launches, self.launches.run_ns)

    @property
    def first_row(self) -> int:
        """Where it was built; if that was before the recording, where it was first used."""
        return [*self.setup_rows, *self.launch_rows][0]

    @property
    def repaid(self) -> bool | None:
        """Whether it ran for at least as long as it took to build; None if that is not known."""
        if self.build_ns is None or self.run_ns is None:
            return None
        if self.run_ns < self.build_ns and self.launches.timed < self.launches.commands:
            return None
        return self.run_ns >= self.build_ns

    @property
    def label(self) -> str:
        """Return `axpbyz (float32)`."""
        dtypes = f" ({', '.join(self.dtypes)})" if self.dtypes else ""
        return (self.name or "(unused program)") + dtypes


def kernels(commands: Commands) -> list[Kernel]:
    """Return the kernels, with the specialisations of one name together, the costliest first."""
    programs: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for row in commands.of(*SETUP, Command.LAUNCH):
        op = commands.context.call(row).op
        programs[op.program, "" if op.command is Command.BUILD else op.kernel].append(row)
    names: defaultdict[str, list[str]] = defaultdict(list)
    for program, name in programs:
        names[program] += [name] if name else []

    found = [kernel for item in names.items() for kernel in _of_program(commands, programs, *item)]
    by_name: defaultdict[str, int] = defaultdict(int)
    for kernel in found:
        by_name[kernel.name] += _cost(kernel)
    return sorted(found, key=lambda kernel: (-by_name[kernel.name], kernel.name, -_cost(kernel)))


def _cost(kernel: Kernel) -> int:
    return (kernel.build_ns or 0) + kernel.launches.run_ns


def _of_program(
    commands: Commands, rows: dict[tuple[str, str], list[int]], program: str, names: list[str]
) -> Iterator[Kernel]:
    builds = rows.get((program, ""), [])
    times_built = commands.work(builds).commands
    for name in names or [""]:
        own = rows[program, name]
        fetches = [row for row in own if commands.kind(row) is Command.FETCH]
        launch_rows = [row for row in own if commands.kind(row) is Command.LAUNCH]
        launches, sharers = commands.work(launch_rows), len(names) or 1
        build_ns = commands.host_ns(builds) // sharers + _fetch_ns(commands, fetches, times_built)
        yield Kernel(
            name,
            _dtypes(commands, launch_rows or fetches),
            launch_rows,
            [*builds, *fetches],
            launches,
            times_built,
            build_ns + launches.startup_ns if builds else None,
            sharers,
        )


def _fetch_ns(commands: Commands, rows: Sequence[int], needed: int) -> int:
    """Return the time of the first `needed` fetches. Any more are no part of building."""
    made, total_ns = commands.work(rows).commands, commands.host_ns(rows)
    if made <= max(needed, 1):
        return total_ns
    first = commands.data.rows[rows[0]]
    first_ns = first.first_ns // max(first.first_calls, 1)
    return first_ns + (total_ns - first_ns) * max(needed - 1, 0) // (made - 1)


def _dtypes(commands: Commands, rows: Sequence[int]) -> tuple[str, ...]:
    if not rows:
        return ()
    call = commands.context.call(commands.context.tops[rows[0]])
    return tuple(dict.fromkeys(dtype_name(array.dtype) for array in typed_arrays(call)))
