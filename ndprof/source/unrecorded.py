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
    if statement not in _straight(module, block[0]):
        return False
    if block is function.body and any(map(rows.isdisjoint, _rows_by_call(module, function))):
        return True
    return seen.count(node) < _passes(module, block[0])


@remembered
def _straight(module: Module, first: ast.stmt) -> set[ast.stmt]:
    """Return the statements that run whenever their block does."""
    found, jumps = set(), (ast.Break, ast.Continue, ast.Return)
    for statement in module.file.block(first):
        found.add(statement)
        if any(isinstance(each, jumps) for each in ast.walk(statement)):
            break
    return found


@remembered
def _rows_by_call(module: Module, function: ast.FunctionDef) -> list[set[int]]:
    calls = filter(module.seen.ran, _calls_of(module, function))
    return [set(module.seen.rows_from(call)) for call in calls]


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
        for statement in _straight(module, first)
        for node in ast.walk(statement)
        if isinstance(node, ast.Call)
        and {call.op.family for call in seen.calls(node)} == {Family.UFUNC}
        and module.file.statement(node) is statement
        and runs_first(module, node)
    )
    return min(map(seen.count, calls), default=0)
