"""Where an expression is and how it reads, from the source lines that a profile holds."""

import os
import re
from collections import Counter
from functools import cached_property
from typing import NamedTuple

from ndprof.model.data import ProfileData
from ndprof.model.stacks import Frame
from ndprof.text.terminal import printable

UNKNOWN_SITE = "(no Python frame)"


class MarkedLine(NamedTuple):
    """A line of source, cut where an expression starts and ends on it. The text is raw."""

    lineno: int
    before: str
    marked: str
    after: str


class Sources:
    """Never reads the disk: a file there may no longer be the code that ran."""

    def __init__(self, data: ProfileData) -> None:
        self._data = data

    @cached_property
    def _lines(self) -> dict[str, dict[int, str]]:
        return {source.filename: dict(source.lines) for source in self._data.sources}

    @cached_property
    def _short_names(self) -> dict[str, str]:
        """The shortest tail of each path that tells it apart. A library's file gives way."""
        own = {frame.filename for frame in self._data.frames if not frame.library}
        every = {frame.filename for frame in self._data.frames}
        return _unique_tails(every) | _unique_tails(own)

    def line(self, filename: str, lineno: int) -> str | None:
        text = self._lines.get(filename, {}).get(lineno)
        return None if text is None else text.rstrip("\r\n")

    def marked_lines(self, frame: Frame) -> list[MarkedLine]:
        """Return the lines of the frame's expression, as far as the profile holds them."""
        last = max(frame.end_lineno, frame.lineno)
        lines = []
        for lineno in range(frame.lineno, last + 1):
            if (text := self.line(frame.filename, lineno)) is None:
                break
            start, end = len(text) - len(text.lstrip()), len(text.rstrip())
            if frame.end_colno and lineno == frame.lineno:
                start = _characters(text, frame.colno)
            if frame.end_colno and lineno == last:
                end = _characters(text, frame.end_colno)
            lines.append(MarkedLine(lineno, text[:start], text[start:end], text[max(start, end) :]))
        return lines

    def expression(self, frame: Frame | None) -> str:
        """Return the frame's expression on one printable line, or "" without its source."""
        if frame is None:
            return ""
        lines = self.marked_lines(frame)
        text = ""
        for line in lines:
            part = line.marked.strip()
            tight = not text or text.endswith(tuple("([{")) or part.startswith(tuple(")]}."))
            text += part if tight else " " + part
        cut_short = lines and lines[-1].lineno < frame.end_lineno
        return printable(text.replace("\t", " ")) + (" ..." if cut_short else "")

    def column(self, frame: Frame) -> int | None:
        """Return the character column from 1, as editors count it; None if Python kept none."""
        if not frame.end_colno:
            return None
        text = self.line(frame.filename, frame.lineno)
        return 1 + (frame.colno if text is None else _characters(text, frame.colno))

    def path(self, frame: Frame, short: bool = False) -> str:
        """Return the file: from its package for a library, else from the working directory.

        With `short`, only as much of it as tells it from the profile's other files.
        """
        name = frame.filename
        if short:
            return printable(self._short_names.get(name, name))
        inside_package = re.search(r"(?:site|dist)-packages[/\\](.+)", name)
        if frame.library and inside_package:
            return printable(inside_package[1])
        return printable(name.removeprefix(self._working_directory))

    def location(self, frame: Frame | None, *, column: bool = True, short: bool = False) -> str:
        """Return `solver.py:41:9`, printable."""
        if frame is None:
            return UNKNOWN_SITE
        number = self.column(frame) if column else None
        return f"{self.path(frame, short)}:{frame.lineno}" + (f":{number}" if number else "")

    def place(self, frame: Frame | None, *, column: bool = True, short: bool = False) -> str:
        """Return `solver.py:41:9 in step`, printable."""
        location = self.location(frame, column=column, short=short)
        if frame is None or frame.function == "<module>":
            return location
        return f"{location} in {printable(frame.function)}"

    @cached_property
    def _working_directory(self) -> str:
        try:
            return os.getcwd() + os.sep  # noqa: PTH109  (pathlib is slow to import)
        except OSError:  # the program removed it
            return ""


def user_frame(stack: tuple[Frame, ...]) -> Frame | None:
    """Return the innermost frame that is the user's own code."""
    return next((frame for frame in reversed(stack) if not frame.library), None)


def _unique_tails(filenames: set[str]) -> dict[str, str]:
    parts = {name: tuple(re.split(r"[/\\]", name)) for name in filenames}
    tails = Counter(path[start:] for path in parts.values() for start in range(len(path)))
    names = {}
    for name, path in parts.items():
        start = next((i for i in reversed(range(len(path))) if tails[path[i:]] == 1), 0)
        names[name] = "/".join(path[start:])
    return names


def _characters(text: str, byte_offset: int) -> int:
    return len(text.encode(errors="replace")[:byte_offset].decode(errors="ignore"))
