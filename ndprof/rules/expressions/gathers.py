"""Ways to select elements that miss NumPy's fast loops, or that select more than is used."""

import ast
import math
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.ops.layout import is_packed
from ndprof.rules.conditions import where
from ndprof.rules.expressions.sizes import LARGE, is_c_ordered, large, result_size, size
from ndprof.rules.expressions.spelling import at_axis, axes_of, fits_in_memory, length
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
    return (
        is_many and match.ndim("a") + match.ndim("i") > 2 and run <= 64 and is_c_ordered(match, "a")
    )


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
    traps=[
        example(
            "return pick(a, i), pick([1, 2], 0)",
            "def pick(a, i):\n    return a[i]",
            a="array(n, 3)",
            i="indices(m, below=n)",
        ),
        example(
            "for b, j in [(a, i), ([1, 2], 0)]:\n    a += np.sign(j).sum() + np.sum(b[j])",
            a="array(n, 3)",
            i="indices(m, below=n)",
        ),
    ],
    more_examples=[
        example("return a[:, i], a[..., i]", a="array(n, m, m)", i="indices(2, k, below=m)")
    ],
)


#: A negative `i` counts from the end either way. The positions take eight bytes each, twice over.
_TAKE_PAIRS = f'''
def _take_pairs(a, i, j):
    """Return a[..., i, j], through positions in the flat array."""
    *stack, height, width = a.shape
    is_small = {fits_in_memory("np.broadcast_arrays(i, j)[0].size", 16)}
    if is_small and a.flags.c_contiguous and j.size and j.min() >= 0 and j.max() < width:
        return a.reshape(*stack, height * width).take(i.astype(np.intp) * width + j, axis=-1)
    return a[..., i, j]
'''
#: Each way to put two indices on the last axes, and the ranks for which it does that.
_PAIRS = {"a[i, j]": range(2, 3), "a[:, i, j]": range(3, 4), "a[..., i, j]": range(2, 65)}


def _is_pair(match: Match) -> bool:
    are_arrays = all(map(match.is_array, "aij"))
    return are_arrays and match.ndim("a") in _PAIRS[match.pattern]


TAKE_FOR_PAIRS = SourceRule(
    name="take-for-pairs",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Two index arrays go through a general iterator for each element that they pick. "
    "Combined into positions in the flat array, they can be given to `take`.",
    example=example(
        "return a[i, j]", a="array(n, m)", i="indices(k, below=n)", j="indices(k, below=m)"
    ),
    pattern=code(*_PAIRS).where(_is_pair),
    conditions=[
        where(
            "both hold integers",
            lambda match: is_index(match, "i") and is_index(match, "j"),
            example("return a[i, i]", a="array(n, n)", i="mask(n)"),
        )
    ],
    pays=lambda match: result_size(match) >= LARGE and is_c_ordered(match, "a"),
    replacement=written_as("_take_pairs(a, i, j)", helper=_TAKE_PAIRS, saving=0),
    more_examples=[
        example(
            "return a[:, i[:, None], j]",
            a="array(2, n, m)",
            i="indices(k, below=n)",
            j="indices(3, below=m)",
        )
    ],
    traps=[
        example("return a[-i, -i]", a="array(n, n)", i="indices(k, below=n)"),
        example("return a[i, i]", a="array(199, 199)", i="np.array([98, 3], 'i1')"),
    ],
)


def _compressed(match: Match) -> Iterator[Rewrite]:
    axis, ndim = _AXES[match.pattern], match.ndim("i")
    # `compress` lists the positions, at eight bytes each.
    is_narrow = match.ndim("a") == ndim and any(each.itemsize < 4 for each in match.arrays("a"))
    room = fits_in_memory("a.size", 8) if is_narrow else ""
    if ndim == 1:
        template = f"a.compress(i, axis={axis})" if match.ndim("a") > 1 else "a.compress(i)"
        yield rewritten(match, guarded(template, room), saving=0)
    elif match.pattern == "a[i]":
        rest = ", ".join(length("a", each) for each in range(ndim, match.ndim("a")))
        rows = f"a.reshape(i.size, {rest}).compress(i.ravel(), axis=0)"
        yield rewritten(match, guarded(rows if rest else "a.compress(i.ravel())", room), saving=0)


COMPRESS_FOR_MASK = SourceRule(
    name="compress-for-mask",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Indexing with a mask is slow where true and false alternate often. `compress` "
    "selects the same elements at a steady speed.",
    example=example("return a[i]", a="array(n, 3)", i="mask(n)"),
    pattern=code(*_AXES).where(lambda match: _is_gather(match) and is_mask(match, "i")),
    pays=lambda match: large("i")(match) and is_c_ordered(match, "a"),
    replacement=_compressed,
    more_examples=[example("return a[i], a[a > 1]", a="array(n, m, 3)", i="mask(n, m)")],
)


def _by_indexing(match: Match) -> Iterator[Rewrite]:
    axes = axes_of(match.literal("axis"), match.ndim("a"))
    if len(axes) == 1:
        picked = f"a{at_axis(axes[0], 'i')}"
        in_order = f"np.ascontiguousarray({picked})" if match.result.ndim > 1 else picked
        yield rewritten(match, in_order, saving=0.7)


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
        "n": (":n", "0 <= n <= {}"),
        "m, n": ("m:n", "0 <= m <= n <= {}"),
        "m, n, k": ("m:n:k", "0 <= m <= n <= {} and k > 0"),
    }.items()
}
_RUN_GATHERS = {
    f"a[{rows}{run}]": guarded(f"a[{rows}{part}].copy()", test.format(length("a", axis)))
    for run, (part, test) in _RUNS.items()
    for rows, axis in {"": 0, ":, ": 1, "..., ": -1}.items()
}

RANGE_AS_INDEX = SourceRule(
    name="range-as-index",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Consecutive indices are listed with `arange`, and its elements are fetched one by"
    " one. A slice copies them in one piece.",
    example=example("return a[np.arange(1, n)]", a="array(n)", n="n"),
    pattern=code(*_RUN_GATHERS).where(
        lambda match: (
            match.is_array("a")
            and all(is_integer(match, name) for name in "mnk" if name in match.bindings)
        )
    ),
    pays=lambda match: result_size(match) >= LARGE,
    replacement=written_by(_RUN_GATHERS, saving=0.7),
    more_examples=[
        example("return a[:, range(0, m, 2)], a[range(len(a))]", a="array(n, m)", m="m")
    ],
    traps=[
        example(
            "try:\n    return a[np.arange(m)]\nexcept IndexError:\n    return None",
            a="array(n)",
            m="m",
        ),
    ],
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
    explanation="A mask is turned into index arrays, only to index with them. Index with the mask "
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
