"""Programs that are built again or in vain, and kernels that are taken from them again."""

from collections import defaultdict

from ndprof.graph.device_graph import DeviceGraph
from ndprof.graph.kernels import Kernel, kernels
from ndprof.model.device import Command

#: Where NumPy cannot be timed on a kernel's work, it is taken to be this many times slower.
HOST_SLOWDOWN = 10


def rebuilds(graph: DeviceGraph) -> dict[int, int]:
    return _needless(graph, Command.BUILD)


def refetches(graph: DeviceGraph, *, of_rebuilt: bool) -> dict[int, int]:
    """Return the needless fetches: of programs that were also built again, or of the others."""
    call = graph.flow.context.call
    programs = {call(row).op.program for row in rebuilds(graph)}
    fetches = _needless(graph, Command.FETCH).items()
    return {row: n for row, n in fetches if (call(row).op.program in programs) == of_rebuilt}


def _needless(graph: DeviceGraph, kind: Command) -> dict[int, int]:
    """Return, by row, the commands beyond the first that each process needs."""
    commands, needless = graph.commands, {}
    alike: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
    for row in commands.of(kind):
        op = commands.context.call(row).op
        alike[op.device if kind is Command.BUILD else "", op.program, op.kernel].append(row)
    for rows in alike.values():
        needed = max(graph.flow.data.processes, 1)
        for row in sorted(rows):
            made = commands.work([row]).commands
            if made > needed:
                needless[row] = made - needed
            needed = max(needed - made, 0)
    return needless


def unrepaid(graph: DeviceGraph) -> list[list[Kernel]]:
    """Return the kernels that took far longer to build than they ran.

    They come in the groups that one call builds, as the stages of a reduction are. A program that
    is built again has another cause.
    """
    data = graph.flow.data
    groups: defaultdict[int, list[Kernel]] = defaultdict(list)
    for kernel in kernels(graph.commands):
        if kernel.builds:
            op = graph.flow.context.tops[kernel.first_row]
            is_own = op == kernel.first_row
            groups[data.rows[op].stack if is_own else len(data.stacks) + op].append(kernel)
    return [
        group
        for group in groups.values()
        if all(kernel.repaid is False for kernel in group)
        and all(kernel.builds <= max(data.processes, 1) for kernel in group)
        and build_ns(group) > 2 * HOST_SLOWDOWN * run_ns(group)
    ]


def build_ns(group: list[Kernel]) -> int:
    return sum(kernel.build_ns or 0 for kernel in group)


def run_ns(group: list[Kernel]) -> int:
    return sum(kernel.launches.run_ns for kernel in group)
