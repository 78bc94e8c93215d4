"""The batching rules of the functions that rearrange, copy or join arrays."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.call import Call, axes_of, operands_of, result_of, viewing
from ndprof.rules.loops.batching.elementwise import (
    as_array,
    stacked,
)
from ndprof.rules.loops.batching.indexing import with_new_axes
from ndprof.rules.loops.batching.values import (
    Extent,
    Value,
    arranged,
    broadcast_shape,
    constant,
    probe,
)
from ndprof.rules.loops.nests.nest import UnbatchableError


def transposed(value: Value) -> Value:
    own = list(range(-value.rank, 0))
    code = arranged(value.code, value.labels, [*value.axes, *own[::-1]])
    return value.recoded(code, shape=value.shape[::-1])


def flattened(batch: Batch, value: Value) -> Value:
    return value if value.rank == 1 else _reshaped(batch, value, [constant(-1)])


def _reshaped(batch: Batch, value: Value, sizes: Sequence[Value]) -> Value:
    numbers = [size.literal for size in sizes]
    if value.rank == 1 and numbers.count(-1) == 1 and numbers.count(1) == len(numbers) - 1:
        return with_new_axes(value, [number == 1 for number in numbers])
    if not all(size.is_integer and not size.varies for size in sizes):
        raise UnbatchableError("it reshapes to a shape that is not known")
    batch.require_passes()
    lengths = [*map(batch.length, value.axes), *(size.code for size in sizes)]
    # The lengths may be unknown, but their product is not.
    total = math.prod(extent.size for extent in value.shape)
    whole = " * ".join(extent.code or str(extent.size) for extent in value.shape)
    shape = [Extent(whole or "1", total), *[Extent("1", 2)] * (len(sizes) - 1)]
    code = f"({value.code}).reshape({', '.join(lengths)})"
    return batch.count(value.recoded(code, shape=tuple(shape), is_shared=True, is_weak=False))


def shape_rule(batch: Batch, call: Call) -> Value:
    was_list = call.arguments[0].is_list or call.arguments[0].items is not None
    [value] = operands_of(batch, call, 1)
    meaning, rest = call.facts.meaning, call.arguments[1:]
    is_bare = not rest and not call.keywords and bool(value.shape)
    match meaning:
        case "transpose" if is_bare:
            return transposed(value)
        case "ravel" if is_bare:
            return flattened(batch, value)
        case "flatten" if is_bare:
            flat = flattened(batch, value)
            return batch.count(result_of(flat, f"({flat.code}).copy()", [flat], flat.shape))
        case "reshape" if rest and not call.keywords:
            return _reshaped(batch, value, rest[0].items or rest)
        case "diag" | "diagonal" | "trace" if is_bare and value.rank == 2:
            function = "trace" if meaning == "trace" else "diagonal"
            code = f"({value.code}).{function}(axis1=-2, axis2=-1)"
            shape = () if meaning == "trace" else [value.shape[0]._replace(is_exact=False)]
            return viewing(result_of(call.probed(), code, [value], shape), value)
        case "array" | "asarray" if is_bare and (was_list or meaning == "asarray"):
            return batch.exposed(value)
        case "array" | "asarray" | "astype" | "copy" | "empty_like" | "ones_like" | "zeros_like":
            if (value.shape or call.is_method) and set(call.keywords) <= {"dtype"}:
                code = call.on(batch.exposed(value).code)
                result = batch.count(result_of(call.probed(), code, [value], value.shape))
                return viewing(result, value) if meaning == "asarray" else result
    raise call.refusal()


def join_rule(batch: Batch, call: Call) -> Value:
    parts = call.arguments[0].items
    if not parts or set(call.keywords) - {"axis"}:
        raise call.refusal()
    items = [batch.exposed(batch.current(as_array(batch, each))) for each in parts]
    rank, meaning = items[0].rank, call.facts.meaning
    if any(item.rank != rank for item in items) or (meaning[1:] == "stack" and rank != 1):
        raise call.refusal()
    meaning = meaning.replace("vstack", "stack")
    if not call.arguments[1:]:
        call.keywords.setdefault("axis", constant(0))
    axis, *more = axes_of(call, rank + (meaning == "stack")) or (0, 0)
    if more:
        raise call.refusal()
    if meaning == "stack":
        return stacked(batch, items, axis)
    axes, shape = batch.common_axes(items), list(broadcast_shape(items))
    extents = [item.shape[axis] for item in items]
    total = " + ".join(extent.code or str(extent.size) for extent in extents)
    shape[axis] = Extent(total, sum(extent.size for extent in extents))
    codes = ", ".join(batch.spread(item, axes).code for item in items)
    typed = probe(f"np.concatenate([{', '.join(item.sample() for item in items)}])")
    like = [replace(item, axes=axes) for item in items]
    return batch.count(result_of(typed, f"np.concatenate([{codes}], axis={axis})", like, shape))
