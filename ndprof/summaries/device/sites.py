"""Kernels, transfers and waits, by the expression that caused them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ndprof.graph.device_commands import COMPUTING, TRANSFERS, Commands
from ndprof.model.device import Command, DeviceWork
from ndprof.model.stacks import Frame


class DeviceSite(NamedTuple):
    """The commands of one kind that one op gave at one expression."""

    #: In the user's own code, if that is on the stack.
    frame: Frame | None
    #: The library that made the op on its behalf, or "".
    library: str
    op: str
    device: str
    kind: Command | None
    #: How often the op was called.
    calls: int
    work: DeviceWork
    #: The time of the ops on the host, without their builds and their waits for earlier commands.
    host_ns: int
    #: False for mappings and migrations, which have no rate as they may copy nothing.
    copies: bool

    @property
    def bytes_per_second(self) -> float | None:
        """Over the commands that were timed, taken to be of the mean size."""
        work = self.work
        if not (work.run_ns and work.commands):
            return None
        return work.nbytes * work.timed / work.commands / work.run_ns * 1e9


def kernel_sites(commands: Commands) -> list[DeviceSite]:
    """Return where launches, fills and copies on the device come from, the longest first."""
    rows = commands.of(*COMPUTING)
    return sorted(_sites(commands, rows, False), key=lambda s: (-s.work.run_ns, -s.host_ns))


def transfer_sites(commands: Commands) -> list[DeviceSite]:
    """Return where transfers come from, each direction apart, the most bytes first."""
    sites = _sites(commands, commands.of(*TRANSFERS), True)
    return sorted(sites, key=lambda site: -site.work.nbytes)


def wait_sites(commands: Commands) -> list[DeviceSite]:
    """Return where the host stood still for the device, the longest first."""
    rows = [row for row in commands.of(Command.WAIT, *TRANSFERS) if commands.work([row]).wait_ns]
    return sorted(_sites(commands, rows, False), key=lambda site: -site.work.wait_ns)


def _sites(commands: Commands, rows: Iterable[int], by_kind: bool) -> list[DeviceSite]:
    context = commands.context
    groups: defaultdict[tuple[Frame | None, str, str, str, Command | None], list[int]]
    groups = defaultdict(list)
    for row in rows:
        top, op = context.tops[row], context.call(row).op
        kind = op.command if by_kind else None
        frame, site = commands.users_line(row), context.site(top)
        library = site.library if site and site is not frame else ""
        groups[frame, library, context.call(top).op.name, op.device, kind].append(row)

    sites = []
    for key, members in groups.items():
        ops = {context.tops[row] for row in members}
        calls = sum(commands.data.rows[op].count for op in ops)
        host_ns = sum(map(commands.running_ns, ops))
        copies = all(map(commands.surely_copies, members))
        sites.append(DeviceSite(*key, calls, commands.timed_work(members), host_ns, copies))
    return sites
