"""Kernels compute in float64, on a device that is much slower at it than at float32."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from ndprof.graph.device_commands import typed_arrays
from ndprof.graph.flow import Node
from ndprof.model.device import Command
from ndprof.model.findings import PenaltyCause
from ndprof.replay.device.steps import Step, elements, step_of
from ndprof.rules.device.bench import Bench, rule_for
from ndprof.rules.device.scene import Scene, all_calls
from ndprof.rules.saving import Saving

if TYPE_CHECKING:
    from ndprof.replay.device.lab import Lab

#: Twice the bytes take twice the time on any device.
_SLOW = 2.5
#: Stands in for a kernel that cannot be run again.
_PROBE = Step("exp", "<f8")
_DOUBLES = ("<f8", "<c16")


def affected(scene: Scene) -> Mapping[int, int]:
    return all_calls([_in_float64(scene)])


def claims(scene: Scene, bench: Bench) -> Iterator[Saving]:
    """Only a measurement can tell, so there is no finding without one."""
    alike: defaultdict[tuple[str, Step | None, int], list[Node]] = defaultdict(list)
    for node in _in_float64(scene):
        if 2 * scene.work(node, Command.LAUNCH).run_ns > scene.cost_ns(node):
            alike[node.call.op.device, step_of(node), elements(node)].append(node)
    for (device, step, size), nodes in sorted(
        alike.items(), key=lambda item: -sum(map(scene.cost_ns, item[1]))
    ):
        if sum(map(scene.cost_ns, nodes)) < bench.least_ns:
            return
        ratio = bench.measure(device, functools.partial(_slowdown, step, size), builds=True)
        if ratio is None or ratio < _SLOW:
            continue
        for node in nodes:
            yield Saving(
                rule_for(PenaltyCause.DEVICE_FLOAT64),
                node,
                {node.index: (scene.cost_ns(node), 1 - 1 / ratio if step else 0.5)},
                f"On this device `{(step or _PROBE).name}` takes {ratio:.1f} times as long in"
                " float64 as in float32. If 7 digits are enough, upload `x.astype(np.float32)`,"
                " and give scalars as `np.float32`.",
                measured=step is not None,
                caveat="float32 changes the rounding: compare the results.",
                root=(PenaltyCause.DEVICE_FLOAT64, device),
                appeal=0.7,
            )


def _in_float64(scene: Scene) -> list[Node]:
    nodes = scene.giving(Command.LAUNCH)
    return [node for node in nodes if any(a.dtype in _DOUBLES for a in typed_arrays(node.call))]


def _slowdown(step: Step | None, size: int, lab: Lab) -> float:
    double = (step or _PROBE)._replace(dtype="<f8")
    single_ns = lab.device_ns([double._replace(dtype="<f4")], size, novel=True)
    return lab.device_ns([double], size, novel=step is None) / single_ns
