"""Tables with a row for each expression: long ops, call overhead and memory."""

from collections.abc import Callable

from ndprof.reports.dashboard.page import Page
from ndprof.reports.figures import OVERHEAD_HEADERS, overhead_figures
from ndprof.summaries.groups import Site
from ndprof.summaries.overhead import site_overheads
from ndprof.text.wording import byte_size, duration, percent


def write_long_ops(page: Page) -> None:
    threshold_ns = page.options.long_op_us * 1000
    long_ops = page.analysis.long_ops(threshold_ns)
    rows = [
        (
            f"{long.calls:,}" if long.exact else f"~{long.calls:,}",
            duration(long.max_ns),
            f"{long.op}  {page.site(long.site)}",
        )
        for long in page.top(f"Long ops (over {duration(threshold_ns)})", long_ops)
    ]
    page.table(("calls", "longest", "op and expression"), rows)


def write_overhead(page: Page) -> None:
    sites = site_overheads(page.analysis, page.limit())
    title = "Fixed overhead against work"
    if not sites:
        page.nothing(title)
        return
    page.heading(title, "where fixed is the larger, make fewer calls")
    groups = {group.key: group for group in page.analysis.by_site}
    rows = []
    for site in sites:
        figures = overhead_figures(site, groups[site.frame].sampled)
        rows.append((*(figure.text for figure in figures), page.site(site.frame, site.op)))
    page.table((*OVERHEAD_HEADERS, "expression"), rows)


def _largest(page: Page, size: Callable[[Site], int]) -> list[Site]:
    sized = [(size(site), site) for site in page.analysis.by_site]
    return [site for amount, site in sorted(sized, key=lambda pair: -pair[0]) if amount]


def write_memory(page: Page) -> None:
    analysis = page.analysis
    allocated, peak = analysis.allocated_bytes, analysis.peak_bytes
    makers = _largest(page, lambda site: site.allocated_bytes)
    page.table(
        ("bytes", "share", "calls", "expression"),
        [
            (
                byte_size(site.allocated_bytes),
                percent(site.allocated_bytes, allocated),
                f"{site.count:,}",
                page.site(site.key),
            )
            for site in page.top("Memory allocated", makers, byte_size(allocated))
        ],
    )
    holders = _largest(page, lambda site: site.held_bytes)
    page.table(
        ("bytes", "share", "made by"),
        [
            (byte_size(site.held_bytes), percent(site.held_bytes, peak), page.site(site.key))
            for site in page.top("Memory held at the peak", holders, byte_size(peak), overview=3)
        ],
    )
