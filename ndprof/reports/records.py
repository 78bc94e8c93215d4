"""The flat tables that the JSON report and the CSV export share."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ndprof.model.stacks import Frame
from ndprof.ops.classes import op_class
from ndprof.reports.line_words import library_operands
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.groups import Group
from ndprof.summaries.lines import Split
from ndprof.summaries.sections import SectionSummary
from ndprof.text.sources import Sources
from ndprof.text.wording import describe_operands

PLACE_COLUMNS = ("file", "line", "column", "function", "expression")
_FIGURE_COLUMNS = (
    "calls",
    "total_seconds",
    "min_seconds",
    "median_seconds",
    "max_seconds",
    "estimated",
    "allocated_bytes",
    "held_bytes",
)
Cells = tuple[object, ...]


class Table(NamedTuple):
    """The rows are made as they are read, the most time first."""

    columns: tuple[str, ...]
    rows: Iterator[Cells]


def place_cells(sources: Sources, frame: Frame | None) -> Cells:
    """Return a value for each of `PLACE_COLUMNS`, None where it is unknown."""
    if frame is None:
        return (None,) * len(PLACE_COLUMNS)
    expression = sources.expression(frame) or None
    return frame.filename, frame.lineno, sources.column(frame), frame.function, expression


def sites(analysis: Analysis) -> Table:
    """Each op at each expression, with the class and the operands of its costliest form."""
    data = analysis.data

    @functools.cache
    def form(call: int) -> Cells:
        return op_class(data.calls[call]).value, describe_operands(data.calls[call])

    def rows() -> Iterator[Cells]:
        for site in analysis.by_op_site:
            (frame, op), call = site.key, data.rows[site.costliest].call
            yield *place_cells(analysis.sources, frame), op, *form(call), *_figures(site)

    return Table((*PLACE_COLUMNS, "op", "class", "operands", *_FIGURE_COLUMNS), rows())


def lines(analysis: Analysis) -> Table:
    """Each of the user's lines. The parts of its time are wall time, without the profiler's."""
    parts = (f"{part}_seconds" for part in Split._fields)
    rows = (
        (
            *(line.frame.filename, line.frame.lineno, line.frame.function),
            analysis.sources.expression(line.frame) or None,
            *(line.seconds, *(part_ns / 1e9 for part_ns in line.split), line.page_faults),
        )
        for line in analysis.account.lines
    )
    return Table(("file", "line", "function", "source", "seconds", *parts, "page_faults"), rows)


def library_calls(analysis: Analysis) -> Table:
    """Each library function, with the place and the operands of its costliest form."""
    rows = (
        (
            *(calls.name, calls.calls, calls.exact, calls.seconds),
            library_operands(calls.forms[0]),
            *place_cells(analysis.sources, analysis.account.frame_of(calls.forms[0].stack)),
        )
        for calls in analysis.account.library_calls
    )
    return Table(("name", "calls", "exact", "seconds", "operands", *PLACE_COLUMNS), rows)


def ops(analysis: Analysis) -> Table:
    return _named_groups("op", analysis.by_op)


def classes(analysis: Analysis) -> Table:
    return _named_groups("class", analysis.by_class)


def sections(analysis: Analysis) -> Table:
    rows = ((name, *summary) for name, summary in analysis.sections.items())
    return Table(("section", *SectionSummary._fields), rows)


def _named_groups(column: str, groups: Iterable[Group[str]]) -> Table:
    return Table((column, *_FIGURE_COLUMNS), ((group.key, *_figures(group)) for group in groups))


def _figures(group: Group[object]) -> Cells:
    timing = group.timing
    times = timing.total_ns, timing.min_ns, round(timing.median_ns), timing.max_ns
    seconds = [time_ns / 1e9 for time_ns in times]
    return timing.count, *seconds, timing.sampled, group.allocated_bytes, group.held_bytes
