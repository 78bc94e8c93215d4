"""The hint for float64 on a device that is much slower at it than at float32."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING

from ndprof.graph.device_graph import elements
from ndprof.graph.flow import Node
from ndprof.model.device import Command
from ndprof.model.findings import PenaltyCause
from ndprof.penalties.device import launches
from ndprof.replay.device.steps import Step, step_of
from ndprof.rules.device.costs import DeviceCosts, device_hint
from ndprof.rules.rule import Rule
from ndprof.rules.saving import Saving

if TYPE_CHECKING:
    from ndprof.replay.device.timer import DeviceTimer

#: Twice the bytes take twice the time on any device.
_SLOW = 2.5
#: Stands in for a kernel that cannot be run again, which is then taken to gain by its bytes alone.
_PROBE, _UNKNOWN_KERNEL_SHARE = Step("exp", "<f8"), 0.5
#: The user has to judge whether the precision will do.
_APPEAL = 0.7


@device_hint(
    "device-float64",
    PenaltyCause.DEVICE_FLOAT64,
    "Kernels compute in float64, and this device is much slower at that than at float32. Use "
    "float32 if 7 digits are enough.",
    "return clmath.exp(x.astype(np.float64))",
)
def device_float64(rule: Rule, costs: DeviceCosts) -> Iterator[Saving]:
    graph = costs.graph
    alike: defaultdict[tuple[Hashable, Step | None, int], list[Node]] = defaultdict(list)
    for node in launches.in_float64(graph):
        if 2 * graph.work(node, Command.LAUNCH).run_ns > costs.of(node):
            alike[graph.device_of(node), step_of(node), elements(node)].append(node)
    for (device, step, size), nodes in sorted(alike.items(), key=lambda i: -costs.of_all(i[1])):
        if costs.of_all(nodes) < costs.least_ns:
            return
        ratio = costs.measure(nodes[0], functools.partial(_slowdown, step, size), builds=True)
        if ratio is None or ratio < _SLOW:
            continue
        for node in nodes:
            yield Saving(
                rule,
                node,
                {node.index: (costs.of(node), 1 - 1 / ratio if step else _UNKNOWN_KERNEL_SHARE)},
                f"On this device `{(step or _PROBE).name}` takes {ratio:.1f} times as long in"
                " float64 as in float32. If 7 digits are enough, upload `x.astype(np.float32)`,"
                " and give scalars as `np.float32`.",
                measured=step is not None,
                caveat="float32 changes the rounding: compare the results.",
                root=(rule, device),
                appeal=_APPEAL,
            )


def _slowdown(step: Step | None, size: int, timer: DeviceTimer) -> float:
    double = (step or _PROBE)._replace(dtype="<f8")
    single_ns = timer.device_ns([double._replace(dtype="<f4")], size, novel=True)
    return timer.device_ns([double], size, novel=step is None) / single_ns
