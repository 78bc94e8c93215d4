"""One module for each cause, and the registries of what they offer.

A cause has a rule: `holds` for a fact of one call, or `affected` for one that needs the rows around
it. Rules never look at times, so that a budget on them cannot flake. It then has `fixes`, which
replay prices, or a `survey`, which prices its own claims from the recorded times, or both.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

from ndprof.analysis.causes import (
    axis_non_contiguous,
    axis_strided,
    blas_copy,
    blas_fallback,
    growing_array,
    hidden_cast,
    hidden_copy,
    misaligned,
    mixed_order,
    non_contiguous,
    object_dtype,
    repeated_op,
    scalar_access,
    short_inner_loop,
    slow_idiom,
    strided,
    temporaries,
    tiny_ops,
    unused_result,
)
from ndprof.analysis.fixes.fix import Claim, Fix
from ndprof.analysis.fixes.ledger import Ledger
from ndprof.graph.context import Context
from ndprof.graph.flow import Flow, Node
from ndprof.model.calls import Value
from ndprof.model.findings import PenaltyCause
from ndprof.ops.access import Access

#: Each runs once for each distinct call.
CALL_RULES: dict[PenaltyCause, Callable[[Access], bool]] = {
    PenaltyCause.STRIDED: strided.holds,
    PenaltyCause.NON_CONTIGUOUS: non_contiguous.holds,
    PenaltyCause.MIXED_ORDER: mixed_order.holds,
    PenaltyCause.AXIS_STRIDED: axis_strided.holds,
    PenaltyCause.AXIS_NON_CONTIGUOUS: axis_non_contiguous.holds,
    PenaltyCause.SCALAR_ACCESS: scalar_access.holds,
    PenaltyCause.BLAS_COPY: blas_copy.holds,
    PenaltyCause.BLAS_FALLBACK: blas_fallback.holds,
    PenaltyCause.SHORT_INNER_LOOP: short_inner_loop.holds,
    PenaltyCause.HIDDEN_CAST: hidden_cast.holds,
    PenaltyCause.HIDDEN_COPY: hidden_copy.holds,
    PenaltyCause.MISALIGNED: misaligned.holds,
    PenaltyCause.OBJECT_DTYPE: object_dtype.holds,
}
#: Each gives the affected calls by row.
ROW_RULES: dict[PenaltyCause, Callable[[Flow], Mapping[int, int]]] = {
    PenaltyCause.HIDDEN_COPY: hidden_copy.affected,
    PenaltyCause.TINY_OPS: tiny_ops.affected,
    PenaltyCause.GROWING_ARRAY: growing_array.affected,
    PenaltyCause.TEMPORARIES: temporaries.affected,
    PenaltyCause.REPEATED_OP: repeated_op.affected,
    PenaltyCause.UNUSED_RESULT: unused_result.affected,
    PenaltyCause.SLOW_IDIOM: slow_idiom.affected,
}
#: The most telling cause first, since a fix that several offer is named after the first.
FIXES: dict[PenaltyCause, Callable[[Node], Iterable[Fix]]] = {
    PenaltyCause.OBJECT_DTYPE: object_dtype.fixes,
    PenaltyCause.MISALIGNED: misaligned.fixes,
    PenaltyCause.BLAS_FALLBACK: blas_fallback.fixes,
    PenaltyCause.BLAS_COPY: blas_copy.fixes,
    PenaltyCause.HIDDEN_CAST: hidden_cast.fixes,
    PenaltyCause.HIDDEN_COPY: hidden_copy.fixes,
    PenaltyCause.SHORT_INNER_LOOP: short_inner_loop.fixes,
    PenaltyCause.AXIS_NON_CONTIGUOUS: axis_non_contiguous.fixes,
    PenaltyCause.AXIS_STRIDED: axis_strided.fixes,
    PenaltyCause.STRIDED: strided.fixes,
    PenaltyCause.NON_CONTIGUOUS: non_contiguous.fixes,
    PenaltyCause.MIXED_ORDER: mixed_order.fixes,
    PenaltyCause.SLOW_IDIOM: slow_idiom.fixes,
    PenaltyCause.TEMPORARIES: temporaries.fixes,
}
SURVEYS: list[Callable[[Ledger], Iterable[Claim]]] = [
    hidden_cast.survey,
    scalar_access.survey,
    tiny_ops.survey,
    growing_array.survey,
    repeated_op.survey,
    unused_result.survey,
]


def fixes(node: Node) -> Iterator[tuple[PenaltyCause, Fix]]:
    """Yield every candidate fix for an op, with the cause that it would remove."""
    for cause, candidates in FIXES.items():
        for fix in candidates(node):
            yield cause, fix


class Penalties:
    """Which rows have which causes. Each cause is worked out when it is first asked for."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._events: dict[PenaltyCause, Mapping[int, int]] = {}

    @cached_property
    def flow(self) -> Flow:
        return Flow(self._context)

    def events(self, cause: PenaltyCause) -> Mapping[int, int]:
        """Return the affected calls of each op of the program. Its parts count for it, once."""
        if cause not in self._events:
            counts, tops = self._context.columns.counts, self._context.tops
            events: dict[int, int] = {}
            for row, calls in self._affected(cause):
                if (top := tops[row]) in events:
                    calls += events[top]
                events[top] = calls if calls < counts[top] else counts[top]
            self._events[cause] = events
        return self._events[cause]

    def _affected(self, cause: PenaltyCause) -> list[tuple[int, int]]:
        on_device, tops = self._context.on_device, self._context.tops
        host_only = () if cause is PenaltyCause.MIXED_ORDER else on_device
        affected = [
            (row, calls)
            for row, calls in self._by_host_rules(cause)
            if row not in host_only
            if tops[row] == row or not self._is_numpys_own(cause, tops[row])
        ]
        if on_device:
            from ndprof.analysis.device.causes import RULES
            from ndprof.analysis.device.scene import Scene

            if cause in RULES:
                affected += RULES[cause](Scene(self.flow)).items()
        return affected

    def _is_numpys_own(self, cause: PenaltyCause, op: int) -> bool:
        """Whether the program's operands are not to blame for a part, as of `default_rng(0)`."""
        given = self._context.call(op).arguments
        return cause is PenaltyCause.SCALAR_ACCESS or all(type(each) is Value for each in given)

    def _by_host_rules(self, cause: PenaltyCause) -> list[tuple[int, int]]:
        found = []
        if cause in CALL_RULES:
            counts = self._context.columns.counts
            rows = self._context.rows_with(list(map(CALL_RULES[cause], self._context.accesses)))
            found = [(row, counts[row]) for row in rows if counts[row]]
        if cause in ROW_RULES:
            found += ROW_RULES[cause](self.flow).items()
        return found
