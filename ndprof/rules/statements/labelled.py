"""Labelled arrays of xarray and pandas that are indexed only to get at their numbers."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.source.draft import Draft
from ndprof.source.effects import is_pure
from ndprof.source.module import Module
from ndprof.source.operands import index_items

_BY_POSITION = ("xarray.DataArray.__getitem__", "pandas.Series.iloc.__getitem__")
_FEWEST_CALLS = 20


class Access(NamedTuple):
    module: Module
    #: The whole expression, and the index in it.
    node: ast.expr
    subscript: ast.Subscript


def _find(site: Site) -> Iterator[Access]:
    module, node = site
    match node:
        case ast.Attribute(value=ast.Subscript() as index, attr="values", ctx=ast.Load()):
            pass
        case ast.Call(func=ast.Attribute(ast.Subscript() as index, "item" | "to_numpy"), args=[]):
            pass
        case ast.Call(func=function, args=[ast.Subscript() as index]):
            if module.scopes.qualified(function) not in ("builtins.float", "builtins.int"):
                return
        case _:
            return
    calls = module.seen.library_calls(index)
    if (
        calls
        and all(call.name in _BY_POSITION for call in calls)
        and not getattr(node, "keywords", 0)
    ):
        yield Access(module, node, index)


def _is_basic(found: Access) -> bool:
    """xarray takes lists as an outer product, and strings as the names of coordinates."""
    seen, index = found.module.seen, found.subscript.slice
    for item in index_items(index):
        types = seen.types(item)
        is_integer = bool(types) and all(each.is_number and each.kind in "iu" for each in types)
        if not (is_integer or isinstance(item, ast.Slice)):
            return False
    return True


def _values_first(found: Access) -> Iterator[Rewrite]:
    module, node, index = found
    draft = Draft(module, node)
    is_series = module.seen.library_calls(index)[0].name.startswith("pandas")
    owner = (
        index.value.value if is_series and isinstance(index.value, ast.Attribute) else index.value
    )
    if is_series and not is_pure(module, owner):
        return
    is_number = isinstance(node, ast.Call) and getattr(node.func, "attr", "") != "to_numpy"
    items = index_items(index.slice)
    # Without the dots, integers alone would give a scalar where xarray gives an array.
    dots = "" if is_number or any(isinstance(item, ast.Slice) for item in items) else ", ..."
    values = "values" if isinstance(node, ast.Attribute) else "to_numpy()"
    position = ", ".join(map(draft.text, items)) + dots
    taken = draft.fill(f"owner.{values}[position]", {"owner": owner, "position": position})
    if is_series:  # a part of a nullable column may convert to another dtype than the whole
        template = "new if isinstance(owner.dtype, np.dtype) else old"
        old = index if is_number else node
        taken = draft.fill(template, {"owner": owner, "new": taken, "old": old})
    draft.replace(index if is_number else node, taken)
    yield Rewrite(draft, index, saving=0.85, affected=[node, index])


_XARRAY = "import xarray as xr"

VALUES_FIRST = SourceRule(
    name="values-first",
    cause=PenaltyCause.TINY_OPS,
    explanation="Indexing a labelled array, as of xarray, builds a new one, labels and all, and "
    "then only its numbers are taken. Indexing its values gives the same numbers.",
    example=example(
        "field = xr.DataArray(a)\nreturn [field[i].values.sum() for i in range(len(a))]",
        _XARRAY,
        a="array(n, m)",
    ),
    pattern=_find,
    conditions=[
        where(
            "the index has only integers and slices",
            _is_basic,
            example("return xr.DataArray(a)[[0, -1], [0, -1]].values", _XARRAY, a="array(n, m)"),
        )
    ],
    pays=lambda found: found.module.seen.count(found.subscript) >= _FEWEST_CALLS,
    replacement=_values_first,
    more_examples=[
        example(
            "field = xr.DataArray(a)\nreturn [float(field[i, 0]) for i in range(len(a))]",
            _XARRAY,
            a="array(n, 2)",
        ),
        example(
            "series = pd.Series(a)\nreturn [series.iloc[i:].to_numpy().sum() for i in range(3)]",
            "import pandas as pd",
            a="array(n)",
        ),
    ],
    traps=[
        example(
            "series = pd.Series([None, *a], dtype='Int64')\nreturn series.iloc[1:].to_numpy()",
            "import pandas as pd",
            a="array(n, dtype='i8')",
        ),
    ],
)
