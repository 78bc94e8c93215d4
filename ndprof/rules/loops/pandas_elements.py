"""The rule that takes a loop's columns out of pandas, so that it indexes arrays instead."""

import ast
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.loops.busy import is_busy, of_kind
from ndprof.rules.loops.nests.syntax import leaves
from ndprof.rules.loops.patches import dedented
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.source.draft import Draft, Filling
from ndprof.source.effects import effects, is_path
from ndprof.source.module import Module
from ndprof.source.switches import is_at_hand

_BY_POSITION = """
    def by_position(column):
        "Return a column's array, or else its `iloc`: both give the same for a position."
        dtype = getattr(column, "dtype", None)
        is_plain = isinstance(dtype, np.dtype) and dtype.kind not in "mM"
        return column.to_numpy() if is_plain else getattr(column, "iloc", None)
"""
_BY_LABEL = """
    def by_label(column):
        "Return a column's array if its labels are its positions, or else the column."
        dtype = getattr(column, "dtype", None)
        is_plain = isinstance(dtype, np.dtype) and dtype.kind not in "mM"
        is_counted = is_plain and np.array_equal(column.index, np.arange(len(column)))
        return column.to_numpy() if is_counted else column
"""
_WRITABLE = (
    "column in table and table[column].dtype == float"
    " and np.array_equal(table.index, np.arange(len(table)))"
)
#: What describes a table, and gives no way to change it.
_DESCRIPTIONS = ("columns", "index", "shape", "size")


class _Element(NamedTuple):
    node: ast.expr
    table: ast.expr
    #: None where the table is a single column.
    column: str | None
    row: ast.expr
    #: `position`, `label`, or `row` for an item of a whole row, which has the rows' common dtype.
    way: str


def _element(node: ast.AST) -> _Element | None:
    match node:
        case ast.Subscript(
            ast.Attribute(table, "at" | "loc"), ast.Tuple([row, ast.Constant(str() as column)])
        ):
            return _Element(node, table, column, row, "label")
        case ast.Subscript(
            ast.Subscript(ast.Attribute(table, "iloc"), row), ast.Constant(str() as column)
        ):
            return _Element(node, table, column, row, "row")
        case ast.Subscript(ast.Attribute(series, "iat" | "iloc"), row):
            way = "position"
        case ast.Subscript(ast.Attribute(series, "at" | "loc"), row) | ast.Subscript(series, row):
            way = "label"
        case _:
            return None
    match series:
        case ast.Subscript(table, ast.Constant(str() as column)):
            return _Element(node, table, column, row, way)
    is_indexer = way == "label" and series is not getattr(node, "value", None)
    return None if is_indexer else _Element(node, series, None, row, way)  # it may be a whole row


def _is_counter(module: Module, node: ast.expr) -> bool:
    """Whether an expression is an integer that the loops count."""
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _is_counter(module, left) and _is_counter(module, right)
        case ast.Name():
            loops = list(map(module.file.parent, module.flow.definitions(node)))
            callees = (getattr(getattr(each, "iter", None), "func", None) for each in loops)
            return bool(loops) and all(
                each and module.scopes.qualified(each) == "builtins.range" for each in callees
            )
    return isinstance(node, ast.Constant) and type(node.value) is int


def _elements(module: Module, loop: ast.For) -> list[_Element]:
    """Return the elements that a loop takes from tables which it uses in no other way."""
    nodes = [node for each in (loop.target, *loop.body) for node in ast.walk(each)]
    found: list[_Element] = []
    for element in filter(None, map(_element, nodes)):
        is_inner = any(module.file.is_within(element.node, each.node) for each in found)
        is_ready = is_path(element.table) and is_at_hand(module, element.table, loop)
        if is_ready and _is_counter(module, element.row) and not is_inner:
            found.append(element)
    # A call that makes no op is noticed only by chance, so one that was speaks for its table.
    tables = {ast.unparse(each.table) for each in found if _calls_pandas(module, each.node)}
    own = {each.table for each in found}
    paths = (each for each in nodes if isinstance(each, ast.expr) and is_path(each))
    others = {
        ast.unparse(each) for each in paths if each not in own and not _only_describes(module, each)
    }
    found = [
        each
        for each in found
        if ast.unparse(each.table) in tables and others.isdisjoint(_prefixes(each.table))
    ]
    # What is written through one table may show in another.
    writes = {
        each
        for each in nodes
        if isinstance(getattr(each, "ctx", None), ast.Store)
        and isinstance(each, ast.Subscript)
        and not module.seen.arrays(each.value)
        and not isinstance(each.value, ast.Name)
    }
    is_one_table = len(tables) == 1 and all(each.column for each in found)
    return found if not writes or (is_one_table and writes <= {each.node for each in found}) else []


def _calls_pandas(module: Module, node: ast.expr) -> bool:
    calls = (call for each in ast.walk(node) for call in module.seen.library_calls(each))
    return any(call.name.startswith("pandas.") for call in calls)


def _prefixes(path: ast.expr) -> list[str]:
    return [ast.unparse(path), *(_prefixes(path.value) if isinstance(path, ast.Attribute) else [])]


def _only_describes(module: Module, node: ast.expr) -> bool:
    match module.file.parent(node):
        case ast.Attribute(attr=name) as parent:
            is_called = getattr(module.file.parent(parent), "func", None) is parent
            return name in _DESCRIPTIONS or not (
                is_called or name in ("at", "iat", "iloc", "loc", "values")
            )
        case ast.Call(func=function):
            return module.scopes.qualified(function) == "builtins.len"
    return False


def _take_out(site: Site) -> Iterator[Rewrite]:
    module, loop = site
    assert isinstance(loop, ast.For)
    calls = (each for each in ast.walk(loop) if isinstance(each, ast.Call))
    does = effects(module, *filter(module.helper, calls))
    if does.unknown or does.mutates or does.stores or does.binds:  # it may change a table
        return
    draft = Draft(module, loop)
    if rows := _by_rows(draft, loop):
        lines, changes, affected = rows
    elif elements := _elements(module, loop):
        lines, changes, affected = _by_elements(draft, loop, elements)
    else:
        return
    text = "\n".join(lines).replace(
        "_loop_", dedented(module, loop, draft.text_with(loop, changes))
    )
    if conditions := _conditions_for_writing(draft, loop, [] if rows else elements):
        new, old = (textwrap.indent(each, "    ") for each in (text, dedented(module, loop)))
        text = f"if {conditions}:\n{new}\nelse:\n{old}"
    if conditions is not None:
        draft.replace(loop, text)
        share = module.seen.nanoseconds(*affected) / max(module.seen.nanoseconds(loop), 1)
        yield Rewrite(draft, loop, 0.9 * min(share, 1))


_Plan = tuple[list[str], dict[ast.expr, str], list[ast.expr]]


def _by_elements(draft: Draft, loop: ast.For, elements: list[_Element]) -> _Plan:
    written = {_key(each)[:2] for each in elements if _is_written(each)}
    before, after, changes, arrays = [], [], {}, {}
    for each in elements:
        key = _key(each)[:2] if _key(each)[:2] in written else _key(each)
        if key not in arrays:
            wish = (
                each.column
                if each.column and each.column.isidentifier()
                else ast.unparse(each.table).rpartition(".")[2]
            )
            arrays[key] = array = draft.fresh(wish, f"{wish}_values")
            parts: dict[str, Filling] = {
                "array": array,
                "table": each.table,
                "column": _quoted(draft, each.column),
            }
            if key in written:
                before.append(draft.fill("array = table[column].to_numpy(copy=True)", parts))
                after.append(draft.fill("table.loc[:, column] = array", parts))
            elif each.way == "row":
                before.append(
                    draft.fill("array = table.to_numpy()[:, table.columns.get_loc(column)]", parts)
                )
            else:
                helper = draft.define(
                    f"by_{each.way}", _BY_LABEL if each.way == "label" else _BY_POSITION
                )
                source = "table" if each.column is None else "table.get(column)"
                before.append(draft.fill(f"array = helper({source})", parts | {"helper": helper}))
        changes[each.node] = f"{arrays[key]}[{draft.text(each.row)}]"
    return [*before, "_loop_", *after], changes, list(changes)


def _by_rows(draft: Draft, loop: ast.For) -> _Plan | None:
    """Plan `for label, row in table.iterrows()`, where only named items of a row are read."""
    module = draft.module
    match loop:
        case ast.For(
            ast.Tuple([ast.Name() as label, ast.Name() as row]),
            ast.Call(ast.Attribute(table, "iterrows"), [], []),
        ) if is_path(table):
            uses = module.flow.uses(row) or []
        case _:
            return None
    items = {
        each: key
        for each in map(module.file.parent, uses)
        if isinstance(each, ast.Subscript)
        and isinstance(key := getattr(each.slice, "value", None), str)
        and isinstance(each.ctx, ast.Load)
    }
    mentions = [
        each
        for each in ast.walk(loop)
        if isinstance(each, ast.expr) and ast.unparse(each) == ast.unparse(table)
    ]
    if (
        not items
        or len(items) < len(uses)
        or mentions[1:]
        or module.flow.is_live_after(loop, row.id)
    ):
        return None
    names = {
        key: draft.fresh(key if key.isidentifier() else "item", "item") for key in items.values()
    }
    columns = {key: draft.fresh(f"{each}_values") for key, each in names.items()}
    values = draft.fresh("values")
    lines = [draft.fill("values = table.to_numpy()", {"values": values, "table": table})]
    for key, column in columns.items():
        parts: dict[str, Filling] = {
            "array": column,
            "values": values,
            "table": table,
            "column": _quoted(draft, key),
        }
        lines.append(draft.fill("array = values[:, table.columns.get_loc(column)]", parts))
    has_label = module.flow.uses(label) != []
    sources = [*([f"{draft.text(table)}.index"] if has_label else []), *columns.values()]
    changes: dict[ast.expr, str] = {each: names[key] for each, key in items.items()}
    changes[loop.target] = ", ".join([*([label.id] if has_label else []), *names.values()])
    changes[loop.iter] = f"{draft.fill('zip')}({', '.join(sources)})" if sources[1:] else sources[0]
    return [*lines, "_loop_"], changes, [loop.iter, *items]


def _conditions_for_writing(draft: Draft, loop: ast.For, elements: list[_Element]) -> str | None:
    """Return code for what whole rows and writes need, or None if nothing makes those safe."""
    conditions = []
    tables = [each.table for each in elements if each.way == "row"]
    tables += [] if elements else [getattr(getattr(loop.iter, "func", None), "value", loop.iter)]
    for table in tables:  # the items of a row of other types are converted one by one
        conditions.append(
            draft.fill(
                "len(table) and all(dtype in (float, int) for dtype in table.dtypes)",
                {"table": table},
            )
        )
    for each in filter(_is_written, elements):
        counts_rows = (
            ast.unparse(getattr(loop.iter, "args", [loop.iter])[:2][-1])
            == f"len({ast.unparse(each.table)})"
        )
        is_inside = counts_rows and ast.unparse(each.row) == ast.unparse(loop.target)
        is_direct = isinstance(getattr(each.node, "slice", None), ast.Tuple)
        if tables or not (is_inside and is_direct) or leaves(loop, ast.Return):
            return None
        conditions.append(
            draft.fill(_WRITABLE, {"table": each.table, "column": _quoted(draft, each.column)})
        )
    return " and ".join(dict.fromkeys(conditions))


def _is_written(element: _Element) -> bool:
    return not isinstance(getattr(element.node, "ctx", None), ast.Load)


def _key(element: _Element) -> tuple[str | None, ...]:
    return ast.unparse(element.table), element.column, element.way


def _quoted(draft: Draft, text: str | None) -> str:
    is_plain = text is not None and text.isprintable() and not set(text) & set("\\'\"")
    return draft.fill(repr(text)) if is_plain else repr(text)


PANDAS_ELEMENTS = SourceRule(
    name="pandas-elements",
    cause=PenaltyCause.SCALAR_ACCESS,
    explanation="A loop takes single elements from a pandas table, which costs about a hundred "
    "times as much as from an array. It can index the columns' arrays instead, and may then be "
    "batched as well.",
    example=example(
        """
        table = pd.DataFrame({"price": prices})
        total = 0.0
        for i in range(len(table)):
            total = 0.5 * total + table["price"].iloc[i]
        return total
        """,
        "import pandas as pd",
        prices="array(n)",
    ),
    pattern=of_kind(ast.For),
    pays=is_busy,
    replacement=_take_out,
)
