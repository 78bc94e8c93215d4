"""The OpenCL commands of a profile, and the ops that gave them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from ndprof.graph.context import Context
from ndprof.model.calls import Array, Call, arrays_in
from ndprof.model.device import ANY_DEVICE, MIGRATION, Command, DeviceWork, total_work
from ndprof.model.stacks import Frame
from ndprof.text.sources import user_frame

TRANSFERS = (Command.UPLOAD, Command.DOWNLOAD, Command.MAP)
COMPUTING = (Command.LAUNCH, Command.COPY, Command.FILL)
#: Those that take time on the device.
QUEUED = (*COMPUTING, *TRANSFERS)
SETUP = (Command.BUILD, Command.FETCH)
_MAY_NOT_COPY = ("enqueue_map_buffer", "enqueue_map_image", "map", MIGRATION)


class Commands:
    """Rows are given and returned by their index in `data.rows`."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.data = context.data

    @cached_property
    def ops(self) -> Sequence[int]:
        """The ops of the program that are pyopencl's."""
        return sorted(row for row in self.context.on_device if not self.data.rows[row].internal)

    @cached_property
    def devices(self) -> tuple[str, ...]:
        """The names of the devices that were given work."""
        names = {self.context.call(row).op.device for row in self.of(*QUEUED)}
        return tuple(sorted(names - {ANY_DEVICE}))

    def of(self, *kinds: Command) -> list[int]:
        """Return the rows of these kinds of command, whether ops or parts of one."""
        return [row for kind in kinds for row in self._by_kind.get(kind, ())]

    def within(self, op: int, *kinds: Command) -> list[int]:
        """Return the rows of these kinds of command that an op is or gave."""
        return [row for row in self._by_op.get(op, ()) if self.kind(row) in kinds]

    def kind(self, row: int) -> Command | None:
        return self.context.call(row).op.command

    def surely_copies(self, row: int) -> bool:
        """Whether a transfer moved its bytes. For a mapping or a migration, the driver decides."""
        return self.context.call(row).op.name not in _MAY_NOT_COPY

    def work(self, rows: Iterable[int]) -> DeviceWork:
        return total_work(self.data.rows[row].work for row in rows) or DeviceWork()

    def host_ns(self, rows: Iterable[int]) -> int:
        return sum(self.data.rows[row].timing.total_ns for row in rows)

    def running_ns(self, op: int) -> int:
        """Return an op's time on the host, without the builds that it set off."""
        return max(self.host_ns([op]) - self.host_ns(self.within(op, *SETUP)), 0)

    def users_line(self, row: int) -> Frame | None:
        """Return the expression in the user's own code that led to a command, if there is one."""
        op = self.context.tops[row]
        site = self.context.site(op)
        return (site and site.library and user_frame(self.context.stack(op))) or site

    def timed_work(self, rows: Iterable[int]) -> DeviceWork:
        """As `work`. An upload into a new buffer has no event, and takes the host's time."""
        rows = list(rows)
        direct = [row for row in rows if self._is_direct_upload(row)]
        extra = DeviceWork(timed=self.work(direct).commands, run_ns=self.host_ns(direct))
        return total_work([self.work(rows), extra]) or extra

    def _is_direct_upload(self, row: int) -> bool:
        work = self.data.rows[row].work
        return self.kind(row) is Command.UPLOAD and work is not None and work.allocations > 0

    @cached_property
    def _by_op(self) -> dict[int, list[int]]:
        rows = defaultdict(list)
        for row in sorted(self.context.on_device):
            if self.data.rows[row].work is not None and self.kind(row) is not None:
                rows[self.context.tops[row]].append(row)
        return rows

    @cached_property
    def _by_kind(self) -> dict[Command | None, list[int]]:
        rows = defaultdict(list)
        for given in self._by_op.values():
            for row in given:
                rows[self.kind(row)].append(row)
        return rows


def typed_arrays(call: Call) -> list[Array]:
    """Return the pyopencl arrays among a call's operands and results."""
    arrays = arrays_in([*call.arguments, call.result])
    return [array for array in arrays if array.on_device and not array.is_buffer]


def known_ns(work: DeviceWork, ns: int) -> int | None:
    """Return a sum of device times, or None if there were commands and none of them was timed."""
    return ns if work.timed or not work.commands else None
