"""A patch as coloured lines, and as the bytes that its Copy and Download controls hand over."""

import base64
import re
from typing import NamedTuple

from markupsafe import Markup

from ndprof.reports.html.code import highlight_lines

_FILE_NAMES = re.compile(r"^--- .*\n\+\+\+ .*\n(?=@@)", re.MULTILINE)
_HUNK_HEADER = re.compile(r"^@@ -(\d+).*\n", re.MULTILINE)


class DiffLine(NamedTuple):
    #: "+", "-", or " " for context.
    sign: str
    #: In the old file; None for a line that is added.
    number: int | None
    code: Markup


class Hunk(NamedTuple):
    #: Given for the first hunk of each file.
    path: str
    lines: list[DiffLine]


class Patch(NamedTuple):
    hunks: list[Hunk]
    base64: str
    #: The clipboard holds text, so a patch to a file in another encoding is only downloaded.
    is_utf8: bool


def patch_of(diff: str) -> Patch:
    """`diff` has the bytes that are not UTF-8 as lone surrogates."""
    text = diff.replace("\r\n", "\n")
    headers, bodies = _FILE_NAMES.findall(text), _FILE_NAMES.split(text)[1:]
    hunks = []
    for header, body in zip(headers, bodies, strict=True):
        path = header.split("\n")[1].removeprefix("+++ b/").removeprefix("+++ ")
        parts = _HUNK_HEADER.split(body)[1:]
        for first, lines in zip(parts[::2], parts[1::2], strict=True):
            hunks.append(Hunk(path, _lines(int(first), lines)))
            path = ""
    content = diff.encode(errors="surrogateescape")
    is_utf8 = content.decode(errors="replace") == diff
    return Patch(hunks, base64.b64encode(content).decode(), is_utf8)


def _lines(number: int, hunk: str) -> list[DiffLine]:
    signed = [line for line in hunk.split("\n") if line.startswith(("+", "-", " "))]
    code = highlight_lines(dict(enumerate(line[1:] for line in signed)), {})
    lines = []
    for line, markup in zip(signed, code.values(), strict=True):
        is_added = line[0] == "+"
        lines.append(DiffLine(line[0], None if is_added else number, markup))
        number += not is_added
    return lines
