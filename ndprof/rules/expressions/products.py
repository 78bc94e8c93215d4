"""Products of matrices that do more work than their result needs."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import keeps_dtype, where
from ndprof.rules.expressions.sizes import LARGE, result_size, size
from ndprof.rules.patterns import Match, Pattern, code
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.templates import guarded, rewritten, written_as, written_by
from ndprof.source.module import Module

#: Another order must save this factor of the multiplications, to outweigh BLAS's own preferences.
_LEAST_GAIN = 1.3
#: Two arrays of so many complex numbers fit into the memory that any patch may add.
_SPARE_ELEMENTS = "2**23"


def gives_numbers(match: Match) -> bool:
    """On durations and on objects, `dot`, `@` and `*` do not all work alike."""
    return match.result.kind in "biufc"


def products_of(*pairs: tuple[str, str]) -> Pattern:
    """Return the pattern for the product of each pair, with `@` or with `dot`."""
    calls = (f"np.{name}({a}, {b})" for a, b in pairs for name in ("matmul", "dot"))
    return code(*calls).where(gives_numbers)


def _is_matrix_or_vector(match: Match, name: str) -> bool:
    return match.is_array(name) and match.ndim(name) <= 2


_PRODUCT = products_of(("a", "b")).where(
    lambda match: all(_is_matrix_or_vector(match, name) for name in "ab")
)


def _chains(site: Site) -> Iterator[Match]:
    """Find three or more factors, of which only the first and the last may be vectors."""
    for match in _PRODUCT(site):
        chain = _flattened(replace(match, bindings={}), match)
        inner = list(chain.bindings)[1:-1]
        if inner and all(chain.ndim(name) == 2 for name in inner):
            yield chain


def _flattened(chain: Match, product: Match) -> Match:
    for side in "ab":
        node, assignment = product.behind(side, chain.node)
        inner = next(_PRODUCT(Site(chain.module, node)), None)
        if inner and inner.result.is_array:
            absorbed = (*chain.absorbed, *filter(None, [assignment]))
            chain = _flattened(replace(chain, ops=(*chain.ops, node), absorbed=absorbed), inner)
        else:
            name = f"m{len(chain.bindings)}"
            chain = replace(chain, bindings={**chain.bindings, name: product[side]})
    return chain


def _fewest_multiplications(lengths: list[int]) -> int:
    least: dict[tuple[int, int], int] = {}
    for span in range(1, len(lengths)):
        for i, j in zip(range(len(lengths)), range(span, len(lengths)), strict=False):
            cuts = range(i + 1, j)
            costs = (least[i, k] + least[k, j] + lengths[i] * lengths[k] * lengths[j] for k in cuts)
            least[i, j] = min(costs, default=0)
    return least[0, len(lengths) - 1]


def _work_saved(chain: Match) -> float:
    """Return the share of the multiplications that the best order does without."""
    first, *others = map(chain.shape, chain.bindings)
    lengths = [(1, *first)[-2], *(shape[0] for shape in others), (*others[-1], 1)[1]]
    steps = (max(chain.module.seen.calls(op), key=lambda c: c.arrays[0].size) for op in chain.ops)
    now = sum(call.arrays[0].size * (*call.arrays[1].shape, 1)[1] for call in steps)
    return 1 - _fewest_multiplications(lengths) / now if now >= 16 * LARGE else 0


def _in_best_order(chain: Match) -> Iterator[Rewrite]:
    """From a vector, the best order is the same at all sizes. Otherwise NumPy chooses."""
    names = list(chain.bindings)
    template = f"np.linalg.multi_dot([{', '.join(names)}])"
    if chain.ndim(names[-1]) == 1:
        template = " @ (".join(names[:-1]) + f" @ {names[-1]}" + ")" * len(names[2:])
    elif chain.ndim(names[0]) == 1:
        template = " @ ".join(names)
    yield rewritten(chain, template, saving=min(max(_work_saved(chain), 0), 0.9))


MATRIX_CHAIN_ORDER = SourceRule(
    name="matrix-chain-order",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A chain of products is evaluated in an order that makes large matrices. "
    "Other brackets give the same with fewer multiplications.",
    example=example("return a @ b @ v", a="array(n, k)", b="array(k, m)", v="array(m)"),
    pattern=_chains,
    conditions=[
        where(
            "all factors have one dtype",
            lambda chain: len(set(map(chain.dtype, chain.bindings))) == 1,
            example("return a @ b @ v", a="mask(n, k)", b="mask(k, m)", v="array(m)"),
        )
    ],
    pays=lambda chain: _work_saved(chain) > 1 - 1 / _LEAST_GAIN,
    replacement=_in_best_order,
    reorders=True,
    more_examples=[
        example("p = a.dot(b)\nreturn p @ a @ b", a="array(n, k)", b="array(k, n)"),
        example("return np.dot(v, a.T @ a)", a="array(n, k)", v="array(k)"),
    ],
)


_WRITTEN_DIAGONAL = products_of(("np.diag(d)", "a"), ("a", "np.diag(d)"))
_DIAGONAL = code("np.diag(d)").where(lambda match: match.is_array("d", 1))


def _diagonal_products(site: Site) -> Iterator[Match]:
    found = list(_WRITTEN_DIAGONAL(site))
    for match in () if found else _PRODUCT(site):
        if names := [name for name in "ba" if _stays_diagonal(match.module, match[name])]:
            pattern, other = ("(a, matrix)", "a") if names[0] == "b" else ("(matrix, a)", "b")
            bindings = {"matrix": match[names[0]], "a": match[other]}
            found.append(replace(match, pattern=pattern, bindings=bindings))
    return (match for match in found if _is_matrix_or_vector(match, "a"))


def _stays_diagonal(module: Module, node: ast.expr) -> bool:
    """Whether a variable was made by `np.diag`, and is only ever a factor."""
    if not isinstance(node, ast.Name):
        return False
    match [module.file.parent(each) for each in module.flow.definitions(node)]:
        case [ast.Assign([ast.Name() as target], value)] if any(_DIAGONAL(Site(module, value))):
            uses = module.flow.uses(target)
            return bool(uses) and all(_only_reads(module, use) for use in uses or ())
    return False


def _only_reads(module: Module, use: ast.Name) -> bool:
    reader = module.file.parent(use) or use
    if isinstance(reader, ast.Attribute) and reader.attr in ("diagonal", "dot"):
        return True  # NumPy's view of a diagonal cannot be written to
    return any(_PRODUCT(Site(module, reader)))


def _scaled(match: Match) -> Iterator[Rewrite]:
    is_by_row = match.pattern.endswith(", a)") and match.ndim("a") == 2
    diagonal = "d" if "d" in match.bindings else "matrix.diagonal()"
    template = f"{diagonal}[:, None] * a" if is_by_row else f"a * {diagonal}"
    # The zeros off the diagonal would spread a NaN or an infinity.
    test = "np.isfinite(a).all()" if match.result.kind in "fc" else ""
    # Replay would fill the whole matrix.
    details: dict[str, Any] = {} if "d" in match.bindings else {"benchmark": None}
    yield rewritten(match, guarded(template, test), saving=0.85, **details)


DIAGONAL_FACTOR = SourceRule(
    name="diagonal-factor",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A diagonal matrix is made only to be multiplied with. "
    "That scales the rows or the columns, which broadcasting does in one pass.",
    example=example("return np.diag(d) @ a", d="array(n)", a="array(n, m)"),
    pattern=_diagonal_products,
    conditions=[
        where(
            "`d` has 1 axis",
            lambda match: "d" not in match.bindings or match.is_array("d", 1),
            example("return np.diag(d) @ a", d="array(n, n)", a="array(n, n)"),
        )
    ],
    pays=lambda match: (
        max(match.shape("d" if "d" in match.bindings else "matrix"), default=0) >= 32
    ),
    replacement=_scaled,
    reorders=True,
    more_examples=[
        example("return a.dot(np.diag(1 / d))", d="array(m)", a="array(n, m)"),
        example(
            "w = np.diag(d)\nreturn a.T @ w @ a, w.dot(d), w @ a", d="array(n)", a="array(n, m)"
        ),
    ],
    traps=[
        example("w = np.diag(d)\nw[0] = 1\nreturn w @ a, a.T @ w", d="array(n)", a="array(n, m)")
    ],
)

KRONECKER_FACTOR = SourceRule(
    name="kronecker-factor",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A Kronecker product is made only to be multiplied with a vector. "
    "Two small products with the vector folded into a matrix give the same.",
    example=example("return np.kron(a, b) @ v", a="array(n, k)", b="array(2, m)", v="array(k * m)"),
    pattern=products_of(("np.kron(a, b)", "v")).where(
        lambda match: match.is_array("a", 2) and match.is_array("b", 2) and match.is_array("v", 1)
    ),
    conditions=[
        where(
            "`a` and `b` have the dtype of the result",
            lambda match: match.dtype("a") == match.dtype("b") == match.result.dtype,
            example(
                "return np.kron(a, b) @ v",
                a="array(n, k, dtype='i1')",
                b="array(2, m, dtype='i1')",
                v="array(k * m)",
            ),
        )
    ],
    pays=lambda match: size(match, "a") * size(match, "b") >= LARGE,
    replacement=written_as("(a @ v.reshape(a.shape[1], b.shape[1]) @ b.T).ravel()", saving=0.9),
    reorders=True,
)


KRONECKER_WITH_ONES = SourceRule(
    name="kronecker-with-ones",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`kron` with a block of ones multiplies every element, only to repeat it. "
    "`repeat` copies it.",
    example=example("return np.kron(a, np.ones((2, k)))", a="array(n, m)", k="k"),
    pattern=code("np.kron(a, np.ones((i, j), dtype=dtype))", dtype="None").where(
        lambda match: match.is_array("a", 2) and match.dtype("a")[1] in "biuf"
    ),
    conditions=[
        keeps_dtype("a", example("return np.kron(a, np.ones((2, 2)))", a="array(n, m, dtype='u1')"))
    ],
    pays=lambda match: result_size(match) >= LARGE,
    replacement=written_as("a.repeat(j, axis=1).repeat(i, axis=0)", saving=0),
)


def _selects(match: Match, name: str) -> bool:
    """Whether an index picks along one axis, and gives that axis or none."""
    found = match.type(name)
    if isinstance(match[name], ast.Slice):
        return True
    return found is not None and found.kind in ("iub" if found.ndim else "iu") and found.ndim <= 1


def _of_parts(match: Match) -> Iterator[Rewrite]:
    rows = "a" if match.text("i") == ":" else "a[i]"
    if "j" not in match.bindings:
        template = f"{rows} @ b"
    elif match.is_array("i") and match.is_array("j"):
        template = 'np.einsum("ik,ik->i", a[i], b.T[j])'
    else:
        template = f"{rows} @ b[:, j]"
    # Indices can repeat, and then the rows that they pick could dwarf the whole product.
    room = "len(a) * b.shape[1]" if match.ndim("b") > 1 else "len(a)"
    tests = [
        f"len({name}) * len(b) <= max({room}, {_SPARE_ELEMENTS})"
        for name in "ij"
        if name in match.bindings and match.is_array(name) and match.dtype(name) != "|b1"
    ]
    yield rewritten(match, guarded(template, *tests), saving=0.8)


PART_OF_PRODUCT = SourceRule(
    name="part-of-product",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A whole matrix product is computed, and most of it is dropped. "
    "Taking the rows and columns from the factors first computes only what is used.",
    example=example("return (a @ b)[:2]", a="array(n, k)", b="array(k, m)"),
    pattern=code(
        *(f"np.{name}(a, b)[{key}]" for key in ("i, j", "i") for name in ("matmul", "dot"))
    ).where(
        lambda match: (
            match.is_array("a", 2)
            and match.is_array("b")
            and gives_numbers(match)
            and all(_selects(match, name) for name in "ij" if name in match.bindings)
        )
    ),
    conditions=[
        where(
            "`b` is a matrix or a vector",
            lambda match: match.ndim("b") <= 2,
            example("return (a @ b)[:2]", a="array(n, k)", b="array(n, k, m)"),
        )
    ],
    pays=lambda match: (
        size(match, "a") >= LARGE
        and 2 * result_size(match) <= match.shape("a")[0] * (*match.shape("b"), 1)[1]
    ),
    replacement=_of_parts,
    reorders=True,
    more_examples=[
        example("return (a @ b)[:, 0]", a="array(n, k)", b="array(k, m)"),
        example("return (a @ a.T)[i, i[::-1]]", a="array(n, k)", i="indices(m, below=n)"),
        example("p = a.dot(v)\nreturn p[keep]", a="array(n, k)", v="array(k)", keep="mask(n)"),
    ],
)


_OUTER_SUMS = {
    f"np.outer(a, b) {sign} np.outer(c, d)": guarded(
        f"np.array([a, c]).T @ np.array([b, {sign.strip('+')}d])",
        "len(a) == len(c) and len(b) == len(d)",
    )
    for sign in "+-"
}

SUM_OF_OUTER_PRODUCTS = SourceRule(
    name="sum-of-outer-products",
    cause=PenaltyCause.TEMPORARIES,
    explanation="Two outer products are written out and then added. "
    "One matrix product of the stacked vectors writes their sum at once.",
    example=example(
        "return np.outer(a, b) + np.outer(c, d)",
        a="array(n)",
        b="array(m)",
        c="array(n)",
        d="array(m)",
    ),
    pattern=code(*_OUTER_SUMS).where(
        lambda match: all(
            match.is_array(name, 1) and match.dtype(name) == match.result.dtype in ("<f4", "<f8")
            for name in "abcd"
        )
    ),
    pays=lambda match: result_size(match) >= 4 * LARGE,
    replacement=written_by(_OUTER_SUMS, saving=0.6),
    reorders=True,
    more_examples=[example("return np.outer(u, v) - np.outer(v, u)", u="array(n)", v="array(n)")],
)
