"""Distances between all pairs of points, which need not write out every difference."""

from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import dtypes
from ndprof.rules.expressions.libraries import uses_scipy
from ndprof.rules.expressions.sizes import LARGE, result_size, size
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import guarded, name_of, rewritten, variants

_DIFFERENCES = [
    difference
    for first in ("a[:, None]", "a[:, None, :]")
    for second in ("b[None]", "b[None, :]", "b[None, :, :]", "b[None, ...]", "b")
    for difference in (f"{first} - {second}", f"{second} - {first}")
]
#: Each way to measure the differences, and its name in SciPy.
_METRICS = {
    form.format(difference): metric
    for form, metric in {
        "np.linalg.norm({}, axis=axis)": "euclidean",
        "np.sum(({}) ** 2, axis=axis)": "sqeuclidean",
        "np.sum(np.square({}), axis=axis)": "sqeuclidean",
        "np.sum(abs({}), axis=axis)": "cityblock",
    }.items()
    for difference in _DIFFERENCES
}
_BY_COORDINATE = """
def _{name}_distances(a, b):
    total = np.zeros((len(a), len(b)), a.dtype)
    step = np.empty_like(total)
    for own, other in zip(a.T.copy(), b.T.copy()):
        np.subtract(own[:, None], other, out=step)
        total += np.{ufunc}(step, out=step)
    return total
"""
_BY_PRODUCT = """
def _squared_distances_by_product(a, b):
    total = a @ (-2 * b.T)
    total += np.einsum("ij,ij->i", a, a)[:, None]
    total += np.einsum("ij,ij->i", b, b)
    return np.maximum(total, 0, out=total)
"""
_NO_CANCELLATION = "the points are finite, and their distances are not tiny beside their lengths"


def _without_differences(match: Match) -> Iterator[Rewrite]:
    metric, test = _METRICS[match.pattern], "a.shape[1] == b.shape[1]"
    name, ufunc = ("city_block", "abs") if metric == "cityblock" else ("squared", "square")
    helpers = {_BY_COORDINATE.format(name=name, ufunc=ufunc): ""}
    helpers |= {} if metric == "cityblock" else {_BY_PRODUCT: _NO_CANCELLATION}
    if uses_scipy(match) and match.result.dtype == "<f8":
        call = f'scipy.spatial.distance.cdist(a, b, "{metric}")'
        yield rewritten(match, guarded(call, test), saving=0.85, variant="cdist")
    for helper, assumption in helpers.items():
        call = f"{name_of(helper)}(a, b)"
        template = guarded(f"np.sqrt({call})" if metric == "euclidean" else call, test)
        details = {"assumption": assumption, "variant": name_of(helper)[1:]}
        yield rewritten(match, template, helper=helper, saving=0.6, **details)


PAIRWISE_DISTANCES = SourceRule(
    name="pairwise-distances",
    cause=PenaltyCause.TEMPORARIES,
    explanation="Every difference of two points is written out, only to be summed. SciPy's "
    "`cdist`, one pass for each coordinate, or a matrix product gives the distances without that "
    "array.",
    example=example(
        "return np.linalg.norm(a[:, None] - b[None], axis=-1)", a="array(n, k)", b="array(m, k)"
    ),
    pattern=code(*_METRICS).where(
        lambda match: (
            match.is_array("a", 2)
            and match.is_array("b", 2)
            and match.literal("axis") in (2, -1)
            and match.dtype("a") == match.dtype("b")
        )
    ),
    conditions=[dtypes(("f4", "f8"), "a", "b")],
    pays=lambda match: result_size(match) >= LARGE,
    replacement=_without_differences,
    reorders=True,
    more_examples=[
        example("d = a - a[:, np.newaxis]\nreturn (d**2).sum(2)", "import scipy", a="array(n, k)"),
        example("return abs(a[:, None, :] - b).sum(-1)", a="array(n, k)", b="array(m, k)"),
    ],
)

_CDIST = "scipy.spatial.distance.cdist(a, b)"
#: In more dimensions, a tree visits most of the points anyway.
_FEW_DIMENSIONS = 8


def _by_tree(match: Match) -> Iterator[Rewrite]:
    points, queries = "ab" if match.literal("axis") == 0 else "ba"
    is_index = match.names[0] == "argmin"
    nearest = f"scipy.spatial.KDTree({points}).query({queries})[{int(is_index)}]"
    test = "a.size and b.size and np.isfinite(a).all() and np.isfinite(b).all()"
    assumption = "no point has two nearest neighbours" if is_index else ""
    yield from variants(match, [guarded(nearest, test)], saving=0.8, assumption=assumption)


NEAREST_OF_ALL_DISTANCES = SourceRule(
    name="nearest-of-all-distances",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="All distances are computed, and only the smallest for each point is used. "
    "In few dimensions, a k-d tree finds it without the others.",
    example=example(
        "return cdist(a, b).min(axis=1)",
        "from scipy.spatial.distance import cdist",
        a="array(n, 3)",
        b="array(m, 3)",
    ),
    pattern=code(f"np.min({_CDIST}, axis=axis)", f"np.argmin({_CDIST}, axis=axis)").where(
        lambda match: (
            all(match.is_array(name, 2) and match.dtype(name) == "<f8" for name in "ab")
            and match.literal("axis") in (0, 1, -1)
        )
    ),
    pays=lambda match: (
        match.shape("a")[1] <= _FEW_DIMENSIONS and min(size(match, "a"), size(match, "b")) >= LARGE
    ),
    replacement=_by_tree,
)
