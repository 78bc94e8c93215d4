"""Tables of totals: sections, classes, ops, pairs and chains."""

from collections.abc import Sequence

from ndprof.aggregators.counts import Counts
from ndprof.ops.table import OpClass
from ndprof.reports.dashboard.page import Page
from ndprof.reports.figures import SECTION_HEADERS, TIME_HEADERS, section_figures, time_figures
from ndprof.summaries.groups import Group
from ndprof.text.wording import percent

_OVERVIEW_OPS = 10
_OVERVIEW_SECTIONS = 20
_OVERVIEW_PAIRS = 3


def write_sections(page: Page) -> None:
    sections = list(page.analysis.sections.items())
    rows = [
        (*(figure.text for figure in section_figures(section)), name)
        for name, section in page.top("Sections", sections, overview=_OVERVIEW_SECTIONS)
    ]
    page.table((*SECTION_HEADERS, "section"), rows)


def write_classes(page: Page) -> None:
    _write_times(page, "class", page.analysis.by_class, len(OpClass))


def write_ops(page: Page) -> None:
    _write_times(page, "op", page.analysis.by_op, _OVERVIEW_OPS)


def _write_times(page: Page, noun: str, groups: Sequence[Group[str]], overview: int) -> None:
    rows = [
        (*(figure.text for figure in time_figures(group, page.analysis.op_ns)), group.key)
        for group in page.top(f"Counts and time by {noun}", groups, overview=overview)
    ]
    page.table((*TIME_HEADERS, noun), rows)


def write_pairs(page: Page) -> None:
    _write_pairs(page, "Class pairs", page.analysis.class_pairs)
    _write_pairs(page, "Op pairs", page.analysis.op_pairs)


def write_chains(page: Page) -> None:
    _write_pairs(page, "In-place chains by class", page.analysis.inplace_class_chains)
    _write_pairs(page, "In-place chains by op", page.analysis.inplace_chains)
    _write_pairs(page, "Inverted chains", page.analysis.inverted_chains)


def _write_pairs(page: Page, title: str, pairs: Counts[tuple[str, str]]) -> None:
    total = pairs.total()
    rows = [
        (f"{count:,}", percent(count, total), " -> ".join(pair))
        for pair, count in page.top(title, list(pairs.items()), overview=_OVERVIEW_PAIRS)
    ]
    page.table(("count", "share", "previous -> next"), rows)
