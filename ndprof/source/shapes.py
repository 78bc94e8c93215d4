"""What the source tells of shapes, for every size and not only those that the run saw."""

import ast
import re
from functools import partial

from ndprof.model.calls import Array, Effect, Family
from ndprof.source.effects import Effects, effects, effects_between, is_pure, may_rebind
from ndprof.source.module import Module, remembered
from ndprof.source.operands import index_items
from ndprof.source.unrecorded import ran_unrecorded

#: Each gives an array with the shape of its first operand.
_LIKE = frozenset(
    {"array", "astype", "copy", "empty_like", "full_like", "ones_like", "roll", "zeros_like"}
)
_THREE_OPERANDS = frozenset({"numpy.clip", "numpy.where"})
_FROM_SHAPE = frozenset({"empty", "full", "ones", "zeros"})
#: The length of a new axis, and that of a slice such as `:1`, which may be empty.
ONE, ONE_AT_MOST = object(), object()


@remembered
def elementwise_operands(module: Module, node: ast.AST) -> list[ast.expr]:
    """Return the operands of an elementwise op that gave an array of numbers, if it is one."""
    seen = module.seen
    calls = seen.calls(node)
    for call in calls:
        op, result = call.op, call.result
        is_ufunc = op.family is Family.UFUNC and op.target.startswith("numpy.")
        is_elementwise = (is_ufunc and not op.core_signature) or op.target in _THREE_OPERANDS
        if not (is_elementwise and isinstance(result, Array) and result.shape):
            return []
    match node:
        case ast.BinOp(left=left, right=right) | ast.Compare(left=left, comparators=[right]):
            operands = [left, right]
        case ast.UnaryOp(operand=operand):
            operands = [operand]
        case ast.Call(args=given, keywords=[]) if all(
            (c.op.inputs or 3) == len(given) for c in calls
        ):
            operands = given if module.scopes.qualified(node.func) else []
        case _:
            return []
    types = [seen.types(each) for each in (node, *operands)]
    is_plain = all((t.is_array and t.kind in "biufc") or t.is_number for ts in types for t in ts)
    is_recorded = calls and all(types) and not seen.library_calls(node)
    return operands if is_plain and is_recorded and not ran_unrecorded(module, node) else []


def fits_into(module: Module, small: ast.expr, large: ast.expr) -> bool:
    """Whether one operand broadcasts to the shape of another, which can then hold the result."""
    if {each.ndim for each in module.seen.types(small) if each.dtype} == {0}:
        return True
    alike = _parts(module, large, frozenset()) or ()
    if _shape_key(module, small) in (_shape_key(module, each) for each in alike):
        return is_pure(module, small)
    if isinstance(small, ast.Name) and (value := _current_value(module, small, large)):
        small = value
    parts = _shaping(module, small)
    return bool(parts) and all(fits_into(module, part, large) for part in parts)


def always_fits(module: Module, op: ast.AST) -> bool:
    """Whether the source shows that the shapes of an op's operands agree."""
    calls = module.seen.calls(op)
    if all(len(call.arrays) < 2 or call.op.name == "outer" for call in calls):
        return True
    operands = elementwise_operands(module, op)
    if any(all(e is whole or fits_into(module, e, whole) for e in operands) for whole in operands):
        return True
    if not isinstance(op, ast.BinOp):
        return False
    left, right = (
        [*map(partial(length_of, module, e), _axes(module, e))] for e in (op.left, op.right)
    )
    if not (left and right) or ONE_AT_MOST in (*left, *right):
        return False
    if isinstance(op.op, ast.MatMult):
        return max(len(left), len(right)) <= 2 and left[-1] == right[0]
    pairs = zip(left[::-1], right[::-1], strict=False)
    return bool(operands) and all(a == b or ONE in (a, b) for a, b in pairs)


def _axes(module: Module, node: ast.expr) -> range:
    found = module.seen.type(node)
    return range(found.ndim if found else 0)


def have_one_shape(module: Module, one: ast.expr, other: ast.expr) -> bool:
    return fits_into(module, one, other) and fits_into(module, other, one)


def length_of(module: Module, node: ast.expr, axis: int, use: ast.expr | None = None) -> object:
    """Return what is equal for two axes that surely have one length, or `ONE_AT_MOST`."""
    use = use or node
    match node:
        case ast.Name() if (value := _current_value(module, node, use)) and _is_view(module, value):
            return length_of(module, value, axis, use)
        case ast.Attribute(value, "T") if {t.ndim for t in module.seen.types(node)} == {2}:
            return length_of(module, value, 1 - axis, use)
        case ast.Subscript(value, index) if _is_view(module, node):
            items = index_items(index)
            texts = [
                "None" if module.scopes.qualified(each) == "numpy.newaxis" else ast.unparse(each)
                for each in items
            ]
            kept = [
                k for k, each in enumerate(items) if texts[k] == "None" or type(each) is ast.Slice
            ]
            if axis < len(kept) and "..." not in texts:
                text = texts[position := kept[axis]]
                bounds = re.fullmatch(r"(\d*):(\d+)", text)
                if text == "None" or (bounds and int(bounds[2]) == int(bounds[1] or 0) + 1):
                    return ONE if text == "None" else ONE_AT_MOST
                if text == ":":
                    return length_of(module, value, position - texts[:position].count("None"), use)
    return ast.dump(node), axis


def _is_view(module: Module, node: ast.expr) -> bool:
    """Whether it is a transpose, or an index of slices, integers and new axes."""
    effects_seen = {call.effect for call in module.seen.calls(node)}
    return isinstance(node, ast.Attribute | ast.Subscript) and effects_seen == {Effect.VIEW}


def _shape_key(module: Module, node: ast.expr) -> object:
    """Return what is equal for two expressions of one shape, as for `a[2:]` and `a[1:-1]`."""
    if isinstance(node, ast.Subscript) and module.seen.arrays(node.value):
        items = index_items(node.slice)
        return ast.dump(node.value), *(_elements_cut(each) for each in items)
    return ast.dump(node)


def _elements_cut(item: ast.expr) -> object:
    """Return how many elements a slice leaves out at both ends, or else the index itself."""
    if isinstance(item, ast.Slice) and item.step is None:
        start, stop = (ast.unparse(each) if each else "" for each in (item.lower, item.upper))
        if re.fullmatch(r"\d*:(-[1-9]\d*)?", f"{start}:{stop}"):
            return int(start or 0) - int(stop or 0)
    return ast.dump(item)


def _shaping(module: Module, node: ast.expr) -> list[ast.expr]:
    """Return the expressions whose shapes, broadcast together, are that of a node."""
    if operands := elementwise_operands(module, node):
        return operands
    names = {call.op.name for call in module.seen.calls(node)}
    if not (isinstance(node, ast.Call) and names):
        return []
    first = next(iter(node.args), None)
    if isinstance(node.func, ast.Attribute) and not module.scopes.qualified(node.func):
        first = node.func.value
    if first is None or {"shape", "ndmin"} & {keyword.arg for keyword in node.keywords}:
        return []
    if names <= _FROM_SHAPE and isinstance(first, ast.Attribute) and first.attr == "shape":
        return [first.value]
    return [first] if names <= _LIKE and module.seen.arrays(first) else []


def _parts(module: Module, node: ast.expr, visiting: frozenset[ast.AST]) -> list[ast.expr] | None:
    """Return expressions that surely broadcast to the shape of a node, where that runs.

    None stands for a name that is being followed already, and so rules nothing out.
    """
    parts = [node]
    if not isinstance(node, ast.Name):
        for operand in _shaping(module, node):
            if (inner := _parts(module, operand, visiting)) is None:
                return None
            parts += inner
        return parts
    common: dict[str, ast.expr] | None = None
    bindings = module.flow.definitions(node)
    for binding in bindings - visiting:
        match module.file.parent(binding):
            case ast.Assign(value=value):
                inner = _parts(module, value, visiting | bindings)
            case ast.AugAssign(target=ast.Name() as updated) if module.seen.arrays(updated):
                inner = _parts(module, updated, visiting | {binding})
            case _:
                return parts
        if inner is not None:
            kept = {ast.dump(p): p for p in inner if _is_unchanged(module, p, binding, node)}
            common = kept if common is None else {k: p for k, p in common.items() if k in kept}
    return None if common is None and visiting else [*parts, *(common or {}).values()]


def _current_value(module: Module, name: ast.Name, use: ast.expr) -> ast.expr | None:
    """Return what a name was assigned, if the names in that mean the same at another place."""
    if (assignment := _current_assignment(module, name)) is None:
        return None
    is_current = use is name or _is_unchanged(module, assignment.value, assignment.targets[0], use)
    return assignment.value if is_current else None


@remembered
def _current_assignment(module: Module, name: ast.Name) -> ast.Assign | None:
    match [module.file.parent(binding) for binding in module.flow.definitions(name)]:
        case [ast.Assign(targets=[target], value=value) as assignment]:
            return assignment if _is_unchanged(module, value, target, name) else None
    return None


def _is_unchanged(module: Module, node: ast.expr, binding: ast.AST, use: ast.AST) -> bool:
    if module.scopes.frame(binding) is not module.scopes.frame(use):
        return False
    value, change = effects(module, node), effects_between(module, binding, use)
    own = Effects(binds=effects(module, module.file.statement(binding)).binds)
    is_indexed = any(isinstance(each, ast.Subscript) for each in ast.walk(node))
    return not (may_rebind(module, change | own, value) or (is_indexed and change.mutates))
