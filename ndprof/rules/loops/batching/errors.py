"""Keeps the errors that single numbers raise, where arrays of them would only warn or wrap."""

from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import limits
from ndprof.rules.loops.batching.values import FLOAT, DType, Value, cast, probe
from ndprof.rules.loops.nests.nest import UnbatchableError

_DIVISIONS = ("/", "//", "%")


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
        batch.check(test, f"OverflowError('integer out of bounds for {dtype}')")


def with_errors(batch: Batch, symbol: str, left: Value, right: Value) -> tuple[Value, Value]:
    """Raise where an operator on Python's own numbers would have, and return its operands."""
    may_fail = symbol in (*_DIVISIONS, "**", "<<", ">>") and right.literal is NotImplemented
    if not (left.axes or right.axes):
        batch.needs_passes.update(batch.axes if may_fail else ())
    elif left.is_weak and right.is_weak:
        if symbol in _DIVISIONS and not _is_nonzero(batch, right):
            return left, _checked_divisor(batch, left, right)
        if symbol == "**":
            return _checked_base(batch, left, right), right
        if symbol in ("<<", ">>") and right.bounds.low < 0:
            raise UnbatchableError("a shift may be by a negative count")
    return left, right


def _checked_divisor(batch: Batch, dividend: Value, divisor: Value) -> Value:
    if not divisor.axes and (dividend.guesses or divisor.guesses):  # it may be NumPy's after all
        batch.demand(f"{divisor.code} != 0")
        return divisor
    batch.confirm_guesses(dividend)
    batch.confirm_guesses(divisor)
    divisor = batch.keep(divisor)
    zeros = divisor.recoded(f"np.equal({divisor.code}, 0)")
    batch.check(zeros, "ZeroDivisionError('division by zero')")
    return divisor


def _checked_base(batch: Batch, base: Value, exponent: Value) -> Value:
    number = exponent.literal
    is_whole = exponent.kind in "bi" or (isinstance(number, float) and number.is_integer())
    if not (is_whole or base.bounds.low >= 0 or base.kind == "c"):
        raise UnbatchableError("a power of a negative Python number would be complex")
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
    if value.bounds.excludes_zero:
        return True
    is_proved = polynomial is not None and batch.proves(polynomial - 1)
    if is_proved and not value.axes:
        batch.require_passes()
    return is_proved
