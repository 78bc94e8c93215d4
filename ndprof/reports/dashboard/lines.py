"""The whole run: the user's costliest lines, their library calls, and what no finding explains."""

from ndprof.reports import line_words as words
from ndprof.reports.dashboard.page import INDENT, Page, Style
from ndprof.reports.figures import ABSENT, share_of_run
from ndprof.text.terminal import clip
from ndprof.text.wording import duration

#: The overview leaves out lines and calls below this share of the run.
_LEAST_IN_OVERVIEW = 0.01
_OVERVIEW_REMAINS = 3


def write_lines(page: Page) -> None:
    analysis, account = page.analysis, page.analysis.account
    least_ns = _least_ns(page)
    lines = [line for line in account.lines if line.split.total >= least_ns]
    if not (lines or account.clock.import_ns > least_ns):
        _write_absence(page, "Your lines")
        return
    shown = lines[: page.limit()]
    cut = (
        f"top {len(shown):,} of {len(account.lines):,}"
        if 0 < len(shown) < len(account.lines)
        else ""
    )
    page.heading("Your lines", cut)
    rows = [
        (
            *(figure.text for figure in words.line_figures(analysis, line)),
            page.site(line.frame),
        )
        for line in shown
    ]
    blank = [""] * (len(words.LINE_HEADERS) - 2)
    if (outside_ns := account.outside.total) > least_ns:
        share = share_of_run(analysis, outside_ns)
        rows.append((duration(outside_ns, True), share, *blank, "(outside your files)"))
    if account.clock.import_ns > least_ns:
        rows.append(
            (duration(account.clock.import_ns, True), "", *blank, "(imports, not part of the run)")
        )
    # The text of the lines needs the room of the columns that have nothing in them.
    columns = zip((*words.LINE_HEADERS, "line"), *rows, strict=True)
    header, *rows = zip(*(it for it in columns if set(it[1:]) - {"", ABSENT.text}), strict=True)
    page.table(header, rows)


def write_library_calls(page: Page) -> None:
    analysis, least_ns = page.analysis, _least_ns(page)
    account = analysis.account
    called = sorted(account.library_calls, key=account.wall_ns, reverse=True)
    called = [calls for calls in called if account.wall_ns(calls) >= least_ns]
    if not called:
        _write_absence(page, "Library calls")
        return
    rows = [
        (
            *(figure.text for figure in words.library_figures(analysis, calls)),
            words.library_call(calls),
        )
        for calls in page.top("Library calls", called)
    ]
    page.table((*words.LIBRARY_HEADERS, "function"), rows)


def write_remains(page: Page) -> None:
    analysis = page.analysis
    if not analysis.remains:
        _write_absence(page, "What remains")
        return
    detail = "large costs with no known fix"
    for line, ns in page.top("What remains", analysis.remains, detail, _OVERVIEW_REMAINS):
        lead = f"{INDENT}{duration(ns, True):>8} {share_of_run(analysis, ns):>5}  "
        page.add(lead + page.paint(clip(page.site(line.frame), page.width - len(lead)), Style.BOLD))
        page.paragraph(words.what_a_line_does(line), " " * len(lead))


def _least_ns(page: Page) -> float:
    return _LEAST_IN_OVERVIEW * page.analysis.run_ns if page.is_overview else 0


def _write_absence(page: Page, title: str) -> None:
    """An empty part takes no room on the first screen."""
    if not page.is_overview:
        page.nothing(title)
