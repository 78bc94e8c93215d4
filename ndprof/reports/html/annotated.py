"""The source of the costliest functions, with the time of each line and heat on each expression."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from markupsafe import Markup

from ndprof.model.stacks import Frame
from ndprof.reports.figures import share_of_run
from ndprof.reports.html.code import Mark, highlight_lines, mark_of
from ndprof.reports.html.links import Links, Place, anchor
from ndprof.reports.html.rendering import tip
from ndprof.reports.html.scales import cut_note, fraction, heat
from ndprof.reports.html.spots import Spot, find_spots, spot_tip
from ndprof.reports.line_words import what_a_line_does
from ndprof.summaries.analysis import Analysis
from ndprof.text.wording import counted, duration

_MOST_EXPRESSIONS = 200
_MOST_LINES = 100
_CONTEXT_LINES = 2
_MOST_OPEN = 4
#: A function starts out open if it takes this part of the costliest one's time.
_OPEN_SHARE = 0.15


class Line(NamedTuple):
    number: int
    code: Markup
    time: str
    bar: float
    tip: tuple[str, ...]
    after_gap: bool
    #: Its id, or "" where it is only context, and the numbers of the cards that name it.
    anchor: str
    cards: list[int]


class Function(NamedTuple):
    name: str
    path: str
    time: str
    bar: float
    lines: list[Line]
    is_open: bool


class AnnotatedSource(NamedTuple):
    functions: list[Function]
    notes: list[str]


class _Cost(NamedTuple):
    """The wall time of a line: all of it for one of the user's, and else that of its ops."""

    frame: Frame
    ns: float
    estimated: bool
    work: str = ""


def annotated_source(analysis: Analysis, links: Links) -> AnnotatedSource:
    def has_text(frame: Frame) -> bool:
        return analysis.sources.line(*_place(frame)) is not None

    spots = find_spots(analysis)
    with_text = [spot for spot in spots if has_text(spot.frame)]
    lines = [line.frame for line in analysis.account.lines if has_text(line.frame)]
    linked = set(map(_place, links.targets))
    marked = with_text[:_MOST_EXPRESSIONS] + [
        spot for spot in with_text[_MOST_EXPRESSIONS:] if _place(spot.frame) in linked
    ]
    notes = [
        cut_note(len(marked), len(with_text), "expressions"),
        cut_note(_MOST_LINES, len(lines), "lines"),
    ]
    if missing := len(spots) - len(with_text):
        notes.append(f"The profile holds no source for {counted(missing, 'expression')}.")
    listing = _Listing(analysis, _line_costs(analysis, spots), marked, links)
    shown = [*(spot.frame for spot in marked), *lines[:_MOST_LINES], *links.targets]
    return AnnotatedSource(listing.functions(shown), notes)


def _line_costs(analysis: Analysis, spots: Iterable[Spot]) -> dict[Place, _Cost]:
    costs: dict[Place, _Cost] = {}
    for spot in spots:
        frame, ns, estimated, _ = costs.get(_place(spot.frame), _Cost(spot.frame, 0, False))
        costs[_place(frame)] = _Cost(frame, ns + spot.wall_ns, estimated or spot.estimated)
    return costs | {
        _place(line.frame): _Cost(line.frame, line.split.total, True, what_a_line_does(line))
        for line in analysis.account.lines
        if line.split.total
    }


class _Listing:
    """A line belongs to one function, though a comprehension or a lambda may share it."""

    def __init__(
        self, analysis: Analysis, costs: dict[Place, _Cost], marked: Sequence[Spot], links: Links
    ) -> None:
        self._analysis, self._sources, self._costs = analysis, analysis.sources, costs
        self._costliest_ns = max((cost.ns for cost in costs.values()), default=0)
        self._cards = {_place(frame): sorted(cards) for frame, cards in links.targets.items()}
        self._marks: defaultdict[Place, list[Mark]] = defaultdict(list)
        hottest_ns = max((spot.wall_ns for spot in marked if not spot.is_call), default=0)
        for spot in marked:
            style = "calls" if spot.is_call else f"heat{heat(spot.wall_ns, hottest_ns)}"
            attributes = Markup('class="{}" {}').format(style, tip(spot_tip(analysis, spot)))
            for line in self._sources.marked_lines(spot.frame):
                self._marks[spot.frame.filename, line.lineno].append(mark_of(line, attributes))

    def functions(self, shown: Iterable[Frame]) -> list[Function]:
        """Return the functions of these frames, with times that cover their other lines too."""
        frames, costs = defaultdict(list), defaultdict(list)
        owners = {place: _function(cost.frame) for place, cost in self._costs.items()}
        for frame in shown:
            frames[owners.setdefault(_place(frame), _function(frame))].append(frame)
        for place, cost in self._costs.items():
            costs[owners[place]].append(cost)
        totals = {key: sum(cost.ns for cost in costs[key]) for key in frames}
        return [
            Function(
                name=key[-1],
                path=self._sources.path(frames[key][0]),
                time=_time(costs[key]),
                bar=fraction(totals[key], self._analysis.run_ns),
                lines=self._lines(frames[key]),
                is_open=rank < _MOST_OPEN and totals[key] >= _OPEN_SHARE * max(totals.values()),
            )
            for rank, key in enumerate(sorted(totals, key=lambda key: -totals[key]))
        ]

    def _lines(self, frames: Sequence[Frame]) -> list[Line]:
        """Return the lines of the frames, and bare ones around them."""
        filename = frames[0].filename
        starts = {frame.lineno: anchor(self._sources, frame) for frame in frames}
        covered = {line.lineno for frame in frames for line in self._sources.marked_lines(frame)}
        marks = {number: self._marks[filename, number] for number in covered}
        code = highlight_lines(self._text_around(frames[0], covered), marks)
        lines = []
        for position, number in enumerate(code):
            cost = self._costs.get((filename, number)) if number in covered else None
            lines.append(
                Line(
                    number=number,
                    code=code[number],
                    time=_time([cost] if cost else []),
                    bar=fraction(cost.ns, self._costliest_ns) if cost else 0,
                    tip=self._tip(cost) if cost and cost.work else (),
                    after_gap=position > 0 and number - 1 not in code,
                    anchor=starts.get(number, ""),
                    cards=self._cards.get((filename, number), []) if number in starts else [],
                )
            )
        return lines

    def _text_around(self, frame: Frame, covered: Collection[int]) -> dict[int, str]:
        reach = range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)
        wanted = {number + step for number in covered for step in reach}
        first = min(frame.first_lineno, *covered)
        found = {n: self._sources.line(frame.filename, n) for n in sorted(wanted) if n >= first}
        return {number: text for number, text in found.items() if text is not None}

    def _tip(self, cost: _Cost) -> tuple[str, ...]:
        share = share_of_run(self._analysis, cost.ns)
        return f"This line: {_time([cost])}, {share} of the run", cost.work


def _place(frame: Frame) -> Place:
    return frame.filename, frame.lineno


def _function(frame: Frame) -> tuple[str, int, str]:
    return frame.filename, frame.first_lineno, frame.function


def _time(costs: Collection[_Cost]) -> str:
    total_ns = sum(cost.ns for cost in costs)
    return duration(total_ns, any(cost.estimated for cost in costs)) if costs else ""
