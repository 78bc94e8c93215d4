"""What the program's source calls the operands of an op."""

import ast
import functools
import re
from collections.abc import Mapping

from ndprof.graph.flow import Node
from ndprof.model.calls import Family

_LONGEST_LABEL = 32
_LONGEST_EXPRESSION = 1000
_PLAIN_VALUE = re.compile(r" *= *[\w.-]+ *(#.*)?")
_ORDERINGS = {ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal"}
_QUOTABLE = (ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.Load, ast.Store)


def operand_labels(node: Node) -> Mapping[tuple[int, ...], str]:
    """Return the source of the arguments that are plain references or numbers.

    Each is found by its position, followed by that inside a tuple or a list.
    """
    call, sources, site = node.call, node.flow.sources, node.flow.context.site(node.index)
    text = sources.expression(site)
    if site and node.name == "setitem":  # its expression is the target alone
        rest = "".join(line.after for line in sources.marked_lines(site)[-1:])
        text += rest if _PLAIN_VALUE.fullmatch(rest) else ""
    keywords = call.names[len(call.names) - call.keywords :]
    return _labels(text, call.op.name, call.op.family, keywords, call.destination is not None)


@functools.lru_cache(maxsize=1024)
def _labels(
    text: str, name: str, family: Family, keywords: tuple[str, ...], in_place: bool
) -> dict[tuple[int, ...], str]:
    found: dict[tuple[int, ...], ast.expr | None] = {}
    for position, operand in enumerate(_operands(text, name, family, keywords, in_place)):
        items = operand.elts if isinstance(operand, ast.Tuple | ast.List) else ()
        found |= {(position,): operand} | {(position, i): item for i, item in enumerate(items)}
    return {path: label for path, operand in found.items() if (label := _label(operand))}


def _operands(
    text: str, name: str, family: Family, keywords: tuple[str, ...], in_place: bool
) -> list[ast.expr | None]:
    # Parsing a string literal can warn, and a warning would be the program's to see.
    if "\\" in text or len(text) > _LONGEST_EXPRESSION:
        return []
    try:
        (statement,) = ast.parse(text).body
    except (SyntaxError, ValueError):
        return []
    is_ufunc = family is Family.UFUNC
    match statement:
        case ast.AugAssign(target, _, value) if is_ufunc:
            return [target, value, target]
        case ast.Expr(ast.BinOp(left, _, right)) if is_ufunc and in_place:
            # NumPy has reused a temporary, and passed that first whichever side it stood on.
            kept = [side for side in (left, right) if isinstance(side, ast.Name | ast.Constant)]
            return [None, *kept[:1]]
        case ast.Expr(ast.BinOp(left, _, right)) if is_ufunc:
            return [left, right]
        case ast.Expr(ast.Compare(left, [sign], [right])) if is_ufunc:
            # Python turns `2 < a` into `a > 2`.
            is_turned = isinstance(left, ast.Constant) or _ORDERINGS.get(type(sign), name) != name
            return [right, left] if is_turned else [left, right]
        case ast.Expr(ast.UnaryOp(_, operand)) if is_ufunc:
            return [operand]
        case ast.Expr(ast.Subscript(value, key)) if family is Family.INDEX:
            return [value, key]
        case ast.Assign([ast.Subscript(value, key)], assigned) if family is Family.INDEX:
            return [value, key, assigned]
        case ast.Expr(ast.Attribute(value)) if family is Family.ATTRIBUTE:
            return [value]
        case ast.Expr(ast.Call(function, positional, named)):
            called = function.attr if isinstance(function, ast.Attribute) else ast.unparse(function)
            # A compiled library's ops stand at the call into it, whose arguments are not theirs.
            if called[:3] != name.rpartition(".")[2][:3]:
                return []
            if any(isinstance(argument, ast.Starred) for argument in positional):
                return []
            owner: list[ast.expr | None] = []
            if family is Family.METHOD:  # a bound method that is called by a name has no label
                owner = [function.value if isinstance(function, ast.Attribute) else None]
            by_name = {keyword.arg: keyword.value for keyword in named}
            return [*owner, *positional, *map(by_name.get, keywords)]
    return []


def _label(operand: ast.expr | None) -> str:
    """Quote references and numbers only: a profile can be saved without the program's text."""
    if not isinstance(operand, ast.Name | ast.Attribute | ast.Subscript | ast.Constant | ast.Slice):
        return ""
    for part in ast.walk(operand):
        is_number = isinstance(part, ast.Constant) and not isinstance(part.value, str | bytes)
        if not (is_number or isinstance(part, (*_QUOTABLE, ast.UnaryOp, ast.USub))):
            return ""
    text = ast.unparse(operand)
    return text if len(text) <= _LONGEST_LABEL else ""
