"""The HTML report: one file that works offline."""

from ndprof.reports.html.comparison import diff_page
from ndprof.reports.html.fixes import fix_page
from ndprof.reports.html.report import notebook_view, report_page

__all__ = ["diff_page", "fix_page", "notebook_view", "report_page"]
