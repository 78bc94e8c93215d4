"""Fits and solvers that spend most of each call on getting ready."""

import ast
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import dtypes
from ndprof.rules.expressions.sizes import large
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.statements.repetition import Repetition
from ndprof.rules.templates import calling, written_as
from ndprof.source.effects import effects, is_path

_POLYFIT = '''
def _polyfit(x, y, degree):
    """Return np.polyfit(x, y, degree), with each power of x in one block of memory."""
    if 0 <= degree < len(x) == len(y):
        powers = np.ones((degree + 1, len(x)))
        for k in range(degree, 0, -1):
            np.multiply(powers[k], x, out=powers[k - 1])
        norms = np.sqrt(np.einsum("ij,ij->i", powers, powers))
        powers /= norms[:, None]
        scaled, _, rank, _ = np.linalg.lstsq(powers.T, y, len(x) * np.finfo(float).eps)
        if rank > degree:
            return (scaled.T / norms).T
    return np.polyfit(x, y, degree)
'''

POLYFIT_BY_ROWS = SourceRule(
    name="polyfit-by-rows",
    cause=PenaltyCause.SHORT_INNER_LOOP,
    explanation="`polyfit` lays the few powers of each point side by side, so that building and "
    "scaling them takes longer than the fit. With a row for each power, the same steps are quick.",
    example=example("return np.polyfit(x, y, 2)", x="array(4 * n)", y="array(4 * n)"),
    pattern=code("np.polyfit(x, y, deg=degree)").where(
        lambda match: {each.name for each in match.types("degree")} == {"int"}
    ),
    conditions=[dtypes(("f8",), "x")],
    pays=large("x", 500),
    replacement=written_as("_polyfit(x, y, degree)", helper=_POLYFIT, saving=0.5),
    more_examples=[example("return np.polyfit(x, y, deg=k)", x="array(n)", y="array(n, m)", k="k")],
)

_SPSOLVE = '''
def _spsolve(matrix, b, permc_spec=None):
    """Return spsolve(matrix, b), and keep the factors for as long as the matrix is the same."""
    if matrix.dtype != float or not matrix.has_canonical_format:
        return scipy.sparse.linalg.spsolve(matrix, b, permc_spec)
    parts = matrix.data, matrix.indices, matrix.indptr
    key = [permc_spec, matrix.format, matrix.shape, *(part.tobytes() for part in parts)]
    by_rows = matrix.format == "csr"
    last_key, factors = getattr(_spsolve, "last", (None, None))
    if key != last_key:
        try:
            factors = scipy.sparse.linalg.splu(matrix.T if by_rows else matrix, permc_spec)
        except RuntimeError:  # it is singular
            return scipy.sparse.linalg.spsolve(matrix, b, permc_spec)
        _spsolve.last = key, factors
    return factors.solve(b, "T" if by_rows else "N")
'''
_COMPRESSED = frozenset({"csc_array", "csc_matrix", "csr_array", "csr_matrix"})
#: The factors must serve so many calls.
_FEWEST_SOLVES = 3


def _is_compressed_system(match: Match) -> bool:
    names = {each.name.rpartition(".")[2] for each in match.types("a")}
    is_vector = match.is_array("b", 1) and match.dtype("b") == "<f8"
    return is_vector and bool(names) and names <= _COMPRESSED


def _may_stay(match: Match) -> bool:
    """Whether the matrix has a name, to which no loop around the call assigns."""
    module = match.module
    around = (Repetition.at(module, each) for each in module.file.ancestors(match.node))
    loop, reads = next(filter(None, around), None), effects(module, match["a"]).reads
    is_remade = loop and not loop.change.binds.isdisjoint(reads)
    if isinstance(name := match["a"], ast.Name) and not loop:
        is_remade = any(isinstance(each, ast.Name) for each in module.flow.definitions(name))
    return is_path(name) and not is_remade and module.seen.count(match.node) >= _FEWEST_SOLVES


def _keeping_factors(match: Match) -> Iterator[Rewrite]:
    arguments = "a, b, order" if match.is_given("order") else "a, b"
    # Replay cannot make a sparse matrix.
    yield calling(match, _SPSOLVE, arguments, saving=0.8, benchmark=None)


FACTORISE_ONCE = SourceRule(
    name="factorise-once",
    cause=PenaltyCause.REPEATED_OP,
    explanation="`spsolve` factorises its matrix on every call, which is nearly all of its work. "
    "The patch adds a function that keeps the factors until it is given another matrix.",
    example=example(
        """
        matrix = csr_matrix(a)
        return [spsolve(matrix, b) for b in rows]
        """,
        "from scipy.sparse import csr_matrix\nfrom scipy.sparse.linalg import spsolve",
        a="invertible(n)",
        rows="array(m, n)",
    ),
    pattern=code("scipy.sparse.linalg.spsolve(a, b, permc_spec=order)", order="None").where(
        _is_compressed_system
    ),
    pays=_may_stay,
    replacement=_keeping_factors,
    reorders=True,
    more_examples=[
        example(
            """
            matrix = scipy.sparse.csc_array(a)
            for b in rows:
                b[:] = scipy.sparse.linalg.spsolve(matrix, b, permc_spec="NATURAL")
                matrix.data[:1] += 1
            """,
            "import scipy.sparse.linalg",
            a="invertible(n)",
            rows="array(m, n)",
        )
    ],
)
