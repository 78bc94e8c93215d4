"""Reductions that convert, copy or add more than their result needs."""

import ast
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import dtypes, kinds, where
from ndprof.rules.expressions.short_axes import reductions
from ndprof.rules.expressions.sizes import LARGE, large
from ndprof.rules.expressions.spelling import (
    axes_of,
    dtype_code,
    keeping_dims,
    length,
    reduced_axes,
    widens,
)
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import as_written, guarded, rewritten, variants, written_as, written_by

_COUNTS = {
    "np.sum(a.astype(dtype))": "np.intp(np.count_nonzero(a))",
    "np.sum(np.where(a, 1, 0))": "np.intp(np.count_nonzero(a))",
    "np.sum(a)": "np.intp(np.count_nonzero(a))",
    "np.mean(a)": "np.float64(np.count_nonzero(a)) / a.size",
}

SUM_OF_MASK = SourceRule(
    name="sum-of-mask",
    cause=PenaltyCause.HIDDEN_CAST,
    explanation="`sum` widens each boolean to eight bytes before it adds them. "
    "`count_nonzero` counts them as they are.",
    example=example("return a.sum()", a="array(n, m, dtype='?')"),
    pattern=code(*_COUNTS).where(
        lambda match: match.is_array("a") and (match.result.dtype == "<i8" or "mean" in match.names)
    ),
    conditions=[
        where(
            "`a` is a mask",
            lambda match: match.dtype("a") == "|b1",
            example("return a.sum()", a="array(n, dtype='i8')"),
        )
    ],
    pays=large("a", LARGE // 4),
    replacement=written_by(_COUNTS, saving=0.8),
    more_examples=[example("return np.mean(a > 1), (a < 2).astype(int).sum()", a="array(n)")],
    traps=[example("return a.astype(float).sum()", a="mask(n)")],
)


def _in_narrow_integers(match: Match) -> Iterator[Rewrite]:
    *others, axis = reduced_axes(match)
    bits = 1 if match.dtype("a") == "|b1" else 8 * int(match.dtype("a")[2:])
    width = 16 if match.shape("a")[axis] << bits < 2**15 else 32
    total = f"a.sum(axis={axis}, dtype=np.int{width})" + (".sum()" if others else "")
    count = "a.size" if others else length("a", axis)
    wide = f".astype({dtype_code(match.result.dtype)})"
    total = keeping_dims(match, total + (wide if match.names[0] == "sum" else f" / {count}"))
    yield rewritten(match, guarded(total, f"{length('a', axis)} < 2**{width - 1 - bits}"), saving=0)


SUM_OF_NARROW_INTEGERS = SourceRule(
    name="sum-of-narrow-integers",
    cause=PenaltyCause.HIDDEN_CAST,
    explanation="`sum` and `mean` widen each small integer to eight bytes. Along a short axis, a "
    "narrower dtype is quicker and still cannot overflow.",
    example=example("return a.sum(axis=0)", a="array(n, m, dtype='u1')"),
    pattern=reductions("sum", "mean").where(
        lambda match: (
            match.dtype("a")[1:] in ("b1", "i1", "u1", "i2", "u2")
            and len(reduced_axes(match)) in (1, match.ndim("a"))
            and match.ndim("a") > 1
        )
    ),
    pays=large("a", 8 * LARGE),
    replacement=_in_narrow_integers,
    more_examples=[
        example("return np.mean(a, 1, keepdims=True)", a="mask(n, m)"),
        example("return a.mean(), a.sum(keepdims=True)", a="array(n, m, dtype='i2')"),
    ],
)


def _casting_as_it_goes(match: Match) -> Iterator[Rewrite]:
    axis = "" if match.literal("axis") is None else "axis=axis, "
    yield rewritten(match, f"a.{match.names[0]}({axis}dtype=dtype)", saving=0)


def _only_widens(match: Match) -> bool:
    cast = match.module.seen.arrays(match.ops[1]) if isinstance(match.ops[1], ast.expr) else []
    is_kept = {array.dtype for array in cast} == {match.result.dtype}
    return is_kept and widens(match.dtype("a"), match.result.dtype)


CAST_BEFORE_REDUCTION = SourceRule(
    name="cast-before-reduction",
    cause=PenaltyCause.TEMPORARIES,
    explanation="`astype` fills a wider array that is read once, to be reduced. "
    "Given `dtype`, the reduction converts as it goes.",
    example=example("return a.astype(float).mean(axis=0)", a="array(n, m, dtype='u1')"),
    pattern=code(
        *(f"np.{name}(a.astype(dtype), axis=axis)" for name in ("sum", "mean", "prod", "cumsum")),
        axis="None",
    )
    .where(
        lambda match: match.is_array("a") and match.dtype("a")[1] in "biuf" and match.result.dtype
    )
    .where(lambda match: match.result.dtype != "<f2"),  # `mean` adds those in single precision
    conditions=[
        where(
            "the cast loses nothing, and gives the dtype of the result",
            _only_widens,
            example("return a.astype(np.int16).sum()", a="array(n, dtype='u1')"),
        )
    ],
    pays=large("a", 8 * LARGE),
    replacement=_casting_as_it_goes,
    reorders=True,
    traps=[example("return a.astype(np.float16).mean()", a="np.full(999, 200, 'u1')")],
)


def _by_product(match: Match) -> Iterator[Rewrite]:
    axes = axes_of(match.literal("axis"), match.ndim("a"))
    if len(axes) == 1 == match.ndim("w"):
        last = match.ndim("a") - 1
        total = {0: "w @ a" if last < 2 else "", last: "a @ w"}.get(axes[0])
        total = total or f"np.tensordot(a, w, ({axes[0]}, 0))"
        yield rewritten(match, guarded(f"{total} / w.sum()", "w.sum()"), saving=0.6)
    elif match.literal("axis") is None:
        yield rewritten(match, guarded("np.vdot(a, w) / w.sum()", "w.sum()"), saving=0.6)


WEIGHTED_AVERAGE = SourceRule(
    name="weighted-average",
    cause=PenaltyCause.TEMPORARIES,
    explanation="`average` fills an array with the weighted values, and then sums it. "
    "A product with the weights does both in one pass.",
    example=example("return np.average(a, axis=0, weights=w)", a="array(n, m)", w="array(n)"),
    pattern=code("np.average(a, axis=axis, weights=w)", axis="None").where(
        lambda match: match.is_array("a") and match.is_array("w")
    ),
    conditions=[dtypes(("f8",), "a", "w")],
    replacement=_by_product,
    reorders=True,
    more_examples=[
        example(
            "return np.average(a, weights=a), np.average(a, 1, w)", a="array(n, m, k)", w="array(m)"
        )
    ],
)

_SKIPPING = ("sum", "mean", "std", "var", "prod", "cumsum", "argmax", "argmin", "median")

NAN_FUNCTION_WITHOUT_NANS = SourceRule(
    name="nan-function-without-nans",
    cause=PenaltyCause.HIDDEN_COPY,
    explanation="A function that skips NaNs copies its input to mask them, even if there are none."
    " Checking for NaNs first lets the plain function run when there are none.",
    example=example("return np.nanmean(a, axis=0)", a="array(n, m)"),
    pattern=code(
        *(f"np.nan{name}(a, axis=axis, ddof=ddof, keepdims=keepdims)" for name in _SKIPPING),
        *(
            f"np.nan{name}(a, q, axis=axis, keepdims=keepdims)"
            for name in ("percentile", "quantile")
        ),
        axis="None",
        ddof="0",
        keepdims="False",
    ).where(
        lambda match: (
            match.is_array("a")
            and match.dtype("a") in ("<f4", "<f8")
            and ("q" not in match.bindings or match.ndim("q") < 2)  # the two order its axes unlike
        )
    ),
    pays=large("a"),
    replacement=lambda match: variants(
        match,
        [
            guarded(
                as_written(match).replace("np.nan", "np.", 1),
                "a.size" if match.literal("ddof") == 0 else "min(a.shape) > ddof",
                "not np.isnan(a).any()",
            )
        ],
        saving=0,
    ),
    reorders=True,
    more_examples=[
        example("return np.nanstd(a, ddof=1), np.nanpercentile(a, 30, 1)", a="array(n, m)")
    ],
)

_RUNNING_SUM = """
def _window_sums(x, width):
    totals = np.concatenate(([0], np.cumsum(x)))
    return totals[width:] - totals[:-width]
"""


def _by_running_sum(match: Match) -> Iterator[Rewrite]:
    scale, test = " / w" if match.names[0] == "mean" else "", "0 < w <= len(x)"
    running = guarded(f"_window_sums(x, w){scale}", test)
    if match.dtype("x") == "<f8":
        yield rewritten(
            match, guarded(f'np.convolve(x, np.ones(w), "valid"){scale}', test), saving=0.3
        )
        fact = "`{x}` is finite, and its running total loses no digits that matter"
        yield rewritten(match, running, helper=_RUNNING_SUM, saving=0.85, assumption=fact)
    elif match.dtype("x") in ("|b1", "<i2", "<i4") or match.result.dtype == "<i8":
        yield rewritten(match, running, helper=_RUNNING_SUM, saving=0.85)


SUM_OF_SLIDING_WINDOWS = SourceRule(
    name="sum-of-sliding-windows",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="The windows overlap, so each value is added many times. "
    "The sum of a window is the difference of two running totals.",
    example=example(
        "return sliding_window_view(x, 3).sum(axis=1)",
        "from numpy.lib.stride_tricks import sliding_window_view",
        x="array(n, dtype='i8')",
    ),
    pattern=code(
        *(
            f"np.{name}(np.lib.stride_tricks.sliding_window_view(x, w), axis=axis)"
            for name in ("sum", "mean")
        )
    ).where(
        lambda match: (
            match.is_array("x", 1)
            and match.dtype("w") == "<i8"
            and match.literal("axis") in (1, -1)
        )
    ),
    pays=large("x"),
    replacement=_by_running_sum,
    reorders=True,
)

_TRIANGLES = {
    "np.sum(np.triu(a, k=1))": "a.sum(where=~np.tri(*a.shape, dtype=bool))",
    "np.sum(np.tril(a, k=k))": "a.sum(where=np.tri(*a.shape, k, dtype=bool))",
    "np.sum(np.triu(a, k=k))": "a.sum(where=~np.tri(*a.shape, k - 1, dtype=bool))",
}

SUM_OF_TRIANGLE = SourceRule(
    name="sum-of-triangle",
    cause=PenaltyCause.TEMPORARIES,
    explanation="A matrix is copied with one triangle zeroed, only to be summed. `sum(where=...)` "
    "adds up the other triangle with no copy.",
    example=example("return np.sum(np.triu(a, 1))", a="array(n, m)"),
    pattern=code(*_TRIANGLES, k="0").where(
        lambda match: match.is_array("a", 2) and match.dtype("a") in ("<f8", "<i8", "|b1")
    ),
    pays=large("a"),
    replacement=written_by(_TRIANGLES, saving=0),
    reorders=True,
    more_examples=[example("return np.tril(a).sum()", a="array(n, n)")],
)

LARGEST_MAGNITUDE = SourceRule(
    name="largest-magnitude",
    cause=PenaltyCause.TEMPORARIES,
    explanation="`abs` fills an array of which only the largest element is wanted. That comes from"
    " the maximum or the minimum, which need no new array.",
    example=example("return np.abs(a).max()", a="array(n, m)"),
    pattern=code("np.max(abs(a))").where(lambda match: match.is_array("a")),
    conditions=[kinds("f", "a")],
    pays=large("a", 64 * LARGE),
    replacement=written_as("np.maximum(abs(a.max()), abs(a.min()))", saving=0),
)
