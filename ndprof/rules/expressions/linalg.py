"""Inverses and factorisations that compute more than the program uses."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ndprof.model.calls import arrays_in
from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.expressions.products import products_of
from ndprof.rules.expressions.sizes import large, size
from ndprof.rules.patterns import Match, code, is_same_value, operation
from ndprof.rules.rule import Benchmark, Condition, Rewrite, SourceRule, example
from ndprof.rules.templates import as_written, guarded, rewritten, variants, written_as
from ndprof.source.aliases import origins
from ndprof.source.module import Module

_INVERSE = "np.linalg.inv(a)"
#: A transpose has other pivots, so only one of the two may be found to be singular.
_REGULAR = "`{a}` is not singular"
#: A larger matrix that is not symmetric hardly ever has real eigenvalues only.
_LONGEST_REAL_BY_CHANCE = 16


def _suits_lapack(dtype: str) -> bool:
    return dtype[1] in "biu" or dtype[1:] in ("f4", "f8", "c8", "c16")


def _transposed(text: str, ndim: int) -> str:
    return {1: text, 2: f"{text}.T"}.get(ndim, f"{text}.swapaxes(-1, -2)")


def _solution(match: Match, *, from_right: bool) -> str:
    """Return `inv(a) @ b`, or `b @ inv(a)`, in a form that NumPy 1 and 2 read alike."""
    rank, other = match.ndim("a"), match.ndim("b")
    matrix = _transposed("a", rank) if from_right else "a"
    if other == 1:
        column = f"b[{'None, ' * (rank - 2)}:, None]"
        return (
            f"np.linalg.solve({matrix}, b)"
            if rank == 2
            else f"np.linalg.solve({matrix}, {column})[..., 0]"
        )
    sides = (_transposed("b", other) if from_right else "b") + "[None]" * (rank - other)
    solved = f"np.linalg.solve({matrix}, {sides})"
    return f"{_transposed(solved, max(rank, other))}.copy()" if from_right else solved


def _solved(match: Match) -> Iterator[Rewrite]:
    from_right = not match.pattern.endswith(", b)")
    template = _solution(match, from_right=from_right)
    if "scipy" in match.pattern:
        template = guarded(template, "np.isfinite(a).all()")  # SciPy refuses anything else
    yield rewritten(match, template, saving=0.6, assumption=_REGULAR if from_right else "")


_SOLVES_ALIKE: Condition[Match] = where(
    "the result has double precision, or the dtype of `b`",
    lambda match: match.dtype("b") == match.result.dtype or match.result.dtype in ("<f8", "<c16"),
    example(
        "return np.linalg.inv(a) @ b", a="invertible(n).astype('f4')", b="array(n, dtype='i1')"
    ),
)

INVERSE_AS_SOLVE = SourceRule(
    name="inverse-as-solve",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A matrix is inverted only to be multiplied with. "
    "`solve` takes a third of the work, and is more exact.",
    example=example("return np.linalg.inv(a) @ b", a="invertible(n)", b="array(n)"),
    pattern=products_of(
        *(
            pair
            for inverse in (_INVERSE, "scipy.linalg.inv(a)")
            for pair in ((inverse, "b"), ("b", inverse))
        )
    ).where(
        lambda match: (
            match.is_array("a")
            and match.is_array("b")
            and all(_suits_lapack(match.dtype(name)) for name in "ab")
            and (match.names[0] == "matmul" or max(map(match.ndim, "ab")) == 2)
        )
    ),
    conditions=[_SOLVES_ALIKE],
    pays=lambda match: size(match, "b") <= size(match, "a") >= 64,
    replacement=_solved,
    reorders=True,
    more_examples=[
        example("p = np.linalg.inv(a)\nreturn b.dot(p)", a="invertible(n)", b="array(m, n)"),
        example(
            "return np.linalg.inv(a) @ b, b[:, 0] @ np.linalg.inv(a)",
            a="invertible(k, n)",
            b="array(n, m)",
        ),
        example(
            "return inv(a) @ b", "from scipy.linalg import inv", a="invertible(n)", b="array(n)"
        ),
    ],
    traps=[
        example(
            "inverse = np.linalg.inv(a)\nif len(b) < 5:\n    return b\nreturn inverse @ b",
            a="invertible(n)",
            b="array(n)",
        ),
    ],
)

#: Where the inverse stands among the operands of `einsum`. `b` is the one that it is applied to.
_EINSUMS = {
    f"np.einsum(s, {', '.join(order).replace('a', _INVERSE)})": order
    for order in ("ab", "ba", "cab", "abc")
}


def _solved_in_einsum(match: Match) -> Iterator[Rewrite]:
    inputs, _, output = str(match.literal("s")).replace(" ", "").partition("->")
    terms = dict(zip(_EINSUMS[match.pattern], inputs.split(","), strict=True))
    stack, own = terms["a"][:-2], terms["a"][-2:]
    for inner, outer in (tuple(own[::-1]), tuple(own)):
        is_contracted = (inputs + output).count(inner) == 2 and inner != outer
        if not (is_contracted and re.fullmatch(r"(\.\.\.)?[a-zA-Z]*", stack) and own.isalpha()):
            continue
        matrix = "a" if inner == own[1] else _transposed("a", match.ndim("a"))
        if terms["b"] == stack + inner and match.ndim("b") == match.ndim("a") - 1:
            solved, axis = f"np.linalg.solve({matrix}, b[..., None])[..., 0]", -1
        elif terms["b"][:-1] == stack + inner and match.ndim("b") == match.ndim("a"):
            solved, axis = f"np.linalg.solve({matrix}, b)", -2
        elif terms["b"][1:] == inner and match.ndim("b") == match.ndim("a") == 2:
            solved, axis = f"np.linalg.solve({matrix}, b.T).T.copy()", -1
        else:
            continue
        term = terms["b"].replace(inner, outer)
        if "c" in terms:
            solved = f'np.einsum("{terms["c"]},{term}->{output}", c, {solved})'
        elif term != output:
            solved = f'np.einsum("{term}->{output}", {solved}).copy()'
        template = guarded(solved, f"a.shape[-1] == b.shape[{axis}]")
        yield rewritten(match, template, saving=0.5, assumption="" if matrix == "a" else _REGULAR)
        return


INVERSE_IN_EINSUM = SourceRule(
    name="inverse-in-einsum",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Matrices are inverted only to be applied by `einsum`. `solve` works on stacks of "
    "matrices too, and takes a third of the work.",
    example=example(
        "return np.einsum('nij,nj->ni', np.linalg.inv(a), b)", a="invertible(n, k)", b="array(n, k)"
    ),
    pattern=code(*_EINSUMS).where(
        lambda match: (
            "->" in str(match.literal("s"))
            and all(match.is_array(name) for name in _EINSUMS[match.pattern])
            and match.dtype("a") == match.dtype("b") == match.result.dtype
        )
    ),
    pays=lambda match: size(match, "b") <= size(match, "a") >= 64,
    replacement=_solved_in_einsum,
    reorders=True,
    more_examples=[
        example(
            "return np.einsum('ni,ij,nj->n', x, np.linalg.inv(a), x)",
            a="invertible(k)",
            x="array(n, k)",
        ),
        example(
            "return np.einsum('...im,...ij->...mj', b, np.linalg.inv(a))",
            a="invertible(n, k)",
            b="array(n, k, m)",
        ),
    ],
)

PSEUDOINVERSE_AS_LSTSQ = SourceRule(
    name="pseudoinverse-as-lstsq",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A pseudoinverse is made only to be multiplied with. "
    "`lstsq` gives that product without the singular vectors.",
    example=example("return np.linalg.pinv(a) @ b", a="array(n, k).clip(-9, 9)", b="array(n)"),
    pattern=products_of(("np.linalg.pinv(a)", "b")).where(
        lambda match: (
            match.is_array("a", 2)
            and match.ndim("b") in (1, 2)
            and match.dtype("a") == match.dtype("b") == "<f8"
        )
    ),
    pays=lambda match: 4 * size(match, "b") <= size(match, "a"),
    replacement=written_as(
        "np.linalg.lstsq(a, b, rcond=1e-15)[0]",
        saving=0.4,
        assumption="`{a}` is finite, and has no singular value within rounding of 0",
    ),
)

#: For each factorisation: where its values stand among its results, and the call for them alone.
_VALUES = {
    "linalg.eigh": (0, "np.linalg.eigvalsh(a)"),
    "linalg.eig": (0, "np.linalg.eigvals(a)"),
    "linalg.svd": (1, "np.linalg.svd(a, compute_uv=False)"),
}
_FACTORISATION = code(
    "np.linalg.eigh(a)", "np.linalg.eig(a)", "np.linalg.svd(a, full_matrices=full)", full="True"
).where(lambda match: match.is_array("a"))


def _used_results(match: Match) -> list[int] | None:
    """Return which of the results are read, if they are indexed or unpacked at once."""
    module = match.module
    match module.file.parent(match.node):
        case ast.Subscript(slice=ast.Constant(value=int(position))):
            return [position]
        case ast.Assign(targets=[ast.Tuple(elts=targets)]):
            if all(isinstance(target, ast.Name) for target in targets):
                names = [target for target in targets if isinstance(target, ast.Name)]
                return [k for k, name in enumerate(names) if module.flow.uses(name) != []]
    return None


def _values_only(match: Match) -> Iterator[Rewrite]:
    position, call = _VALUES[match.names[0]]
    whole, parent = f"{as_written(match)}[{position}]", match.module.file.parent(match.node)
    # The two routines treat a NaN differently.
    template = f"{call} if np.isfinite(a).all() else {whole}"
    details: dict[str, Any] = {
        "benchmark": Benchmark(whole, template, {"a": match["a"]}),
        "saving": 0.55,
    }
    if match.names[0] == "linalg.eig":
        template, details["assumption"] = call, "the order of the eigenvalues does not matter"
    if isinstance(parent, ast.Subscript):
        yield rewritten(replace(match, node=parent), template, **details)
    elif isinstance(parent, ast.Assign) and isinstance(target := parent.targets[0], ast.Tuple):
        rewrite = rewritten(match, template, **details)
        rewrite.draft.replace(target, ast.unparse(target.elts[position]))
        yield rewrite


UNUSED_VECTORS = SourceRule(
    name="unused-vectors",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Eigenvectors or singular vectors take most of a factorisation's time, and nothing "
    "reads them. Ask for the values alone.",
    example=example("values, _ = np.linalg.eigh(a)\nreturn values", a="array(n, n)"),
    pattern=_FACTORISATION.where(
        lambda match: _used_results(match) == [_VALUES[match.names[0]][0]]
    ),
    replacement=_values_only,
    more_examples=[
        example("return np.linalg.svd(a)[1]", a="array(2, n, m).clip(-9, 9)"),
        example("(w, v) = np.linalg.eig(a)\nreturn np.sort(w)", a="array(n, n)"),
    ],
    traps=[example("w, v = np.linalg.eigh(a)\nreturn w, (lambda: v)()", a="array(n, n)")],
)


def _is_oblong(match: Match) -> bool:
    """Whether the side that nothing reads is much the longer one."""
    rows, columns = match.shape("a")[-2:]
    return columns >= 2 * rows if 0 in (_used_results(match) or ()) else rows >= 2 * columns


FULL_SVD = SourceRule(
    name="full-svd",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="By default `svd` computes extra vectors to make both `u` and `vt` square, and "
    "nothing reads them. `full_matrices=False` leaves them out.",
    example=example("_, s, vt = np.linalg.svd(a)\nreturn s, vt", a="array(4 * n, k).clip(-9, 9)"),
    pattern=_FACTORISATION.where(
        lambda match: (
            match.names == ["linalg.svd"]
            and match.literal("full") is True
            and _used_results(match) in ([0], [2], [0, 1], [1, 2])
        )
    ),
    pays=_is_oblong,
    replacement=lambda match: variants(
        match,
        [
            "np.linalg.svd(a, full_matrices=a.shape[-2] "
            + (">" if 0 in (_used_results(match) or ()) else "<")
            + " a.shape[-1])"
        ],
        saving=0.7,
    ),
)


def _looks_symmetric(module: Module, node: ast.expr) -> bool:
    """Whether it is a covariance, or a product or a sum of a matrix and its transpose."""
    found = operation(module, node)
    if found is None or found.name in ("cov", "corrcoef"):
        return found is not None
    arrays = [each for each in found.positional if not module.seen.is_number(each)]
    if found.name in ("multiply", "divide") and len(arrays) == 1:
        return _looks_symmetric(module, arrays[0])
    turned = [(operation(module, a), b) for a, b in zip(arrays, arrays[::-1], strict=True)]
    return found.name in ("add", "dot", "matmul") and any(
        op and op.name == "transpose" and is_same_value(module, op.positional[0], other)
        for op, other in turned
    )


def _may_be_symmetric(match: Match) -> bool:
    results = arrays_in(call.result for call in match.module.seen.calls(match.node))
    is_real = all(array.dtype[1] == "f" for array in results)
    made = [each for each in origins(match.module, match["a"]) if each.is_new]
    return (
        (is_real or bool(made))  # from NumPy 2.5 on, the results are always complex
        and large("a", _LONGEST_REAL_BY_CHANCE**2)(match)
        and all(
            o.module and isinstance(o.node, ast.expr) and _looks_symmetric(o.module, o.node)
            for o in made
        )
    )


def _as_symmetric(match: Match) -> Iterator[Rewrite]:
    has_vectors = match.names[0] == "linalg.eig"
    call = "np.linalg.eigh(a)" if has_vectors else "np.linalg.eigvalsh(a)"
    signs = ", with vectors of either sign" if has_vectors else ""
    yield rewritten(
        match,
        call,
        saving=0.7,
        assumption=f"`{{a}}` is symmetric, and its eigenvalues may come real and sorted{signs}",
    )


SYMMETRIC_EIGENPROBLEM = SourceRule(
    name="symmetric-eigenproblem",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`eig` and `eigvals` take several times the work of `eigh` and `eigvalsh`, which "
    "are for symmetric matrices.",
    example=example("return np.sort(np.linalg.eigvals(a + a.T).real)", a="array(n, n)"),
    pattern=code("np.linalg.eig(a)", "np.linalg.eigvals(a)").where(
        lambda match: match.is_array("a", 2) and match.dtype("a") in ("<f4", "<f8")
    ),
    pays=_may_be_symmetric,
    replacement=_as_symmetric,
)
