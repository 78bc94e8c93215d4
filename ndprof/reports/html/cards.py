"""The findings, as cards."""

from typing import NamedTuple

from markupsafe import Markup

from ndprof.model.findings import Finding
from ndprof.model.stacks import Frame
from ndprof.reports import finding_words
from ndprof.reports.figures import share_of_run
from ndprof.reports.html.code import highlight_lines, mark_of
from ndprof.reports.html.links import Links
from ndprof.reports.html.patches import Patch, patch_of
from ndprof.reports.html.pictures import Picture, pictures_of
from ndprof.reports.html.scales import fraction
from ndprof.summaries.analysis import Analysis
from ndprof.text.sources import Sources
from ndprof.text.wording import cause_title

MOST_CARDS = 40


class Card(NamedTuple):
    finding: Finding
    number: int
    title: str
    lost: str
    share: str
    bar: float
    gain: str
    place: Markup
    #: By line number; empty if the profile holds no source.
    code: dict[int, Markup]
    calls: str
    advice: Markup
    patch: Patch | None
    assumption: Markup
    #: How the program came to pay, and what to know before applying the fix.
    asides: list[Markup]
    inner_losses: list[Markup]
    pictures: list[Picture]


def card_of(analysis: Analysis, finding: Finding, number: int, links: Links) -> Card:
    def linked(sentence: str) -> Markup:
        return links.linked(sentence, number)

    frame = finding.stack[-1] if finding.stack else None
    lost_ns = analysis.account.clock.of_finding(finding)
    title = cause_title(finding.cause)
    diff = finding.patch or finding.library_patch
    asides = finding_words.background(analysis, finding) + finding_words.reservations(finding)
    return Card(
        finding=finding,
        number=number,
        title=title[0].upper() + title[1:],
        lost=finding_words.lost_time(finding),
        share=share_of_run(analysis, lost_ns),
        bar=fraction(lost_ns, analysis.run_ns),
        gain=finding_words.gain(finding),
        place=linked(analysis.sources.place(frame)),
        code=_excerpt(analysis.sources, frame) if frame else {},
        calls=finding_words.affected_calls(analysis, finding),
        advice=linked(finding.advice),
        patch=patch_of(diff) if diff else None,
        assumption=linked(finding.assumption),
        asides=list(map(linked, asides)),
        inner_losses=list(map(linked, finding_words.inner_losses(analysis, finding))),
        pictures=pictures_of(finding.call, finding.cause) if finding.call else [],
    )


def _excerpt(sources: Sources, frame: Frame) -> dict[int, Markup]:
    lines = sources.marked_lines(frame)
    return highlight_lines(
        {line.lineno: line.before + line.marked + line.after for line in lines},
        {line.lineno: [mark_of(line)] for line in lines},
    )
