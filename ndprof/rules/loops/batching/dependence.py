"""Whether batching keeps the order of every two accesses to one element of which one writes.

Batching runs each statement for all passes of the batched loops before it runs the next. The
loops that are not batched keep their order.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from ndprof.rules.loops.batching.values import Level
from ndprof.rules.loops.nests.nest import is_users
from ndprof.rules.loops.nests.polynomials import Polynomial, may_hold

#: The lowest and the highest position along one axis, where known. Neither is negative.
Reach = tuple[Polynomial | None, Polynomial | None]
#: Each doubles the cases to look at.
_MOST_NONZERO = 2


@dataclass(eq=False)
class Access:
    array: str
    reaches: list[Reach]
    levels: list[Level]
    #: What is zero or more in the passes that make it.
    facts: list[Polynomial]
    #: How the user wrote it.
    text: str
    writes: bool = False
    #: Updates that combine values in the same way, as by adding them, can go in any order.
    combines: str = ""
    #: A write that the new code already takes into account for this read.
    excused: "Access | None" = None
    #: What is not zero in those passes, as under `if i != k:`.
    nonzero: Sequence[Polynomial] = ()


def conflict(accesses: Sequence[Access], facts: Sequence[Polynomial]) -> str:
    """Return why the order would change, or nothing. `accesses` are in the new code's order."""
    for (i, first), (j, second) in product(enumerate(accesses), repeat=2):
        if first.array != second.array or not (first.writes or second.writes):
            continue
        is_excused = first.excused is second or second.excused is first
        if is_excused or (first.combines and first.combines == second.combines):
            continue
        orders = _reversals(first, second, is_reversed_in_a_pass=j < i)
        if any(_may_meet(first, second, facts, order) for order in orders):
            return _reason(first, second)
    return ""


def may_repeat(access: Access, levels: Iterable[Level], facts: Sequence[Polynomial]) -> bool:
    """Whether two passes of these loops may reach one element, while the others stand still."""
    moving = set(levels)
    still = [each for level in access.levels if level not in moving for each in _same(level)]
    return any(_may_meet(access, access, facts, [*still, _later(level)]) for level in moving)


def can_turn(
    accesses: Sequence[Access], row: str, column: str, facts: Sequence[Polynomial]
) -> bool:
    """Whether a triangle can go by columns. The end of each row then comes before its column."""
    for first, second in product(accesses, repeat=2):
        is_inner = [
            any(level.variable == column for level in each.levels) for each in (first, second)
        ]
        if first.array == second.array and (first.writes or second.writes) and is_inner[1]:
            is_lower = Polynomial.of(_other(row)) - row - 1
            is_further_left = Polynomial.of(column if is_inner[0] else row) - _other(column) - 1
            if _may_meet(first, second, facts, [is_lower, is_further_left]):
                return False
    return True


def can_skew(
    accesses: Sequence[Access], row: Level, column: Level, lag: int, facts: Sequence[Polynomial]
) -> bool:
    """Whether what a row has in common with an earlier one lies on a later diagonal."""
    ahead = _advance(row) * (row.sign * lag) + _advance(column) * column.sign
    return not any(
        _may_meet(first, second, facts, [_later(row), -ahead])
        for first, second in product(accesses, repeat=2)
        if first.array == second.array and (first.writes or second.writes)
    )


def _reversals(
    first: Access, second: Access, *, is_reversed_in_a_pass: bool
) -> Iterator[list[Polynomial]]:
    """Yield the ways in which the loop runs `first` earlier, and the batch runs it later."""
    common = [level for level in first.levels if level in second.levels]
    for depth, level in enumerate(common):
        if level.is_batched:
            order = [*(each for outer in common[:depth] for each in _same(outer)), _later(level)]
            for inner in (inner for inner in common[depth + 1 :] if not inner.is_batched):
                yield [*order, _earlier(inner)]
                order += _same(inner)
            if is_reversed_in_a_pass:
                yield order


def _advance(level: Level) -> Polynomial:
    return Polynomial.of(_other(level.variable)) - level.variable


def _same(level: Level) -> list[Polynomial]:
    return [_advance(level), -_advance(level)]


def _later(level: Level) -> Polynomial:
    return (_advance(level) - level.step) * level.sign


def _earlier(level: Level) -> Polynomial:
    return (-_advance(level) - level.step) * level.sign


def _other(atom: str) -> str:
    return f"{atom}'"


def _may_meet(
    first: Access, second: Access, facts: Sequence[Polynomial], order: list[Polynomial]
) -> bool:
    """The second access gets its own copy of every atom that the nest computes."""
    ends = [end for reach in second.reaches for end in reach if end]
    atoms = {
        atom for each in (*facts, *second.facts, *second.nonzero, *ends) for atom in each.atoms
    }
    own = {atom: Polynomial.of(_other(atom)) for atom in atoms if not is_users(atom)}
    system = [*order, *first.facts, *facts, *(each.at(own) for each in (*facts, *second.facts))]
    for (low, high), (other_low, other_high) in zip(first.reaches, second.reaches, strict=True):
        system += [high - other_low.at(own)] if high and other_low else []
        system += [other_high.at(own) - low] if low and other_high else []
    nonzero = [*first.nonzero[:_MOST_NONZERO], *(e.at(own) for e in second.nonzero[:_MOST_NONZERO])]
    # A variable that goes in steps takes only every so many values.
    for access, copies in (first, {}), (second, own):
        for level in reversed(access.levels):
            if abs(level.step.constant or 0) > 1:
                variable = _other(level.variable) if copies else level.variable
                value = level.start.at(copies) + level.step * f"{variable} steps"
                system = [each.at({variable: value}) for each in system]
                nonzero = [each.at({variable: value}) for each in nonzero]
    cases = product(*((each - 1, -each - 1) for each in nonzero))
    return may_hold(system) and (not nonzero or any(may_hold([*system, *c]) for c in cases))


def _reason(first: Access, second: Access) -> str:
    if not second.writes:
        as_written = "" if first.text == second.text else f" as {first.text}"
        return f"each pass reads {second.text}, which an earlier pass may have written{as_written}"
    if not first.writes:
        return (
            f"each pass writes {second.text}, which an earlier pass may have read as {first.text}"
        )
    return f"each pass writes {second.text}, and an earlier pass may have written there too"
