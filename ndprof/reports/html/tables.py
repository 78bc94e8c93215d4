"""Tables that sort by any column."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from ndprof.model.stacks import Frame
from ndprof.reports import line_words
from ndprof.reports.figures import (
    ABSENT,
    SECTION_HEADERS,
    TIME_HEADERS,
    Figure,
    section_figures,
    share_of_run,
    time_figures,
)
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.groups import Group, Site
from ndprof.summaries.lines import LibraryCalls, Line
from ndprof.text.sources import Sources
from ndprof.text.terminal import clip
from ndprof.text.wording import byte_size, duration

Item = TypeVar("Item")

_MOST_ROWS = 100
_MOST_BY_COLUMN = 25
_OF_THE_RUN = "of the run"
_LONGEST_EXPRESSION = 70


class TableRow(NamedTuple):
    name: str
    figures: Sequence[Figure]
    #: Shown below the name.
    place: str = ""


class Table(NamedTuple):
    title: str
    #: That of the names, and then one for each figure.
    headers: Sequence[str]
    rows: list[TableRow]
    #: The header of the column that has bars, or "" for none.
    ranked_by: str
    note: str
    detail: str = ""


def table_of(
    title: str,
    headers: Sequence[str],
    items: Sequence[Item],
    row: Callable[[Item], TableRow],
    ranked_by: str = "total",
    values: Callable[[Item], Sequence[float]] | None = None,
) -> Table:
    """Return the first items, and those that a sort by any column would put on top.

    `values` gives what the columns sort by, where making a row of every item would be slow.
    """
    kept = set(range(min(len(items), _MOST_ROWS)))
    if len(items) > _MOST_ROWS:
        values = values or (lambda item: [figure.value for figure in row(item).figures])
        for column in zip(*map(values, items), strict=True):
            order = sorted(range(len(items)), key=column.__getitem__, reverse=True)
            kept.update(order[:_MOST_BY_COLUMN])
            kept.update(index for index in order[-_MOST_BY_COLUMN:] if column[index] < 0)
    note = (
        f"Showing {len(kept):,} of {len(items):,} rows: the top {_MOST_ROWS}, "
        f"and the top {_MOST_BY_COLUMN} by each column."
    )
    rows = [row(items[index]) for index in sorted(kept)]
    return Table(title, headers, rows, ranked_by, note if len(kept) < len(items) else "")


def site_row(sources: Sources, frame: Frame | None, op: str, figures: Sequence[Figure]) -> TableRow:
    """Return a row that is named by its expression, or by its op where there is no source."""
    location = sources.location(frame, short=True)
    name = clip(sources.expression(frame), _LONGEST_EXPRESSION) or op or location
    return TableRow(name, figures, f"{op} · {location}" if op else location)


def totals_tables(analysis: Analysis) -> list[Table]:
    def timed(group: Group[str]) -> TableRow:
        figures = time_figures(group, analysis.op_ns)
        return TableRow(group.key, (*figures, _allocated(group), _of_run(analysis, group)))

    def expression(site: Site) -> TableRow:
        figures = (
            Figure(f"{site.count:,}", site.count),
            Figure(duration(site.total_ns, site.sampled), site.total_ns),
            _of_run(analysis, site),
            _allocated(site),
            Figure(byte_size(site.held_bytes), site.held_bytes),
        )
        return site_row(analysis.sources, site.key, analysis.op_name(site.costliest), figures)

    def site_values(site: Site) -> tuple[float, ...]:
        wall_ns = analysis.account.clock.of_rows(site.rows)
        return site.count, wall_ns, site.allocated_bytes, site.held_bytes

    def section(name: str) -> TableRow:
        return TableRow(name, section_figures(analysis.sections[name]))

    op_headers = (*_with_base(TIME_HEADERS, "of op time"), "allocated", _OF_THE_RUN)
    site_headers = ("expression", "count", "total", _OF_THE_RUN, "allocated", "held at peak")
    tables = [
        _lines_table(analysis),
        _library_table(analysis),
        table_of("Ops", ("op", *op_headers), analysis.by_op, timed),
        table_of("Classes", ("class", *op_headers), analysis.by_class, timed),
        table_of("Sections", ("section", *SECTION_HEADERS), list(analysis.sections), section),
        table_of("Expressions", site_headers, analysis.by_site, expression, values=site_values),
    ]
    return [table for table in tables if table.rows]


def _lines_table(analysis: Analysis) -> Table:
    def row(line: Line) -> TableRow:
        return site_row(analysis.sources, line.frame, "", line_words.line_figures(analysis, line))

    def without_a_line(name: str, ns: float, share: Figure) -> TableRow:
        blanks = [ABSENT] * (len(line_words.LINE_HEADERS) - 2)
        return TableRow(name, (Figure(duration(ns, True), ns), share, *blanks))

    account = analysis.account
    headers = ("line", *_with_base(line_words.LINE_HEADERS, _OF_THE_RUN))
    table = table_of("Your lines", headers, account.lines, row, "time")
    if outside_ns := account.outside.total:
        share = Figure(share_of_run(analysis, outside_ns), outside_ns)
        table.rows.append(without_a_line("(outside your files)", outside_ns, share))
    if import_ns := account.clock.import_ns:
        table.rows.append(without_a_line("(imports, not part of the run)", import_ns, ABSENT))
    return table._replace(detail="ops, library, Python and waiting are shares of the line")


def _library_table(analysis: Analysis) -> Table:
    def row(calls: LibraryCalls) -> TableRow:
        operands = line_words.library_operands(calls.forms[0])
        return TableRow(calls.name, line_words.library_figures(analysis, calls), operands)

    called = sorted(analysis.account.library_calls, key=analysis.account.wall_ns, reverse=True)
    headers = ("function", *_with_base(line_words.LIBRARY_HEADERS, _OF_THE_RUN))
    return table_of("Library calls", headers, called, row, "time")


def _with_base(headers: Sequence[str], base: str) -> list[str]:
    """Name what a column of shares is a share of."""
    return [base if header == "share" else header for header in headers]


def _of_run(analysis: Analysis, group: Group[object]) -> Figure:
    wall_ns = analysis.account.clock.of_rows(group.rows)
    return Figure(share_of_run(analysis, wall_ns), wall_ns)


def _allocated(group: Group[object]) -> Figure:
    return Figure(byte_size(group.allocated_bytes), group.allocated_bytes)
