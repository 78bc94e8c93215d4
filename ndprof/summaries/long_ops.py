"""The expressions at which single calls took long."""

from typing import NamedTuple

from ndprof.graph.context import Context
from ndprof.model.stacks import Frame
from ndprof.summaries.groups import group_rows


class LongOp(NamedTuple):
    site: Frame | None
    op: str
    #: How many calls took longer than the threshold, and whether that is exact.
    calls: int
    exact: bool
    max_ns: int


def find_long_ops(context: Context, threshold_ns: float) -> list[LongOp]:
    """Return each op and expression with a call over the threshold, the longest call first."""
    timing_of = context.columns.timings
    over = (row for row in context.ops if timing_of[row].max_ns > threshold_ns)
    found = []
    for group in group_rows(context, over, lambda i: (context.site(i), context.call(i).op.name)):
        timings = [timing_of[row] for row in group.rows]
        bounds = [timing.calls_over(threshold_ns) for timing in timings]
        fewest, most = sum(low for low, _ in bounds), sum(high for _, high in bounds)
        longest = max(timing.max_ns for timing in timings)
        found.append(LongOp(*group.key, (fewest + most) // 2, fewest == most, longest))
    return sorted(found, key=lambda long: -long.max_ns)
