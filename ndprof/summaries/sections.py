"""What each of the program's named sections did."""

from typing import NamedTuple

from ndprof.model.data import ProfileData


class SectionSummary(NamedTuple):
    """Times are wall time. Ops and bytes include those of the sections inside it."""

    calls: int
    ops: int
    total_seconds: float
    self_seconds: float
    #: The first call, or the first calls of all processes added up.
    first_seconds: float
    allocated_bytes: int
    #: The most array memory that the program held after any op of the section.
    peak_bytes: int
    #: The mean of the calls after the first, or None if there were none.
    steady_seconds: float | None


def summarise_sections(data: ProfileData) -> dict[str, SectionSummary]:
    """Return the sections by name, the longest first."""
    if not data.sections:
        return {}
    ops, allocated, peak = ([0] * len(data.scopes) for _ in range(3))
    for row in data.rows:
        if not row.internal:
            ops[row.scope] += row.timing.count
            allocated[row.scope] += row.allocated_bytes
            if row.peak_bytes > peak[row.scope]:
                peak[row.scope] = row.peak_bytes
    scopes_of: dict[str, list[int]] = {}
    for index, scope in enumerate(data.scopes):
        for name in scope.sections:
            scopes_of.setdefault(name, []).append(index)
    summaries = {}
    for times in sorted(data.sections, key=lambda times: -times.total_ns):
        scopes = scopes_of.get(times.name, [])
        summaries[times.name] = SectionSummary(
            calls=times.calls,
            ops=sum(ops[scope] for scope in scopes),
            total_seconds=times.total_ns / 1e9,
            self_seconds=times.self_ns / 1e9,
            first_seconds=times.first_ns / 1e9,
            allocated_bytes=sum(allocated[scope] for scope in scopes),
            peak_bytes=max((peak[scope] for scope in scopes), default=0),
            steady_seconds=times.later_ns / times.later_calls / 1e9 if times.later_calls else None,
        )
    return summaries
