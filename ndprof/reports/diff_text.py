"""A comparison of two profiles as text, laid out like the dashboard."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TextIO

from ndprof.model.stacks import Frame
from ndprof.reports import diff_figures
from ndprof.reports.dashboard.options import DashboardOptions
from ndprof.reports.dashboard.page import Page, Style
from ndprof.reports.diff_figures import CHANGE_HEADERS, LOSS_HEADERS, TOTAL_HEADERS, change_figures
from ndprof.reports.figures import Figure
from ndprof.summaries.diff import Changes, Diff, FindingChange, SiteChange
from ndprof.text.sources import Sources

_ROWS = 10


def write_diff(diff: Diff, file: TextIO, options: DashboardOptions | None = None) -> None:
    page = Page(diff.after, file, options or DashboardOptions())
    page.heading("ndprof diff")
    page.table((*TOTAL_HEADERS, "", ""), _rows(diff_figures.total_figures(diff)))
    for note in diff.notes:
        page.paragraph(note, "Note: ")
    findings = page.top("Findings", diff.findings, overview=_ROWS)
    page.table((*LOSS_HEADERS, ""), [_finding_row(diff, change) for change in findings])
    penalties = _rows(diff_figures.penalty_figures(diff))
    shown = page.top("Changed counts of penalties", penalties, overview=_ROWS)
    page.table((*TOTAL_HEADERS, "cause"), shown)
    if diff.lines:
        _write_whole_run(page, diff)
    sites = page.top("Expressions by change in time", diff.sites, overview=_ROWS)
    page.table((*CHANGE_HEADERS, "op"), [_site_row(diff, change) for change in sites])
    _write_named(page, "op", diff.ops)
    if diff.sections:
        _write_named(page, "section", diff.sections)
    page.add("")
    page.paragraph(diff_figures.DIFF_NOTE, style=Style.DIM)
    file.write(page.text())
    file.flush()


def _write_whole_run(page: Page, diff: Diff) -> None:
    rows = [
        _row(diff_figures.line_figures(change), _subject(*diff_figures.line_subject(diff, change)))
        for change in page.top("Your lines by change in time", diff.lines, overview=_ROWS)
    ]
    page.table((*CHANGE_HEADERS[:3], "line"), rows)
    if called := diff.library_calls:
        names = page.top("Library calls by change in time", list(called), overview=_ROWS)
        rows = [_row(change_figures(called[name])[:-1], name) for name in names]
        page.table((*CHANGE_HEADERS[:-1], "function"), rows)


def _write_named(page: Page, noun: str, changes: Mapping[str, Changes]) -> None:
    names = page.top(f"{noun.title()}s by change in time", list(changes), overview=_ROWS)
    page.table((*CHANGE_HEADERS, noun), [_row(change_figures(changes[n]), n) for n in names])


def _finding_row(diff: Diff, change: FindingChange) -> Sequence[str]:
    subject = _subject(*diff_figures.finding_subject(diff, change))
    return _row(diff_figures.loss_figures(change), f"{change.status:7}  {subject}")


def _site_row(diff: Diff, change: SiteChange) -> Sequence[str]:
    subject = _subject(*diff_figures.site_subject(diff, change))
    was = diff_figures.earlier_expression(diff, change)
    return _row(change_figures(change.changes), f"{subject}  (was {was})" if was else subject)


def _subject(name: str, sources: Sources, frame: Frame | None) -> str:
    return f"{name}  {sources.location(frame, short=True)}  {sources.expression(frame)}".strip()


def _rows(named: Mapping[str, Iterable[Figure]]) -> list[Sequence[str]]:
    return [_row(figures, name) for name, figures in named.items()]


def _row(figures: Iterable[Figure], text: str) -> Sequence[str]:
    return *(figure.text for figure in figures), text
