"""One batching rule for each kind of NumPy function in `ndprof.ops.table`."""

import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from ndprof.ops.table import Batching, Facts
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import COUNT, Bounds, limits
from ndprof.rules.loops.batching.contraction import matrix_product, summed
from ndprof.rules.loops.batching.elementwise import (
    TRANSCENDENTAL,
    apply,
    as_array,
    binary,
    bounded,
    stacked,
)
from ndprof.rules.loops.batching.indexing import with_new_axes
from ndprof.rules.loops.batching.scalar_functions import RANGES
from ndprof.rules.loops.batching.values import (
    ONE,
    Extent,
    Value,
    aligned,
    arranged,
    broadcast_shape,
    constant,
    probe,
    spelled,
)
from ndprof.rules.loops.nests.nest import UnbatchableError

#: Where `axis` stands among the arguments, if not second.
_AXIS_THIRD = (
    "diff",
    "fft.",
    "linalg.norm",
    "nanpercentile",
    "nanquantile",
    "percentile",
    "quantile",
    "roll",
)
#: Where the operand that is looked up stands, if not first.
_LOOKED_UP_SECOND = ("polyval", "searchsorted")
_CHEAP_UFUNCS = ("absolute", "logical_", "maximum", "minimum", "is", "square", "where", "clip")
#: What sorting, a transform or a factorisation costs for each element, in additions.
_HEAVY = 20


@dataclass
class Call:
    """A call of a function, or of a method whose object is the first argument."""

    name: str
    facts: Facts
    arguments: list[Value]
    keywords: dict[str, Value]
    is_method: bool = False

    def written(self, arguments: Sequence[str], keywords: Mapping[str, str]) -> str:
        rest = [*arguments[self.is_method :], *(f"{k}={v}" for k, v in keywords.items())]
        callee = f"({arguments[0]}).{self.name}" if self.is_method else f"np.{self.name}"
        return f"{callee}({', '.join(rest)})"

    def on(self, *operands: str, **settings: str) -> str:
        """Return the call with other code for its first arguments."""
        others = [each.code for each in self.arguments[len(operands) :]]
        keywords = {key: each.code for key, each in self.keywords.items()}
        return self.written([*operands, *others], keywords | settings)

    def probed(self) -> Value:
        """Return the type of one pass's result."""
        samples = [each.sample() for each in self.arguments]
        if self.facts.meaning.startswith("linalg.") and self.arguments[0].rank > 1:
            samples[0] += f" * np.eye(3, dtype='{self.arguments[0].dtype}')"
        return probe(self.written(samples, {k: v.sample() for k, v in self.keywords.items()}))

    def refusal(self) -> UnbatchableError:
        return UnbatchableError(f"`{self.name}` cannot take a stack of its arguments there")


def special_function(batch: Batch, name: str, call: Call, *, is_ufunc: bool) -> Value:
    """Return a call of `scipy.special`, whose ufuncs give a double for doubles."""
    slots = [f"{{{position}}}" for position in range(len(call.arguments))]
    if not is_ufunc or call.keywords or any(str(v.dtype) != "float64" for v in call.arguments):
        raise call.refusal()
    template, typed_by = f"{name}({', '.join(slots)})", " + ".join(["np.float64(0)", *slots])
    return apply(batch, template, call.arguments, like=typed_by, cost=TRANSCENDENTAL)


def numpy_call(batch: Batch, call: Call) -> Value:
    match call.arguments:
        case [value] if call.name in ("float32", "float64") and value.kind in "biuf":
            dtype = f"np.{call.name}"
            return apply(batch, f"{{0}}.astype({dtype})", [value], scalar=f"{dtype}({{0}})")
    rule = call.facts.batching and _RULES[call.facts.batching]
    is_ufunc_method = call.name.endswith((".reduce", ".accumulate"))
    if not rule or is_ufunc_method or not call.arguments or "out" in call.keywords:
        raise call.refusal()
    return rule(batch, call)


def _operands(batch: Batch, call: Call, count: int) -> list[Value]:
    """Return the first arguments as arrays. The others are settings, which must not vary."""
    if any(each.varies for each in (*call.arguments[count:], *call.keywords.values())):
        raise call.refusal()
    call.arguments[:count] = (
        batch.current(as_array(batch, each)) for each in call.arguments[:count]
    )
    return call.arguments[:count]


def _result(typed: Value, code: str, operands: Sequence[Value], shape: Sequence[Extent]) -> Value:
    axes = max((each.axes for each in operands), key=len)
    if typed.items is not None:
        raise UnbatchableError("a function that it calls gives several results")
    return replace(
        typed,
        code=code,
        axes=axes,
        shape=tuple(shape),
        bounds=limits(typed.dtype),
        is_volatile=any(each.is_volatile for each in operands),
    )


def _elementwise(batch: Batch, call: Call) -> Value:
    values: list[Value] = []

    def slot(value: Value) -> str:
        if value.dtype is None and value.items is None and not value.varies:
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
    may_view = call.facts.may_view and bool(result.shape)
    result = replace(
        result, is_shared=may_view, is_overwritten=call.facts.may_view and values[0].is_overwritten
    )
    return (
        bounded(result, RANGES[meaning]) if meaning in RANGES and values[0].kind == "f" else result
    )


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
    return batch.count(_result(typed, code, [value, *others], value.shape), _HEAVY)


def _axes(call: Call, rank: int) -> tuple[int, ...] | None:
    """Take `axis` out of the call, and return it counted from the right. None is all of them."""
    position = 2 if call.facts.meaning.startswith(_AXIS_THIRD) else 1
    if len(call.arguments) > position + 1 or not rank:
        raise call.refusal()
    given = call.arguments.pop() if call.arguments[position:] else call.keywords.pop("axis", None)
    if given is None:
        return call.facts.axes.value if call.facts.axes else None
    numbers = [each.literal for each in given.items or [given]]
    if numbers == [None]:
        return None
    if not all(isinstance(number, int) and -rank <= number < rank for number in numbers):
        raise call.refusal()
    return tuple(number % rank - rank for number in numbers)  # type: ignore[operator]


def _flattened(batch: Batch, value: Value) -> Value:
    return value if value.rank == 1 else _reshaped(batch, value, [constant(-1)])


def _reduction(batch: Batch, call: Call) -> Value:
    [value] = _operands(batch, call, 1)
    typed, meaning = call.probed(), call.facts.meaning
    axes = _axes(call, value.rank)
    keeps = call.keywords.get("keepdims", constant(False)).literal
    if (
        axes is None
        and value.rank > 1
        and ("arg" in meaning or (value.rank > 2 and "norm" in meaning))
    ):
        value = _flattened(batch, value)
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
    batch.steps[code[:-1]] = batch.step(value.axes, value.shape, 2, meaning not in ("max", "min"))
    result = batch.count(_result(typed, code, [value], shape))
    if "arg" in meaning or meaning == "count_nonzero":
        return replace(result, bounds=COUNT)
    return bounded(result, Bounds(0)) if meaning in ("linalg.norm", "std", "var") else result


def _along(batch: Batch, call: Call) -> Value:
    [value] = _operands(batch, call, 1)
    typed = call.probed()
    axes = _axes(call, value.rank)
    if (axes is None and value.rank > 1) or any(each.shape for each in call.keywords.values()):
        raise call.refusal()
    batch.require_passes()
    code = call.on(value.code, axis=str(axes if axes and axes[1:] else (axes or [-1])[0]))
    shape = [extent._replace(is_exact=False) for extent in value.shape]
    result = batch.count(_result(typed, code, [value], shape), _HEAVY / 2)
    may_view = call.facts.may_view
    return replace(result, is_shared=may_view, is_overwritten=may_view and value.is_overwritten)


def _stacked(batch: Batch, call: Call) -> Value:
    meaning = call.facts.meaning
    operands = _operands(batch, call, 2 if meaning in ("cross", "linalg.solve") else 1)
    first, last = operands[0], operands[-1]
    is_cross = meaning == "cross"
    has_axes = any(key.startswith("ax") for key in call.keywords) or call.arguments[2:]
    if has_axes or first.rank != 2 - is_cross or last.rank > first.rank:
        raise call.refusal()
    if is_cross and any(each.shape[0].size != 3 for each in operands):
        raise call.refusal()
    batch.require_passes()
    typed, axes = call.probed(), batch.common_axes(operands)
    is_column = last.rank < first.rank
    operands[-1] = with_new_axes(last, [False, True]) if is_column else last
    if meaning == "linalg.solve":  # NumPy 1 takes a right side with fewer axes for vectors
        operands[-1] = batch.spread(operands[-1], axes)
    code = call.on(*(aligned(each, axes, first.rank) for each in operands))
    batch.steps[code[:-1]] = batch.step(axes, first.shape, _HEAVY, True)
    shape = [extent._replace(is_exact=is_cross or is_column) for extent in last.shape]
    like = [replace(each, axes=axes) for each in operands]
    if typed.items is None:
        code += "[..., 0]" if is_column else ""
        return _result(typed, code, like, shape[len(shape) - typed.rank :])
    names = [batch.nest.fresh("part") for _ in typed.items]
    batch.emit(f"{', '.join(names)} = {code}")
    parts = zip(typed.items, names, strict=True)
    items = (
        replace(_result(t, n, like, shape[: t.rank]), is_shared=True, is_volatile=False)
        for t, n in parts
    )
    return Value(f"({', '.join(names)})", items=tuple(items))


def _product(batch: Batch, call: Call) -> Value:
    meaning = call.facts.meaning
    if meaning == "einsum":
        return _einsum(batch, call)
    if len(call.arguments) != 2 or call.keywords:
        raise call.refusal()
    left, right = _operands(batch, call, 2)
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
    letters = dict(
        zip(axes, (each for each in string.ascii_letters if each not in text), strict=False)
    )
    pairs = list(zip(operands, inputs.split(","), strict=True))
    extents = {
        label: extent
        for value, labels in pairs
        for label, extent in zip(labels, value.shape, strict=True)
    }
    inputs = ",".join(
        "".join(letters[axis] for axis in value.axes) + labels for value, labels in pairs
    )
    code = call.on(
        f"'{inputs}->{''.join(letters.values())}{output}'", *(each.code for each in operands)
    )
    batch.steps[code[:-1]] = batch.step(axes, tuple(extents.values()), 2, False)
    result = _result(
        typed, code, [replace(each, axes=axes) for each in operands], [extents[x] for x in output]
    )
    return batch.count(
        replace(
            result,
            is_shared=not operands[1:],
            is_overwritten=not operands[1:] and operands[0].is_overwritten,
        )
    )


def transposed(value: Value) -> Value:
    own = list(range(-value.rank, 0))
    code = arranged(value.code, value.labels, [*value.axes, *own[::-1]])
    return value.recoded(code, shape=value.shape[::-1], is_shared=True)


def _reshaped(batch: Batch, value: Value, sizes: Sequence[Value]) -> Value:
    numbers = [size.literal for size in sizes]
    if value.rank == 1 and numbers.count(-1) == 1 and numbers.count(1) == len(numbers) - 1:
        return with_new_axes(value, [number == 1 for number in numbers])
    if not all(size.is_integer and not size.varies for size in sizes):
        raise UnbatchableError("it reshapes to a shape that is not known")
    batch.require_passes()
    lengths = [*map(batch.length, value.axes), *(size.code for size in sizes)]
    # The lengths may be unknown, but their product is not.
    total = 1
    for extent in value.shape:
        total *= extent.size
    whole = " * ".join(extent.code or str(extent.size) for extent in value.shape)
    shape = [Extent(whole or "1", total), *[Extent("1", 2)] * (len(sizes) - 1)]
    code = f"({value.code}).reshape({', '.join(lengths)})"
    return batch.count(value.recoded(code, shape=tuple(shape), is_shared=True, is_weak=False))


def _shape(batch: Batch, call: Call) -> Value:
    was_list = call.arguments[0].is_list or call.arguments[0].items is not None
    [value] = _operands(batch, call, 1)
    meaning, rest = call.facts.meaning, call.arguments[1:]
    is_bare = not rest and not call.keywords
    fresh = {"is_shared": False, "is_overwritten": False, "is_weak": False}
    match meaning:
        case "T" | "transpose" if is_bare:
            return transposed(value)
        case "ravel" if is_bare and value.shape:
            return _flattened(batch, value)
        case "flatten" if is_bare and value.shape:
            flat = _flattened(batch, value)
            return batch.count(flat.recoded(f"({flat.code}).copy()", **fresh))
        case "reshape" if rest and not call.keywords:
            return _reshaped(batch, value, rest[0].items or rest)
        case "diag" | "diagonal" | "trace" if is_bare and value.rank == 2:
            function = "trace" if meaning == "trace" else "diagonal"
            code = f"({value.code}).{function}(axis1=-2, axis2=-1)"
            result = _result(call.probed(), code, [value], value.shape[: function != "trace"])
            return replace(result, is_shared=True, is_overwritten=value.is_overwritten)
        case "array" | "asarray" | "ascontiguousarray" if (
            is_bare and value.shape and (was_list or meaning != "array")
        ):
            return batch.exposed(value)
        case "array" | "asarray" | "astype" | "copy" | "empty_like" | "ones_like" | "zeros_like":
            if (value.shape or meaning in ("astype", "copy")) and set(call.keywords) <= {"dtype"}:
                typed = call.probed()
                code = call.on(batch.exposed(value).code)
                if meaning == "astype" and typed.dtype is not None and not value.is_weak:
                    code = f"({value.code}).astype({spelled(typed.dtype)})"
                result = batch.count(_result(typed, code, [value], value.shape))
                may_view = meaning == "asarray"
                return replace(
                    result, is_shared=may_view, is_overwritten=may_view and value.is_overwritten
                )
    raise call.refusal()


def _join(batch: Batch, call: Call) -> Value:
    parts = call.arguments[0].items
    if not parts or set(call.keywords) - {"axis"}:
        raise call.refusal()
    items = [batch.exposed(batch.current(as_array(batch, each))) for each in parts]
    rank, meaning = items[0].rank, call.facts.meaning
    if any(item.rank != rank for item in items) or (meaning == "hstack" and rank != 1):
        raise call.refusal()
    call.keywords.setdefault("axis", constant(0)) if not call.arguments[1:] else None
    axis, *more = _axes(call, rank + (meaning == "stack")) or (0, 0)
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
    return batch.count(_result(typed, f"np.concatenate([{codes}], axis={axis})", like, shape))


_RULES: Mapping[Batching, Callable[[Batch, Call], Value]] = {
    Batching.ELEMENTWISE: _elementwise,
    Batching.LOOKUP: _lookup,
    Batching.REDUCTION: _reduction,
    Batching.ALONG: _along,
    Batching.STACKED: _stacked,
    Batching.PRODUCT: _product,
    Batching.SHAPE: _shape,
    Batching.JOIN: _join,
}
