"""Batches slices of differing lengths, each of which starts where the one before has stopped.

Together they are one slice. Elementwise ops run on that, and `reduceat` takes it apart again.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import COUNT, limits
from ndprof.rules.loops.batching.indexing import record
from ndprof.rules.loops.batching.values import (
    INT,
    Extent,
    Place,
    Segments,
    Span,
    Value,
    cast,
    probe,
    spelled,
)
from ndprof.rules.loops.nests.nest import UnbatchableError
from ndprof.rules.loops.nests.surroundings import dimension

RAGGED = "its slices have another length in each pass"


def segments(batch: Batch, source: Place, span: Span, text: str) -> Value | None:
    """Return the slices of a vector in all passes, if they follow one another."""
    start, stop, array = span.start, span.stop, source.array
    if not (start and stop) or span.step or array.axes or array.rank != 1 or batch.selections:
        return None
    if len(start.axes) != 1 or start.axes != stop.axes or not start.is_integer:
        return None
    axis, length = start.axes[0], dimension(array.code, 0)
    level = axis.levels[0]
    ahead = {level.variable: level.step + level.variable}
    if start.polynomial and stop.polynomial:
        is_rising = batch.proves(stop.polynomial - start.polynomial)
        if not (
            start.polynomial.at(ahead) == stop.polynomial
            and is_rising
            and batch.ensure(start.polynomial)
        ):
            return None
        first, last = (f"np.minimum({each.code}, {length})" for each in (start, stop))
    elif start.place and stop.place and not start.is_volatile and start.place.array.rank == 1:
        pointers = start.place.array.code
        here, there = (
            getattr(each.indices[0], "polynomial", None) for each in (start.place, stop.place)
        )
        is_next = here and there and here.at(ahead) == there == here + 1 and batch.proves(here)
        if not is_next or stop.place.array.code != pointers:
            return None
        batch.demand(f"np.all({pointers}[:-1] <= {pointers}[1:])")
        if start.kind == "i":
            batch.demand(f"np.all({pointers}[:1] >= 0)")
        batch.demand(f"np.all({pointers}[-1:] <= {length})")
        first, last = (cast(each, INT).code for each in (start, stop))
    else:
        return None
    if (first, last) not in batch.segments:
        starts = batch.keep(Value(first, INT, axes=(axis,)), "starts")
        stops = batch.keep(Value(last, INT, axes=(axis,)), "stops")
        sizes = batch.keep(
            Value(f"{stops.code} - {starts.code}", INT, axes=(axis,), bounds=COUNT), "sizes"
        )
        batch.segments[first, last] = starts, stops, sizes
    starts, stops, sizes = batch.segments[first, last]
    batch.require_passes()
    record(batch, source, text)
    if array.code in batch.lessons.written:
        return None
    shape = (Extent("", array.shape[0].size),)
    flat = array.recoded(f"{array.code}[{starts.code}[0]:{stops.code}[-1]]", shape=shape)
    return _ragged(Segments(flat, starts, sizes))


def mapped(
    batch: Batch, operation: Callable[[list[Value]], Value], values: Sequence[Value]
) -> Value:
    """Return an elementwise operation of which some operands are such slices."""
    found = [each.segments for each in values if each.segments]
    if len({each.sizes.code for each in found}) > 1:
        raise UnbatchableError(RAGGED)
    flat, _, sizes = found[0]

    def flattened(value: Value) -> Value:
        if value.segments:
            return value.segments.flat
        if value.shape or (
            value.axes and (value.axes != sizes.axes or str(value.dtype) != str(flat.dtype))
        ):
            raise UnbatchableError(RAGGED)
        repeated = f"np.repeat({value.code}, {sizes.code})"
        return (
            value.recoded(repeated, axes=(), shape=flat.shape, is_weak=False)
            if value.axes
            else value
        )

    result = operation(list(map(flattened, values)))
    if result.rank != 1 or result.axes:
        raise UnbatchableError(RAGGED)
    return _ragged(found[0]._replace(flat=result))


def reduction(batch: Batch, name: str, found: Segments) -> Value:
    """`reduceat` gives an element for an empty slice, so those are left out of it."""
    flat, starts, sizes = found
    if name == "len":
        return replace(sizes, is_weak=True)
    if name not in ("max", "mean", "min", "sum") or (name == "mean" and flat.kind != "f"):
        raise UnbatchableError(RAGGED)
    dtype = probe(f"{flat.sample()}.{name}()").dtype
    offsets = f"({starts.code} - {starts.code}[0])"
    result = Value(
        batch.nest.fresh("totals"), dtype, axes=sizes.axes, bounds=limits(dtype), is_shared=True
    )
    if name in ("max", "min"):
        batch.check(sizes.recoded(f"{sizes.code} == 0"), f"ValueError('{name} of an empty slice')")
        return result.recoded(f"np.{name}imum.reduceat({flat.code}, {offsets})", is_shared=False)
    filled = batch.keep(sizes.recoded(f"{sizes.code} > 0"), "filled", named=True).code
    batch.emit(f"{result.code} = np.zeros(len({sizes.code}), {spelled(dtype)})")
    totals = f"np.add.reduceat({flat.code}, {offsets}[{filled}], dtype={spelled(dtype)})"
    batch.emit(f"{result.code}[{filled}] = {totals}")
    if name == "mean":
        return result.recoded(f"{result.code} / {cast(sizes, dtype).code}", is_shared=False)
    return result


def _ragged(found: Segments) -> Value:
    """It has no dtype, so that every rule but those here refuses it."""
    return Value(
        found.flat.code, axes=found.sizes.axes, segments=found, is_volatile=found.flat.is_volatile
    )
