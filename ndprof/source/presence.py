"""Names and attributes that may have no value yet, so that code cannot read them any earlier."""

import ast

from ndprof.source.definitions import definitions_before
from ndprof.source.module import Module, remembered

_CONSTRUCTORS = ("__init__", "__post_init__")
#: How many calls deep a constructor is followed into the methods that set things up.
_MOST_DEPTH = 3


def may_be_unset(module: Module, node: ast.expr, statement: ast.stmt) -> bool:
    """Whether a variable, or the last attribute of a path, may be missing before a statement."""
    if module.scopes.qualified(node):
        return False
    if isinstance(node, ast.Attribute):
        return _is_set_late(module, node) and not _is_met_before(module, node, statement)
    if isinstance(node, ast.Name) and definitions_before(module, node.id, statement):
        return not module.flow.is_always_bound(module.scopes.variable_of(node), statement)
    return False


def is_always_found(module: Module, node: ast.Attribute) -> bool:
    """Whether `self.name` was set by its own constructor, so that no `__getattr__` runs for it."""
    own, project = _class_around(module, node), module.project
    if not (own and ast.unparse(node.value) == "self" and _gives(own, node.attr)):
        return False
    if project.members("__setattr__"):  # which may keep the value anywhere
        return False
    # A subclass that wraps another object leaves that constructor out.
    owners = ((at, _class_around(at, method)) for at, method in project.methods("__getattr__"))
    return all(each and each is not own and _is_root(at, each) for at, each in owners)


def _is_root(module: Module, owner: ast.ClassDef) -> bool:
    return all((module.scopes.qualified(b) or "").startswith("builtins.") for b in owner.bases)


@remembered
def _is_set_late(module: Module, node: ast.Attribute) -> bool:
    """Whether the program assigns an attribute, but no class gives it to all of its objects."""
    members = module.project.named_members(node.attr)
    owners = {_class_around(*each) for each in members}
    own = _class_around(module, node)
    if own and own in owners and not own.bases and ast.unparse(node.value) == "self":
        owners = {own}
    return bool(members) and not any(each and _gives(each, node.attr) for each in owners)


def _class_around(module: Module, node: ast.AST) -> ast.ClassDef | None:
    return next((n for n in module.file.ancestors(node) if isinstance(n, ast.ClassDef)), None)


def _gives(owner: ast.ClassDef, name: str) -> bool:
    methods = {each.name: each for each in owner.body if isinstance(each, ast.FunctionDef)}

    def assigns(block: list[ast.stmt], target: str, depth: int = _MOST_DEPTH) -> bool:
        for statement in block:
            match statement:
                case ast.Assign() | ast.AnnAssign():
                    stored = (n for n in ast.walk(statement) if _is_stored(n))
                    if target in map(ast.unparse, stored):
                        return True
                case ast.If(_, body, other):
                    if assigns(body, target, depth) and assigns(other, target, depth):
                        return True
                case ast.Raise():
                    return True
                case ast.Expr(ast.Call(ast.Attribute(ast.Name("self"), called))) if depth:
                    if called in methods and assigns(methods[called].body, target, depth - 1):
                        return True
            if block is not owner.body and any(type(n) is ast.Return for n in ast.walk(statement)):
                break
        return False

    constructors = (methods[each] for each in _CONSTRUCTORS if each in methods)
    is_of_class = name in methods or assigns(owner.body, name)
    return is_of_class or any(assigns(each.body, f"self.{name}") for each in constructors)


def _is_stored(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _is_met_before(module: Module, path: ast.Attribute, statement: ast.stmt) -> bool:
    """Whether every way to a statement, or the header of a loop, reads or assigns a path."""
    file, text, frame = module.file, ast.unparse(path), module.scopes.frame(statement)
    for node in _attributes(module, frame):
        if node.attr != path.attr or ast.unparse(node) != text:
            continue
        if any(isinstance(each, ast.BoolOp | ast.IfExp) for each in file.ancestors(node)):
            continue
        if not file.is_within(node, statement):
            if module.flow.always_precedes(node, statement):
                return True
        elif isinstance(statement, ast.For) and file.is_within(node, statement.iter):
            return True
    return False


@remembered
def _attributes(module: Module, frame: ast.AST) -> list[ast.Attribute]:
    nodes = (each for each in ast.walk(frame) if isinstance(each, ast.Attribute))
    return [each for each in nodes if module.scopes.scope(each) is frame]
