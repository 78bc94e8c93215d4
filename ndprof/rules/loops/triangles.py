"""Turns a nest that goes through a triangle row by row into one that goes column by column.

In a factorisation, each element needs those to its left, and each row those above it. Neither
loop can be batched as it stands, but the elements of one column need nothing of each other.
"""

import ast
from dataclasses import replace

from ndprof.rules.loops.batching import costs
from ndprof.rules.loops.batching.attempts import Attempts
from ndprof.rules.loops.batching.dependence import can_turn
from ndprof.rules.loops.nests.nest import (
    Assign,
    If,
    Loop,
    Nest,
    Statement,
    UnbatchableError,
    bound_in,
    is_users,
    live_before,
)
from ndprof.rules.loops.nests.surroundings import Surroundings
from ndprof.rules.loops.nests.syntax import filled, name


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
        ) if end == row and _keeps_its_meaning(nest, inner, rest):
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
    return changed


def _keeps_its_meaning(nest: Nest, inner: Loop, rest: list[Statement]) -> bool:
    """Whether no variable links the parts, and no two accesses to an element change places."""
    counter, *others = bound_in(nest.loop.body)
    linking = nest.outputs | live_before(inner.body, set()) | live_before(rest, set())
    is_rebound = counter in bound_in([inner, *rest]) or counter in nest.outputs
    if is_rebound or nest.draws or (linking - {inner.variable}).intersection(others):
        return False
    try:
        batch = Attempts(nest, costs.passes_of(nest), Surroundings(nest)).batch([])
    except UnbatchableError:
        return False
    is_plain = all(map(is_users, batch.header_atoms)) and not batch.preconditions
    return is_plain and can_turn(batch.accesses, nest.loop.variable, inner.variable, batch.facts)
