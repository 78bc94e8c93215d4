"""What is known about the integers of a batch, and what must be asked before it may run."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from ndprof.rules.loops.batching.values import (
    Level,
)
from ndprof.rules.loops.nests.nest import (
    UnbatchableError,
    is_users,
    plain,
)
from ndprof.rules.loops.nests.polynomials import Polynomial, implies
from ndprof.rules.loops.nests.surroundings import Surroundings

#: Code that cannot raise: names, attributes, lengths, and integer arithmetic by a literal.
_CANNOT_FAIL = re.compile(r"(?:\.shape\[\d+\]|// [1-9]|[\w\s.,()+*-])*")


class Conditions:
    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        #: The loops around the statement at hand.
        self.levels: list[Level] = []
        #: What is zero or more: always, and wherever there is a pass.
        self.facts = list(surroundings.facts)
        self.pass_facts: list[Polynomial] = []
        #: What each fact from `nonzero` is about.
        self.differences: dict[Polynomial, Polynomial] = {}
        #: Code that decides whether the batch may run, and words for what nothing checks.
        self.preconditions: list[str] = []
        self.assumptions: list[str] = []
        #: The atoms that the loop's header evaluates before anything else.
        self.header_atoms: set[str] = set()

    def assume(self, fact: str) -> None:
        self.assumptions += [] if fact in self.assumptions else [fact]

    def demand(self, condition: str, *, is_first: bool = False) -> None:
        """Let the batch run only if a condition holds at the start, and else the loop."""
        if not self.is_known_at_start(condition, may_fail=True):
            raise UnbatchableError(f"it would need `{plain(condition)}`")
        condition = ast.unparse(tree := ast.parse(condition))
        if not is_first and any(map(self._may_be_missing, ast.walk(tree))):
            for spare in (level.spare for level in self.levels):
                if self.is_known_at_start(*spare.atoms) and not implies(self.facts, spare):
                    self.demand(spare.as_condition())
        if condition not in self.preconditions:
            self.preconditions.insert(0 if is_first else len(self.preconditions), condition)

    def _may_be_missing(self, node: ast.AST) -> bool:
        """Whether it is an item that only a pass would have looked for."""
        if not isinstance(node, ast.Subscript) or isinstance(node.slice, ast.Slice):
            return False
        code = ast.unparse(node)
        is_read = code in self.surroundings.items_read or any(code in e for e in self.header_atoms)
        return not is_read and getattr(node.value, "attr", "") != "shape"

    def nonzero(self, difference: Polynomial) -> Polynomial:
        """Return the fact that something is not zero. Only the dependence test looks into it."""
        fact = Polynomial.of(f"abs({difference})") - 1
        self.differences[fact] = difference
        return fact

    def proves(self, claim: Polynomial, *, always: bool = False) -> bool:
        """Whether something is zero or more wherever there is a pass, or `always`."""
        loops = (fact for level in self.levels if not level.is_batched for fact in level.facts)
        return implies([*self.facts, *(loops if always else self.pass_facts)], claim)

    def rules_out(self, facts: Iterable[Polynomial]) -> bool:
        """Whether one of some inequalities holds in no pass."""
        return any(self.proves(-fact - 1) for fact in facts)

    def ensure(self, claim: Polynomial, *, if_likely: bool = False) -> bool:
        """Make sure that something is zero or more, by a precondition unless it can be proved."""
        if self.proves(claim):
            return True
        # A branch such as `if j < n - 1` may keep the passes further from an end than the range.
        ranges = {fact for level in self.levels for fact in level.facts}
        gaps = (claim - fact for fact in reversed(self.pass_facts) if fact not in ranges)
        nearer = (gap for gap in gaps if gap.atoms and self.is_known_at_start(*gap.atoms))
        is_moving = not self.is_known_at_start(*claim.atoms)
        least = (next(nearer, None) if is_moving else None) or self.least(claim)
        if least is None or not self.is_known_at_start(*least.atoms) or self.proves(-least - 1):
            return False
        if if_likely and any(n < 0 for monomial, n in least.terms.items() if monomial):
            return False
        self.demand(least.as_condition())
        self.facts.append(least)
        return True

    def ensure_equal(self, first: Polynomial, second: Polynomial) -> bool:
        both = first - second, second - first
        if all(map(self.proves, both)):
            return True
        if not self.is_known_at_start(*both[0].atoms) or any(self.proves(e - 1) for e in both):
            return False
        implied = (each + n for each in both for n in range(3))
        weaker = {ast.unparse(ast.parse(each.as_condition())) for each in implied}
        self.preconditions[:] = (each for each in self.preconditions if each not in weaker)
        self.demand((both[1] if first.constant is not None else both[0]).as_equation())
        self.facts += both
        return True

    def ensure_around(self, level: Level, claim: Polynomial) -> bool:
        """The same, without relying on a loop's having a pass."""
        inside, self.pass_facts = (
            self.pass_facts,
            [f for f in self.pass_facts if level.variable not in f.atoms],
        )
        holds = self.ensure(claim)
        self.pass_facts = inside
        return holds

    def least(self, expression: Polynomial, *, batched: bool = False) -> Polynomial | None:
        """Return its lowest value over the passes of all loops, or of the `batched` ones."""
        for level in reversed(self.levels):
            if level.variable not in expression.atoms or (batched and not level.is_batched):
                continue
            slope = expression.slope(level.variable)
            if slope is None or not level.sign:
                return None
            last = level.stop - level.sign
            if level.step.constant != level.sign:
                last = level.start + level.step * f"{last - level.start} // {level.step}"
            if self.proves(slope * level.sign):
                expression = expression.at({level.variable: level.start})
            elif self.proves(slope * -level.sign):
                expression = expression.at({level.variable: last})
            else:
                return None
        return expression

    def is_uniform(self, expression: Polynomial) -> bool:
        """Whether it is the same in all passes of a batch."""
        return all(not lv.is_batched or lv.variable not in expression.atoms for lv in self.levels)

    def is_known_at_start(self, *codes: str, may_fail: bool = False) -> bool:
        """Whether code can be evaluated before the nest."""
        for code in set(codes) - self.header_atoms:
            if not is_users(code):
                return False
            steps = (f"// {level.step}" for level in self.levels)
            for item in self.surroundings.items_read:
                code = code.replace(item, "item")
            if not (may_fail or _CANNOT_FAIL.fullmatch(code) or code.endswith(tuple(steps))):
                return False
        return True
