"""Tables that sort by any column."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from ndprof.model.stacks import Frame
from ndprof.reports.figures import (
    SECTION_HEADERS,
    TIME_HEADERS,
    Figure,
    section_figures,
    time_figures,
)
from ndprof.reports.html.scales import cut_note
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.groups import Group, Site
from ndprof.text.sources import Sources
from ndprof.text.terminal import clip
from ndprof.text.wording import byte_size, duration, percent

Item = TypeVar("Item")

_MOST_ROWS = 100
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
) -> Table:
    rows = [row(item) for item in items[:_MOST_ROWS]]
    return Table(title, headers, rows, ranked_by, cut_note(len(rows), len(items), "rows"))


def site_row(sources: Sources, frame: Frame | None, op: str, figures: Sequence[Figure]) -> TableRow:
    """Return a row that is named by its expression, or by its op where there is no source."""
    name = clip(sources.expression(frame), _LONGEST_EXPRESSION) or op
    return TableRow(name, figures, f"{op} · {sources.location(frame, short=True)}")


def totals_tables(analysis: Analysis) -> list[Table]:
    def timed(group: Group[str]) -> TableRow:
        return TableRow(group.key, (*time_figures(group, analysis.op_ns), _allocated(group)))

    def expression(site: Site) -> TableRow:
        figures = (
            Figure(f"{site.count:,}", site.count),
            Figure(duration(site.total_ns, site.sampled), site.total_ns),
            Figure(percent(site.total_ns, analysis.run_ns), site.total_ns),
            _allocated(site),
            Figure(byte_size(site.held_bytes), site.held_bytes),
        )
        return site_row(analysis.sources, site.key, analysis.op_name(site.costliest), figures)

    def section(name: str) -> TableRow:
        return TableRow(name, section_figures(analysis.sections[name]))

    site_headers = ("expression", "count", "total", "of the run", "allocated", "held at peak")
    tables = [
        table_of("Ops", ("op", *TIME_HEADERS, "allocated"), analysis.by_op, timed),
        table_of("Classes", ("class", *TIME_HEADERS, "allocated"), analysis.by_class, timed),
        table_of("Sections", ("section", *SECTION_HEADERS), list(analysis.sections), section),
        table_of("Expressions", site_headers, analysis.by_site, expression),
    ]
    return [table for table in tables if table.rows]


def _allocated(group: Group[object]) -> Figure:
    return Figure(byte_size(group.allocated_bytes), group.allocated_bytes)
