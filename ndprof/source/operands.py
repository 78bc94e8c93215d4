"""Pairs the parts of an expression with the arguments that were recorded for its op."""

import ast
from collections.abc import Callable, Iterator

from ndprof.model.calls import Argument, Array, Call, Family, Items
from ndprof.model.lines import LibraryCall

#: The ufunc behind each operator.
OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.MatMult: "matmul",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Invert: "invert",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
#: NumPy may write the result of these over their right operand, which it then passes first.
_COMMUTATIVE = (ast.Add, ast.Mult, ast.BitAnd, ast.BitOr, ast.BitXor)
_TEMPORARIES = (ast.BinOp, ast.Call, ast.Compare, ast.IfExp, ast.Subscript, ast.UnaryOp)

#: Whether an expression is an array, as far as is known without the op that it is an operand of.
IsArray = Callable[[ast.expr], bool | None]
#: The position of an argument, and then that of an item in it, at any depth.
Path = tuple[int, ...]


def index_items(index: ast.expr) -> list[ast.expr]:
    """Return what stands between the commas of an index."""
    return index.elts if isinstance(index, ast.Tuple) else [index]


def operands(
    node: ast.AST, parent: ast.AST | None, call: Call | LibraryCall, is_array: IsArray
) -> Iterator[tuple[ast.expr, Path, Argument]]:
    """Yield each expression whose value was an argument of the call, or an item of one."""
    for position, expression in _arguments(node, parent, call, is_array):
        if position < len(call.arguments):
            yield from _with_items(expression, (position,), call.arguments[position])


def _with_items(
    expression: ast.expr, path: Path, form: Argument
) -> Iterator[tuple[ast.expr, Path, Argument]]:
    yield expression, path, form
    if isinstance(expression, ast.Tuple | ast.List) and isinstance(form, Items):
        items = expression.elts
        if len(items) == len(form.items) and not any(isinstance(i, ast.Starred) for i in items):
            for position, (item, part) in enumerate(zip(items, form.items, strict=True)):
                yield from _with_items(item, (*path, position), part)


def _arguments(
    node: ast.AST, parent: ast.AST | None, call: Call | LibraryCall, is_array: IsArray
) -> list[tuple[int, ast.expr]]:
    match node:
        case ast.BinOp(left=left, right=right) | ast.Compare(left=left, comparators=[right]):
            if len(call.arguments) == 1 or (isinstance(call, Call) and call.op.inputs == 1):
                # `a ** 2` is a square. For `a ** 2.0`, NumPy 1 first casts integers.
                is_square = isinstance(call, Call) and call.op.name == "square"
                return [] if is_square and ast.unparse(right) != "2" else [(0, left)]
            is_swapped = _is_swapped(node, left, right, call, is_array)
            return [] if is_swapped is None else [(int(is_swapped), left), (not is_swapped, right)]
        case ast.AugAssign() if isinstance(call, LibraryCall) and _may_be_reflected(call):
            return []
        case ast.AugAssign():
            is_unary = isinstance(call, Call) and call.op.inputs == 1
            sides: list[ast.expr] = [node.target] if is_unary else [node.target, node.value]
            # `number += temporary` may be done in that temporary, which then comes first.
            has_number = any(not isinstance(each, Array) for each in call.arguments[1:2])
            return [*enumerate(sides[::-1] if has_number and is_array(node.value) else sides)]
        case ast.UnaryOp():
            return [(0, node.operand)]
        case ast.Attribute():
            return [(0, node.value)]
        case ast.Subscript():
            is_assigned = isinstance(parent, ast.Assign) and node in parent.targets
            stored = [parent.value] if is_assigned and isinstance(parent, ast.Assign) else []
            return [*enumerate([node.value, node.slice, *stored])]
        case ast.Call() if not any(isinstance(argument, ast.Starred) for argument in node.args):
            return _call_arguments(node, call)
    return []


def _call_arguments(node: ast.Call, call: Call | LibraryCall) -> list[tuple[int, ast.expr]]:
    positional = list(node.args)
    if isinstance(call, LibraryCall):
        has_object = call.names[:1] == ("self",) or (
            not any(call.names) and len(call.arguments) == len(node.args) + len(node.keywords) + 1
        )
    else:
        has_object = call.op.family is Family.METHOD or call.names[:1] == ("self",)
    if has_object:
        positional.insert(0, node.func.value if isinstance(node.func, ast.Attribute) else node.func)
    named = [(call.names.index(k.arg), k.value) for k in node.keywords if k.arg in call.names]
    return [*enumerate(positional), *named]


def _may_be_reflected(call: LibraryCall) -> bool:
    """`0 + series` is a method of the series, and a library may give that any name."""
    return "__r" in call.name or "__" not in call.name


def _is_swapped(
    node: ast.AST, left: ast.expr, right: ast.expr, call: Call | LibraryCall, is_array: IsArray
) -> bool | None:
    """Whether an operator's arguments were recorded in the other order. None if unknown."""
    if isinstance(call, LibraryCall):
        return None if _may_be_reflected(call) or isinstance(node, ast.Compare) else False
    first, second = (isinstance(argument, Array) for argument in call.arguments[:2])
    if isinstance(node, ast.Compare):  # Python reflects `1 < a` to `a > 1`
        if not isinstance(node.ops[0], ast.Eq | ast.NotEq):
            return call.op.name != OPERATORS.get(type(node.ops[0]))
        if first == second or second:
            return False
    elif call.destination is None or not isinstance(getattr(node, "op", None), _COMMUTATIVE):
        return False
    elif not isinstance(left, _TEMPORARIES) or not isinstance(right, _TEMPORARIES):
        return not isinstance(left, _TEMPORARIES)
    elif second:
        return False
    if (known := is_array(left)) is not None:
        return not known
    return is_array(right)
