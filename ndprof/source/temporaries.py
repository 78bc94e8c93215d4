"""When an expression can move into a statement of its own, or out of one."""

import ast

from ndprof.source.effects import effects, effects_between, leaves_alone
from ndprof.source.failures import may_fail
from ndprof.source.module import Module, remembered
from ndprof.source.scopes import Comprehension
from ndprof.source.switches import may_jump


def sole_assignment(module: Module, name: ast.Name, reader: ast.AST) -> ast.Assign | None:
    """Return the assignment of a name that only this node reads, if its value can move here.

    `reader` is the node that the value would move into, which may be in a later statement.
    """
    definitions = module.flow.definitions(name)
    target = next(iter(definitions), name)
    assignment = module.file.parent(target)
    if len(definitions) != 1 or not isinstance(assignment, ast.Assign):
        return None
    if assignment.targets != [target] or not isinstance(target, ast.Name):
        return None
    statement = module.file.statement(reader)
    block = module.file.block(statement)
    if assignment not in block[: block.index(statement)] or module.flow.uses(target) != [name]:
        return None
    value = effects(module, assignment.value)
    if not (value.is_pure and runs_first(module, reader) and module.file.has_own_lines(assignment)):
        return None
    between = block[block.index(assignment) + 1 : block.index(statement)]
    if any(map(may_jump, between)) and may_fail(module, assignment.value):
        return None
    change = effects_between(module, assignment, reader)
    return assignment if leaves_alone(module, change, value) == frozenset() else None


@remembered
def runs_first(module: Module, node: ast.AST) -> bool:
    """Whether a node runs exactly once with its statement, and before anything there changes."""
    statement = module.file.statement(node)
    if node is statement:
        return True
    inner = node
    for outer in module.file.ancestors(node):
        if not _always_evaluates(outer, inner):
            return False
        if outer is statement:
            break
        if isinstance(outer, ast.comprehension):  # its first iterable runs once, outside
            whole = module.file.parent(outer)
            if not isinstance(whole, Comprehension) or whole.generators[0] is not outer:
                return False
        inner = outer
    for outer, child in zip(
        module.file.ancestors(node), [node, *module.file.ancestors(node)], strict=False
    ):
        siblings = [each for each in ast.iter_child_nodes(outer) if each is not child]
        operands = [each for each in siblings if _is_evaluated_before(each, child)]
        change = effects(module, *operands)
        if change.binds or change.mutates or change.stores or change.unknown:
            return False
        if not change.is_pure and not effects(module, node).is_pure:  # draws keep their order
            return False
        if outer is statement:
            break
    return True


def _always_evaluates(outer: ast.AST, inner: ast.AST) -> bool:
    match outer:
        case ast.IfExp() | ast.If():
            return inner is outer.test
        case ast.BoolOp():
            return inner is outer.values[0]
        case ast.Compare():
            return inner in (outer.left, outer.comparators[0])
        case ast.For() | ast.comprehension():
            return inner is outer.iter
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return inner is outer.generators[0]
        case ast.Lambda():
            return False
        case ast.stmt():
            simple = ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return
            return isinstance(outer, simple)
    return True


def _is_evaluated_before(sibling: ast.AST, child: ast.AST) -> bool:
    """Python goes from left to right, but takes the value of an assignment before its target."""
    if not isinstance(sibling, ast.expr | ast.keyword):
        return False
    if isinstance(getattr(sibling, "ctx", None), ast.Store):
        return False
    if isinstance(getattr(child, "ctx", None), ast.Store):
        return True
    place = getattr(child, "lineno", 0), getattr(child, "col_offset", 0)
    return (sibling.lineno, sibling.col_offset) < place
