"""Arrays that are walked as Python sequences, and short sequences that are made into arrays."""

import ast
from collections.abc import Iterator

from ndprof.model.calls import Array, Items, Value
from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.expressions.sizes import LARGE, often, result_size
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import calling, guarded, rewritten, variants
from ndprof.source.types import Type, type_of

#: From so many elements on, one call of NumPy beats a walk that makes a scalar of each.
_LONG = 32


def _walked(match: Match) -> list[Array]:
    """Return the arrays that a built-in stepped through, if it was handed them directly."""
    seen = match.module.seen
    if not (
        match.is_array("a") or isinstance(match["a"], ast.Name | ast.Attribute | ast.Subscript)
    ):
        return []
    rows = [row for op in match.ops for row in seen.iterations(op)]
    return [array for row in rows for array in seen.context.call(row).arrays[:1]]


def _walked_type(match: Match) -> Type:
    types = match.types("a") | set(map(type_of, _walked(match)))
    found = types.pop() if len(types) == 1 else Type("")
    return found if found.is_array else Type("")


def _in_one_call(match: Match) -> Iterator[Rewrite]:
    name, found = match.pattern.partition("(")[0], _walked_type(match)
    # A list that the built-in was given on other calls left no trace.
    tests = ["" if match.is_array("a") else "type(a) is np.ndarray"]
    template = ""
    if name == "sum":
        template = "a.sum(axis=0)" if found.ndim > 1 else "a.sum()"
        is_narrow = found.kind in "iu" and found.dtype != "<i8"
        if is_narrow or (found.dtype in ("<f2", "<f4", "<c8") and found.ndim == 1):
            # What `0 + a[0]` gives differs between versions of NumPy.
            template = "a.sum(axis=0, dtype=(0 + a[0]).dtype)"
        tests.append("len(a)")
    elif found.ndim == 1 and found.kind != "c":
        template = {
            "len": "len(np.unique(a))",
            "sorted": "list(np.sort(a))",
            "any": "bool(a.any())",
            "all": "bool(a.all())",
        }.get(name, f"a.{name}()")
        is_ordered = found.kind == "f" and name not in ("any", "all")
        tests.append("not np.isnan(a).any()" if is_ordered else "")
    if template:
        yield rewritten(match, guarded(template, *tests), saving=0.95)


BUILTIN_OVER_ARRAY = SourceRule(
    name="builtin-over-array",
    cause=PenaltyCause.SCALAR_ACCESS,
    explanation="A built-in such as `sum` or `max` pulls an array apart into one scalar object for "
    "each element. The array's own method runs one compiled loop.",
    example=example("return sum(a)", a="array(n)"),
    pattern=code(
        "sum(a)", "max(a)", "min(a)", "any(a)", "all(a)", "sorted(a)", "len(set(a))"
    ).where(lambda match: _walked(match) and _walked_type(match).kind in "biufc"),
    pays=lambda match: any(
        array.shape[0] >= _LONG and array.size <= array.shape[0] * LARGE / 4
        for array in _walked(match)
    ),
    replacement=_in_one_call,
    reorders=True,
    more_examples=[
        example("return max(a), min(a * 2), any(a > 3), all(a), len(set(a))", a="array(n)"),
        example("return sum(a > 1) + sum(a**2) + sum(b)", a="array(n)", b="array(n, m)"),
        example("return sorted(a)", a="array(n, dtype='i4')"),
    ],
    traps=[example("return [sum(each) for each in (a, a.tolist())]", a="array(n)")],
)


def _lists(match: Match) -> list[Items]:
    forms = match.module.seen.forms(match["a"])
    lists = [form for form in forms if isinstance(form, Items) and form.length]
    return lists if len(lists) == len(forms) else []


def _is_seen_whole(match: Match) -> bool:
    """The run keeps only the first item of a long list, and the others may be unlike it."""
    return all(len(each.items) == each.length for each in _lists(match))


def _holds_only(match: Match, ndim: int) -> str:
    """Return the test for the items that the run did not keep."""
    test = f"all(type(each) is np.ndarray and each.ndim == {ndim} for each in a)"
    return "" if _is_seen_whole(match) else test


def _holds_floats(match: Match) -> bool:
    items = [item for each in _lists(match) for item in each.items]
    floats = ("float", "numpy.float64")
    are_floats = all(isinstance(item, Value) and item.type_name in floats for item in items)
    return are_floats and match.result.dtype == "<f8"


def _in_python(match: Match) -> Iterator[Rewrite]:
    name, items = match.names[0], "a" if _is_seen_whole(match) else "map(float, a)"
    template = {
        "sum": f"np.float64(sum({items}))",
        "mean": f"np.float64(sum({items})) / len(a)",
        "prod": f"np.float64(math.prod({items}))",
    }.get(name, guarded(f"np.float64({name}({items}))", f"not math.isnan(sum({items}))"))
    yield rewritten(match, template, saving=0.85)


REDUCTION_OF_SHORT_LIST = SourceRule(
    name="reduction-of-short-list",
    cause=PenaltyCause.TINY_OPS,
    explanation="NumPy converts a short list to an array before it reduces it, which takes far "
    "longer than the work. Python's own function needs no conversion.",
    example=example("return np.sum(a)", a="[number(), number(), number()]"),
    pattern=code(*(f"np.{name}(a)" for name in ("sum", "mean", "prod", "max", "min"))).where(
        _lists
    ),
    conditions=[
        where(
            "the list holds floats",
            _holds_floats,
            example("return np.sum(a)", a="[number(int), number(int)]"),
        )
    ],
    pays=lambda match: often(match) and all(each.length <= 8 * _LONG for each in _lists(match)),
    replacement=_in_python,
    reorders=True,
    more_examples=[example("return np.max([x, 1.0]), np.mean((x, y))", x="number()", y="number()")],
    traps=[
        example("return np.sum([1.0] * 20 + [2j])"),
        example("return np.sum([1e9] + [np.float32(1)] * 20) % 2**20"),
    ],
)

_FOLDS = {"sum": "add", "mean": "add", "prod": "multiply", "max": "maximum", "min": "minimum"} | {
    "any": "logical_or",
    "all": "logical_and",
}


def _holds_arrays_like_result(match: Match) -> bool:
    return {type_of(item) for each in _lists(match) for item in each.items} == {match.result}


def _folded(match: Match) -> Iterator[Rewrite]:
    name = match.names[0]
    fold = f"functools.reduce(np.{_FOLDS[name]}, a)" + (" / len(a)" if name == "mean" else "")
    is_long = sum(type(each) is not ast.Starred for each in getattr(match["a"], "elts", ())) > 1
    tests = "" if is_long else "len(a) > 1", _holds_only(match, match.result.ndim)
    yield rewritten(match, guarded(fold, *tests), saving=0.5)


REDUCTION_OF_LISTED_ARRAYS = SourceRule(
    name="reduction-of-listed-arrays",
    cause=PenaltyCause.HIDDEN_COPY,
    explanation="A list of arrays is first copied into one array, only to be reduced across them. "
    "Combining them one after another needs no such copy.",
    example=example("return np.sum([x, y, x], axis=0)", x="array(n)", y="array(n)"),
    pattern=code(
        *(
            f"np.{name}({stacked}, axis=0)"
            for name in _FOLDS
            for stacked in ("np.array(a)", "np.stack(a)", "np.asarray(a)", "a")
        )
    ).where(lambda match: _lists(match) and match.result.ndim and match.result.dtype != "<f2"),
    conditions=[
        where(
            "the arrays have the dtype and the rank of the result",
            _holds_arrays_like_result,
            example("return np.sum([x, x], axis=0)", x="mask(n)"),
        )
    ],
    pays=lambda match: result_size(match) >= LARGE,
    replacement=_folded,
    reorders=True,
    more_examples=[example("return np.stack(a).mean(0), np.max(a, 0)", a="list(array(k, n))")],
    traps=[
        example("return np.sum([x, *rest], axis=0)", x="array(n)", rest="list(array(k - 1, n))"),
        example("return np.sum([x] * 20 + [np.ma.masked_less(x, 9)], axis=0)", x="array(n)"),
    ],
)

_RANGES = [f"range({bounds})" for bounds in ("i", "i, j", "i, j, k")]

ARRAY_OF_RANGE = SourceRule(
    name="array-of-range",
    cause=PenaltyCause.HIDDEN_CAST,
    explanation="A `range` is converted to an array one Python integer at a time. "
    "`arange` fills it directly.",
    example=example("return np.array(range(i))", i="n"),
    pattern=code(
        *(
            f"np.{name}({listed})"
            for name in ("array", "asarray")
            for each in _RANGES
            for listed in (each, f"list({each})")
        )
    ).where(lambda match: match.result.dtype == "<i8"),
    pays=lambda match: result_size(match) >= _LONG,
    replacement=lambda match: variants(
        match,
        # An empty sequence makes an array of floats.
        [guarded(f"np.arange({(n := ', '.join(match.bindings))}, dtype=int)", f"range({n})")],
        saving=0.9,
    ),
    more_examples=[example("return np.array(list(range(1, j, 2)))", j="n + 1")],
)

_ZIPPED = """
def _zipped(*columns):
    are_arrays = all(type(each) is np.ndarray and each.dtype.kind in "biufc" for each in columns)
    if are_arrays and len(columns[0]) and len({each.shape for each in columns}) == 1:
        return np.stack(columns, axis=1)
    return np.array(list(zip(*columns)))
"""
_LISTED = ("list(a)", "a.tolist()", "list(zip(a, b))", "list(zip(a, b, c))")


def _is_round_trip(match: Match) -> bool:
    if "tolist" in match.pattern:  # which widens any other dtype
        return match.is_array("a") and match.dtype("a") == match.result.dtype
    found = _walked_type(match)
    is_kept = found.kind in "biufc" and found.dtype == match.result.dtype
    return bool(_walked(match)) and ("zip" in match.pattern or is_kept)


def _without_list(match: Match) -> Iterator[Rewrite]:
    if "zip" in match.pattern:
        yield calling(match, _ZIPPED, ", ".join(match.bindings), saving=0.95)
        return
    is_array = "" if match.is_array("a") else "type(a) is np.ndarray"
    # An empty sequence makes an array of floats.
    yield rewritten(match, guarded("a.copy()", is_array, "a.size"), saving=0.95)


ARRAY_THROUGH_LIST = SourceRule(
    name="array-through-list",
    cause=PenaltyCause.SCALAR_ACCESS,
    explanation="Arrays are taken apart into a list of Python objects, from which an array is made "
    "again. NumPy can copy or stack them directly.",
    example=example("return np.array(list(zip(x, y)))", x="array(n)", y="array(n)"),
    pattern=code(
        *(f"np.{name}({listed})" for name in ("array", "asarray") for listed in _LISTED)
    ).where(lambda match: match.result.dtype != "<u8" and _is_round_trip(match)),
    pays=lambda match: result_size(match) >= _LONG,
    replacement=_without_list,
    more_examples=[example("return np.array(list(a)), np.array(a.tolist())", a="array(n, m)")],
)

STACK_OF_SMALL_ARRAYS = SourceRule(
    name="stack-of-small-arrays",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`stack` and `vstack` reshape every piece in Python first. "
    "`np.array` takes the whole list in compiled code.",
    example=example("return np.stack(a)", a="list(array(n, m))"),
    pattern=code("np.stack(a, axis=axis)", "np.vstack(a)", axis="0").where(
        lambda match: (
            match.literal("axis") == 0
            and match.result.kind in "biufc"
            and {type_of(item) for each in _lists(match) for item in each.items}
            == {match.result._replace(ndim=match.result.ndim - 1)}
            and (match.names[0] == "stack" or match.result.ndim == 2)
        )
    ),
    pays=lambda match: any(
        (each.length >= _LONG or often(match)) and result_size(match) <= each.length * 256
        for each in _lists(match)
    ),
    replacement=lambda match: variants(
        match,
        [guarded("np.array(a)", "len(a)", _holds_only(match, match.result.ndim - 1))],
        saving=0.5,
    ),
    more_examples=[example("return np.vstack(a)", a="list(array(n, m))")],
    traps=[example("return np.vstack([a[0]] * 20 + [a])", a="array(n, m)")],
)
