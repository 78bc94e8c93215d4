"""Which expressions may share memory, as far as the source tells."""

import ast
import enum
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ndprof.model.calls import Effect
from ndprof.source.behaviour import behaviour
from ndprof.source.module import Module, remembered, unless_circular
from ndprof.source.scopes import Comprehension, Function

#: Attributes of an array that say nothing of its elements, and those that are views of it.
METADATA = frozenset({"dtype", "itemsize", "nbytes", "ndim", "shape", "size"})
_VIEWS = frozenset({"T", "flat", "imag", "mT", "real"})
_OPERATORS = (ast.BinOp, ast.Compare, ast.UnaryOp)
_CONTAINERS = (ast.Dict, ast.List, ast.Set, ast.Tuple)
_CONTAINER_MAKERS = {f"builtins.{name}" for name in ("dict", "list", "set", "sorted")} | {
    "copy.deepcopy"
}
#: How many attributes deep an object is told from others.
_LONGEST_PATH = 2

#: The attributes that lead from an object to another.
Path = tuple[str, ...]


class Origin(NamedTuple):
    """Where an object comes from: the expression that made it, or else a place outside."""

    module: Module | None = None
    #: The expression, or the parameter through which the object arrives.
    node: ast.AST | None = None
    path: Path = ()

    @property
    def is_new(self) -> bool:
        return isinstance(self.node, ast.expr) and not self.path


#: Any object that some other code can reach.
ANYWHERE = Origin()


class Overlap(enum.IntEnum):
    NEVER = 0
    #: They come from different places, but nothing here keeps a caller from passing one twice.
    UNLIKELY = 1
    POSSIBLE = 2


@remembered
def origins(module: Module, expression: ast.expr) -> set[Origin]:
    """Return the objects that a value may be, be a view of, or hold. A number has none."""
    return set(_Tracer(module).origins(expression))


def contents(module: Module, expression: ast.expr) -> set[Origin]:
    """Return the same, with whatever a list or a dict may have gained since it was made."""
    found = origins(module, expression)
    is_container = any(map(_is_container, found))
    return found | {ANYWHERE} if is_container and not module.seen.arrays(expression) else found


def overlap(first: Iterable[Origin], second: Iterable[Origin]) -> Overlap:
    others = list(second)
    return max((_overlap(a, b) for a in first for b in others), default=Overlap.NEVER)


def is_private(origin: Origin) -> bool:
    """Whether the object was made in its function, and no other code can reach it meanwhile."""
    if not (origin.module and origin.is_new and isinstance(origin.node, ast.expr)):
        return False
    return holders(origin.module, origin.node) is not None


@unless_circular
def holders(module: Module, expression: ast.expr) -> list[ast.expr] | None:
    """Return the expressions that a value flows on to, whole or as a view, itself among them.

    None if it gets where it cannot be followed, as into an attribute. To return it is fine.
    """
    found = {expression: None}
    pending = [expression]
    while pending:
        if (onward := _onward(module, pending.pop())) is None:
            return None
        fresh = [node for node in onward if node not in found]
        found.update(dict.fromkeys(fresh))
        pending += fresh
    return list(found)


def _is_container(origin: Origin) -> bool:
    """Whether it is a new list, dict or set."""
    if origin.module and isinstance(origin.node, ast.Call):
        return origin.module.scopes.qualified(origin.node.func) in _CONTAINER_MAKERS
    return isinstance(origin.node, ast.List | ast.Dict | ast.Set | Comprehension)


def _overlap(first: Origin, second: Origin) -> Overlap:
    shared = min(len(first.path), len(second.path))
    if first.node is second.node and first.path[:shared] == second.path[:shared]:
        return Overlap.POSSIBLE
    if (first.is_new and second.is_new) or _is_newer(first, second) or _is_newer(second, first):
        return Overlap.NEVER
    return Overlap.NEVER if is_private(first) or is_private(second) else Overlap.UNLIKELY


def _is_newer(made: Origin, given: Origin) -> bool:
    """Whether one object was made after the other had been passed to the same function."""
    if not (made.module and made.node and made.is_new and isinstance(given.node, ast.arg)):
        return False
    scopes = made.module.scopes
    is_array = not given.path and any(
        made.module.seen.arrays(read)
        for read in scopes.reads(scopes.variable(given.node.arg, given.node))
    )
    return is_array and scopes.frame(made.node) is scopes.scope(given.node)


def _onward(module: Module, value: ast.expr) -> list[ast.expr] | None:
    """Return the next expressions that may hold a value's memory."""
    if module.seen.is_number(value):
        return []
    parent = module.file.parent(value)
    if isinstance(parent, ast.keyword):
        parent = module.file.parent(parent)
    match parent:
        case ast.Assign(targets=targets):
            return _into(module, targets) if value is parent.value else []
        case (
            ast.AnnAssign(target=target) | ast.For(target=target) | ast.comprehension(target=target)
        ):
            return _into(module, [target])
        case ast.NamedExpr(target=target):
            onward = _into(module, [target])
            return None if onward is None else [parent, *onward]
        case ast.AugAssign(target=target):
            if value is target:
                return _into(module, [target])
            return [] if module.seen.rows(parent) or module.seen.is_number(target) else None
        case ast.Subscript():
            is_taken = value is parent.value and isinstance(parent.ctx, ast.Load)
            return [parent] if is_taken and not _is_copy(module, parent) else []
        case ast.Attribute(attr=name):
            outer = module.file.parent(parent)
            if isinstance(outer, ast.Call) and outer.func is parent:
                return _through(module, outer, value)
            return None if name == "flags" else [] if name in METADATA else [parent]
        case ast.Call(func=function):
            return None if value is function else _through(module, parent, value)
        case ast.BinOp() if not module.seen.rows(parent) and not module.seen.arrays(value):
            return [parent]  # lists that are joined hold the same items
        case ast.Yield() | ast.YieldFrom() | ast.Await() | ast.Lambda() | ast.withitem():
            return None
        case ast.FormattedValue() | ast.Slice():
            return []
        case ast.expr():
            return [] if isinstance(parent, _OPERATORS) else [parent]
    return [] if isinstance(parent, ast.stmt) and not isinstance(parent, ast.Match) else None


def _into(module: Module, targets: Iterable[ast.expr]) -> list[ast.expr] | None:
    onward: list[ast.expr] = []
    for target in targets:
        found: list[ast.expr] | list[ast.Name] | None = None
        if isinstance(target, ast.Name):
            found = module.flow.uses(target)
        elif isinstance(target, ast.Tuple | ast.List):
            found = _into(module, target.elts)
        elif isinstance(target, ast.Subscript) and _holds_numbers(module, target.value):
            found = []
        if found is None:
            return None
        onward += found
    return onward


def _through(module: Module, call: ast.Call, value: ast.expr) -> list[ast.expr] | None:
    if helper := module.helper(call):
        for name in (name for name, given in helper.arguments.items() if given is value):
            variable = helper.module.scopes.variable(name, _body(helper.function))
            reads = helper.module.scopes.reads(variable)
            if helper.module.scopes.is_read_elsewhere(variable):
                return None
            if any(holders(helper.module, read) is None for read in reads):
                return None
        returned = _returned(helper.module, helper.function)
        names = (getattr(origin.node, "arg", "") for origin in returned or ())
        is_returned = returned is None or any(helper.arguments.get(name) is value for name in names)
        return [call] if is_returned else []
    does = behaviour(module, call)
    return None if value in does.kept else [call] if value in does.viewed else []


def _holds_numbers(module: Module, expression: ast.expr) -> bool:
    types = module.seen.types(expression)
    return bool(types) and all(each.is_array and each.kind in "biufc" for each in types)


def _is_copy(module: Module, index: ast.Subscript) -> bool:
    """Whether an index gives a number or a new array, as one with an array or a mask does."""
    reads = [call for call in module.seen.calls(index) if call.op.name == "getitem"]
    is_copy = bool(reads) and all(call.effect is not Effect.VIEW for call in reads)
    return is_copy and _holds_numbers(module, index.value)


def _body(function: ast.FunctionDef | ast.Lambda) -> ast.AST:
    return function.body if isinstance(function, ast.Lambda) else function.body[0]


@unless_circular
def _returned(module: Module, function: ast.FunctionDef | ast.Lambda) -> set[Origin] | None:
    """Return the origins of a function's results, without the arrays that only it has."""
    values = [function.body] if isinstance(function, ast.Lambda) else []
    for node in ast.walk(function):
        if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom) and node.value:
            values.append(node.value)
    return {
        origin
        for origin in _Tracer(module).origins(*values)
        if not (origin.node and module.file.is_within(origin.node, function) and is_private(origin))
        or _is_container(origin)
    }


class _Tracer:
    """Follows values backwards within one file, through each node once."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._pending: list[tuple[ast.AST, Path]] = []

    def origins(self, *nodes: ast.expr) -> Iterator[Origin]:
        self._follow(nodes, ())
        visited = set()
        while self._pending:
            if (step := self._pending.pop()) in visited:
                continue
            visited.add(step)
            node, path = step
            if len(path) > _LONGEST_PATH:
                self._follow([node], path[:_LONGEST_PATH])  # what holds it stands for it
            elif isinstance(node, ast.expr) and not _is_binding(node):
                yield from self._of_value(node, path)
            else:
                yield from self._of_binding(node, path)

    def _follow(self, nodes: Iterable[ast.AST], path: Path) -> None:
        self._pending += ((node, path) for node in nodes)

    def _of_value(self, node: ast.expr, path: Path) -> Iterator[Origin]:
        module = self._module
        if isinstance(node, ast.Constant | ast.Slice) or module.seen.is_number(node):
            return
        if name := module.scopes.qualified(node):
            yield from () if name.startswith(("builtins.", "math", "numpy")) else [ANYWHERE]
            return
        match node:
            case ast.Name():
                self._follow(bindings := module.flow.definitions(node), path)
                yield from () if bindings else [ANYWHERE]
            case ast.Attribute(value=value, attr=name):
                is_view = name in _VIEWS
                self._follow(
                    [] if name in METADATA else [value], path if is_view else (name, *path)
                )
            case ast.Subscript() if isinstance(node.ctx, ast.Load) and _is_copy(module, node):
                yield Origin(module, node, path)
            case ast.Subscript(value=value) | ast.Starred(value=value):
                yield from self._of_items(value, path)
            case ast.Call():
                yield Origin(module, node, path)
                yield from self._of_result(node, path)
            case ast.IfExp(body=body, orelse=orelse):
                self._follow([body, orelse], path)
            case ast.BoolOp(values=values):
                self._follow(values, path)
            case ast.NamedExpr(value=value):
                self._follow([value], path)
            case _ if isinstance(node, (*_OPERATORS, *_CONTAINERS, Comprehension, ast.JoinedStr)):
                yield Origin(module, node, path)
                self._follow(_items_of(module, node), path)
            case _:
                yield ANYWHERE

    def _of_items(self, container: ast.expr, path: Path) -> Iterator[Origin]:
        self._follow([container], path)
        if _may_have_gained_items(self._module, container) is not False:
            yield ANYWHERE

    def _of_binding(self, binding: ast.AST, path: Path) -> Iterator[Origin]:
        module = self._module
        if isinstance(binding, ast.arg):
            yield Origin(module, binding, path)
            return
        target, parent = binding, module.file.parent(binding)
        while isinstance(parent, ast.Tuple | ast.List | ast.Starred):
            target, parent = parent, module.file.parent(parent)
        match parent:
            case ast.Assign(value=value) | ast.NamedExpr(value=value) if target is binding:
                self._follow([value], path)
            case ast.AnnAssign(value=ast.expr() as value):
                self._follow([value], path)
            case ast.Assign(value=value) if paired := _paired(target, value).get(binding):
                self._follow([paired], path)
            case ast.Assign(value=value) | ast.For(iter=value) | ast.comprehension(iter=value):
                yield from self._of_items(value, path)
            case ast.AugAssign(target=ast.Name() as name):
                self._follow(module.flow.definitions(name), path)
                yield Origin(module, name, path)  # a number is not updated, but replaced
            case ast.Delete():
                pass
            case _:
                yield from () if isinstance(binding, Function | ast.ClassDef) else [ANYWHERE]

    def _of_result(self, call: ast.Call, path: Path) -> Iterator[Origin]:
        helper = self._module.helper(call)
        returned = _returned(helper.module, helper.function) if helper else None
        if helper is None or returned is None:
            does = behaviour(self._module, call)
            self._follow(does.viewed, path)
            yield from [ANYWHERE] if does.unknown else ()
            return
        for origin in returned:
            node = origin.node
            if not (
                isinstance(node, ast.arg) and helper.module.file.is_within(node, helper.function)
            ):
                yield origin._replace(path=(origin.path + path)[:_LONGEST_PATH])
            elif node.arg in helper.arguments:
                self._follow([helper.arguments[node.arg]], origin.path + path)
            else:
                yield ANYWHERE


def _is_binding(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)


def _items_of(module: Module, node: ast.expr) -> Sequence[ast.expr]:
    match node:
        case ast.List() | ast.Set() | ast.Tuple():
            return node.elts
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
            return [node.elt]
        case ast.DictComp():
            return list(filter(None, [node.key, node.value]))
        case ast.Dict():
            return node.values
        case ast.BinOp(left, ast.Add() | ast.Mult(), right) if not module.seen.rows(node):
            # Lists that are joined or repeated hold the same items.
            return [each for each in (left, right) if not module.seen.arrays(each)]
    return ()


@unless_circular
def _may_have_gained_items(module: Module, container: ast.expr) -> bool:
    """Whether it can be a list or a dict, into which something was put since it was made."""
    if _holds_numbers(module, container):
        return False
    return any(map(_may_hold_objects, _Tracer(module).origins(container)))


def _paired(target: ast.AST, value: ast.expr) -> dict[ast.AST, ast.expr]:
    """Return the value of each name in `a, b = c, d`."""
    if not (isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)):
        return {}
    has_star = any(isinstance(node, ast.Starred) for node in [*target.elts, *value.elts])
    return {} if has_star else dict(zip(target.elts, value.elts, strict=False))


def _may_hold_objects(origin: Origin) -> bool:
    """Whether it can be a list or a dict. What NumPy and operators on arrays make is neither."""
    module, node = origin.module, origin.node
    if module is None or not origin.is_new or not isinstance(node, ast.expr):
        return True
    if isinstance(node, ast.Call):
        name = module.scopes.qualified(node.func) or ""
        is_wrapper = name in ("builtins.enumerate", "builtins.range", "builtins.zip")
        return not (is_wrapper or module.seen.rows(node) or module.helper(node))
    return not isinstance(node, ast.Tuple) and not module.seen.rows(node)
