"""Elementwise ops that take a general, slow routine for a simple case."""

import ast
from collections.abc import Iterator

from ndprof.model.calls import Value
from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import dtypes, keeps_dtype, where
from ndprof.rules.expressions.sizes import large
from ndprof.rules.patterns import Match, Operation, code, is_same_value, literal, operation
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.templates import calling, guarded, rewritten, variants, written_as
from ndprof.source.module import Module
from ndprof.source.rounding import is_cut

#: The fractions of an exponent that have a cheaper function than `pow`.
_ROOTS = {0.5: "np.sqrt(x)", 0.25: "np.sqrt(np.sqrt(x))"}
#: Beyond this, the multiplications cost as much as `pow`, and round more.
_LARGEST_EXPONENT = 16
#: NumPy has shortcuts of its own for these.
_QUICK_EXPONENTS = (-1, 0, 0.5, 1, 2)
#: An array of so many bytes does not stay in the cache.
_UNCACHED = 1 << 18
_POSITIVES = code("a[a > least]", "a[least < a]").where(
    lambda match: isinstance(least := match.literal("least"), int | float) and least >= 0
)


def _has_array(match: Match) -> bool:
    return match.is_array("x")


def _multiplied_out(exponent: float) -> str:
    if exponent < 0:
        product = _multiplied_out(-exponent)
        return f"1 / ({product})" if " * " in product else f"1 / {product}"
    whole, fraction = divmod(exponent, 1)
    if whole <= 3:
        return " * ".join([*filter(None, [_ROOTS.get(fraction)]), *"x" * int(whole)])
    rest = exponent - whole // 2 * 2
    half = "x * x" if whole // 2 == 2 else _multiplied_out(whole // 2)
    return f"np.square({half})" + (f" * {_multiplied_out(rest)}" if rest else "")


def _exponent(match: Match) -> float | None:
    """Return the exponent, if it is a literal or always had one value, and has a cheaper form."""
    value = match.literal("p")
    if value is NotImplemented:
        forms = match.module.seen.forms(match["p"])
        value = forms[0].value if len(forms) == 1 and isinstance(forms[0], Value) else None
    if not isinstance(value, int | float) or abs(value) > _LARGEST_EXPONENT:
        return None
    return value if value not in _QUICK_EXPONENTS and abs(value) % 1 in (0, *_ROOTS) else None


def _has_no_sign(match: Match) -> bool:
    """Whether the source shows that no element of `x` is negative, or -0.0."""
    module, value = match.module, match.behind("x")[0]
    is_selected = any(True for _ in _POSITIVES(Site(module, value)))
    return is_selected or _is_sum_of_squares(module, value)


def _without_pow(match: Match) -> Iterator[Rewrite]:
    exponent = _exponent(match) or 0
    # `pow` and `sqrt` disagree on -0.0 and on minus infinity.
    tests = [
        f"p == {exponent}",
        "not np.signbit(x).any()" if exponent % 1 and not _has_no_sign(match) else "",
    ]
    yield rewritten(match, guarded(_multiplied_out(exponent), *tests), saving=0.6)


POWER_BY_MULTIPLYING = SourceRule(
    name="power-by-multiplying",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A small constant power calls the general `pow` for each element. "
    "A few multiplications and square roots are quicker.",
    example=example("return x ** 3", x="array(n, m)"),
    pattern=code("x ** p").where(
        lambda match: (
            _has_array(match)
            and _exponent(match)
            and match.dtype("x") not in ("<f2", "|O")
            and (match.result.kind != "c" or _exponent(match) in (3, 4))
        )
    ),
    conditions=[keeps_dtype("x", example("return x ** 3.0", x="array(n, dtype='i1')"))],
    pays=large("x", 200),
    replacement=_without_pow,
    reorders=True,
    more_examples=[
        example("return x ** -1.5, np.power(x, 7), x ** -2, x ** 0.25, x ** -0.5", x="array(n)"),
        example("return [(x + i) ** 4 for i in range(2)]", x="array(n)"),
        example("return x ** p", x="array(n)", p="3 if n == 5 else n"),
        example("return x[x > 0] ** -1.5, (x * x + x**2) ** 1.5, x[x > -1] ** -0.5", x="array(n)"),
    ],
)

POWER_OF_CONSTANT = SourceRule(
    name="power-of-constant",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A constant is raised to an array of powers with the general `pow`. `exp` is "
    "quicker.",
    example=example("return 10 ** x", x="array(n)"),
    pattern=code("base ** x").where(
        lambda match: (
            _has_array(match)
            and (
                match.module.scopes.qualified(match["base"]) in ("numpy.e", "math.e")
                or (isinstance(base := match.literal("base"), int | float) and 0 < base != 1)
            )
        )
    ),
    conditions=[
        dtypes(("f4", "f8"), "x"),
        where(
            "the powers are not rounded to whole numbers or sorted into bins, where a rounding "
            "error could change the outcome",
            lambda match: isinstance(match.node, ast.expr) and not is_cut(match.module, match.node),
            example("return (10**x).astype(int)", x="np.arange(16.0)"),
        ),
    ],
    pays=large("x"),
    replacement=lambda match: variants(
        match,
        [
            {NotImplemented: "np.exp(x)", 2: "np.exp2(x)"}.get(
                match.literal("base"), "np.exp(x * float(np.log(base)))"
            )
        ],
        saving=0.5,
    ),
    more_examples=[example("return np.e ** x, np.power(2.0, x)", x="array(n)")],
)


def _is_sum_of_squares(module: Module, node: ast.expr) -> bool:
    match operation(module, node):
        case Operation("add", (left, right)):
            return _is_sum_of_squares(module, left) and _is_sum_of_squares(module, right)
        case Operation("sum" | "mean", (terms, *_), given) if "initial" not in given:
            return _is_sum_of_squares(module, terms)
        case Operation("power", (_, exponent)):
            is_square = literal(exponent) == 2
        case Operation("multiply", (left, right)):
            is_square = is_same_value(module, left, right)
        case other:
            is_square = other is not None and other.name == "square"
    return is_square and {each.kind for each in module.seen.types(node)} == {"f"}  # integers wrap


SQUARE_OF_ROOT = SourceRule(
    name="square-of-root",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A square root is taken only to be squared again, as where a formula is written "
    "with a distance. The sum of squares under the root is the same.",
    example=example("r = np.sqrt(x**2 + y**2)\nreturn np.exp(-(r**2))", x="array(n)", y="array(n)"),
    pattern=code("np.sqrt(x) ** 2", "np.square(np.sqrt(x))").where(
        lambda match: _has_array(match) and match.dtype("x") == match.result.dtype in ("<f4", "<f8")
    ),
    conditions=[
        where(
            "the root is that of a sum of squares, which cannot be negative",
            lambda match: _is_sum_of_squares(match.module, match["x"]),
            example("return np.sqrt(x - 1) ** 2", x="array(n)"),
        )
    ],
    pays=large("x"),
    replacement=written_as("x", saving=0.95),
    more_examples=[example("return np.sqrt((a * a).sum(1)) ** 2", a="array(n, m)")],
)

HYPOT_AS_SQRT = SourceRule(
    name="hypot-as-sqrt",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`hypot` guards each element against overflow. "
    "The root of the sum of the squares is quicker.",
    example=example("return np.hypot(x, y)", x="array(n)", y="array(n)"),
    pattern=code("np.hypot(x, y)").where(
        lambda match: match.dtype("x") == match.dtype("y") in ("<f4", "<f8") and _has_array(match)
    ),
    pays=large("x"),
    replacement=written_as(
        "np.sqrt(x * x + y * y)",
        saving=0.5,
        assumption="the squares of `{x}` and `{y}` are finite, and do not underflow",
    ),
)


_REMAINDER = """
def _remainder(x, k):
    # A plain division will do, unless the quotient is huge or next to a whole number.
    with np.errstate(all="ignore"):
        turns = x / k
        result = np.floor(turns)
        turns -= result
        is_plain = (1e-9 < turns) & (turns < 1 - 1e-9) & (-1e5 < result) & (result < 1e5)
        result *= -k
        result += x
    return np.remainder(x, k, out=result, where=~is_plain)
"""


def _without_remainder(match: Match) -> Iterator[Rewrite]:
    divisor = match.literal("k")
    if match.names[0] == "remainder" and match.result.kind != "b":
        # Only a trial can tell whether most are in range, as on a periodic boundary.
        template = "np.mod(x, k, out=np.copy(x), where=~((0 < x) & (x < k)))"
        yield rewritten(match, template, saving=0, benchmark=None, variant="where out of range")
    if match.result.kind == "f":
        assumption = "no quotient of `{x}` and `{k}` is huge, or within rounding of a whole number"
        template = (
            "np.floor(x / k)" if match.names[0] == "floor_divide" else "x - np.floor(x / k) * k"
        )
        if divisor == 1 and match.names[0] == "remainder":
            template, assumption = "x - np.floor(x)", ""
        elif match.names[0] == "remainder" and match.dtype("x") == "<f8":
            yield calling(match, _REMAINDER, "x, float(k)", saving=0.4)
        yield rewritten(match, template, saving=0.6, assumption=assumption)
    elif match.names[0] == "remainder":
        template = guarded("x - x // k * k", "k > 0")
        if isinstance(divisor, int) and divisor > 0 and divisor.bit_count() == 1:
            template = f"x & {divisor - 1}"
        yield rewritten(match, template, saving=0.5)


REMAINDER_BY_CONSTANT = SourceRule(
    name="remainder-by-constant",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`%` divides each element exactly, one at a time, and so does `//` on floats. The "
    "remainder can come from a plain division, which uses SIMD, or be skipped for values that are "
    "already in range.",
    example=example("return x % 7", x="array(n, dtype='i8')"),
    pattern=code("x % k", "x // k").where(
        lambda match: (
            _has_array(match)
            and match.module.seen.is_number(match["k"])
            and match.dtype("x") == match.result.dtype != "<f2"
        )
    ),
    pays=large("x"),
    replacement=_without_remainder,
    more_examples=[
        example("return x % 8, x % k", x="array(n, dtype='i4')", k="number(int)"),
        example("return np.mod(x, 1.0), x // 0.3, x % -0.7", x="array(n)"),
    ],
)

_HORNER = """
def _polyval_in_place(coefficients, x):
    result = np.zeros_like(x)
    for coefficient in coefficients:
        result *= x
        result += coefficient
    return result
"""

POLYVAL_IN_PLACE = SourceRule(
    name="polyval-in-place",
    cause=PenaltyCause.TEMPORARIES,
    explanation="`polyval` makes new arrays for each coefficient. Updating one array in place "
    "gives the same.",
    example=example("return np.polyval(p, x)", p="array(k)", x="array(n)"),
    pattern=code("np.polyval(p, x)").where(
        lambda match: (
            _has_array(match)
            and (match.is_array("p", 1) or isinstance(match.literal("p"), list | tuple))
        )
    ),
    conditions=[
        keeps_dtype("x", example("return np.polyval([.5, 1], x)", x="array(n, dtype='i8')"))
    ],
    pays=large("x", _UNCACHED // 8),
    replacement=written_as("_polyval_in_place(p, x)", helper=_HORNER, saving=0.4),
    reorders=True,
)


def _in_single_precision(match: Match) -> Iterator[Rewrite]:
    value = match.literal("s")
    is_modest = isinstance(value, int | float) and 1e-20 < abs(value) < 1e20
    call = f"np.{match.names[1]}(x, s, dtype=np.float32)"
    yield rewritten(match, guarded(call, "" if is_modest else "1e-20 < abs(s) < 1e20"), saving=0.6)


SCALED_IN_DOUBLE_PRECISION = SourceRule(
    name="scaled-in-double-precision",
    cause=PenaltyCause.HIDDEN_CAST,
    explanation="Small integers are scaled in float64, and the result is narrowed to float32. "
    "Given `dtype`, the op writes float32 at once.",
    example=example("return (x / 255).astype(np.float32)", x="array(n, m, dtype='u1')"),
    pattern=code("(x / s).astype(dtype)", "(x * s).astype(dtype)").where(
        lambda match: (
            _has_array(match)
            and match.dtype("x")[1:] in ("u1", "i1", "u2", "i2")
            and match.result.dtype == "<f4"
            and match.dtype("s") in (("<f8", "<i8") if match.names[1] == "divide" else ("<f8",))
            and not match.ndim("s")
        )
    ),
    pays=large("x"),
    replacement=_in_single_precision,
    more_examples=[example("return (s * x).astype('f4')", x="array(n, dtype='i2')", s="number()")],
)
