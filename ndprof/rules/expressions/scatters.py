"""`ufunc.at` outside its fast loop, which takes one dimension and values that need no cast."""

from collections.abc import Iterator

from ndprof.model.calls import arrays_in
from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.expressions.gathers import is_index
from ndprof.rules.expressions.sizes import LARGE, large, size
from ndprof.rules.expressions.spelling import dtype_code, is_native, widens
from ndprof.rules.patterns import Match, Pattern, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import name_of, rewritten, variants
from ndprof.source.types import type_of

_UFUNCS = ("add", "subtract", "multiply", "maximum", "minimum")


def _scatters(*keys: str, ufuncs: tuple[str, ...] = _UFUNCS) -> Pattern:
    return code(*(f"np.{ufunc}.at(a, {key}, v)" for key in keys for ufunc in ufuncs)).where(
        lambda match: (
            match.is_array("a")
            and match.dtype("a")[1] in "iufc"
            and is_native(match.dtype("a"))
            and match.dtype("v")
        )
    )


def _fits(match: Match) -> bool:
    """Whether the values would be cast to the target's dtype anyway, or are held by it exactly."""
    target, value = match.dtype("a"), match.literal("v")
    if isinstance(value, int | float) and value in range(128) and target != "<u8":
        return isinstance(value, int) or target[1] in "fc"
    return widens(match.dtype("v"), target)


def _values(match: Match) -> str:
    """Return the values in the target's dtype, if that changes no result."""
    if match.dtype("v") == match.dtype("a") or not _fits(match):
        return "v"
    dtype = dtype_code(match.dtype("a"))
    return f"v.astype({dtype})" if match.is_array("v") else f"{dtype}(v)"


def _quietly(match: Match, call: str) -> str:
    """The fast loops of `maximum` and `minimum` warn of a NaN, and the general ones do not."""
    warns = match.names[0] in ("maximum.at", "minimum.at") and match.dtype("a")[1] in "fc"
    return f'with np.errstate(invalid="ignore"):\n    {call}' if warns else call


SCATTER_WITH_CAST = SourceRule(
    name="scatter-with-cast",
    cause=PenaltyCause.HIDDEN_CAST,
    explanation="`ufunc.at` leaves its fast loop when the values need a cast. "
    "Give them the dtype of the target first.",
    example=example("np.add.at(a, i, 1)", a="array(n)", i="indices(m, below=n)"),
    pattern=_scatters("i").where(
        lambda match: match.ndim("a") == 1 and is_index(match, "i", 1) and _values(match) != "v"
    ),
    pays=large("i"),
    replacement=lambda match: variants(
        match, [_quietly(match, f"np.{match.names[0]}(a, i, {_values(match)})")], saving=0.85
    ),
    more_examples=[
        example(
            "np.maximum.at(a, i, v)",
            a="array(n)",
            i="indices(m, below=n)",
            v="array(m, dtype='f4')",
        )
    ],
    traps=[example("np.add.at(a, i, -0.5)", a="array(n, dtype='i8')", i="indices(m, below=n)")],
)

_AT_POINTS = """
def _{ufunc}_at_points(a, index, values):
    # `at` has a fast loop for one dimension only.
    try:
        places = np.ravel_multi_index(index, a.shape)
    except ValueError:  # an index is negative or out of bounds
        places = None
    if places is None or not a.flags.carray:
        np.{ufunc}.at(a, index, values)
    elif np.ndim(values):
        np.{ufunc}.at(a.reshape(-1), places.ravel(), np.broadcast_to(values, places.shape).ravel())
    else:
        np.{ufunc}.at(a.reshape(-1), places.ravel(), values)
"""
_AT_COLUMNS = """
def _{ufunc}_at_columns(a, index, values):
    # `at` has a fast loop for one dimension only.
    if not a.flags.writeable:  # which that loop does not check
        raise ValueError("output array is read-only")
    values = np.broadcast_to(values, (*index.shape, a.shape[1]))
    values = values.copy() if np.may_share_memory(a, values) else values
    for k in range(a.shape[1]):
        np.{ufunc}.at(a[:, k], index.ravel(), values[..., k].ravel())
"""
_AT_PLACES = """
def _{ufunc}_at_places(a, index, values):
    # `at` has a fast loop for one dimension only.
    if a.flags.carray and (a.itemsize >= 8 or a.size + values.size < 2**24):
        places = np.arange(a.size).reshape(a.shape)[index]
        np.{ufunc}.at(a.reshape(-1), places.ravel(), np.broadcast_to(values, places.shape).ravel())
    else:
        np.{ufunc}.at(a, index, values)
"""
#: Up to so many columns, a pass for each is quicker than listing the place of every element.
_FEW_COLUMNS = 64


def _in_one_dimension(match: Match) -> Iterator[Rewrite]:
    forms = match.module.seen.forms(match["i"])
    parts = [part for form in forms for part in getattr(form, "items", [form])]
    are_points = all(
        getattr(form, "type_name", "") == "tuple" and getattr(form, "length", 0) == match.ndim("a")
        for form in forms
    ) and all(type_of(part).is_array and type_of(part).kind == "i" for part in parts)
    helpers = [_AT_POINTS] if are_points else []
    if match.ndim("a") == 2 and is_index(match, "i") and match.shape("a")[1] <= _FEW_COLUMNS:
        helpers.append(_AT_COLUMNS)
    # The places take as much memory as values that have the whole shape.
    helpers += [_AT_PLACES] if match.is_array("v") and not are_points else []
    for helper in helpers:
        text = helper.format(ufunc=match.names[0].removesuffix(".at"))
        template = _quietly(match, f"{name_of(text)}(a, i, {_values(match)})")
        yield rewritten(match, template, helper=text, saving=0.7, variant=name_of(text)[1:])


def _scatters_many(match: Match) -> bool:
    indices = arrays_in(match.module.seen.forms(match["i"]))
    count = max(size(match, "v"), *(array.size for array in indices), 0)
    return count >= max(LARGE, size(match, "a") // 16)


SCATTER_IN_SEVERAL_DIMENSIONS = SourceRule(
    name="scatter-in-several-dimensions",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`ufunc.at` has a fast loop for one dimension only. "
    "With flat indices, or one column at a time, it takes that loop.",
    example=example(
        "np.add.at(a, (i, j), 1)", a="array(n, m)", i="indices(k, below=n)", j="indices(k, below=m)"
    ),
    pattern=_scatters("i").where(lambda match: match.ndim("a") > 1 or match.ndim("i") > 1),
    pays=_scatters_many,
    replacement=_in_one_dimension,
    more_examples=[
        example("np.add.at(a, i, v)", a="array(n, 3)", i="indices(m, below=n)", v="array(m, 3)"),
        example(
            "np.minimum.at(a, i, v)", a="array(n)", i="indices(m, 2, below=n)", v="array(m, 1)"
        ),
        example(
            "np.add.at(a, (slice(None), i), v)",
            a="array(k, n)",
            i="indices(m, below=n)",
            v="array(k, m)",
        ),
    ],
)

#: For each regular index: the target's part, what is added to it, and when that is the same.
_REGULAR = {
    "np.arange(n)": ("a[:n]", "v", "n >= 0"),
    "np.arange(m, n)": ("a[m:n]", "v", "0 <= m <= n"),
    "np.arange(m, n, k)": ("a[m:n:k]", "v", "0 <= m <= n and k > 0"),
    "np.arange(n) + m": ("a[m : m + n]", "v", "m >= 0 and n >= 0"),
    "np.repeat(np.arange(n), k)": ("a[:n]", "v.reshape(n, k, *v.shape[1:]).sum(axis=1)", ""),
    "np.tile(np.arange(n), k)": ("a[:n]", "v.reshape(k, n, *v.shape[1:]).sum(axis=0)", ""),
    "np.arange(n) // k": (
        "a[: n // k]",
        "v.reshape(-1, k, *v.shape[1:]).sum(axis=1)",
        "n % k == 0",
    ),
    "np.arange(n) % k": ("a[:k]", "v.reshape(-1, k, *v.shape[1:]).sum(axis=0)", "n % k == 0"),
}


def _by_slice(match: Match) -> Iterator[Rewrite]:
    key = match.pattern.removeprefix("np.add.at(a, ").removesuffix(", v)")
    part, added, test = _REGULAR[key]
    if added != "v":
        if match.ndim("v") != match.ndim("a"):
            return
        added = added.replace(", *v.shape[1:]", "") if match.ndim("v") == 1 else added
        count = "n" if test else "n * k"
        test = " and ".join(filter(None, [f"k > 0 and v.size and len(v) == {count}", test]))
    yield rewritten(match, f"if {test}:\n    {part} += {added}\nelse:\n    AS_WRITTEN", saving=0.7)


SCATTER_WITH_REGULAR_INDEX = SourceRule(
    name="scatter-with-regular-index",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`add.at` is given indices that follow a regular pattern. "
    "Adding to a slice, with a reshaped sum for the repeats, needs no indices.",
    example=example("np.add.at(a, np.arange(1, n), v)", a="array(n)", n="n", v="array(n)[1:]"),
    pattern=_scatters(*_REGULAR, ufuncs=("add",)).where(
        lambda match: all(
            match.dtype(name) == "<i8" and not match.ndim(name)
            for name in "nmk"
            if name in match.bindings
        )
    ),
    conditions=[
        where(
            "the values have the dtype of the target, which is not float16",
            lambda match: match.dtype("v") == match.dtype("a") != "<f2",
            example("np.add.at(a, np.arange(n), 0.5)", a="array(n, dtype='i8')", n="n"),
        )
    ],
    pays=lambda match: max(size(match, "a"), size(match, "v")) >= LARGE,
    replacement=_by_slice,
    reorders=True,
    more_examples=[
        example(
            "i = np.repeat(np.arange(len(a)), k)\nnp.add.at(a, i, v)",
            a="array(n, 2)",
            k="k",
            v="array(n * k, 2)",
        ),
        example("np.add.at(a, np.arange(v.size) % k, v)", a="array(k)", k="k", v="array(n * k)"),
        example("np.add.at(a, np.arange(v.size) // 2, v)", a="array(n)", v="array(2 * n)"),
        example("np.add.at(a, np.tile(np.arange(n), 2), v)", a="array(n)", n="n", v="array(2 * n)"),
    ],
)
