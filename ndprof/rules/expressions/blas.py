"""Products that miss BLAS, or that are copied or planned before they reach it."""

import math
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.ops.layout import is_packed
from ndprof.ops.products import blas_can_read
from ndprof.rules.conditions import where
from ndprof.rules.expressions.products import gives_numbers, products_of
from ndprof.rules.expressions.sizes import LARGE, large, result_size, size, small_and_often
from ndprof.rules.expressions.spelling import (
    axes_of,
    dtype_code,
    fits_in_memory,
    planned,
    sums_several,
)
from ndprof.rules.patterns import Match, Pattern, code
from ndprof.rules.rule import Condition, Rewrite, SourceRule, example
from ndprof.rules.templates import guarded, rewritten, variants, written_as

_BLAS_DTYPES = ("<f4", "<f8", "<c8", "<c16")
#: A matrix with so few rows leaves a call of BLAS little to do.
_FEW_ROWS = 64
_ARRAYS = products_of(("a", "b")).where(lambda match: match.is_array("a") and match.is_array("b"))
#: `dot` is `@` unless its second factor is a stack.
_PRODUCT = _ARRAYS.where(lambda match: match.names[0] == "matmul" or match.ndim("b") <= 2)


def _is_blas_work(match: Match) -> bool:
    return match.result.dtype in _BLAS_DTYPES and size(match, "a") + size(match, "b") >= LARGE


def _multiplies_matrices(match: Match) -> bool:
    """Whether each element is used often enough to repay a conversion."""
    work = result_size(match) * match.shape("a")[-1]
    return work >= 8 * (size(match, "a") + size(match, "b") + LARGE)


def _as_one_product(match: Match) -> Iterator[Rewrite]:
    is_dot = match.names[0] == "dot"
    axis = -2 if is_dot and match.ndim("b") > 1 else -1
    templates = ["a @ b"] if is_dot and match.ndim("b") <= 2 else []
    templates.append(guarded(f"np.tensordot(a, b, axes=(-1, {axis}))", sums_several("a")))
    yield from variants(match, templates, saving=0.8)


DOT_OF_STACK = SourceRule(
    name="dot-of-stack",
    cause=PenaltyCause.BLAS_FALLBACK,
    explanation="On arrays with more than two axes, `dot` and `inner` compute each element on its "
    "own. `@` and `tensordot` hand whole matrices to BLAS.",
    example=example("return np.dot(a, b)", a="array(2, n, k)", b="array(k, m)"),
    pattern=code("np.dot(a, b)", "np.inner(a, b)")
    .where(gives_numbers)
    .where(
        lambda match: match.is_array("a") and match.is_array("b") and max(map(match.ndim, "ab")) > 2
    ),
    pays=_is_blas_work,
    replacement=_as_one_product,
    reorders=True,
    more_examples=[
        example("return a.dot(b)", a="array(n, k)", b="array(2, k, m)"),
        example("return np.inner(a, b)", a="array(2, n, k)", b="array(m, k)"),
    ],
)


def _stack_as_one(match: Match) -> Iterator[Rewrite]:
    template = 'np.einsum("...ij,...jk->...ik", a, b)'
    if match.ndim("b") <= 2:
        template = guarded("np.tensordot(a, b, axes=1)", sums_several("a"))
    elif match.ndim("a") == 2:
        product = "np.tensordot(b, a, axes=(-2, 1)).swapaxes(-1, -2).copy()"
        template = guarded(product, sums_several("a"))
    yield rewritten(match, template, saving=0.3)


def _has_small_matrices(match: Match) -> bool:
    left, right = match.shape("a"), match.shape("b")
    if len(left) > 2 and len(right) > 2:
        return max(left[-2:]) <= 16 and 1 in (left[-2], right[-1])
    return (left[-2] if len(left) > 2 else right[-1]) <= _FEW_ROWS


STACK_OF_SMALL_PRODUCTS = SourceRule(
    name="stack-of-small-products",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`@` calls BLAS once for each matrix of a stack, and these are small. "
    "One product over the whole stack does the same.",
    example=example("return a @ b", a="array(n, 2, k)", b="array(k, m)"),
    pattern=code("a @ b").where(
        lambda match: match.ndim("a") > 1 and match.ndim("b") and max(map(match.ndim, "ab")) > 2
    ),
    pays=lambda match: _is_blas_work(match) and _has_small_matrices(match),
    replacement=_stack_as_one,
    reorders=True,
    more_examples=[
        example("return a @ b", a="array(m, k)", b="array(n, k, 2)"),
        example("return a @ b", a="array(n, m, k)", b="array(n, k, 1)"),
    ],
)

_INTEGER_PRODUCT = """
def _integer_matmul(a, b):
    # BLAS has no integer routines, and float64 is exact while every sum stays below 2**53.
    left, right = (max(-int(x.min(initial=0)), int(x.max(initial=0))) for x in (a, b))
    if left * right * a.shape[-1] >= 2**53:
        return a @ b
    floats = a.size + b.size + 2 * a.size * b.size // max(a.shape[-1], 1) ** 2
    if min(a.itemsize, b.itemsize) < 8 and floats > 2**25:  # they would take too much memory
        return a @ b
    product = a.astype(float) @ b.astype(float)
    return product.astype(np.int64).astype(np.result_type(a, b), copy=False)
"""


def _in_floats(match: Match) -> Iterator[Rewrite]:
    if match.result.kind in "iu":
        yield rewritten(match, "_integer_matmul(a, b)", helper=_INTEGER_PRODUCT, saving=0.9)
    else:
        product = "(a.astype(np.float32) @ b.astype(np.float32))"
        product += f".astype({dtype_code(match.result.dtype)})"
        room = fits_in_memory("a.size + b.size + a.size * b.size // max(a.shape[-1], 1) ** 2", 4)
        yield rewritten(match, guarded(product, room), saving=0.9)


PRODUCT_WITHOUT_BLAS = SourceRule(
    name="product-without-blas",
    cause=PenaltyCause.BLAS_FALLBACK,
    explanation="BLAS has no routines for integers, booleans or float16, so the product runs in a "
    "plain loop. Converting to floats and back is far quicker, and gives the same result.",
    example=example("return a @ b", a="array(n, k, dtype='i8')", b="array(k, m, dtype='i8')"),
    pattern=_PRODUCT.where(lambda match: match.result.kind in "biu" or match.result.dtype == "<f2"),
    pays=_multiplies_matrices,
    replacement=_in_floats,
    reorders=True,
)

REAL_TIMES_COMPLEX = SourceRule(
    name="real-times-complex",
    cause=PenaltyCause.HIDDEN_CAST,
    explanation="A real matrix is cast to complex to be multiplied with a complex one, which also "
    "doubles the work. Multiplying it with the real and the imaginary part separately needs no "
    "cast.",
    example=example("return a @ b", a="array(n, k)", b="array(k, dtype='c16')"),
    pattern=_PRODUCT.where(
        lambda match: (
            sorted(map(match.dtype, "ab")) in (["<c16", "<f8"], ["<c8", "<f4"])
            and match.result.is_array
        )
    ),
    pays=lambda match: size(match, "a" if match.dtype("a")[1] == "f" else "b") >= 8 * LARGE,
    replacement=lambda match: variants(
        match,
        [
            "a @ b.real.copy() + 1j * (a @ b.imag.copy())"
            if match.dtype("a")[1] == "f"
            else "a.real.copy() @ b + 1j * (a.imag.copy() @ b)"
        ],
        saving=0.4,
    ),
    reorders=True,
)

_UNFLIPPED = {
    "a[::-1], b": "(a @ b)[::-1].copy()",
    "a[::-1, :], b": "(a @ b)[::-1].copy()",
    "np.flipud(a), b": "(a @ b)[::-1].copy()",
    "a[:, ::-1], b": "a @ b[::-1].copy()",
    "np.fliplr(a), b": "a @ b[::-1].copy()",
    "a[::-1, ::-1], b": "(a @ b[::-1].copy())[::-1].copy()",
    "b, a[::-1]": "b[..., ::-1].copy() @ a",
    "b, a[:, ::-1]": "(b @ a)[..., ::-1].copy()",
}

FLIPPED_FACTOR = SourceRule(
    name="flipped-factor",
    cause=PenaltyCause.BLAS_COPY,
    explanation="BLAS cannot step backwards through a matrix, so a flipped one is copied for every"
    " product. Flip the result instead, or the smaller of the two matrices.",
    example=example("return np.dot(a[::-1], b)", a="array(n, k)", b="array(k)"),
    pattern=code(*(f"np.{name}({pair})" for pair in _UNFLIPPED for name in ("dot", "matmul")))
    .where(gives_numbers)
    .where(lambda match: match.is_array("a", 2) and match.is_array("b") and match.ndim("b") <= 2),
    pays=lambda match: _is_blas_work(match) and size(match, "a") > 4 * size(match, "b"),
    replacement=lambda match: variants(
        match, [_UNFLIPPED[match.pattern.partition("(")[2][:-1]]], saving=0.7
    ),
    reorders=True,
    more_examples=[
        example("return a[::-1, ::-1] @ b, b @ a[::-1]", a="array(k, k)", b="array(k)"),
        example("return np.fliplr(a) @ b, b.T @ a[:, ::-1]", a="array(k, k)", b="array(k, m)"),
    ],
)

DOT_OF_SLICE = SourceRule(
    name="dot-of-slice",
    cause=PenaltyCause.BLAS_COPY,
    explanation="`dot` copies a matrix whose rows have gaps between them. "
    "`@` hands it to BLAS as it is.",
    example=example("return np.dot(a[:, :2], b)", a="array(n, 4)", b="array(2)"),
    pattern=_PRODUCT.where(lambda match: match.names[0] == "dot"),
    pays=lambda match: (
        _is_blas_work(match)
        and any(
            len(array.shape) == 2 and not is_packed(array) and blas_can_read(array)
            for name in "ab"
            for array in match.arrays(name)
        )
    ),
    replacement=written_as("a @ b", saving=0.4),
    reorders=True,
)

COLUMN_TIMES_ROW = SourceRule(
    name="column-times-row",
    cause=PenaltyCause.BLAS_FALLBACK,
    explanation="`@` multiplies a column with a row in a plain loop. Broadcasting is quicker.",
    example=example("return a @ b", a="array(n, 1)", b="array(1, m)"),
    pattern=code("a @ b").where(lambda match: match.ndim("a") > 1 and match.ndim("b") > 1),
    pays=lambda match: match.shape("a")[-1:] == (1,) and result_size(match) >= LARGE,
    replacement=written_as(guarded("a * b", "a.shape[-1] == 1"), saving=0.5),
    reorders=True,
    traps=[example("return a @ b", a="array(n, n)", b="array(n, n)")],
)


def _axes_in_order(match: Match) -> list[str]:
    """Return each way to list the same pairs of axes that is in order for one operand."""
    given = match.literal("axes")
    if not isinstance(given, list | tuple) or not all(isinstance(s, list | tuple) for s in given):
        return []
    sides = [axes_of(tuple(side), match.ndim(name)) for name, side in zip("ab", given, strict=True)]
    pairs = list(zip(*sides, strict=False))
    orders = (sorted(pairs), sorted(pairs, key=lambda pair: pair[1]))
    others = (tuple(map(list, zip(*order, strict=True))) for order in orders if order != pairs)
    return list(dict.fromkeys(f"np.tensordot(a, b, axes={axes})" for axes in others))


TENSORDOT_AXES = SourceRule(
    name="tensordot-axes",
    cause=PenaltyCause.HIDDEN_COPY,
    explanation="The axes are listed out of order, so `tensordot` copies an operand to reshape it. "
    "The same pairs of axes in ascending order need no copy.",
    example=example(
        "return np.tensordot(a, b, axes=([2, 1], [1, 0]))", a="array(n, m, k)", b="array(m, k)"
    ),
    pattern=code("np.tensordot(a, b, axes=axes)").where(
        lambda match: match.is_array("a") and match.is_array("b")
    ),
    pays=lambda match: large("a")(match) or large("b")(match),
    replacement=lambda match: variants(match, _axes_in_order(match), saving=0.7),
    reorders=True,
)


def _einsums(setting: str, **defaults: str) -> Pattern:
    calls = (f"np.einsum(s, {', '.join('abcdef'[:count])}{setting})" for count in range(2, 7))
    return code(*calls, **defaults).where(
        lambda match: (
            isinstance(match.literal("s"), str) and all(map(match.is_array, _operands(match)))
        )
    )


def _operands(match: Match) -> list[str]:
    return [name for name in "abcdef" if name in match.bindings]


def _planned(match: Match) -> Iterator[Rewrite]:
    template = planned(f"np.einsum(s, {', '.join(_operands(match))})", match.result.ndim)
    yield rewritten(match, template, saving=0.7)


def _has_costly_loop(match: Match) -> bool:
    """Whether its one loop takes many more steps than there are elements."""
    terms = str(match.literal("s")).replace(" ", "").partition("->")[0].split(",")
    lengths: dict[object, int] = {}
    for term, name in zip(terms, _operands(match), strict=False):
        before, _, after = term.partition("...")
        shape = match.shape(name)
        dots = range(len(before + after) - len(shape), 0)
        lengths |= dict(zip([*before, *dots, *after], shape, strict=False))
    steps = math.prod(lengths.values())
    return steps >= 25 * LARGE and steps >= 2 * max(size(match, n) for n in _operands(match))


_ONE_DTYPE: Condition[Match] = where(
    "the operands have one dtype",
    lambda match: len(set(map(match.dtype, _operands(match)))) == 1,
    example(
        "return np.einsum('ij,jk,kl', a, b, c)", a="mask(2, 9)", b="mask(9, 2)", c="array(2, 9)"
    ),
)

EINSUM_WITHOUT_PLAN = SourceRule(
    name="einsum-without-plan",
    cause=PenaltyCause.BLAS_FALLBACK,
    explanation="Without `optimize`, `einsum` runs one plain loop over every index. "
    "With it, the operands are multiplied in pairs, in the best order and by BLAS.",
    example=example("return np.einsum('ij,jk->ik', a, b)", a="array(n, k)", b="array(k, m)"),
    pattern=_einsums(", optimize=plan", plan="False").where(
        lambda match: match.literal("plan") is False and match.result.dtype != "<f2"
    ),
    conditions=[_ONE_DTYPE],
    pays=_has_costly_loop,
    replacement=_planned,
    reorders=True,
    more_examples=[example("return np.einsum('i,ij,j', v, a, v)", v="array(n)", a="array(n, n)")],
)

EINSUM_PLAN_ON_SMALL_INPUT = SourceRule(
    name="einsum-plan-on-small-input",
    cause=PenaltyCause.TINY_OPS,
    explanation="With `optimize`, `einsum` plans the contraction anew on every call. "
    "On small arrays that takes far longer than the plain loop.",
    example=example(
        "return np.einsum('ij,j->i', a, b, optimize=True)", a="array(n, k)", b="array(k)"
    ),
    pattern=_einsums(", optimize=plan").where(
        lambda match: (
            match.literal("plan") in (True, "greedy", "optimal")
            and match.result.ndim  # whether a total is a scalar depends on the plan
            and match.result.dtype != "<f2"
            and len(set(map(match.dtype, _operands(match)))) == 1
        )
    ),
    pays=lambda match: small_and_often(match) and not _has_costly_loop(match),
    replacement=lambda match: variants(
        match, [f"np.einsum(s, {', '.join(_operands(match))})"], saving=0.8
    ),
    reorders=True,
    traps=[example("return np.einsum('i,i', v, v, optimize=True)", v="array(n)")],
)
