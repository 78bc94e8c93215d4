"""Turns a nest that goes through a triangle row by row into one that goes column by column.

In a factorisation, each element needs those to its left, and each row those above it. Neither
loop can be batched as it stands, but the elements of one column need nothing of each other.
"""

import ast
from dataclasses import replace

from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.dependence import can_turn
from ndprof.rules.loops.nests.nest import (
    Assign,
    If,
    Loop,
    Nest,
    Statement,
    bound_in,
    live_before,
)
from ndprof.rules.loops.nests.syntax import filled, name
from ndprof.rules.loops.reordering import after_checks, traced


def turned(nest: Nest) -> Nest | None:
    """Return the nest by columns, if it starts with `for j in range(i)` and may be turned."""
    outer = nest.loop
    match outer:
        case Loop(
            start=ast.Constant(0 | 1 as first),
            step=ast.Constant(1),
            body=[
                Assign(ast.Name(row), ast.Name()) as counter,
                Loop(
                    start=ast.Constant(0), stop=ast.Name(end), step=ast.Constant(1), running=""
                ) as inner,
                *rest,
            ],
        ) if end == row and (batch := _if_it_can_turn(nest, inner, rest)):
            pass
        case _:
            return None
    column = name(nest.fresh("k"))
    # What followed the inner loop of a row now runs when the columns have reached that row.
    finish: list[Statement] = [Assign(name(outer.variable), column), replace(counter), *rest]
    finish = [If(filled("_0 > 0", column), finish, [])] if first else finish
    body = [counter, Assign(name(inner.variable), column), *inner.body]
    rows = replace(outer, start=filled("_0 + 1", column), body=body, source=inner.source)
    changed = replace(nest)
    changed.loop = replace(outer, variable=column.id, start=filled("0"), body=[*finish, rows])
    return after_checks(changed, batch)


def _if_it_can_turn(nest: Nest, inner: Loop, rest: list[Statement]) -> Batch | None:
    """No variable may link the parts, and no two accesses to an element may change places."""
    counter, *others = bound_in(nest.loop.body)
    linking = (live_before(inner.body, set()) | live_before(rest, set())) - {inner.variable}
    if counter in bound_in([inner, *rest]) or linking.intersection(others):
        return None
    batch, variables = traced(nest), (nest.loop.variable, inner.variable)
    return batch if batch and can_turn(batch.accesses, *variables, batch.facts) else None
