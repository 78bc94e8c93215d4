"""What must hold of sizes for loops over elements to do what slices and broadcasting did.

NumPy cuts a slice short at the end of its array, stretches an axis of length 1, and raises where
shapes differ. Loops do none of that, so they run only under a test that none of it can happen.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ndprof.errors import NdprofError
from ndprof.rules.loops.nests.polynomials import Polynomial, implies

_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
_LONGEST_CHAIN = 4
_LENGTH = re.compile(r"(\w+)\.shape\[\d+\]")


class UnfusableError(NdprofError):
    """Some code cannot be written as loops over elements."""


class Passes(NamedTuple):
    """The lowest and the highest value of a loop's variable."""

    variable: str
    lowest: Polynomial
    highest: Polynomial


class Guard:
    def __init__(self, is_fixed: Callable[[str], bool]) -> None:
        """`is_fixed` tells the names that keep the value with which the code is entered."""
        self._is_fixed = is_fixed
        self.loops: list[Passes] = []
        #: Each must be zero or more when the code is entered.
        self.claims: list[Polynomial] = []

    def require(self, claim: Polynomial) -> None:
        """See to it that something is zero or more here, in every pass of the loops around."""
        ranges = (
            each
            for variable, lowest, highest in self.loops
            for each in (-lowest + variable, highest - variable)
        )
        if _follows(claim, [*self.claims, *ranges]):
            return
        for variable, lowest, highest in reversed(self.loops):
            if (slope := claim.slope(variable)) and slope.terms:
                falls = all(n < 0 for n in slope.terms.values())
                self.require(-slope if falls else slope)
                claim = claim.at({variable: highest if falls else lowest})
        if not all(map(self._is_fixed, names_in(claim))) or not _may_be_true(claim):
            raise UnfusableError("its sizes cannot be checked beforehand")
        self.claims.append(claim)

    def require_equal(self, first: Polynomial, second: Polynomial) -> None:
        self.require(first - second)
        self.require(second - first)

    def conditions(self, ranks: Mapping[str, int], names: Mapping[str, str]) -> list[str]:
        """Return the fewest tests that imply all claims, with other code for some names."""
        atoms = {a: Polynomial.of(renamed(a, names)) for each in self.claims for a in each.atoms}
        claims = [each.at(atoms) for each in self.claims]
        leaders = _leaders(claims)
        tests = list(_chains(leaders, ranks))
        equal = {atom: Polynomial.of(leader) for atom, leader in leaders.items()}
        claims = list(dict.fromkeys(each.at(equal) for each in claims))
        for claim in sorted(claims, key=lambda each: (-each in claims, -len(each.terms))):
            if _follows(claim, [each for each in claims if each is not claim]):
                claims.remove(claim)
        for position, claim in enumerate(claims):
            if not _follows(-claim, claims):
                tests.append(tidied(claim.as_condition()))
            elif -claim not in claims[:position]:
                tests.append(tidied(_as_equation(claim)))
        return list(dict.fromkeys(_for_whole_shapes(tests, ranks)))


def names_in(*integers: Polynomial) -> set[str]:
    return {name for each in integers for atom in each.atoms for name in _NAME.findall(atom)}


def renamed(code: str, names: Mapping[str, str]) -> str:
    return _NAME.sub(lambda found: names.get(found[0], found[0]), code)


def tidied(code: object) -> str:
    """Return code without the brackets that it does not need."""
    return ast.unparse(ast.parse(str(code)))


def _follows(claim: Polynomial, facts: Collection[Polynomial]) -> bool:
    atoms = claim.atoms.union(*(each.atoms for each in facts))
    lengths = (Polynomial.of(atom) for atom in atoms if _LENGTH.fullmatch(atom))
    return implies([*facts, *lengths], claim)


def _may_be_true(claim: Polynomial) -> bool:
    return not _follows(-claim - 1, ())


def _leaders(claims: Sequence[Polynomial]) -> dict[str, str]:
    """Return, for each length that must equal others, the one that stands for them all."""
    leaders: dict[str, str] = {}
    for claim in claims:
        is_pair = sorted(claim.terms.values()) == [-1, 1] and set(map(len, claim.terms)) == {1}
        if is_pair and _follows(-claim, claims):
            pair = sorted(claim.atoms, key=lambda atom: (atom not in leaders, atom))
            kept, merged = (leaders.setdefault(atom, atom) for atom in pair)
            leaders |= {atom: kept for atom, leader in leaders.items() if leader == merged}
    return leaders


def _chains(leaders: Mapping[str, str], ranks: Mapping[str, int]) -> Iterator[str]:
    """Yield equations of whole shapes, and then of the lengths that those leave out."""
    groups: defaultdict[object, list[str]] = defaultdict(list)
    covered = set()
    for name, rank in ranks.items():
        lengths = [f"{name}.shape[{axis}]" for axis in range(rank)]
        if leaders.keys() >= set(lengths):
            alike = groups[tuple(leaders[each] for each in lengths)]
            covered |= set(lengths) if alike else set()
            alike.append(f"{name}.shape")
    for atom in (each for each in leaders if each not in covered):
        groups[leaders[atom]].append(atom)
    for first, *others in groups.values():
        for start in range(0, len(others), _LONGEST_CHAIN):
            yield tidied(" == ".join([first, *others[start : start + _LONGEST_CHAIN]]))


def _as_equation(difference: Polynomial) -> str:
    terms = difference.terms.items()
    sides = (Polynomial({m: n * sign for m, n in terms if n * sign > 0}) for sign in (1, -1))
    return " == ".join(map(str, sorted(sides, key=lambda side: (not side.atoms, str(side)))))


def _for_whole_shapes(tests: list[str], ranks: Mapping[str, int]) -> Iterator[str]:
    """Say at once what is asked of every axis, as in `min(a.shape) > 1`."""

    def for_axes(test: str, axes: Iterable[int]) -> set[str]:
        return {_LENGTH.sub(rf"\1.shape[{axis}]", test) for axis in axes}

    for test in tests:
        found = {ranks.get(name, 0) for name in _LENGTH.findall(test)}
        rank = found.pop() if len(found) == 1 else 0
        family, form = for_axes(test, range(rank)), _LENGTH.sub("_", test)
        is_whole = test in family and family <= set(tests)
        if is_whole and rank > 1 and re.fullmatch(r"_ >=? [\w +-]+", form):
            yield _LENGTH.sub(r"min(\1.shape)", test)
        else:
            yield _LENGTH.sub(lambda m: f"len({m[1]})" if ranks.get(m[1]) == 1 else m[0], test)
