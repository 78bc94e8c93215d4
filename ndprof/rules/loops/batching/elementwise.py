"""Batches operators, ufuncs, `math` and built-ins, with the types and errors of single numbers."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ndprof.rules.loops.batching import bounds
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import ANY, Bounds, limits
from ndprof.rules.loops.batching.values import (
    BOOL,
    FLOAT,
    INT,
    DType,
    Extent,
    Factor,
    Value,
    aligned,
    broadcast_shape,
    cast,
    constant,
    probe,
    spelled,
)
from ndprof.rules.loops.nests.nest import UnbatchableError, plain
from ndprof.rules.loops.nests.polynomials import Polynomial

#: A function such as `exp` costs about so many additions.
TRANSCENDENTAL = 8
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_DIVISIONS = ("/", "//", "%")
#: A float is held to this before it becomes an integer. Beyond, it still compares rightly.
_SATURATION = "2**62"


def apply(
    batch: Batch,
    template: str,
    values: Sequence[Value],
    *,
    scalar: str = "",
    typed_by: str = "",
    like: str = "",
    cost: float = 1,
    wraps: bool = False,
) -> Value:
    """Return an operation on matching elements. `{0}` in the template is the first value.

    `scalar` is how the loop wrote it, if otherwise. `typed_by` has the type in which it computes,
    where the result has another, and `like` stands in for an operation that is not NumPy's.
    One that `wraps` is right whenever its result fits.
    """
    values = [batch.current(as_array(batch, value)) for value in values]
    axes, shape = batch.common_axes(values), broadcast_shape(values)
    scalar = scalar or template
    result = probe((like or scalar).format(*(value.sample() for value in values)))
    if axes:
        if not (wraps and result.is_weak and result.kind == "i"):
            values = list(map(batch.exact, values))
        values = coerced(batch, like or typed_by or template, like or typed_by or scalar, values)
    codes = (aligned(value, axes, len(shape)) for value in values)
    is_settled = any(v.dtype == result.dtype and not v.is_weak and v.kind in "fc" for v in values)
    is_float = any(value.kind in "fc" and not value.is_mixed for value in values)
    return batch.count(
        replace(
            result,
            code=(template if axes else scalar).format(*codes),
            shape=shape,
            axes=axes,
            is_mixed=any(v.is_mixed for v in values) and not is_float and result.kind != "b",
            guesses=frozenset[str]().union(*(v.guesses for v in values))
            if result.kind != "b"
            and (not is_settled or any(v.guesses for v in values if not v.is_weak))
            else frozenset(),
            bounds=ANY if result.is_weak and result.kind == "i" else limits(result.dtype),
            is_volatile=any(value.is_volatile for value in values),
        ),
        cost,
    )


def coerced(batch: Batch, template: str, scalar: str, values: Sequence[Value]) -> list[Value]:
    """Return operands with which arrays compute in the type that single numbers did."""
    wanted = probe(scalar.format(*(value.sample() for value in values))).dtype
    is_comparison = template == "{0} + {1} + 0"

    def is_right(operands: Sequence[Value]) -> bool:
        try:
            samples = (each.sample(batched=True) for each in operands)
            return probe(template.format(*samples)).dtype == wanted
        except UnbatchableError:
            return False

    if is_right(values) or (is_comparison and wanted is not None and wanted.kind != "f"):
        return list(values)
    for only_weak in (True, False):
        casts = [cast(v, wanted) if v.axes and (v.is_weak or not only_weak) else v for v in values]
        if is_right(casts):
            for old, new in zip(values, casts, strict=True):
                if old is not new and old.is_weak:
                    batch.confirm_guesses(old)
                    check_range(batch, old, wanted)
            return casts
    raise UnbatchableError("arrays would compute in another type than its numbers do")


def as_array(batch: Batch, value: Value) -> Value:
    """Return a number or an array as it is, and a tuple or a list as NumPy would convert it."""
    if value.is_list and value.items is None:
        return replace(value, is_list=False, is_weak=False)
    if value.items:
        items = [batch.exact(batch.current(as_array(batch, item))) for item in value.items]
        return stacked(batch, items, -items[0].rank - 1)
    if value.dtype is None:
        raise UnbatchableError(f"`{plain(value.code)}` was not seen to be a number or an array")
    return value


def stacked(batch: Batch, items: Sequence[Value], axis: int) -> Value:
    """Return values of one shape along a new axis, which counts from the right."""
    axes, shape = batch.common_axes(items), list(broadcast_shape(items))
    result = probe(f"np.array([{', '.join(item.sample() for item in items)}])")
    shape.insert(len(shape) + 1 + axis, Extent.fixed(len(items)))
    codes = ", ".join(batch.spread(item, axes).code for item in items)
    is_plain = not axes and axis == -len(shape)
    code = f"np.array([{codes}])" if is_plain else f"np.stack([{codes}], axis={axis})"
    volatile = any(item.is_volatile for item in items)
    found = replace(result, code=code, shape=tuple(shape), axes=axes, is_volatile=volatile)
    return batch.count(found, 3)


def bounded(value: Value, limit: Bounds) -> Value:
    """Narrow a value's bounds, unless it may have wrapped."""
    fits = value.kind != "c" and (value.is_weak or limit.within(limits(value.dtype)))
    return replace(value, bounds=limit) if fits else value


def binary(batch: Batch, symbol: str, left: Value, right: Value) -> Value:
    if not (left.varies or right.varies) and "?" in (left.kind, right.kind):
        code = f"({left.code}) {symbol} ({right.code})"
        return Value(code, is_volatile=left.is_volatile or right.is_volatile)
    is_sequence = [each.is_list or each.items is not None for each in (left, right)]
    if any(is_sequence) and not any(
        each.shape and not listed for each, listed in zip((left, right), is_sequence, strict=True)
    ):
        raise UnbatchableError(f"it uses `{symbol}` on a list")
    if symbol in _COMPARISONS:
        return _compared(batch, symbol, left, right)
    if not symbol[0].isalpha():
        left, right = _checked(batch, symbol, batch.current(left), batch.current(right))
        cost = {"**": 1 if right.literal == 2 else 2 * TRANSCENDENTAL, "//": 4, "%": 4}
        template = f"{{0}} {symbol} {{1}}"
        result = apply(
            batch, template, [left, right], cost=cost.get(symbol, 1), wraps=symbol in "+-*"
        )
        is_square = symbol == "*" and left.code == right.code
        operands = (bounds.absolute(v.bounds) if is_square else v.bounds for v in (left, right))
        result = bounded(result, bounds.combined(symbol, *operands))
        return _with_structure(batch, symbol, left, right, result)
    raise UnbatchableError(f"it uses `{symbol}` on a value of each pass")


def unary(batch: Batch, symbol: str, value: Value) -> Value:
    if symbol == "not":
        test = truth(batch, value)
        result = apply(batch, "~{0}", [test], scalar="not {0}")
        return replace(result, if_true=test.if_false, if_false=test.if_true)
    if symbol == "-" and isinstance(value.literal, int | float | complex):
        return constant(-value.literal)
    result = apply(batch, f"{symbol}{{0}}", [value], wraps=True)
    offset = {"-": 0, "~": -1}.get(symbol)
    if offset is None or result.kind == "b":
        return bounded(result, value.bounds) if offset is None else result
    result = bounded(result, bounds.combined("-", Bounds(offset, offset), value.bounds))
    polynomial = batch.polynomial(value) if _is_index(result) else None
    return replace(result, polynomial=polynomial and -polynomial + offset)


def truth(batch: Batch, value: Value) -> Value:
    if value.varies and (value.shape or value.items is not None):
        raise UnbatchableError("it asks whether a whole array is true")
    if value.dtype is None or value.shape:
        return Value(f"bool({value.code})", BOOL, is_weak=True, is_volatile=value.is_volatile)
    return batch.current(value) if value.kind == "b" else binary(batch, "!=", value, constant(0))


def logical(batch: Batch, word: str, left: Value, right: Value) -> Value:
    """Return `and` or `or` of operands that can both be evaluated."""
    if left.kind == right.kind == "b" and not (left.shape or right.shape):
        template = f"{{0}} {'&' if word == 'and' else '|'} {{1}}"
        result = apply(batch, template, [left, right], scalar=f"{{0}} {word} {{1}}")
        if word == "and":
            return replace(result, if_true=left.if_true + right.if_true)
        return replace(result, if_false=left.if_false + right.if_false)
    left = batch.keep(left)
    return choice(batch, truth(batch, left), *((right, left) if word == "and" else (left, right)))


def choice(batch: Batch, test: Value, first: Value, second: Value) -> Value:
    """Return one value where a test holds, and another elsewhere."""
    if not (test.varies or first.varies or second.varies) and "?" in (first.kind, second.kind):
        return Value(f"({first.code}) if ({test.code}) else ({second.code})", is_volatile=True)
    if first.rank != second.rank or any(each.is_list or each.items for each in (first, second)):
        raise UnbatchableError("it chooses between values of different shapes")
    joined = join(first, second)
    operands = [
        test,
        *(cast(v, joined.dtype) if v.axes or not v.is_weak else v for v in (first, second)),
    ]
    if first.shape and not (test.axes or first.axes or second.axes):
        return replace(
            joined, code=f"{first.code} if {test.code} else {second.code}", is_shared=True
        )
    result = apply(
        batch,
        "np.where({0}, {1}, {2})",
        operands,
        scalar="{1} if {0} else {2}",
        typed_by="{1} + {2}" if joined.kind != "b" else "",
        cost=3,
    )
    return replace(
        result,
        dtype=joined.dtype,
        is_weak=joined.is_weak,
        is_mixed=joined.is_mixed,
        is_shared=bool(first.shape),
        bounds=joined.bounds,
    )


def join(first: Value, second: Value) -> Value:
    """Return the type that holds either value."""
    if first.dtype is None or second.dtype is None or first.is_list or second.is_list:
        raise UnbatchableError("a variable that it carries along is no number or array")
    dtype = first.dtype
    if first.dtype != second.dtype:
        dtype = probe(f"{first.sample(batched=True)} + {second.sample(batched=True)}").dtype  # type: ignore[assignment]
        strong = [each for each in (first, second) if not each.is_weak]
        weak = [each for each in (first, second) if each.is_weak]
        if len(strong) == 1 and "biufc".index(weak[0].kind) <= "biufc".index(strong[0].kind):
            fits = weak[0].bounds.within(limits(strong[0].dtype)) or strong[0].kind in "fc"
            dtype = strong[0].dtype if fits else dtype  # type: ignore[assignment]
        if dtype.kind in "iu" and any(each.dtype != dtype and each.kind != "b" for each in strong):
            raise UnbatchableError("a variable holds integers of different widths")
    return Value(
        "",
        dtype,
        broadcast_shape([first, second]),
        is_weak=first.is_weak and second.is_weak,
        is_mixed=first.is_mixed or second.is_mixed or first.dtype != second.dtype,
        guesses=first.guesses | second.guesses,
        bounds=bounds.hull(first.bounds, second.bounds),
        is_volatile=first.is_volatile or second.is_volatile,
    )


def extreme(batch: Batch, which: str, first: Value, second: Value) -> Value:
    """Return the built-in `max` or `min`, which keeps its first argument beside a NaN."""
    if first.shape or second.shape:
        raise UnbatchableError(f"it calls `{which}` on arrays")
    joined = join(first, second)
    limit = bounds.combined(which, first.bounds, second.bounds)
    is_number = [
        v.kind != "f" or (math.isfinite(v.bounds.magnitude) and not v.axes) for v in (first, second)
    ]
    if not (first.axes or second.axes):
        result = replace(joined, code=f"{which}({first.code}, {second.code})", bounds=limit)
        if all(map(_is_index, (first, second))) and not result.is_volatile:
            atom, *both = map(batch.polynomial, (result, first, second))
            sign = 1 if which == "max" else -1
            batch.facts += ((atom - each) * sign for each in both if atom and each)
        return result
    if not any(is_number):
        first, second = batch.keep(first), batch.keep(second)
        beats = binary(batch, ">" if which == "max" else "<", second, first)
        return replace(choice(batch, beats, second, first), bounds=limit)
    function = f"np.{which}imum" if is_number[1] else f"np.f{which}"
    operands = [cast(v, joined.dtype) if v.axes or not v.is_weak else v for v in (first, second)]
    result = apply(batch, function + "({0}, {1})", operands)
    return replace(result, is_weak=joined.is_weak, is_mixed=joined.is_mixed, bounds=limit)


def to_integer(batch: Batch, value: Value, rounding: str = "") -> Value:
    """Return `int` of a batch of numbers, after `np.floor` or the like."""
    if value.kind in "biu":
        if not value.bounds.within(limits(INT)):
            batch.assume("the loop's Python integers fit in 64 bits")
        return replace(cast(value, INT), is_weak=True, guesses=frozenset())
    value = batch.keep(cast(value, FLOAT))
    code, limit = f"{rounding}({value.code})", bounds.combined("+", value.bounds, Bounds(-1, 1))
    check_finite(batch, value)
    if not limit.within(limits(INT)):
        code, limit = f"np.clip({code}, -{_SATURATION}, {_SATURATION})", Bounds(-(2**62), 2**62)
    limit = limit._replace(low=0) if value.bounds.low >= 0 else limit
    result = Value(f"{code}.astype(np.int64)", INT, axes=value.axes, is_weak=True, bounds=limit)
    return batch.count(result, 4)


def check_finite(batch: Batch, value: Value) -> None:
    """The first number that no integer can hold is converted, which raises as the loop did."""
    batch.needs_passes.update(set(batch.axes) - set(value.axes))
    batch.emit(
        f"if not np.isfinite({value.code}).all():\n"
        f"    int({value.code}[~np.isfinite({value.code})][0])"
    )


def check_range(batch: Batch, value: Value, dtype: DType | None) -> None:
    """Raise where NumPy would have refused a number that is too large for an integer type."""
    low, high, _ = limit = limits(dtype)
    if value.bounds.within(limit) or value.kind == "b":
        return
    outside = value.bounds.high if value.bounds.high > high else value.bounds.low
    sample = repr(int(high) + 1 if outside > 0 else int(low) - 1)
    sample = sample if value.is_weak else f"np.dtype('{value.dtype}').type({sample})"
    try:
        probe(f"np.zeros(1, '{dtype}').__setitem__(0, {sample})")
    except UnbatchableError:
        value = batch.keep(value)
        test = value.recoded(
            f"({value.code} <= {int(low) - 1}) | ({value.code} >= {int(high) + 1})"
        )
        batch.check(test, f"OverflowError('integer out of bounds for {plain(spelled(dtype))[3:]}')")


def _compared(batch: Batch, symbol: str, left: Value, right: Value) -> Value:
    result = apply(batch, f"{{0}} {symbol} {{1}}", [left, right], typed_by="{0} + {1} + 0")
    if not (_is_index(left) and _is_index(right) and (left.polynomial or right.polynomial)):
        return result
    a, b = batch.polynomial(left), batch.polynomial(right)
    if not (a and b):
        return result
    equal: tuple[Polynomial, ...] = a - b, b - a
    if_true, if_false = {
        "<": ((b - a - 1,), (a - b,)),
        "<=": ((b - a,), (a - b - 1,)),
        ">": ((a - b - 1,), (b - a,)),
        ">=": ((a - b,), (b - a - 1,)),
        "==": (equal, ()),
        "!=": ((), equal),
    }[symbol]
    return replace(result, if_true=if_true, if_false=if_false)


def _checked(batch: Batch, symbol: str, left: Value, right: Value) -> tuple[Value, Value]:
    """Keep the errors of Python's own numbers, and add none of NumPy's."""
    may_fail = symbol in (*_DIVISIONS, "**", "<<", ">>") and right.literal is NotImplemented
    if may_fail and not (left.axes or right.axes):
        batch.require_passes()
    if not (left.is_weak and right.is_weak and (left.axes or right.axes)):
        return left, right
    if symbol in _DIVISIONS and not _is_nonzero(batch, right):
        if right.axes or not (left.guesses or right.guesses):
            batch.confirm_guesses(join(left, right))
            right = batch.keep(right)
            zero = right.recoded(f"np.equal({right.code}, 0)")
            batch.check(zero, "ZeroDivisionError('division by zero')")
        else:
            batch.demand(f"{right.code} != 0")
    is_whole = right.kind in "bi" or (isinstance(right.literal, float) and right.literal % 1 == 0)
    if symbol == "**" and not (is_whole or left.bounds.low >= 0 or left.kind == "c"):
        raise UnbatchableError("a power of a negative Python number would be complex")
    if symbol == "**" and right.bounds.low < 0:
        if right.kind == "i" and left.kind in "bi" and right.bounds.high >= 0:
            raise UnbatchableError("a power of Python integers is a float in some passes only")
        left = cast(left, FLOAT) if left.kind in "bi" else left
        if not _is_nonzero(batch, left):
            left, right = batch.keep(left), batch.keep(right)
            zero = apply(batch, "np.equal({0}, 0) & np.less({1}, 0)", [left, right])
            batch.check(zero, "ZeroDivisionError('zero to a negative power')")
    if symbol in ("<<", ">>") and not Bounds(0, 63).within(right.bounds) and right.bounds.low < 0:
        raise UnbatchableError("a shift may be by a negative count")
    return left, right


def _is_nonzero(batch: Batch, value: Value) -> bool:
    polynomial = batch.polynomial(value) if not value.is_volatile else None
    if value.bounds.excludes_zero:
        return True
    is_proved = polynomial is not None and batch.proves(polynomial - 1)
    if is_proved and not value.axes:
        batch.require_passes()
    return is_proved


def _is_index(value: Value) -> bool:
    return value.is_integer and value.kind == "i" and limits(value.dtype).high >= bounds.LONGEST


def _with_structure(batch: Batch, symbol: str, left: Value, right: Value, result: Value) -> Value:
    """Remember what indices and contractions need to know of a sum or a product."""
    if symbol in "+-*" and all(map(_is_index, (left, right, result))) and not result.is_volatile:
        a, b = batch.polynomial(left), batch.polynomial(right)
        if a and b:
            result = replace(result, polynomial={"+": a + b, "-": a - b, "*": a * b}[symbol])
    if symbol == "**" and right.literal == 2:
        symbol, right = "*", left
        if not left.place and not left.code.isidentifier():
            return result
    if symbol == "*":
        return replace(result, factors=(*_factors(left, result), *_factors(right, result)))
    if symbol in ("+", "-") and left.dtype == right.dtype == result.dtype:
        return replace(result, terms=(*(left.terms or [("+", left)]), (symbol, right)))
    return result


def _factors(value: Value, product: Value) -> tuple[Factor, ...]:
    if value.factors and value.dtype == product.dtype and value.axes + value.shape:
        return value.factors
    return (Factor(value, tuple(range(-value.rank, 0))),)
