"""Real recordings whose times are set by hand, so that no test depends on the machine's load."""

from msgspec.structs import replace

from ndprof.aggregators.timing import Timing
from ndprof.model.lines import Usage


def with_times(data, gap_ns=0, **call_ns):
    """Give each op the time for a call that is named for it, and any other 100 ns."""
    rows = []
    for row in data.rows:
        each = 0 if row.internal else call_ns.get(data.calls[row.call].op.name, 100)
        timing = Timing(row.count, row.count, each * row.count, each, each)
        gaps = gap_ns * row.count * (not row.internal)
        first_ns = each * row.first_calls
        rows.append(replace(row, timing=timing, first_ns=first_ns, gap_ns=gaps, waited_ns=0))
    wall_ns = sum(row.timing.total_ns + row.gap_ns for row in rows)
    sampled = {"lines": (), "library_calls": (), "usage": Usage(), "busy_spans": ()}
    sampled |= {"import_ns": 0, "import_spans": ()}
    return replace(data, rows=tuple(rows), wall_ns=wall_ns, process_ns=wall_ns, **sampled)
