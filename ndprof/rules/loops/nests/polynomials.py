"""Integer expressions such as indices and bounds, and what can be proved about them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product

#: A product of atoms, in order. An atom is code for an integer that is not taken apart further.
Monomial = tuple[str, ...]
#: Elimination can square the number of inequalities at each step. Past this, nothing is proved.
_MOST_INEQUALITIES = 400


@dataclass(frozen=True, eq=False)
class Polynomial:
    terms: Mapping[Monomial, int]

    @staticmethod
    def of(value: Polynomial | str | int) -> Polynomial:
        if isinstance(value, Polynomial):
            return value
        return _summed([((value,), 1) if isinstance(value, str) else ((), value)])

    @property
    def constant(self) -> int | None:
        return None if self.atoms else self.terms.get((), 0)

    @property
    def atoms(self) -> set[str]:
        return {atom for monomial in self.terms for atom in monomial}

    def slope(self, atom: str) -> Polynomial | None:
        """Return by how much it grows with an atom, if it is linear in that."""
        terms = [(list(monomial), n) for monomial, n in self.terms.items() if atom in monomial]
        for monomial, _ in terms:
            monomial.remove(atom)
        slope = _summed((tuple(monomial), n) for monomial, n in terms)
        return None if atom in slope.atoms else slope

    def at(self, values: Mapping[str, Polynomial]) -> Polynomial:
        if self.atoms.isdisjoint(values):
            return self
        total = Polynomial.of(0)
        for monomial, n in self.terms.items():
            term = Polynomial.of(n)
            for atom in monomial:
                term *= values.get(atom, atom)
            total += term
        return total

    def as_condition(self) -> str:
        """Return the code that asks whether it is zero or more."""
        is_strict = self.terms.get((), 0) < 0
        return (self + is_strict).as_equation(">" if is_strict else ">=")

    def as_equation(self, symbol: str = "==") -> str:
        """Return the code that compares it with zero, with no minus on either side."""
        terms = self.terms.items()
        left, right = (_summed((m, n * sign) for m, n in terms if n * sign > 0) for sign in (1, -1))
        return f"{left} {symbol} {right}"

    def __add__(self, other: Polynomial | str | int) -> Polynomial:
        return _summed([*self.terms.items(), *Polynomial.of(other).terms.items()])

    def __sub__(self, other: Polynomial | str | int) -> Polynomial:
        return self + -Polynomial.of(other)

    def __neg__(self) -> Polynomial:
        return self * -1

    def __mul__(self, other: Polynomial | str | int) -> Polynomial:
        pairs = product(self.terms.items(), Polynomial.of(other).terms.items())
        return _summed((tuple(sorted(a + b)), m * n) for (a, m), (b, n) in pairs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __str__(self) -> str:
        text = ""
        for monomial, n in sorted(self.terms.items(), key=lambda term: (term[1] < 0, not term[0])):
            factors = [str(abs(n))] if abs(n) != 1 or not monomial else []
            factors += (f"({atom})" for atom in monomial)
            text += (" - " if n < 0 else " + ") + " * ".join(factors)
        return f"({text.removeprefix(' + ').strip() or 0})"


def _summed(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    total: Counter[Monomial] = Counter()
    for monomial, n in terms:
        total[monomial] += n
    return Polynomial({monomial: n for monomial, n in total.items() if n})


def implies(facts: Iterable[Polynomial], claim: Polynomial) -> bool:
    """Whether a claim is surely zero or more where all the facts are."""
    if claim.constant is not None:
        return claim.constant >= 0
    return not may_hold([*_bearing_on(claim, set(facts)), -claim - 1])


def may_hold(inequalities: Iterable[Polynomial]) -> bool:
    """Whether integers may exist that make each one zero or more. Only a no is certain.

    This is Fourier-Motzkin elimination, in which a product of atoms is a variable of its own.
    """
    system = set(map(_tightened, inequalities))
    system |= _products(system)
    while True:
        if any((each.constant or 0) < 0 for each in system):
            return False
        signs = Counter((m, n > 0) for each in system for m, n in each.terms.items() if m)
        if not signs or len(system) > _MOST_INEQUALITIES:
            return True
        _, variable = min((signs[m, True] * signs[m, False], m) for m, _ in signs)
        lower = [each for each in system if each.terms.get(variable, 0) > 0]
        upper = [each for each in system if each.terms.get(variable, 0) < 0]
        system.difference_update(lower, upper)
        for low, high in product(lower, upper):
            system.add(_tightened(low * -high.terms[variable] + high * low.terms[variable]))


def _tightened(inequality: Polynomial) -> Polynomial:
    """Among integers, `2 * x >= 1` means `x >= 1`."""
    divisor = math.gcd(*(n for monomial, n in inequality.terms.items() if monomial))
    if divisor <= 1:
        return inequality
    return _summed((monomial, n // divisor) for monomial, n in inequality.terms.items())


def _products(system: set[Polynomial]) -> set[Polynomial]:
    """Return what follows for products that occur: `i * k >= k` from `i >= 1` and `k >= 0`."""
    products = {monomial for each in system for monomial in each.terms if len(monomial) > 1}
    linear = [each for each in system if products.isdisjoint(each.terms)]
    factors = {atom for monomial in products for atom in monomial}
    positive = [atom for atom in factors if implies(linear, Polynomial.of(atom))]
    found = (each * atom for each, atom in product(linear, positive))
    return {each for each in found if all(len(m) < 2 or m in products for m in each.terms)}


def _bearing_on(claim: Polynomial, facts: set[Polynomial]) -> set[Polynomial]:
    atoms, found = claim.atoms, set[Polynomial]()
    while near := {fact for fact in facts - found if not atoms.isdisjoint(fact.atoms)}:
        found |= near
        atoms = atoms.union(*(fact.atoms for fact in near))
    return found
