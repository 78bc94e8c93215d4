"""Source lines with carets under an expression."""

from ndprof.model.stacks import Frame
from ndprof.reports.dashboard.page import Page, Style
from ndprof.text.sources import MarkedLine
from ndprof.text.terminal import clip, clip_start, columns, encodable, printable

_MOST_LINES = 4
_TAB = " " * 4


def write_excerpt(page: Page, frame: Frame, margin: str) -> None:
    """Add the frame's place, with its source beside it if there is room and else below it."""
    room = page.width - len(margin)
    place = page.sources.place(frame)
    if columns(place) > room:
        place = clip_start(page.sources.location(frame), room)
    everything = page.sources.marked_lines(frame)
    lines = _dedent([_as_shown(line, page.encoding) for line in everything[:_MOST_LINES]])
    start = margin + page.paint(place, Style.PLACE)
    offset = columns(encodable(place, page.encoding)) + 4
    if lines and all(offset + columns("".join(line[1:])) <= room for line in lines):
        start += "    "
    else:
        page.add(start)
        offset = 2
        start = margin + " " * offset
    margin += " " * offset
    for line in lines:
        before, marked, after = _fit(line, room - offset)
        page.add(start + before + page.paint(marked, Style.BOLD) + after)
        if frame.end_colno and marked:
            page.add(
                margin + " " * columns(before) + page.paint("^" * columns(marked), Style.ALERT)
            )
        start = margin
    if len(everything) > len(lines):
        page.add(margin + "...")


def _as_shown(line: MarkedLine, encoding: str | None) -> MarkedLine:
    """Spell the text out before it is measured, so that the carets stay under it."""
    parts = (line.before, line.marked, line.after.rstrip())
    shown = [encodable(printable(part.replace("\t", _TAB)), encoding) for part in parts]
    return MarkedLine(line.lineno, *shown)


def _dedent(lines: list[MarkedLine]) -> list[MarkedLine]:
    indents = [len(line.before) - len(line.before.lstrip()) for line in lines if line.marked]
    return [line._replace(before=line.before[min(indents, default=0) :]) for line in lines]


def _fit(line: MarkedLine, room: int) -> tuple[str, str, str]:
    """Cut a long line around its expression."""
    before = clip_start(line.before, max(room - columns(line.marked) - 3, min(room // 4, 12)))
    marked = clip(line.marked, room - columns(before))
    return before, marked, clip(line.after, room - columns(before) - columns(marked))
