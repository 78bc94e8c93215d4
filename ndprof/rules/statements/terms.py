"""Sums of scaled arrays, and the ways to write one with fewer passes over those arrays.

A difference of two close values is exact, so a sum is opened only where its terms were already
rounded by a scale. That keeps the error of each result about what it was. Nothing that
may have been divided by zero is shared or spread, since that can turn NaN into an infinity.
"""

import ast
import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

#: A division takes about as long as so many other ops.
DIVISION = 3
#: A number with more digits than this is left as the fraction that the user wrote.
_LONGEST_NUMBER = 7


class Factor(NamedTuple):
    #: Code as in a template, or the terms of a sum in brackets.
    value: "str | tuple[Term, ...]"
    divides: bool = False
    #: The passes that it takes to compute the code.
    passes: int = 0
    is_python_number: bool = False


class Term(NamedTuple):
    sign: int = 1
    #: The numbers and the small arrays, and those of the full size.
    scale: tuple[Factor, ...] = ()
    arrays: tuple[Factor, ...] = ()

    def __mul__(self, other: "Term") -> "Term":  # type: ignore[override]
        return Term(self.sign * other.sign, self.scale + other.scale, self.arrays + other.arrays)

    @property
    def inner(self) -> Sequence["Term"]:
        """The terms of the sum that it scales, if that is its one array."""
        match self.arrays:
            case [Factor(tuple(terms), False)]:
                return terms
        return ()


def bracketed(terms: Sequence[Term]) -> Term:
    return Term(arrays=(Factor(tuple(terms)),)) if terms[1:] else terms[0]


def passes(terms: Sequence[Term]) -> int:
    """Return how many ops of the full size a sum takes as `Writer` writes it."""
    first = _leading(terms)[0]
    total = len(terms) - 1 + (first.sign < 0 and not first.scale)
    for term in (each for each in terms if each.arrays):
        total += DIVISION if _stays_a_division(term) else bool(term.scale)
        total += len(term.arrays) - 1 + sum((DIVISION - 1) * f.divides for f in term.arrays)
        total += not term.scale and all(factor.divides for factor in term.arrays)
        total += sum(f.passes if isinstance(f.value, str) else passes(f.value) for f in term.arrays)
    return total


def simplified(terms: Sequence[Term], *, collects: bool) -> Sequence[Term]:
    """Return the form of a sum that takes the fewest passes."""
    forms = [terms, _factored(terms), _factored(list(map(_spread, terms)))]
    return min([*forms, *(_collected(terms) if collects else ())], key=passes)


def _are_finite(factors: Sequence[Factor]) -> bool:
    """Whether none of them is or holds a divisor that may be zero."""
    for value, divides, *_ in factors:
        if not isinstance(value, str):
            if divides or not all(_are_finite(each.scale + each.arrays) for each in value):
                return False
        elif "/" in value or (divides and not _number(ast.parse(value, mode="eval").body)):
            return False
    return True


def _spread(term: Term) -> Term:
    """`k * (p * a + q * b)` is `k * p * a + k * q * b`."""
    is_rounded = term.inner and all(each.scale for each in term.inner)
    if not (term.scale and is_rounded and _are_finite(term.scale)):
        return term
    return Term(term.sign) * bracketed([Term(scale=term.scale) * each for each in term.inner])


def _factored(terms: Sequence[Term]) -> list[Term]:
    """`k * a + k * b` is `k * (a + b)`, for neighbours that share a scale or arrays."""
    done = [terms[0]]
    for term in terms[1:]:
        last = done[-1]
        is_alike = Counter(last.scale) == Counter(term.scale) and _are_finite(term.scale)
        scale = last.scale if is_alike and last.arrays and term.arrays else ()
        common = (Counter(last.arrays) & Counter(term.arrays)).elements()
        shared = tuple(each for each in common if _are_finite([each]))
        first, second = (_without(each, scale, shared) for each in (last, term))
        if (scale or shared) and (first.arrays or second.arrays):
            head = first.inner if first.inner and not first.scale else [first._replace(sign=1)]
            inner = _factored([*head, Term(last.sign) * second])
            done[-1] = Term(last.sign, scale, shared) * bracketed(inner)
        else:
            done.append(term)
    return done


def _without(term: Term, scale: tuple[Factor, ...], arrays: tuple[Factor, ...]) -> Term:
    rest = tuple((Counter(term.arrays) - Counter(arrays)).elements())
    return Term(term.sign, () if scale else term.scale, rest)


def _collected(terms: Sequence[Term]) -> Iterator[list[Term]]:
    """Yield the sum with one term for each array that recurs, as the centre of a stencil does."""
    counts = Counter(each.arrays for each in _all_terms(terms) if each.arrays)
    scaled = (each.arrays for each in _all_terms(terms) if each.scale)
    recurring = {each for each in scaled if counts[each] > 1 and _are_finite(each)}
    if not recurring:
        return
    by_array: dict[object, list[Term]] = {}
    for position, term in enumerate(_opened(terms, recurring)):
        by_array.setdefault(term.arrays if term.arrays in recurring else position, []).append(term)
    merged = list(map(_merged, by_array.values()))
    scales = [term.scale for term in merged]
    yield _factored(sorted(merged, key=lambda term: scales.index(term.scale)))


def _all_terms(terms: Sequence[Term]) -> Iterator[Term]:
    for term in terms:
        yield from _all_terms(term.inner) if term.inner else [term]


def _opened(terms: Sequence[Term], recurring: set[tuple[Factor, ...]]) -> Iterator[Term]:
    for term in terms:
        has_one = any(each.scale and each.arrays in recurring for each in _all_terms(term.inner))
        if has_one and _are_finite(term.scale):
            outer = Term(term.sign, term.scale)
            yield from (outer * each for each in _opened(term.inner, recurring))
        else:
            yield term


def _merged(terms: list[Term]) -> Term:
    if len(terms) == 1:
        return terms[0]
    counts = Counter(Term(term.sign, term.scale) for term in terms)
    parts = [
        Term(scale=(Factor(str(count), is_python_number=True),)) * part if count > 1 else part
        for part, count in counts.items()
    ]
    scale = Term(scale=(Factor(tuple(parts)),)) if parts[1:] else parts[0]
    return scale * Term(arrays=terms[0].arrays)


def _leading(terms: Sequence[Term]) -> Sequence[Term]:
    """`-a + b` is `b - a`."""
    is_turned = terms[1:] and terms[0].sign < 0 < terms[1].sign and not terms[0].scale
    return [terms[1], terms[0], *terms[2:]] if is_turned else terms


def _stays_a_division(term: Term) -> bool:
    """What NumPy has computed may be the array's own largest value, which must give exactly 1."""
    return [(each.divides, each.is_python_number) for each in term.scale] == [(True, False)]


class Writer(NamedTuple):
    """Writes sums as templates."""

    #: The scalar type of the arrays, as `np.float64`.
    dtype: str

    def sum(self, terms: Sequence[Term]) -> ast.expr:
        first, *rest = _leading(terms)
        total = self._term(first)
        for term in rest:
            sign = ast.Add() if term.sign > 0 else ast.Sub()
            total = ast.BinOp(total, sign, self._term(term._replace(sign=1)))
        return total

    def _term(self, term: Term) -> ast.expr:
        term = term._replace(arrays=tuple(_with_squares(term.arrays)))
        if term.arrays and (not term.scale or _stays_a_division(term)):
            return self._product(term.sign, [*term.arrays, *term.scale])
        is_numpy = any(not (each.divides or _is_python(each)) for each in term.scale)
        scale = self._product(term.sign, term.scale if is_numpy else self._checked(term.scale))
        return functools.reduce(self._times, sorted(term.arrays, key=_divides), _evaluated(scale))

    def _checked(self, scale: Sequence[Factor]) -> list[Factor]:
        """Python raises where a number is divided by zero, and NumPy does not."""
        checked = list(scale)
        for position, factor in enumerate(scale):
            if factor.divides and not _number(self._value(factor)):
                if factor.is_python_number:
                    checked[position] = factor._replace(value=f"{self.dtype}({factor.value})")
                break
        return checked

    def _product(self, sign: int, factors: Sequence[Factor]) -> ast.expr:
        rest = sorted(factors, key=_divides)
        first = self._value(rest.pop(0)) if rest and not rest[0].divides else ast.Constant(1)
        return functools.reduce(
            self._times, rest, first if sign > 0 else ast.UnaryOp(ast.USub(), first)
        )

    def _times(self, left: ast.expr, factor: Factor) -> ast.expr:
        return ast.BinOp(left, ast.Div() if factor.divides else ast.Mult(), self._value(factor))

    def _value(self, factor: Factor) -> ast.expr:
        if isinstance(factor.value, str):
            return ast.parse(factor.value, mode="eval").body
        return self.sum(factor.value)


def _with_squares(factors: Sequence[Factor]) -> Iterator[Factor]:
    for factor, repeats in itertools.groupby(factors):
        count = len(list(repeats))
        if count == 2 and isinstance(factor.value, str) and factor.value.isidentifier():
            yield factor._replace(value=f"{factor.value} ** 2")
        else:
            yield from [factor] * count


def _divides(factor: Factor) -> bool:
    return factor.divides


def _is_python(factor: Factor) -> bool:
    """Whether it may be a Python number, as a sum of scales may."""
    return factor.is_python_number or not isinstance(factor.value, str)


def _number(code: ast.expr) -> float | None:
    """Return the value of arithmetic on literals."""
    if any(isinstance(each, ast.Name) for each in ast.walk(code)):
        return None
    value: float = eval(ast.unparse(code))
    return value


def _evaluated(code: ast.expr) -> ast.expr:
    text = repr(_number(code))
    is_short = text[-1].isdigit() and len(text) <= _LONGEST_NUMBER
    return ast.parse(text, mode="eval").body if is_short else code
