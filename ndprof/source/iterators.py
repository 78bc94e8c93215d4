"""Iterators, which the first code that reads them uses up."""

import ast
from collections.abc import Iterator

from ndprof.source.aliases import origins
from ndprof.source.module import Module, unless_circular

_MAKERS = (
    "builtins.enumerate",
    "builtins.reversed",
    "builtins.zip",
    "itertools.",
    "numpy.ndenumerate",
    "numpy.ndindex",
)
#: Each goes through its arguments. `max` and `min` do so only with a single one.
_READERS = (
    *_MAKERS,
    *(f"builtins.{name}" for name in ("all", "any", "dict", "list", "set", "sorted", "sum")),
    *("builtins.tuple", "math.dist", "math.fsum", "math.prod"),
)


def may_give_iterator(module: Module, node: ast.expr) -> bool:
    """Whether an expression may make an iterator, and give that and not what it yields."""
    if module.seen.arrays(node) or module.seen.is_number(node):
        return False
    return any(
        _makes_one(inner, each) and (each is node or not _is_read_in_place(inner, each))
        for inner, each in module.with_helpers(node)
    )


def reads_no_iterator(module: Module, node: ast.AST) -> bool:
    """`sum(rows)` uses up `rows` if that is a generator."""
    return _used_up(module, node) == []


def _makes_one(module: Module, node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return (module.scopes.qualified(node.func) or "").startswith(_MAKERS)
    return isinstance(node, ast.GeneratorExp) or getattr(node, "attr", "") == "flat"


def _is_read_in_place(module: Module, node: ast.AST) -> bool:
    parent = module.file.parent(node)
    return isinstance(parent, ast.Subscript) or node in _gone_through(module, parent)


def _gone_through(module: Module, node: ast.AST | None) -> list[ast.expr]:
    match node:
        case ast.For(iter=items) | ast.comprehension(iter=items) | ast.Starred(value=items):
            return [items]
        case ast.Assign(targets=[ast.Tuple() | ast.List()], value=items):
            return [items]
        case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[items]):
            return [items]
        case ast.Call(func=ast.Attribute(attr="extend" | "join" | "update"), args=given):
            return given
        case ast.Call(func=function, args=given):
            name = module.scopes.qualified(function) or ""
            is_extreme = name in ("builtins.max", "builtins.min") and len(given) == 1
            return given if is_extreme or name.startswith(_READERS) else []
    return []


@unless_circular
def _used_up(module: Module, root: ast.AST) -> list[ast.expr] | None:
    """Return what some code goes through that may be an iterator from before it started."""
    return [each for each in _read(module, root) if _may_be_older_iterator(module, each, root)]


def _read(module: Module, root: ast.AST) -> Iterator[ast.expr]:
    for node in ast.walk(root):
        yield from _gone_through(module, node)
        if isinstance(node, ast.Call) and (helper := module.helper(node)):
            inside = _used_up(helper.module, helper.function) or ()
            sources = (each for items in inside for each in origins(helper.module, items))
            names = {getattr(each.node, "arg", "") for each in sources if not each.path}
            yield from (helper.arguments[name] for name in names & helper.arguments.keys())


def _may_be_older_iterator(module: Module, items: ast.expr, root: ast.AST) -> bool:
    if module.seen.types(items) or not isinstance(items, ast.Attribute | ast.Name | ast.Subscript):
        return False
    for maker, node, path in origins(module, items):
        if path or not (maker and isinstance(node, ast.expr)):
            return True
        if may_give_iterator(maker, node) and not module.file.is_within(node, root):
            return True
    return False
