"""Fixed cost against useful work, as a plot and as a table."""

from typing import NamedTuple

from ndprof.reports.figures import OVERHEAD_HEADERS, overhead_figures
from ndprof.reports.html.plots import Plot, Point, log_plot
from ndprof.reports.html.tables import Table, TableRow, site_row
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.overhead import site_overheads

_MOST_SITES = 60


class Overhead(NamedTuple):
    plot: Plot
    table: Table


def overhead_view(analysis: Analysis) -> Overhead:
    sites = site_overheads(analysis, _MOST_SITES + 1)
    note = f"Showing the {_MOST_SITES} costliest sites." if len(sites) > _MOST_SITES else ""
    groups = {group.key: group for group in analysis.by_site}
    rows, points = [], []
    for site in sites[:_MOST_SITES]:
        figures = overhead_figures(site, groups[site.frame].sampled)
        rows.append(site_row(analysis.sources, site.frame, site.op, figures))
        points.append(Point(site.work_ns, site.fixed_ns, _tip(rows[-1]), not site.measured))
    return Overhead(log_plot(points), Table("Sites", ("site", *OVERHEAD_HEADERS), rows, "", note))


def _tip(row: TableRow) -> tuple[str, ...]:
    named = zip(OVERHEAD_HEADERS, row.figures, strict=True)
    return row.name, row.place, ", ".join(f"{name} {figure.text}" for name, figure in named)
