"""Keeps the errors that single numbers raise, where arrays of them would only warn or wrap."""

import math
import re
import sys
from dataclasses import replace

from ndprof.rules.loops.batching import partly
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import Bounds, limits
from ndprof.rules.loops.batching.values import (
    FLOAT,
    PYTHON_TYPES,
    DType,
    Partly,
    Value,
    aligned,
    cast,
    probe,
)
from ndprof.rules.loops.nests.nest import UnbatchableError, bound_in

MIXED_TRUTHS = "it computes with a truth value that is Python's in some passes only"
_COMPLEX = "a power of a negative Python number would be complex"
_BY_ZERO = "ZeroDivisionError('division by zero')"
_DIVISIONS = ("/", "//", "%")
_RAISING = re.compile(
    r"^ *raise (\w[\w.]*)|^ *(assert|int)\b|np\.vectorize\((math\.(?:fmod|l?gamma|log|pow))"
    r"|(linalg)\.(?:cholesky|eig|inv|lstsq|solve|svd)",
    re.MULTILINE,
)


def errors_in(code: str) -> set[str]:
    """Return a word for each kind of error that new code raises for the values of some passes."""
    return {"".join(groups) for groups in _RAISING.findall(code)}


def check_finite(batch: Batch, value: Value) -> None:
    """The first number that no integer can hold is converted, which raises as the loop did."""
    batch.needs_passes.update(set(batch.axes) - set(value.axes))
    batch.emit(
        f"if not np.isfinite({value.code}).all():\n"
        f"    int({value.code}[~np.isfinite({value.code})][0])"
    )


def check_range(batch: Batch, value: Value, dtype: DType | None) -> None:
    """Raise where NumPy would have refused a single number for an integer type."""
    if dtype is None or dtype.kind not in "iu":
        return
    low, high = (int(end) for end in limits(dtype)[:2])
    if value.kind == "f" and _is_refused("np.nan", value, dtype):
        value = batch.keep(value)
        check_finite(batch, value)
    outside = high + 1 if value.bounds.high > high else low - 1
    if not value.bounds.within(limits(dtype)) and _is_refused(repr(outside), value, dtype):
        value = batch.keep(value)
        test = value.recoded(f"({value.code} <= {low - 1}) | ({value.code} >= {high + 1})")
        batch.check(test, f"OverflowError('integer out of bounds for {dtype}')")


def _is_refused(number: str, like: Value, dtype: DType | None) -> bool:
    """That depends on the two types, and on NumPy's version."""
    conversion = PYTHON_TYPES[like.kind] if like.is_weak else f"np.dtype('{like.dtype}').type"
    try:
        probe(f"np.zeros(1, '{dtype}').__setitem__(0, {conversion}({number}))")
    except UnbatchableError:
        return True
    return False


def with_errors(batch: Batch, symbol: str, left: Value, right: Value) -> tuple[Value, Value]:
    """Raise where an operator on Python's own numbers would have, and return its operands."""
    may_fail = symbol in (*_DIVISIONS, "**", "<<", ">>") and right.literal is NotImplemented
    if not (left.axes or right.axes):
        batch.needs_passes.update(batch.axes if may_fail else ())
    elif left.is_weak and right.is_weak:
        # Since then, Python keeps an infinity where NumPy's complex numbers give NaN.
        if sys.version_info >= (3, 14) and symbol in "*/" and "c" in (left.kind, right.kind):
            batch.assume("the loop's complex numbers stay finite")
        if symbol in _DIVISIONS and not _is_nonzero(batch, right):
            return left, _checked_divisor(batch, left, right)
        if symbol == "**":
            left = left if right.bounds.within(Bounds(0, 1)) else batch.keep(left)
            return _checked_base(batch, left, right), right
        if symbol in ("<<", ">>") and right.bounds.low < 0:
            raise UnbatchableError("a shift may be by a negative count")
    elif both := partly.common(batch, [left, right]):
        return _checked_in_part(batch, symbol, left, right, both)
    return left, right


def _checked_in_part(
    batch: Batch, symbol: str, left: Value, right: Value, both: Partly
) -> tuple[Value, Value]:
    """The same for operands that are `both` Python's in some passes only."""
    first, second = ((partly.part_of(each) or both).bounds for each in (left, right))
    is_power = symbol == "**"
    if left.kind == right.kind == "b" and symbol in ("+", "-", "*"):
        raise UnbatchableError(MIXED_TRUTHS)
    if is_power and first.low < 0 and not _is_whole(right) and left.kind != "c":
        raise UnbatchableError(_COMPLEX)
    divisor, limit = (left, first) if is_power else (right, second)
    may_fail = symbol in _DIVISIONS or (is_power and second.low < 0)
    if not may_fail or limit.excludes_zero or _is_nonzero(batch, divisor):
        return left, right
    if not (mask := partly.mask_of(batch, both)):
        batch.assume("none of the loop's Python numbers is divided by zero")
        return left, right
    if not divisor.code.isidentifier():
        divisor = replace(batch.keep(replace(divisor, partly=None)), partly=divisor.partly)
    failing = partly.written(batch, "{} & ({} == 0)", [mask, divisor])
    if is_power and second.high >= 0:
        failing = partly.written(batch, "{} & ({} < 0)", [failing, right])
    batch.check(failing, _BY_ZERO, _unchanged(batch, both.guesses))
    return (divisor, right) if is_power else (left, divisor)


def _is_whole(exponent: Value) -> bool:
    number = exponent.literal
    return exponent.kind in "bi" or (isinstance(number, float) and number.is_integer())


def _checked_divisor(batch: Batch, dividend: Value, divisor: Value) -> Value:
    divisor = batch.keep(divisor)
    zeros, guesses = divisor.recoded(f"{divisor.code} == 0"), dividend.guesses | divisor.guesses
    batch.check(zeros, _BY_ZERO, _unchanged(batch, guesses))
    return divisor


def checked_power(batch: Batch, base: Value, exponent: Value, power: Value) -> Value:
    """A power of Python's floats raises where it overflows, though a product does not."""
    may_grow = not (exponent.bounds.within(Bounds(0, 1)) or power.bounds.magnitude < math.inf)
    if not (power.axes and power.is_weak and power.kind in "fc" and may_grow):
        return power
    power = batch.keep(power)
    finite = (
        f" & np.isfinite({aligned(each, power.axes, 0)})"
        for each in (base, exponent)
        if each.literal is NotImplemented
    )
    overflows = power.recoded(f"np.isinf({power.code}){''.join(finite)}")
    guesses = _unchanged(batch, base.guesses | exponent.guesses)
    batch.check(overflows, "OverflowError('result too large')", guesses)
    return power


def _unchanged(batch: Batch, guesses: frozenset[str]) -> frozenset[str]:
    """Return the guesses that a line in the batch can ask. The others are confirmed before it."""
    rebound = guesses.intersection(bound_in([batch.nest.loop]))
    batch.confirm_guesses(Value("", guesses=rebound))
    return guesses - rebound


def _checked_base(batch: Batch, base: Value, exponent: Value) -> Value:
    if not (_is_whole(exponent) or base.bounds.low >= 0 or base.kind == "c"):
        raise UnbatchableError(_COMPLEX)
    if exponent.bounds.low >= 0:
        return base
    if exponent.bounds.high >= 0 and (exponent.axes or base.kind in "bi"):
        raise UnbatchableError("a power of Python's numbers may have either sign of exponent")
    base = cast(base, FLOAT) if base.kind in "bi" else base
    if not _is_nonzero(batch, base):
        base = batch.keep(base)
        zeros = f"np.equal({base.code}, 0)"
        zeros += f" & ({exponent.code} < 0)" if exponent.bounds.high >= 0 else ""
        batch.check(base.recoded(zeros), "ZeroDivisionError('zero to a negative power')")
    return base


def _is_nonzero(batch: Batch, value: Value) -> bool:
    polynomial = batch.polynomial(value) if not value.is_volatile else None
    if value.is_nonzero or value.bounds.excludes_zero:
        return True
    is_proved = polynomial is not None and batch.proves(polynomial - 1)
    if is_proved and not value.axes:
        batch.require_passes()
    return is_proved
