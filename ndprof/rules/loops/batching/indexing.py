"""Batches a subscript: as a slice where it can be one, and else as windows or as a gather."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import limits
from ndprof.rules.loops.batching.dependence import Access, Reach
from ndprof.rules.loops.batching.elementwise import as_array
from ndprof.rules.loops.batching.values import (
    ONE,
    Axis,
    Extent,
    Factor,
    Place,
    Span,
    Value,
    arranged,
    broadcast_shape,
    whole,
)
from ndprof.rules.loops.nests.nest import UnbatchableError, plain
from ndprof.rules.loops.nests.polynomials import Polynomial
from ndprof.rules.loops.nests.surroundings import dimension

#: An index as it is written. None adds an axis, and an ellipsis has been spelled out.
Index = Value | Span | None
#: Reading or writing an element through an index array costs about so many additions.
GATHER = 5
#: A slice that stops this near the end of its axis is written as `a[:-2]`.
_MOST_FROM_THE_END = 64
_WINDOWS = "np.lib.stride_tricks.sliding_window_view"


class Located(NamedTuple):
    """Code for a place in all passes."""

    array: str
    parts: list[str]
    #: The axes of `array[parts]` in order, labelled as in `Value.labels`.
    labels: list[Hashable]
    shape: tuple[Extent, ...]
    #: The axes of the index arrays, which are empty for a view.
    gathered: list[Hashable]

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(label for label in self.labels if isinstance(label, Axis))

    @property
    def subscript(self) -> str:
        index = list(self.parts)
        while index[-1:] == [":"]:
            index.pop()
        return ", ".join(index)

    @property
    def target(self) -> str:
        return f"({self.array})[{self.subscript or ':'}]"


def subscripted(
    batch: Batch, source: Place | Value, indices: Sequence[Index], text: str
) -> Place | Value:
    """Return a part of a place or of a value. It stays a place for as long as it is a view."""
    place = source if isinstance(source, Place) else source.place or whole(source)
    if any(not isinstance(each, Span) or not each.is_whole for each in _own_axes(place)):
        value = source if isinstance(source, Value) else load(batch, source, text)
        place = whole(value if value.is_shared or value.is_volatile else batch.read_once(value))
    if any(
        isinstance(each, Value) and (each.converted or each.items) and not each.is_list
        for each in indices
    ):
        raise UnbatchableError(f"{text} has a tuple for an index")
    given = [
        as_array(batch, each) if isinstance(each, Value) else each
        for each in indices
        if each is not None
    ]
    if any(isinstance(each, Value) and not _is_position(each) for each in given):
        raise UnbatchableError(f"{text} selects another number of elements in each pass")
    if len(given) > len(_own_axes(place)):
        raise UnbatchableError(f"the shape of {text} is not known")
    filling = iter(given)
    merged = [next(filling, each) if isinstance(each, Span) else each for each in place.indices]
    settled = (n for n, each in enumerate(place.indices) if isinstance(each, Value))
    place = Place(place.array, tuple(merged), frozenset(settled))
    if all(each is not None for each in indices):
        return place
    if any(isinstance(each, Value) and each.shape for each in given):
        raise UnbatchableError(f"{text} both gathers and adds an axis")
    is_new = [each is None for each in indices if not isinstance(each, Value)]
    return with_new_axes(load(batch, place, text), is_new)


def one_wide(batch: Batch, place: Place, text: str) -> Value | None:
    """Return `a[:, i : i + 1]` as `a[:, i, None]`, if each slice that moves is of that kind."""
    array, starts = place.array, {}
    margins: list[Polynomial] = []
    for position, index in enumerate(place.indices):
        if isinstance(index, Value) and index.shape:
            return None
        if isinstance(index, Span) and index.varies:
            start, stop = (each and each.polynomial for each in index[:2])
            if index.step or not (index.start and start and stop) or (stop - start).constant != 1:
                return None
            starts[position] = index.start
            margins += start, dimension(array.code, position) - stop
    if not starts or array.levels or array.code in batch.lessons.written:
        return None
    batch.facts += (dimension(array.code, position) for position in starts)
    if not all(map(batch.ensure, margins)):
        return None
    indices = [starts.get(n, each) for n, each in enumerate(place.indices)]
    is_new = [n in starts for n, each in enumerate(place.indices) if isinstance(each, Span)]
    return with_new_axes(load(batch, Place(array, tuple(indices)), text), is_new)


def with_new_axes(value: Value, is_new: Sequence[bool]) -> Value:
    """Return the value with axes of length 1 where `is_new` says, from the left."""
    is_new = [*is_new, *[False] * (value.rank - list(is_new).count(False))]
    old = iter(value.shape)
    index = ", ".join([":"] * len(value.axes) + ["None" if new else ":" for new in is_new])
    labels = tuple(n - len(is_new) for n, new in enumerate(is_new) if not new)
    return value.recoded(
        f"({value.code})[{index.rstrip(':, ')}]",
        shape=tuple(ONE if new else next(old) for new in is_new),
        factors=(Factor(value, labels),),
        is_shared=True,
        is_weak=False,
    )


def load(batch: Batch, place: Place, text: str, *, reached: Place | None = None) -> Value:
    """`reached` is the part of the place that the loop read, if not all."""
    array = place.array
    located = locate(batch, place, text)
    record(batch, reached or place, text)
    code = located.target if located.subscript else located.array
    is_written = array.code in batch.lessons.written or bool(array.levels)
    value = Value(
        arranged(code, located.labels, [*located.axes, *range(-len(located.shape), 0)]),
        array.dtype,
        located.shape,
        located.axes,
        is_weak=array.is_weak and not located.shape,
        guesses=array.guesses,
        bounds=limits(array.dtype),
        is_shared=not any(isinstance(label, int) for label in located.gathered),
        is_volatile=is_written or array.is_volatile or _is_volatile(place),
        is_overwritten=(is_written or array.is_overwritten) and not located.gathered,
        place=place,
        is_view=not located.gathered and located.array == array.code,
    )
    return batch.count(value, GATHER if located.gathered else 0, allocates=bool(located.gathered))


def record(batch: Batch, place: Place, text: str, *, writes: bool = False) -> Access:
    """Note an access for the dependence test."""
    array = place.array
    variables = (Polynomial.of(level.variable) for level in array.levels)
    reaches: list[Reach] = [(variable, variable) for variable in variables]
    if is_watched := writes or array.levels or array.code in batch.lessons.written:
        reaches += (_reach(batch, index) for index in place.indices[len(array.axes) :])
    access = Access(array.code, reaches, list(batch.levels), list(batch.pass_facts), text, writes)
    access.nonzero = [batch.differences[f] for f in access.facts if f in batch.differences]
    batch.accesses += [access] if is_watched else []
    return access


def locate(batch: Batch, place: Place, text: str, *, writes: bool = False) -> Located:
    return _Locator(batch, place, text, writes).located()


@dataclass
class _Locator:
    batch: Batch
    place: Place
    text: str
    writes: bool
    #: By the position in the index.
    extents: dict[int, Extent] = field(default_factory=dict)

    def located(self) -> Located:
        batch, array = self.batch, self.place.array
        indices = [batch.current(i) if isinstance(i, Value) else i for i in self.place.indices]
        windows = [n for n, i in enumerate(indices) if isinstance(i, Span) and i.varies]
        has_arrays = any(isinstance(each, Value) and each.shape for each in indices)
        if windows and has_arrays:
            raise UnbatchableError(f"{self.text} has both a window and an index array")
        own = _own_order(indices, self.place.settled)
        code, widths = array.code, {n: self._width(n, indices) for n in windows}
        if windows and not self.writes:
            sizes, positions = (", ".join(map(str, each)) for each in (widths.values(), windows))
            is_all = len(windows) == len(indices)
            code = f"{_WINDOWS}({code}, ({sizes}){'' if is_all else f', axis=({positions})'})"
        if diagonal := None if self.writes else self._diagonal(indices):
            return diagonal
        slices = self._slices(indices, windows if self.writes else ())
        arrays = {
            n: each
            for n, each in enumerate(indices)
            if isinstance(each, Value) and n not in slices and (each.axes or each.shape)
        }
        own_shape = broadcast_shape(list(arrays.values()))
        if any(each.kind == "b" for each in arrays.values()):  # a mask's length is only a limit
            own_shape = tuple(each._replace(is_exact=False) for each in own_shape)
        inner: list[Hashable] = [("array", n) for n in range(len(own_shape))]
        extents: dict[Hashable, Extent] = dict(zip(inner, own_shape, strict=True))
        gathered = [*batch.ordered(a for each in arrays.values() for a in each.axes), *inner]
        gathered += windows if self.writes else ()
        index, labels = [], []
        for n, each in enumerate(indices):
            labels.append([n] if isinstance(each, Span) else [slices[n][1]] if n in slices else [])
            if isinstance(each, Span):
                index.append(self._span(n, each))
            elif n in slices:
                index.append(slices[n][0])
            else:
                index.append(self._positions(n, each, inner, gathered, widths.get(n)))
        order = _placed(labels, gathered) + ([] if self.writes else [*windows])
        extents.update(self.extents.items())
        own = [label for each in own for label in (inner if each is None else [each])]
        numbers = {label: n - len(own) for n, label in enumerate(own)}
        shape = tuple(extents[label] for label in own)
        order, gathered = ([numbers.get(x, x) for x in each] for each in (order, gathered))
        located = Located(code, index, order, shape, gathered)
        if not (gathered or windows or array.axes or array.levels):
            spans_all = len(order) == len(indices)
            batch.views.append((code, batch.step(located.axes, shape), spans_all))
        return located

    def _length(self, position: int) -> Polynomial:
        length = dimension(self.place.array.code, position)
        self.batch.facts += [] if length in self.batch.facts else [length]
        return length

    def _extent(self, position: int) -> Extent:
        array = self.place.array
        return array.shape[position - len(array.axes)]

    def _width(self, position: int, indices: list[Value | Span]) -> Polynomial:
        """Check that a slice which moves has one width and stays inside, and index its start."""
        batch, span = self.batch, indices[position]
        assert isinstance(span, Span)
        start, stop = (each and batch.polynomial(each) for each in span[:2])
        width = stop - start if start and stop and span.step is None else None
        variables = {level.variable for level in batch.levels if level.is_batched}
        if not (span.start and start and stop and width) or width.atoms & variables:
            raise UnbatchableError(f"{self.text} has another length in each pass")
        if not all(map(batch.ensure, (width - 1, start, self._length(position) - stop))):
            raise UnbatchableError(f"{self.text} may be cut short at an end of its array")
        batch.require_passes()
        indices[position] = batch.current(span.start)
        size = width.constant or min(self._extent(position).size, batch.nest.slice_length)
        self.extents[position] = Extent(str(width.constant or width), size, True)
        return width

    def _slices(
        self, indices: Sequence[Value | Span], never: Sequence[int]
    ) -> dict[int, tuple[str, Axis]]:
        """Return the indices that can be slices. No other index may have the axis of one."""
        axes = [each.axes if isinstance(each, Value) else () for each in indices]
        found = {}
        for n, each in enumerate(indices):
            if not isinstance(each, Value) or each.shape or len(each.axes) != 1 or n in never:
                continue
            axis = each.axes[0]
            if sum(axis in others for others in axes) == 1:
                is_batch_axis = each.ramp and n < len(self.place.array.axes)
                if code := ":" if is_batch_axis else self._slice(n, each, axis):
                    found[n] = code, axis
        return found

    def _diagonal(self, indices: Sequence[Value | Span]) -> Located | None:
        """Return elements that move along both axes of a matrix at once, as a view."""
        batch, array = self.batch, self.place.array
        match indices:
            case [Value(axes=[axis], shape=()) as i, Value(axes=[other], shape=()) as j] if (
                axis is other and not (array.axes or array.levels or batch.is_speculative)
            ):
                rows = self._slice(0, i, axis)
                columns = rows and self._slice(1, j, axis, is_open=True)
            case _:
                return None
        if not columns:
            return None
        batch.views.append((array.code, batch.step([axis], ()), False))
        return Located(f"{array.code}[{rows}, {columns}].diagonal()", [], [axis], (), [])

    def _slice(self, position: int, index: Value, axis: Axis, *, is_open: bool = False) -> str:
        """A slice that `is_open` may go on past the last pass."""
        batch, level = self.batch, axis.levels[0]
        slope = index.polynomial and not axis.parents and index.polynomial.slope(level.variable)
        if not (index.polynomial and slope and batch.ensure(index.polynomial, if_likely=True)):
            return ""
        if batch.is_speculative and not batch.ensure(self._length(position) - index.polynomial - 1):
            return ""
        stride = slope * level.step
        first = index.polynomial.at({level.variable: axis.first})
        last = index.polynomial.at({level.variable: axis.stop - level.sign})
        if batch.proves(-stride - 1):
            batch.needs_passes.add(axis)
            if is_open:
                return f"{first}::{stride}"
            if level.step.constant != level.sign and not batch.proves(last):
                return ""
            stop = f"({last - 1} if {last} else None)" if last.constant is None else ""
            stop = str(last - 1) if batch.proves(last - 1) else stop
            return f"{first}:{stop}:{stride}"
        if not batch.ensure(stride - 1, if_likely=True):
            return ""
        is_sound = [batch.proves(each, always=True) for each in (first, last + 1)]
        stop = str(last + 1)
        if position not in self.extents and not self._is_blocked(axis):
            count, loop = self._distance(self._length(position) - last - 1), plain(level.variable)
            if count is None:
                is_named = all(each.isidentifier() for each in last.atoms)
                batch.stops_by_name |= {axis} if last.atoms and is_named else set()
            elif loop not in batch.lessons.stops_by_name:
                stop, is_sound[1] = str(-count or ""), True
                batch.stops_from_the_end |= {axis} if count else set()
        if not all(is_sound) or stride.constant is None or abs(slope.constant or 0) != 1:
            batch.needs_passes.add(axis)
        # Without a pass of the other loops, nothing shows that the array is this long.
        if not batch.proves(self._length(position) - last - 1, always=True):
            batch.needs_passes.update(set(batch.axes) - {axis})
        start = "" if first.constant == 0 else str(first)
        return f"{start}:{stop}" + ("" if stride.constant == 1 else f":{stride}")

    def _distance(self, spare: Polynomial) -> int | None:
        """Return the small number of elements that a slice leaves at the end, whatever the size."""

        def is_enough(count: int) -> bool:
            return self.batch.proves(-spare + count, always=True)

        if not is_enough(_MOST_FROM_THE_END):
            return None
        count = bisect_left(range(_MOST_FROM_THE_END), True, key=is_enough)
        return count if self.batch.proves(spare - count, always=True) else None

    def _is_blocked(self, axis: Axis) -> bool:
        return axis.stop != axis.levels[0].stop

    def _span(self, position: int, span: Span) -> str:
        extent = self._extent(position)
        if not span.is_whole:
            start, stop = (each.polynomial if each else None for each in span[:2])
            width = stop and stop - (start or 0) if start or not span.start else None
            is_fixed = width and not span.step and (width.constant or 0) > 0
            size = width.constant if width and is_fixed else None
            extent = Extent(str(size), size) if size else extent._replace(is_exact=False)
        self.extents[position] = extent
        parts = ("" if each is None else f"({each.code})" for each in span)
        return ":".join(parts).removesuffix(":")

    def _positions(
        self,
        position: int,
        index: Value,
        inner: Sequence[Hashable],
        gathered: Sequence[Hashable],
        width: Polynomial | None,
    ) -> str:
        batch = self.batch
        if batch.is_speculative and index.axes:
            raise UnbatchableError(f"{self.text} may be out of range after the pass that stops it")
        labels = [*index.axes, *inner[len(inner) - index.rank :]]
        if width and self.writes:
            code = f"({index.code})[..., None] + np.arange({width})"
            return arranged(code, [*labels, position], gathered)
        if set(index.axes) != set(batch.axes):
            polynomial = None if index.is_volatile else batch.polynomial(index)
            ends = (polynomial, self._length(position) - polynomial - 1) if polynomial else ()
            if not (ends and all(batch.proves(end, always=True) for end in ends)):
                batch.needs_passes.update(set(batch.axes) - set(index.axes))
        return arranged(index.code, labels, gathered)


def _own_axes(place: Place) -> list[Value | Span]:
    return [each for each in place.indices if isinstance(each, Span) or each.shape]


def _is_position(index: Value) -> bool:
    return index.kind in "iu" or (index.kind == "b" and index.rank == 1 and not index.axes)


def _is_volatile(place: Place) -> bool:
    parts = (p for each in place.indices for p in (each if isinstance(each, Span) else [each]))
    return any(part.is_volatile for part in parts if part)


def _own_order(indices: Sequence[Value | Span], settled: frozenset[int]) -> list[Hashable]:
    """Return the axes that one pass gets: the position of each slice, and None for its arrays."""
    has_arrays = any(isinstance(each, Value) and each.shape for each in indices)
    written = ((n, each) for n, each in enumerate(indices) if n not in settled)
    labels = [[n] if isinstance(each, Span) else [] for n, each in written]
    return _placed(labels, [None] if has_arrays else [])


def _placed(labels: Sequence[Sequence[Hashable]], gathered: Sequence[Hashable]) -> list[Hashable]:
    """NumPy puts the axes of index arrays in their place, but first if a slice is between two."""
    others = [position for position, each in enumerate(labels) if not each]
    is_adjacent = others and others[-1] - others[0] < len(others)
    flat = [label for each in labels for label in each]
    at = others[0] if is_adjacent else 0
    return [*flat[:at], *gathered, *flat[at:]]


def _reach(batch: Batch, index: Value | Span) -> Reach:
    """An index that may be negative may be anywhere."""

    def position(value: Value | None) -> Polynomial | None:
        found = batch.polynomial(value) if value and not value.is_volatile else None
        variables = {level.variable for level in batch.levels}
        if found and (found.atoms & variables):
            return found if batch.ensure(found, if_likely=True) else None
        return found if found and batch.proves(found) else None

    if isinstance(index, Value):
        return (found := position(index)), found
    if index.step and not isinstance(index.step.literal, int):
        return None, None
    start, stop = position(index.start), position(index.stop)
    if index.step and index.step.bounds.low < 0:
        return stop and stop + 1, start
    return start, stop and stop - 1
