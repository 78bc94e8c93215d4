"""What ran on OpenCL devices: build time against run time, transfers and waits."""

from typing import NamedTuple

from ndprof.graph.kernels import Kernel, kernels
from ndprof.reports import device_figures
from ndprof.reports.device_figures import DeviceRow
from ndprof.reports.html.plots import Plot, Point, log_plot
from ndprof.reports.html.scales import cut_note
from ndprof.reports.html.tables import Table, TableRow, site_row, table_of
from ndprof.summaries.analysis import Analysis
from ndprof.text.wording import counted, duration

_MOST_KERNELS = 60


class Device(NamedTuple):
    names: str
    headline: str
    plot: Plot
    tables: list[Table]
    notes: list[str]


def device_view(analysis: Analysis) -> Device | None:
    """Return None for a profile with no OpenCL work."""
    if not (headline := device_figures.headline(analysis)):
        return None

    def row(given: DeviceRow) -> TableRow:
        return site_row(analysis.sources, given.frame, given.label, given.figures)

    def labelled_row(given: DeviceRow) -> TableRow:
        place = analysis.sources.location(given.frame, short=True)
        return TableRow(given.label, given.figures, place)

    tables = []
    for title, detail, (*figures, subject), rows, by_label in device_figures.tables(analysis):
        make_row = labelled_row if by_label else row
        table = table_of(title, (subject, *figures), rows, make_row, ranked_by="")
        tables.append(table._replace(detail=detail))

    everything = kernels(analysis.commands)
    points = sorted(filter(None, map(_point, everything)), key=lambda dot: -dot.x_ns - dot.y_ns)
    notes = [cut_note(_MOST_KERNELS, len(points), "kernels in the plot")]
    if unknown := len(everything) - len(points):
        notes.append(f"Not plotted, as a time is unknown: {counted(unknown, 'kernel')}.")
    notes += device_figures.remarks(analysis)
    names = ", ".join(analysis.device.devices)
    return Device(names, headline, log_plot(points[:_MOST_KERNELS]), tables, notes)


def _point(kernel: Kernel) -> Point | None:
    if kernel.build_ns is None or kernel.run_ns is None:
        return None
    launches, shared = kernel.launches, kernel.sharers > 1
    partly_timed = launches.timed < launches.commands
    ran = f"{'over ' * partly_timed}{duration(kernel.run_ns)}"
    tip = (
        kernel.label,
        f"built in {duration(kernel.build_ns, shared)}",
        f"ran for {ran} in {counted(launches.commands, 'launch', 'launches')}",
    )
    return Point(kernel.run_ns, kernel.build_ns, tip, shared or partly_timed)
