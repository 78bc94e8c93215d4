"""The expressions that Source marks: those that make ops, and the user's calls of libraries."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ndprof.model.lines import LibraryCall
from ndprof.model.stacks import Frame
from ndprof.model.wall import user_stacks
from ndprof.reports import line_words
from ndprof.reports.figures import share_of_run, site_calls
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.groups import Site, group_rows
from ndprof.summaries.lines import by_name
from ndprof.text.wording import byte_size, counted, duration


class Spot(NamedTuple):
    frame: Frame
    wall_ns: float
    estimated: bool
    #: The ops that it made, or for a call those that the library made.
    ops: Site | None
    is_call: bool = False
    calls: Sequence[LibraryCall] = ()


def find_spots(analysis: Analysis) -> list[Spot]:
    """Return them the costliest first, without what libraries do as they are imported."""
    clock, rows = analysis.account.clock, analysis.data.rows
    sites = [
        (site.key, site)
        for site in analysis.by_site
        if site.key and not all(clock.is_library_import(rows[row].stack) for row in site.rows)
    ]
    spots = [Spot(frame, clock.of_rows(site.rows), site.sampled, site) for frame, site in sites]
    in_libraries = [row for frame, site in sites if frame.library for row in site.rows]
    spots += _calls(analysis, [row for row in in_libraries if clock.row_times[row]])
    return sorted(spots, key=lambda spot: -spot.wall_ns)


def _calls(analysis: Analysis, rows_in_libraries: Sequence[int]) -> Iterator[Spot]:
    data, account = analysis.data, analysis.account
    callers = user_stacks(data)
    groups = group_rows(
        analysis.context,
        rows_in_libraries,
        lambda row: account.frame_of(callers[data.rows[row].stack]),
    )
    inside = {group.key: group for group in groups}
    called = defaultdict(list)
    for call in data.library_calls:
        called[account.frame_of(call.stack)].append(call)
    for frame in filter(None, called | inside):
        ops, calls = inside.get(frame), called.get(frame, [])
        ops_ns = account.clock.of_rows(ops.rows) if ops else 0
        wall_ns = account.split_of(calls).total if calls else ops_ns
        yield Spot(frame, wall_ns, True, ops, is_call=True, calls=calls)


def spot_tip(analysis: Analysis, spot: Spot) -> tuple[str, ...]:
    time, ops = duration(spot.wall_ns, spot.estimated), spot.ops
    lines = [f"{time}, {share_of_run(analysis, spot.wall_ns)} of the run"]
    lines += (
        f"{line_words.library_call(calls)}, calls: {line_words.call_count(calls)}"
        for calls in by_name(spot.calls)
    )
    if ops:
        inside = f"{counted(ops.count, 'op')} inside this call"
        lines.append(inside if spot.is_call else site_calls(analysis, ops))
        lines.append(f"{byte_size(ops.allocated_bytes)} allocated")
    return tuple(lines)
