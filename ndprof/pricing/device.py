"""Runs the hints for OpenCL devices."""

from collections.abc import Collection

from ndprof.graph.device_graph import DeviceGraph
from ndprof.graph.flow import Flow
from ndprof.model.findings import Finding
from ndprof.replay.session import Session
from ndprof.rules.device import builds, fusion, layouts, precision, queues, small_jobs, transfers
from ndprof.rules.device.costs import DeviceCosts
from ndprof.rules.saving import Saving

#: Those that measure come in the order of the builds that they need, the fewest first.
_RULES = (
    transfers.element_access,
    transfers.round_trip,
    transfers.read_back,
    transfers.repeated_upload,
    queues.wait_in_loop,
    builds.rebuilt_program,
    builds.refetched_kernel,
    builds.unrepaid_build,
    queues.unpooled_allocation,
    small_jobs.small_device_work,
    fusion.unfused_chain,
    precision.device_float64,
)


def price_device(
    flow: Flow, session: Session, least_ns: float, ignored: Collection[str]
) -> tuple[list[Saving], list[Finding]]:
    """Return the savings on devices, and the findings about wrong results."""
    costs = DeviceCosts(DeviceGraph(flow), session, least_ns)
    rules = [rule for rule in _RULES if rule.name not in ignored]
    savings = [saving for rule in rules for saving in rule.finder(rule, costs)]
    return savings, list(layouts.wrong_results(costs.graph))
