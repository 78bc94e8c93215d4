"""One batching rule for each kind of NumPy function in `ndprof.ops.table`."""

import string
from collections.abc import Callable, Mapping
from dataclasses import replace

from ndprof.ops.table import Batching
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import COUNT, Bounds
from ndprof.rules.loops.batching.call import Call, axes_of, operands_of, result_of, viewing
from ndprof.rules.loops.batching.contraction import matrix_product, summed
from ndprof.rules.loops.batching.elementwise import TRANSCENDENTAL, apply, as_array, bounded
from ndprof.rules.loops.batching.indexing import load, with_new_axes
from ndprof.rules.loops.batching.operators import binary
from ndprof.rules.loops.batching.scalar_functions import RANGES
from ndprof.rules.loops.batching.shapes import flattened, join_rule, shape_rule
from ndprof.rules.loops.batching.values import (
    INT,
    ONE,
    Extent,
    Value,
    aligned,
    constant,
    integer,
    whole,
)
from ndprof.rules.loops.nests.surroundings import dimension

#: Where the operand that is looked up stands, if not first.
_LOOKED_UP_SECOND = ("polyval", "searchsorted")
_CHEAP_UFUNCS = ("absolute", "logical_", "maximum", "minimum", "is", "square", "where", "clip")
#: What sorting, a transform or a factorisation costs for each element, in additions.
_HEAVY = 20


def numpy_call(batch: Batch, call: Call) -> Value:
    match call.arguments:
        case [value] if call.name in ("np.float32", "np.float64") and value.kind in "biuf":
            return apply(batch, f"{{0}}.astype({call.name})", [value], scalar=f"{call.name}({{0}})")
    rule = call.facts.batching and _RULES[call.facts.batching]
    is_ufunc_method = call.name.endswith((".reduce", ".accumulate"))
    if not rule or is_ufunc_method or not call.arguments or "out" in call.keywords:
        raise call.refusal()
    return rule(batch, call)


def _elementwise(batch: Batch, call: Call) -> Value:
    values: list[Value] = []

    def slot(value: Value) -> str:
        if value.dtype is None and value.items is None and not (value.varies or value.converted):
            return value.sample()
        values.append(value)
        return f"{{{len(values) - 1}}}"

    slots = list(map(slot, call.arguments))
    template = call.written(slots, {key: slot(each) for key, each in call.keywords.items()})
    meaning = call.facts.meaning
    if meaning in ("divmod", "frexp", "modf") or (meaning == "where" and len(values) != 3):
        raise call.refusal()
    cost = 1 if meaning.startswith(_CHEAP_UFUNCS) else TRANSCENDENTAL
    result = apply(batch, template, values, cost=cost)
    result = viewing(result, values[0]) if call.facts.may_view else result
    return bounded(result, RANGES.get(meaning, result.bounds)) if values[0].kind == "f" else result


def _lookup(batch: Batch, call: Call) -> Value:
    position = int(call.facts.meaning in _LOOKED_UP_SECOND)
    others = [*call.arguments[:position], *call.arguments[position + 1 :], *call.keywords.values()]
    if any(each.varies for each in others):
        raise call.refusal()
    value = call.arguments[position] = batch.exact(
        batch.current(as_array(batch, call.arguments[position]))
    )
    batch.require_passes()
    code = call.on(*(each.code for each in call.arguments))
    typed = call.probed()
    call.arguments[position] = replace(value, shape=(ONE,))
    if call.probed().dtype != typed.dtype:
        raise call.refusal()
    return batch.count(result_of(typed, code, [value, *others], value.shape), _HEAVY)


def _reduction(batch: Batch, call: Call) -> Value:
    [value] = operands_of(batch, call, 1)
    typed, meaning = call.probed(), call.facts.meaning
    if meaning == "trapezoid" and (call.arguments[2:] or value.rank > 1):
        raise call.refusal()
    axes = axes_of(call, value.rank)
    keeps = call.keywords.get("keepdims", constant(False)).literal
    if "weights" in call.keywords and value.rank > 1:
        raise call.refusal()
    is_of_a_vector = "arg" in meaning or (value.rank > 2 and meaning == "linalg.norm")
    if axes is None and is_of_a_vector:
        value = flattened(batch, value)
    axes = axes or tuple(range(-value.rank, 0))
    if meaning == "sum" and not call.keywords and not call.arguments[1:]:
        return summed(batch, value, axes, typed.dtype)
    shape = [
        ONE if n in axes else value.shape[n]
        for n in range(-value.rank, 0)
        if keeps or n not in axes
    ]
    if len(shape) != typed.rank:
        raise call.refusal()
    batch.require_passes()
    code = call.on(value.code, axis=str(axes if axes[1:] else axes[0]))
    batch.spend(code, value.axes, value.shape, 2, allocates=meaning not in ("max", "min"))
    result = batch.count(result_of(typed, code, [value], shape))
    if "arg" in meaning or meaning == "count_nonzero":
        return replace(result, bounds=COUNT)
    return bounded(result, Bounds(0)) if meaning in ("linalg.norm", "std", "var") else result


def _rolled(batch: Batch, call: Call) -> Value:
    """Return `np.roll` by another shift in each pass, which is a gather."""
    value, shift = (batch.current(as_array(batch, each)) for each in call.arguments[:2])
    axis, *others = axes_of(call, value.rank) or range(-value.rank, 0)
    if others or call.keywords or not shift.is_integer or shift.kind == "u":
        raise call.refusal()
    place = whole(batch.keep(value))
    length = dimension(place.array.code, len(place.indices) + axis)
    steps = Value(f"np.arange({length})", INT, (value.shape[axis],), bounds=COUNT)
    sources = apply(batch, "({0} - {1}) % {2}", [steps, batch.exact(shift), integer(length)])
    indices = list(place.indices)
    indices[axis] = batch.keep(sources, "sources")
    return load(batch, place._replace(indices=tuple(indices)), "a rolled array")


def _along(batch: Batch, call: Call) -> Value:
    if call.facts.meaning == "roll" and call.arguments[1:] and call.arguments[1].varies:
        return _rolled(batch, call)
    [value] = operands_of(batch, call, 1)
    typed = call.probed()
    axes = axes_of(call, value.rank)
    if (axes is None and value.rank > 1) or any(each.shape for each in call.keywords.values()):
        raise call.refusal()
    batch.require_passes()
    code = call.on(value.code, axis=str(axes if axes and axes[1:] else (axes or [-1])[0]))
    shape = [extent._replace(is_exact=False) for extent in value.shape]
    result = batch.count(result_of(typed, code, [value], shape), _HEAVY / 2)
    return viewing(result, value) if call.facts.may_view else result


def _stacked(batch: Batch, call: Call) -> Value:
    meaning = call.facts.meaning
    operands = operands_of(batch, call, 2 if meaning in ("cross", "linalg.solve") else 1)
    first, last = operands[0], operands[-1]
    is_cross = meaning == "cross"
    has_axes = any(key.startswith("ax") for key in call.keywords) or call.arguments[2:]
    if has_axes or first.rank != 2 - is_cross or last.rank > first.rank:
        raise call.refusal()
    if is_cross and any(each.shape[0].size != 3 for each in operands):
        raise call.refusal()
    if meaning == "linalg.solve" and not first.axes and (last.rank, len(last.axes)) == (1, 1):
        return _right_sides(batch, call)
    batch.require_passes()
    typed, axes = call.probed(), batch.common_axes(operands)
    is_column = last.rank < first.rank
    operands[-1] = with_new_axes(last, [False, True]) if is_column else last
    if meaning == "linalg.solve":  # NumPy 1 takes a right side with fewer axes for vectors
        operands[-1] = batch.spread(operands[-1], axes)
    code = call.on(*(aligned(each, axes, first.rank) for each in operands))
    batch.spend(code, axes, first.shape, _HEAVY, allocates=True)
    shape = [extent._replace(is_exact=is_cross or is_column) for extent in last.shape]
    like = [replace(each, axes=axes) for each in operands]
    if typed.items is None:
        code += "[..., 0]" if is_column else ""
        return result_of(typed, code, like, shape[len(shape) - typed.rank :])
    names = [batch.nest.fresh("part") for _ in typed.items]
    batch.emit(f"{', '.join(names)} = {code}")
    parts = zip(typed.items, names, strict=True)
    items = (
        replace(result_of(t, n, like, shape[: t.rank]), is_shared=True, is_volatile=False)
        for t, n in parts
    )
    return Value(f"({', '.join(names)})", items=tuple(items))


def _right_sides(batch: Batch, call: Call) -> Value:
    """Solve one system for the vectors of all passes, as the columns of a matrix."""
    meaning, (system, side) = call.facts.meaning, operands_of(batch, call, 2)
    if system.axes or (side.rank, len(side.axes)) != (1, 1) or set(call.keywords) - {"rcond"}:
        raise call.refusal()
    if call.arguments[3:] or (meaning == "polyfit" and not call.arguments[2:]):
        raise call.refusal()
    if meaning != "linalg.solve":  # all columns are scaled by their largest element
        batch.require_finite(side)
    batch.require_passes()
    typed, code = call.probed(), call.on(system.code, f"({side.code}).T")
    batch.spend(code, side.axes, side.shape, _HEAVY, allocates=True)
    shape = [system.shape[-1]._replace(is_exact=meaning != "polyfit")]
    if typed.items is None:
        return result_of(typed, f"{code}.T", [side], shape)
    solution = batch.keep(result_of(typed.items[0], f"{code}[0].T", [side], shape), "solution")
    unknown = Value(solution.code, axes=side.axes)
    return Value(solution.code, items=(solution, *[unknown] * (len(typed.items) - 1)))


def _product(batch: Batch, call: Call) -> Value:
    meaning = call.facts.meaning
    if meaning == "einsum":
        return _einsum(batch, call)
    if len(call.arguments) != 2 or call.keywords:
        raise call.refusal()
    left, right = operands_of(batch, call, 2)
    if meaning == "outer" and left.rank == right.rank == 1:
        return binary(batch, "*", with_new_axes(left, [False, True]), right)
    if meaning == "vdot" and left.kind == "c":
        left = apply(batch, "({0}).conj()", [left])
    highest = {"matmul": 32, "dot": 2, "inner": 1, "vdot": 1}.get(meaning, 0)
    if not all(1 <= each.rank <= highest for each in (left, right)):
        raise call.refusal()
    return matrix_product(batch, left, right)


def _einsum(batch: Batch, call: Call) -> Value:
    subscripts, *operands = call.arguments
    text = str(subscripts.literal).replace(" ", "")
    if "->" not in text or "." in text or any(each.dtype is None for each in operands):
        raise call.refusal()
    typed, operands = call.probed(), list(map(batch.current, operands))
    inputs, output = text.split("->")
    axes = batch.common_axes(operands)
    unused = (each for each in string.ascii_letters if each not in text)
    letters = dict(zip(axes, unused, strict=False))
    extents: dict[str, Extent] = {}
    terms = []
    for value, labels in zip(operands, inputs.split(","), strict=True):
        extents.update(zip(labels, value.shape, strict=True))
        terms.append("".join(letters[axis] for axis in value.axes) + labels)
    text = f"{','.join(terms)}->{''.join(letters.values())}{output}"
    code = call.on(repr(text), *(each.code for each in operands))
    batch.spend(code, axes, tuple(extents.values()), 2)
    result = replace(result_of(typed, code, operands, [extents[x] for x in output]), axes=axes)
    return batch.count(result if operands[1:] else viewing(result, operands[0]))


_RULES: Mapping[Batching, Callable[[Batch, Call], Value]] = {
    Batching.ELEMENTWISE: _elementwise,
    Batching.LOOKUP: _lookup,
    Batching.REDUCTION: _reduction,
    Batching.ALONG: _along,
    Batching.STACKED: _stacked,
    Batching.RIGHT_SIDE: _right_sides,
    Batching.PRODUCT: _product,
    Batching.SHAPE: shape_rule,
    Batching.JOIN: join_rule,
}
