"""Filters of `ndimage` that visit a few neighbours of each element in turn, without SIMD."""

from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import dtypes
from ndprof.rules.expressions.gathers import is_integer
from ndprof.rules.expressions.sizes import LARGE, large
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import calling

_NDIMAGE = "from scipy import ndimage"
_MORPHOLOGY = '''
def _{name}(a, structure=None, iterations=1):
    """Return what ndimage.{name} does, from a shifted slice for each cell."""
    if structure is None:
        structure = scipy.ndimage.generate_binary_structure(a.ndim, 1)
    cells = np.asarray(structure, bool)
    if cells.ndim != a.ndim or not 0 < cells.size <= min(a.size, 125) or iterations < 1:
        return scipy.ndimage.{name}(a, structure, iterations){steps}
    return a
'''
_STEP = """
    for _ in range(iterations):
        padded = np.pad(a != 0, [({margins}) for n in cells.shape])
        a = np.{start}(a.shape, bool)
        for corner in np.argwhere({cells}):
            a {sign}= padded[tuple(slice(k, k + n) for k, n in zip(corner, a.shape))]"""
_ERODE = _STEP.format(margins="n // 2, (n - 1) // 2", start="ones", cells="cells", sign="&")
_DILATE = _STEP.format(
    margins="(n - 1) // 2, n // 2", start="zeros", cells="np.flip(cells)", sign="|"
)
_STEPS = {
    "binary_erosion": _ERODE,
    "binary_dilation": _DILATE,
    "binary_opening": _ERODE + _DILATE,
    "binary_closing": _DILATE + _ERODE,
}


def _by_shifted_masks(match: Match) -> Iterator[Rewrite]:
    name = match.names[0].rpartition(".")[2]
    settings = {"structure": "structure", "iterations": "iterations=iterations"}
    arguments = ["a", *(text for key, text in settings.items() if match.is_given(key))]
    helper = _MORPHOLOGY.format(name=name, steps=_STEPS[name])
    yield calling(match, helper, ", ".join(arguments), saving=0)


MORPHOLOGY_BY_SLICES = SourceRule(
    name="morphology-by-slices",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`binary_erosion` and its relatives test the neighbours of one element at a time. "
    "With a small structure, combining shifted slices of the whole mask is many times quicker.",
    example=example("return ndimage.binary_erosion(a > 1)", _NDIMAGE, a="array(n + 3, m + 3)"),
    pattern=code(
        *(f"scipy.ndimage.{n}(a, structure=structure, iterations=iterations)" for n in _STEPS),
        structure="None",
        iterations="1",
    ).where(lambda match: match.is_array("a") and match.dtype("a")[1] in "biuf"),
    pays=large("a", 4 * LARGE),
    replacement=_by_shifted_masks,
    more_examples=[
        example(
            f"return ndimage.{name}(a, cells), ndimage.{name}(a, cells, iterations=k - 1)",
            _NDIMAGE,
            a="mask(n + 4, m + 4)",
            cells="mask(3, 2)",
            k="k",
        )
        for name in _STEPS
    ],
)

#: At an edge, a mirrored element is one that the window holds anyway.
_EXTREME = '''
def _{name}_filter(a, size):
    """Return what ndimage.{name}_filter does, from shifted slices along one axis at a time."""
    if not 1 < size < 16 or np.isnan(a).any():
        return scipy.ndimage.{name}_filter(a, size)
    for axis in range(a.ndim):
        old, a = a.swapaxes(0, axis), a.copy()
        new = a.swapaxes(0, axis)
        for k in range(1, size // 2 + 1):
            np.{name}(new[k:], old[:-k], out=new[k:])
            if 2 * k < size:
                np.{name}(new[:-k], old[k:], out=new[:-k])
    return a
'''


def _by_shifted_values(match: Match) -> Iterator[Rewrite]:
    name = match.names[0].rpartition(".")[2].removesuffix("_filter")
    yield calling(match, _EXTREME.format(name=name), "a, size", saving=0)


EXTREME_FILTER_BY_SLICES = SourceRule(
    name="extreme-filter-by-slices",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`maximum_filter` and `minimum_filter` copy each line as float64, and go along it "
    "one element at a time. For a small window, comparing shifted slices is several times quicker.",
    example=example("return ndimage.maximum_filter(a, size=3)", _NDIMAGE, a="array(n, m)"),
    pattern=code(
        *(f"scipy.ndimage.{name}_filter(a, size=size)" for name in ("maximum", "minimum"))
    ).where(lambda match: match.is_array("a") and is_integer(match, "size")),
    conditions=[dtypes(("f8", "f4", "u1", "i1", "u2", "i2", "u4", "i4"), "a")],
    pays=large("a", 4 * LARGE),
    replacement=_by_shifted_values,
    more_examples=[
        example("return ndimage.minimum_filter(a, k + 1)", _NDIMAGE, a="array(n, m, 2)", k="k")
    ],
)
