"""Names for new variables, from what they hold."""

import ast

from ndprof.rules.patterns import operation
from ndprof.source.effects import is_path
from ndprof.source.module import Module

_NOUNS = {
    "add": "total",
    "subtract": "difference",
    "multiply": "product",
    "matmul": "product",
    "dot": "product",
    "divide": "ratio",
    "linalg.inv": "inverse",
    "arange": "positions",
    "eye": "identity",
    "getitem": "selected",
} | dict.fromkeys(("equal", "greater", "greater_equal", "less", "less_equal", "not_equal"), "mask")
_SUFFIXES = {"power": "power", "square": "squared", "absolute": "abs", "negative": "negated"}
#: A name that is made of more parts than this is no longer read at a glance.
_MOST_PARTS = 2


def names_for(module: Module, node: ast.expr) -> list[str]:
    """Return names for an expression's value, the most telling first."""
    found = operation(module, node)
    recorded = [call.op.name for call in module.seen.calls(node)]
    called = ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else "value"
    op = recorded[0] if recorded else found.name if found else called
    noun = _NOUNS.get(op) or _SUFFIXES.get(op) or op.rpartition(".")[2].strip("_")
    is_compound = sum(isinstance(each, ast.BinOp) for each in ast.walk(node)) > 1
    noun = "term" if is_compound and op in ("add", "divide", "multiply", "subtract") else noun
    noun = noun if noun.isidentifier() else "value"
    subjects = _subjects(module, node)
    described = ["_".join([*subjects, noun])] if 0 < len(subjects) <= _MOST_PARTS else []
    return [*described, noun if op in _NOUNS or noun == "value" else f"{noun}_value"]


def name_of(node: ast.expr) -> str:
    """Return what the user calls an array, or the array that it is a part of."""
    while isinstance(node, ast.Subscript):
        node = node.value
    name = ast.unparse(node).rpartition(".")[2].strip("_") if is_path(node) else ""
    return name or "operand"


def _subjects(module: Module, node: ast.AST) -> list[str]:
    """Return the arrays that an expression is about, by their own names."""
    is_named = isinstance(node, ast.Name | ast.Attribute) and not module.seen.rows(node)
    if is_named and isinstance(node, ast.expr) and module.seen.arrays(node):
        return [name_of(node)]
    children = [node.value] if isinstance(node, ast.Subscript) else ast.iter_child_nodes(node)
    return list(
        dict.fromkeys(name for each in children for name in _subjects(module, each) if name)
    )
