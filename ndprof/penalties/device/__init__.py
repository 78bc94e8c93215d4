"""Which calls have which cause on an OpenCL device."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from ndprof.graph.device_graph import DeviceGraph
from ndprof.graph.flow import Node
from ndprof.model.findings import PenaltyCause
from ndprof.penalties.device import builds, launches, transfers


def _every_call(groups: Iterable[Iterable[Node]]) -> dict[int, int]:
    return {node.index: node.count for group in groups for node in group}


#: Each gives the affected calls by row.
DEVICE_RULES: dict[PenaltyCause, Callable[[DeviceGraph], Mapping[int, int]]] = {
    # A read is counted at its index, though it is the download after it that costs.
    PenaltyCause.SCALAR_ACCESS: lambda graph: _every_call([transfers.element_indexing(graph)]),
    PenaltyCause.ROUND_TRIP: lambda graph: _every_call(
        [trip.download, *trip.uploads] for trip in transfers.round_trips(graph)
    ),
    PenaltyCause.READ_BACK: lambda graph: _every_call(transfers.read_backs(graph)),
    PenaltyCause.REPEATED_UPLOAD: transfers.repeated_uploads,
    PenaltyCause.SMALL_DEVICE_WORK: lambda graph: _every_call(
        job.kernels for job in launches.offloaded_jobs(graph) if launches.is_small(job)
    ),
    PenaltyCause.IDLE_DEVICE: lambda graph: _every_call(launches.needless_waits(graph)),
    PenaltyCause.UNPOOLED_ALLOCATION: lambda graph: _every_call([launches.unpooled(graph)]),
    PenaltyCause.UNFUSED_CHAIN: lambda graph: _every_call(launches.chains(graph)),
    PenaltyCause.DEVICE_FLOAT64: lambda graph: _every_call([launches.in_float64(graph)]),
    PenaltyCause.REBUILT_PROGRAM: builds.rebuilds,
    PenaltyCause.REFETCHED_KERNEL: lambda graph: builds.refetches(graph, of_rebuilt=False),
    PenaltyCause.UNREPAID_BUILD: lambda graph: Counter(
        group[0].first_row for group in builds.unrepaid(graph)
    ),
}
