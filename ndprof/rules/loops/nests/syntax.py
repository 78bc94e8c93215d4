"""Small questions about syntax trees, and ways to build them."""

import ast
import operator
from collections.abc import Callable, Sequence

from ndprof.rules.loops.nests.nest import Update, names_in, variables_in
from ndprof.source.operands import index_items

_ORDERS: dict[type[ast.cmpop], Callable[[float, float], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.MatMult: "@",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}


def name(variable: str) -> ast.Name:
    return ast.Name(variable, ast.Load())


def filled(template: str, *parts: ast.expr) -> ast.expr:
    """Return an expression in which `_0`, `_1` and so on are parts, and other names built-ins."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return parts[int(node.id[1:])] if node.id[0] == "_" else name(f"builtins.{node.id}")

    tree: ast.Expression = Filler().visit(ast.parse(template, mode="eval"))
    return tree.body


def parsed(code: object) -> ast.expr:
    """Return integer arithmetic of the new code as an expression of the nest."""
    tree = ast.parse(str(code), mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not variables_in(node.id):
            node.id = f"builtins.{node.id}"
    return tree


def root_of(target: ast.expr) -> ast.expr:
    """Return what a chain of subscripts starts from."""
    return root_of(target.value) if isinstance(target, ast.Subscript) else target


def is_same(first: ast.expr, second: ast.expr) -> bool:
    return ast.unparse(first) == ast.unparse(second)


def has_part(node: ast.expr, part: ast.expr) -> bool:
    return any(isinstance(each, ast.expr) and is_same(each, part) for each in ast.walk(node))


def leaves(code: ast.AST | Sequence[ast.AST], *jumps: type[ast.stmt]) -> bool:
    """Whether code has one of these jumps, and not one that stays inside a loop of its own."""
    if not isinstance(code, ast.AST):
        return any(leaves(each, *jumps) for each in code)
    if isinstance(code, ast.For | ast.While):
        return ast.Return in jumps and leaves(code.body, ast.Return)
    return isinstance(code, jumps) or leaves(list(ast.iter_child_nodes(code)), *jumps)


def is_harmless(node: ast.expr, known: Sequence[ast.AST] = (), *, named: bool = True) -> bool:
    """Whether the parts that it may skip can neither fail nor warn, so that all may be run.

    `known` are expressions that have been evaluated anyway.
    """
    match node:
        case ast.IfExp(test=first, body=body, orelse=orelse):
            rest = [body, orelse]
        case ast.BoolOp(values=[first, *rest]):
            if any(map(_may_guard_a_name, rest[:-1])):
                return False
        case _:
            return _cannot_fail(node, known, named)
    if _may_guard_a_name(first) or ((known or not named) and not _cannot_fail(first, known, named)):
        return False
    if not any(isinstance(each, ast.IfExp | ast.BoolOp) for each in ast.walk(first)):
        known = [*known, *ast.walk(first)]
    return all(is_harmless(each, [*known, first], named=named) for each in rest)


def nonzero_where(test: ast.expr, *, holds: bool) -> set[str]:
    """Return the variables that cannot be zero where a test holds, or where it fails."""
    match test:
        case ast.Name(variable) if holds:
            return {variable}
        case ast.UnaryOp(ast.Not(), operand):
            return nonzero_where(operand, holds=not holds)
        case ast.BoolOp(op, values) if isinstance(op, ast.And) == holds:
            return set[str]().union(*(nonzero_where(each, holds=holds) for each in values))
        case ast.Compare(
            ast.Name(variable) | ast.Call(ast.Name("builtins.abs"), [ast.Name(variable)]),
            [op],
            [ast.Constant(int() | float() as limit)],
        ) if type(op) in _ORDERS:
            return {variable} if _ORDERS[type(op)](0, limit) != holds else set()
    return set()


def only_reads(operands: Sequence[ast.expr]) -> bool:
    """Whether the last operand of an `and` or an `or` is harmless if its indices are in range."""
    *earlier, last = operands
    reads = [each for each in ast.walk(last) if isinstance(each, ast.Subscript)]
    are_plain = all(
        isinstance(each.value, ast.Name) and all(map(is_harmless, index_items(each.slice)))
        for each in reads
    )
    return are_plain and is_harmless(last, reads) and not any(map(_may_guard_a_name, earlier))


def with_record_inside(test: ast.expr, body: list[ast.stmt]) -> tuple[ast.expr, list[ast.stmt]]:
    """Nest `if a and x < best:`, so that the comparison with the record has an `if` of its own."""
    if not (isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)):
        return test, body
    names = (each for statement in body for each in ast.walk(statement))
    assigned = {n.id for n in names if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    match [each for each in test.values if names_in(each) & assigned]:
        case [ast.Compare() as contest]:
            others = [each for each in test.values if each is not contest]
            later = test.values[test.values.index(contest) + 1 :]
            if all(is_harmless(each, list(ast.walk(contest))) for each in later):
                outer = ast.BoolOp(ast.And(), others) if others[1:] else others[0]
                return outer, [ast.If(contest, body, [])]
    return test, body


def _may_guard_a_name(test: ast.expr) -> bool:
    """Whether a test is of the kind that keeps code from a name which holds no number."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return _may_guard_a_name(operand)
        case ast.BoolOp(values=values):
            return any(map(_may_guard_a_name, values))
        case ast.Compare(left, ops, others):
            is_text = any(
                isinstance(getattr(each, "value", 0), str | None) for each in (left, *others)
            )
            return is_text or any(
                isinstance(op, ast.In | ast.Is | ast.IsNot | ast.NotIn) for op in ops
            )
    return isinstance(test, ast.Attribute | ast.Call | ast.Name)


def _cannot_fail(node: ast.expr, known: Sequence[ast.AST], named: bool) -> bool:
    match node:
        case ast.Constant():
            return True
        case ast.Name():
            return named
        case ast.UnaryOp(operand=operand):
            return is_harmless(operand, known, named=named)
        case ast.Compare(left=left, comparators=others):
            return all(is_harmless(each, known, named=named) for each in (left, *others))
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return all(is_harmless(each, known, named=named) for each in (left, right))
        case ast.Call(ast.Name("len" | "builtins.len"), [ast.Name()]) | ast.Subscript(
            ast.Attribute(ast.Name(), "shape"), ast.Constant()
        ):
            return named
        case ast.Subscript() | ast.Attribute():
            return any(isinstance(each, ast.expr) and is_same(each, node) for each in known)
    return False


def as_update(target: ast.expr, value: ast.expr) -> Update | None:
    """Return `x = x + y` or `x = max(x, y)` as an update of `x`."""
    match value:
        case ast.BinOp(left, op, right) if not isinstance(op, ast.MatMult):
            how = SYMBOLS[type(op)]
            if is_same(right, target) and how in ("+", "*", "&", "|", "^"):
                left, right = right, left
        case ast.Call(ast.Name("builtins.max" | "builtins.min" as how), [left, right], []):
            how = how.removeprefix("builtins.")
            if is_same(right, target):
                left, right = right, left
        case _:
            return None
    is_alone = not isinstance(target, ast.Name) or target.id not in names_in(right)
    return Update(target, how, right, value) if is_same(left, target) and is_alone else None


def is_value_first(update: Update) -> bool:
    """Whether the user wrote the value first, as in `x = max(value, x)`."""
    match update.result:
        case ast.BinOp(left=first) | ast.Call(args=[first, _]):
            return not is_same(first, update.target)
    return False
