"""Lines of Python as markup: coloured, with elements wrapped around their expressions."""

import functools
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from markupsafe import Markup
from pygments.lexers.python import PythonLexer
from pygments.token import Token, is_token_subtype

from ndprof.text.sources import MarkedLine
from ndprof.text.terminal import printable

#: A longer line, such as one that holds a table of data, is cut around its first expression.
_LONGEST_LINE = 400
_LEAD_IN = 80
_TOKEN_CLASSES = {
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.String: "literal",
    Token.Number: "literal",
    Token.Comment: "comment",
}
_LEXER = PythonLexer()


class Mark(NamedTuple):
    """The characters of a line that a `<mark>` element with these attributes encloses."""

    start: int
    end: int
    attributes: Markup = Markup()


def mark_of(line: MarkedLine, attributes: str = "") -> Mark:
    return Mark(len(line.before), len(line.before) + len(line.marked), Markup(attributes))


def highlight_lines(
    lines: Mapping[int, str], marks: Mapping[int, Sequence[Mark]]
) -> dict[int, Markup]:
    """Return the lines by number, without the indentation that they share."""
    whole = "".join(f"{text}\n" for text in lines.values() if text.strip())
    margin = whole.find("\n") - textwrap.dedent(whole).find("\n")  # what the first line loses
    return {number: _line(text, marks.get(number, ()), margin) for number, text in lines.items()}


def _line(text: str, marks: Sequence[Mark], margin: int) -> Markup:
    start = margin
    if len(text) > _LONGEST_LINE:
        start = max(min((mark.start for mark in marks), default=0) - _LEAD_IN, margin)
    shown = text[start : start + _LONGEST_LINE]
    moved = (
        mark._replace(start=max(mark.start - start, 0), end=mark.end - start) for mark in marks
    )
    cut_before, cut_after = start > margin, start + len(shown) < len(text)
    return "…" * cut_before + Markup().join(_pieces(shown, moved)) + "…" * cut_after


def _pieces(text: str, marks: Iterable[Mark]) -> Iterator[str]:
    """Yield tags and text. A mark that reaches beyond the one around it ends with that one."""
    classes = _classes(text)
    waiting = [mark for mark in marks if mark.start < min(mark.end, len(text))]
    waiting.sort(key=lambda mark: (-mark.start, mark.end))
    edges = (min(edge, len(text)) for mark in waiting for edge in (mark.start, mark.end))
    cuts = sorted({*classes, *edges, len(text)})
    ends, style = [len(text)], ""
    for start, end in pairwise(cuts):
        while waiting and waiting[-1].start == start:
            mark = waiting.pop()
            ends.append(min(mark.end, ends[-1]))
            yield Markup("<mark {}>").format(mark.attributes)
        style = classes.get(start, style)
        piece = printable(text[start:end].replace("\t", " " * 4))
        yield Markup('<span class="{}">{}</span>').format(style, piece) if style else piece
        while len(ends) > 1 and ends[-1] == end:
            ends.pop()
            yield Markup("</mark>")


@functools.lru_cache(maxsize=1024)
def _classes(text: str) -> dict[int, str]:
    """Return the offsets at which the style changes.

    Each line is lexed alone, because an excerpt may well start in the middle of a docstring.
    """
    changes, style = {0: ""}, ""
    for offset, token, _ in _LEXER.get_tokens_unprocessed(text):
        found = next(
            (name for kind, name in _TOKEN_CLASSES.items() if is_token_subtype(token, kind)), ""
        )
        if found != style:
            changes[offset] = style = found
    return changes
