"""Slices, transposes and the like, as changes to the index of an element."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ndprof.rules.loops.compiling.elementwise import applied, broadcast
from ndprof.rules.loops.compiling.guard import UnfusableError, names_in, tidied
from ndprof.rules.loops.compiling.kernel import ONE, ZERO, Index, Kernel, Value, joined
from ndprof.rules.loops.nests.polynomials import Polynomial

#: One item of an index: a slice of polynomials, a position, an array of positions, or a new axis.
Item = slice | Polynomial | Value | None
EVERYTHING = slice(None, None, 1)


def differences(kernel: Kernel, whole: Value, axis: int) -> Value:
    """Return `np.diff`."""
    parts = slice(ONE, None, 1), slice(None, -ONE, 1)
    rest = [EVERYTHING] * (len(whole.shape) - 1)
    sides = [indexed(kernel, whole, [*rest[:axis], part, *rest[axis:]]) for part in parts]
    return applied(kernel, "subtract", sides)


def indexed(kernel: Kernel, whole: Value, items: Sequence[Item]) -> Value:
    """Return `whole[items]`, where the items cover every axis."""
    if whole.mask:
        raise UnfusableError("it takes a part of a selection")
    if any(isinstance(item, Value) for item in items):
        return _gathered(kernel, whole, items)
    shape, seen = list[Polynomial](), list[int]()
    #: For each axis of the whole: the first position, the step, and the axis of the result.
    places: list[tuple[Polynomial, int, int]] = []
    for item in items:
        if isinstance(item, Polynomial):
            places.append((item, 0, 0))
            continue
        length, longest = ONE, 1
        if isinstance(item, slice):
            first, length = _span(kernel, item, whole.shape[len(places)])
            longest = whole.seen[len(places)]
            places.append((first, item.step, len(shape)))
        shape.append(length)
        seen.append(longest)
    names = whole.names | names_in(*shape, *(first for first, _, _ in places))
    moved = _moved(whole, lambda index: [first + index[a] * step for first, step, a in places])
    return replace(moved, shape=tuple(shape), seen=tuple(seen), names=names)


def transposed(whole: Value, order: Sequence[int]) -> Value:
    moved = _moved(whole, lambda index: [index[order.index(axis)] for axis in sorted(order)])
    shape, seen = tuple(whole.shape[a] for a in order), tuple(whole.seen[a] for a in order)
    return replace(moved, shape=shape, seen=seen)


def flipped(kernel: Kernel, whole: Value, axes: Sequence[int]) -> Value:
    steps = (-1 if axis in axes else 1 for axis in range(len(whole.shape)))
    return indexed(kernel, whole, [slice(None, None, step) for step in steps])


def rolled(kernel: Kernel, whole: Value, shift: Polynomial, axis: int) -> Value:
    length, is_back = whole.shape[axis], (shift.constant or 0) < 0
    kernel.guard.require(length - abs(shift.constant or 1))
    if shift.constant is None:
        kernel.emit(tidied(f"{(name := kernel.fresh('shift'))} = {shift} % {length}"))
        shift = Polynomial.of(name)

    def wrapped(position: Polynomial) -> Polynomial:
        moved = position - shift
        if is_back:
            return Polynomial.of(f"{moved} if {moved} < {length} else {moved - length}")
        return Polynomial.of(f"{moved} if {position} >= {shift} else {moved + length}")

    moved = _moved(whole, lambda index: [*index[:axis], wrapped(index[axis]), *index[axis + 1 :]])
    return replace(moved, cost=whole.cost + 1)


def padded(kernel: Kernel, whole: Value, count: int) -> Value:
    """Return a value with so many new axes at its end."""
    everything = [EVERYTHING] * len(whole.shape)
    return indexed(kernel, whole, [*everything, *[None] * count])


def _moved(whole: Value, move: Callable[[Index], Sequence[Polynomial]]) -> Value:
    if whole.mask:
        raise UnfusableError("it moves the elements of a selection")
    return replace(whole, at=lambda index: whole.at(tuple(move(index))))


def _span(kernel: Kernel, item: slice, length: Polynomial) -> tuple[Polynomial, Polynomial]:
    """Return the first position of a slice, and how many it has."""

    def position(bound: Polynomial) -> Polynomial:
        is_from_end = bool(bound.terms) and all(n < 0 for n in bound.terms.values())
        kernel.guard.require(-bound - 1 if is_from_end else bound)
        return length + bound if is_from_end else bound

    if item == slice(None, None, -1):
        return length - 1, length
    if item.step < 1:
        raise UnfusableError("it goes backwards")
    first = ZERO if item.start is None else position(item.start)
    end = length if item.stop is None else position(item.stop)
    for claim in first, end - first, length - end:
        kernel.guard.require(claim)
    steps = Polynomial.of(f"{end - first + (item.step - 1)} // {item.step}")
    return first, end - first if item.step == 1 else steps


def _gathered(kernel: Kernel, whole: Value, items: Sequence[Item]) -> Value:
    """Arrays of positions must come first, and whole axes after them."""
    positions = [item for item in items if isinstance(item, Value)]
    rest = len(items) - len(positions)
    is_plain = list(items[len(positions) :]) == [EVERYTHING] * rest
    if not is_plain or any(each.mask or "int" not in each.dtype for each in positions):
        raise UnfusableError("its index is of a rare kind")
    positions = broadcast(kernel, positions)
    rank = len(positions[0].shape)

    def at(index: Index) -> str:
        return whole.at((*(Polynomial.of(p.at(index[:rank])) for p in positions), *index[rank:]))

    shape = positions[0].shape + whole.shape[len(positions) :]
    seen = positions[0].seen + whole.seen[len(positions) :]
    return joined([whole, *positions], at=at, shape=shape, seen=seen, cost=1)
