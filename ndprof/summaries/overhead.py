"""Per site, the fixed cost of calling an op against the useful work that it did."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from ndprof.graph.call_costs import cost_name, first_call_extra_ns, fixed_ns
from ndprof.model.calls import Array, Effect
from ndprof.model.data import ProfileData
from ndprof.model.record import NOWHERE
from ndprof.model.rows import Detail, Row
from ndprof.model.stacks import Frame
from ndprof.summaries.analysis import Analysis


class SiteOverhead(NamedTuple):
    """One op at one expression. `first_ns + fixed_ns + work_ns == total_ns`."""

    frame: Frame | None
    #: The index of the costliest stack that ends in `frame`, or `NOWHERE`.
    stack: int
    op: str
    calls: int
    #: What first calls took beyond a steady call: imports, caches, page faults.
    first_ns: int
    #: What the calls would have cost on next to no data. Only fewer calls reduce it.
    fixed_ns: int
    #: The rest. Only a better layout or algorithm reduces it.
    work_ns: int
    #: How many distinct combinations of dtypes and shapes the site was called with.
    signatures: int
    #: The site kept producing new shapes, so `signatures` is a lower bound.
    more_signatures: bool
    #: Whether the fixed cost was measured on the recording machine, or is a typical figure.
    measured: bool

    @property
    def total_ns(self) -> int:
        return self.first_ns + self.fixed_ns + self.work_ns


def site_overheads(analysis: Analysis, limit: int | None = None) -> list[SiteOverhead]:
    """Return the `limit` costliest sites of the program's NumPy ops, the costliest first.

    A device does an op's work after the call, so the call's time cannot be divided this way.
    """
    data = analysis.priced
    on_device, measured = analysis.context.on_device, dict(data.fixed_costs)
    sites = (
        [data.rows[row] for row in site.rows if row not in on_device]
        for site in analysis.by_op_site
    )
    return [_site_overhead(data, rows, measured) for rows in islice(filter(None, sites), limit)]


def _site_overhead(
    data: ProfileData, rows: Sequence[Row], measured: Mapping[str, int]
) -> SiteOverhead:
    costliest = max(rows, key=lambda row: row.timing.total_ns)
    call = data.calls[costliest.call]
    first = sum(map(first_call_extra_ns, rows))
    fixed = sum(fixed_ns(row, data.calls[row.call], measured) for row in rows)
    stack = costliest.stack
    return SiteOverhead(
        frame=None if stack == NOWHERE else data.frames[data.stacks[stack].frame],
        stack=stack,
        op=call.op.name,
        calls=sum(row.count for row in rows),
        first_ns=first,
        fixed_ns=fixed,
        work_ns=sum(row.timing.total_ns for row in rows) - first - fixed,
        signatures=len({_signature(data.calls[row.call].arrays) for row in rows}),
        more_signatures=any(row.detail is not Detail.EXACT for row in rows),
        measured=call.effect is not Effect.COMPUTE or cost_name(call.op) in measured,
    )


def _signature(arrays: Sequence[Array]) -> tuple[tuple[str, tuple[int, ...]], ...]:
    return tuple((array.dtype, array.shape) for array in arrays)
