"""The numbers that left no rows, and with which a Python float would not give a double.

A float32 rounds a Python float, though a NumPy double widens it.
"""

import ast

from ndprof.rules.loops.nests.narrow import may_be_single
from ndprof.rules.loops.nests.nest import UnbatchableError
from ndprof.source.definitions import definitions_before, forms_before, inferred_forms
from ndprof.source.effects import effects, is_path, may_rebind
from ndprof.source.module import Module
from ndprof.source.provenance import may_be_scalar_of
from ndprof.source.switches import can_be_read
from ndprof.source.types import type_of

_COMPLEX = frozenset({"numpy.complex128"})
_PASSING_ON = ("builtins.abs", "builtins.max", "builtins.min")


def doubtful_numbers(module: Module, loop: ast.For | ast.While) -> list[ast.expr]:
    """Return the names and paths that must be Python's numbers at the start of a loop."""
    nodes = [each for each in ast.walk(loop) if isinstance(each, ast.expr)]
    counts = {ast.unparse(each) for each in nodes if _counts(module, each)}
    found = {
        ast.unparse(each): each
        for each in nodes
        if _is_operand(module, each)
        and ast.unparse(each) not in counts
        and _enters(module, each, loop)
        and may_be_single(module, each, loop)
    }
    for each in found.values():
        is_fixed = isinstance(each, ast.Name) or not may_rebind(
            module, effects(module, loop), effects(module, each)
        )
        is_open = is_path(each) and not inferred_forms(module, each)
        is_at_hand = is_open and is_fixed and can_be_read(module, each, loop)
        if not is_at_hand or _is_item(module, each, loop):
            raise UnbatchableError(f"`{ast.unparse(each)}` may be a float32")
    return list(found.values())


def meets_complex(module: Module, loop: ast.stmt) -> bool:
    """Whether what was taken for a double may be complex, though the doubtful numbers are not."""
    values = (getattr(node, "value", None) for node in module.file.children)
    is_named = not module.scopes.names.isdisjoint({"cmath", "complex"})
    if is_named or any(isinstance(each, complex) for each in values):
        return True
    nodes = (each for each in ast.walk(loop) if isinstance(each, ast.expr))
    return any(
        may_be_scalar_of(module, each, _COMPLEX) and not may_be_single(module, each, loop)
        for each in nodes
        if _is_operand(module, each)
    )


def _counts(module: Module, node: ast.expr) -> bool:
    """Whether it is an index or an end of a range, or a term of one, and so an integer."""
    match outer := module.file.parent(node):
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult()) | ast.Slice() | ast.Tuple():
            return _counts(module, outer)
        case ast.Subscript(whole, index):
            return index is node and bool(module.seen.arrays(whole))
        case ast.Call(function):
            return module.scopes.qualified(function) == "builtins.range"
    return False


def _is_operand(module: Module, node: ast.expr) -> bool:
    """Whether its value may meet another number as it is."""
    match outer := module.file.parent(node):
        case ast.Assign(targets, value):
            return value is node and not isinstance(targets[0], ast.Subscript)
        case ast.IfExp(test):
            return test is not node
        case ast.Compare(ops=ops):
            return not isinstance(ops[0], ast.Is | ast.IsNot | ast.In | ast.NotIn)
        case ast.Call(function):
            return module.scopes.qualified(function) in _PASSING_ON and function is not node
        case ast.Tuple():
            return _is_operand(module, outer)
    is_test = isinstance(getattr(outer, "op", None), ast.Not)
    return isinstance(outer, ast.AugAssign | ast.BinOp | ast.UnaryOp) and not is_test


def _enters(module: Module, node: ast.expr, loop: ast.stmt) -> bool:
    """Whether its value comes from outside the loop's own arithmetic."""
    if isinstance(node, ast.Call):
        return module.scopes.qualified(node.func) not in _PASSING_ON
    if not isinstance(node, ast.Name):
        return isinstance(node, ast.Attribute | ast.Subscript)
    if _is_item(module, node, loop):
        return True
    if forms := forms_before(module, node.id, loop):
        return any(type_of(each).dtype[1:] in ("f2", "f4", "c8") for each in forms)
    is_local = module.scopes.bindings(module.scopes.variable_of(node))
    return not is_local or bool(definitions_before(module, node.id, loop))


def _is_item(module: Module, node: ast.expr, loop: ast.stmt) -> bool:
    """Whether a name takes the items of a loop, or of one inside it."""
    bindings = module.flow.definitions(node) if isinstance(node, ast.Name) else ()
    own = (each for each in bindings if module.file.is_within(each, loop))
    return any(isinstance(module.file.statement(each), ast.For) for each in own)
