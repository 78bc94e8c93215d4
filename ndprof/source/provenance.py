"""Traces a number that left no rows back to where it was made."""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from ndprof.source.aliases import METADATA
from ndprof.source.definitions import assigned_value, default_of, inferred_forms
from ndprof.source.module import Module, remembered
from ndprof.source.scopes import Function, Variable
from ndprof.source.types import Type, type_of

#: Code that gives a value or a part of one. None is code that ndprof cannot read.
_Step = tuple[Module, ast.AST] | None
#: These give Python's own values, whatever they are given.
_PLAIN = (
    *(f"builtins.{name}." for name in ("bool", "complex", "float", "int", "len", "range", "str")),
    *("cmath.", "json.", "math.", "numpy.iinfo.", "os.", "scipy.constants.", "time.", "yaml."),
)
_PLAIN_METHODS = ("item", "tolist")
#: These hand over objects that were made elsewhere, or a type that is named by a string.
_OPAQUE = (
    *("builtins.eval.", "builtins.globals.", "concurrent.", "importlib.", "multiprocessing."),
    *("numpy.dtype.", "numpy.load.", "pickle.", "shelve."),
)
_FILLING = ("append", "extend", "insert", "setdefault", "update")


def may_be_scalar_of(module: Module, node: ast.expr, types: frozenset[str]) -> bool:
    """Whether a value can be traced to one of some NumPy types, or to code that was not seen."""
    return _leads_to(module, (node, types))


@remembered
def _leads_to(module: Module, search: tuple[ast.expr, frozenset[str]]) -> bool:
    start, types = search
    pending: list[_Step] = [(module, start)]
    visited = set(pending)
    for step in pending:
        if step is None:
            return True
        home, node = step
        forms = inferred_forms(home, node) if isinstance(node, ast.expr) else []
        seen = set(map(type_of, forms))
        if any(_holds(each, types) for each in seen) or _type_named(home, node) in types:
            return True
        if not (seen and all(each.dtype for each in seen)):
            fresh = [each for each in _steps(home, node) if each not in visited]
            visited.update(fresh)
            pending += fresh
    return False


def _holds(found: Type, types: frozenset[str]) -> bool:
    """A record or an array of objects may hold anything."""
    if found.kind in "biufc":
        return f"numpy.{np.dtype(found.dtype).name}" in types
    return found.kind in "OV"


def _type_named(module: Module, node: ast.AST) -> str:
    """Return `numpy.float32` for `np.single` too."""
    name = module.scopes.qualified(node) if isinstance(node, ast.expr) else None
    package, _, own = (name or "").partition(".")
    found = np.sctypeDict.get(own) if package == "numpy" else None
    return f"numpy.{found.__name__}" if found else ""


def _steps(module: Module, node: ast.AST) -> Iterator[_Step]:
    match node:
        case ast.Name() | ast.Attribute() if name := module.scopes.qualified(node):
            if not isinstance(getattr(node, "ctx", None), ast.Store):
                yield from _imported(module, name)
            if isinstance(node, ast.Attribute) and not module.scopes.is_constant(node):
                yield from _members(module, node.attr)
        case ast.Name(id=name):
            variable = module.scopes.variable_of(node)
            yield from _bound(module, list(module.flow.definitions(node)))
            yield from _put_into(module, variable)
            if not module.scopes.bindings(variable):
                stars = (_imported(module, f"{each}.{name}") for each in module.scopes.stars)
                found = [step for steps in stars for step in steps]
                yield from filter(None, found) if any(found) else [None]
        case ast.Attribute(holder, name) if name not in METADATA - {"dtype"}:
            members = list(_members(module, name))
            is_own = members and ast.unparse(holder) == "self"
            yield from [*members, *([] if is_own else [(module, holder)])]
        case ast.Call(function, arguments, keywords):
            name = f"{module.scopes.qualified(function)}."
            if not (name.startswith(_PLAIN) or getattr(function, "attr", "") in _PLAIN_METHODS):
                given = [] if module.function(function) else [*arguments, *keywords]
                yield from ((module, each) for each in (function, *given))
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            results = (
                n for n in ast.walk(node) if type(n) in (ast.Return, ast.Yield, ast.YieldFrom)
            )
            yield from ((module, each) for each in results)
        case ast.ClassDef(body=body):
            fields = (each.value for each in body if isinstance(each, ast.AnnAssign))
            yield from ((module, each) for each in fields if each)
        case ast.Subscript(value) | ast.Lambda(body=value):
            yield module, value
        case ast.IfExp(_, body, orelse):
            yield from [(module, body), (module, orelse)]
        case ast.Attribute() | ast.Compare() | ast.JoinedStr() | ast.comprehension():
            pass
        case _:
            yield from ((module, each) for each in ast.iter_child_nodes(node))


def _imported(module: Module, dotted: str) -> Iterator[_Step]:
    """What NumPy and the standard library return is made of their arguments."""
    if f"{dotted}.".startswith(_OPAQUE):
        yield None
        return
    is_known = dotted.partition(".")[0] in (*sys.stdlib_module_names, "numpy")
    level, parts = len(dotted) - len(dotted.lstrip(".")), dotted.lstrip(".").split(".")
    for end in () if is_known else reversed(range(len(parts))):
        home = module.project.readable("." * level + ".".join(parts[:end]), module)
        if home and (bindings := home.scopes.bindings(Variable(home.file.tree, parts[end]))):
            yield from _bound(home, list(bindings))
            yield from _put_into(home, Variable(home.file.tree, parts[end]))
            return
    if not (is_known or f"{dotted}.".startswith(_PLAIN)):
        yield None


def _members(module: Module, name: str) -> Iterator[_Step]:
    for home, member in module.project.named_members(name):
        yield from _bound(home, [member])


def _bound(module: Module, bindings: list[ast.AST]) -> Iterator[_Step]:
    """Yield what some targets, parameters, imports and definitions are given."""
    for binding in bindings:
        if isinstance(binding, ast.arg):
            yield from _passed(module, binding)
        elif isinstance(binding, Function | ast.ClassDef):
            yield module, binding
        elif isinstance(binding, ast.alias):
            name = module.scopes.meaning(binding.asname or binding.name, binding)
            yield from _imported(module, name) if name else [None]
        elif value := assigned_value(binding, module.file):
            yield module, value
        else:
            yield from _given_to(module, binding)


def _given_to(module: Module, target: ast.AST) -> Iterator[_Step]:
    for binder in module.file.ancestors(target):
        match binder:
            case ast.AugAssign(ast.Name() as old, _, value):
                yield from [(module, old), (module, value)]
            case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.NamedExpr():
                yield from [(module, binder.value)] if binder.value else []
            case ast.For(iter=items) | ast.comprehension(iter=items) | ast.withitem(items):
                yield module, items
            case ast.stmt():
                yield None
            case _:
                continue
        return


def _put_into(module: Module, variable: Variable) -> Iterator[_Step]:
    """Yield what is stored in a list or a dict under that name."""
    for read in module.scopes.reads(variable):
        match outer := module.file.parent(read), outer and module.file.parent(outer):
            case ast.Subscript(whole, _, ast.Store()) as target, _ if whole is read:
                yield from _given_to(module, target)
            case ast.Attribute(_, name), ast.Call(_, arguments, keywords) if name in _FILLING:
                yield from ((module, each) for each in (*arguments, *keywords))


def _passed(module: Module, parameter: ast.arg) -> Iterator[_Step]:
    """Yield the arguments of every call by the function's name, unless others may call it too."""
    function = module.scopes.scope(parameter)
    if not isinstance(function, Function):
        yield None
        return
    if default := default_of(module, parameter):
        yield module, default
    names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
    owner, titles = module.file.parent(function), [function.name]
    if isinstance(owner, ast.ClassDef):
        if names[:1] == [parameter.arg] == ["self"]:  # as a dataclass gets its fields
            titles, names = [owner.name], []
            yield module, owner
        elif function.name == "__init__":
            titles.append(owner.name)
    uses = [
        (caller, read)
        for caller in module.project.own_modules
        for title in titles
        for read in _reads_by_name(caller, caller.file.tree).get(title, ())
    ]
    is_called = False
    for caller, read in uses:
        match outer := caller.file.parent(read):
            case ast.Call(callee) if callee is read:
                is_called = True
                yield from ((caller, each) for each in _arguments(outer, names, parameter.arg))
            case _ if function.name == getattr(read, "id", getattr(read, "attr", "")):
                yield None  # whoever gets the function may pass it anything
    if not is_called:
        yield None


def _arguments(call: ast.Call, names: list[str], name: str) -> list[ast.expr]:
    """Return the arguments that may be a parameter's, where `names` are the positional ones."""
    keywords = [each.value for each in call.keywords if each.arg in (name, None)]
    if name not in names:
        return keywords or [*call.args, *(each.value for each in call.keywords)]
    if any(isinstance(each, ast.Starred) for each in call.args):
        return [*call.args, *keywords]
    is_bound = names[0] in ("self", "cls") and "self" not in map(ast.unparse, call.args[:1])
    position = names.index(name)
    first = position - (names[0] in ("self", "cls"))
    return [*call.args[max(first, 0) : position + (not is_bound)], *keywords]


@remembered
def _reads_by_name(module: Module, tree: ast.AST) -> Mapping[str, list[ast.expr]]:
    found: defaultdict[str, list[ast.expr]] = defaultdict(list)
    for node in module.file.children:
        match node:
            case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()):
                found[name].append(node)
    return found
