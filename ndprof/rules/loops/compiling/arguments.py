"""What the caller must test before it can hand its variables to a compiled function."""

import ast
from collections.abc import Iterator

from ndprof.rules.loops.compiling.interface import Interface
from ndprof.rules.loops.nests.narrow import may_be_narrow
from ndprof.source.definitions import inferred_forms
from ndprof.source.draft import UnwritableError
from ndprof.source.effects import is_path
from ndprof.source.module import Module
from ndprof.source.presence import may_be_unset
from ndprof.source.switches import is_at_hand
from ndprof.source.types import type_of

_MAY_SKIP = (ast.BoolOp, ast.For, ast.If, ast.IfExp, ast.While)


def argument_tests(interface: Interface) -> list[str]:
    """The call reads all of its arguments, also those that the code would have passed by."""
    tests = (test for node in _arguments(interface) for test in _tests(interface, node))
    return list(dict.fromkeys(tests))


def _arguments(interface: Interface) -> Iterator[ast.expr]:
    paths = (each for each in interface.nodes if isinstance(each, ast.expr) and is_path(each))
    return (each for each in paths if ast.unparse(each) in interface.parameters)


def _tests(interface: Interface, node: ast.expr) -> Iterator[str]:
    module, text = interface.module, ast.unparse(node)
    around = [each for each in module.file.ancestors(node) if each in interface.all_nodes]
    if any(isinstance(each, _MAY_SKIP) for each in around):
        is_tested = any(each in interface.branches.taken for each in around)
        yield from _presence(module, node, interface.statements[0], is_tested=is_tested)
    if _may_wrap(module, node, interface.statements[0]):
        yield f"getattr({text}, 'itemsize', 8) == 8"
    if _may_be_list(module, node):  # Numba finds no type for one that is empty or mixed
        yield f"(type({text}) is not list or len(set(map(type, {text}))) == 1)"


def _presence(module: Module, node: ast.expr, at: ast.stmt, *, is_tested: bool) -> Iterator[str]:
    """`is_tested` says that the caller has already asked for the branch that reads it."""
    if not isinstance(node, ast.Attribute):
        if may_be_unset(module, node, at) and not is_tested:
            raise UnwritableError("a variable may have no value where no pass reads it")
        return
    yield from _presence(module, node.value, at, is_tested=is_tested)
    if not (is_tested or is_at_hand(module, node, at)):
        yield f"hasattr({ast.unparse(node.value)}, '{node.attr}')"


def _may_wrap(module: Module, node: ast.expr, at: ast.stmt) -> bool:
    """Whether a number of unknown type may be a narrow integer in a sum, which Numba widens."""
    match outer := module.file.parent(node):
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Pow() | ast.LShift(), right):
            forms = (form for each in (left, right) for form in inferred_forms(module, each))
            is_whole = all(type_of(form).kind in "biu" for form in forms)
            is_open = not (module.seen.rows(outer) or inferred_forms(module, node))
            return is_whole and is_open and may_be_narrow(module, node, at)
    return False


def _may_be_list(module: Module, node: ast.expr) -> bool:
    """Whether code takes items from something, and that left no rows."""
    match outer := module.file.parent(node):
        case ast.Subscript(value=whole) | ast.For(iter=whole) | ast.Attribute(whole, "append"):
            is_silent = not (module.seen.rows(outer) or inferred_forms(module, node))
            return whole is node and is_silent and module.seen.ran(node)
    return False
