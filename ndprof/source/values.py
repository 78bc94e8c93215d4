"""Questions about the value of one expression: who sees it, and whether it can fail."""

import ast

from ndprof.model.calls import Effect
from ndprof.source.aliases import Origin, holders, origins
from ndprof.source.behaviour import behaviour
from ndprof.source.effects import Effects, effects
from ndprof.source.failures import op_name, refuses_some_numbers
from ndprof.source.iterators import may_give_iterator
from ndprof.source.module import Module, remembered
from ndprof.source.operands import index_items
from ndprof.source.scopes import Comprehension
from ndprof.source.shapes import always_fits

#: These neither fail nor warn on finite values of any size.
_QUIET = frozenset(
    """absolute add astype conjugate copy cos dot einsum equal greater greater_equal imag less
    less_equal matmul maximum minimum multiply negative not_equal outer ravel real sin square
    subtract sum tanh transpose where""".split()  # noqa: SIM905
)


@remembered
def computes(module: Module, node: ast.AST) -> bool:
    """Whether arrays were computed in a node, or a library was called, and not only views made."""
    seen = module.seen
    has_op = any(seen.context.call(row).effect is Effect.COMPUTE for row in seen.rows_in(node))
    return has_op or any(seen.library_calls(each) for each in ast.walk(node))


@remembered
def runs(module: Module, node: ast.AST) -> int:
    """Return how often a node ran, as far as its ops tell; 0 if they do not."""
    seen = module.seen
    if count := seen.count(node):
        return count
    counts = (seen.count(each) for each in ast.walk(node))
    by_stack: dict[int, int] = {}
    ops = (row for row in seen.rows_in(node) if not seen.is_step(row))
    for row in map(seen.context.data.rows.__getitem__, ops):
        by_stack[row.stack] = by_stack.get(row.stack, 0) + row.count
    return min(filter(None, counts), default=min(by_stack.values(), default=0))


def is_new_array(module: Module, node: ast.expr) -> bool:
    """Whether an expression always gives an array of its own, which can be written to."""
    seen = module.seen
    calls = seen.calls(node)
    if not (calls and seen.arrays(node)) or any(c.effect is not Effect.COMPUTE for c in calls):
        return False
    if isinstance(node, ast.Call):
        does = behaviour(module, node)
        return not (does.viewed or does.unknown)
    return not isinstance(node, ast.Attribute)


def can_be_shared(module: Module, node: ast.expr) -> bool:
    """Whether one object can stand for each that an expression gives."""
    if module.seen.is_number(node):
        return True
    onward = holders(module, node)
    if onward is None or any(isinstance(each, Comprehension) for each in onward[1:]):
        return False
    if may_give_iterator(module, node):
        return False
    made, change = Origin(module, node), effects_in(module, module.scopes.frame(node))
    return not any(made in access.origins for access in change.mutates)


@remembered
def effects_in(module: Module, frame: ast.AST) -> Effects:
    """Return what the body of a function or a module may do."""
    return effects(module, *ast.iter_child_nodes(frame))


def is_returned(module: Module, node: ast.expr) -> bool:
    onward = holders(module, node)
    return onward is None or any(type(module.file.parent(each)) is ast.Return for each in onward)


def is_dead_after(module: Module, name: ast.Name, statement: ast.stmt) -> bool:
    """Whether the array of a name is its function's own, and this is the last read of it."""
    if _resizes(module, module.scopes.frame(name)):
        return False
    targets = getattr(statement, "targets", [])
    rebound = {target.id for target in targets if isinstance(target, ast.Name)}
    sources = origins(module, name)
    for origin in sources:
        if not (origin.is_new and origin.module is module and isinstance(origin.node, ast.expr)):
            return False
        onward = holders(module, origin.node)
        if onward is None or module.scopes.frame(origin.node) is not module.scopes.frame(name):
            return False
        for holder in (each for each in onward if isinstance(each, ast.Name) and each is not name):
            around = module.file.statement(holder)
            if module.file.is_within(statement, around):  # the same statement, or a loop over it
                return False
            if holder.id not in rebound and module.flow.is_live_after(statement, holder.id):
                return False
    return bool(sources) and (
        name.id in rebound or not module.flow.is_live_after(statement, name.id)
    )


@remembered
def _resizes(module: Module, frame: ast.AST) -> bool:
    """The method `resize` refuses an array that has a second name, even one that is never read."""
    methods = (n for n in ast.walk(frame) if isinstance(n, ast.Attribute) and n.attr == "resize")
    return any(not module.scopes.qualified(each) for each in methods)


def is_whole_new_array(module: Module, name: ast.Name) -> bool:
    """Whether a name was last given a new array, and no view that keeps a larger one alive."""
    bindings = list(module.flow.definitions(name))
    for binding in bindings:
        match module.file.parent(binding):
            case ast.Assign(targets=[ast.Name()], value=ast.Name() as other):
                bindings += module.flow.definitions(other).difference(bindings)
            case ast.Assign(targets=[_], value=value) if is_new_array(module, value):
                pass
            case ast.AugAssign():
                pass
            case _:
                return False
    return True


def is_quiet(module: Module, node: ast.expr) -> bool:
    """Whether code can run where it did not before, with no error and no warning."""
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    is_literal = all(module.scopes.qualified(each) in ("math", "numpy") for each in names)
    is_constant = is_literal and bool(module.seen.rows(node))  # it has run just as it will
    return is_constant or all(_is_quiet_step(module, each) for each in ast.walk(node))


def _is_quiet_step(module: Module, node: ast.AST) -> bool:
    names = {call.op.name for call in module.seen.calls(node)}
    if isinstance(node, ast.Subscript):
        items = index_items(node.slice)
        return getattr(node.value, "attr", "") == "shape" or all(map(_selects_a_range, items))
    if isinstance(node, ast.Call) and not names:
        return op_name(module, node) == "builtins.len"
    if isinstance(node, ast.BinOp) and isinstance(node.right, ast.Constant) and node.right.value:
        names -= {"divide"}
    is_total = names <= _QUIET and not (refuses_some_numbers(module, node))
    return is_total and always_fits(module, node)


def _selects_a_range(item: ast.expr) -> bool:
    return isinstance(item, ast.Slice) or getattr(item, "value", 0) in (None, ...)
