"""Ufuncs that are called on single numbers, for which their set-up is nearly all the work."""

import ast
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.expressions.sizes import often
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import guarded, rewritten

#: A NumPy scalar's operators warn where Python's raise, as the ufuncs do.
_OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "mod": "%",
    "power": "**",
}
_FUNCTIONS = {"arctan2": "math.atan2", "copysign": "math.copysign", "hypot": "math.hypot"}
_EXTREMES = {"maximum": "max", "minimum": "min"}
_OF_TWO = (*_OPERATORS, *_FUNCTIONS, *_EXTREMES)
_DOUBLES = {"float", "numpy.float64"}
#: Up to so many decimals, the power of ten is exact.
_DECIMALS = range(16)


def _takes_doubles(match: Match) -> bool:
    """A variable's integer may be too large for a double, and a literal's is in plain sight."""
    variables = (name for name in match.bindings if match.literal(name) is NotImplemented)
    types = [{each.name for each in match.types(name)} for name in variables]
    return all(each and each <= _DOUBLES for each in types)


def _is_scalar_call(match: Match) -> bool:
    are_numbers = all(map(match.module.seen.is_number, match.bindings.values()))
    return isinstance(match.node, ast.Call) and are_numbers and match.result.is_number


def _template(match: Match) -> str:
    name = match.pattern.removeprefix("np.").partition("(")[0]
    if name in _OPERATORS:
        is_boxed = any({t.name for t in match.types(each)} == {"numpy.float64"} for each in "xy")
        # For an exponent of 0.5 the ufunc takes a root, which is NaN for minus infinity.
        may_be_root = name == "power" and match.literal("y") in (NotImplemented, 0.5)
        test = "x > -math.inf" if may_be_root and match.literal("x") is NotImplemented else ""
        return guarded(f"{'x' if is_boxed else 'np.float64(x)'} {_OPERATORS[name]} y", test)
    if name in _FUNCTIONS:
        return f"np.float64({_FUNCTIONS[name]}(x, y))"
    if name in _EXTREMES:  # the built-in keeps a NaN only if that comes first
        first, last = "xy" if match.literal("x") is NotImplemented else "yx"
        test = f"not math.isnan({last})" if match.literal(last) is NotImplemented else ""
        return guarded(f"np.float64({_EXTREMES[name]}({first}, {last}))", test)
    if name == "round":
        if type(decimals := match.literal("y")) is not int or decimals not in _DECIMALS:
            return ""
        return f"np.rint(x * 1e{decimals}) / 1e{decimals}" if decimals else "np.rint(x)"
    is_test = match.node is getattr(match.module.file.parent(match.node), "test", None)
    return f"math.{name}(x)" if is_test else f"np.bool_(math.{name}(x))"


def _on_numbers(match: Match) -> Iterator[Rewrite]:
    if template := _template(match):
        yield rewritten(match, template, saving=0.7)


UFUNC_ON_NUMBERS = SourceRule(
    name="ufunc-on-numbers",
    cause=PenaltyCause.TINY_OPS,
    explanation="Functions such as `np.maximum`, `np.power` and `np.round` turn single numbers "
    "into arrays first. An operator, a built-in or `math` gives the same far sooner.",
    example=example("return np.maximum(x, y)", x="number()", y="number()"),
    pattern=code(
        *(f"np.{name}(x, y)" for name in _OF_TWO),
        *(f"np.{name}(x)" for name in ("isfinite", "isinf", "isnan")),
        "np.round(x, decimals=y)",
        y="0",
    ).where(_is_scalar_call),
    conditions=[
        where(
            "the numbers are float64",
            lambda match: _takes_doubles(match) and match.result.dtype in ("<f8", "|b1"),
            example("return np.maximum(x, y)", x="number(int)", y="number(int)"),
        )
    ],
    pays=often,
    replacement=_on_numbers,
    more_examples=[
        example(
            "return " + ", ".join(f"np.{name}({given})" for name in _OF_TWO),
            x="number()",
            y=second,
        )
        for given, second in (("x, y", "number()"), ("2, y", "number('f8')"), ("x, 0", "0"))
    ]
    + [
        example("return np.round(x), np.round(x, 2), np.around(x, decimals=1)", x="number()"),
        example("return np.isinf(x), ~np.isfinite(x), 1 if np.isnan(x) else 2", x="number()"),
    ],
    traps=[
        example("return np.hypot(x, x), np.round(x, 3), np.power(-x, 0.5)", x="1.5e308"),
        example("return np.power(x, 0.5), np.power(x, y)", x="-np.inf if n < 5 else 2.0", y="0.5"),
    ],
)
