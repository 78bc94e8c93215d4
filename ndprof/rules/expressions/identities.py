"""Identity matrices that are made in full, for a few of their elements."""

from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import dtypes
from ndprof.rules.expressions.gathers import is_index
from ndprof.rules.expressions.sizes import LARGE, large, result_size, size
from ndprof.rules.expressions.spelling import dtype_code
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import rewritten, variants

_ONE_HOT = """
def _one_hot(labels, count, dtype):
    result = np.zeros((*labels.shape, count), dtype)
    np.put_along_axis(result, labels[..., None], 1, axis=-1)
    return result
"""
_IDENTITIES = ("np.eye(n, dtype=dtype)", "np.identity(n, dtype=dtype)")

ROWS_OF_IDENTITY = SourceRule(
    name="rows-of-identity",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A whole identity matrix is made only to pick rows from. "
    "Setting one element in each row of zeros gives the same.",
    example=example("return np.eye(n)[i]", n="n", i="indices(m, below=n)"),
    pattern=code(*(f"{eye}[i]" for eye in _IDENTITIES), dtype="None").where(
        lambda match: is_index(match, "i") and match.result.kind in "biufc"
    ),
    pays=lambda match: result_size(match) >= 64 * size(match, "i"),
    replacement=lambda match: variants(
        match, [f"_one_hot(i, n, {dtype_code(match.result.dtype)})"], helper=_ONE_HOT, saving=0.5
    ),
)

_PLUS_DIAGONAL = """
def _plus_identity(a, scale, n):
    if a.shape != (n, n) or not np.isfinite(scale):
        return a + scale * np.eye(n)
    result = a.copy()
    result.flat[:: n + 1] += scale
    return result
"""


def _on_diagonal(match: Match) -> Iterator[Rewrite]:
    scale = ("-" if " - " in match.pattern else "") + ("s" if "s" in match.bindings else "1")
    yield rewritten(match, f"_plus_identity(a, {scale}, n)", helper=_PLUS_DIAGONAL, saving=0.5)


ADDED_IDENTITY = SourceRule(
    name="added-identity",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A whole identity matrix is made, scaled and added only to change the diagonal.",
    example=example("return a + s * np.eye(len(a))", a="array(n, n)", s="number()"),
    pattern=code(
        *(
            f"a {sign} {scale}np.{eye}(n)"
            for sign in "+-"
            for scale in ("s * ", "")
            for eye in ("eye", "identity")
        )
    ).where(
        lambda match: (
            match.is_array("a", 2)
            and (
                "s" not in match.bindings
                or (match.dtype("s") in ("<f8", "<i8") and not match.ndim("s"))
            )
        )
    ),
    conditions=[dtypes(("f8", "c16"), "a")],
    pays=large("a", 4 * LARGE),
    replacement=_on_diagonal,
    more_examples=[example("return a - np.identity(a.shape[0])", a="array(n, n)")],
)
