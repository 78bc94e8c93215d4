"""The figures and phrases that the dashboard and the page both show."""

from collections.abc import Iterable
from typing import NamedTuple

from ndprof.model.data import ProfileData
from ndprof.model.rows import Detail
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.groups import Group, Site
from ndprof.summaries.overhead import SiteOverhead
from ndprof.summaries.sections import SectionSummary
from ndprof.text.wording import byte_size, counted, describe_operands, duration, percent

ESTIMATE_NOTE = "~ marks an estimate."
SAMPLING_NOTE = "Short, frequent ops are counted exactly and timed by sample."

TIME_HEADERS = ("count", "total", "share", "min", "median", "max")
SECTION_HEADERS = ("calls", "ops", "total", "self", "first", "steady", "allocated", "peak")
OVERHEAD_HEADERS = ("calls", "fixed", "work", "first", "shapes")


class Figure(NamedTuple):
    text: str
    #: What a column of them sorts by.
    value: float


ABSENT = Figure("-", 0)


def time_figures(group: Group[str], op_ns: int) -> list[Figure]:
    timing = group.timing
    return [
        _count(timing.count),
        _time(timing.total_ns, timing.sampled),
        Figure(percent(timing.total_ns, op_ns), timing.total_ns),
        *map(_time, (timing.min_ns, timing.median_ns, timing.max_ns)),
    ]


def section_figures(section: SectionSummary) -> list[Figure]:
    times = (section.total_seconds, section.self_seconds)
    return [
        *map(_count, (section.calls, section.ops)),
        *(_time(seconds * 1e9) for seconds in times),
        _time(section.first_seconds * 1e9) if section.first_seconds else ABSENT,
        ABSENT if section.steady_seconds is None else _time(section.steady_seconds * 1e9),
        *(Figure(byte_size(size), size) for size in (section.allocated_bytes, section.peak_bytes)),
    ]


def overhead_figures(site: SiteOverhead, sampled: bool) -> list[Figure]:
    """`sampled` says whether the site's total time is itself an estimate."""
    estimated = sampled or not site.measured
    return [
        _count(site.calls),
        _time(site.fixed_ns, estimated),
        _time(site.work_ns, estimated) if site.work_ns else ABSENT,
        _time(site.first_ns) if site.first_ns else ABSENT,
        Figure(f"{site.signatures:,}" + ("+" if site.more_signatures else ""), site.signatures),
    ]


def wall_time(data: ProfileData) -> str:
    """Return `1.20 s wall time`, with the time of all processes if there were several."""
    wall = f"{duration(data.wall_ns)} wall time"
    if data.processes > 1:
        wall += f" ({duration(data.process_ns)} over {data.processes:,} processes)"
    return wall


def share_of_run(analysis: Analysis, wall_ns: float) -> str:
    """Return `83%`. An estimate can exceed the run that it is a part of."""
    return percent(min(wall_ns, analysis.run_ns), analysis.run_ns)


def share_in_ops(analysis: Analysis, rows: Iterable[int] | None = None) -> str:
    """Return the share of the run's wall time that all ops take, or those of `rows`."""
    chosen = analysis.context.ops if rows is None else rows
    return share_of_run(analysis, analysis.account.clock.of_rows(chosen))


def site_calls(analysis: Analysis, site: Site) -> str:
    """Return `add, 200 calls in 3 shapes: ...`, with the operands of the costliest."""
    rows, costliest = analysis.data.rows, site.costliest
    call = analysis.context.call(costliest)
    others = len({analysis.op_name(index) for index in site.rows}) - 1
    text = call.op.name + (f" and {counted(others, 'other op')}" if others else "")
    text += f", {counted(site.count, 'call')}"
    if (signatures := site.signatures) > 1 + others:
        is_exact = all(rows[index].detail is Detail.EXACT for index in site.rows)
        text += f" in {signatures:,}{'' if is_exact else '+'} shapes"
    operands = describe_operands(call, rows[costliest].detail)
    return f"{text}: {operands}" if operands else text


def _count(count: int) -> Figure:
    return Figure(f"{count:,}", count)


def _time(ns: float, estimated: bool = False) -> Figure:
    return Figure(duration(ns, estimated), ns)
