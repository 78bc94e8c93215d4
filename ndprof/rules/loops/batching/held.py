"""Batches a value that each pass sets anew, keeps or counts on, as the length of a streak is."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import COUNT, LONGEST, Bounds, combined
from ndprof.rules.loops.batching.operators import binary, choice, logical, truth, unary
from ndprof.rules.loops.batching.values import FLOAT, INT, Value, constant
from ndprof.rules.loops.nests.nest import SequentialError
from ndprof.rules.loops.nests.syntax import has_part, is_same

_YES, _NO, _ZERO = constant(True), constant(False), constant(0)
#: To find the latest pass that set the value costs about so many additions.
_COST = 8


class _Change(NamedTuple):
    """What the passes do. None stands for what no pass does."""

    is_set: Value
    #: It is set, or something is added to it.
    is_changed: Value
    given: Value | None
    step: Value | None


class Solution(NamedTuple):
    values: Value
    #: The passes that do not just keep the value, and what those set it to or add to it.
    is_changed: Value
    operands: Sequence[Value]


def is_held(node: ast.expr, earlier: ast.expr) -> bool:
    """Whether an expression chooses among other values, and an earlier one plus something."""

    def is_simple(part: ast.expr) -> bool:
        match part:
            case ast.IfExp(test, body, orelse):
                return not has_part(test, earlier) and is_simple(body) and is_simple(orelse)
        return not has_part(part, earlier) or is_same(part, earlier) or bool(_step(part, earlier))

    return isinstance(node, ast.IfExp) and is_simple(node)


def solved(
    batch: Batch,
    node: ast.expr,
    earlier: ast.expr,
    start: Value,
    value: Callable[[ast.expr], Value],
) -> Solution:
    """Return such a choice for each pass, where `earlier` is its value in the pass before."""
    text = batch.nest.quote(earlier)
    refusal = SequentialError(f"each pass reads {text}, which the pass before wrote")
    givens, steps = [start], list[Value]()

    def change_of(part: ast.expr) -> _Change:
        match part:
            case ast.IfExp(test, body, orelse) if has_part(part, earlier) or part is node:
                mask = batch.keep(
                    truth(batch, value(test)), "mask" if part is node else "next_mask"
                )
                if not mask.axes:
                    raise refusal
                return _either(batch, mask, change_of(body), change_of(orelse))
            case _ if is_same(part, earlier):
                return _Change(_NO, _NO, None, _ZERO)
        if not (added := _step(part, earlier)):
            givens.append(batch.exact(value(part)))
            return _Change(_YES, _YES, givens[-1], None)
        steps.append(batch.exact(value(added)))
        return _Change(_NO, _YES, None, steps[-1])

    if len(batch.axes) != 1 or start.shape or start.dtype is None:
        raise refusal
    change = change_of(node)
    numbers = [*givens, *steps]
    # Their negatives and their sums may wrap only as the value itself would.
    are_wide = all(
        each.dtype == FLOAT
        or (each.dtype == INT and (each.is_weak or all(e.dtype == INT for e in givens)))
        for each in steps
    )
    if not are_wide or any(each.shape or each.kind not in "biuf" for each in numbers):
        raise refusal
    for each in numbers:
        batch.confirm_guesses(each)
    batch.require_passes()
    if not (result := _latest(batch, change, start)):
        raise refusal
    typing = givens if start.kind == "f" else numbers
    types = {(each.dtype, each.is_weak and each.kind != "f") for each in typing}
    is_mixed = len(types) > 1 or any(each.is_mixed for each in typing)
    return Solution(replace(result, is_mixed=is_mixed), change.is_changed, numbers[1:])


def _step(node: ast.expr, earlier: ast.expr) -> ast.expr | None:
    """Return what an expression adds to the earlier value."""
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() as op, right) if is_same(left, earlier):
            step = right if isinstance(op, ast.Add) else ast.UnaryOp(ast.USub(), right)
        case ast.BinOp(step, ast.Add(), right) if is_same(right, earlier):
            pass
        case _:
            return None
    return None if has_part(step, earlier) else step


def _either(batch: Batch, mask: Value, first: _Change, second: _Change) -> _Change:
    def chosen(one: Value | None, other: Value | None) -> Value | None:
        is_choice = one and other and one.code != other.code
        return choice(batch, mask, one, other) if one and other and is_choice else one or other

    is_set = is_changed = _passes(batch, mask, first.is_set, second.is_set)
    if first.is_changed is second.is_changed is _YES:
        is_changed = _YES
    elif (first.is_changed, second.is_changed) != (first.is_set, second.is_set):
        is_changed = _passes(batch, mask, first.is_changed, second.is_changed)
    given, step = chosen(first.given, second.given), chosen(first.step, second.step)
    return _Change(is_set, is_changed, given, step)


def _passes(batch: Batch, mask: Value, first: Value, second: Value) -> Value:
    """Return those of the first passes that are in a mask, and those of the second that are not."""

    def only(where: Value, passes: Value) -> Value:
        return where if passes is _YES else logical(batch, "and", where, passes)

    sides = (mask, first), (unary(batch, "not", mask), second)
    match [only(where, passes) for where, passes in sides if passes is not _NO]:
        case []:
            return _NO
        case [passes]:
            return passes
        case [_, _] if first is _YES:
            return logical(batch, "or", mask, second)
        case both:
            return logical(batch, "or", *both)


def _latest(batch: Batch, change: _Change, start: Value) -> Value | None:
    """Return the value that was last given, or else the start, plus the steps since then."""
    is_set, _, given, step = change
    passes = Value(f"np.arange({batch.length(batch.axes[0])})", INT, axes=batch.axes)
    passes = replace(passes, is_weak=True, bounds=COUNT)
    latest, base = constant(-1), start
    if given:
        code = f"np.maximum.accumulate(np.where({is_set.code}, {passes.code}, -1))"
        latest = batch.count(passes.recoded(code, bounds=Bounds(-1, LONGEST)), _COST)
        latest = batch.keep(latest, "last_set", named=True)
        base = choice(batch, binary(batch, "<", latest, _ZERO), start, _at(given, latest))
    if step is None or step is _ZERO:
        return batch.spread(base, batch.axes)
    # The difference of two running totals is exact only for integers.
    is_exact = step.dtype == INT or (step.dtype == FLOAT and not given)
    if not is_exact or base.dtype not in (INT, FLOAT):
        return None
    if not step.axes:
        since = replace(binary(batch, "-", passes, latest), bounds=COUNT, polynomial=None)
        return _sum(batch, base, since if step.literal == 1 else binary(batch, "*", since, step))
    limit = combined("*", step.bounds, COUNT)
    totals = step.recoded(f"np.cumsum({step.code})", bounds=limit, is_overwritten=False)
    totals = batch.keep(batch.count(totals, 3), "totals")
    if given:
        before = choice(batch, binary(batch, "<", latest, _ZERO), _ZERO, _at(totals, latest))
        totals = binary(batch, "-", totals, before)
    return _sum(batch, base, totals)


def _at(values: Value, positions: Value) -> Value:
    return values.recoded(f"({values.code})[{positions.code}]") if values.axes else values


def _sum(batch: Batch, base: Value, steps: Value) -> Value:
    return replace(binary(batch, "+", base, steps), terms=())
