"""Products that are made in full, although a sum, a trace or another product shrinks them."""

import ast
import math
import string
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.expressions.sizes import LARGE, result_size, small_and_often
from ndprof.rules.expressions.spelling import (
    LETTERS,
    LONGEST_SINGLE_SUM,
    SINGLE_PRECISION,
    as_result,
    dtype_code,
    length,
    planned,
    with_new_axes,
)
from ndprof.rules.expressions.tensors import (
    ELEMENTWISE,
    PRODUCTS,
    Label,
    Place,
    Reader,
    UnreadableError,
)
from ndprof.rules.patterns import Match, is_same_value, operation
from ndprof.rules.rule import Condition, Example, Rewrite, Site, SourceRule, example
from ndprof.rules.templates import guarded, variants
from ndprof.source.shapes import have_one_shape

#: How many products deep an expression is read: to its ends, and in shorter steps.
_DEPTHS = (6, 2, 1)
#: `einsum` has no fast loop for more operands, and planning their order grows costly.
_MOST_FACTORS = 6
_PAIRWISE = "the sum is precise enough in single precision when its terms are added in turn"


class Term(NamedTuple):
    text: str
    labels: tuple[int, ...]


@dataclass(frozen=True)
class Contraction:
    match: Match
    reader: Reader
    #: A name of the match for each factor.
    terms: Sequence[Term]
    output: Sequence[Label]

    @property
    def products(self) -> list[str]:
        """The products that it takes the place of, outermost first."""
        return [name for name in self.match.names if name in PRODUCTS]

    @property
    def kept(self) -> tuple[int, ...]:
        return tuple(label for label in self.output if label is not None)

    @property
    def largest_step(self) -> int:
        """How many elements the largest array had that it does without."""
        steps = zip(self.match.ops[1:], self.match.names[1:], strict=True)
        return max(
            (result_size(self.match, op) for op, name in steps if name in PRODUCTS), default=0
        )

    def lengths(self, places: Sequence[Place]) -> list[str]:
        return list(dict.fromkeys(length(self._first_alike(at), axis) for at, axis in places))

    def _first_alike(self, position: int) -> str:
        """Return the first factor that surely has the shape of one, so that it needs no test."""
        match, name = self.match, self.terms[position].text
        earlier = (term.text for term in self.terms[:position])
        alike = (each for each in earlier if have_one_shape(match.module, match[each], match[name]))
        return next(alike, name)


def _contractions(
    roots: set[str], test: Callable[[Contraction], bool]
) -> Callable[[Site], Iterator[Contraction]]:
    """Return the pattern for the contractions that end in one of some ops."""

    def find(site: Site) -> Iterator[Contraction]:
        found = operation(*site)
        if found and found.name in roots:
            readings = filter(None, (_read(site, depth) for depth in _DEPTHS))
            distinct = {len(each.products): each for each in readings if each.products}
            yield from filter(test, distinct.values())

    return find


def _read(site: Site, depth: int) -> Contraction | None:
    module, node = site
    assert isinstance(node, ast.expr)
    reader = Reader(module, node, depth)
    try:
        output = reader.read(node, depth)
    except UnreadableError:
        return None
    factors = reader.factors
    labels = {label for factor in factors for label in factor.labels}
    if not 2 <= len(factors) <= _MOST_FACTORS or len(labels) > len(LETTERS):
        return None
    if all(each.dtype != reader.dtype for f in factors for each in module.seen.types(f.node)):
        return None  # `einsum` would compute in the dtype of the factors
    bindings: dict[str, ast.expr] = {}
    terms = []
    for factor in factors:
        earlier = (
            name
            for name, other in bindings.items()
            if other is factor.node or is_same_value(module, other, factor.node)
        )
        name = next(earlier, string.ascii_lowercase[len(bindings)])
        bindings.setdefault(name, factor.node)
        terms.append(Term(name, factor.labels))
    match = Match(module, node, "", bindings, tuple(reader.ops), tuple(reader.absorbed))
    output = [None if label is None else reader.label(label) for label in output]
    return Contraction(match, reader, terms, output)


def _einsum(terms: Sequence[Term], kept: Sequence[int], setting: str = "") -> str:
    labels = dict.fromkeys(label for term in terms for label in term.labels)
    letters = dict(zip(labels, LETTERS, strict=False))
    *inputs, output = (
        "".join(letters[n] for n in each) for each in [*(t.labels for t in terms), kept]
    )
    operands = ", ".join(term.text for term in terms)
    return f'np.einsum("{",".join(inputs)}->{output}", {operands}{setting})'


def _summed_first(found: Contraction) -> list[Term]:
    """Return the terms, each summed over the axes that no other has."""
    counts = Counter([*found.kept, *(label for term in found.terms for label in term.labels)])
    terms = []
    for text, labels in found.terms:
        axes = tuple(axis for axis, label in enumerate(labels) if counts[label] == 1)
        total = f"{text}.sum(axis={axes if axes[1:] else axes[0]})" if axes else text
        terms.append(Term(total, tuple(label for label in labels if counts[label] > 1)))
    return terms


def _by_blas(found: Contraction, terms: Sequence[Term]) -> Iterator[tuple[str, str]]:
    """Yield the contraction of two terms as one plain product, with the test that this needs."""
    if len(terms) != 2 or any(len({*term.labels}) < len(term.labels) for term in terms):
        return
    left, right = terms if found.kept[:1] == () or found.kept[0] in terms[0].labels else terms[::-1]
    shared = [label for label in left.labels if label in right.labels]
    places = [
        (position, axis)
        for position, term in enumerate(found.terms)
        for axis, label in enumerate(term.labels)
        if label in shared
    ]
    if len(shared) == 1 and shared[0] not in found.kept and len(left.labels + right.labels) <= 4:
        if max(len(left.labels), len(right.labels)) <= 2:
            first = left.text if left.labels[-1] == shared[0] else f"{left.text}.T"
            second = right.text if right.labels[0] == shared[0] else f"{right.text}.T"
            may_broadcast = found.products[0] not in ("dot", "inner", "matmul")
            yield f"{first} @ {second}", _equal(found.lengths(places)) if may_broadcast else ""
    elif left.labels == right.labels and not found.kept and found.match.result.kind != "c":
        shapes = [f"{term.text}.shape" for term in terms]
        if terms == found.terms:
            yield f"np.vdot({left.text}, {right.text})", _equal(list(dict.fromkeys(shapes)))


def _equal(lengths: Sequence[str]) -> str:
    return " == ".join(lengths) if lengths[1:] else ""


def _fits_one_loop(found: Contraction) -> bool:
    """Whether one loop over all the indices multiplies no more often than the old code did."""
    return len(found.terms) == 2 or set(found.products) <= ELEMENTWISE


def _formulas(found: Contraction) -> Iterator[tuple[str, str]]:
    """Yield each way to compute it, with the test that it needs."""
    match = found.match
    # A narrower factor must not be summed, or meet another one, in its own dtype.
    if any(match.dtype(name) != match.result.dtype for name in match.bindings):
        yield from [(_einsum(found.terms, found.kept), "")] if _fits_one_loop(found) else ()
        return
    terms = _summed_first(found)
    if not any(term.labels for term in terms):
        yield " * ".join(term.text for term in terms), ""
        return
    yield from _by_blas(found, terms)
    if _fits_one_loop(found):
        yield _einsum(terms, found.kept), ""
    if len({frozenset(term.labels) for term in terms}) > 1:
        yield planned(_einsum(terms, found.kept), len(found.kept)), ""


def _template(found: Contraction, formula: str, *tests: str) -> str:
    reader = found.reader
    if counts := [found.lengths([place])[0] for place in reader.divisors]:
        divisor = f"({' * '.join(counts)})" if counts[1:] else counts[0]
        formula = as_result(found.match, f"{formula} / {divisor}")
    formula = with_new_axes(formula, [label is None for label in found.output])
    alike = (_equal(found.lengths(group)) for group in reader.alike)
    is_implied = len(found.terms) == 2 and any(test.endswith(".shape") for test in tests)
    is_implied &= all(len({axis for _, axis in group}) == 1 for group in reader.alike)
    return guarded(formula, *dict.fromkeys([*tests, *(() if is_implied else alike)]))


def _contracted(saving: float) -> Callable[[Contraction], Iterator[Rewrite]]:
    def replacement(found: Contraction) -> Iterator[Rewrite]:
        match, summed = found.match, found.reader.summed
        tests, assumption = [], ""
        if match.result.dtype in SINGLE_PRECISION and summed:  # `sum` adds pairwise
            seen = [max(match.shape(found.terms[at].text)[axis] for at, axis in g) for g in summed]
            if len(seen) == 1 and math.prod(seen) <= LONGEST_SINGLE_SUM:
                tests = [f"{each} <= {LONGEST_SINGLE_SUM}" for each in found.lengths(summed[0])]
            else:
                assumption = _PAIRWISE
                yield from _in_double_precision(found, saving / 2)
        templates = [_template(found, formula, test, *tests) for formula, test in _formulas(found)]
        yield from variants(match, templates, saving=saving, assumption=assumption)

    return replacement


def _in_double_precision(found: Contraction, saving: float) -> Iterator[Rewrite]:
    if _fits_one_loop(found):
        result = found.match.result
        wide = ", dtype=complex" if result.kind == "c" else ", dtype=float"
        formula = f"{_einsum(found.terms, found.kept, wide)}.astype({dtype_code(result.dtype)})"
        yield from variants(found.match, [_template(found, formula)], saving=saving)


def _keeps_wide_dtype(unless: Example) -> Condition[Contraction]:
    wide = ("<f4", "<f8", "<c8", "<c16", "<i8", "<u8")
    return where(
        "every step gives one dtype, of 64-bit integers or of at least single precision",
        lambda found: found.match.result.dtype in wide,
        unless,
    )


def _is_large(found: Contraction) -> bool:
    return found.largest_step >= LARGE


SUM_OF_PRODUCTS = SourceRule(
    name="sum-of-products",
    cause=PenaltyCause.TEMPORARIES,
    explanation="The products fill an array that is read once, to be summed. `einsum` or `dot` "
    "multiplies and adds in a single pass.",
    example=example("return (a * b).sum(axis=1)", a="array(n, m)", b="array(n, m)"),
    pattern=_contractions(
        {"sum", "mean"},
        lambda found: found.products[0] in ELEMENTWISE and found.match.result.dtype != "<f2",
    ),
    pays=lambda found: _is_large(found) or small_and_often(found.match),
    replacement=_contracted(saving=0.6),
    reorders=True,
    more_examples=[
        example("return np.mean((a - b) ** 2)", a="array(n, m)", b="array(m)"),
        example("c = w[:, None]\nreturn (a * c).sum(0) / 2", a="array(n, m)", w="array(n)"),
        example(
            "return np.sum(a[:, :, None] * b[None], 1, keepdims=True)",
            a="array(n, k)",
            b="array(k, m)",
        ),
        example("return [(a * a.T * w).mean(1) for _ in w]", a="array(n, n)", w="array(n)"),
        example("return (a @ s * a).sum(-1)", a="array(n, k)", s="array(k, k)"),
        example("return np.sum(a * keep * keep)", a="array(n, dtype='f4')", keep="mask(n)"),
    ],
    traps=[
        example("work = a * b\na *= 2\nreturn work.sum()", a="array(n)", b="array(n)"),
        example(
            "return (a**2.0).sum(), (m.sum(0) * m.sum(0)).sum()",
            a="array(n, dtype='i1')",
            m="mask(n, k)",
        ),
    ],
)

SUM_OF_MATRIX_PRODUCT = SourceRule(
    name="sum-of-matrix-product",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A whole product is computed only to be summed. "
    "Summing the factors first gives the same with far fewer multiplications.",
    example=example("return (a @ b).sum(axis=0)", a="array(n, k)", b="array(k, m)"),
    pattern=_contractions({"sum", "mean"}, lambda found: found.products[0] not in ELEMENTWISE),
    conditions=[
        _keeps_wide_dtype(
            example(
                "return (a @ b).mean()",
                a="np.full((300, 1), 300, 'f2')",
                b="np.full((1, 300), 1 / 300, 'f2')",
            )
        )
    ],
    pays=_is_large,
    replacement=_contracted(saving=0.85),
    reorders=True,
    more_examples=[
        example("return np.outer(u, v).mean()", u="array(n)", v="array(m)"),
        example("return np.einsum('...j,jk', a, b).sum(1)", a="array(n, 2, k)", b="array(k, m)"),
        example("return np.tensordot(a, b, (0, 1)).sum(0)", a="array(k, n)", b="array(m, k)"),
    ],
)

TRACE_OF_PRODUCT = SourceRule(
    name="trace-of-product",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A whole matrix product is computed, and only its diagonal is summed. "
    "Summing the products of the matching elements gives the same.",
    example=example("return np.trace(a @ b)", a="array(n, k)", b="array(k, n)"),
    pattern=_contractions({"trace"}, lambda found: found.match.result.dtype != "<f2"),
    pays=_is_large,
    replacement=_contracted(saving=0.9),
    reorders=True,
    more_examples=[
        example("return a.T.dot(b).trace()", a="array(k, n)", b="array(k, m)"),
        example("return np.trace(a @ s @ a.T)", a="array(n, k)", s="array(k, k)"),
        example("return np.trace(a @ b, axis1=1, axis2=2)", a="array(m, n, k)", b="array(k, n)"),
    ],
)

DIAGONAL_OF_PRODUCT = SourceRule(
    name="diagonal-of-product",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A whole matrix product is computed, and only its diagonal is used. "
    "Each element of that is the product of one row and one column.",
    example=example("return np.diag(a @ b)", a="array(n, k)", b="array(k, n)"),
    pattern=_contractions({"diag", "diagonal"}, lambda found: found.match.result.dtype != "<f2"),
    pays=_is_large,
    replacement=_contracted(saving=0.9),
    reorders=True,
    more_examples=[
        example("return (a @ s @ a.T).diagonal()", a="array(n, k)", s="array(k, k)"),
        example("return np.diag(np.inner(a, b))", a="array(n, k)", b="array(m, k)"),
    ],
)

PRODUCT_OF_PRODUCT = SourceRule(
    name="product-of-product",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A large product is made only to be multiplied again, giving a small result. One "
    "`einsum` with `optimize` never makes the large one.",
    example=example("return np.outer(u, v) @ w", u="array(n)", v="array(m)", w="array(m)"),
    pattern=_contractions(
        {"dot", "einsum", "matmul", "tensordot"},
        lambda found: (
            len(found.terms) > 2
            and bool(found.products[1:])
            and not set(found.products) <= {"dot", "matmul"}
            and found.match.result.dtype != "<f2"
        ),
    ),
    pays=lambda found: found.largest_step >= max(16 * LARGE, 8 * result_size(found.match)),
    replacement=_contracted(saving=0),
    reorders=True,
    more_examples=[example("return (a * w) @ v", a="array(n, m)", w="array(m)", v="array(m)")],
)
