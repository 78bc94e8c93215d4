"""The source of the costliest functions, with heat on each expression."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from ndprof.model.stacks import Frame
from ndprof.reports.figures import site_calls
from ndprof.reports.html.code import Mark, highlight_lines, mark_of
from ndprof.reports.html.rendering import tip
from ndprof.reports.html.scales import cut_note, fraction, heat
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.groups import Site, group_rows
from ndprof.text.sources import Sources
from ndprof.text.wording import byte_size, counted, duration, percent

_MOST_EXPRESSIONS = 200
_CONTEXT_LINES = 2
_MOST_OPEN = 4
#: A function starts out open if it takes this part of the costliest one's time.
_OPEN_SHARE = 0.15


class Line(NamedTuple):
    number: int
    code: Markup
    #: Of the expressions that start on it.
    time: str
    bar: float
    after_gap: bool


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


class _Spot(NamedTuple):
    frame: Frame
    ops: Site
    #: The expression calls a library, and the ops were made in there.
    indirect: bool


def annotated_source(analysis: Analysis) -> AnnotatedSource:
    sources = analysis.sources
    spots = sorted(_spots(analysis), key=lambda spot: -spot.ops.total_ns)
    with_text = [
        spot for spot in spots if sources.line(spot.frame.filename, spot.frame.lineno) is not None
    ]
    shown = _by_function(with_text[:_MOST_EXPRESSIONS])
    notes = [cut_note(_MOST_EXPRESSIONS, len(with_text), "expressions")]
    if missing := len(spots) - len(with_text):
        notes.append(f"The profile holds no source for {counted(missing, 'expression')}.")

    # The times of functions and lines cover the expressions that are not shown too.
    whole = _by_function(spots)
    totals = {key: _total_ns(whole[key]) for key in shown}
    hottest_ns = max((site.total_ns for site in analysis.by_site), default=0)
    functions = [
        Function(
            name=shown[key][0].frame.function,
            path=sources.path(shown[key][0].frame),
            time=_time(whole[key]),
            bar=fraction(totals[key], analysis.op_ns),
            lines=_lines(analysis, shown[key], whole[key], hottest_ns),
            is_open=rank < _MOST_OPEN and totals[key] >= _OPEN_SHARE * max(totals.values()),
        )
        for rank, key in enumerate(sorted(totals, key=lambda key: -totals[key]))
    ]
    return AnnotatedSource(functions, notes)


def _by_function(spots: Sequence[_Spot]) -> dict[tuple[str, int, str], list[_Spot]]:
    functions = defaultdict(list)
    for spot in spots:
        functions[spot.frame.filename, spot.frame.first_lineno, spot.frame.function].append(spot)
    return functions


def _spots(analysis: Analysis) -> Iterator[_Spot]:
    """Yield each expression that made ops, and each of the user's that had a library make some."""
    data = analysis.data
    in_libraries = []
    for site in analysis.by_site:
        if site.key:
            yield _Spot(site.key, site, indirect=False)
            if site.key.library:
                in_libraries += site.rows
    callers: list[Frame | None] = [None] * (len(data.stacks) + 1)  # the last is that of `NOWHERE`
    for index, node in enumerate(data.stacks if in_libraries else ()):
        frame = data.frames[node.frame]
        callers[index] = callers[node.parent] if frame.library else frame
    for group in group_rows(
        analysis.context, in_libraries, lambda row: callers[data.rows[row].stack]
    ):
        if group.key:
            yield _Spot(group.key, group, indirect=True)


def _lines(
    analysis: Analysis, shown: Sequence[_Spot], spots: Sequence[_Spot], hottest_ns: int
) -> list[Line]:
    marks: defaultdict[int, list[Mark]] = defaultdict(list)
    starting = defaultdict(list)
    for spot in spots:
        starting[spot.frame.lineno].append(spot)
    for spot in shown:
        style = "calls" if spot.indirect else f"heat{heat(spot.ops.total_ns, hottest_ns)}"
        attributes = Markup('class="{}" {}').format(style, tip(_tip(analysis, spot)))
        for line in analysis.sources.marked_lines(spot.frame):
            marks[line.lineno].append(mark_of(line, attributes))
    code = highlight_lines(_text_around(analysis.sources, spots[0].frame, marks), marks)
    return [
        Line(
            number=number,
            code=text,
            time=_time(starting[number]) if starting[number] else "",
            bar=fraction(_total_ns(starting[number]), hottest_ns),
            after_gap=position > 0 and number - 1 not in code,
        )
        for position, (number, text) in enumerate(code.items())
    ]


def _text_around(sources: Sources, frame: Frame, marks: dict[int, list[Mark]]) -> dict[int, str]:
    reach = range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)
    wanted = {number + step for number in marks for step in reach}
    first = min(frame.first_lineno, *marks)
    found = {n: sources.line(frame.filename, n) for n in sorted(wanted) if n >= first}
    return {number: text for number, text in found.items() if text is not None}


def _tip(analysis: Analysis, spot: _Spot) -> tuple[str, ...]:
    ops = spot.ops
    return (
        f"{_time([spot])}, {percent(ops.total_ns, analysis.run_ns)} of the run",
        f"{counted(ops.count, 'op')} inside this call"
        if spot.indirect
        else site_calls(analysis, ops),
        f"{byte_size(ops.allocated_bytes)} allocated",
    )


def _total_ns(spots: Sequence[_Spot]) -> int:
    return sum(spot.ops.total_ns for spot in spots)


def _time(spots: Sequence[_Spot]) -> str:
    return duration(_total_ns(spots), any(spot.ops.sampled for spot in spots))
