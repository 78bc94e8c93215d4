"""Whether a program could tell if some of its arrays lay in memory in another order."""

import ast
from collections.abc import Collection, Iterable

from ndprof.source.aliases import METADATA
from ndprof.source.behaviour import behaviour
from ndprof.source.module import Module
from ndprof.source.scopes import Variable
from ndprof.source.values import is_new_array

#: These give a view for one order and a copy for another, or read the memory as it lies.
_SEE_ORDER = frozenset(
    {"ascontiguousarray", "asfortranarray", "require"}
    | {"as_strided", "frombuffer", "nditer", "ravel", "reshape", "resize", "view"}
    | {"dump", "dumps", "isfortran", "save", "savez", "savez_compressed", "tobytes"}
)
#: Their settings of these names depend on the order, or demand one.
_ORDER_SETTINGS = frozenset({"order", "out", None})
_PASS_ON = (ast.BinOp, ast.Compare, ast.IfExp, ast.List, ast.Tuple, ast.UnaryOp)
_DROP = (ast.Assert, ast.Expr, ast.FormattedValue, ast.If, ast.While)


def is_order_hidden(
    module: Module, variables: Iterable[Variable], restored: Collection[ast.expr] = ()
) -> bool:
    """Whether only ops that give the same for any order get these arrays, and those made of them.

    The reads in `restored` are given the old order back.
    """
    tracer = _Tracer(restored)
    return all(tracer.variable(module, each) for each in variables)


class _Tracer:
    """Each method returns whether the order stays hidden from there on."""

    def __init__(self, restored: Collection[ast.expr]) -> None:
        self._visited: set[object] = set(restored)
        #: The functions that were entered through a call, and whether each returns such an array.
        self._helpers: dict[ast.AST, bool] = {}

    def variable(self, module: Module, variable: Variable) -> bool:
        scope = variable.scope
        is_exported = (
            scope is module.file.tree and module.file.filename not in module.project.scripts
        )
        if is_exported or isinstance(scope, ast.ClassDef):
            return False
        return all(self._value(module, read) for read in module.scopes.reads(variable))

    def _value(self, module: Module, node: ast.expr) -> bool:
        if node in self._visited or _has_no_order(module, node):
            return True
        self._visited.add(node)
        match parent := module.file.parent(node):
            case ast.keyword() as keyword:
                call = module.file.parent(keyword)
                return isinstance(call, ast.Call) and self._call(module, call, node)
            case ast.Call():
                return self._call(module, parent, node)
            case ast.Attribute(attr=name):
                outer = module.file.parent(parent)
                if isinstance(outer, ast.Call) and outer.func is parent:
                    return self._call(module, outer, node)
                is_read = isinstance(parent.ctx, ast.Load)
                is_view = name in ("T", "imag", "real") and self._value(module, parent)
                return is_read and (name in METADATA or is_view)
            case ast.Subscript():
                return not isinstance(parent.ctx, ast.Load) or self._value(module, parent)
            case ast.Assign(targets=targets):
                return all(self._target(module, each) for each in targets)
            case ast.AugAssign(target=target) | ast.For(target=target):
                return self._target(module, target)
            case ast.Return():
                if is_entered := module.scopes.frame(parent) in self._helpers:
                    self._helpers[module.scopes.frame(parent)] = True
                return is_entered
            case ast.expr() if isinstance(parent, _PASS_ON):
                return self._value(module, parent)
        return isinstance(parent, _DROP)

    def _target(self, module: Module, target: ast.expr) -> bool:
        match target:
            case ast.Name():
                return self.variable(module, module.scopes.variable_of(target))
            case ast.Tuple(elts=parts):
                return all(self._target(module, part) for part in parts)
        return isinstance(target, ast.Subscript) and bool(module.seen.arrays(target.value))

    def _call(self, module: Module, call: ast.Call, argument: ast.expr) -> bool:
        if helper := module.helper(call):
            self._helpers.setdefault(helper.function, False)
            names = (name for name, given in helper.arguments.items() if given is argument)
            inside = (self.variable(helper.module, Variable(helper.function, n)) for n in names)
            return all(inside) and (not self._helpers[helper.function] or self._value(module, call))
        name = module.scopes.qualified(call.func) or getattr(call.func, "attr", "")
        if name.startswith("matplotlib.") or name in ("builtins.len", "builtins.print"):
            return True
        if name == "numpy.ma.array":
            return self._value(module, call)
        does = behaviour(module, call)
        if does.unknown or does.mutated or name.rpartition(".")[2] in _SEE_ORDER:
            return False
        has_setting = any(keyword.arg in _ORDER_SETTINGS for keyword in call.keywords)
        is_lettered = any(getattr(each, "value", "") in ("A", "K") for each in call.args)
        return not (has_setting or is_lettered) and (does.interacts or self._value(module, call))


def _has_no_order(module: Module, node: ast.expr) -> bool:
    """Whether it is a number, or a vector with memory of its own."""
    arrays = module.seen.arrays(node)
    is_vector = bool(arrays) and all(len(each.shape) < 2 for each in arrays)
    return module.seen.is_number(node) or (is_vector and is_new_array(module, node))
