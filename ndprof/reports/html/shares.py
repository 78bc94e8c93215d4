"""Where the run's time went, as bars whose whole is the run."""

from collections.abc import Iterable
from typing import NamedTuple

from ndprof.reports.figures import share_of_run
from ndprof.reports.html.scales import fraction
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.lines import add_splits
from ndprof.text.wording import duration

#: The styles of the costliest ops and library calls, which are named.
_OP_STYLES = ("heat5", "heat4", "heat3")
_CALL_STYLES = ("call3", "call2")
#: A call below this share of the run counts among the others.
_LEAST_NAMED = 0.01

#: A name, a style, the wall time, and whether that is an estimate.
_Part = tuple[str, str, float, bool]


class Share(NamedTuple):
    name: str
    style: str
    width: float
    percent: str
    time: str


def time_bars(analysis: Analysis) -> dict[str, list[Share]]:
    """Return the bars by title. The ops of the second include those inside library calls."""
    bars = {
        "Share of the run, sampled": _whole_run(analysis) if analysis.data.lines else [],
        "Share of the run by op, in libraries too": _ops(analysis) if analysis.total_ops else [],
    }
    return {title: _shares(analysis, parts) for title, parts in bars.items() if parts}


def _shares(analysis: Analysis, parts: Iterable[_Part]) -> list[Share]:
    return [
        Share(name, style, width, share_of_run(analysis, ns), duration(ns, estimated))
        for name, style, ns, estimated in parts
        if (width := fraction(ns, analysis.run_ns))
    ]


def _whole_run(analysis: Analysis) -> list[_Part]:
    account, total = analysis.account, analysis.account.total
    calls = sorted(account.library_calls, key=account.wall_ns, reverse=True)
    named = [
        (each.name, style, account.split_of(each.forms))
        for each, style in zip(calls, _CALL_STYLES, strict=False)
        if account.wall_ns(each) >= _LEAST_NAMED * analysis.run_ns
    ]
    in_named = add_splits(split for _, _, split in named)
    others = "other library calls" if named else "library calls"
    # A sample also counts what an op's own timer leaves out, such as its wait for a device.
    ops_ns = min(total.ops, account.clock.of_rows(analysis.context.ops))
    parts = [
        ("your array ops", "heat5", ops_ns),
        ("around your ops", "heat2", total.ops - ops_ns),
        *((name, style, split.total) for name, style, split in named),
        (others, "call1", total.library - in_named.library),
        ("the interpreter", "interpreter", total.interpreter),
        ("waiting", "outside", total.waiting - in_named.waiting),
        ("not sampled", "heat0", analysis.run_ns - total.total),
    ]
    return [(*part, True) for part in parts]


def _ops(analysis: Analysis) -> list[_Part]:
    clock = analysis.account.clock
    ops = [(group.key, clock.of_rows(group.rows), group.sampled) for group in analysis.by_op]
    ops.sort(key=lambda op: -op[1])
    others = ops[len(_OP_STYLES) :]
    return [
        *(
            (name, style, ns, sampled)
            for (name, ns, sampled), style in zip(ops, _OP_STYLES, strict=False)
        ),
        ("other ops", "heat2", sum(op[1] for op in others), any(op[2] for op in others)),
        ("not in ops", "outside", analysis.run_ns - sum(op[1] for op in ops), analysis.sampled),
    ]
