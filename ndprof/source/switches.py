"""Code that a test may switch off, and which may then be given values that the run never saw."""

import ast
from collections.abc import Iterator

from ndprof.source.activity import JUMPS
from ndprof.source.definitions import may_be_none
from ndprof.source.effects import effects
from ndprof.source.module import Module
from ndprof.source.presence import is_surely_set, may_be_unset
from ndprof.source.scopes import Function


def is_switched(module: Module, node: ast.AST, loop: ast.AST, home: Module | None = None) -> bool:
    """Whether a test that is the same in every pass may keep a loop from a node.

    Under `if weights is not None`, the rows say nothing of what `weights` is before the loop.
    `home` is the loop's module, if the node is in a helper from another.
    """
    varying = effects(home or module, *ast.iter_child_nodes(loop)).binds
    parts = (part for test in _tests_before(module, node, loop) for part in _parts(test))
    return any(effects(module, part).reads.isdisjoint(varying) for part in parts)


def is_at_hand(module: Module, node: ast.expr, loop: ast.stmt) -> bool:
    """Whether all that a node reads is surely set before a loop, even if that has no pass."""
    paths = (each for each in ast.walk(node) if isinstance(each, ast.Attribute | ast.Name))
    for each in (each for each in paths if not module.scopes.qualified(each)):
        if may_be_none(module, each) and not is_surely_set(module, ast.unparse(each), loop):
            return False
        if may_be_unset(module, each, loop):
            return False
    return True


def can_be_read(module: Module, path: ast.expr, loop: ast.stmt) -> bool:
    """Whether a name or a path gives something before a loop, if only None."""
    has_holder = not isinstance(path, ast.Attribute) or is_at_hand(module, path.value, loop)
    return has_holder and not may_be_unset(module, path, loop)


def _tests_before(module: Module, node: ast.AST, loop: ast.AST) -> Iterator[ast.expr]:
    for outer in (node, *module.file.ancestors(node)):
        yield from (test for each in getattr(outer, "generators", ()) for test in each.ifs)
        if isinstance(outer, ast.If | ast.IfExp | ast.While):
            yield outer.test
        elif isinstance(outer, ast.BoolOp):
            yield from outer.values[:-1]
        if outer is loop or isinstance(outer, Function | ast.Lambda):
            return
        if isinstance(outer, ast.For):  # its header may choose to make no pass
            yield from (each.test for each in ast.walk(outer.iter) if isinstance(each, ast.IfExp))
        if isinstance(outer, ast.stmt):
            block = module.file.block(outer)
            for earlier in block[: block.index(outer)]:
                if isinstance(earlier, ast.If) and may_jump(earlier):
                    yield earlier.test


def may_jump(statement: ast.stmt) -> bool:
    return any(isinstance(each, JUMPS) for each in ast.walk(statement))


def _parts(test: ast.expr) -> Iterator[ast.expr]:
    match test:
        case ast.BoolOp(values=values):
            yield from (part for value in values for part in _parts(value))
        case ast.UnaryOp(ast.Not(), operand):
            yield from _parts(operand)
        case ast.Constant():
            pass
        case _:
            yield test
