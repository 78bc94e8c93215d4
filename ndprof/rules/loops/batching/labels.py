"""Batches the sums and counts of `x[labels == k]`, by one pass over the labels for all of `k`."""

from dataclasses import replace

from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import COUNT, LONGEST, Bounds
from ndprof.rules.loops.batching.indexing import GATHER, load, with_new_axes
from ndprof.rules.loops.batching.operators import binary
from ndprof.rules.loops.batching.values import (
    FLOAT,
    INT,
    Extent,
    Group,
    Masked,
    Value,
    constant,
    integer,
    whole,
)


def with_group(batch: Batch, mask: Value, left: Value, right: Value) -> Value:
    """Return `left == right`, and note if it compares fixed labels with a loop's counter."""
    labels, counter = sorted((left, right), key=lambda each: -each.rank)
    is_fixed = labels.shape and not (labels.axes or labels.is_volatile)
    is_narrow = labels.kind == "i" or (labels.kind == "u" and str(labels.dtype) != "uint64")
    if not (is_fixed and is_narrow and counter.polynomial and len(counter.axes) == 1):
        return mask
    axis = counter.axes[0]
    level = axis.levels[0]
    slope = counter.polynomial.slope(level.variable)
    if axis.parents or not (slope and slope.constant == level.step.constant == 1):
        return mask
    low, high = (counter.polynomial.at({level.variable: e}) for e in (axis.first, axis.stop))
    return replace(mask, group=Group(batch.keep(labels, "labels"), counter, low, high))


def of_mask(batch: Batch, meaning: str, mask: Value) -> Value | None:
    """Return how many labels a pass has, or whether it has any."""
    if not mask.group or meaning not in ("any", "count_nonzero", "sum"):
        return None
    sizes = _table(batch, mask.group, None)
    if meaning == "any":
        return binary(batch, ">", sizes, constant(0))
    return replace(sizes, is_weak=meaning == "count_nonzero")


def of_selection(batch: Batch, meaning: str, found: Masked, axes: set[int]) -> Value | None:
    """Return the sum or the mean of each pass's elements or rows."""
    values, group = found.values, found.mask.group
    if not group or meaning not in ("mean", "sum") or values.dtype != FLOAT or values.axes:
        return None
    is_of_rows = (values.rank, group.labels.rank) == (2, 1)
    if axes != set(found.labels) or not (is_of_rows or values.rank == group.labels.rank):
        return None
    totals = _table(batch, group, values)
    if meaning == "sum":
        return totals
    sizes = _table(batch, group, None)
    return binary(batch, "/", totals, with_new_axes(sizes, [True]) if is_of_rows else sizes)


def _table(batch: Batch, group: Group, weights: Value | None) -> Value:
    """The first and the last bin take the labels that belong to no pass."""
    labels, counter, low, high = group
    batch.require_passes()
    bins = f"np.clip({labels.code}, {low - 1}, {high}, dtype=np.intp)"
    bins += ".ravel()" if labels.rank > 1 else ""
    bins = batch.once(bins if low.constant == 1 else f"{bins} + {-low + 1}", "bins")
    batch.unnamed.discard(bins)  # a comprehension may use it many times
    length = high - low + 2
    code, shape = f"np.bincount({bins}, minlength={length})", [Extent(str(length), 2)]
    if weights and weights.rank > labels.rank:
        columns = f"np.bincount({bins}, column, {length}) for column in ({weights.code}).T"
        code = f"np.reshape([{columns}], (-1, {length})).T"
        shape.append(weights.shape[-1])
    elif weights:
        flat = f"({weights.code}){'.ravel()' if weights.rank > 1 else ''}"
        code = f"np.bincount({bins}, {flat}, {length})"
    code += ".astype(float, copy=False)" if weights else ""  # no labels give integers
    batch.spend(code, (), (weights or labels).shape, GATHER)
    table = Value(code, FLOAT if weights else INT, tuple(shape))
    if weights:
        table = batch.keep(table, "totals", named=True)
    else:
        table = replace(table, code=batch.once(code, "sizes"))
    place = whole(table)
    position = batch.current(counter)
    if low.constant != 1:
        position = binary(batch, "+", position, integer(-low + 1, Bounds(-LONGEST, LONGEST)))
    value = load(batch, place._replace(indices=(position, *place.indices[1:])), "a group")
    return value.recoded(value.code, bounds=value.bounds if weights else COUNT)
