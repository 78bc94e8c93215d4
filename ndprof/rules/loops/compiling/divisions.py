"""Python raises where it divides by zero and NumPy does not, but Numba does one or the other."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ndprof.rules.loops.compiling.interface import Interface
from ndprof.source.definitions import inferred_forms
from ndprof.source.module import Module, unless_circular
from ndprof.source.types import type_of

_DIVISIONS = (ast.Div, ast.FloorDiv, ast.Mod)


class Divisions(NamedTuple):
    #: The factors of those divisors that are Python's numbers, but for literals.
    pythons: list[ast.expr]
    has_numpys: bool


def divisions_in(interface: Interface, helpers: Sequence[ast.AST]) -> tuple[Divisions, list[str]]:
    """Return the divisions that are left after some tests by the caller, and those tests."""
    module = interface.module
    pythons, has_numpys = _divisions(module, [*interface.branches.parts, *helpers])
    tested = [
        each
        for each in pythons
        if interface.is_known_before(each) and module.seen.ran(each)
        if has_numpys or not inferred_forms(module, each)
    ]
    tests = list(dict.fromkeys(f"{ast.unparse(each)} != 0" for each in tested))
    return Divisions([each for each in pythons if each not in tested], has_numpys), tests


def _divisions(module: Module, code: Sequence[ast.AST]) -> Divisions:
    factors: list[ast.expr] = []
    has_numpys = False
    for node in (inner for each in code for inner in ast.walk(each)):
        match node:
            case ast.BinOp(left, op, right) | ast.AugAssign(left, op, right):
                if isinstance(op, _DIVISIONS) and (found := list(_factors(right))):
                    is_theirs = is_numpys(module, left) or is_numpys(module, right)
                    factors += [] if is_theirs else found
                    has_numpys |= bool(is_theirs)
            case ast.Call():  # of no elements
                has_numpys |= any(call.op.name == "mean" for call in module.seen.calls(node))
    return Divisions(factors, has_numpys)


def _factors(node: ast.expr) -> Iterator[ast.expr]:
    match node:
        case ast.BinOp(left, ast.Mult() | ast.Div(), right):
            yield from (*_factors(left), *_factors(right))
        case ast.BinOp(inner, ast.Pow(), ast.Constant()) | ast.UnaryOp(ast.USub(), inner):
            yield from _factors(inner)
        case _ if not getattr(node, "value", None) or not isinstance(node, ast.Constant):
            yield node


@unless_circular
def is_numpys(module: Module, node: ast.expr) -> bool:
    """A number of which nothing is known is taken for Python's."""
    if forms := inferred_forms(module, node):
        return not all(type_of(form).is_python_number for form in forms)
    match node:
        case ast.BinOp(left, _, right):
            return bool(is_numpys(module, left) or is_numpys(module, right))
        case ast.UnaryOp(operand=operand):
            return bool(is_numpys(module, operand))
        case ast.Name():
            statements = map(module.file.statement, module.flow.definitions(node))
            values = (getattr(each, "value", None) for each in statements)
            return any(value and is_numpys(module, value) for value in values)
    return bool(module.seen.rows(node))
