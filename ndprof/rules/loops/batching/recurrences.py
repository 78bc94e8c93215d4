"""Batches `y = factor * y + term`, as in a moving average or a damped random walk."""

import ast
import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import ANY
from ndprof.rules.loops.batching.operators import binary, unary
from ndprof.rules.loops.batching.values import FLOAT, Value, cast, constant
from ndprof.rules.loops.nests.nest import Assign, SequentialError, Update
from ndprof.rules.loops.nests.syntax import SYMBOLS, has_part, is_same

SOLVER_NAME = "linear_recurrence"
SOLVER = f"""
def {SOLVER_NAME}(start, factor, terms):
    "Return every y[i] = factor * y[i - 1] + terms[i], where y[-1] is the start."
    y = np.array(terms, float)
    y[0] += factor * start
    if not abs(factor) <= 1:  # its powers could overflow
        for i in range(1, len(y)):
            y[i] += factor * y[i - 1]
        return y
    reach = 1
    while reach < len(y):  # each round doubles the number of terms that y[i] has taken in
        y[reach:] += factor * y[:-reach]
        reach, factor = 2 * reach, factor * factor
    return y
"""
_NEGATED = re.compile(r"\(?-\(?([\w.]+)\)?\)?")
#: For each element, the rounds cost about so many additions.
_COST = 25
_OPERATORS = {symbol: kind for kind, symbol in SYMBOLS.items() if symbol in ("+", "-")}


class _Line(NamedTuple):
    """`factor * y + term`. None stands for zero."""

    factor: Value | None
    term: Value | None


def new_value(statement: Assign | Update) -> ast.expr | None:
    """Return what a statement gives its target, if it assigns or adds."""
    if isinstance(statement, Assign):
        return statement.value
    kind = _OPERATORS.get(statement.how)
    op = kind and kind()
    return (
        ast.BinOp(statement.target, op, statement.value) if isinstance(op, ast.operator) else None
    )


def is_linear(node: ast.expr, earlier: ast.expr) -> bool:
    """Whether an expression only scales a value and adds to it."""
    match node:
        case _ if is_same(node, earlier) or not has_part(node, earlier):
            return True
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return is_linear(left, earlier) and is_linear(right, earlier)
        case ast.BinOp(part, ast.Mult() | ast.Div(), other) if not has_part(other, earlier):
            return is_linear(part, earlier)
        case ast.BinOp(other, ast.Mult(), part) if not has_part(other, earlier):
            return is_linear(part, earlier)
    return False


def scales(node: ast.expr, earlier: ast.expr) -> bool:
    """Whether it is linear, and more than the one sum or product of a running total."""
    operands = [node.left, node.right] if isinstance(node, ast.BinOp) else [node]
    is_total = [is_same(each, earlier) for each in operands if has_part(each, earlier)] == [True]
    return is_linear(node, earlier) and not is_total


def solved(
    batch: Batch,
    node: ast.expr,
    earlier: ast.expr,
    start: Value,
    value: Callable[[ast.expr], Value],
) -> Value:
    """Return a linear expression for each pass, where `earlier` is its value in the pass before."""
    text = batch.nest.quote(earlier)
    refusal = SequentialError(f"each pass reads {text}, which the pass before wrote")

    numbers = [start]

    def number(part: ast.expr) -> Value:
        numbers.append(found := batch.exact(value(part)))
        is_narrow = start.is_weak and found.kind == "f" and found.dtype != FLOAT
        if found.shape or found.kind not in "iuf" or found.is_mixed or is_narrow:
            raise refusal
        # Beside the earlier value, it was a double.
        return cast(found, FLOAT) if found.axes or not found.is_weak else found

    def scaled(line: _Line, op: ast.operator, by: Value) -> _Line:
        if isinstance(op, ast.Mult):
            return _Line(*(part and _product(batch, part, by) for part in line))
        if by.axes or by.is_volatile:
            raise refusal
        if by.literal in (0, NotImplemented):
            batch.demand(f"{by.code} != 0")
        return _Line(*(part and binary(batch, "/", part, by) for part in line))

    def line_of(part: ast.expr) -> _Line:
        match part:
            case _ if is_same(part, earlier):
                return _Line(constant(1), None)
            case _ if not has_part(part, earlier):
                return _Line(None, number(part))
            case ast.BinOp(left, ast.Add() | ast.Sub() as op, right):
                pairs = zip(line_of(left), line_of(right), strict=True)
                return _Line(*(_sum(batch, SYMBOLS[type(op)], *pair) for pair in pairs))
            case ast.BinOp(left, op, right) if has_part(left, earlier):
                return scaled(line_of(left), op, number(right))
            case ast.BinOp(left, op, right):
                by = number(left)
                return scaled(line_of(right), op, by)
        raise refusal

    factor, term = line_of(node)
    if not (factor and term and len(batch.axes) == 1) or factor.axes or start.shape:
        raise refusal
    # A start such as `0` must surely become a float.
    has_float = any(each.kind == "f" and not each.guesses for each in numbers)
    if not (has_float if start.is_weak else start.dtype == FLOAT):
        raise refusal
    typed = binary(batch, "+", binary(batch, "*", factor, start), term)
    if typed.dtype != FLOAT:
        raise refusal
    for each in (start, factor):
        batch.confirm_guesses(each)
    batch.require_passes()
    code = f"{SOLVER_NAME}({start.code}, {factor.code}, {batch.spread(term, batch.axes).code})"
    result = typed.recoded(code, axes=batch.axes, bounds=ANY, is_shared=False, is_overwritten=False)
    return batch.count(replace(result, is_volatile=True), _COST)


def _sum(batch: Batch, symbol: str, left: Value | None, right: Value | None) -> Value | None:
    if left and right and symbol == "+" and (negated := _NEGATED.fullmatch(right.code)):
        return binary(batch, "-", left, right.recoded(negated[1], bounds=ANY))
    if left and right:
        return binary(batch, symbol, left, right)
    return unary(batch, "-", right) if right and symbol == "-" else left or right


def _product(batch: Batch, part: Value, by: Value) -> Value:
    if part.literal in (1, -1):
        return by if part.literal == 1 else unary(batch, "-", by)
    return binary(batch, "*", by, part)
