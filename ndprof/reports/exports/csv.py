"""One table of sites, ops or sections, for a spreadsheet or a data frame."""

import csv
import io

from ndprof.reports import records
from ndprof.reports.exports import ExportOptions
from ndprof.summaries.analysis import Analysis
from ndprof.text.terminal import printable


def export(analysis: Analysis, options: ExportOptions) -> bytes:
    table: records.Table = getattr(records, options.table)(analysis)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(table.columns)
    writer.writerows(
        [_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in table.rows
    )
    return text.getvalue().encode()


def _inert(text: str) -> str:
    """Keep a spreadsheet from running text, such as the expression `-x`, as a formula."""
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
