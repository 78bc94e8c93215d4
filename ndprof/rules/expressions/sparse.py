"""Sparse matrices that are made dense for an op which they have themselves."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from ndprof.model.findings import PenaltyCause
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import rewritten

#: A zero times an infinity is NaN, and a sparse product leaves that term out.
_FINITE = "np.isfinite(b).all()"
_WITHOUT_ZEROS = {
    **dict.fromkeys(("a @ b", "np.dot(a, b)"), f"a @ b if {_FINITE} else a.toarray() @ b"),
    **dict.fromkeys(("b @ a", "np.dot(b, a)"), f"(b @ a).copy() if {_FINITE} else b @ a.toarray()"),
    "np.sum(a)": "a.sum()",
    "np.sum(a, axis=0)": "np.ravel(a.sum(axis=0))",
    "np.sum(a, axis=1)": "np.ravel(a.sum(axis=1))",
    "np.mean(a, axis=0)": "np.ravel(a.sum(axis=0)) / a.shape[0]",
    "np.mean(a, axis=1)": "np.ravel(a.sum(axis=1)) / a.shape[1]",
}
_FORMATS = frozenset(
    f"scipy.sparse.{form}_{kind}.toarray" for form in ("csc", "csr") for kind in ("array", "matrix")
)


def _sparse(match: Match) -> ast.expr | None:
    """Return the sparse matrix of which `a` is the dense form."""
    dense = match.behind("a")[0]
    names = {call.name for call in match.module.seen.library_calls(dense)}
    match dense:
        case ast.Call(ast.Attribute(sparse, "toarray"), [], []) if names and names <= _FORMATS:
            return sparse
    return None


def _staying_sparse(match: Match) -> Iterator[Rewrite]:
    dense, assignment = match.behind("a")
    match = replace(
        match,
        bindings={**match.bindings, "a": _sparse(match) or dense},
        ops=(*match.ops, dense),
        absorbed=(*match.absorbed, *filter(None, [assignment])),
    )
    yield rewritten(match, _WITHOUT_ZEROS[match.pattern], saving=0.9, benchmark=None)


def _has_fitting_types(match: Match) -> bool:
    """A sparse sum is not pairwise, which single precision would notice."""
    has_factor = "b" not in match.bindings or (match.ndim("b") in (1, 2) and match.is_array("b"))
    return has_factor and match.ndim("a") == 2 and match.result.dtype == match.dtype("a") == "<f8"


_SPARSE = "from scipy.sparse import csr_matrix"
DENSIFIED_MATRIX = SourceRule(
    name="densified-matrix",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A sparse matrix is written out with all its zeros for a product or a sum. The "
    "sparse matrix can compute that directly.",
    example=example(
        "matrix = csr_matrix(a)\nreturn matrix.toarray() @ v",
        _SPARSE,
        a="array(n, m)",
        v="array(m)",
    ),
    pattern=code(*_WITHOUT_ZEROS).where(_sparse).where(_has_fitting_types),
    replacement=_staying_sparse,
    reorders=True,
    more_examples=[
        example("dense = csr_matrix(a).toarray()\nreturn dense.mean(0)", _SPARSE, a="array(n, m)"),
        example("return a.T.dot(csr_matrix(a).toarray())", _SPARSE, a="array(n, m)"),
    ],
)
