"""How many calls of each op have each cause."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from ndprof.graph.context import Context
from ndprof.graph.device_graph import DeviceGraph
from ndprof.graph.flow import Flow
from ndprof.model.calls import Value
from ndprof.model.findings import PenaltyCause
from ndprof.ops.access import Access
from ndprof.penalties import blas, copies, dtypes, layouts, repetition, temporaries
from ndprof.penalties.device import DEVICE_RULES

#: The causes that are facts about one call. Each runs once for each distinct call.
CALL_RULES: dict[PenaltyCause, Callable[[Access], bool]] = {
    PenaltyCause.STRIDED: layouts.is_strided,
    PenaltyCause.NON_CONTIGUOUS: layouts.is_non_contiguous,
    PenaltyCause.MIXED_ORDER: layouts.has_mixed_order,
    PenaltyCause.AXIS_STRIDED: layouts.has_strided_axis,
    PenaltyCause.AXIS_NON_CONTIGUOUS: layouts.has_non_contiguous_axes,
    PenaltyCause.SHORT_INNER_LOOP: layouts.has_short_inner_loop,
    PenaltyCause.MISALIGNED: layouts.is_misaligned,
    PenaltyCause.BLAS_COPY: blas.copies_for_blas,
    PenaltyCause.BLAS_FALLBACK: blas.misses_blas,
    PenaltyCause.HIDDEN_CAST: dtypes.has_hidden_cast,
    PenaltyCause.OBJECT_DTYPE: dtypes.has_objects,
    PenaltyCause.HIDDEN_COPY: copies.has_hidden_copy,
    PenaltyCause.SCALAR_ACCESS: repetition.is_scalar_access,
}
#: The causes that depend on the ops around a call. Each gives the affected calls by row.
ROW_RULES: dict[PenaltyCause, Callable[[Flow], Mapping[int, int]]] = {
    PenaltyCause.HIDDEN_COPY: copies.overlapping_ops,
    PenaltyCause.TEMPORARIES: temporaries.temporaries,
    PenaltyCause.TINY_OPS: repetition.tiny_ops,
    PenaltyCause.GROWING_ARRAY: repetition.growing_ops,
    PenaltyCause.REPEATED_OP: repetition.repeated_ops,
    PenaltyCause.UNUSED_RESULT: repetition.unused_results,
}


class Penalties:
    """Which rows have which causes. Each cause is worked out when it is first asked for."""

    def __init__(self, context: Context, idioms: Callable[[Context], Iterable[int]]) -> None:
        """`idioms` gives the rows that the source rules for `SLOW_IDIOM` match."""
        self._context = context
        self._idioms = idioms
        self._events: dict[PenaltyCause, Mapping[int, int]] = {}

    @cached_property
    def flow(self) -> Flow:
        return Flow(self._context)

    @cached_property
    def _device_graph(self) -> DeviceGraph:
        return DeviceGraph(self.flow)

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
        if on_device and cause in DEVICE_RULES:
            affected += DEVICE_RULES[cause](self._device_graph).items()
        return affected

    def _is_numpys_own(self, cause: PenaltyCause, op: int) -> bool:
        """Whether the program's operands are not to blame for a part, as of `default_rng(0)`."""
        given = self._context.call(op).arguments
        return cause is PenaltyCause.SCALAR_ACCESS or all(type(each) is Value for each in given)

    def _by_host_rules(self, cause: PenaltyCause) -> list[tuple[int, int]]:
        context, counts = self._context, self._context.columns.counts
        rows = self._idioms(context) if cause is PenaltyCause.SLOW_IDIOM else ()
        if cause in CALL_RULES:
            rows = context.rows_with(list(map(CALL_RULES[cause], context.accesses)))
        found = [(row, counts[row]) for row in rows if counts[row]]
        if cause in ROW_RULES:
            found += ROW_RULES[cause](self.flow).items()
        return found
