"""What a call costs whatever the size of its operands, and what only a first call pays."""

from collections.abc import Mapping

from ndprof.model.calls import Call, Effect, Family, Op
from ndprof.model.rows import Row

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
