"""Names and attributes that may have no value yet, so that code cannot read them any earlier."""

import ast
from collections.abc import Iterator

from ndprof.model.calls import Value
from ndprof.source.definitions import COUNTING, assigned_value, definitions_before, forms_before
from ndprof.source.module import Module, remembered

_CONSTRUCTORS = ("__init__", "__post_init__")
#: How many calls deep a constructor is followed into the methods that set things up.
_MOST_DEPTH = 3


def may_be_unset(module: Module, node: ast.expr, statement: ast.stmt) -> bool:
    """Whether a variable, or the last attribute of a path, may be missing before a statement."""
    if module.scopes.qualified(node):
        return False
    if isinstance(node, ast.Attribute):
        mentions = _certain_mentions(module, ast.unparse(node), statement)
        return _is_set_late(module, node) and not any(mentions)
    if isinstance(node, ast.Name) and definitions_before(module, node.id, statement):
        return not module.flow.is_always_bound(module.scopes.variable_of(node), statement)
    return False


def is_surely_set(module: Module, path: str, loop: ast.stmt) -> bool:
    """Whether a path's definition, or a use before the first pass, shows that it is not None."""
    if path.isidentifier():
        forms, bindings = forms_before(module, path, loop), definitions_before(module, path, loop)
        if forms and Value("NoneType") not in forms:
            return True
        if bindings and all(_is_never_none(module, each) for each in bindings):
            return True
    return any(_refuses_none(module, each) for each in _certain_mentions(module, path, loop))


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


def _certain_mentions(module: Module, path: str, statement: ast.stmt) -> Iterator[ast.expr]:
    """Yield where a path is read or assigned on every way to a statement, or in a loop's header."""
    file, root = module.file, path.partition(".")[0]
    bindings = set(definitions_before(module, root, statement))
    for read in module.scopes.reads(module.scopes.variable(root, statement)):
        around = [read, *file.ancestors(read)]
        node = around[min(path.count("."), len(around) - 1)]
        if not isinstance(node, ast.Name | ast.Attribute) or ast.unparse(node) != path:
            continue
        may_skip = any(isinstance(each, ast.BoolOp | ast.IfExp) for each in around)
        if may_skip or module.scopes.scope(read) is not module.scopes.frame(statement):
            continue
        if file.is_within(node, statement):
            is_certain = isinstance(statement, ast.For) and file.is_within(node, statement.iter)
        else:
            is_same = bindings <= module.flow.definitions(read)
            is_certain = is_same and module.flow.always_precedes(node, statement)
        yield from [node] if is_certain else []


def _refuses_none(module: Module, node: ast.expr) -> bool:
    user = module.file.parent(node)
    if isinstance(user, ast.Call):
        return module.scopes.qualified(user.func) in COUNTING
    is_index = isinstance(user, ast.Subscript) and user.slice is node  # None adds an axis
    return isinstance(user, ast.Attribute | ast.BinOp | ast.For | ast.Subscript) and not is_index


def _is_never_none(module: Module, binding: ast.AST) -> bool:
    """Whether a target takes the count of a loop, or the result of arithmetic."""
    match outer := module.file.parent(binding), outer and module.file.parent(outer):
        case ((ast.For(iter=ast.Call(function)) | ast.comprehension(iter=ast.Call(function))), _):
            return module.scopes.qualified(function) == "builtins.range"
        case ast.Tuple([first, _]), ast.For(iter=ast.Call(function)) if first is binding:
            return module.scopes.qualified(function) == "builtins.enumerate"
        case ast.AugAssign(), _:
            return True
    return isinstance(assigned_value(binding, module.file), ast.BinOp)
