"""Operators and methods that also ran on Python's numbers or lists, which leaves no row."""

import ast
from collections.abc import Iterator

from ndprof.model.calls import Family
from ndprof.source.module import Module, remembered
from ndprof.source.temporaries import runs_first


@remembered
def ran_unrecorded(module: Module, node: ast.AST) -> bool:
    """Whether the run shows that a node ran more often than its rows say."""
    seen, function = module.seen, module.scopes.frame(node)
    rows = set(seen.rows(node))
    if not rows or not isinstance(function, ast.FunctionDef) or not runs_first(module, node):
        return False
    statement = module.file.statement(node)
    block = module.file.block(statement)
    is_unconditional = block is function.body and statement in _straight(block)
    if is_unconditional and any(
        seen.ran(call) and rows.isdisjoint(seen.rows_from(call))
        for call in _calls_of(module, function)
    ):
        return True
    return statement in _straight(block) and seen.count(node) < _passes(module, block[0])


def _straight(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements that run whenever their block does."""
    for statement in block:
        yield statement
        jumps = ast.Break, ast.Continue, ast.Return
        if any(isinstance(each, jumps) for each in ast.walk(statement)):
            return


def _calls_of(module: Module, function: ast.FunctionDef) -> Iterator[ast.Call]:
    for read in module.scopes.reads(module.scopes.variable(function.name, function)):
        call = module.file.parent(read)
        is_called = isinstance(call, ast.Call) and call.func is read
        if isinstance(call, ast.Call) and is_called and module.function(read) == (module, function):
            yield call


@remembered
def _passes(module: Module, first: ast.stmt) -> int:
    """Return how often a block surely ran, by its calls of ufuncs, which record numbers too."""
    seen = module.seen
    calls = (
        node
        for statement in _straight(module.file.block(first))
        for node in ast.walk(statement)
        if isinstance(node, ast.Call)
        and {call.op.family for call in seen.calls(node)} == {Family.UFUNC}
        and module.file.statement(node) is statement
        and runs_first(module, node)
    )
    return min(map(seen.count, calls), default=0)
