"""Which parts a dashboard has, and in which order."""

from collections.abc import Callable, Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.reports.dashboard import device, findings, lines, sites, summary, totals, trees
from ndprof.reports.dashboard.options import PARTS
from ndprof.reports.dashboard.page import Page
from ndprof.summaries.analysis import Analysis

_WRITERS: dict[str, Callable[[Page], None]] = {
    "summary": summary.write_summary,
    "lines": lines.write_lines,
    "findings": findings.write_findings,
    "remains": lines.write_remains,
    "library": lines.write_library_calls,
    "expressions": summary.write_expressions,
    "device": device.write_device,
    "sections": totals.write_sections,
    "classes": totals.write_classes,
    "ops": totals.write_ops,
    "pairs": totals.write_pairs,
    "chains": totals.write_chains,
    "long": sites.write_long_ops,
    "overhead": sites.write_overhead,
    "memory": sites.write_memory,
    "tree": trees.write_call_tree,
    "penalties": trees.write_penalties,
    "blas": trees.write_blas,
}


def _parts_without_ops(analysis: Analysis) -> Iterator[str]:
    yield "summary"
    if analysis.data.lines:
        yield from ("lines", "remains", "library")
    if analysis.findings():
        yield "findings"
    if analysis.sections:
        yield "sections"


def write_parts(page: Page) -> None:
    show = page.options.show
    everything = not show or "all" in show
    if everything and not page.analysis.total_ops:
        show, everything = tuple(_parts_without_ops(page.analysis)), False
    parts = [part for part in PARTS if everything or part in show]
    if "summary" not in parts:  # no figure is shown without what qualifies it
        summary.write_notes(page)
    for part in parts:
        _WRITERS[part](page)
    if "penalties" not in parts:
        for cause in PenaltyCause:
            if cause.value in show:
                trees.write_penalty(page, cause)
    if everything:
        summary.write_footer(page)
