"""Batches slices that grow or shrink from pass to pass, as the rows of a triangle do.

Each pass gets the longest of the slices, and a mask says which part is its own. The padding goes
through sums, products and stores only, since it could make another operation warn.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from ndprof.rules.loops.batching import stores
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.call import Call
from ndprof.rules.loops.batching.contraction import matrix_product, summed
from ndprof.rules.loops.batching.elementwise import apply, as_array
from ndprof.rules.loops.batching.indexing import load, locate, record, with_new_axes
from ndprof.rules.loops.batching.operators import binary
from ndprof.rules.loops.batching.values import (
    FLOAT,
    INT,
    Extent,
    Padding,
    Place,
    Span,
    Value,
    arranged,
    cast,
    constant,
    integer,
    probe,
    whole,
)
from ndprof.rules.loops.nests.nest import UnbatchableError
from ndprof.rules.loops.nests.polynomials import Polynomial
from ndprof.rules.loops.nests.surroundings import dimension

UNEVEN = "its slices have another length in each pass"
_SCANS = {
    "max": "maximum.accumulate",
    "min": "minimum.accumulate",
    "mean": "cumsum",
    "sum": "cumsum",
}


def is_uneven(batch: Batch, place: Place) -> bool:
    return _uneven_slice(batch, place) is not None


def loaded(batch: Batch, place: Place, text: str) -> Value:
    hull, label, padding = _widened(batch, place, text)
    value = load(batch, hull, text, reached=place)
    shape = list(value.shape)
    shape[label] = shape[label]._replace(padding=padding)
    return replace(value, shape=tuple(shape), is_view=False)


def operator(batch: Batch, symbol: str, left: Value, right: Value) -> Value:
    left, right = as_array(batch, left), as_array(batch, right)
    if symbol == "@":
        return _product(batch, left, right)
    if symbol not in ("+", "-", "*") and (symbol != "/" or right.padding):
        raise UnbatchableError(UNEVEN)
    _line_up(batch, left.shape, right.shape)
    return binary(batch, symbol, left, right)


def called(batch: Batch, call: Call) -> Value:
    match call.facts.meaning, call.arguments:
        case "dot" | "matmul", [left, right] if not call.keywords:
            return operator(batch, "@", left, right)
        case meaning, [Value(shape=[_]) as value] if call.is_method or call.name[:3] == "np.":
            if not call.keywords and (running := _running(batch, meaning, value)):
                return running
            if not call.keywords and meaning == "sum":
                return summed(batch, _zeroed(batch, value), [-1], call.probed().dtype)
    raise UnbatchableError(UNEVEN)


def _running(batch: Batch, meaning: str, value: Value) -> Value | None:
    """Return a reduction of `x[:i]` or of `x[i:]`, which is one item of a scan over `x`."""
    assert value.padding
    (start, stop, _), (low, high), [(symbol, end), *others] = value.padding
    is_wide = value.dtype == FLOAT or value.kind in "biu"
    if meaning not in _SCANS or others or not is_wide or set(end.axes) & set(value.axes):
        return None
    if meaning != "sum" and not batch.ensure(stop - start - 1):
        return None
    dtype = probe(f"{value.sample()}.{meaning}()").dtype
    code = f"({value.code})" + ("" if symbol == "<" else "[..., ::-1]")
    code = f"np.{_SCANS[meaning]}({code}, axis=-1{', dtype=float' if meaning == 'mean' else ''})"
    ends = (end, integer(low)) if symbol == "<" else (integer(high), end)
    count = binary(batch, "-", *map(batch.current, ends)) if ends[1].code != "(0)" else end
    position = binary(batch, "-", count, constant(1))
    if not batch.proves(stop - start - 1):  # an empty slice adds up to 0
        if not batch.ensure(stop - start):
            return None
        code, position = f"np.insert({code}, 0, 0, axis=-1)", count
    shape = (value.shape[0]._replace(padding=None),)
    scan = batch.keep(
        batch.count(value.recoded(code, dtype=dtype, shape=shape, is_overwritten=False), 3),
        "running",
        named=True,
    )
    place = whole(scan)
    item = load(batch, place._replace(indices=(*place.indices[:-1], position)), UNEVEN)
    return binary(batch, "/", item, count) if meaning == "mean" else item


def store(batch: Batch, place: Place, how: str, value: Value, text: str) -> None:
    """Give each pass's slice a value, or with `how` combine the two."""
    stores.note_write(batch, place, text)
    hull = _widened(batch, place, text)[0]
    located, value = locate(batch, hull, text, writes=True), as_array(batch, value)
    start = len(batch.accesses)
    old = loaded(batch, place, text)
    batch.accesses[start:] = batch.accesses[start:] if how else []
    record(batch, place, text, writes=True)
    mask = _mask(batch, old)
    missing = [axis for axis in batch.axes if axis not in located.axes]
    is_exact = value.dtype == old.dtype or (old.kind in "fc" and value.kind in "biuf")
    if not how and value.literal in (0, 1):
        value, is_exact = cast(value, old.dtype), True
    if located.gathered or not is_exact or (missing and how not in ("+", "-")):
        raise UnbatchableError(UNEVEN)
    _line_up(batch, old.shape, value.shape)
    if missing:
        for each in batch.accesses[start:]:
            each.combines = stores.UFUNCS[how]
        value = _zeroed(batch, value) if set(mask.axes) & set(missing) else value
        value = stores.reduced(batch, how, old, value, missing, is_reversed=False)
    if set(mask.axes) & set(missing):
        stores.combine(batch, located, old, how, value, repeats=False)
        return
    value = operator(batch, how, old, value) if how else batch.exact(value)
    value = batch.keep(value) if value.is_overwritten else value
    if value.rank > old.rank:
        raise UnbatchableError("it stores a value that has more axes than its place")
    source, where = (arranged(each.code, each.labels, located.labels) for each in (value, mask))
    target = located.target if located.subscript else located.array
    batch.emit(code := f"np.copyto({target}, {source}, where={where})")
    batch.spend(code, located.axes, located.shape, 2)
    batch.views.append((located.array, batch.step(located.axes, located.shape), True))


def _uneven_slice(batch: Batch, place: Place) -> tuple[int, Polynomial, Polynomial] | None:
    """Return the position and the ends of a slice whose length changes with a batched loop."""
    variables = {level.variable for level in batch.levels if level.is_batched}
    for position, span in enumerate(place.indices):
        if isinstance(span, Span) and not span.step and span.varies:
            start = batch.polynomial(span.start) if span.start else Polynomial.of(0)
            length = dimension(place.array.code, position)
            stop = batch.polynomial(span.stop) if span.stop else length
            if start and stop and (stop - start).atoms & variables:
                return position, start, stop
    return None


def _widened(batch: Batch, place: Place, text: str) -> tuple[Place, int, Padding]:
    """Return the place with the slice that covers all passes', which axis that is, and its mask."""
    found, refusal = _uneven_slice(batch, place), f"{text} has another length in each pass"
    assert found
    position, start, stop = found
    span, length = place.indices[position], dimension(place.array.code, position)
    assert isinstance(span, Span)
    ends = [batch.current(each) for each in span if each and each.varies]
    axis, *others = {axis for each in ends for axis in each.axes}
    level = axis.levels[0]
    is_gathered = any(isinstance(each, Value) and each.shape for each in place.indices)
    if others or axis.parents or is_gathered or level.step.constant != level.sign:
        raise UnbatchableError(refusal)
    batch.facts.append(length)
    if not all(map(batch.ensure, (start, stop, length - stop))):
        raise UnbatchableError(f"{text} may be cut short at an end of its array")

    def extreme(end: Polynomial, sign: int) -> Polynomial:
        slope = end.slope(level.variable)
        if slope is None or slope.constant is None:
            raise UnbatchableError(refusal)
        is_last = slope.constant * level.sign * sign > 0
        return end.at({level.variable: axis.stop - level.sign if is_last else axis.first})

    low, high = extreme(start, -1), extreme(stop, 1)
    batch.require_passes()
    hull = Span(None if low.constant == 0 else integer(low), span.stop and integer(high))
    indices = (*place.indices[:position], hull, *place.indices[position + 1 :])
    label = -sum(isinstance(each, Span) for each in indices[position:])
    tests = [(sign, end) for sign, end in ((">=", span.start), ("<", span.stop)) if end in ends]
    padding = Padding((start - low, stop - low, high - low), (low, high), tuple(tests))
    return place._replace(indices=indices), label, padding


def _mask(batch: Batch, value: Value) -> Value:
    """Return which of a value's elements are not padding."""
    [(label, extent)] = [(n - value.rank, e) for n, e in enumerate(value.shape) if e.padding]
    assert extent.padding
    shape, (low, high), tests = extent.padding
    for known in batch.masks:
        gaps = (gap for a, b in zip(known, shape, strict=True) for gap in (a - b, b - a))
        shape = known if all(map(batch.proves, gaps)) else shape
    if shape not in batch.masks:
        code = f"np.arange({high if low.constant == 0 else f'{low}, {high}'})"
        positions = Value(code, INT, (extent._replace(padding=None),))
        masks = (binary(batch, symbol, positions, end) for symbol, end in tests)
        batch.masks[shape] = batch.keep(reduce(partial(binary, batch, "&"), masks), "is_inside")
        batch.named.discard(batch.masks[shape].code)  # booleans take little memory
    mask = batch.current(batch.masks[shape])
    return with_new_axes(mask, [False, *[True] * (-label - 1)]) if label < -1 else mask


def _line_up(batch: Batch, first: Sequence[Extent], second: Sequence[Extent]) -> None:
    """Make sure that the same elements meet as in each pass, with one axis padded at most."""
    pairs = [(a, b) for a, b in zip(first[::-1], second[::-1], strict=False) if a.padding]
    if any(each.padding for each in first) and any(each.padding for each in second):
        if not (pairs and pairs[0][0].padding and pairs[0][1].padding):
            raise UnbatchableError(UNEVEN)
        sides = zip(pairs[0][0].padding.shape, pairs[0][1].padding.shape, strict=True)
        if not all(batch.ensure_equal(*each) for each in sides):
            raise UnbatchableError(UNEVEN)
        return
    for a, b in zip(first[::-1], second[::-1], strict=False):
        if (a.padding or b.padding) and Extent.fixed(1) not in (a, b):
            raise UnbatchableError(UNEVEN)


def _product(batch: Batch, left: Value, right: Value) -> Value:
    if not (1 <= left.rank <= 2 and 1 <= right.rank <= 2):
        raise UnbatchableError(UNEVEN)
    inner = left.shape[-1], right.shape[0]
    if all(each.padding for each in inner):
        _line_up(batch, inner[:1], inner[1:])
        mask = _mask(batch, left)
        operands = sorted([left, right], key=lambda v: (mask.axes[0] not in v.axes, len(v.labels)))
        first, second = _masked(batch, operands[0]), operands[1]
        is_as_small = set(second.axes) <= set(first.axes) and second.rank <= first.rank
        second = _masked(batch, second) if is_as_small else _finite(batch, second)
        left, right = (first, second) if operands[0] is left else (second, first)
    elif any(each.padding for each in inner) or (left.padding and right.padding):
        raise UnbatchableError(UNEVEN)
    return matrix_product(batch, left, right)


def _masked(batch: Batch, value: Value) -> Value:
    zero = "False" if value.kind == "b" else "0"
    masked = apply(batch, f"np.where({{0}}, {{1}}, {zero})", [_mask(batch, value), value], cost=3)
    return replace(masked, shape=_unpadded(value.shape))


def _zeroed(batch: Batch, value: Value) -> Value:
    """Return a value with zeros for its padding. A product stays one, for a contraction."""
    factors = [each.value for each in value.factors]
    padded = [each for each in factors if each.padding]
    is_plain = all(each.labels == tuple(range(-each.value.rank, 0)) for each in value.factors)
    if not value.padding:
        raise UnbatchableError(UNEVEN)
    if not (len(padded) == 1 and is_plain and {len(f.axes) for f in factors} != {len(value.axes)}):
        return _masked(batch, value)
    parts = (_masked(batch, each) if each.padding else _finite(batch, each) for each in factors)
    return reduce(partial(binary, batch, "*"), parts)


def _finite(batch: Batch, value: Value) -> Value:
    """Return a factor that zeros will meet. An infinity or a NaN in it would spread."""
    batch.require_finite(value)
    return replace(value, shape=_unpadded(value.shape))


def _unpadded(shape: Sequence[Extent]) -> tuple[Extent, ...]:
    return tuple(extent._replace(padding=None) for extent in shape)
