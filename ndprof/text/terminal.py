"""Text that is safe on a terminal, and how much room it takes there."""

import re
import unicodedata
from collections.abc import Iterator


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot move the cursor or add lines."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def encodable(text: str, encoding: str | None) -> str:
    """Spell out the characters that a stream with this encoding cannot take."""
    return text.encode(encoding or "utf-8", "backslashreplace").decode(encoding or "utf-8")


def columns(text: str) -> int:
    """Return how many terminal columns printable text takes."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
        if unicodedata.category(c) not in ("Mn", "Me")
    )


def clip(text: str, width: int) -> str:
    """Cut the end off text that is wider than `width`, and mark the cut."""
    if columns(text) <= width:
        return text
    kept = text[: max(width - 3, 0)]
    while kept and columns(kept) > width - 3:
        kept = kept[:-1]
    return kept + "..."[: max(width, 0)]


def clip_start(text: str, width: int) -> str:
    """Cut the start off instead, for text whose end says the most, as a path's does."""
    return clip(text[::-1], width)[::-1]


def wrap(text: str, width: int) -> list[str]:
    """Break printable text at spaces. A path, and `code` that fits a line, stay whole."""
    # `textwrap` counts characters, which would let wide text overflow.
    lines = [""]
    for spaces, word in _words(text, width):
        if lines[-1] and columns(lines[-1] + spaces + word) > width:
            lines.append(word)
        else:
            lines[-1] += spaces + word
    return lines


def _words(text: str, width: int) -> Iterator[tuple[str, str]]:
    for spaces, word in re.findall(r"( *)((?:`[^`]*`|[^ ])+)", text):
        if columns(word) <= width:
            yield spaces, word
        else:
            yield from re.findall(r"( *)([^ ]+)", spaces + word)
