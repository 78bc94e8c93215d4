"""`unique` and the set operations, where a cheaper method fits the data."""

import ast
from collections.abc import Iterator

from ndprof.model.calls import arrays_in
from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import kinds
from ndprof.rules.expressions.sizes import LARGE, large, size
from ndprof.rules.expressions.spelling import fits_in_memory
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import guarded, rewritten, variants

_EXTRAS = ("index", "inverse", "counts")
_UNIQUE = code(
    "np.unique(a, return_index=index, return_inverse=inverse, return_counts=counts, axis=axis)",
    axis="None",
    **dict.fromkeys(_EXTRAS, "False"),
).where(
    lambda match: (
        match.is_array("a")
        and all(isinstance(match.literal(name), bool) for name in _EXTRAS)
        and not _is_unordered(match.node)
    )
)


def _is_unordered(call: ast.AST) -> bool:
    return ast.unparse(getattr(call, "func", call)).endswith("unique_values")


def _asked(match: Match) -> list[str]:
    return [name for name in _EXTRAS if match.literal(name)]


def _inverse_rank(match: Match) -> int:
    """Return the rank that this version of NumPy gave the inverse."""
    if not match.literal("inverse"):
        return 1
    results = list(arrays_in([match.module.seen.calls(match.node)[0].result]))
    return len(results[1 + _asked(match).index("inverse")].shape)


def _through(match: Match, name: str, body: str, given: str, **results: str) -> Rewrite:
    """Return the rewrite that calls a new function. `results` has the code for each it can give."""
    asked = _asked(match)
    name += "".join(f"_with_{each}" for each in asked[:1]) + "".join(f"_{e}" for e in asked[1:])
    options = "".join(f", return_{each}=True" for each in asked)
    returned = ", ".join(results[each] for each in ("values", *asked))
    helper = f"def {name}(a):{body.format(options=options)}    return {returned}"
    # Keys and positions take eight bytes each, however narrow the elements are.
    is_widened = body is not _SORTING and int(match.dtype("a")[2:]) < 8
    template = guarded(f"{name}({given})", fits_in_memory("a.size", 8) if is_widened else "")
    return rewritten(match, template, helper=helper, variant=name[1:], saving=0.7)


_SORTING = """
    ordered = np.sort(a, axis=None)
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
"""
_COUNTING = """
    # Counting needs a table as long as the range of the values.
    if not a.size or a.min() < 0 or a.max() > 4 * a.size:
        return np.unique(a{options})
    keys = a.astype(np.intp, copy=False)
    counts = np.bincount(keys.ravel())
    present = np.flatnonzero(counts)
"""
_FIRST_PLACES = """\
    first = np.full(len(counts), a.size)
    np.minimum.at(first, keys.ravel(), np.arange(a.size))
"""


def _of_integers(match: Match) -> Iterator[Rewrite]:
    if not _asked(match):
        yield _through(match, "_unique_by_sorting", _SORTING, "a", values="ordered[is_first]")
    yield _through(
        match,
        "_unique_by_counting",
        _COUNTING + (_FIRST_PLACES if match.literal("index") else ""),
        "a.ravel()" if match.literal("inverse") and _inverse_rank(match) < match.ndim("a") else "a",
        values="present.astype(a.dtype)",
        index="first[present]",
        inverse="(np.cumsum(counts > 0) - 1)[keys]",
        counts="counts[present]",
    )


UNIQUE_OF_INTEGERS = SourceRule(
    name="unique-of-integers",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`unique` hashes integers, or sorts their indices. "
    "A plain sort is quicker, and so is counting them if they are small.",
    example=example("return np.unique(a)", a="array(n, m, dtype='i8')"),
    pattern=_UNIQUE.where(lambda match: match.literal("axis") is None),
    conditions=[kinds("biu", "a")],
    pays=large("a"),
    replacement=_of_integers,
    more_examples=[
        example("return np.unique(a, True, True, True)", a="array(n, m, dtype='u1')"),
        example("return np.unique(a, return_counts=True)", a="array(9 * n, dtype='i4')"),
    ],
)

_BY_COLUMNS = """
    if not a.size or (a != a).any():
        return np.unique(a, axis=0{options})
    order = np.lexsort(a.T[::-1])
    ordered = a.take(order, axis=0)
    is_first = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
"""
_BY_KEYS = """
    # Each row becomes one integer, if the ranges of the columns fit into one.
    limits = [(int(column.min()), int(column.max())) for column in a.T] if a.size else []
    if not limits or sum((high - low).bit_length() for low, high in limits) > 62:
        return np.unique(a, axis=0{options})
    keys = np.zeros(len(a), np.int64)
    for column, (low, high) in zip(a.T, limits):
        keys *= high - low + 1
        keys += column.astype(np.int64) - low
    order = np.argsort(keys{stable})
    ordered = keys[order]
    is_first = np.append(True, ordered[1:] != ordered[:-1])
"""
_INVERSE = """\
    inverse = np.empty(len(a), np.intp)
    inverse[order] = np.cumsum(is_first) - 1
"""


def _of_rows(match: Match) -> Iterator[Rewrite]:
    bodies = {"_unique_rows": _BY_COLUMNS}
    if match.dtype("a")[1] != "f" and match.dtype("a") != "<u8":
        stable = ', kind="stable"' if match.literal("index") else ""
        bodies = {"_unique_integer_rows": _BY_KEYS.replace("{stable}", stable), **bodies}
    for name, body in bodies.items():
        yield _through(
            match,
            name,
            body + (_INVERSE if match.literal("inverse") else ""),
            "a",
            values="a[order[is_first]]",
            index="order[is_first]",
            inverse="inverse",
            counts="np.diff(np.flatnonzero(is_first), append=len(a))",
        )


UNIQUE_ROWS = SourceRule(
    name="unique-rows",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="With `axis`, `unique` sorts the rows as records, by a slow general comparison. "
    "Sorting by the columns, or by one integer made of them, gives the same.",
    example=example("return np.unique(a, axis=0)", a="array(n, 2, dtype='i8')"),
    pattern=_UNIQUE.where(
        lambda match: (
            match.literal("axis") == 0
            and match.ndim("a") == 2
            and match.dtype("a")[1] in "biuf"
            and _inverse_rank(match) == 1
        )
    ),
    pays=large("a", LARGE // 4),
    replacement=_of_rows,
    more_examples=[
        example("return np.unique(a, True, True, True, axis=0)", a="array(9 * n, 2, dtype='i2')"),
        example("return np.unique(a, axis=0, return_inverse=True)", a="array(9 * n, 2)"),
    ],
)

_DISTINCT = f"def _unique_by_sorting(a):{_SORTING}    return ordered[is_first]"
_CONTAINED = """
def _isin_by_search(a, b):
    table = np.sort(b, axis=None)
    if not table.size:
        return np.zeros(a.shape, bool)
    return table.take(table.searchsorted(a), mode="clip") == a
"""


def _by_sorting(match: Match) -> Iterator[Rewrite]:
    name = match.names[0]
    if name == "isin":
        template = guarded("_isin_by_search(a, b)", fits_in_memory("a.size", 16))
        yield rewritten(match, template, helper=_CONTAINED, saving=0)
        return
    template = f"np.{name}(_unique_by_sorting(a), _unique_by_sorting(b), assume_unique=True)"
    if name == "union1d":
        template = "_unique_by_sorting(np.concatenate((a, b), axis=None))"
    yield from variants(match, [template], helper=_DISTINCT, saving=0)


SET_OPERATION_BY_SORTING = SourceRule(
    name="set-operation-by-sorting",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="The set operations call `unique`, whose hash table can lose to a plain sort.",
    example=example(
        "return np.intersect1d(a, b)", a="array(n, dtype='i8')", b="array(m, dtype='i8')"
    ),
    pattern=code(
        *(
            f"np.{name}(a, b)"
            for name in ("intersect1d", "isin", "setdiff1d", "setxor1d", "union1d")
        )
    ).where(
        lambda match: (
            match.is_array("a")
            and match.is_array("b")
            and match.dtype("a") == match.dtype("b")
            and match.dtype("a")[1] in ("iuf" if match.names[0] == "isin" else "iu")
        )
    ),
    pays=lambda match: size(match, "a") + size(match, "b") >= LARGE,
    replacement=_by_sorting,
    more_examples=[
        example(
            "return np.union1d(a, a[::2]), np.setdiff1d(a, a[:2])", a="array(n, m, dtype='i4')"
        ),
        example("return np.isin(a, b)", a="array(n, k)", b="array(m)"),
    ],
)
