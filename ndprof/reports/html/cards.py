"""The findings, as cards."""

from typing import NamedTuple

from markupsafe import Markup

from ndprof.model.findings import Finding
from ndprof.model.stacks import Frame
from ndprof.reports import finding_words
from ndprof.reports.html.code import highlight_lines, mark_of
from ndprof.reports.html.pictures import Picture, pictures_of
from ndprof.reports.html.scales import fraction
from ndprof.summaries.analysis import Analysis
from ndprof.text.sources import Sources
from ndprof.text.wording import cause_title, percent

MOST_CARDS = 40


class Card(NamedTuple):
    finding: Finding
    title: str
    lost: str
    share: str
    bar: float
    gain: str
    place: str
    #: By line number; empty if the profile holds no source.
    code: dict[int, Markup]
    calls: str
    #: How the program came to pay, and what to know before applying the fix.
    background: list[str]
    reservations: list[str]
    pictures: list[Picture]


def card_of(analysis: Analysis, finding: Finding) -> Card:
    frame = finding.stack[-1] if finding.stack else None
    lost_ns = finding.lost_seconds * 1e9
    title = cause_title(finding.cause)
    return Card(
        finding=finding,
        title=title[0].upper() + title[1:],
        lost=finding_words.lost_time(finding),
        share=percent(lost_ns, analysis.run_ns),
        bar=fraction(lost_ns, analysis.run_ns),
        gain=finding_words.gain(finding),
        place=analysis.sources.place(frame),
        code=_excerpt(analysis.sources, frame) if frame else {},
        calls=finding_words.affected_calls(analysis, finding),
        background=finding_words.background(analysis, finding),
        reservations=finding_words.reservations(finding),
        pictures=pictures_of(finding.call, finding.cause) if finding.call else [],
    )


def _excerpt(sources: Sources, frame: Frame) -> dict[int, Markup]:
    lines = sources.marked_lines(frame)
    return highlight_lines(
        {line.lineno: line.before + line.marked + line.after for line in lines},
        {line.lineno: [mark_of(line)] for line in lines},
    )
