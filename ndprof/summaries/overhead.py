"""Per site, the fixed cost of calling an op against the useful work that it did."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from ndprof.model.calls import Array, Call, Effect, Family, Op
from ndprof.model.data import ProfileData
from ndprof.model.record import NOWHERE
from ndprof.model.rows import Detail, Row
from ndprof.model.stacks import Frame

if TYPE_CHECKING:
    from ndprof.summaries.analysis import Analysis

#: What a call costs on next to no data, for ops that replay did not measure.
_TYPICAL_FIXED_NS = {
    Family.UFUNC: 450,
    Family.UFUNC_METHOD: 1200,
    Family.FUNCTION: 1500,
    Family.METHOD: 700,
    Family.ATTRIBUTE: 100,
    Family.INDEX: 300,
    Family.RANDOM: 800,
    Family.FORTRAN: 1000,
    Family.COMPOSITE: 2500,
}
_TYPICAL_ELSEWHERE_NS = 1500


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


def cost_name(op: Op) -> str:
    """Return the key of an op in `fixed_costs`: `np.sum(a)` and `a.sum()` differ in overhead."""
    return op.target or op.name


def first_call_extra_ns(row: Row) -> int:
    """Return how much longer the row's first calls took than as many of its later ones."""
    later = row.count - row.first_calls
    if later <= 0:
        return 0
    steady = (row.timing.total_ns - row.first_ns) * row.first_calls // later
    return max(row.first_ns - steady, 0)


def fixed_ns(row: Row, call: Call, measured: Mapping[str, int]) -> int:
    """Return the part of the row's time that does not depend on the size of its operands."""
    steady = row.timing.total_ns - first_call_extra_ns(row)
    if call.effect is not Effect.COMPUTE:
        return steady
    typical = _TYPICAL_FIXED_NS.get(call.op.family, _TYPICAL_ELSEWHERE_NS)
    return min(measured.get(cost_name(call.op), typical) * row.count, steady)


def site_overheads(analysis: "Analysis", limit: int | None = None) -> list[SiteOverhead]:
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
