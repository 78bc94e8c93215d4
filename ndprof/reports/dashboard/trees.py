"""The call tree, the tree of each penalty, and the BLAS tree."""

from ndprof.model.findings import PenaltyCause
from ndprof.reports.dashboard.page import INDENT, Page
from ndprof.summaries.trees import CallSiteTree
from ndprof.text.wording import cause_title

#: These have a tree in every dashboard, if only to say that it is empty.
_ALWAYS_SHOWN = (
    PenaltyCause.STRIDED,
    PenaltyCause.NON_CONTIGUOUS,
    PenaltyCause.MIXED_ORDER,
    PenaltyCause.AXIS_STRIDED,
    PenaltyCause.AXIS_NON_CONTIGUOUS,
    PenaltyCause.SCALAR_ACCESS,
)
_OVERVIEW_BRANCHES = 3


def write_call_tree(page: Page) -> None:
    _write_tree(page, "Call tree", page.analysis.call_tree, page.limit())


def write_penalties(page: Page) -> None:
    for cause in _ALWAYS_SHOWN:
        write_penalty(page, cause)
    if page.is_overview:  # the other causes matter where they cost, and findings show that
        return
    for cause in PenaltyCause:
        if cause not in _ALWAYS_SHOWN and page.analysis.penalty_tree(cause).events:
            write_penalty(page, cause)


def write_penalty(page: Page, cause: PenaltyCause) -> None:
    title = cause_title(cause)
    tree = page.analysis.penalty_tree(cause)
    _write_tree(page, title[0].upper() + title[1:], tree, page.limit(_OVERVIEW_BRANCHES))


def write_blas(page: Page) -> None:
    orders = page.top("GEMM orders", list(page.analysis.gemm_orders.items()), overview=8)
    page.table(("count", "A x B x result"), [(f"{count:,}", order) for order, count in orders])
    _write_tree(page, "BLAS call tree", page.analysis.blas_tree, page.limit(_OVERVIEW_BRANCHES))


def _write_tree(page: Page, title: str, tree: CallSiteTree, limit: int | None) -> None:
    if not tree.rows:
        page.nothing(title)
        return
    page.heading(title, tree.headline())
    lines = tree.lines(width=page.width - len(INDENT), limit=limit, fold=page.options.fold)
    page.add(*(INDENT + line for line in lines))
