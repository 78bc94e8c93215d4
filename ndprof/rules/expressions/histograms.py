"""Searches among edges that are evenly spaced, where a division finds the bin."""

from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.expressions.sizes import LARGE, large
from ndprof.rules.patterns import Match, code, operation
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import calling, guarded, rewritten, written_as
from ndprof.source.aliases import origins


def _may_be_even(match: Match) -> bool:
    """Whether `linspace` or `arange` made the edges, as far as the source shows their maker."""
    makers = [(o.module, o.node) for o in origins(match.module, match["edges"]) if o.is_new]
    names = {getattr(m and node and operation(m, node), "name", "") for m, node in makers}
    return not names & {
        "logspace",
        "geomspace",
        "sort",
        "cumsum",
        "quantile",
        "percentile",
        "unique",
    }


def _searches_many(match: Match) -> bool:
    return large("x", 4 * LARGE)(match) and _may_be_even(match)


_EVEN_HISTOGRAM = """
def _even_histogram(x, edges, **options):
    # Given a number of bins, `histogram` computes each value's bin, and does not sort the values.
    is_rising = len(edges) > 1 and np.isfinite(edges).all() and np.all(edges[:-1] < edges[1:])
    is_even = is_rising and np.array_equal(edges, np.linspace(edges[0], edges[-1], len(edges)))
    if is_even and ("weights" not in options or np.isfinite(options["weights"]).all()):
        return np.histogram(x, len(edges) - 1, (edges[0], edges[-1]), **options)[0], edges
    return np.histogram(x, edges, **options)
"""
_WITHIN_EDGES = """
def _histogram_within_edges(x, edges, **options):
    # `histogram` sorts every value, even those that no bin takes.
    x = x.ravel()
    if len(edges) > 1 and np.all(edges[:-1] <= edges[1:]):
        x = x.compress((x >= edges[0]) & (x <= edges[-1]))
    return np.histogram(x, edges, **options)
"""


def _by_count(match: Match) -> Iterator[Rewrite]:
    given = [name for name in ("weights", "density") if match.literal(name) is not None]
    options = "".join(f", {name}={name}" for name in given)
    # Which is quicker depends on the share of the values that lie between the edges.
    yield calling(match, _EVEN_HISTOGRAM, f"x, edges{options}", saving=0)
    if "weights" not in given:
        yield calling(match, _WITHIN_EDGES, f"x, edges{options}", saving=0)


HISTOGRAM_WITH_EVEN_EDGES = SourceRule(
    name="histogram-with-even-edges",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Given edges, `histogram` sorts the values, even if the edges are evenly spaced. "
    "Given the number of bins and their range, it computes each value's bin directly. Values "
    "outside the edges need no sorting either.",
    example=example(
        "return np.histogram(x, bins=edges)", x="array(n, m)", edges="np.linspace(0, 2, k + 2)"
    ),
    pattern=code(
        "np.histogram(x, bins=edges, weights=weights, density=density)",
        weights="None",
        density="None",
    ).where(
        lambda match: (
            match.is_array("x")
            and match.is_array("edges", 1)
            and match.dtype("edges") == "<f8"
            and match.dtype("x") in ("<f8", "<i8", "<i4")
            and (match.literal("weights") is None or match.dtype("weights") == "<f8")
        )
    ),
    pays=_searches_many,
    replacement=_by_count,
    more_examples=[
        example("return np.histogram(x, np.sort(e), density=True)", x="array(n)", e="array(k)"),
        example("return np.histogram(x, np.arange(4.0), weights=w)", x="array(n)", w="array(n)"),
    ],
)

_EVEN_SEARCH = """
def _search_even_edges(edges, x, side):
    # A division guesses each bin. Where a guess is wrong, as next to an edge, a search corrects it.
    with np.errstate(all="ignore"):
        guess = (x - float(edges[0])) * ((len(edges) - 1) / np.float64(edges[-1] - edges[0])) + 1
    found = np.fmin(np.maximum(guess, 0), len(edges)).astype(np.intp)
    limits = np.concatenate(([-np.inf], edges, [np.inf]))
    low, high = limits.take(found), limits[1:].take(found)
    is_wrong = ~((low < x) & (x <= high) if side == "left" else (low <= x) & (x < high))
    found[is_wrong] = np.searchsorted(edges, x[is_wrong], side)
    return found
"""


def _by_division(match: Match) -> Iterator[Rewrite]:
    side = match.literal("side")
    if match.names[0] == "digitize":
        side = "left" if match.literal("right") else "right"
    is_rising = "len(edges) > 1 and np.all(edges[:-1] < edges[1:])"
    has_room = "x.size <= 2**24"  # for its temporaries, in the memory that a patch may add
    template = guarded(f'_search_even_edges(edges, x, "{side}")', has_room, is_rising)
    yield rewritten(match, template, helper=_EVEN_SEARCH, saving=0.5)


SEARCH_AMONG_EVEN_EDGES = SourceRule(
    name="search-among-even-edges",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Each value is searched for among edges that are evenly spaced. "
    "A division finds its bin at once.",
    example=example(
        "return np.digitize(x, edges)", x="array(n, m)", edges="np.linspace(0, 2, k + 2)"
    ),
    pattern=code(
        "np.digitize(x, edges, right=right)",
        "np.searchsorted(edges, x, side=side)",
        right="False",
        side="'left'",
    ).where(
        lambda match: (
            match.is_array("x")
            and match.is_array("edges", 1)
            and {match.dtype("x"), match.dtype("edges")} <= {"<f4", "<f8"}
            and isinstance(match.literal("right"), bool)
            and match.literal("side") in ("left", "right")
        )
    ),
    pays=_searches_many,
    replacement=_by_division,
    more_examples=[
        example(
            "return np.sort(e).searchsorted(x), np.digitize(x, [2, 1] * e[:1])",
            x="array(n)",
            e="array(k)",
        ),
    ],
)

_EVEN_GRID = """
def _even_histogram2d(x, y, bins, limits):
    # `histogram2d` searches the edges for each value, where a division can guess the bin.
    ends = [np.array([each.min(), each.max()]) if each.size else each for each in (x, y)]
    counts, *edges = np.histogram2d(*ends, bins, limits)
    cells = 0
    for values, edge in zip((x, y), edges):
        with np.errstate(all="ignore"):
            guess = (values - edge[0]) * ((len(edge) - 1) / (edge[-1] - edge[0])) + 1
        found = np.fmin(np.maximum(guess, 0), len(edge)).astype(np.intp)
        bounds = np.concatenate(([-np.inf], edge, [np.inf]))
        is_wrong = ~((bounds.take(found) < values) & (values < bounds[1:].take(found)))
        rest = values[is_wrong]
        found[is_wrong] = np.searchsorted(edge, rest, "right") - (rest == edge[-1])
        cells = cells * (len(edge) + 1) + found
    height, width = (len(edge) + 1 for edge in edges)
    counts[:] = np.bincount(cells, minlength=height * width).reshape(height, width)[1:-1, 1:-1]
    return counts, *edges
"""

HISTOGRAM_ON_EVEN_GRID = SourceRule(
    name="histogram-on-even-grid",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`histogram2d` searches the edges for each value, even if they are evenly spaced. "
    "A division finds the cell at once, and `bincount` counts them.",
    example=example("return np.histogram2d(x, y, 4)", x="array(n)", y="array(n)"),
    pattern=code("np.histogram2d(x, y, bins=bins, range=limits)", bins="10", limits="None").where(
        lambda match: all(match.is_array(name, 1) and match.dtype(name) == "<f8" for name in "xy")
    ),
    pays=large("x", 4 * LARGE),
    replacement=written_as("_even_histogram2d(x, y, bins, limits)", helper=_EVEN_GRID, saving=0.5),
    more_examples=[
        example("return np.histogram2d(x, y, (2, 3), [(0, 2), (1, 3)])", x="array(n)", y="array(n)")
    ],
)

_OF_COUNTS = """
def _histogram_of_small_integers(x, bins, limits):
    counts = np.zeros(256**x.itemsize, np.intp)
    for part in np.array_split(x.ravel(), x.size // 2**20 + 1):  # bincount widens what it is given
        counts += np.bincount(part, minlength=len(counts))
    present = np.flatnonzero(counts)
    return np.histogram(present.astype(x.dtype), bins, limits, weights=counts[present])
"""

HISTOGRAM_OF_SMALL_INTEGERS = SourceRule(
    name="histogram-of-small-integers",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`histogram` finds the bin of every element, although 8 or 16 bits hold few "
    "distinct values. `bincount` counts those, and only they need a bin.",
    example=example("return np.histogram(x, 256, (0, 256))", x="array(n, m, dtype='u1')"),
    pattern=code("np.histogram(x, bins=bins, range=limits)", bins="10", limits="None").where(
        lambda match: (
            match.is_array("x")
            and match.dtype("x") in ("|u1", "<u2")
            and match.dtype("bins")[1:2] in ("i", "f")
        )
    ),
    pays=large("x", 16 * LARGE),
    replacement=written_as(
        "_histogram_of_small_integers(x, bins, limits)", helper=_OF_COUNTS, saving=0.6
    ),
    more_examples=[
        example("return np.histogram(x, np.arange(5)), np.histogram(x)", x="array(n, dtype='u2')")
    ],
)
