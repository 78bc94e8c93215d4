"""What a node of the user's code does with arrays, by its syntax and its rows."""

import ast

from ndprof.model.calls import Array, Effect, Family
from ndprof.ops.table import facts_of
from ndprof.rules.loops.compiling.guard import UnfusableError
from ndprof.rules.loops.compiling.support import works_on_arrays
from ndprof.source.definitions import assigned_value
from ndprof.source.effects import effects, effects_between, is_pure
from ndprof.source.module import Helper, Module, remembered
from ndprof.source.operands import OPERATORS
from ndprof.source.types import Type, type_of


@remembered
def formula_of(module: Module, node: ast.AST) -> Helper | None:
    """Return the function that a node calls, if it only assigns names and returns array work."""
    helper = module.helper(node) if isinstance(node, ast.Call) else None
    if not (helper and helper.module is module and isinstance(helper.function, ast.FunctionDef)):
        return None
    function, signature = helper.function, helper.function.args
    *steps, last = function.body[1:] if ast.get_docstring(function) else function.body
    names = [each.arg for each in ast.walk(signature) if isinstance(each, ast.arg)]
    is_complete = set(names) == helper.arguments.keys()
    for step in steps:
        match step:
            case ast.Assign([ast.Name(name)]) if name not in names:
                names.append(name)
            case _:
                return None
    is_recursive = any(getattr(each, "id", "") == function.name for each in ast.walk(function))
    if is_recursive or not (is_complete and isinstance(last, ast.Return) and last.value):
        return None
    assert isinstance(node, ast.Call)
    return helper if is_pure(module, node) and works_on_arrays(module, function) else None


def result_of(module: Module, node: ast.expr) -> ast.expr:
    """Return the expression that computes a value, which for a call of a formula is inside it."""
    if not (helper := formula_of(module, node)):
        return node
    values = {
        getattr(each, "targets", [each])[0]: each.value
        for each in ast.walk(helper.function)
        if isinstance(each, ast.Assign | ast.Return) and each.value
    }
    [result] = (value for target, value in values.items() if isinstance(target, ast.Return))
    while isinstance(result, ast.Name) and (found := module.flow.definitions(result) & {*values}):
        result = values[next(iter(found))]
    return result_of(module, result)


@remembered
def slice_behind(module: Module, name: ast.expr) -> ast.Subscript | None:
    """Return the `a[1:-1]` of a name that was assigned that, if it would still give the same."""
    updates, targets = [name] if isinstance(name, ast.Name) else [], list[ast.AST]()
    for update in updates:  # `+=` leaves a name with the array that it had
        for binding in module.flow.definitions(update) - {*updates[1:], *targets}:
            if isinstance(binding, ast.Name) and type(module.file.parent(binding)) is ast.AugAssign:
                updates.append(binding)
            else:
                targets.append(binding)
    view = assigned_value(target := targets[0], module.file) if len(targets) == 1 else None
    if not (isinstance(view, ast.Subscript) and isinstance(view.value, ast.Name)):
        return None
    is_literal = not any(isinstance(each, ast.Name | ast.Call) for each in ast.walk(view.slice))
    if not (is_literal and is_array(module, view)) or works_on_arrays(module, view):
        return None
    if module.scopes.frame(target) is not module.scopes.frame(name):
        return None
    change = effects_between(module, target, name) | effects(module, module.file.statement(target))
    return (
        view
        if change.binds.isdisjoint(effects(module, view).reads) and not change.unknown
        else None
    )


def types_of(module: Module, node: ast.expr) -> set[Type]:
    """NumPy may swap the operands of `a * b`, but if one is the array, the other is the number."""
    seen, parent = module.seen, module.file.parent(node)
    if types := seen.types(node) or seen.types(result_of(module, node)):
        return types
    if not (
        isinstance(parent, ast.BinOp)
        and any(is_array(module, s) for s in (parent.left, parent.right))
    ):
        return set()
    found = [[a for a in call.arguments if not isinstance(a, Array)] for call in seen.calls(parent)]
    return {type_of(numbers[0]) for numbers in found} if all(found) else set()


def is_array(module: Module, node: ast.expr) -> bool:
    arrays = module.seen.arrays(result_of(module, node))
    return bool(arrays) and all(each.shape for each in arrays)


def output_of(module: Module, node: ast.expr) -> ast.expr | None:
    """Return the array that a call of a ufunc writes to, if that is its only setting."""
    inputs = {call.op.inputs for call in module.seen.calls(node) if call.op.family is Family.UFUNC}
    match node:
        case ast.Call(_, given, [ast.keyword("out", out)]) if inputs == {len(given)}:
            return out
        case ast.Call(_, [*given, out], []) if inputs == {len(given)}:
            return out
    return None


def has_several_dtypes(module: Module, node: ast.expr) -> bool:
    return len({each.dtype for each in module.seen.arrays(node)}) > 1


def constant(node: ast.expr) -> int:
    match node:
        case ast.Constant(int() as number):
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int() as number)):
            return -number
        case ast.UnaryOp(ast.UAdd(), operand):
            return constant(operand)
    raise UnfusableError("a setting may vary")


@remembered
def takes_arrays(module: Module, node: ast.AST) -> bool:
    """Whether this very node computes on whole arrays."""
    calls = (call for call in module.seen.calls(node) if call.effect is Effect.COMPUTE)
    return any(each.shape for call in calls for each in call.arrays)


def called(module: Module, node: ast.expr) -> tuple[str, list[ast.expr], dict[str, ast.expr]]:
    """Return the name of a node's op, its operands, and its keywords."""
    match node:
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in OPERATORS:
            return OPERATORS[type(op)], [left, right], {}
        case ast.UnaryOp(unary, operand) if type(unary) in OPERATORS:
            return OPERATORS[type(unary)], [operand], {}
        case ast.Attribute(operand, "T" | "real" | "imag"):
            return node.attr, [operand], {}
        case ast.Call(function, given, keywords) if calls := module.seen.calls(node):
            name = (module.scopes.qualified(function) or "").split(".", 1)[-1]
            if isinstance(function, ast.Attribute) and calls[0].op.family is Family.METHOD:
                name, given = function.attr, [function.value, *given]
            name, settings = facts_of(name).meaning, {k.arg or "": k.value for k in keywords}
            if given and (name != "roll" or given[1:]):
                return name, given, settings
    raise UnfusableError("it is not one of NumPy's ops")


def is_new_axis(item: ast.expr) -> bool:
    return getattr(item, "attr", getattr(item, "id", "")) == "newaxis" or (
        isinstance(item, ast.Constant) and item.value is None
    )


def is_dots(item: ast.expr) -> bool:
    return isinstance(item, ast.Constant) and item.value is ...
