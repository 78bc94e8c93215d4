"""The short lists on the first screen: the user's costliest lines, and what no finding fixes."""

from typing import NamedTuple

from markupsafe import Markup

from ndprof.reports.figures import share_of_run
from ndprof.reports.html.links import Links
from ndprof.reports.line_words import what_a_line_does
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.lines import Line
from ndprof.text.terminal import clip
from ndprof.text.wording import duration

_MOST_LINES = 3
#: A line below this share of the run is left to the table of all lines.
_LEAST_SHARE = 0.01
_LONGEST_TEXT = 70


class LineCost(NamedTuple):
    time: str
    share: str
    text: str
    place: Markup
    work: str


def costliest_lines(analysis: Analysis, links: Links) -> list[LineCost]:
    return [
        _cost(analysis, links, line, line.split.total)
        for line in analysis.account.lines[:_MOST_LINES]
        if line.split.total >= _LEAST_SHARE * analysis.run_ns
    ]


def remaining_costs(analysis: Analysis, links: Links) -> list[LineCost]:
    return [_cost(analysis, links, line, ns) for line, ns in analysis.remains]


def _cost(analysis: Analysis, links: Links, line: Line, ns: float) -> LineCost:
    return LineCost(
        time=duration(ns, True),
        share=share_of_run(analysis, ns),
        text=clip(analysis.sources.expression(line.frame), _LONGEST_TEXT),
        place=links.linked(analysis.sources.location(line.frame, short=True)),
        work=what_a_line_does(line),
    )
