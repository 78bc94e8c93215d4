"""Batches the functions of `math` and the built-ins that take single numbers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ndprof.rules.loops.batching import bounds
from ndprof.rules.loops.batching.batch import FITS_IN_64_BITS, Batch
from ndprof.rules.loops.batching.bounds import ANY, CLIPPED, LONGEST, Bounds, limits
from ndprof.rules.loops.batching.elementwise import TRANSCENDENTAL, apply, bounded
from ndprof.rules.loops.batching.errors import check_finite
from ndprof.rules.loops.batching.operators import binary, extreme, truth
from ndprof.rules.loops.batching.values import FLOAT, INT, Value, cast
from ndprof.rules.loops.nests.nest import UnbatchableError, is_users

_DOMAIN = "ValueError('math domain error')"
_RANGE = "OverflowError('math range error')"
_POSITIVE = Bounds(0, math.inf)
_UNIT = Bounds(-1, 1)
_FINITE = Bounds(-1e308, 1e308)


class _Function(NamedTuple):
    ufunc: str
    #: Where `math` raises and NumPy only warns, for an argument `{0}` and a result `{1}`.
    fails: str = ""
    error: str = _DOMAIN
    #: The arguments for which it surely does not.
    domain: Bounds = ANY


_OVERFLOWS = "np.isinf({1}) & np.isfinite({0})"
_MATH = {
    **{n: _Function(n, "np.isinf({0})", domain=_FINITE) for n in ("sin", "cos", "tan")},
    **{
        n: _Function(n, "{0} <= 0", domain=Bounds(5e-324, math.inf))
        for n in ("log", "log2", "log10")
    },
    **{n: _Function(n, _OVERFLOWS, _RANGE, Bounds(high=709)) for n in ("exp", "expm1")},
    **{n: _Function(n, _OVERFLOWS, _RANGE, Bounds(-709, 709)) for n in ("sinh", "cosh")},
    **{n: _Function(f"arc{n[1:]}", "abs({0}) > 1", domain=_UNIT) for n in ("asin", "acos")},
    **{n: _Function(f"arc{n[1:]}") for n in ("atan", "atan2", "asinh")},
    **{
        n: _Function(n) for n in ("cbrt", "copysign", "degrees", "fabs", "hypot", "radians", "tanh")
    },
    **{n: _Function(n) for n in ("isnan", "isinf", "isfinite")},
    "sqrt": _Function("sqrt", "{0} < 0", domain=_POSITIVE),
    "log1p": _Function("log1p", "{0} <= -1", domain=_POSITIVE),
    "atanh": _Function("arctanh", "abs({0}) >= 1", domain=Bounds(0, 0)),
    "acosh": _Function("arccosh", "{0} < 1", domain=Bounds(1, math.inf)),
}
#: NumPy has none of these, so only the work around them is batched. Each call then costs about
#: so many additions.
_ONE_BY_ONE = {
    f"math.{n}" for n in ("erf", "erfc", "fmod", "gamma", "hypot", "lgamma", "log", "pow")
}
_CALL = 80
_ROUNDINGS = {
    "int": "",
    "round": "np.rint",
    "math.ceil": "np.ceil",
    "math.floor": "np.floor",
    "math.trunc": "",
}
#: What the results of ufuncs lie within.
RANGES = {
    **dict.fromkeys(("sin", "cos", "tanh", "sign"), _UNIT),
    **dict.fromkeys(("absolute", "abs", "fabs", "exp", "hypot", "sqrt", "square"), _POSITIVE),
    **dict.fromkeys(("arccos", "arcsin", "arctan", "arctan2"), Bounds(-4, 4)),
}


def scalar_call(batch: Batch, name: str, arguments: Sequence[Value]) -> Value:
    """Return a call of `math.NAME`, or of a built-in."""
    values = list(map(batch.current, arguments))
    match name, values:
        case "abs", [value]:
            result = apply(batch, "abs({0})", values)
            return bounded(result, bounds.absolute(value.bounds))
        case "pow", [base, exponent]:
            return binary(batch, "**", base, exponent)
        case "max" | "min", [_, _, *_]:
            return reduce(partial(extreme, batch, name), values)
    if any(value.shape or value.kind == "?" for value in values):
        raise UnbatchableError(f"it calls `{name}` on something other than numbers")
    match name, values:
        case "bool", [value]:
            return replace(truth(batch, value), is_weak=True)
        case "float", [value]:
            return _float(batch, value)
        case "complex", [real, imaginary] if "c" not in (real.kind, imaginary.kind):
            return _complex(batch, _float(batch, real), _float(batch, imaginary))
        case _, [value] if name in _ROUNDINGS and value.axes:
            return _integer(batch, value, _ROUNDINGS[name])
        case _, [value] if name in _ROUNDINGS:
            batch.require_passes()
            result = apply(batch, name + "({0})", values)
            limit = bounds.combined("+", value.bounds, Bounds(-1, 1))
            if not limit.within(Bounds(-CLIPPED, CLIPPED)):
                is_known = not value.is_volatile and is_users(value.code)
                premises = frozenset({f"abs({value.code}) < 2**31"})
                limit = Bounds(-LONGEST, LONGEST, premises) if is_known else ANY
            return replace(result, bounds=limit, guesses=frozenset())
        case "math.pow", [base, exponent] if (
            isinstance(exponent.literal, int) and exponent.literal > 0
        ):
            return binary(batch, "**", _float(batch, base), exponent)
        case _ if name.startswith("math.") and _is_ufunc(name.removeprefix("math."), len(values)):
            return _math(batch, name.removeprefix("math."), values)
        case _ if name in _ONE_BY_ONE and any(each.axes for each in values):
            slots = [f"{{{position}}}" for position in range(len(values))]
            template = f"np.vectorize({name}, otypes=[float])({', '.join(slots)})"
            values = [_float(batch, each) for each in values]
            result = apply(batch, template, values, like=" + ".join(slots), cost=_CALL)
            return replace(result, is_weak=True)
    raise UnbatchableError(f"it calls `{name}`")


def _is_ufunc(name: str, arguments: int) -> bool:
    return name in _MATH and getattr(np, _MATH[name].ufunc).nin == arguments


def _integer(batch: Batch, value: Value, rounding: str) -> Value:
    """Return `int` of a batch of numbers, after `np.floor` or the like."""
    if value.kind in "biu":
        if not value.bounds.within(limits(INT)):
            batch.assume(FITS_IN_64_BITS)
        return replace(cast(value, INT), is_weak=True, guesses=frozenset())
    value = batch.keep(cast(value, FLOAT))
    check_finite(batch, value)
    rounded = value.recoded(
        f"{rounding or 'np.trunc'}({value.code})", is_weak=True, guesses=frozenset()
    )
    code, limit = f"{rounding}({value.code})", bounds.combined("+", value.bounds, Bounds(-1, 1))
    if not limit.within(Bounds(-CLIPPED, CLIPPED)):
        code, limit = f"np.clip({code}, -2**62, 2**62)", Bounds(-CLIPPED, CLIPPED, clips=True)
    limit = limit._replace(low=0) if value.bounds.low >= 0 else limit
    code += ".astype(np.int64)"
    result = Value(
        code,
        INT,
        axes=value.axes,
        is_weak=True,
        bounds=limit,
        as_float=replace(rounded, bounds=limit._replace(clips=False)),
    )
    return batch.count(result, 4)


def _float(batch: Batch, value: Value) -> Value:
    if value.kind == "c":
        raise UnbatchableError("it takes a complex number for a real one")
    if value.as_float:
        result = value.as_float
    elif value.axes:
        result = cast(batch.exact(value), FLOAT) if not value.guesses else _as_float(value)
    else:
        result = (
            value
            if value.literal is not NotImplemented and value.kind == "f"
            else value.recoded(f"float({value.code})")
        )
    return replace(result, dtype=FLOAT, is_weak=True, is_mixed=False, guesses=frozenset())


def _as_float(value: Value) -> Value:
    return value.recoded(f"np.asarray({value.code}, float)")


def _complex(batch: Batch, real: Value, imaginary: Value) -> Value:
    """`x + 1j * y` would turn an infinite `y` into a NaN."""
    if not (real.axes or imaginary.axes):
        return apply(batch, "complex({0}, {1})", [real, imaginary])
    axes = batch.common_axes([real, imaginary])
    numbers = batch.nest.fresh("numbers")
    batch.emit(f"{numbers} = ({batch.spread(real, axes).code}).astype(complex)")
    batch.emit(f"{numbers}.imag = {batch.spread(imaginary, axes).code}")
    return batch.count(Value(numbers, np.dtype(complex), axes=axes, is_weak=True, is_shared=True))


def _math(batch: Batch, name: str, values: Sequence[Value]) -> Value:
    function = _MATH[name]
    slots = ", ".join(f"{{{position}}}" for position in range(len(values)))
    may_fail = not values[0].bounds.within(function.domain)
    if not any(value.axes for value in values):
        batch.needs_passes.update(batch.axes if may_fail else ())
        result = apply(batch, f"math.{name}({slots})", values)
    else:
        values = [
            _float(batch, v) if v.dtype != FLOAT and (v.axes or not v.is_weak) else v
            for v in values
        ]
        values = list(map(batch.read_once, values)) if may_fail else values
        result = apply(batch, f"np.{function.ufunc}({slots})", values, cost=TRANSCENDENTAL)
        if may_fail:
            result = batch.keep(result) if "{1}" in function.fails else result
            failing = function.fails.format(values[0].code, result.code)
            batch.check(values[0].recoded(failing), function.error)
    result = replace(result, is_weak=True, is_mixed=False, guesses=frozenset())
    return bounded(result, RANGES.get(function.ufunc, result.bounds))
