"""Products of matrices that do more work than their result needs."""

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import kinds, rank
from ndprof.rules.patterns import code
from ndprof.rules.rule import SourceRule, example
from ndprof.rules.templates import written_as

TRACE_OF_PRODUCT = SourceRule(
    name="trace-of-product",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A whole matrix product is computed, and only its diagonal is used. "
    "Summing the products of the matching elements gives the same.",
    example=example("return np.trace(a @ b)", a="array(n, k)", b="array(k, n)"),
    pattern=code("np.trace(a @ b)", "np.trace(np.dot(a, b))"),
    conditions=[rank(2, "a", "b"), kinds("fc", "a", "b")],
    replacement=written_as('np.einsum("ij,ji->", a[: b.shape[1]], b[:, : len(a)])', saving=0.9),
    reorders=True,
)
