"""The ops of a program on OpenCL devices: which share memory, and on which queues they ran."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ndprof.graph.device_commands import QUEUED, Commands, typed_arrays
from ndprof.graph.flow import Flow, Node, site_key
from ndprof.model.device import Command, Device, DeviceWork, Queue
from ndprof.model.rows import Relation

#: From this many calls on, an expression is taken to be in a loop.
LOOP_CALLS = 10
#: A bare buffer is taken to hold numbers of this size.
_BUFFER_ITEM_BYTES = 4


class Job(NamedTuple):
    """Ops that share device memory, directly or through others."""

    uploads: Sequence[Node]
    kernels: Sequence[Node]
    downloads: Sequence[Node]
    nodes: Sequence[Node]

    @property
    def size(self) -> int:
        """The elements of its largest kernel."""
        return max([1, *map(elements, self.kernels)])


class DeviceGraph:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.commands = Commands(flow.context)

    def giving(self, *kinds: Command) -> list[Node]:
        """Return the ops that are, or gave, one of these kinds of command."""
        tops = self.flow.context.tops
        return [self.flow.node(op) for op in sorted({tops[r] for r in self.commands.of(*kinds)})]

    def work(self, node: Node, *kinds: Command) -> DeviceWork:
        return self.commands.work(self.commands.within(node.index, *kinds))

    def device_of(self, node: Node) -> Device | None:
        """Return the device that an op worked for, if that is known and was only one."""
        devices = {queue.device for queue in self._queues_of(node)}
        return devices.pop() if len(devices) == 1 else None

    def is_in_order(self, node: Node) -> bool:
        """Whether one in-order queue took all the commands that could touch an op's memory."""
        contexts = {queue.context for queue in self._queues_of(node)}
        if any(not queue.context for queue in self._queues):  # which may be any of the others
            return len(self._queues) == 1 and all(queue.in_order for queue in self._queues)
        sharing = [queue for queue in self._queues if queue.context in contexts]
        is_alone = len(sharing) == len({queue.context for queue in sharing})
        return is_alone and all(queue.in_order for queue in sharing)

    @cached_property
    def lends_host_memory(self) -> bool:
        """Whether the host may need a wait before it touches some memory of its own."""
        return self.commands.work(self.commands.of(*Command)).lent > 0

    def _queues_of(self, node: Node) -> set[Queue]:
        """An op that names no queue, as `Buffer` does, goes by its readers, or else by all."""
        for nodes in ([node], node.readers):
            if queues := {queue for each in nodes for queue in self.work(each, *Command).queues}:
                return queues
        return self._queues

    @cached_property
    def _queues(self) -> set[Queue]:
        works = (self.flow.data.rows[row].work for row in self.commands.of(*QUEUED))
        return {queue for work in works if work for queue in work.queues}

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


def elements(node: Node) -> int:
    """Return the size of an op's largest array."""
    arrays = [*node.call.arrays, *typed_arrays(node.call)]
    return max((a.size // (_BUFFER_ITEM_BYTES if a.is_buffer else 1) for a in arrays), default=0)
