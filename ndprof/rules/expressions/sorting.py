"""Sorts that order more than is needed, and searches that miss the cache or cast their table."""

from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.expressions.gathers import is_integer
from ndprof.rules.expressions.sizes import LARGE, large, result_size, size
from ndprof.rules.expressions.spelling import fits_in_memory
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.templates import guarded, rewritten, variants, written_as

#: For each index into a sorted axis: the end that holds it, how far that goes, and what is left.
_ENDS = {
    "[{0}:k]": ("start", "k", ""),
    "[{0}j:k]": ("start", "k", "[{0}j:]"),
    "[{0}k:]": ("end", "k", ""),
    "[{0}::-1][{0}:k]": ("end", "-k", "[{0}::-1]"),
    "[{0}0]": ("start", "1", "[{0}0]"),
    "[{0}-1]": ("end", "-1", "[{0}0]"),
}
_PARTS = {
    f"np.{name}(a, axis=axis, kind=kind){key.format(rows)}": (end, count, rest.format(rows), rows)
    for name in ("sort", "argsort")
    for key, (end, count, rest) in _ENDS.items()
    for rows in ("", ":, ", "..., ")
}
#: For each end: when a partition helps, the part that it keeps, and that part with one item more.
_CUTS = {
    "start": {"test": "0 < k < a.shape[-1]", "part": ":k", "pivot": "k", "wider": ": k + 1"},
    "end": {"test": "0 < -k < a.shape[-1]", "part": "k:", "pivot": "k - 1", "wider": "k - 1 :"},
}
_HELPERS = {
    "sort": """
def _{end}_of_sort(a, k, **options):
    k = {whole} if k is None else int(k)
    chosen = np.partition(a, k)[..., {part}] if {test} else a
    return np.sort(chosen, **options)[..., {part}]
""",
    "argsort": """
def _{end}_of_argsort(a, k, **options):
    k = {whole} if k is None else int(k)
    if {test}:
        chosen = np.argpartition(a, {pivot})[..., {wider}]
        chosen = np.take_along_axis(chosen, np.take_along_axis(a, chosen, -1).argsort(), -1)
        values = np.take_along_axis(a, chosen, -1)
        if (values[..., :-1] < values[..., 1:]).all():  # only the full sort can order ties
            return chosen[..., {part}]
    return np.argsort(a, **options)[..., {part}]
""",
}


def _cuts_sorted_axis(match: Match) -> bool:
    rows, ndim = _PARTS[match.pattern][3], match.ndim("a")
    is_last = match.literal("axis") in (-1, ndim - 1)
    is_cut = {"": ndim == 1, ":, ": ndim == 2}.get(rows, ndim > 1)
    start = match.literal("j") if "j" in match.bindings else 0
    is_numeric = match.is_array("a") and match.dtype("a")[1] in "iuf"
    is_bounded = "k" not in match.bindings or match.literal("k") is not None
    is_from_start = isinstance(start, int) and start >= 0
    return is_last and is_cut and is_numeric and is_bounded and is_from_start


def _by_partition(match: Match) -> Iterator[Rewrite]:
    (end, count, rest, _), name = _PARTS[match.pattern], match.names[-1]
    kind = "" if match.literal("kind") is None else ", kind=kind"
    is_negated = count == "-k"
    # One of NumPy's unsigned integers would wrap around.
    count = "-int(k)" if is_negated and match.literal("k") is NotImplemented else count
    template = guarded(
        f"_{end}_of_{name}(a, {count}{kind}){rest}", "k and k > 0" if is_negated else ""
    )
    whole = "a.shape[-1]" if end == "start" else "0"
    helper = _HELPERS[name].format(end=end, whole=whole, **_CUTS[end])
    yield rewritten(match, template, helper=helper, saving=0.6)


SORT_FOR_FEW = SourceRule(
    name="sort-for-few",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Everything is sorted, and only the smallest or the largest few are used. "
    "A partition finds those in one pass, and only they need sorting.",
    example=example("return np.argsort(a)[:k]", a="array(2 * n)", k="k"),
    pattern=code(*_PARTS, axis="-1", kind="None").where(_cuts_sorted_axis),
    pays=lambda match: (
        size(match, "a") >= max(LARGE, 8 * result_size(match)) and match.shape("a")[-1] >= 64
    ),
    replacement=_by_partition,
    more_examples=[
        example(
            "return np.sort(a)[-k:], np.sort(a)[0], a.argsort()[::-1][:k]", a="array(2 * n)", k="k"
        ),
        example(
            "i = np.argsort(a, axis=1, kind='stable')\nreturn i[:, 1:3], np.sort(a)[..., -1]",
            a="array(n, 2 * m)",
        ),
    ],
    traps=[
        example(
            "return a.argsort()[:k], np.sort(a)[k:], a.argsort()[::-1][:k]",
            a="array(300)",
            k="k if n == 5 else None",
        ),
        example(
            "return a.argsort()[::-1][:k], np.argsort(a)[:most], np.sort(a)[-most:]",
            a="array(300)",
            k="np.uint8(k)",
            most="np.uint8(255)",
        ),
    ],
)


SORT_FOR_ONE = SourceRule(
    name="sort-for-one",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Everything is sorted to read one position. `partition` finds that value without "
    "sorting the rest.",
    example=example("return np.sort(a)[len(a) // 2]", a="array(n)"),
    pattern=code("np.sort(a)[k]").where(
        lambda match: (
            match.is_array("a", 1)
            and match.dtype("a")[1] in "iuf"
            and is_integer(match, "k")
            and match.literal("k") not in (0, -1)
        )
    ),
    pays=large("a"),
    replacement=written_as(guarded("np.partition(a, k)[k]", "-len(a) <= k < len(a)"), saving=0.5),
)


def _is_narrow(match: Match) -> bool:
    return match.dtype("a")[1:] in ("i1", "u1", "i2", "u2")


SORT_KIND = SourceRule(
    name="sort-kind",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Equal numbers cannot be told apart, so every kind of sort gives the same. "
    "The default uses SIMD, and for integers of up to 16 bits the stable one is a radix sort.",
    example=example("return np.sort(a, kind='stable')", a="array(n, m)"),
    pattern=code("np.sort(a, axis=axis, kind=kind)", axis="-1", kind="None").where(
        lambda match: (
            match.is_array("a")
            and match.dtype("a")[1] in "iuf"
            and (match.literal("kind") in ("stable", "mergesort")) != _is_narrow(match)
        )
    ),
    pays=large("a"),
    replacement=lambda match: variants(
        match,
        ['np.sort(a, axis=axis, kind="stable")' if _is_narrow(match) else "np.sort(a, axis=axis)"],
        saving=0,
    ),
)

_BY_FIELDS = """
def _sort_by_fields(records, order):
    first = [order] if isinstance(order, str) else list(order or ())
    names = first + [name for name in records.dtype.names if name not in first]
    return records.take(np.lexsort([records[name] for name in reversed(names)]))
"""

SORT_OF_RECORDS = SourceRule(
    name="sort-of-records",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Records are compared by a slow general routine. "
    "`lexsort` of their fields gives the same order.",
    example=example(
        "return np.sort(a, order='f1')", a="np.rec.fromarrays(array(2, n)).view(np.ndarray)"
    ),
    pattern=code("np.sort(a, order=order)", order="None").where(
        lambda match: (
            match.is_array("a", 1)
            and all(
                array.fields
                and all(dtype[1] in "biufSU" and dtype != "<f2" for dtype, _ in array.fields)
                for array in match.arrays("a")
            )
        )
    ),
    pays=large("a"),
    replacement=written_as(
        guarded("_sort_by_fields(a, order)", fits_in_memory("a.size", 16)),
        helper=_BY_FIELDS,
        saving=0.6,
    ),
)

_SEARCH = code("np.searchsorted(a, v, side=side)", side="'left'").where(
    lambda match: (
        match.is_array("a", 1) and {match.dtype("a")[1], match.dtype("v")[1:2]} <= {*"iuf"}
    )
)
_IN_ORDER = """
def _search_in_order(table, keys, side):
    if not (table[:-1] <= table[1:]).all():  # then the order of the keys matters
        return table.searchsorted(keys, side)
    order = keys.argsort()
    found = np.empty_like(order)
    found[order] = table.searchsorted(keys[order], side)
    return found
"""
#: A table with so many items does not stay in the cache.
_UNCACHED = 50_000

SEARCH_IN_RANDOM_ORDER = SourceRule(
    name="search-in-random-order",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Searching a large array for values in random order misses the cache at every "
    "step. If the values are sorted first, each search finds in the cache what the last one read.",
    example=example("return np.searchsorted(a, v)", a="np.sort(array(n))", v="array(m)"),
    pattern=_SEARCH.where(lambda match: match.is_array("v", 1)),
    pays=lambda match: min(size(match, "a"), size(match, "v")) >= _UNCACHED,
    replacement=written_as("_search_in_order(a, v, side)", helper=_IN_ORDER, saving=0),
    traps=[example("return np.searchsorted(a, v)", a="array(n)", v="array(m)")],
)

_NARROW_KEYS = """
def _search_without_cast(table, keys, side):
    with np.errstate(all="ignore"):
        narrow = np.asarray(keys).astype(table.dtype)
    return table.searchsorted(narrow if np.all(narrow == np.asarray(keys)) else keys, side)
"""

SEARCH_CASTS_TABLE = SourceRule(
    name="search-casts-table",
    cause=PenaltyCause.HIDDEN_CAST,
    explanation="`searchsorted` is given values of a wider dtype than the sorted array, so every "
    "call first casts that whole array. Cast the values instead, if that loses nothing.",
    example=example("return a.searchsorted(v)", a="np.sort(array(n, dtype='i4'))", v="number(int)"),
    pattern=_SEARCH.where(
        lambda match: (
            match.dtype("v") in ("<i8", "<f8")
            and match.dtype("a")[2:] != "8"
            and (match.dtype("a")[1] == "f") == (match.dtype("v") == "<f8")
        )
    ),
    pays=lambda match: size(match, "a") >= 8 * max(LARGE, size(match, "v")),
    replacement=written_as("_search_without_cast(a, v, side)", helper=_NARROW_KEYS, saving=0.9),
)

_ORDER = code("np.argsort(a, axis=axis, kind=kind)", axis="-1", kind="None").where(
    lambda match: match.is_array("a") and match.literal("axis") in (-1, match.ndim("a") - 1)
)


def _is_permutation(match: Match) -> bool:
    return any(_ORDER(Site(match.module, match.behind("order")[0])))


_RANKS = """
def _inverse_permutation(order):
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.arange(order.shape[-1]), -1)
    return ranks
"""

RANKS_BY_SORTING_TWICE = SourceRule(
    name="ranks-by-sorting-twice",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="The second `argsort` only inverts a permutation. One indexed assignment does that"
    " without sorting.",
    example=example("return np.argsort(np.argsort(a))", a="array(n)"),
    pattern=code("np.argsort(order, axis=axis)", axis="-1").where(
        lambda match: (
            match.literal("axis") in (-1, match.ndim("order") - 1) and _is_permutation(match)
        )
    ),
    pays=large("order"),
    replacement=written_as(
        "_inverse_permutation(order)", helper=_RANKS, saving=0.6, benchmark=None
    ),
    more_examples=[example("i = a.argsort(axis=1)\nreturn i.argsort(1)", a="array(n, m)")],
    traps=[example("return a.argsort(axis=0).argsort()", a="array(n, m)")],
)
