"""Gives a real OpenCL profile fixed times, so that no finding depends on the machine's load."""

from msgspec.structs import replace

from ndprof.aggregators.timing import Timing
from ndprof.model.device import Command
from ndprof.profile import Profile

CALL_NS, WAIT_NS = 20_000, 200_000
_COMMAND_NS = {Command.BUILD: 50_000_000, Command.FETCH: 200_000, Command.WAIT: WAIT_NS}


def with_fixed_times(profile, kernel_ns=2000):
    """The counts, the operands and the links stay as they were recorded."""
    data, tops = profile.data, profile.context.tops
    kinds = [data.calls[row.call].op.command for row in data.rows]
    totals = [0] * len(data.rows)
    for index, (row, kind) in enumerate(zip(data.rows, kinds, strict=True)):
        is_part = row.internal and kind in (None, Command.WAIT)
        spent_ns = 0 if is_part else row.count * _COMMAND_NS.get(kind, CALL_NS)
        for each in {index, tops[index]}:
            totals[each] += spent_ns
    launched = [row.work for row, kind in zip(data.rows, kinds, strict=True) if kind == "launch"]
    # The last wait lasts until the kernels have run.
    waits = {len(data.rows) - 1: kernel_ns * sum(work.commands for work in launched)}

    def fixed(index, row):
        each_ns = totals[index] // row.count
        timing = Timing(row.count, row.count, totals[index], each_ns, each_ns)
        row = replace(row, timing=timing, first_ns=each_ns, first_calls=1, gap_ns=0)
        if row.work is None:
            return row
        wait_ns = totals[index] * (kinds[index] is Command.WAIT)
        run_ns = row.work.timed * (kernel_ns if kinds[index] is Command.LAUNCH else 1000)
        times = {"wait_ns": wait_ns + waits.get(index, 0), "idle_ns": wait_ns // 2}
        return replace(row, work=replace(row.work, run_ns=run_ns, startup_ns=0, **times))

    rows = tuple(map(fixed, range(len(data.rows)), data.rows))
    wall_ns = 2 * (sum(totals) + sum(waits.values()))
    return Profile(replace(data, rows=rows, lines=(), wall_ns=wall_ns, process_ns=wall_ns))
