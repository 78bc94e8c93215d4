"""Turns a nest that fills a table row by row into one that goes along its diagonals.

Where an element needs those above it and to its left, as in an edit distance or a Gauss-Seidel
sweep, neither loop can be batched. The elements of one diagonal need nothing of each other.
"""

import ast
from collections.abc import Iterator
from dataclasses import replace

from ndprof.rules.loops.batching.dependence import can_skew
from ndprof.rules.loops.batching.values import Level
from ndprof.rules.loops.nests.nest import (
    Assign,
    Loop,
    Nest,
    Statement,
    bound_by,
    bound_in,
    is_users,
    live_before,
    nodes_in,
)
from ndprof.rules.loops.nests.polynomials import Polynomial
from ndprof.rules.loops.nests.syntax import filled, name, parsed
from ndprof.rules.loops.reordering import after_checks, traced

#: By how many passes of the inner loop each row may have to lag behind the one before.
_LAGS = (1, 2)
_FAILING = (ast.Call, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)


def skewed(nest: Nest) -> Nest | None:
    """Return the nest by diagonals, if its outer loop has only temporaries and one inner loop."""
    outer = nest.loop
    *ahead, inner = outer.body
    # The temporaries of a row without elements will not be computed, and so must not raise.
    may_fail = any(isinstance(each, _FAILING) for each in nodes_in(ahead))
    is_plain = not may_fail and all(isinstance(e, Assign) and bound_by(e) for e in ahead)
    if not (isinstance(inner, Loop) and is_plain) or inner.running:
        return None
    totals = live_before(outer.body, set())
    carried = {*bound_in(ahead), *live_before(inner.body, set()) - totals} - {inner.variable}
    if carried.intersection(bound_in([inner])) or not (batch := traced(nest)):
        return None
    levels = {level.variable: level for each in batch.accesses for level in each.levels}
    row, column = levels.get(outer.variable), levels.get(inner.variable)
    # What is read before the inner loop will be read again for each element.
    if not (row and column) or any(column not in each.levels for each in batch.accesses):
        return None
    for lag in _LAGS:
        if can_skew(batch.accesses, row, column, lag, batch.facts):
            changed = _by_diagonals(nest, ahead, inner, row, column, lag)
            return changed and after_checks(changed, batch)
    return None


def _by_diagonals(
    nest: Nest, ahead: list[Statement], inner: Loop, row: Level, column: Level, lag: int
) -> Nest | None:
    """Both loops are made to count upwards, and a diagonal has one `lag * row + column`."""
    diagonal = Polynomial.of(variable := nest.fresh("diagonal"))
    value = (diagonal - Polynomial.of(row.variable) * (lag * row.sign)) * column.sign
    facts = [each.at({column.variable: value}) for each in (*row.facts, *column.facts)]
    slopes = [s.constant if (s := each.slope(row.variable)) else None for each in facts]
    atoms = {atom for each in facts for atom in each.atoms} - {variable, row.variable}
    is_unit = all(level.step.constant == level.sign for level in (row, column))
    if None in slopes or not is_unit or not all(map(is_users, atoms)):
        return None
    # The first diagonal goes through the start of a row, and the last through the end of one.
    rows = row.start, row.stop - row.sign
    ends = []
    for end, sign in (column.start, -1), (column.stop - column.sign, 1):
        through = end * column.sign + Polynomial.of(row.variable) * (lag * row.sign)
        is_last = through.terms.get((row.variable,), 0) * row.sign * sign > 0
        ends.append(through.at({row.variable: rows[is_last]}))
    lows, highs = (list(_limits(facts, slopes, row.variable, sign)) for sign in (1, -1))
    low, high = nest.fresh("low"), nest.fresh("high")
    body = [*ahead, Assign(name(inner.variable), parsed(value)), *inner.body]
    rows_loop = replace(
        inner,
        variable=row.variable,
        start=name(low),
        stop=name(high),
        step=filled("1"),
        body=body,
        facts=facts,
    )
    limits = [Assign(name(low), _chosen("max", lows)), Assign(name(high), _chosen("min", highs))]
    changed = replace(nest)
    changed.loop = Loop(
        variable,
        parsed(ends[0]),
        parsed(ends[1] + 1),
        filled("1"),
        [*limits, rows_loop],
        nest.loop.source,
    )
    return changed


def _limits(
    facts: list[Polynomial], slopes: list[int | None], variable: str, sign: int
) -> Iterator[ast.expr]:
    """Yield the starts, or else the stops, that some inequalities give a variable."""
    for fact, slope in zip(facts, slopes, strict=True):
        if slope and slope * sign > 0:
            rest = fact.at({variable: Polynomial.of(0)})
            limit = parsed(-rest + (slope - 1) if slope > 0 else rest - slope)
            yield limit if abs(slope) == 1 else filled(f"_0 // {abs(slope)}", limit)


def _chosen(function: str, values: list[ast.expr]) -> ast.expr:
    slots = ", ".join(f"_{position}" for position in range(len(values)))
    return filled(f"{function}({slots})" if values[1:] else slots, *values)
