"""General routines for complex numbers, where a part of the work is real."""

from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import dtypes
from ndprof.rules.expressions.sizes import large
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import calling, rewritten, variants


def _without_abs(match: Match) -> Iterator[Rewrite]:
    template = "x.real**2 + x.imag**2" if match.dtype("x")[1] == "c" else "x**2"
    yield rewritten(match, template, saving=0.2)


SQUARE_OF_ABS = SourceRule(
    name="square-of-abs",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`abs` is computed only to be squared. A real number can be squared as it is. For "
    "a complex one, `abs` takes a slow square root that the square then undoes.",
    example=example("return np.abs(x) ** 2", x="array(n, dtype='c16')"),
    pattern=code("abs(x) ** 2", "abs(x) ** 2.0", "np.square(abs(x))", "abs(x) * abs(x)").where(
        lambda match: match.is_array("x") and match.dtype("x")[1:2] in ("f", "c")
    ),
    pays=large("x"),
    replacement=_without_abs,
    reorders=True,
)

SUM_OF_SQUARED_ABS = SourceRule(
    name="sum-of-squared-abs",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Magnitudes and their squares are written out only to be summed. "
    "`vdot` of the array with itself gives that sum in one pass.",
    example=example("return np.sum(np.abs(x) ** 2)", x="array(n, m, dtype='c16')"),
    pattern=code("np.sum(abs(x) ** 2)", "np.mean(abs(x) ** 2)").where(
        lambda match: match.is_array("x")
    ),
    conditions=[dtypes(("f8", "c16"), "x")],
    pays=large("x"),
    replacement=lambda match: variants(
        match, ["np.vdot(x, x).real" + (" / x.size" if "mean" in match.names else "")], saving=0.8
    ),
    reorders=True,
)

#: How to fill `result` from `angle`, by the result's dtype.
_PHASORS = {
    "<c8": """
    np.cos(angle, out=result.real)
    np.sin(angle, out=result.imag)""",
    "<c16": """
    tangent = np.tan(0.5 * angle)  # unlike cos and sin, tan can have a SIMD loop for float64
    factor = 2 / (1 + tangent * tangent)
    np.subtract(factor, 1, out=result.real)
    np.multiply(factor, tangent, out=result.imag)""",
}
_OF_ANGLE = '''
def _phasor_complex{bits}(angle):
    """Return exp(1j * angle)."""
    result = np.empty_like(angle, np.complex{bits}){steps}
    return result
'''
_OF_EXPONENT = '''
def _exp_complex{bits}(z):
    """Return exp(z), and sooner if z is imaginary."""
    if z.real.any():
        return np.exp(z)
    angle, result = z.imag, np.empty_like(z){steps}
    return result
'''
#: The angle of each exponent.
_ANGLES = {"np.exp(1j * x)": "x", "np.exp(-1j * x)": "-x"}


def _has_angle(match: Match) -> bool:
    kinds = ("<f4", "<f8") if match.pattern in _ANGLES else _PHASORS
    return match.is_array("x") and match.dtype("x") in kinds and match.result.dtype in _PHASORS


def _from_angle(match: Match) -> Iterator[Rewrite]:
    dtype = match.result.dtype
    parts = {"bits": 8 * int(dtype[2:]), "steps": _PHASORS[dtype]}
    if match.pattern in _ANGLES:
        yield calling(match, _OF_ANGLE.format(**parts), _ANGLES[match.pattern], saving=0)
    else:  # only a trial on the program's values can tell whether they are imaginary
        yield calling(match, _OF_EXPONENT.format(**parts), "x", saving=0, benchmark=None)


EXP_OF_IMAGINARY = SourceRule(
    name="exp-of-imaginary",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`exp` of an imaginary array takes the general complex routine, one element at a "
    "time. Functions of the real angle give the same, and some of those have SIMD loops.",
    example=example("return np.exp(1j * x)", x="array(n, m)"),
    pattern=code(*_ANGLES, "np.exp(x)").where(_has_angle),
    pays=large("x"),
    replacement=_from_angle,
    reorders=True,
    more_examples=[
        example("return np.exp(x * -1j)", x="array(n)"),
        example("return np.exp(-2j * dt * x), np.exp(1j + x)", x="array(n)", dt="number()"),
    ],
)


def _by_reciprocal(match: Match) -> Iterator[Rewrite]:
    divisor = "x"
    if match.literal("x") in (0, NotImplemented):
        # Python raises where a number is divided by zero. A complex division drops a zero's sign.
        is_python = any(each.is_python_number for each in match.types("x"))
        divisor = "np.float64(x + 0.0)" if is_python else "(x + 0.0)"
    yield rewritten(match, f"z * (1 / {divisor})", saving=0.6)


COMPLEX_OVER_REAL = SourceRule(
    name="complex-over-real",
    cause=PenaltyCause.HIDDEN_CAST,
    explanation="Dividing a complex array by a real one casts the divisor to complex, and complex "
    "division is slow. Multiplying by the reciprocal gives the same.",
    example=example("return z / x", z="array(n, m, dtype='c16')", x="array(m)"),
    pattern=code("z / x").where(
        lambda match: (
            match.is_array("z")
            and match.dtype("z") == "<c16"
            and match.dtype("x") in ("<f8", "<i8")
        )
    ),
    pays=large("z"),
    replacement=_by_reciprocal,
    reorders=True,
    more_examples=[example("return z / 3, z / x", z="array(n, dtype='c16')", x="number()")],
)
