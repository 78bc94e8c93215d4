"""Code that may raise for some values."""

import ast

from ndprof.model.calls import Family
from ndprof.ops.table import OpClass, Purity, facts_of
from ndprof.source.module import Module, remembered
from ndprof.source.types import type_of

#: These fail on some values, or on an empty array, although the shapes fit.
_PARTIAL = frozenset(
    """asarray_chkfinite average bincount choose convolve correlate digitize gradient histogram
    histogram2d histogram_bin_edges histogramdd interp linspace max min nanmax nanmin nanpercentile
    nanquantile pad percentile polyfit ptp quantile ravel_multi_index repeat roots
    unravel_index""".split()  # noqa: SIM905
)


def may_fail(module: Module, node: ast.AST) -> bool:
    """Whether code may raise for some values, where its shapes fit and its indices are in range."""
    for inner, each in module.with_helpers(node):
        if isinstance(each, ast.Raise | ast.Assert) or refuses_some_numbers(inner, each):
            return True
        if isinstance(each, ast.Call) and not inner.helper(each):
            name = op_name(inner, each)
            facts = facts_of(name)
            is_known = facts.purity is Purity.PURE or name in ("builtins.len", "builtins.range")
            is_partial = facts.op_class in (OpClass.LAPACK, OpClass.INDEX_ACCUMULATION)
            if not is_known or is_partial or facts.meaning in _PARTIAL:
                return True
    return False


def refuses_some_numbers(module: Module, node: ast.AST) -> bool:
    """Whether an op that mostly takes any value raises for some, given its operands' types."""
    tests = is_integer_power, _divides_python_numbers, _parses
    return any(test(module, node) for test in tests)


def is_integer_power(module: Module, node: ast.AST) -> bool:
    """Whether it raises integers to a power that may be negative, which is an error."""
    powers = (call.result for call in module.seen.calls(node) if call.op.name == "power")
    is_literal = isinstance(node, ast.BinOp) and isinstance(node.right, ast.Constant)
    return not is_literal and any(type_of(result).kind == "i" for result in powers if result)


def _parses(module: Module, node: ast.AST) -> bool:
    """Whether an op takes strings or objects, from which it may fail to make numbers."""
    arrays = (array for call in module.seen.calls(node) for array in call.arrays)
    return isinstance(node, ast.Call) and any(type_of(each).kind in "OSU" for each in arrays)


def _divides_python_numbers(module: Module, node: ast.AST) -> bool:
    if not isinstance(node, ast.BinOp) or module.seen.rows(node):
        return False
    is_literal = isinstance(node.right, ast.Constant) and bool(node.right.value)
    return isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod | ast.Pow) and not is_literal


@remembered
def may_give_none(module: Module, node: ast.AST) -> bool:
    """Whether it calls a function that returns None on a branch. An array stores that as NaN."""
    for inner, each in module.with_helpers(node):
        helper = inner.helper(each) if isinstance(each, ast.Call) else None
        if helper and isinstance(function := helper.function, ast.FunctionDef):
            values = [n.value for n in ast.walk(function) if isinstance(n, ast.Return)]
            given = [v for v in values if v and ast.unparse(v) != "None"]
            if given and (given != values or _may_reach_its_end(function.body)):
                return True
    return False


def _may_reach_its_end(block: list[ast.stmt]) -> bool:
    match block[-1:]:
        case [ast.If(_, body, other)]:
            return _may_reach_its_end(body) or _may_reach_its_end(other)
        case [ast.While(ast.Constant(True)) as loop]:
            return any(isinstance(each, ast.Break) for each in ast.walk(loop))
        case [ast.Raise() | ast.Return()]:
            return False
    return True


def is_resized(module: Module, code: ast.AST) -> bool:
    """Whether an array of some code gets `resize`, which raises if new code has left a view."""
    resized = _resized(module, module.file.tree)
    paths = (each for each in ast.walk(code) if isinstance(each, ast.Name | ast.Attribute))
    return bool(resized) and not resized.isdisjoint(map(ast.unparse, paths))


@remembered
def _resized(module: Module, tree: ast.AST) -> set[str]:
    """An array's method returns nothing, unlike an image's."""
    found = set()
    for node in module.file.children if ".resize" in module.file.text else ():
        match node:
            case ast.Expr(ast.Call(ast.Attribute(array, "resize"))):
                found.add(ast.unparse(array))
    return found


def op_name(module: Module, call: ast.Call) -> str:
    if name := module.scopes.qualified(call.func):
        return name.removeprefix("numpy.")
    is_method = any(each.op.family is Family.METHOD for each in module.seen.calls(call))
    return call.func.attr if is_method and isinstance(call.func, ast.Attribute) else ""
