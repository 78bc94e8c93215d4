"""The types of single numbers, which leave no rows, from where they were defined."""

import ast
from collections.abc import Iterator

from ndprof.model.calls import Argument, Value
from ndprof.source.file import SourceFile
from ndprof.source.module import Module
from ndprof.source.scopes import Function
from ndprof.source.types import type_of

#: How many definitions and calls back a type is followed.
_MOST_DEPTH = 5
COUNTING = ("builtins.enumerate", "builtins.len", "builtins.range", "builtins.zip")
#: Arithmetic on these gives the later one.
_WIDENING = ("int", "float", "numpy.float64")


def definitions_before(module: Module, name: str, statement: ast.stmt) -> list[ast.AST]:
    """Return the bindings that may be in force when a statement starts, apart from its own."""
    found = module.flow.reaching(module.scopes.variable(name, statement), statement)
    return [each for each in found if not module.file.is_within(each, statement)]


def is_bound_before(module: Module, name: str, statement: ast.stmt) -> bool:
    bindings, precedes = definitions_before(module, name, statement), module.flow.always_precedes
    return any(isinstance(each, ast.arg) or precedes(each, statement) for each in bindings)


def forms_before(module: Module, name: str, statement: ast.stmt) -> list[Argument]:
    """Return what a name may hold when a statement starts. Empty if that is not known."""
    return _of_bindings(module, definitions_before(module, name, statement), _MOST_DEPTH)


def inferred_forms(module: Module, node: ast.expr, depth: int = _MOST_DEPTH) -> list[Argument]:
    """Return an expression's forms, by the rules of Python's numbers if it has no rows."""
    if forms := module.seen.forms(node):
        return list(forms)
    match node:
        case ast.Name():
            return _of_bindings(module, list(module.flow.definitions(node)), depth)
        case ast.Tuple():
            return [Value("tuple")]
        case ast.List() | ast.ListComp():
            return [Value("list")]
        case ast.Subscript(ast.Attribute(attr="shape"), ast.Constant()):
            return [Value("int")]
        case ast.Attribute(attr="size" | "ndim"):
            return [Value("int")]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return inferred_forms(module, operand, depth)
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.FloorDiv()):
            sides = [inferred_forms(module, side, depth) for side in (node.left, node.right)]
            names = [{type_of(form).name for form in side} for side in sides]
            if all(len(each) == 1 and each <= set(_WIDENING) for each in names):
                least = "float" if isinstance(node.op, ast.Div) else "int"
                return [Value(max(least, *names[0], *names[1], key=_WIDENING.index))]
    return []


def sources(module: Module, node: ast.expr | None, depth: int = _MOST_DEPTH) -> Iterator[ast.expr]:
    """Yield the expressions whose value the source gives to a name or an attribute somewhere."""
    match node:
        case ast.Name() if depth:
            bindings = list(module.flow.definitions(node))
        case ast.Attribute(attr=name) if depth:
            bindings = [each for each in module.project.members(name) if module.file.parent(each)]
        case ast.IfExp(body=body, orelse=orelse):
            yield from (*sources(module, body, depth), *sources(module, orelse, depth))
            return
        case _:
            yield from [node] if node else []
            return
    for binding in bindings:
        for value in (*_values(module, binding), default_of(module, binding)):
            yield from sources(module, value, depth - 1)


def is_list(node: ast.expr) -> bool:
    match node:
        case ast.List() | ast.ListComp() | ast.BinOp(ast.List(), ast.Mult()):
            return True
        case ast.Call(ast.Attribute(attr="tolist") | ast.Name("list" | "sorted")):
            return True
    return False


def may_be_list(module: Module, node: ast.expr) -> bool:
    """Whether the source gives an expression a list somewhere. To index that leaves no rows."""
    return any(map(is_list, sources(module, node)))


def may_be_number(module: Module, node: ast.expr) -> bool:
    """The same for a single number, arithmetic on which leaves none either."""
    return any(map(module.seen.is_number, sources(module, node)))


def may_be_none(module: Module, node: ast.expr) -> bool:
    return any(getattr(each, "value", 0) is None for each in sources(module, node))


def loops_around(module: Module, node: ast.AST) -> int:
    return sum(isinstance(each, ast.For | ast.While) for each in module.file.ancestors(node))


def default_of(module: Module, parameter: ast.AST) -> ast.expr | None:
    if not isinstance(given := module.file.parent(parameter), ast.arguments):
        return None
    positional = zip([*given.posonlyargs, *given.args][::-1], given.defaults[::-1], strict=False)
    pairs = (*positional, *zip(given.kwonlyargs, given.kw_defaults, strict=True))
    return next((default for each, default in pairs if each is parameter), None)


def assigned_value(target: ast.AST, file: SourceFile) -> ast.expr | None:
    """Return the expression for the value that a target takes."""
    parent = file.parent(target) or target
    match parent, file.parent(parent):
        case ast.Assign(value=value), _:
            return value
        case ast.Tuple(elts=targets), ast.Assign(value=value):
            if any(
                isinstance(each, ast.Starred) for each in (*targets, *getattr(value, "elts", ()))
            ):
                return None
            position = [each is target for each in targets].index(True)
            if isinstance(value, ast.Tuple) and len(value.elts) == len(targets):
                return value.elts[position]
            if isinstance(value, ast.Attribute) and value.attr == "shape":
                return ast.Subscript(value, ast.Constant(position), ast.Load())
    return None


def _of_bindings(module: Module, bindings: list[ast.AST], depth: int) -> list[Argument]:
    forms: list[Argument] = []
    for binding in bindings if depth else ():
        values = _values(module, binding)
        found = [inferred_forms(module, value, depth - 1) if value else [] for value in values]
        if not (found and all(found)):
            return []
        forms += (form for each in found for form in each)
    return forms


def _values(module: Module, binding: ast.AST) -> list[ast.expr | None]:
    is_parameter = isinstance(binding, ast.arg)
    return _passed(module, binding) if is_parameter else [assigned_value(binding, module.file)]


def _passed(module: Module, parameter: ast.AST) -> list[ast.expr | None]:
    """Return a parameter's arguments, if the run's only way into the function is by such calls."""
    function = module.scopes.scope(parameter)
    if not isinstance(function, Function) or module.file.filename not in module.project.scripts:
        return []
    reads = module.scopes.reads(module.scopes.variable(function.name, function))
    calls = [module.file.parent(read) for read in reads]
    helpers = [
        module.helper(call) if isinstance(call, ast.Call) and call.func is read else None
        for read, call in zip(reads, calls, strict=True)
    ]
    name = getattr(parameter, "arg", "")
    return [
        each.arguments.get(name) if each and each.function is function else None for each in helpers
    ]
