"""The text dashboard."""

from __future__ import annotations

from ndprof.reports.dashboard.options import DashboardOptions

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import TextIO

    from ndprof.summaries.analysis import Analysis

__all__ = ["DashboardOptions", "write_dashboard"]


def write_dashboard(
    analysis: Analysis, file: TextIO, options: DashboardOptions | None = None
) -> None:
    """Write the parts that `options` selects, in one piece."""
    # Command lines import this package for the options alone.
    from ndprof.reports.dashboard.page import Page
    from ndprof.reports.dashboard.parts import write_parts

    page = Page(analysis, file, options or DashboardOptions())
    write_parts(page)
    file.write(page.text())
    file.flush()
