"""The device ops of a program as a graph, with what each adds to the wall time."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ndprof.graph.device_commands import COMPUTING, TRANSFERS, Commands
from ndprof.graph.flow import Flow, Node, site_key
from ndprof.model.device import Command, DeviceWork
from ndprof.model.rows import Relation

#: From this many calls on, an expression is taken to be in a loop.
LOOP_CALLS = 10
#: Where NumPy cannot be timed on a kernel's work, it is taken to be this many times slower.
HOST_SLOWDOWN = 10


class Job(NamedTuple):
    """Ops that share device memory, directly or through others."""

    uploads: Sequence[Node]
    kernels: Sequence[Node]
    downloads: Sequence[Node]
    nodes: Sequence[Node]


class Scene:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.commands = Commands(flow.context)

    def giving(self, *kinds: Command) -> list[Node]:
        """Return the ops that are, or gave, one of these kinds of command."""
        tops = self.flow.context.tops
        return [self.flow.node(op) for op in sorted({tops[r] for r in self.commands.of(*kinds)})]

    def work(self, node: Node, *kinds: Command) -> DeviceWork:
        return self.commands.work(self.commands.within(node.index, *kinds))

    def cost_ns(self, node: Node) -> float:
        """Return an op's host time without builds, and the part of the host's waits it caused."""
        host_ns = min(node.steady_ns, self.commands.running_ns(node.index))
        waited_ns = self.work(node, *Command).wait_ns
        if node.call.op.command is Command.WAIT:
            host_ns = 0
        exposed, latent = self._waits
        return (
            max(host_ns, self.work(node, *TRANSFERS).run_ns)
            + exposed * self.work(node, *COMPUTING).run_ns
            + latent * waited_ns
        )

    @cached_property
    def _waits(self) -> tuple[float, float]:
        """The share of device time that the host waited for, and that of waits which is latency."""
        computing = self.commands.work(self.commands.of(*COMPUTING))
        waited_ns = self.commands.work(self.commands.of(*Command)).wait_ns
        steady_ns = max(waited_ns - computing.startup_ns, 0)
        if computing.timed < computing.commands / 2:
            return 0, 0
        exposed = min(steady_ns / max(computing.run_ns, 1), 1)
        return exposed, max(steady_ns - computing.run_ns, 0) / max(waited_ns, 1)

    @cached_property
    def jobs(self) -> list[Job]:
        flow, tops = self.flow, self.flow.context.tops
        neighbours: dict[int, set[int]] = {op: set() for op in self.commands.ops}
        for op, linked in neighbours.items():
            arrays = flow.node(op).call.arrays
            for link in flow.context.links_into(op, Relation.FEEDS):
                shared = link.operand < len(arrays) and arrays[link.operand].on_device
                if shared and tops[link.source] in neighbours:
                    linked.add(tops[link.source])
                    neighbours[tops[link.source]].add(op)
        return [self._job(group) for group in _components(neighbours)]

    def _job(self, ops: Iterable[int]) -> Job:
        nodes = [self.flow.node(op) for op in sorted(ops)]

        def giving(*kinds: Command) -> list[Node]:
            return [node for node in nodes if self.commands.within(node.index, *kinds)]

        downloads = giving(Command.DOWNLOAD, Command.MAP)
        return Job(giving(Command.UPLOAD), giving(Command.LAUNCH), downloads, nodes)


def _components(neighbours: dict[int, set[int]]) -> Iterator[set[int]]:
    seen: set[int] = set()
    for start in neighbours:
        if start not in seen:
            members, pending = {start}, [start]
            while pending:
                found = neighbours[pending.pop()] - members
                members |= found
                pending += found
            seen |= members
            yield members


def in_loops(nodes: Iterable[Node], fewest: int = LOOP_CALLS) -> list[list[Node]]:
    """Group ops by expression, and keep the groups with enough calls."""
    groups: defaultdict[Hashable, list[Node]] = defaultdict(list)
    for node in nodes:
        groups[site_key(node)].append(node)
    return [group for group in groups.values() if calls_of(group) >= fewest]


def calls_of(nodes: Iterable[Node]) -> int:
    return sum(node.count for node in nodes)


def all_calls(groups: Iterable[Iterable[Node]]) -> dict[int, int]:
    """Return what a cause's `affected` gives, for ops of which every call is affected."""
    return {node.index: node.count for group in groups for node in group}
