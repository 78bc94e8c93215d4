"""Batches the parts of an array whose sizes differ: windows that an edge cuts, and selections.

Each pass gets an array of one size, and a mask for the reduction that ends its use. A window is
filled up with its own last element, on which any operation does what it did anyway.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product

from ndprof.rules.loops.batching import labels, stores
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import COUNT, limits
from ndprof.rules.loops.batching.call import Call, axes_of, result_of
from ndprof.rules.loops.batching.elementwise import apply
from ndprof.rules.loops.batching.functions import numpy_call
from ndprof.rules.loops.batching.indexing import load, with_new_axes
from ndprof.rules.loops.batching.operators import binary, extreme
from ndprof.rules.loops.batching.values import (
    FLOAT,
    INT,
    Extent,
    Masked,
    Place,
    Span,
    Value,
    aligned,
    cast,
    constant,
    integer,
)
from ndprof.rules.loops.nests.nest import UnbatchableError
from ndprof.rules.loops.nests.polynomials import Polynomial
from ndprof.rules.loops.nests.surroundings import dimension

VARYING = "it takes another number of elements in each pass"
#: These take `where`, and those are not changed by an element that comes again.
_WITH_WHERE = ("all", "any", "mean", "prod", "std", "sum", "var")
_EXTREMES = ("max", "min", "ptp")


def windows(batch: Batch, place: Place, text: str, *, were_cut: bool) -> Value | None:
    """Return windows that may be cut short, unless plain windows will do. The run tells of that."""
    array = place.array
    own = [n for n, each in enumerate(place.indices) if isinstance(each, Span)]
    moving = {n: s for n in own if isinstance(s := place.indices[n], Span) and s.varies}
    widths = {n: _width(batch, span) for n, span in moving.items()}
    if not moving or None in widths.values() or any(getattr(i, "shape", 0) for i in place.indices):
        return None
    if not any(_is_cut(batch, array, n, span, were_cut) for n, span in moving.items()):
        return None
    # With a slice between them, index arrays would not leave the axes in their order.
    gathered = [n for n in range(len(place.indices)) if n in moving or n not in own]
    if gathered[-1] - gathered[0] >= len(gathered) and own[: len(moving)] != list(moving):
        return None
    indices, masks = list(place.indices), []
    for position, number in enumerate(own):
        length, span = dimension(array.code, number), moving.get(number)
        batch.facts.append(length)
        if span is None:
            continue
        width = widths[number]
        if not (span.start and span.stop and width):
            return None
        for end in (span.start, span.stop):
            if end.bounds.low < 0 and not any(map(batch.ensure, _limits(end, -1))):
                return None
        # A window may be far wider than the array, and each would take that much memory.
        if not (batch.ensure(width - 1) and batch.ensure(length - width)):
            return None
        size = width.constant or 2 * batch.nest.slice_length  # the shortest are those at an edge
        steps = Value(f"np.arange({width})", INT, (Extent(str(width), size, True),), bounds=COUNT)
        stop = batch.keep(_least(batch, span.stop, length), "stop")
        positions = batch.keep(binary(batch, "+", span.start, steps), "positions", named=True)
        last = extreme(batch, "max", binary(batch, "-", stop, constant(1)), constant(0))
        inside = apply(batch, "np.minimum({0}, {1})", [positions, last])
        later = sum(other > number for other in moving)
        indices[number] = _before(inside, later)
        masks.append(_before(binary(batch, "<", positions, stop), len(own) - position - 1))
    batch.require_passes()
    values = load(batch, place._replace(indices=tuple(indices)), text, reached=place)
    mask = batch.keep(reduce(partial(binary, batch, "&"), masks), "is_inside")
    along = tuple(own.index(number) - len(own) for number in moving)
    return _wrapped(Masked(values.recoded(values.code), mask, along, is_repeated=True))


def selection(batch: Batch, values: Value, mask: Value) -> Value:
    """Return what a mask of each pass picks along the first axes of an array."""
    if mask.rank > values.rank or values.dtype is None:
        raise UnbatchableError(VARYING)
    along = tuple(range(-values.rank, mask.rank - values.rank))
    mask = replace(_before(batch.keep(mask, "mask"), values.rank - mask.rank), group=mask.group)
    return _wrapped(Masked(values, mask, along, is_repeated=False))


def store(batch: Batch, place: Place, mask: Value, value: Value, text: str) -> None:
    """Give one number to what a mask picks from an array that is each pass's own."""
    stores.note_write(batch, place, text)
    old = load(batch, place, text)
    is_own = old.is_view and set(old.axes) == set(batch.axes) and mask.rank <= old.rank
    is_zero_or_one = value.literal in (0, 1) and old.kind != "b"
    fits = value.dtype == old.dtype or is_zero_or_one or (value.is_weak and old.dtype == FLOAT)
    if value.shape or value.kind in "c?" or not (is_own and fits):
        raise UnbatchableError(VARYING)
    operands = [_before(mask, old.rank - mask.rank), cast(batch.exact(value), old.dtype), old]
    stores.store(batch, place, apply(batch, "np.where({0}, {1}, {2})", operands, cost=3), text)


def mapped(
    batch: Batch,
    operation: Callable[[list[Value]], Value],
    values: Sequence[Value],
    *,
    is_quiet: bool,
) -> Value:
    """Return an elementwise operation. Unless it `is_quiet`, it must not see what is masked."""
    first, *others = (each.masked for each in values if each.masked)
    is_alike = all(each.mask.code == first.mask.code for each in others)
    free = -max(first.labels) - 1  # the axes on the right, which other operands may have
    if not is_alike or any(each.rank > free for each in values):
        raise UnbatchableError(VARYING)
    if not (is_quiet or first.is_repeated):
        raise UnbatchableError(VARYING)
    result = operation([each.masked.values if each.masked else each for each in values])
    if any(each.values.rank != result.rank for each in (first, *others)):
        raise UnbatchableError(VARYING)
    return _wrapped(first._replace(values=result))


def count(batch: Batch, found: Masked) -> Value:
    """Return the length of each pass's array."""
    if found.labels[0] != -found.values.rank or (found.is_repeated and found.labels[1:]):
        raise UnbatchableError(VARYING)
    mask = found.mask
    if sizes := labels.of_mask(batch, "count_nonzero", mask):
        return sizes
    code = f"np.count_nonzero({mask.code}, axis={_setting(range(-mask.rank, 0))})"
    return batch.count(Value(code, INT, axes=mask.axes, is_weak=True, bounds=COUNT))


def reduction(batch: Batch, call: Call, found: Masked) -> Value:
    values, mask, along, is_repeated = found
    meaning = call.facts.meaning
    merged = 0 if is_repeated else len(along) - 1  # a selection has one axis for all of the mask's
    call = replace(call, arguments=[values, *call.arguments[1:]], keywords=dict(call.keywords))
    given = axes_of(call, values.rank - merged)
    axes = range(-values.rank, 0) if given is None else [*along[:merged], *given]
    if call.keywords or call.arguments[1:] or not set(along) <= set(axes):
        raise call.refusal()
    if given and merged and merged - values.rank not in given:
        raise call.refusal()
    if grouped := labels.of_selection(batch, meaning, found, set(axes)):
        return grouped
    every = batch.common_axes([values, mask])
    batch.require_passes()
    if meaning in _WITH_WHERE:
        values, where = batch.spread(values, every), aligned(mask, every, values.rank)
        code = call.on(values.code, axis=_setting(axes), where=where)
        batch.spend(code, every, values.shape, 4, allocates=meaning in ("std", "var"))
        shape = [values.shape[n] for n in range(-values.rank, 0) if n not in axes]
        return batch.count(result_of(call.probed(), code, [values, mask], shape))
    is_position = meaning in ("argmax", "argmin") and is_repeated and values.rank == 1
    if not is_position and not (meaning in _EXTREMES and (is_repeated or meaning != "ptp")):
        raise call.refusal()
    empty = mask.recoded(f"~({mask.code}).any(axis={_setting(range(-mask.rank, 0))})", shape=())
    batch.check(empty, f"ValueError('{meaning} of an empty array')")
    if not is_repeated:
        if values.kind not in "iuf":
            raise call.refusal()
        end = limits(values.dtype).high if meaning == "min" else limits(values.dtype).low
        filler = f"{'-' if end < 0 else ''}np.inf" if values.kind == "f" else int(end)
        values = apply(
            batch, f"np.where({{0}}, {{1}}, np.{values.dtype}({filler}))", [mask, values]
        )
    setting = Value(_setting(axes), items=tuple(map(constant, axes)))
    keywords = {} if given is None else {"axis": setting}
    return numpy_call(batch, replace(call, arguments=[values], keywords=keywords))


def _limits(end: Value, sign: int) -> list[Polynomial]:
    """Return what an integer is at least, or with a positive sign at most."""
    return [end.polynomial] if end.polynomial else [p for way, p in end.limits if way == sign]


def _width(batch: Batch, span: Span) -> Polynomial | None:
    """Return a length that the slice of no pass exceeds."""
    if span.step or not (span.start and span.stop):
        return None
    pairs = product(_limits(span.start, -1), _limits(span.stop, 1))
    return next(
        (b - a for a, b in pairs if batch.is_uniform(b - a) and not batch.is_uniform(a)), None
    )


def _is_cut(batch: Batch, array: Value, position: int, span: Span, were_cut: bool) -> bool:
    start, stop = (each and each.polynomial for each in span[:2])
    if not (start and stop):
        return True
    spare = dimension(array.code, position) - stop
    least = batch.least(spare)
    return not batch.proves(spare) and (
        were_cut or (least is not None and batch.proves(-least - 1))
    )


def _least(batch: Batch, stop: Value, length: Polynomial) -> Value:
    is_inside = any(batch.proves(length - each) for each in _limits(stop, 1))
    return stop if is_inside else extreme(batch, "min", stop, integer(length))


def _before(value: Value, count: int) -> Value:
    """Return a value with so many axes of length 1 after its own."""
    return with_new_axes(value, [*[False] * value.rank, *[True] * count]) if count else value


def _setting(axes: Sequence[int]) -> str:
    return str(tuple(axes) if axes[1:] else axes[0])


def _wrapped(found: Masked) -> Value:
    """It has no dtype, so that every rule but those here refuses it."""
    axes = tuple(dict.fromkeys([*found.values.axes, *found.mask.axes]))
    return Value(found.values.code, axes=axes, masked=found, is_volatile=found.values.is_volatile)
