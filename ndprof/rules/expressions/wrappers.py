"""Functions of NumPy that are written in Python, and on small arrays cost more than their work."""

import ast
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import dtypes
from ndprof.rules.expressions.sizes import LARGE, often, size, small_and_often
from ndprof.rules.expressions.spelling import axes_of, length, sums_several
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import guarded, rewritten, variants, written_as, written_by


def _are_vectors(match: Match) -> bool:
    return all(match.is_array(name, 1) for name in "ab" if name in match.bindings)


def _is_float(match: Match, name: str) -> bool:
    found = match.type(name)
    return found is not None and found.name in ("float", "numpy.float64")


SMALL_NORM = SourceRule(
    name="small-norm",
    cause=PenaltyCause.TINY_OPS,
    explanation="On a short vector, `norm` spends most of its time deciding which norm is meant. "
    "`np.sqrt(a.dot(a))` gives the same.",
    example=example("return np.linalg.norm(a)", a="array(3)"),
    pattern=code("np.linalg.norm(a, ord=order)", order="None").where(
        lambda match: _are_vectors(match) and match.literal("order") in (None, 2)
    ),
    conditions=[dtypes(("f4", "f8"), "a")],
    pays=small_and_often,
    replacement=written_as("np.sqrt(a.dot(a))", saving=0.35),
)

_CROSS = """
def _cross(a, b):
    if len(a) != 3 or len(b) != 3:
        return np.cross(a, b)
    (ax, ay, az), (bx, by, bz) = a.tolist(), b.tolist()
    return np.array([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])
"""

SMALL_CROSS = SourceRule(
    name="small-cross",
    cause=PenaltyCause.TINY_OPS,
    explanation="`cross` of two vectors makes a dozen calls to compute six products. Python's own "
    "floats are quicker.",
    example=example("return np.cross(a, b)", a="array(3)", b="array(3)"),
    pattern=code("np.cross(a, b)").where(_are_vectors),
    conditions=[dtypes(("f8",), "a", "b")],
    pays=small_and_often,
    replacement=written_as("_cross(a, b)", helper=_CROSS, saving=0.9),
)


def _between(match: Match) -> Iterator[Rewrite]:
    if _is_float(match, "a"):
        is_literal = NotImplemented not in (match.literal("low"), match.literal("high"))
        template = guarded(
            "np.float64(min(max(a, low), high))", "" if is_literal else "low <= high"
        )
        yield rewritten(match, template, saving=0.85)
    elif (
        match.is_array("a") and match.result.kind == "f" and match.result.dtype == match.dtype("a")
    ):
        yield rewritten(match, "np.minimum(np.maximum(a, low), high)", saving=0)


SMALL_CLIP = SourceRule(
    name="small-clip",
    cause=PenaltyCause.TINY_OPS,
    explanation="`clip` passes through several layers of Python before it compares anything. "
    "For a number `min` and `max` are quicker, and for a small array `minimum` and `maximum`.",
    example=example("return np.clip(x, 0, 1)", x="number()"),
    pattern=code("np.clip(a, low, high)").where(
        lambda match: all(
            match.dtype(name) in ("<f8", "<i8") and match.module.seen.is_number(match[name])
            for name in ("low", "high")
        )
    ),
    pays=small_and_often,
    replacement=_between,
    more_examples=[
        example("return np.clip(x, y, 2), a.clip(y, x)", x="number()", y="number()", a="array(n)")
    ],
)

_VARIANCE = """
def _variance(a):
    deviations = a - a.sum() / a.size
    return np.vdot(deviations, deviations) / a.size
"""


def _by_sums(match: Match) -> Iterator[Rewrite]:
    name, axes = match.names[0], axes_of(match.literal("axis"), match.ndim("a"))
    if name == "mean" and len(axes) == match.ndim("a"):
        yield rewritten(match, "a.sum() / a.size", saving=0.5)
    elif name == "mean" and len(axes) == 1:
        yield rewritten(match, f"a.sum(axis=axis) / {length('a', axes[0])}", saving=0.4)
    elif len(axes) == match.ndim("a"):
        template = "np.sqrt(_variance(a))" if name == "std" else "_variance(a)"
        yield rewritten(match, template, helper=_VARIANCE, saving=0.6)


SMALL_MEAN = SourceRule(
    name="small-mean",
    cause=PenaltyCause.TINY_OPS,
    explanation="On a small array, `mean`, `var` and `std` spend most of their time on counting "
    "elements and choosing a dtype. A sum and a division give the same.",
    example=example("return np.mean(a)", a="array(n)"),
    pattern=code(
        *(f"np.{name}(a, axis=axis)" for name in ("mean", "var", "std")), axis="None"
    ).where(lambda match: match.is_array("a")),
    conditions=[dtypes(("f8",), "a")],
    pays=small_and_often,
    replacement=_by_sums,
    reorders=True,
    more_examples=[example("return a.mean(1), a.std(), np.var(a)", a="array(n, m)")],
)

_ALONG_AXIS = ("all", "any", "argmax", "argmin", "argsort", "cumsum", "max", "min", "prod", "sum")
_METHODS = {f"np.{name}(a, axis=axis)": f"a.{name}()" for name in _ALONG_AXIS} | {
    "np.dot(a, b)": "a.dot(b)",
    "np.nonzero(a)": "a.nonzero()",
    "np.ravel(a)": "a.ravel()",
    "np.reshape(a, b)": "a.reshape(b)",
    "np.searchsorted(a, b)": "a.searchsorted(b)",
    "np.transpose(a)": "a.T",
}


def _as_method(match: Match) -> Iterator[Rewrite]:
    template = _METHODS[match.pattern]
    with_axis = template.replace("()", "(axis=axis)")
    yield rewritten(match, with_axis if match.is_given("axis") else template, saving=0)


FUNCTION_FOR_METHOD = SourceRule(
    name="function-for-method",
    cause=PenaltyCause.TINY_OPS,
    explanation="On a small array, functions such as `np.sum` spend half their time on getting to "
    "the array's method. Call the method directly.",
    example=example("return np.sum(a)", a="array(n)"),
    pattern=code(*_METHODS, axis="None").where(
        lambda match: (
            match.is_array("a")
            and isinstance(match.node, ast.Call)
            and match.module.scopes.qualified(match.node.func)
        )
    ),
    pays=lambda match: often(match) and size(match, "a") <= 4 * LARGE,
    replacement=_as_method,
    more_examples=[
        example("return np.argsort(a + 1), np.amax(a, 0)", a="array(n, m)"),
        example(
            "return np.nonzero(a), np.ravel(a), np.transpose(a), np.dot(a, a.T)", a="array(n, m)"
        ),
        example("return np.reshape(a, (-1, 1)), np.searchsorted(np.sort(a), 2)", a="array(n)"),
    ],
)


def _by_comparison(match: Match) -> Iterator[Rewrite]:
    test = "abs(a - b) <= atol + rtol * abs(b)"
    if _is_float(match, "a") and (_is_float(match, "b") or isinstance(match.literal("b"), int)):
        close = f"np.bool_({test})" if match.names[0] == "isclose" else f"bool({test})"
        finite = "math.isfinite(b)"
    elif match.is_array("a") and match.dtype("a") == "<f8" and match.dtype("b") in ("<f8", "<i8"):
        close = test if match.names[0] == "isclose" else f"bool(({test}).all())"
        finite = "np.isfinite(b).all()" if match.is_array("b") else "math.isfinite(b)"
    else:
        return
    is_literal = match.literal("b") is not NotImplemented
    yield rewritten(match, guarded(close, "" if is_literal else finite), saving=0.6)


SMALL_ISCLOSE = SourceRule(
    name="small-isclose",
    cause=PenaltyCause.TINY_OPS,
    explanation="`isclose` and `allclose` make many calls to handle infinities and array types. "
    "For finite numbers, one comparison gives the same.",
    example=example("return np.isclose(x, y)", x="number()", y="number()"),
    pattern=code(
        *(f"np.{name}(a, b, rtol=rtol, atol=atol)" for name in ("isclose", "allclose")),
        rtol="1e-5",
        atol="1e-8",
    ).where(
        lambda match: all(match.module.seen.is_number(match[name]) for name in ("rtol", "atol"))
    ),
    pays=small_and_often,
    replacement=_by_comparison,
    more_examples=[
        example("return np.allclose(a, b, atol=0.5), np.isclose(a, 1)", a="array(n)", b="array(n)")
    ],
)

_PLAIN = {
    "np.append(a, b)": "np.concatenate((a, b))",
    "np.outer(a, b)": "a[:, None] * b",
    "np.diff(a)": "a[1:] - a[:-1]",
    "np.flip(a)": "a[::-1]",
    "np.ptp(a)": "np.subtract(a.max(), a.min())",
}

SMALL_VECTOR_WRAPPER = SourceRule(
    name="small-vector-wrapper",
    cause=PenaltyCause.TINY_OPS,
    explanation="On short vectors, `append`, `outer`, `diff` and their like spend most "
    "of their time preparing arguments. Write the one op that does the work, such as a subtraction"
    " of slices for `diff`.",
    example=example("return np.diff(a)", a="array(n)"),
    pattern=code(*_PLAIN).where(
        lambda match: _are_vectors(match) and match.dtype("a")[1] in "iufc"
    ),
    pays=lambda match: small_and_often(match) or (match.names == ["flip"] and often(match)),
    replacement=written_by(_PLAIN, saving=0),
    more_examples=[
        example(
            "return np.append(a, b), np.outer(a, b), np.flip(a), np.ptp(a)",
            a="array(n)",
            b="array(m)",
        )
    ],
)

SMALL_KRON = SourceRule(
    name="small-kron",
    cause=PenaltyCause.TINY_OPS,
    explanation="On small matrices, `kron` spends most of its time arranging axes. "
    "One broadcast product and a reshape give the same.",
    example=example("return np.kron(a, b)", a="array(n, m)", b="array(2, k)"),
    pattern=code("np.kron(a, b)").where(
        lambda match: match.is_array("a", 2) and match.is_array("b", 2)
    ),
    pays=small_and_often,
    replacement=written_as(
        "(a[:, None, :, None] * b[:, None]).reshape(len(a) * len(b), a.shape[1] * b.shape[1])",
        saving=0.7,
    ),
)

_ZERO_PAD = """
def _pad_with_zeros(a, width):
    padded = np.zeros([n + 2 * width for n in a.shape], a.dtype, "F" if a.flags.fnc else "C")
    padded[(slice(width, -width),) * a.ndim] = a
    return padded
"""

SMALL_PAD = SourceRule(
    name="small-pad",
    cause=PenaltyCause.TINY_OPS,
    explanation="On a small array, `pad` spends most of its time reading its options. "
    "Copying the array into the middle of zeros gives the same.",
    example=example("return np.pad(a, 1)", a="array(n, m)"),
    pattern=code("np.pad(a, k, mode=mode)", mode="'constant'").where(
        lambda match: (
            match.is_array("a")
            and match.dtype("a")[1] in "biufc"
            and match.literal("mode") == "constant"
            and match.dtype("k") == "<i8"
            and not match.ndim("k")
        )
    ),
    pays=small_and_often,
    replacement=lambda match: variants(
        match,
        [guarded("_pad_with_zeros(a, k)", "k > 0")],
        helper=_ZERO_PAD,
        saving=0.8,
    ),
    traps=[example('return np.pad(a, 1).ravel(order="A")', a="array(n, m)")],
)


def _joins_neighbours(match: Match) -> bool:
    lasts = (-1, match.ndim("a") - 1)
    pairs: list[tuple[object, object]] = [(last, 0) for last in lasts]
    pairs += [(kind([last]), kind([0])) for last in lasts for kind in (list, tuple)]
    return match.literal("axes") in (1, *pairs, *map(list, pairs))


SMALL_TENSORDOT = SourceRule(
    name="small-tensordot",
    cause=PenaltyCause.TINY_OPS,
    explanation="On small arrays, `tensordot` spends most of its time arranging axes. Where it "
    "sums over the last axis of one and the first of the other, `dot` gives the same.",
    example=example("return np.tensordot(a, b, axes=1)", a="array(n, k)", b="array(k, m)"),
    pattern=code("np.tensordot(a, b, axes=axes)").where(
        lambda match: (
            match.is_array("a")
            and match.ndim("b") in (1, 2)
            and match.result.ndim
            and _joins_neighbours(match)
        )
    ),
    pays=small_and_often,
    replacement=lambda match: variants(
        match, [guarded("a.dot(b)", sums_several("a") if match.ndim("a") > 2 else "")], saving=0.7
    ),
    reorders=True,
    more_examples=[
        example("return np.tensordot(a, b, ([2], [0]))", a="array(n, m, k)", b="array(k)")
    ],
)
