"""Python's truth values compute as integers and NumPy's do not, but Numba has only one kind."""

import ast
from collections.abc import Iterator
from itertools import product

from ndprof.rules.loops.compiling.divisions import is_numpys
from ndprof.source.definitions import inferred_forms, sources
from ndprof.source.draft import UnwritableError
from ndprof.source.module import Module
from ndprof.source.types import type_of

#: `&` of two kinds gives the earlier one.
_KINDS = _NEITHER, _NUMPYS, _UNKNOWN, _PYTHONS = "neither", "NumPy's", "unknown", "Python's"
#: How many definitions back a truth value is followed.
_MOST_DEPTH = 4


def needs_of_truths(module: Module, node: ast.AST) -> list[str]:
    """Return what must hold for an operator on single values. Raises where Numba would differ."""
    match node:
        case ast.UnaryOp(ast.Invert(), operand) if not module.seen.rows(node):
            kinds = set(_kinds(module, operand, _MOST_DEPTH))
            if _PYTHONS in kinds:
                raise UnwritableError("Python's `~True` is -2, and Numba's is False")
            return [f"`{ast.unparse(operand)}` is no Python bool"] if _UNKNOWN in kinds else []
        case ast.BinOp(one, ast.Add(), other) | ast.AugAssign(one, ast.Add(), other):
            first, second = (set(_kinds(module, each, _MOST_DEPTH)) for each in (one, other))
            are_truths = first & {_PYTHONS, _NUMPYS} and second & {_PYTHONS, _NUMPYS}
            is_single = not any(a.shape for call in module.seen.calls(node) for a in call.arrays)
            if are_truths and is_single and _NUMPYS in first | second:
                raise UnwritableError("NumPy's `True + True` is True, and Numba's is 2")
    return []


def _kinds(module: Module, node: ast.expr, depth: int) -> Iterator[str]:
    """Yield the kinds of truth value that an expression may give."""
    if forms := inferred_forms(module, node):
        for each in map(type_of, forms):
            yield _NEITHER if each.kind != "b" else _PYTHONS if each.name == "bool" else _NUMPYS
        return
    match node:
        case _ if not depth:
            yield _UNKNOWN
        case ast.Compare(left, _, others):
            yield _NUMPYS if any(is_numpys(module, e) for e in (left, *others)) else _PYTHONS
        case ast.UnaryOp(ast.Not()):
            yield _PYTHONS
        case ast.UnaryOp(ast.Invert(), operand):
            yield from (_NEITHER if e == _PYTHONS else e for e in _kinds(module, operand, depth))
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr() | ast.BitXor(), right):
            pairs = product(*(set(_kinds(module, each, depth)) for each in (left, right)))
            yield from (min(pair, key=_KINDS.index) for pair in pairs)
        case ast.BoolOp(_, parts):
            yield from (kind for each in parts for kind in _kinds(module, each, depth))
        case ast.Name() | ast.Attribute() | ast.IfExp() if given := list(sources(module, node)):
            yield from (kind for each in given for kind in _kinds(module, each, depth - 1))
        case ast.BinOp() | ast.UnaryOp():
            yield _NEITHER
        case _:
            yield _UNKNOWN
