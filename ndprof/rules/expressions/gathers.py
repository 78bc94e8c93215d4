"""Ways to select elements that miss NumPy's fast loops, or that select more than is used."""

import ast
import math
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.ops.layout import is_packed
from ndprof.rules.conditions import dtypes, where
from ndprof.rules.expressions.sizes import LARGE, is_c_ordered, large, result_size, size
from ndprof.rules.expressions.spelling import at_axis, axes_of, dtype_code, length
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import guarded, rewritten, variants, written_as, written_by
from ndprof.source.types import Type

#: Each way to put one index on one axis.
_AXES = {"a[:, i]": 1, "a[:, i, :]": 1, "a[:, :, i]": 2, "a[..., i]": -1} | dict.fromkeys(
    ("a[i, :]", "a[i, :, :]", "a[i, ...]", "a[i]"), 0
)


def is_index(match: Match, name: str, ndim: int | None = None) -> bool:
    """Whether it is an array of integers that `take` can cast to positions."""
    dtype = match.dtype(name)
    return match.is_array(name, ndim) and dtype[1] in "iu" and dtype != "<u8"


def is_integer(match: Match, name: str) -> bool:
    return any(match.types(name) == {Type(each, "<i8")} for each in ("int", "numpy.int64"))


def is_mask(match: Match, name: str, ndim: int | None = None) -> bool:
    return match.is_array(name, ndim) and match.dtype(name) == "|b1"


def _is_gather(match: Match) -> bool:
    return match.is_array("a") and match.is_array("i")


def _copies_short_runs(match: Match) -> bool:
    is_many = result_size(match) >= LARGE / 4 or match.module.seen.count(match.node) >= LARGE
    run = math.prod(match.shape("a")[_AXES[match.pattern] % match.ndim("a") + 1 :])
    return is_many and match.ndim("a") > 1 and run <= 64 and is_c_ordered(match, "a")


TAKE_FOR_ROWS = SourceRule(
    name="take-for-rows",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="An index array goes through a general iterator for each row that it picks. "
    "`take` copies the rows directly.",
    example=example("return a[i]", a="array(n, 3)", i="indices(m, below=n)"),
    pattern=code(*_AXES).where(_is_gather),
    conditions=[
        where(
            "`i` holds integers",
            lambda match: is_index(match, "i"),
            example("return a[i]", a="array(n, 3)", i="mask(n)"),
        )
    ],
    pays=_copies_short_runs,
    replacement=lambda match: variants(
        match, [f"a.take(i, axis={_AXES[match.pattern]})"], saving=0.4
    ),
    more_examples=[
        example("return a[:, i], a[..., i]", a="array(n, m, m)", i="indices(2, k, below=m)")
    ],
)


def _compressed(match: Match) -> Iterator[Rewrite]:
    axis, ndim = _AXES[match.pattern], match.ndim("i")
    if ndim == 1:
        template = f"a.compress(i, axis={axis})" if match.ndim("a") > 1 else "a.compress(i)"
        yield rewritten(match, template, saving=0)
    elif match.pattern == "a[i]":
        rest = ", ".join(length("a", each) for each in range(ndim, match.ndim("a")))
        rows = f"a.reshape(i.size, {rest}).compress(i.ravel(), axis=0)"
        yield rewritten(match, rows if rest else "a.compress(i.ravel())", saving=0)


COMPRESS_FOR_MASK = SourceRule(
    name="compress-for-mask",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A mask is applied with a branch at every change in it. `compress` has none.",
    example=example("return a[i]", a="array(n, 3)", i="mask(n)"),
    pattern=code(*_AXES).where(lambda match: _is_gather(match) and is_mask(match, "i")),
    pays=lambda match: large("i")(match) and is_c_ordered(match, "a"),
    replacement=_compressed,
    more_examples=[example("return a[i], a[a > 1]", a="array(n, m, 3)", i="mask(n, m)")],
)


def _by_indexing(match: Match) -> Iterator[Rewrite]:
    axes = axes_of(match.literal("axis"), match.ndim("a"))
    if len(axes) == 1:
        yield rewritten(match, f"a{at_axis(axes[0], 'i')}", saving=0.7)


TAKE_FROM_GAPPED_ARRAY = SourceRule(
    name="take-from-gapped-array",
    cause=PenaltyCause.HIDDEN_COPY,
    explanation="`take` first copies the whole array unless it is in C order. "
    "Indexing reads only what is picked.",
    example=example("return a.T.take(i, axis=0)", a="array(m, n)", i="indices(k, below=n)"),
    pattern=code("np.take(a, i, axis=axis)", axis="None").where(
        lambda match: match.is_array("a") and is_index(match, "i")
    ),
    pays=lambda match: (
        size(match, "a") >= max(LARGE, 4 * result_size(match))
        and not all(is_packed(array, "C") and array.aligned for array in match.arrays("a"))
    ),
    replacement=_by_indexing,
)

#: For each way to list a run of indices: the same as a slice, and when that holds.
_RUNS = {
    f"{maker}({bounds})": as_slice
    for maker in ("np.arange", "range")
    for bounds, as_slice in {
        "n": (":n", "n >= 0"),
        "m, n": ("m:n", "0 <= m <= n"),
        "m, n, k": ("m:n:k", "0 <= m <= n and k > 0"),
    }.items()
}
_RUN_GATHERS = {
    f"a[{rows}{run}]": guarded(f"a[{rows}{part}].copy()", test)
    for run, (part, test) in _RUNS.items()
    for rows in ("", ":, ", "..., ")
}

RANGE_AS_INDEX = SourceRule(
    name="range-as-index",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A run of indices is listed, and its elements are fetched one by one. "
    "A slice copies them in one piece.",
    example=example("return a[np.arange(1, n)]", a="array(n)", n="n"),
    pattern=code(*_RUN_GATHERS).where(
        lambda match: (
            match.is_array("a")
            and all(is_integer(match, name) for name in "mnk" if name in match.bindings)
        )
    ),
    pays=lambda match: result_size(match) >= LARGE,
    replacement=written_by(_RUN_GATHERS, saving=0.7),
    more_examples=[example("return a[:, range(0, m, 2)], a[range(2)]", a="array(n, m)", m="m")],
)

_ROWS_THEN_COLUMNS = [f"a[{rows}][:, j]" for rows in ("i, :", "i")]


def _at_once(match: Match) -> Iterator[Rewrite]:
    if match.is_array("j", 1):
        yield rewritten(match, "a[np.ix_(i, j)]", saving=0.5)
    elif isinstance(match["j"], ast.Slice) or is_integer(match, "j"):
        yield rewritten(match, "a[i, j]", saving=0.5)


CHAINED_INDEXING = SourceRule(
    name="chained-indexing",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="The first index copies whole rows, and the second drops most of each. "
    "One index for both axes copies only what is kept.",
    example=example("return a[i][:, j]", a="array(n, m)", i="mask(n)", j="indices(k, below=m)"),
    pattern=code(*_ROWS_THEN_COLUMNS).where(
        lambda match: _is_gather(match) and match.ndim("i") == 1
    ),
    pays=lambda match: result_size(match, match.ops[-1]) >= max(LARGE, 4 * result_size(match)),
    replacement=_at_once,
    more_examples=[
        example("return a[i][:, 0], a[i, :][:, 1:]", a="array(n, m)", i="indices(k, below=n)")
    ],
)

MASK_LISTED_AS_INDICES = SourceRule(
    name="mask-listed-as-indices",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A mask is turned into an index array for each of its axes, and it could index by "
    "itself.",
    example=example("return a[np.where(i)]", a="array(n, m)", i="mask(n, m)"),
    pattern=code(
        *(f"a[np.{name}(i)]{store}" for name in ("where", "nonzero") for store in ("", " = v"))
    ).where(
        lambda match: (
            match.is_array("a")
            and is_mask(match, "i")
            and ("v" not in match.bindings or match.module.seen.is_number(match["v"]))
        )
    ),
    pays=lambda match: large("i")(match) and match.ndim("i") > 1,
    replacement=lambda match: variants(
        match,
        [
            "a[i if i.shape == a.shape[: i.ndim] else np.nonzero(i)]"
            + (" = v" if "v" in match.bindings else "")
        ],
        saving=0.6,
    ),
    more_examples=[example("a[np.nonzero(a > 1)] = 0", a="array(n, m)")],
)


def _listed_flat(match: Match) -> Iterator[Rewrite]:
    name, mask = match.names[0], "a" if match.dtype("a") == "|b1" else "a != 0"
    template = f"np.{name}({mask})"
    if match.ndim("a") > 1 and name != "flatnonzero":
        template = f"np.unravel_index(np.flatnonzero({mask}), a.shape)"
        if match.ndim("a") == 2:
            template = f"np.divmod(np.flatnonzero({mask}), a.shape[1])"
        template = f"np.transpose({template})" if name == "argwhere" else template
    if template != match.pattern:
        yield rewritten(match, template, saving=0)


NONZERO_OF_FLAT_MASK = SourceRule(
    name="nonzero-of-flat-mask",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`nonzero` has a fast loop for a flat array of booleans only. "
    "The indices along each axis follow from the flat ones.",
    example=example("return np.nonzero(a)", a="array(n, m)"),
    pattern=code(
        *(f"np.{name}(a)" for name in ("nonzero", "where", "argwhere", "flatnonzero"))
    ).where(lambda match: match.is_array("a") and match.dtype("a")[1] in "biuf"),
    pays=large("a", 8 * LARGE),
    replacement=_listed_flat,
    more_examples=[example("return np.argwhere(a > 2), np.where(a[0, 0])", a="array(n, m, k)")],
)

_LISTINGS = ("np.where(i)[0]", "np.nonzero(i)[0]", "np.flatnonzero(i)")
_COUNTS = [f"len({listed})" for listed in (*_LISTINGS, "np.argwhere(i)", "a[i]")] + [
    f"{listed}.{count}" for listed in (*_LISTINGS, "a[i]") for count in ("size", "shape[0]")
]

COUNT_BY_SELECTING = SourceRule(
    name="count-by-selecting",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Elements or their indices are gathered only to be counted. "
    "`count_nonzero` counts without gathering.",
    example=example("return len(np.where(i)[0])", i="mask(n, m)"),
    pattern=code(*_COUNTS).where(
        lambda match: (
            match.is_array("i")
            and ("a" not in match.bindings or is_mask(match, "i", match.ndim("a") or -1))
        )
    ),
    pays=large("i", LARGE // 4),
    replacement=written_as("int(np.count_nonzero(i))", saving=0.85),
    more_examples=[example("return len(a[a > 1]), np.flatnonzero(a).size", a="array(n)")],
)


def _by_argmax(match: Match) -> Iterator[Rewrite]:
    is_last = match.pattern.endswith(("[-1]", ".max()"))
    found = "len(i) - 1 - i[::-1].argmax()" if is_last else "i.argmax()"
    yield rewritten(match, guarded(found, "i.any()"), saving=0.7)


FIRST_OF_ALL_HITS = SourceRule(
    name="first-of-all-hits",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="The index of every hit is listed, and one is read. "
    "`argmax` of the mask stops at the first.",
    example=example("return np.where(i)[0][0]", i="mask(n)"),
    pattern=code(
        *(
            f"{listed}{pick}"
            for listed in _LISTINGS
            for pick in ("[0]", "[-1]", ".min()", ".max()")
        ),
        "np.argwhere(i)[0][0]",
        "np.argwhere(i)[0, 0]",
    ).where(lambda match: match.is_array("i", 1)),
    conditions=[
        where(
            "`i` is a mask",
            lambda match: is_mask(match, "i"),
            example("return np.where(i)[0][0]", i="array(n)"),
        )
    ],
    pays=large("i"),
    replacement=_by_argmax,
    more_examples=[example("return np.flatnonzero(a > 1)[-1]", a="array(n)")],
)

_ONE_HOT = """
def _one_hot(labels, count, dtype):
    result = np.zeros((*labels.shape, count), dtype)
    np.put_along_axis(result, labels[..., None], 1, axis=-1)
    return result
"""
_IDENTITIES = ("np.eye(n, dtype=dtype)", "np.identity(n, dtype=dtype)")

ROWS_OF_IDENTITY = SourceRule(
    name="rows-of-identity",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A whole identity matrix is made only to pick rows from. "
    "Setting one element in each row of zeros gives the same.",
    example=example("return np.eye(n)[i]", n="n", i="indices(m, below=n)"),
    pattern=code(*(f"{eye}[i]" for eye in _IDENTITIES), dtype="None").where(
        lambda match: is_index(match, "i") and match.result.kind in "biufc"
    ),
    pays=lambda match: result_size(match) >= 64 * size(match, "i"),
    replacement=lambda match: variants(
        match, [f"_one_hot(i, n, {dtype_code(match.result.dtype)})"], helper=_ONE_HOT, saving=0.5
    ),
)

_PLUS_DIAGONAL = """
def _plus_identity(a, scale, n):
    if a.shape != (n, n) or not np.isfinite(scale):
        return a + scale * np.eye(n)
    result = a.copy()
    result.flat[:: n + 1] += scale
    return result
"""


def _on_diagonal(match: Match) -> Iterator[Rewrite]:
    scale = ("-" if " - " in match.pattern else "") + ("s" if "s" in match.bindings else "1")
    yield rewritten(match, f"_plus_identity(a, {scale}, n)", helper=_PLUS_DIAGONAL, saving=0.5)


ADDED_IDENTITY = SourceRule(
    name="added-identity",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A whole identity matrix is made, scaled and added only to change the diagonal.",
    example=example("return a + s * np.eye(len(a))", a="array(n, n)", s="number()"),
    pattern=code(
        *(
            f"a {sign} {scale}np.{eye}(n)"
            for sign in "+-"
            for scale in ("s * ", "")
            for eye in ("eye", "identity")
        )
    ).where(
        lambda match: (
            match.is_array("a", 2)
            and (
                "s" not in match.bindings
                or (match.dtype("s") in ("<f8", "<i8") and not match.ndim("s"))
            )
        )
    ),
    conditions=[dtypes(("f8", "c16"), "a")],
    pays=large("a", 4 * LARGE),
    replacement=_on_diagonal,
    more_examples=[example("return a - np.identity(a.shape[0])", a="array(n, n)")],
)
