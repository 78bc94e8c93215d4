"""What running some code may read and change, through the program's own functions too."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from ndprof.source.aliases import METADATA, Origin, Overlap, contents, is_private, origins, overlap
from ndprof.source.behaviour import behaviour
from ndprof.source.control_flow import parts_of
from ndprof.source.definitions import may_be_list
from ndprof.source.implicit import deferred_code, implicit_functions
from ndprof.source.module import Helper, Module, is_generator, remembered
from ndprof.source.scopes import Comprehension, Function, Variable, bound_name, is_read

#: How many calls deep the program's own functions are read.
_MOST_DEPTH = 6
#: Marks the name of an attribute that may be a global of another module, as in `config.dt`.
_GLOBAL = "global "
_LOADED = ("math", "numpy")
#: Two expressions, as text, that must share no memory when the patched statements begin.
Disjoint = frozenset[tuple[str, str]]


class Access(NamedTuple):
    """An expression whose object is read or written."""

    module: Module
    expression: ast.expr

    @property
    def origins(self) -> set[Origin]:
        return origins(self.module, self.expression)


@dataclass
class Effects:
    #: Variables and attribute names that are read, and those that are bound.
    reads: set[Variable] = field(default_factory=set)
    binds: set[Variable] = field(default_factory=set)
    loads: set[str] = field(default_factory=set)
    stores: set[str] = field(default_factory=set)
    #: Objects whose contents are read, and those that are written.
    inputs: set[Access] = field(default_factory=set)
    mutates: set[Access] = field(default_factory=set)
    #: As in `Behaviour`.
    draws: bool = False
    interacts: bool = False
    unknown: bool = False

    def __or__(self, other: "Effects") -> "Effects":
        """Return what either may do."""
        return _joined([self, other])

    @property
    def is_pure(self) -> bool:
        """Whether the code gives a value and nothing else, so that it can be moved or dropped."""
        changes = self.binds or self.stores or self.mutates
        return not (changes or self.draws or self.interacts or self.unknown)


def effects(module: Module, *nodes: ast.AST) -> Effects:
    """Return what statements or expressions may do, on any branch."""
    found = [_effects_at(module, (node, _MOST_DEPTH)) for node in nodes]
    return found[0] if len(found) == 1 else _joined(found)


def _joined(parts: Iterable[Effects]) -> Effects:
    fields = vars(Effects())
    for part in parts:
        for name, value in vars(part).items():
            fields[name] |= value
    return Effects(**fields)


def is_pure(module: Module, expression: ast.expr) -> bool:
    return effects(module, expression).is_pure


def effects_between(module: Module, first: ast.AST, second: ast.AST) -> Effects:
    """Return what may happen after the step of one node, and before that of another."""
    steps = module.flow.between(first, second)
    return effects(module, *(part for step in steps for part in parts_of(step)))


def may_rebind(module: Module, change: Effects, value: Effects) -> bool:
    """Whether a variable or an attribute that `value` reads may come to mean another object."""
    if not change.binds.isdisjoint(value.reads):
        return True
    stores, loads = change.stores | _globals(change.binds), value.loads | _globals(value.reads)
    if not stores.isdisjoint(loads):
        return True
    return change.unknown and (bool(value.loads) or any(_is_open(module, v) for v in value.reads))


def _globals(variables: set[Variable]) -> set[str]:
    return {_GLOBAL + each.name for each in variables if isinstance(each.scope, ast.Module)}


def _is_open(module: Module, variable: Variable) -> bool:
    is_global = isinstance(variable.scope, ast.Module)
    return module.scopes.is_bound_elsewhere(variable) or (
        is_global and module.project.is_set_from_outside(variable.name)
    )


def leaves_alone(module: Module, change: Effects, value: Effects) -> Disjoint | None:
    """Return None if `change` may alter what `value` reads; else what that takes for granted."""
    shared = (o for access in value.inputs for o in contents(*access) if not is_private(o))
    if may_rebind(module, change, value) or (change.unknown and any(shared)):
        return None
    pairs: set[tuple[str, str]] = set()
    written = {each: each.origins for each in change.mutates}
    read = {each: contents(*each) for each in value.inputs}
    for target, source in product(written, read):
        verdict = overlap(written[target], read[source])
        if verdict is Overlap.UNLIKELY:
            first, second = (_fixed_array(module, each, change) for each in (target, source))
            if first is None or second is None or first == second:
                return None
            pairs.add((min(first, second), max(first, second)))
        elif verdict is Overlap.POSSIBLE:
            return None
    return frozenset(pairs)


def _fixed_array(module: Module, access: Access, change: Effects) -> str | None:
    """Return the array that an access is a part of, if one name or path gives it throughout."""
    if access.module is not module:
        return None
    for node in _wholes(module, access.expression):
        is_fixed = not may_rebind(module, change, effects(module, node))
        if is_path(node) and is_fixed and module.seen.arrays(node):
            return ast.unparse(node)
    return None


def _wholes(module: Module, node: ast.expr) -> Iterator[ast.expr]:
    """Yield an expression, and then each array that it was taken from, by an index or a loop."""
    for _ in range(_MOST_DEPTH):
        yield node
        if isinstance(node, ast.Subscript):
            node = node.value
            continue
        bindings = module.flow.definitions(node) if isinstance(node, ast.Name) else ()
        parents = [module.file.parent(binding) for binding in bindings]
        match [parent for parent in parents if not isinstance(parent, ast.AugAssign)]:
            case [ast.For(iter=whole) | ast.Assign(value=ast.Subscript(value=whole))] if all(
                module.flow.definitions(name) == module.flow.reaching(variable, node)
                for name in ast.walk(whole)
                if isinstance(name, ast.Name) and (variable := module.scopes.variable_of(name))
            ):
                node = whole
            case _:
                return


def is_path(node: ast.expr) -> bool:
    """Whether an expression is a name, or attributes of one."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name)


def is_idle_import(node: ast.AST) -> bool:
    """Whether it only names NumPy or `math` again, as some functions do for themselves."""
    if isinstance(node, ast.ImportFrom):
        return not node.level and node.module in _LOADED
    return isinstance(node, ast.Import) and all(each.name in _LOADED for each in node.names)


def _evaluated(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes that run with this one: all but the bodies of the functions it defines."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Function | ast.Lambda):
            defaults = filter(None, [*node.args.defaults, *node.args.kw_defaults])
            pending += [*defaults, *getattr(node, "decorator_list", ())]
        else:
            pending += ast.iter_child_nodes(node)


@remembered
def _effects_at(module: Module, code: tuple[ast.AST, int]) -> Effects:
    """Return those of a node, with the calls that it makes followed so many deep."""
    root, depth = code
    found = Effects()
    for node in _evaluated(root):
        parent = module.file.parent(node)
        if name := bound_name(node):
            variable = module.scopes.variable(name, node)
            is_inner = isinstance(variable.scope, Comprehension)
            if not (is_inner and module.file.is_within(variable.scope, root)):
                found.binds.add(variable)
        match node:
            case ast.Name() if is_read(node, parent):
                found.reads.add(module.scopes.variable_of(node))
                _note_input(found, module, node)
            case ast.Attribute(attr=attribute) if not module.scopes.is_constant(node):
                is_called = isinstance(parent, ast.Call) and parent.func is node
                is_imported = module.scopes.qualified(node)
                names = {attribute} | ({_GLOBAL + attribute} if is_imported else set())
                if not isinstance(node.ctx, ast.Load):
                    found.stores |= names
                    is_operand = bool(module.seen.types(node.value))  # so ops read all of it
                    if is_operand or attribute in ("flat", "imag", "real", *METADATA):
                        found.mutates.add(Access(module, node.value))
                    elif isinstance(node.value, ast.Attribute) and node.value.attr == "flags":
                        found.mutates.add(Access(module, node.value.value))
                if is_read(node, parent) and not is_called and not module.seen.arrays(node.value):
                    found.loads |= names
                    is_every_attribute = attribute == "__dict__"
                    found.unknown |= is_every_attribute or module.project.is_property(attribute)
                    _note_input(found, module, node)
            case ast.Subscript(value=value) if not isinstance(node.ctx, ast.Load):
                found.mutates.add(Access(module, value))
            case ast.AugAssign(target=target) if not _updates_a_number(module, node):
                found.mutates.add(Access(module, target))
            case ast.Call():
                _add_call(found, module, node, depth)
            case ast.For(iter=items) | ast.comprehension(iter=items) if depth:
                for maker, deferred in deferred_code(module, items):
                    if not module.file.is_within(deferred, items):
                        found |= _effects_at(maker, (deferred, depth - 1))
            case ast.Await() | ast.Yield() | ast.YieldFrom() | ast.With() | ast.AsyncWith():
                found.unknown |= not _is_errstate(module, node)
            case ast.Import() | ast.ImportFrom() | ast.ClassDef():
                found.interacts |= not is_idle_import(node)
        for inner, function in implicit_functions(module, node):
            found |= _implicit_effects(inner, (function, depth))
    return found


@remembered
def _implicit_effects(module: Module, code: tuple[ast.FunctionDef, int]) -> Effects:
    """Return what a function does that no call shows, so that its arguments could be anything."""
    function, depth = code
    if not depth:
        return Effects(unknown=True)
    found = Effects()
    _add_helper(found, module, Helper(module, function, {}), depth - 1)
    # A `yield` counts as unknown only for the code around it.
    is_unknown = bool(found.mutates) or (found.unknown and not is_generator(function))
    # What it reads of its arguments is among the inputs of the code that runs it.
    inputs = {
        access
        for access in found.inputs
        if not all(
            module.file.is_within(o.node or module.file.tree, function) for o in access.origins
        )
    }
    return replace(found, inputs=inputs, mutates=set(), unknown=is_unknown)


def _note_input(found: Effects, module: Module, node: ast.Name | ast.Attribute) -> None:
    """`a.shape` reads no element of `a`, and `self.x` none of the rest of `self`."""
    match module.file.parent(node):
        case ast.Attribute(attr=name) as parent:
            outer = module.file.parent(parent)
            is_called = isinstance(outer, ast.Call) and outer.func is parent
            if name in METADATA or not (is_called or module.seen.arrays(node) or name == "T"):
                return
        case ast.Call(func=function) if module.scopes.qualified(function) == "builtins.len":
            if module.seen.arrays(node):
                return
    found.inputs.add(Access(module, node))


def _updates_a_number(module: Module, update: ast.AugAssign) -> bool:
    """`x += 1` makes a new number, but writes into an array or a list."""
    seen = module.seen
    if isinstance(update.target, ast.Subscript) and seen.arrays(update.target.value):
        return True  # the store into that array is the write
    if seen.rows(update) or seen.library_calls(update):
        return all(call.destination is None for call in seen.calls(update)) and bool(
            seen.rows(update)
        )
    if isinstance(update.op, ast.Mult) and may_be_list(module, update.target):
        return False
    return seen.is_number(update.target) or (seen.ran(update) and seen.is_number(update.value))


def _is_errstate(module: Module, node: ast.AST) -> bool:
    managers = [item.context_expr for item in getattr(node, "items", ())]
    names = {module.scopes.qualified(getattr(each, "func", each)) for each in managers}
    return names == {"numpy.errstate"}


def _add_call(found: Effects, module: Module, call: ast.Call, depth: int) -> None:
    if depth and (helper := module.helper(call)):
        _add_helper(found, module, helper, depth - 1)
        return
    if module.scopes.qualified(call.func) == "numpy.errstate":
        found.interacts = True
        return
    does = behaviour(module, call)
    found.mutates.update(Access(module, expression) for expression in does.mutated)
    found.draws |= does.draws
    found.interacts |= does.interacts
    found.unknown |= does.unknown


def _add_helper(found: Effects, module: Module, helper: Helper, depth: int) -> None:
    """Add what a function does beyond its own variables and the arrays that it makes."""
    inner, function = helper.module, helper.function
    parts = [function.body] if isinstance(function, ast.Lambda) else function.body
    body = _joined(_effects_at(inner, (node, depth)) for node in parts)

    def outer(variables: Iterable[Variable]) -> Iterator[Variable]:
        return (each for each in variables if not inner.file.is_within(each.scope, function))

    found.reads.update(outer(body.reads))
    found.binds.update(outer(body.binds))
    found.loads |= body.loads
    found.stores |= body.stores
    found.draws |= body.draws
    found.interacts |= body.interacts
    found.unknown |= body.unknown
    for accesses, kept in (body.inputs, found.inputs), (body.mutates, found.mutates):
        for access in accesses:
            kept.update(_seen_from_caller(module, helper, access))


def _seen_from_caller(module: Module, helper: Helper, access: Access) -> Iterator[Access]:
    for origin in access.origins:
        is_local = origin.node and helper.module.file.is_within(origin.node, helper.function)
        if is_local and isinstance(origin.node, ast.arg) and origin.node.arg in helper.arguments:
            yield Access(module, helper.arguments[origin.node.arg])
        elif not (is_local and origin.is_new):
            yield access
