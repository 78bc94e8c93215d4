"""Broadcasting, and NumPy's elementwise ops as code for one element, in NumPy's dtypes."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ndprof.rules.loops.compiling.guard import UnfusableError
from ndprof.rules.loops.compiling.kernel import ONE, ZERO, Index, Kernel, Shape, Value, joined

#: The cost of a function that NumPy may have vectorised, and Numba calls for each element.
COSTLY = 20
#: From this cost on, elements are stored rather than computed a second time.
WORTH_STORING = 4
_COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
#: By op, the code for the kinds of dtype that it computes in. Any other is left to NumPy.
_CODE = {
    "add": {"iufc": "{} + {}", "b": "{} | {}"},
    "subtract": {"iufc": "{} - {}"},
    "multiply": {"iufc": "{} * {}", "b": "{} & {}"},
    "divide": {"f": "{} / {}", "c": "np.divide({}, {})"},  # a complex `/` can raise
    "negative": {"iufc": "-{}"},
    "positive": {"iufc": "{}"},
    "square": {"iufc": "{} ** 2"},
    "invert": {"iu": "~{}", "b": "not {}"},
    "logical_not": {"b": "not {}"},
    "real": {"c": "{}.real"},
    "imag": {"c": "{}.imag"},
    "clip": {"iuf": "np.minimum(np.maximum({}, {}), {})"},
    "conjugate": {"iufc": "np.conj({})"},
    "absolute": {"iufc": "np.abs({})"},
    "where": {"biufc": "{1} if {0} else {2}"},
    "astype": {"biufc": "{}"},
}
for _name, _symbol in ("and", "&"), ("or", "|"), ("xor", "^"):
    _CODE[f"bitwise_{_name}"] = {"biu": f"{{}} {_symbol} {{}}"}
    _CODE[f"logical_{_name}"] = {"b": f"{{}} {_symbol} {{}}"}
_CODE |= {name: {"biuf": f"{{}} {symbol} {{}}"} for name, symbol in _COMPARISONS.items()}
#: The ufuncs that are called on single numbers, by the kinds for which that gives the same.
_CHEAP = {"iuf": "floor_divide maximum minimum remainder", "f": "ceil floor isfinite isnan sqrt"}
_CHEAP["f"] += " fabs fmax fmin isinf rint sign trunc"
TRANSCENDENTAL = """
    arccos arccosh arcsin arcsinh arctan arctan2 arctanh cos cosh exp exp2 expm1 hypot log log10
    log1p log2 power sin sinh tan tanh""".split()  # noqa: SIM905
_UFUNCS = {name: kinds for kinds, names in _CHEAP.items() for name in names.split()}
_UFUNCS |= dict.fromkeys(TRANSCENDENTAL, "f")
#: These compute in their operands' dtype, and give another.
_CHANGING = frozenset({*_COMPARISONS, "absolute", "imag", "isfinite", "isinf", "isnan", "real"})
WIDEST = frozenset({"complex128", "float64", "int64"})
_LITERAL = re.compile(r"\(*-?\d+\)*")
#: An integer power up to this one is written as products by the compiler.
_GREATEST_EXPONENT = 16


def is_elementwise(name: str) -> bool:
    return name in _CODE or name in _UFUNCS


def applied(kernel: Kernel, name: str, operands: Sequence[Value], dtype: str = "") -> Value:
    """Return what an op gives. Its `dtype` is by default that of the operands together."""
    numbers = operands[1:] if name == "where" else operands
    dtype = dtype or promoted(numbers)
    common = promoted(numbers) if name in _CHANGING else dtype
    exponent = operands[-1].at(()).strip("()") if name == "power" and not operands[-1].shape else ""
    if exponent == "0.5" or re.fullmatch(r"\d+(\.0?)?", exponent):
        name, template = _power(float(exponent), kind_of(common))
        operands = numbers = operands[:1]
    else:
        template = _template(name, kind_of(common), len(operands))
    if name == "astype" and not np.can_cast(operands[0].dtype, dtype, "same_kind"):
        raise UnfusableError("a NaN or a large value has no such cast")
    if kind_of(dtype) in "iu" and dtype != "int64" and name != "astype":  # Numba widens them
        template = f"np.{dtype}({template})"
    template = re.sub(r"np\.(\w+)", lambda found: kernel.numpy(found[1]), template)
    has_common = any(each.dtype == common for each in numbers)
    is_left = (common in WIDEST and has_common) or (dtype == "bool" and kind_of(common) in "iu")
    typed = [each if is_left else cast(kernel, each, common) for each in numbers]
    parts = broadcast(kernel, [*operands[: len(operands) - len(numbers)], *typed])
    cost = COSTLY if name in TRANSCENDENTAL else WORTH_STORING if name in ("divide", "sqrt") else 1
    return joined(
        parts,
        dtype=dtype,
        at=lambda index: f"({template.format(*(each.at(index) for each in parts))})",
        cost=cost + sum(each.cost for each in parts),
    )


def kind_of(dtype: str) -> str:
    return np.dtype(dtype).kind


def promoted(values: Sequence[Value]) -> str:
    arrays = [np.ones((1,) * len(each.shape), each.dtype) for each in values]
    samples = (a.item() if each.is_python else a for a, each in zip(arrays, values, strict=True))
    return np.result_type(*samples).name


def cast(kernel: Kernel, value: Value, dtype: str) -> Value:
    if value.dtype == dtype:
        return value
    is_narrowed = value.is_python and kind_of(dtype) in "iu" and dtype != "int64"
    if is_narrowed and not _LITERAL.fullmatch(value.at(())):
        raise UnfusableError("NumPy raises where that integer is too large")
    function = kernel.dtype(dtype)
    return replace(value, dtype=dtype, at=lambda index: f"{function}({value.at(index)})")


def broadcast(kernel: Kernel, values: Sequence[Value]) -> list[Value]:
    """Return values with one shape. An axis is stretched if the run only saw it with length 1."""
    arrays = [each for each in values if each.shape]
    if len({each.mask and each.mask.identity for each in arrays}) > 1:
        raise UnfusableError("it mixes selections")
    shape, seen = [], []
    for axis in range(-max((len(each.shape) for each in arrays), default=0), 0):
        having = [each for each in arrays if len(each.shape) >= -axis]
        longest = max(having, key=lambda each: (each.shape[axis] != ONE, each.seen[axis] != 1))
        shape.append(longest.shape[axis])
        seen.append(longest.seen[axis])
    mask = arrays[0].mask if arrays else None
    return [replace(stretched(kernel, v, tuple(shape), tuple(seen)), mask=mask) for v in values]


def stretched(kernel: Kernel, value: Value, shape: Shape, seen: tuple[int, ...]) -> Value:
    """Return a value as it is broadcast to a shape."""
    if (added := len(shape) - len(value.shape)) < 0:
        raise UnfusableError("it has too many axes")
    moves = []
    for axis, length in enumerate(value.shape):
        is_single = length == ONE or (value.seen[axis] == 1 and seen[added + axis] != 1)
        kernel.guard.require_equal(length, ONE if is_single else shape[added + axis])
        moves.append(not is_single or shape[added + axis] == ONE)
    if value.shape and value.cost >= WORTH_STORING and (added or not all(moves)):
        value = kernel.stored(value, kernel.fresh("factors"))

    def at(index: Index) -> str:
        pairs = zip(index[added:], moves, strict=True)
        return value.at(tuple(position if is_moving else ZERO for position, is_moving in pairs))

    return replace(value, at=at, shape=shape, seen=seen)


def _template(name: str, kind: str, count: int) -> str:
    forms = _CODE.get(name) or {_UFUNCS.get(name, ""): f"np.{name}({', '.join(['{}'] * count)})"}
    for kinds, template in forms.items():
        if kind in kinds and template.count("{") == count:
            return template
    raise UnfusableError(f"Numba's {name} may differ")


def _power(exponent: float, kind: str) -> tuple[str, str]:
    if exponent == 0.5:
        return "sqrt", _template("sqrt", kind, 1)
    if kind == "b" or exponent > _GREATEST_EXPONENT or (kind == "c" and exponent != 2):
        raise UnfusableError("Numba's power may differ")
    return "square", f"{{}} ** {int(exponent)}"
