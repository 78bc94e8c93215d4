"""Which expressions may share memory, as far as the source tells."""

import ast
import enum
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ndprof.model.calls import Effect
from ndprof.source.behaviour import behaviour
from ndprof.source.module import Module, remembered
from ndprof.source.scopes import Comprehension, Function

#: Attributes of an array that say nothing of its elements, and those that are views of it.
METADATA = frozenset({"dtype", "itemsize", "nbytes", "ndim", "shape", "size"})
_VIEWS = frozenset({"T", "flat", "imag", "mT", "real"})
_OPERATORS = (ast.BinOp, ast.Compare, ast.UnaryOp)
_CONTAINERS = (ast.Dict, ast.List, ast.Set, ast.Tuple)
#: How many calls deep the program's own functions are read.
_MOST_DEPTH = 6


class Origin(NamedTuple):
    """Where an object comes from: the expression that made it, or else a place outside."""

    module: Module | None = None
    #: The expression, or the parameter through which the object arrives.
    node: ast.AST | None = None
    #: The attributes that lead from there to the object.
    path: tuple[str, ...] = ()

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
    return set(_Tracer().origins(module, expression))


def overlap(first: Iterable[Origin], second: Iterable[Origin]) -> Overlap:
    others = list(second)
    return max((_overlap(a, b) for a in first for b in others), default=Overlap.NEVER)


def is_private(origin: Origin) -> bool:
    """Whether the object was made in its function, and no other code can reach it meanwhile."""
    if not (origin.module and origin.is_new and isinstance(origin.node, ast.expr)):
        return False
    return holders(origin.module, origin.node) is not None


@remembered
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
            return [] if name in METADATA else [parent]
        case ast.Call():
            return _through(module, parent, value)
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
            is_recursive = module.file.is_within(call, helper.function)
            if is_recursive or helper.module.scopes.is_read_elsewhere(variable):
                return None
            try:
                if any(holders(helper.module, read) is None for read in reads):
                    return None
            except RecursionError:  # functions that call each other
                return None
        is_returned = not origins(module, call).isdisjoint(origins(module, value))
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


class _Tracer:
    """Follows values backwards, through each binding once."""

    def __init__(self, depth: int = 0) -> None:
        self._depth = depth
        self._visited: set[ast.AST] = set()

    def origins(self, module: Module, node: ast.expr) -> Iterator[Origin]:
        if isinstance(node, ast.Constant | ast.Slice) or module.seen.is_number(node):
            return
        if module.scopes.qualified(node):
            name = module.scopes.qualified(node) or ""
            yield from () if name.startswith(("builtins.", "math", "numpy")) else [ANYWHERE]
            return
        match node:
            case ast.Name():
                bindings = module.flow.definitions(node)
                yield from () if bindings else [ANYWHERE]
                for binding in bindings - self._visited:
                    self._visited.add(binding)
                    yield from self._bound(module, binding)
            case ast.Attribute(value=value, attr=name) if name in _VIEWS:
                yield from self.origins(module, value)
            case ast.Attribute(value=value, attr=name) if name not in METADATA:
                for origin in self._deeper(module, value):
                    yield origin._replace(path=(*origin.path, name))
            case ast.Subscript() if isinstance(node.ctx, ast.Load) and _is_copy(module, node):
                yield Origin(module, node)
            case ast.Subscript(value=value) | ast.Starred(value=value):
                yield from self._items(module, value)
            case ast.Call():
                yield from self._result(module, node)
            case ast.IfExp(body=body, orelse=orelse):
                yield from self._all(module, [body, orelse])
            case ast.BoolOp(values=values):
                yield from self._all(module, values)
            case ast.NamedExpr(value=value):
                yield from self.origins(module, value)
            case _ if isinstance(node, (*_OPERATORS, *_CONTAINERS, Comprehension, ast.JoinedStr)):
                yield Origin(module, node)
                if isinstance(node, ast.List | ast.Tuple):
                    yield from self._all(module, node.elts)
                elif isinstance(node, ast.ListComp | ast.GeneratorExp):
                    yield from self.origins(module, node.elt)
                elif isinstance(node, ast.Dict):
                    yield from self._all(module, node.values)
            case ast.Attribute():
                pass
            case _:
                yield ANYWHERE

    def _deeper(self, module: Module, node: ast.expr) -> Iterable[Origin]:
        """Start afresh, but not for ever, as on `node = node.next`."""
        is_deep = self._depth >= _MOST_DEPTH
        return [ANYWHERE] if is_deep else set(_Tracer(self._depth + 1).origins(module, node))

    def _all(self, module: Module, nodes: Iterable[ast.expr]) -> Iterator[Origin]:
        for node in nodes:
            yield from self.origins(module, node)

    def _items(self, module: Module, container: ast.expr) -> Iterator[Origin]:
        found = list(self.origins(module, container))
        yield from found
        # Something else may have been put into a list since it was made.
        if not _holds_numbers(module, container) and any(map(_may_hold_objects, found)):
            yield ANYWHERE

    def _bound(self, module: Module, binding: ast.AST) -> Iterator[Origin]:
        if isinstance(binding, ast.arg):
            yield Origin(module, binding)
            return
        target, parent = binding, module.file.parent(binding)
        while isinstance(parent, ast.Tuple | ast.List | ast.Starred):
            target, parent = parent, module.file.parent(parent)
        match parent:
            case ast.Assign(value=value) | ast.NamedExpr(value=value) if target is binding:
                yield from self.origins(module, value)
            case ast.AnnAssign(value=ast.expr() as value):
                yield from self.origins(module, value)
            case ast.Assign(value=value) if paired := _paired(target, value).get(binding):
                yield from self.origins(module, paired)
            case ast.Assign(value=value) | ast.For(iter=value) | ast.comprehension(iter=value):
                yield from self._items(module, value)
            case ast.AugAssign(target=ast.Name() as name):
                for earlier in module.flow.definitions(name) - self._visited:
                    self._visited.add(earlier)
                    yield from self._bound(module, earlier)
                yield Origin(module, name)  # a number is not updated, but replaced
            case ast.Delete():
                pass
            case _:
                yield from () if isinstance(binding, Function | ast.ClassDef) else [ANYWHERE]

    def _result(self, module: Module, call: ast.Call) -> Iterator[Origin]:
        yield Origin(module, call)
        helper = module.helper(call)
        if helper is None or self._depth >= _MOST_DEPTH:
            does = behaviour(module, call)
            yield from self._all(module, does.viewed)
            yield from [ANYWHERE] if does.unknown else ()
            return
        inner, function = helper.module, helper.function
        returned = [function.body] if isinstance(function, ast.Lambda) else []
        for node in ast.walk(function):
            if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom) and node.value:
                returned.append(node.value)
        for origin in _Tracer(self._depth + 1)._all(inner, returned):
            is_local = origin.node is not None and inner.file.is_within(origin.node, function)
            if isinstance(origin.node, ast.arg) and is_local:
                given = helper.arguments.get(origin.node.arg)
                for outer in self._deeper(module, given) if given else [ANYWHERE]:
                    yield outer._replace(path=outer.path + origin.path)
            elif not (is_local and is_private(origin)):
                yield origin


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
