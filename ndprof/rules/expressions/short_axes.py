"""Reductions whose innermost loop covers a few elements, as on N x 3 data, or crosses memory."""

import math
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.ops.layout import moving_axes
from ndprof.rules.conditions import keeps_dtype, kinds
from ndprof.rules.expressions.sizes import LARGE, often, size
from ndprof.rules.expressions.spelling import (
    LONGEST_SINGLE_SUM,
    at_axis,
    dtype_code,
    is_native,
    keeping_dims,
    length,
    reduced_axes,
    summing_subscripts,
)
from ndprof.rules.patterns import Match, Pattern, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import calling, guarded, rewritten, variants
from ndprof.source.effects import is_path

#: Up to this length, starting a loop costs more than running it.
_SHORT = 16
#: So many slices can be written out one by one.
_MOST_WRITTEN = 4
#: The ufunc that each reduction folds with, and its operator.
_FOLDS = {
    "sum": ("add", "+"),
    "mean": ("add", "+"),
    "prod": ("multiply", "*"),
    "any": ("logical_or", "|"),
    "all": ("logical_and", "&"),
    "max": ("maximum", ""),
    "min": ("minimum", ""),
}


def reductions(*names: str) -> Pattern:
    """Return the pattern for reductions of an array `a` along literal axes."""
    calls = (f"np.{name}(a, axis=axis, keepdims=keepdims)" for name in names)
    return code(*calls, axis="None", keepdims="False").where(reduced_axes)


def _along_one_axis(match: Match) -> bool:
    return len(reduced_axes(match)) == 1 < match.ndim("a") and match.dtype("a") != "<f2"


def _innermost(match: Match) -> int | None:
    """Return the axis with the smallest step, if the array is large."""
    largest = max(match.arrays("a"), key=lambda array: array.size)
    return next(iter(moving_axes(largest)), None) if largest.size >= LARGE else None


def _has_short_rows(match: Match) -> bool:
    axis = _innermost(match)
    return axis is not None and match.shape("a")[axis] <= _SHORT


def _reduces_short_rows(match: Match) -> bool:
    return _has_short_rows(match) and _innermost(match) in reduced_axes(match)


def _folded(match: Match, name: str) -> tuple[str, str]:
    """Return the reduction as ops on the slices across its axis, and the test for that."""
    (axis,), (ufunc, sign) = reduced_axes(match), _FOLDS[name]
    count, rows = match.shape("a")[axis], length("a", axis)
    is_cast = match.result.dtype != match.dtype("a")
    cast = f".astype({dtype_code(match.result.dtype)})" if is_cast else ""
    if not 1 < count <= _MOST_WRITTEN:
        planes = "a.T" if (axis, match.ndim("a")) == (1, 2) else f"np.moveaxis(a, {axis}, 0)"
        if is_cast and name not in ("any", "all"):  # one slice is cast, and widens the others
            fold = f"functools.reduce(np.{ufunc}, {planes}[1:], a{at_axis(axis, 0)}{cast})"
        else:
            fold = f"functools.reduce(np.{ufunc}, {planes}{cast})"
        return fold + (f" / {rows}" if name == "mean" else ""), f"1 < {rows} <= {_SHORT}"
    first, *others = (f"a{at_axis(axis, k)}" for k in range(count))
    fold = first + cast
    for other in others:
        other += cast if name in ("any", "all") else ""
        fold = f"{fold} {sign} {other}" if sign else f"np.{ufunc}({fold}, {other})"
    return f"({fold}) / {count}" if name == "mean" else fold, f"{rows} == {count}"


def _by_einsum(match: Match) -> list[str]:
    axes = reduced_axes(match)
    if match.names[0] not in ("sum", "mean") or match.dtype("a") not in ("<f8", "<c16", "<i8"):
        return []
    total = f'np.einsum("{summing_subscripts(match.ndim("a"), axes)}", a)'
    divisors = [length("a", axis) for axis in axes if match.names[0] == "mean"]
    is_same = match.result.dtype == match.dtype("a")
    return [keeping_dims(match, " / ".join([total, *divisors]))] if is_same else []


def _slice_by_slice(match: Match) -> Iterator[Rewrite]:
    if match.names[0] == "ptp":
        (largest, test), (smallest, _) = _folded(match, "max"), _folded(match, "min")
        fold = f"{largest} - {smallest}"
    else:
        fold, test = _folded(match, match.names[0])
    templates = [guarded(keeping_dims(match, fold), test), *_by_einsum(match)]
    yield from variants(match, templates, saving=0.7)


REDUCTION_OF_SHORT_ROWS = SourceRule(
    name="reduction-of-short-rows",
    cause=PenaltyCause.SHORT_INNER_LOOP,
    explanation="Along a short axis, NumPy starts its inner loop anew for every few elements. "
    "Combining whole slices, as in `a[:, 0] + a[:, 1]`, runs a few long loops instead.",
    example=example("return a.sum(axis=1)", a="array(n, 3)"),
    pattern=reductions(*_FOLDS, "ptp").where(
        lambda match: _along_one_axis(match) and match.dtype("a")[1] in "biufc"
    ),
    pays=_reduces_short_rows,
    replacement=_slice_by_slice,
    reorders=True,
    more_examples=[
        example("return a.mean(-1, keepdims=True), a.max(2)", a="array(n, m, 3, dtype='u1')"),
        example("return np.min(a, 0), np.ptp(a, 1), a.prod(0), a.mean(0)", a="array(n, 2)"),
        example("return a.any(1), (a > 1).all(0), (a > 1).sum(1)", a="array(n, 2)"),
    ],
)


def _column_by_column(match: Match) -> Iterator[Rewrite]:
    columns = "a.T" if match.ndim("a") == 2 else "np.moveaxis(a, -1, 0)"
    each = keeping_dims(match, f"np.array([column.{match.names[0]}() for column in {columns}])")
    templates = [guarded(each, f"0 < a.shape[-1] <= {_SHORT}"), *_by_einsum(match)]
    yield from variants(match, templates, saving=0.6)


REDUCTION_DOWN_FEW_COLUMNS = SourceRule(
    name="reduction-down-few-columns",
    cause=PenaltyCause.SHORT_INNER_LOOP,
    explanation="To reduce each column of a narrow table, NumPy starts its inner loop anew for "
    "every row. Reducing one column at a time runs a few long loops instead.",
    example=example("return a.sum(axis=0)", a="array(n, 3)"),
    pattern=reductions(*_FOLDS, "std", "var").where(
        lambda match: (
            sorted(reduced_axes(match)) == [*range(match.ndim("a") - 1)]
            and match.dtype("a")[1] in "biufc"
            and match.dtype("a") != "<f2"
        )
    ),
    pays=lambda match: _has_short_rows(match) and _innermost(match) == match.ndim("a") - 1,
    replacement=_column_by_column,
    reorders=True,
    more_examples=[
        example("return a.mean((0, 1), keepdims=True), a.max((0, 1))", a="array(n, m, 3)"),
        example("return np.std(a, axis=0)", a="array(n, 2)"),
    ],
)

_BEST_SLICE = """
def _arg{name}_by_slices(a, axis):
    slices = np.moveaxis(a, axis, 0)
    best = slices.{name}(axis=0)
    if not best.size or (best != best).any():
        return a.arg{name}(axis)
    found = np.zeros(best.shape, np.min_scalar_type(len(slices)))
    is_later = np.ones(best.shape, bool)
    for part in slices[:-1]:
        is_later &= part != best
        found += is_later
    return found.astype(np.intp)
"""


def _best_slice(match: Match) -> Iterator[Rewrite]:
    name, (axis,) = match.names[0], reduced_axes(match)
    template = keeping_dims(match, f"_{name}_by_slices(a, {axis})")
    yield rewritten(match, template, helper=_BEST_SLICE.format(name=name[3:]), saving=0)


def _crosses_memory(match: Match) -> bool:
    (axis,) = reduced_axes(match)
    is_wide = size(match, "a") >= match.shape("a")[axis] * LARGE / 2
    return is_wide and _innermost(match) not in (axis, None)


ARGMAX_ACROSS_MEMORY = SourceRule(
    name="argmax-across-memory",
    cause=PenaltyCause.HIDDEN_COPY,
    explanation="Along any axis but the last, `argmax` and `argmin` first make a transposed copy. "
    "Finding the maximum or minimum first, and comparing each slice with it, reads the array in "
    "its own order.",
    example=example("return a.argmax(axis=0)", a="array(n, m)"),
    pattern=reductions("argmax", "argmin").where(
        lambda match: _along_one_axis(match) and match.dtype("a")[1] in "biuf"
    ),
    pays=_crosses_memory,
    replacement=_best_slice,
    more_examples=[example("return np.argmin(a, 1, keepdims=True)", a="array(n, m, k)")],
)


_RUNNING = """
def _{name}_by_slices(a, axis):
    result = a.copy()
    slices = np.moveaxis(result, axis, 0)
    for k in range(1, len(slices)):
        np.{ufunc}(slices[k - 1], slices[k], out=slices[k])
    return result
"""
_ACCUMULATIONS = {"cumsum": "add", "cumprod": "multiply"} | {
    f"{ufunc}.accumulate": ufunc for ufunc in ("maximum", "minimum")
}


def _running_by_slices(match: Match) -> Iterator[Rewrite]:
    ufunc = _ACCUMULATIONS[match.names[0]]
    helper = _RUNNING.format(name=match.names[0].replace(".", "_"), ufunc=ufunc)
    cause = None if _reduces_short_rows(match) else PenaltyCause.AXIS_STRIDED
    yield calling(match, helper, "a, axis", saving=0, cause=cause)


ACCUMULATION_BY_SLICES = SourceRule(
    name="accumulation-by-slices",
    cause=PenaltyCause.SHORT_INNER_LOOP,
    explanation="`cumsum` and similar functions finish one row or column at a time, which is slow "
    "if it is short or its elements lie far apart. Adding each whole slice to the next runs long "
    "loops in memory order.",
    example=example("return a.cumsum(axis=1)", a="array(n, 3)"),
    pattern=code(*(f"np.{name}(a, axis=axis)" for name in _ACCUMULATIONS)).where(
        lambda match: _along_one_axis(match) and match.dtype("a")[1] in "iufc"
    ),
    conditions=[keeps_dtype("a", example("return a.cumsum(axis=1)", a="array(n, 3, dtype='i1')"))],
    pays=lambda match: _reduces_short_rows(match) or _crosses_memory(match),
    replacement=_running_by_slices,
    more_examples=[example("return np.maximum.accumulate(a, axis=0)", a="array(n, m, k)")],
)

_NETWORK = """
def _sorted_slices(a, axis):
    slices = list(np.moveaxis(a, axis, 0))
    for end in range(1, len(slices)):
        for k in range(end, 0, -1):
            pair = slices[k - 1 : k + 1]
            slices[k - 1 : k + 1] = np.minimum(*pair), np.maximum(*pair)
    return slices
"""


def _by_exchanges(match: Match) -> Iterator[Rewrite]:
    (axis,) = reduced_axes(match)
    count, template = match.shape("a")[axis], "np.stack(_sorted_slices(a, axis), axis)"
    if match.names[0] == "median":
        template = f"np.mean(_sorted_slices(a, axis)[{(count - 1) // 2}:{count // 2 + 1}], axis=0)"
    no_nans = "not np.isnan(a).any()" if match.dtype("a")[1] == "f" else ""
    template = guarded(template, f"{length('a', axis)} == {count}", no_nans)
    yield rewritten(match, template, helper=_NETWORK, saving=0)


SORT_OF_SHORT_ROWS = SourceRule(
    name="sort-of-short-rows",
    cause=PenaltyCause.SHORT_INNER_LOOP,
    explanation="Along a short axis, a sort is started anew for every few elements. "
    "Exchanging whole slices with `minimum` and `maximum` sorts them all at once.",
    example=example("return np.sort(a, axis=1)", a="array(n, 3)"),
    pattern=code("np.sort(a, axis=axis)", "np.median(a, axis=axis)", axis="-1").where(
        lambda match: (
            _along_one_axis(match)
            and match.dtype("a")[1] in "iuf"
            and is_native(match.dtype("a"))
            and (match.is_given("axis") or match.names[0] == "sort")
        )
    ),
    pays=lambda match: size(match, "a") >= LARGE and match.shape("a")[reduced_axes(match)[0]] <= 6,
    replacement=_by_exchanges,
    more_examples=[example("return np.median(a, axis=0), np.median(a, -1)", a="array(3, n, 4)")],
)


def _by_squares(match: Match) -> Iterator[Rewrite]:
    axes = reduced_axes(match)
    subscripts = summing_subscripts(match.ndim("a"), axes, operands=2)
    norm = keeping_dims(match, f'np.sqrt(np.einsum("{subscripts}", a, a))')
    # `einsum` adds in turn, and not pairwise.
    test = f"{length('a', axes[0])} <= {LONGEST_SINGLE_SUM}" if match.dtype("a") == "<f4" else ""
    is_short = _reduces_short_rows(match)
    cause = PenaltyCause.SHORT_INNER_LOOP if is_short else PenaltyCause.TEMPORARIES
    yield rewritten(match, guarded(norm, test), saving=0.65, cause=cause)


NORM_ALONG_AXIS = SourceRule(
    name="norm-along-axis",
    cause=PenaltyCause.TEMPORARIES,
    explanation="Along an axis, `norm` squares into a new array and then sums that row by row. "
    "`einsum` does both in one pass.",
    example=example("return np.linalg.norm(a, axis=1)", a="array(n, 3)"),
    pattern=code(
        "np.linalg.norm(a, ord=order, axis=axis, keepdims=keepdims)", order="None", keepdims="False"
    ).where(lambda match: _along_one_axis(match) and match.literal("order") in (None, 2)),
    conditions=[kinds("f", "a")],
    pays=lambda match: size(match, "a") >= LARGE or often(match),
    replacement=_by_squares,
    reorders=True,
    more_examples=[example("return np.linalg.norm(a, 2, -1, True)", a="array(n, m, k)")],
)

_BY_COLUMNS = """
def _{ufunc}_by_columns(a, b, dtype):
    a, b = np.broadcast_arrays(a, b)
    result = np.empty(a.shape, dtype)
    for k in range(a.shape[-1]):
        np.{ufunc}(a[..., k], b[..., k], out=result[..., k])
    return result
"""
_UPDATE_BY_COLUMNS = """
for k, value in enumerate(np.broadcast_to(b, a.shape[-1:]).copy()):
    a[..., k] {sign}= value[None]
"""


def _broadcasts_short_rows(match: Match) -> bool:
    """Whether one operand repeats along the rows or down them, so that NumPy cannot join them."""
    large, small = sorted(map(match.shape, "ab"), key=math.prod, reverse=True)
    is_short = len(large) > 1 and 1 < large[-1] <= _MOST_WRITTEN and math.prod(large) >= 8 * LARGE
    is_repeated = math.prod(small) > 1 and (small[-1] == 1 or math.prod(small) == small[-1])
    arrays = (array for name in "ab" for array in match.arrays(name) if array.shape == large)
    return is_short and is_repeated and all(moving_axes(a)[:1] == [len(large) - 1] for a in arrays)


def _op_by_columns(match: Match) -> Iterator[Rewrite]:
    if name := match.names[0]:
        arguments = f"a, b, {dtype_code(match.result.dtype)}"
        yield calling(match, _BY_COLUMNS.format(ufunc=name), arguments, saving=0)
    elif match.ndim("b") == 1 < match.ndim("a") and is_path(match["a"]):
        yield rewritten(match, _UPDATE_BY_COLUMNS.format(sign=match.pattern[2]), saving=0)


BROADCAST_OVER_SHORT_ROWS = SourceRule(
    name="broadcast-over-short-rows",
    cause=PenaltyCause.SHORT_INNER_LOOP,
    explanation="Broadcasting over a short last axis starts NumPy's inner loop anew for every row. "
    "One op for each column runs a few long loops instead.",
    example=example("return a - b", a="array(n, 3)", b="array(3)"),
    pattern=code(*(f"a {sign}{update} b" for sign in "+-*/" for update in ("", "="))).where(
        lambda match: all(match.is_array(n) and match.dtype(n)[1] in "iufc" for n in "ab")
    ),
    pays=_broadcasts_short_rows,
    replacement=_op_by_columns,
    more_examples=[
        example("return a / w[:, None]", a="array(n, 3)", w="array(n)"),
        example("a -= a[0]", a="array(n, 3)"),
    ],
    traps=[
        example(
            "body = Body(a)\nbody.position += b\nreturn body.moves",
            """
            class Body:
                def __init__(self, position):
                    self.moves, self.position = 0, position

                def __setattr__(self, name, value):
                    vars(self).update({"moves": vars(self).get("moves", 0) + 1, name: value})
            """,
            a="array(n, 3)",
            b="array(3)",
        ),
        example(
            "body = Body()\nbody.stored = a\nbody.position += b\nreturn body.stored",
            """
            class Body:
                position = property(
                    lambda self: self.stored.copy(), lambda self, new: setattr(self, "stored", new)
                )
            """,
            a="array(n, 3)",
            b="array(3)",
        ),
    ],
)
