"""Operators and methods that also ran on Python's numbers or lists, which leaves no row."""

import ast
import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping

from ndprof.model.calls import Family
from ndprof.source.module import Module, remembered
from ndprof.source.temporaries import runs_first

_CHOICES = (ast.BoolOp, ast.If, ast.IfExp, ast.Match, ast.Try)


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


def was_passed_by(module: Module, node: ast.AST) -> bool:
    """Whether some call of its function surely got to a node, and made none of the ops in it."""
    function, rows = module.scopes.frame(node), set(module.seen.rows_in(node))
    if not rows or not isinstance(function, ast.FunctionDef):
        return False
    path = [node, *itertools.takewhile(lambda n: n is not function, module.file.ancestors(node))]
    if any(isinstance(each, _CHOICES) for each in path[1:]):
        return False
    is_reached = path[-1] in _straight(module, function.body[0])
    return is_reached and any(map(rows.isdisjoint, _rows_by_call(module, function)))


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
    """Return the rows that each call of a function surely made."""
    callers = (each for each in module.project.own_modules if function.name in each.file.text)
    calls = [
        (caller, call)
        for caller in callers
        for callee, call in _calls_by_name(caller, caller.file.tree).get(function.name, ())
        if caller.seen.ran(call) and _may_name(caller, callee, function)
    ]
    yields = (each for each in ast.walk(function) if isinstance(each, ast.Yield | ast.YieldFrom))
    if all(module.scopes.frame(each) is not function for each in yields):
        return [set(caller.seen.rows_from(call)) for caller, call in calls]
    body = set(module.seen.rows_in(*function.body))
    found = [_rows_of_generator(caller, call, body) for caller, call in calls]
    # Where one place runs two generators, as `zip` does, either may have made its rows.
    claims = Counter(row for rows in found for row in rows)
    return [{row for row in rows if claims[row] == 1} for rows in found]


def _rows_of_generator(module: Module, call: ast.Call, body: set[int]) -> set[int]:
    """Its body runs under the code that goes through it, so follow it there from its call."""
    found, visited, pending = set[int](), set[ast.AST](), list[ast.AST]([call])
    while pending:
        if (node := pending.pop()) in visited:
            continue
        visited.add(node)
        if rows := body.intersection(module.seen.rows_from(node)):
            found |= rows
        elif isinstance(node, ast.Assign):
            pending += node.targets
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            pending += module.flow.uses(node) or ()
        elif not isinstance(node, ast.stmt) and (parent := module.file.parent(node)):
            pending.append(parent)
    return found


@remembered
def _calls_by_name(module: Module, tree: ast.AST) -> Mapping[str, list[tuple[ast.expr, ast.Call]]]:
    """Return the calls of each name, and those that hand it to SciPy, as to `quad`."""
    found = defaultdict(list)
    for call in (each for each in module.file.children if isinstance(each, ast.Call)):
        is_scipy = (module.scopes.qualified(call.func) or "").startswith("scipy.")
        for callee in call.args[:1] if is_scipy else [call.func]:
            found[getattr(callee, "id", getattr(callee, "attr", ""))].append((callee, call))
    return found


def _may_name(module: Module, callee: ast.expr, function: ast.FunctionDef) -> bool:
    if found := module.function(callee):
        return found[1] is function
    is_own = isinstance(callee, ast.Attribute) and not module.scopes.qualified(callee)
    is_unique = [function] == module.project.members(function.name)
    return is_own and is_unique and not hasattr(list, function.name)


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
