"""Sums of products, written as `@` or `einsum` so that the product is never held whole."""

import math
import string
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import Bounds, limits
from ndprof.rules.loops.batching.elementwise import as_array, bounded
from ndprof.rules.loops.batching.values import (
    FLOAT,
    INT,
    Axis,
    DType,
    Extent,
    Factor,
    Value,
    arranged,
    cast,
    probe,
    spelled,
)
from ndprof.rules.loops.nests.nest import UnbatchableError

#: What a term of a product costs in additions: in BLAS on matrices, on vectors, and in `einsum`.
MATRIX_TERM, _VECTOR_TERM, _EINSUM_TERM = 0.06, 0.5, 1.5
#: `einsum` multiplies so many terms in the time that it takes to plan for BLAS.
_FEWEST_PLANNED_TERMS = 20_000


class _Inner:
    """Labels the axis that a matrix product sums over, which no operand may broadcast."""


@dataclass(eq=False)
class _Operand:
    code: str
    labels: list[Hashable]

    def times(self, other: "_Operand", labels: Sequence[Hashable]) -> "_Operand":
        left, right = (arranged(each.code, each.labels, labels) for each in (self, other))
        return _Operand(f"{left} * {right}", list(labels))


def matrix_product(batch: Batch, left: Value, right: Value) -> Value:
    """Return `left @ right`."""
    left, right = (batch.current(as_array(batch, each)) for each in (left, right))
    result = probe(f"{left.sample()} @ {right.sample()}")
    inner, rank = _Inner(), result.rank
    rows = [-1 - (right.rank > 1)] if left.rank > 1 else []
    columns = [-1] if right.rank > 1 else []
    end = -len(rows) - len(columns)
    factors = (
        Factor(left, (*range(end - max(left.rank - 2, 0), end), *rows, inner)),
        Factor(right, (*range(end - max(right.rank - 2, 0), end), inner, *columns)),
    )
    extents = _extents(factors)
    result = replace(
        result,
        shape=tuple(extents[label] for label in range(-rank, 0)),
        axes=batch.common_axes([left, right]),
        bounds=limits(result.dtype),
        is_volatile=left.is_volatile or right.is_volatile,
        factors=factors,
    )
    batch.needs_passes.update(batch.selections)  # on a branch, their shapes may not fit
    if not result.axes:
        batch.require_passes()
        return batch.count(replace(result, code=f"({left.code}) @ ({right.code})"))
    return replace(result, code=_contracted(batch, result, factors, result.labels))


def summed(batch: Batch, value: Value, over: Iterable[Hashable], dtype: DType | None) -> Value:
    """Return the sum over some of a value's labels, which are batch axes or its own."""
    over = set(over)
    kept = [label for label in value.labels if label not in over]
    result = value.recoded(
        "",
        dtype=dtype,
        axes=tuple(label for label in kept if isinstance(label, Axis)),
        shape=tuple(value.shape[label] for label in kept if isinstance(label, int)),
        bounds=limits(dtype),
        is_shared=False,
        is_overwritten=False,
    )
    result = bounded(result, Bounds(0)) if value.bounds.low >= 0 and value.kind == "f" else result
    # A term may be broadcast along an axis of its own, and would then count only once.
    terms = value.terms if value.terms and over <= set(value.axes) else [("+", value)]
    if all(_is_product(term, value, over, dtype) for _, term in terms):
        code = ""
        for sign, term in terms:
            code += f" {sign} ({_contracted(batch, result, term.factors, kept)})"
        return replace(result, code=code[3:])
    axes = tuple(n for n, label in enumerate(value.labels) if label in over)
    settings = [f"axis={axes if axes[1:] else axes[0]}"] if kept else []
    if probe(f"{value.sample(batched=True)}.sum()").dtype != dtype:
        settings.append(f"dtype={spelled(dtype)}")
    result = replace(result, code=f"({value.code}).sum({', '.join(settings)})")
    batch.spend(result.code, value.axes, value.shape, 1)
    return batch.count(result)


def _is_product(term: Value, whole: Value, over: set[Hashable], dtype: DType | None) -> bool:
    labels = {label for factor in term.factors for label in (*factor.value.axes, *factor.labels)}
    sharing = [f for f in term.factors if not over.isdisjoint((*f.value.axes, *f.labels))]
    is_wide = term.dtype == dtype and (term.kind in "fc" or dtype == INT) and not term.is_weak
    has_inner = any(isinstance(label, _Inner) for label in labels)
    return is_wide and labels.issuperset(whole.labels) and len(sharing) > (not has_inner)


def _extents(factors: Sequence[Factor]) -> dict[Hashable, Extent]:
    extents: dict[Hashable, Extent] = {}
    for value, labels in factors:
        for label, extent in zip(labels, value.shape, strict=True):
            extents[label] = max(extents.get(label, extent), extent, key=lambda e: e.size)
    return extents


def _contracted(
    batch: Batch, result: Value, factors: Sequence[Factor], kept: Sequence[Hashable]
) -> str:
    """Return code for the product of the factors, summed to the kept labels."""
    extents = _extents(factors)
    if any(isinstance(label, int) and label not in extents for label in kept):
        raise UnbatchableError("the shape of a product is not known")

    def spend(code: str, labels: Sequence[Hashable], cost: float, *, allocates: bool) -> None:
        axes = [label for label in labels if isinstance(label, Axis)]
        shape = tuple(extents[label] for label in labels if label in extents)
        batch.spend(code, axes, shape, cost, allocates=allocates)

    every = _operands(batch, factors, result.dtype)
    operands = [each for each in every if not set(kept).issuperset(each.labels)]
    outside = [each for each in every if each not in operands]
    while len(operands) > 2 and (pair := _nested_pair(operands)):
        small, large = pair
        merged = large.times(small, large.labels)
        spend(merged.code, merged.labels, 1, allocates=True)
        operands = [*(each for each in operands if each not in pair), merged]
    labels = list(dict.fromkeys(label for each in operands for label in each.labels))
    # In a product of matrices, each operand has an axis of the result that the other lacks.
    is_matrix = all(
        (set(a.labels) - set(b.labels)) & set(kept) for a, b in permutations(operands, 2)
    )
    is_matrix = is_matrix or len(operands) > 2
    product = _matmul(operands[0], operands[1], kept) if len(operands) == 2 else None
    cost = _VECTOR_TERM if product else _EINSUM_TERM
    terms = math.prod(
        level.passes for each in labels if isinstance(each, Axis) for level in each.levels
    ) * math.prod(extents[each].size for each in labels if each in extents)
    is_planned = len(operands) > 2 or (is_matrix and terms >= _FEWEST_PLANNED_TERMS)
    product = product or _einsum(operands, [each for each in kept if each in labels], is_planned)
    spend(
        product.code,
        labels,
        MATRIX_TERM if is_matrix and result.kind in "fc" else cost,
        allocates=False,
    )
    for each in operands if is_matrix else ():  # BLAS is given a copy of all but a plain matrix
        spend(product.code, each.labels, 1, allocates=len(each.labels) > 2)
    for each in outside:
        product = each.times(product, [x for x in kept if x in (*each.labels, *product.labels)])
    code = arranged(product.code, product.labels, kept)
    spend(code, kept, 1, allocates=True)
    return code


def _operands(batch: Batch, factors: Sequence[Factor], dtype: DType | None) -> list[_Operand]:
    """Factors are multiplied in another order, so all must have the product's type."""
    is_pair_with_doubles = len(factors) == 2 and any(
        each.value.dtype == dtype == FLOAT and each.value.labels for each in factors
    )
    operands = []
    for value, labels in factors:
        value = batch.exact(batch.current(value))
        is_python_number = value.is_weak and not value.labels
        value = value if is_python_number or is_pair_with_doubles else cast(value, dtype)
        operands.append(_Operand(f"({value.code})", [*value.axes, *labels]))
    return operands


def _nested_pair(operands: Sequence[_Operand]) -> tuple[_Operand, _Operand] | None:
    """Return the two operands whose elementwise product is smallest, and no larger than either."""
    pairs = [
        (small, large)
        for small in operands
        for large in operands
        if small is not large and set(small.labels) <= set(large.labels)
    ]
    return min(pairs, key=lambda pair: len(pair[1].labels), default=None)


def _matmul(left: _Operand, right: _Operand, kept: Sequence[Hashable]) -> _Operand | None:
    inner = [label for label in {*left.labels, *right.labels} if label not in kept]
    shared = [label for label in kept if label in left.labels and label in right.labels]
    if len(inner) != 1 or isinstance(inner[0], int):
        return None
    if inner[0] not in left.labels or inner[0] not in right.labels:
        return None
    rows, columns = (
        [x for x in kept if x in each.labels and x not in shared] for each in (left, right)
    )
    if rows and columns:
        is_swapped = kept.index(rows[-1]) > kept.index(columns[-1])
    else:  # spare a transpose
        is_swapped = right.labels[-1:] == inner != left.labels[-1:]
    if is_swapped:
        left, right, rows, columns = right, left, columns, rows
    if shared and not (rows and columns):
        return None
    if not columns:
        first, second = [*rows, *inner], inner
    elif not rows:
        first, second = inner, [*columns[:-1], *inner, columns[-1]]
    else:
        stack = [label for label in kept if label in (*shared, *rows[:-1], *columns[:-1])]
        first, second = [*stack, rows[-1], *inner], [*stack, *inner, columns[-1]]
        rows, columns = [*stack, rows[-1]], columns[-1:]
    a, b = arranged(left.code, left.labels, first), arranged(right.code, right.labels, second)
    return _Operand(f"{a} @ {b}", [*rows, *columns])


def _einsum(operands: Sequence[_Operand], kept: list[Hashable], optimize: bool) -> _Operand:
    every = dict.fromkeys(label for each in operands for label in each.labels)
    letters = dict(zip(every, string.ascii_lowercase[8:] + string.ascii_uppercase, strict=False))
    inputs = ",".join("".join(letters[label] for label in each.labels) for each in operands)
    arguments = [f"'{inputs}->{''.join(letters[label] for label in kept)}'"]
    arguments += (each.code for each in operands)
    code = f"np.einsum({', '.join(arguments)}{', optimize=True' if optimize else ''})"
    return _Operand(code + ("[()]" if optimize and not kept else ""), kept)
