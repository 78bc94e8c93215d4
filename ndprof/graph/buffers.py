"""Which operands are the same memory, through views and writes, and which ops allocated it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ndprof.graph.flow import Flow, Node
from ndprof.model.calls import Array, Effect
from ndprof.model.rows import Relation

#: The search stops here, as where one helper is handed all the arrays of a program.
_MOST_USES = 5000
#: These views give the memory other axes, so that a layout of one side says nothing of the other.
_RESHAPES = frozenset({"ravel", "reshape", "view"})


class Use(NamedTuple):
    """One of an op's `Call.arrays`."""

    node: Node
    position: int

    @property
    def form(self) -> Array:
        return self.node.call.arrays[self.position]

    @property
    def is_write(self) -> bool:
        return self.position == self.node.call.destination


@dataclass(eq=False)
class Buffer:
    """An array with its views. Arrays that take turns as one operand count as one."""

    #: Empty for an array from before the recording, or from compiled code.
    makers: list[Node] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    is_complete: bool = True

    @property
    def form(self) -> Array:
        """The whole array, as far as any op has seen it."""
        made = [maker.result for maker in self.makers if maker.result]
        return max([*made, *(use.form for use in self.uses)], key=lambda form: form.size)


class Buffers:
    def __init__(self, flow: Flow, identity: Callable[[Use], Hashable]) -> None:
        """`identity` tells apart arrays of one form that no recorded op made."""
        self._flow = flow
        self._identity = identity
        #: By operand, and by the op whose result it is.
        self._found: dict[Use | Node, Buffer] = {}

    def of(self, start: Use | Node) -> Buffer:
        """Return the buffer of an operand, or of an op's result."""
        if start not in self._found:
            buffer = Buffer()
            self._gather(buffer, [start])
            if not buffer.makers and buffer.uses:
                self._gather(buffer, list(self._lookalikes(buffer)))
            buffer.uses.sort(key=lambda use: (use.node.index, use.position))
        return self._found[start]

    def _gather(self, buffer: Buffer, pending: list[Use | Node]) -> None:
        while pending:
            if (each := pending.pop()) in self._found:
                continue
            self._found[each] = buffer
            if isinstance(each, Use):
                buffer.uses.append(each)
            elif _passed_on(each) is None:
                buffer.makers.append(each)
            if len(buffer.uses) < _MOST_USES:
                pending += self._neighbours(each)
            else:
                buffer.is_complete = False

    def _neighbours(self, each: Use | Node) -> Iterator[Use | Node]:
        flow = self._flow
        if isinstance(each, Node):
            for link in flow.feeds[1].get(each.index, ()):
                target = flow.node(link.target)
                if not target.row.internal and link.operand < len(target.call.arrays):
                    yield Use(target, link.operand)
            if (position := _passed_on(each)) is not None:
                yield Use(each, position)
            return
        node, position = each
        yield from (flow.node(flow.context.tops[link.source]) for link in node.feeds(position))
        if _passed_on(node) == position:
            yield node
        for other, array in enumerate(node.call.arrays):
            for earlier in (array.same_as, array.shares_with):
                if earlier is not None and position in (other, earlier):
                    yield from (Use(node, other), Use(node, earlier))

    def _lookalikes(self, buffer: Buffer) -> Iterator[Use]:
        """Return the operands that have no maker either, and the same form and identity."""
        key = _key(buffer.form)
        identities = {self._identity(use) for use in buffer.uses if _key(use.form) == key}
        return (use for use in self._unmade.get(key, ()) if self._identity(use) in identities)

    @cached_property
    def _unmade(self) -> dict[Hashable, list[Use]]:
        """The operands that in some call came from no recorded op, by their form."""
        context, uses = self._flow.context, defaultdict(list)
        fed = Counter[tuple[int, int]]()
        for link in context.links[Relation.FEEDS]:
            fed[link.target, link.operand] += link.count
        arrays = [call.arrays for call in context.data.calls]
        for row in context.ops:
            for position, array in enumerate(arrays[context.columns.calls[row]]):
                if fed[row, position] < context.columns.counts[row]:
                    uses[_key(array)].append(Use(self._flow.node(row), position))
        return uses


def _key(array: Array) -> Hashable:
    return array.dtype, array.shape, array.strides


def _passed_on(node: Node) -> int | None:
    """Return the operand in whose memory the op's result lies."""
    call = node.call
    if call.effect is not Effect.VIEW or not call.arrays:
        return call.destination
    is_reshaped = node.result is not None and node.result.shape != call.arrays[0].shape
    return None if node.name in _RESHAPES and is_reshaped else 0
