"""Hints that rest on a queue's order: fewer waits, and buffers from a pool."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING

from ndprof.graph.device_graph import calls_of
from ndprof.graph.flow import Node
from ndprof.model.device import Command
from ndprof.model.findings import PenaltyCause
from ndprof.penalties.device import launches
from ndprof.replay.device.steps import ALLOCATE, Step
from ndprof.rules.device.costs import DeviceCosts, device_hint
from ndprof.rules.rule import Rule
from ndprof.rules.saving import Saving, Stage
from ndprof.text.wording import counted, duration

if TYPE_CHECKING:
    from ndprof.replay.device.timer import DeviceTimer

_POOL_ADVICE = (
    "Each pass takes new buffers from the driver. Make `pool ="
    " cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))` once, and pass `allocator=pool`"
    " where the first arrays are made; results inherit it. For a bare buffer, call `pool(size)`."
)
_MOST_SIZES_MEASURED = 4
_ALLOCATIONS_TIMED = 4
_LARGEST_SHARE = 0.8
#: A smaller gain is within the noise of the measurement.
_LEAST_SHARE = 0.1
#: A pool changes every place where arrays are made.
_POOL_APPEAL = 0.5


@device_hint(
    "wait-in-loop",
    PenaltyCause.IDLE_DEVICE,
    "The host waits in every pass, and the device then has nothing to do until the host goes on."
    " Wait once, at the end. It applies only to one in-order queue, in a program that has no"
    " non-blocking transfers and shares no memory with the device.",
    "for _ in range(100):\n    x *= 2\n    queue.finish()\n    prepare_next()",
)
def wait_in_loop(rule: Rule, costs: DeviceCosts) -> Iterator[Saving]:
    for nodes in launches.needless_waits(costs.graph):
        works = {node.index: costs.graph.work(node, Command.WAIT) for node in nodes}
        idle_ns = sum(work.idle_ns for work in works.values())
        rows = {
            row: (work.wait_ns + work.idle_ns, work.idle_ns / (work.wait_ns + work.idle_ns))
            for row, work in works.items()
            if work.idle_ns
        }
        yield Saving(
            rule,
            max(nodes, key=lambda node: works[node.index].idle_ns),
            rows,
            f"After these {counted(calls_of(nodes), 'wait')} the device stood idle for"
            f" {duration(idle_ns)} that the host's work could have overlapped. This queue keeps its"
            " commands in order by itself, and `.get()` waits as needed. Wait once, at the end.",
            caveat="A CPU device gains this only if the host has a core to spare. Keep a wait"
            " after which the host reads a clock, or memory that the device writes.",
            stage=Stage.HOIST,
            calls=calls_of(nodes),
        )


@device_hint(
    "unpooled-allocation",
    PenaltyCause.UNPOOLED_ALLOCATION,
    "A loop takes its buffers from the driver and gives them back, where a `MemoryPool` would keep"
    " them. It applies only to one in-order queue: on any other, a pool hands out a buffer that is"
    " still being read.",
    "for k in range(100):\n    y = x * k",
)
def unpooled_allocation(rule: Rule, costs: DeviceCosts) -> Iterator[Saving]:
    graph, commands = costs.graph, costs.graph.commands
    alike: defaultdict[tuple[Hashable, int], list[Node]] = defaultdict(list)
    for node in launches.unpooled(graph):
        work = graph.work(node, Command.ALLOCATE)
        alike[graph.device_of(node), work.nbytes // work.commands].append(node)
    ranked = sorted(alike.items(), key=lambda item: -costs.of_all(item[1]))
    for number, ((_, nbytes), nodes) in enumerate(ranked):
        saved_ns = None
        if number < _MOST_SIZES_MEASURED and costs.of_all(nodes) >= costs.least_ns:
            saved_ns = costs.measure(nodes[0], functools.partial(_saved_ns, nbytes))
        for node in nodes:
            rows = commands.within(node.index, Command.ALLOCATE)
            spent_ns = max(costs.of(node), 1)
            # Most drivers allocate when a buffer is first used, which only a measurement shows.
            lost_ns = commands.host_ns(rows) / 2
            if saved_ns is not None:
                lost_ns = saved_ns * commands.work(rows).freed
            share = lost_ns / spent_ns
            if share >= _LEAST_SHARE:
                yield Saving(
                    rule,
                    node,
                    {node.index: (spent_ns, min(share, _LARGEST_SHARE))},
                    _POOL_ADVICE,
                    measured=saved_ns is not None and share <= _LARGEST_SHARE,
                    caveat="Use the pool's buffers on this one queue only.",
                    root=rule,
                    stage=Stage.HOIST,
                    appeal=_POOL_APPEAL,
                )


def _saved_ns(nbytes: int, timer: DeviceTimer) -> float:
    steps, size = [Step(ALLOCATE, "<f4")] * _ALLOCATIONS_TIMED, max(nbytes // 4, 1)
    saved_ns = timer.device_ns(steps, size) - timer.device_ns(steps, size, pooled=True)
    return max(saved_ns, 0) / len(steps)
