"""A loop takes its buffers from the driver and gives them back, where a pool would keep them."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from ndprof.graph.flow import Node
from ndprof.model.device import Command
from ndprof.model.findings import PenaltyCause
from ndprof.replay.device.steps import ALLOCATE, Step
from ndprof.rules.device.bench import Bench, rule_for
from ndprof.rules.device.scene import LOOP_CALLS, Scene, all_calls
from ndprof.rules.saving import Saving, Stage

if TYPE_CHECKING:
    from ndprof.replay.device.lab import Lab

_ADVICE = (
    "Each pass takes new buffers from the driver. Make `pool ="
    " cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))` once, and pass `allocator=pool`"
    " where the first arrays are made; results inherit it. For a bare buffer, call `pool(size)`."
)
_MOST_SIZES = 4
_LARGEST_SHARE = 0.8
#: A smaller gain is within the noise of the measurement.
_LEAST_SHARE = 0.1


def affected(scene: Scene) -> Mapping[int, int]:
    return all_calls([_allocating(scene)])


def claims(scene: Scene, bench: Bench) -> Iterator[Saving]:
    by_size: defaultdict[int, list[Node]] = defaultdict(list)
    for node in _allocating(scene):
        work = scene.work(node, Command.ALLOCATE)
        by_size[work.nbytes // work.commands].append(node)
    ranked = sorted(by_size.items(), key=lambda item: -sum(map(scene.cost_ns, item[1])))
    for number, (nbytes, nodes) in enumerate(ranked):
        saved_ns = None
        if number < _MOST_SIZES and sum(map(scene.cost_ns, nodes)) >= bench.least_ns:
            device = next(iter(scene.commands.devices), "")
            saved_ns = bench.measure(device, functools.partial(_saved_ns, nbytes))
        for node in nodes:
            rows = scene.commands.within(node.index, Command.ALLOCATE)
            spent_ns = max(scene.cost_ns(node), 1)
            # Most drivers allocate when a buffer is first used, which only a measurement shows.
            lost_ns = scene.commands.host_ns(rows) / 2
            if saved_ns is not None:
                lost_ns = saved_ns * scene.commands.work(rows).freed
            share = lost_ns / spent_ns
            if share >= _LEAST_SHARE:
                yield Saving(
                    rule_for(PenaltyCause.UNPOOLED_ALLOCATION),
                    node,
                    {node.index: (spent_ns, min(share, _LARGEST_SHARE))},
                    _ADVICE,
                    measured=saved_ns is not None and share <= _LARGEST_SHARE,
                    root=PenaltyCause.UNPOOLED_ALLOCATION,
                    stage=Stage.HOIST,
                    appeal=0.5,
                )


def _allocating(scene: Scene) -> list[Node]:
    nodes = scene.giving(Command.ALLOCATE)
    return [node for node in nodes if scene.work(node, Command.ALLOCATE).freed >= LOOP_CALLS]


def _saved_ns(nbytes: int, lab: Lab) -> float:
    steps, size = [Step(ALLOCATE, "<f4")] * 4, max(nbytes // 4, 1)
    return max(lab.device_ns(steps, size) - lab.device_ns(steps, size, pooled=True), 0) / len(steps)
