"""The program's ops as a graph, from the op that made an array to those that read it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from functools import cached_property
from operator import attrgetter
from typing import Any

from ndprof.graph.call_costs import first_call_extra_ns
from ndprof.graph.context import Context
from ndprof.model.calls import Argument, Array, Effect, Family, Items, Value, arrays_in
from ndprof.model.rows import Detail, Link, Relation
from ndprof.ops.access import Access, access_of
from ndprof.ops.spellings import is_idle, meaning
from ndprof.text.sources import user_frame

#: How far a chain of views is followed, and one of writes into the same array.
_MOST_VIEWS, _MOST_WRITES = 8, 24
#: A wait just before a call can be booked on it, so that it seems not to have run at all.
_LEAST_RUNNING = 1 / 32
_COUNT = attrgetter("count")


class Flow:
    """Makes each node when it is first asked for, so that a large profile stays cheap."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.data = context.data
        self.sources = context.sources
        self._nodes: list[Node | None] = [None] * len(context.data.rows)
        self._rows_by_stack: dict[str, defaultdict[int, list[int]]] = {}

    def node(self, row: int) -> Node:
        if (node := self._nodes[row]) is None:
            node = self._nodes[row] = Node(self, row)
        return node

    def named(self, names: Set[str]) -> Iterator[Node]:
        """Yield the program's ops that have one of these names and compute something."""
        for name in sorted(names & self._rows_by_name.keys()):
            yield from map(self.node, self._rows_by_name[name])

    def on_stack(self, name: str, stack: int) -> list[Node]:
        if name not in self._rows_by_stack:
            self._rows_by_stack[name] = defaultdict(list)
            for row in self._rows_by_name[name]:
                self._rows_by_stack[name][self.data.rows[row].stack].append(row)
        return list(map(self.node, self._rows_by_stack[name][stack]))

    @cached_property
    def _rows_by_name(self) -> defaultdict[str, list[int]]:
        names = [call.op.name if call.effect is Effect.COMPUTE else "" for call in self.data.calls]
        calls, counts = self.context.columns.calls, self.context.columns.counts
        rows = defaultdict(list)
        for row in self.context.ops:
            if counts[row]:
                rows[names[calls[row]]].append(row)
        return rows

    @cached_property
    def feeds(self) -> tuple[dict[int, list[Link]], dict[int, list[Link]]]:
        """The `FEEDS` links between different ops, by the target's op and by the source's."""
        tops = self.context.tops
        into, out = defaultdict(list), defaultdict(list)
        for link in self.context.links[Relation.FEEDS]:
            source, target = tops[link.source], tops[link.target]
            if source != target or target == link.target:
                into[target].append(link)
                out[source].append(link)
        return into, out


class Node:
    """One row. Operands are given by their position among the call's arguments."""

    def __init__(self, flow: Flow, index: int) -> None:
        self.flow = flow
        self.index = index
        self.row = row = flow.data.rows[index]
        self.call = call = flow.data.calls[row.call]
        self.name = call.op.name
        self.count = row.timing.count
        self.result = call.result if isinstance(call.result, Array) else None

    @property
    def meaning(self) -> str:
        """The name that rules know the op by, which its synonyms share."""
        return meaning(self.name)

    @cached_property
    def access(self) -> Access:
        return access_of(self.call, self.flow.context.matmul_packs)

    @cached_property
    def parts(self) -> Sequence[Node]:
        """What NumPy's own code did inside this op."""
        return [self.flow.node(row) for row in self.flow.context.parts(self.index)]

    @property
    def is_described(self) -> bool:
        """Whether the arguments were kept. Without them, no fix can be written for the op."""
        return self.row.detail is not Detail.DROPPED

    @property
    def steady_ns(self) -> int:
        """The row's time, without what only a first call pays."""
        return self.row.timing.total_ns - first_call_extra_ns(self.row)

    @property
    def call_ns(self) -> float:
        """What one call takes when nothing keeps its thread from a core."""
        running = max(1 - self.row.waited_ns / max(self.row.timing.total_ns, 1), _LEAST_RUNNING)
        return self.steady_ns * running / max(self.count, 1)

    @property
    def allocated(self) -> int:
        """The bytes that one call allocates."""
        return self.row.allocated_bytes // max(self.count, 1)

    @property
    def is_elementwise(self) -> bool:
        """Whether this is a plain ufunc with one array result."""
        op = self.call.op
        plain = op.family is Family.UFUNC and not op.core_signature
        return plain and self.result is not None and self.takes_only("out")

    def has(self, rule: Callable[[Access], bool]) -> bool:
        """Whether a rule holds for the call or for one of its parts."""
        return rule(self.access) or any(rule(part.access) for part in self.parts)

    def array(self, position: int = 0) -> Array | None:
        arguments = self.call.arguments
        argument = arguments[position] if position < len(arguments) else None
        return argument if isinstance(argument, Array) else None

    def setting(self, name: str, default: Any = None) -> Any:
        """Return what was passed for a parameter as plain Python; its record if not kept."""
        argument = self.call.argument(name)
        return default if argument is None else plain(argument)

    def takes_only(self, *settings: str, operands: int | None = None) -> bool:
        """Whether every argument after the operands is idle or one of `settings`."""
        call = self.call
        first = (call.op.inputs or 1) if operands is None else operands
        return len(call.names) == len(call.arguments) and all(
            name in settings or is_idle(call, name, argument)
            for name, argument in zip(call.names[first:], call.arguments[first:], strict=True)
        )

    def array_position(self, position: int) -> int:
        """Return where an argument's first array stands in `Call.arrays`."""
        return len(list(arrays_in(self.call.arguments[:position]))) if position else 0

    def feeds(self, array_position: int) -> list[Link]:
        """Return the links that bring one of `Call.arrays`."""
        links = self.flow.feeds[0].get(self.index, ())
        return [k for k in links if k.target == self.index and k.operand == array_position]

    def array_producer(self, array_position: int) -> Node | None:
        """Return the op that most often made or last wrote one of `Call.arrays`."""
        link = max(self.feeds(array_position), key=_COUNT, default=None)
        return self.flow.node(self.flow.context.tops[link.source]) if link else None

    def producer(self, position: int = 0) -> Node | None:
        if self.array(position) is None:
            return None
        return self.array_producer(self.array_position(position))

    def temporary(self, position: int = 0) -> Node | None:
        """Return the op that made an operand for this op alone."""
        producer = self.producer(position)
        return producer if producer is not None and producer.reader is self else None

    def maker(self, array_position: int = 0) -> Node | None:
        """Return the producer of one of `Call.arrays`, looking through views."""
        node = self.array_producer(array_position)
        for _ in range(_MOST_VIEWS):
            if node is None or node.call.effect is not Effect.VIEW:
                return node
            node = node.array_producer(0)
        return None

    def allocator(self, array_position: int) -> Node | None:
        """Return the producer of one of `Call.arrays`, looking through the ops that wrote it."""
        node = self.array_producer(array_position)
        for _ in range(_MOST_WRITES):
            if node is None or node.call.destination is None:
                return node
            node = node.array_producer(node.call.destination)
        return None

    def uses_of(self, array_position: int) -> float:
        """Return for how many calls in a row one of `Call.arrays` may hold the same data."""
        array, maker = self.call.arrays[array_position], self.maker(array_position)
        is_view = (producer := self.array_producer(array_position)) is not maker
        if is_view and producer and producer.count > 1 and array.owner_nbytes > 4 * array.nbytes:
            return self.count / producer.count  # most likely another slice each time
        return self.count / (maker.count if maker else 1)

    @cached_property
    def readers(self) -> Sequence[Node]:
        """The ops that took this op's results as operands, in the order of their first calls."""
        tops = self.flow.context.tops
        rows = sorted({tops[link.target] for link in self.flow.feeds[1].get(self.index, ())})
        nodes = map(self.flow.node, rows)
        return [node for node in nodes if node.call.effect is not Effect.INSPECT]

    @cached_property
    def reader(self) -> Node | None:
        """The one op that reads this op's results, once each.

        Where its shapes vary with the data it has many rows, and the commonest stands for them.
        """
        readers = self.readers
        if len({(node.row.stack, node.name) for node in readers}) != 1 or self in readers:
            return None
        if sum(node.count for node in readers) != self.count or readers[0].index < self.index:
            return None
        if not all(node.is_described for node in (self, *readers)):
            return None
        return max(readers, key=_COUNT)

    @property
    def siblings(self) -> list[Node]:
        """The rows of the same op on the same stack, this one included."""
        return self.flow.on_stack(self.name, self.row.stack) or [self]

    def positions_in(self, reader: Node) -> list[int]:
        """Return the arguments of `reader` that are this op's result."""
        return [i for i in range(len(reader.call.arguments)) if reader.producer(i) is self]

    def overwrites(self, maker: Node) -> bool:
        """Whether this op writes into the result of `maker`."""
        written = self.call.destination
        return written is not None and self.array_producer(written) is maker

    def is_only_read(self, views: int = _MOST_VIEWS) -> bool:
        """Whether no op writes into this op's result, or into a view of it."""
        for reader in self.readers:
            if reader.overwrites(self):
                return False
            if reader.call.effect is Effect.VIEW and not (views and reader.is_only_read(views - 1)):
                return False
        return True

    def is_freed_after(self, reader: Node) -> bool:
        """Whether `reader` overwrote the results, or they were freed right after it."""
        if reader.overwrites(self):
            return True
        rows, stack = self.flow.data.rows, reader.row.stack
        links = self.flow.feeds[1].get(self.index, ())
        return 2 * sum(k.last_uses for k in links if rows[k.target].stack == stack) >= self.count


def site_key(node: Node) -> Hashable:
    """Return the expression, with the user's line that led there if it is in a library."""
    context = node.flow.context
    site = context.site(node.index)
    return site, site and site.library and user_frame(context.stack(node.index))


def plain(argument: Argument) -> Any:
    """Return a setting as a Python value, a sequence as a tuple, and anything else unchanged."""
    if isinstance(argument, Items) and argument.length == len(argument.items):
        return tuple(map(plain, argument.items))
    if isinstance(argument, Value) and (
        argument.value is not None or argument.type_name == "NoneType"
    ):
        return argument.value
    return argument
