"""The figures and phrases that the text diff and the page both show."""

from collections.abc import Callable

from ndprof.model.stacks import Frame
from ndprof.reports.figures import Figure
from ndprof.summaries.diff import Change, Changes, Diff, FindingChange, LineChange, SiteChange
from ndprof.text.sources import Sources
from ndprof.text.wording import byte_size, cause_title, duration, percent

DIFF_NOTE = (
    "Counts of ops and bytes are exact; times vary from run to run, and ~ marks an estimate."
)

TOTAL_HEADERS = ("before", "after", "change")
LOSS_HEADERS = ("lost before", "after", "change")
CHANGE_HEADERS = ("time before", "after", "change", "calls", "allocated")
_SAMPLED = (True, True)


def total_figures(diff: Diff) -> dict[str, list[Figure]]:
    """Return each total before and after, its change, and that as a share of what it was."""
    total = diff.total
    rows = {
        "wall time": (_times(diff.wall_ns), diff.wall_ns),
        **_whole_run_rows(diff),
        "in array ops": (_times(total.time_ns, total.sampled), total.time_ns),
        "ops": (_amounts(total.calls, _count), total.calls),
        "allocated": (_amounts(total.allocated_bytes, byte_size), total.allocated_bytes),
        "held at the peak": (_amounts(diff.peak_bytes, byte_size), diff.peak_bytes),
    }
    return {name: [*figures, _share(change)] for name, (figures, change) in rows.items()}


def _whole_run_rows(diff: Diff) -> dict[str, tuple[list[Figure], Change]]:
    if not diff.lines:
        return {}
    return {
        "imports": (_times(diff.import_ns, _SAMPLED), diff.import_ns),
        "the run, without imports": (_times(diff.run_ns), diff.run_ns),
        "page faults": (_amounts(diff.page_faults, _count), diff.page_faults),
    }


def line_figures(change: LineChange) -> list[Figure]:
    return _times(change.time_ns, _SAMPLED)


def line_subject(diff: Diff, change: LineChange) -> tuple[str, Sources, Frame | None]:
    """Return whether the line is new or gone, and where it is now or else where it was."""
    if change.after is None:
        return "(gone)", diff.before.sources, change.before
    return "" if change.before else "(new)", diff.after.sources, change.after


def penalty_figures(diff: Diff) -> dict[str, list[Figure]]:
    """Return the counts that have changed, by the title of their cause."""
    return {
        cause_title(cause): _amounts(change, _count)
        for cause, change in diff.penalties.items()
        if change.delta
    }


def loss_figures(change: FindingChange) -> list[Figure]:
    return _times(change.lost_ns, change.estimated)


def change_figures(changes: Changes) -> list[Figure]:
    times = _times(changes.time_ns, changes.sampled)
    return [*times, _signed(changes.calls, _count), _signed(changes.allocated_bytes, byte_size)]


def finding_subject(diff: Diff, change: FindingChange) -> tuple[str, Sources, Frame | None]:
    """Return the finding's title, and where it is now or else where it was."""
    finding = change.after or change.before
    title = ("WRONG RESULT: " if change.wrong_result else "") + cause_title(change.cause)
    frame = finding.stack[-1] if finding and finding.stack else None
    return title, (diff.after if change.after else diff.before).sources, frame


def site_subject(diff: Diff, change: SiteChange) -> tuple[str, Sources, Frame | None]:
    """Return the op, marked if it is new or gone, and where it is now or else where it was."""
    calls = change.changes.calls
    if not calls.after:
        return f"{change.op} (gone)", diff.before.sources, change.before
    return change.op if calls.before else f"{change.op} (new)", diff.after.sources, change.after


def earlier_expression(diff: Diff, change: SiteChange) -> str:
    """Return how a site used to read, or "" unless it was edited."""
    was = diff.before.sources.expression(change.before)
    is_in_both = all(change.changes.calls)
    return (
        was if is_in_both and diff.after.sources.expression(change.after) not in ("", was) else ""
    )


def _times(change: Change, estimated: tuple[bool, bool] = (False, False)) -> list[Figure]:
    return [*map(Figure, map(duration, change, estimated), change), _signed(change, duration)]


def _amounts(change: Change, worded: Callable[[int], str]) -> list[Figure]:
    return [*map(Figure, map(worded, change), change), _signed(change, worded)]


def _signed(change: Change, worded: Callable[[int], str]) -> Figure:
    delta = change.delta
    return Figure("+-"[delta < 0] + worded(abs(delta)) if delta else "same", delta)


def _share(change: Change) -> Figure:
    if not (change.before and change.delta):
        return Figure("", 0)
    share = percent(abs(change.delta), change.before)
    text = share if share.startswith("<") else _signed(change, lambda _: share).text
    return Figure(text, change.delta / change.before)


def _count(count: int) -> str:
    return f"{count:,}"
