"""The findings: what loses time, why, and the fix."""

from ndprof.model.findings import Finding
from ndprof.reports import finding_words as words
from ndprof.reports.dashboard.excerpt import write_excerpt
from ndprof.reports.dashboard.page import INDENT, Page, Style
from ndprof.text.terminal import clip, columns, printable, wrap
from ndprof.text.wording import cause_title, counted

#: In the overview, later findings take one line each, to keep the answer on one screen.
_IN_FULL = 3
_OVERVIEW_FINDINGS = 8
_OVERVIEW_PATCH_LINES = 12
_CONTINUED = " " * 8
_PATCH_STYLES = {"-": Style.REMOVED, "+": Style.FIX}


def write_findings(page: Page) -> None:
    findings = page.analysis.findings()
    if not findings:
        page.nothing("Findings", words.no_findings(page.analysis))
        return
    wrong = sum(finding.wrong_result for finding in findings)
    shown = page.top("Findings", findings, words.total(page.analysis), _OVERVIEW_FINDINGS + wrong)
    in_full = max(_IN_FULL, wrong) if page.is_overview else len(shown)
    for number, finding in enumerate(shown, 1):
        label = f"{number}. ".rjust(len(f"{len(shown)}. "))
        if number <= in_full + 1:
            page.add("")
        (_write_in_full if number <= in_full else _write_briefly)(page, finding, label)


def _write_briefly(page: Page, finding: Finding, label: str) -> None:
    place = page.site(finding.stack[-1] if finding.stack else None)
    lost = words.lost_time(finding)
    text = f"{label}{lost} lost  {cause_title(finding.cause)}  {words.gain(finding)}  {place}"
    page.add(clip(text, page.width))


def _write_in_full(page: Page, finding: Finding, label: str) -> None:
    margin, title = " " * len(label), cause_title(finding.cause)
    if finding.wrong_result:
        headline, style = f"WRONG RESULT    {title}", Style.ALERT
    elif not finding.lost_seconds:
        headline, style = f"No loss in this run    {title}", Style.BOLD
    else:
        loss = words.loss(page.analysis, finding)
        headline, style = f"{loss}    {title}    {words.gain(finding)}", Style.BOLD
    for number, line in enumerate(wrap(headline, page.width - len(label))):
        page.add((margin if number else label) + page.paint(line, style))
    if finding.stack:
        write_excerpt(page, finding.stack[-1], margin)
    calls = words.affected_calls(page.analysis, finding)
    for text in (calls, *words.background(page.analysis, finding)):
        if text:
            page.paragraph(text, margin)
    page.paragraph(f"Fix: {finding.advice}", margin, Style.FIX)
    if rule := words.rule_and_safety(finding):
        page.paragraph(f"Rule: {rule}", margin)
    if finding.library_patch and not finding.patch:
        page.paragraph("For the library's maintainers:", margin)
    _write_patch(page, finding.patch or finding.library_patch, margin + INDENT)
    for text in words.reservations(finding):
        page.paragraph(text, margin)
    _write_inside(page, words.inner_losses(page.analysis, finding), margin)


def _write_inside(page: Page, losses: list[str], margin: str) -> None:
    if losses and page.is_overview:
        flag = page.options.flag_prefix
        page.paragraph(f"See inside the library with {flag}show findings.", margin, Style.DIM)
    elif losses:
        page.paragraph("Inside the library:", margin)
        for text in losses:
            page.paragraph(text, f"{margin}- ")


def _write_patch(page: Page, patch: str, margin: str) -> None:
    lines = words.changed_lines(patch)
    # Where the findings were asked for, code is left whole, so that it can be copied.
    shown, room = lines, page.width - len(margin)
    if page.is_overview:
        shown = words.changed_lines(patch, helpers=False)[:_OVERVIEW_PATCH_LINES]
    for line in map(printable, shown):
        for text in _fitted(line, room) if page.is_overview else [line]:
            page.add(margin + page.paint(text, _PATCH_STYLES.get(line[0], Style.DIM)))
    if more := len(lines) - len(shown):
        flag = page.options.flag_prefix
        text = f"... {counted(more, 'more line')} with {flag}show findings"
        page.paragraph(text, margin, Style.DIM)


def _fitted(line: str, room: int) -> list[str]:
    """Wrap a long line of new code, which is the answer, and cut one that the user has already."""
    if columns(line) <= room or not line.startswith("+"):
        return [clip(line, room)]
    first, *rest = wrap(line, room - len(_CONTINUED))
    return [clip(text, room) for text in (first, *(_CONTINUED + each for each in rest))]
