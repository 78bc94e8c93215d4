"""The expression that made the running op, read from the live stack."""

import itertools
import linecache
import os
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

from ndprof.capture.core.stacks import file_of
from ndprof.capture.lines.authors import library_of
from ndprof.model.data import ProfileData, Source
from ndprof.model.stacks import Frame
from ndprof.text.sources import UNKNOWN_SITE, Sources
from ndprof.text.terminal import clip, printable

_EXPRESSION_COLUMNS = 120


class Caller(NamedTuple):
    #: `file:line:column`.
    location: str
    #: Empty where there is no source.
    expression: str


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def is_installed(frame: FrameType) -> bool:
    return bool(library_of(file_of(frame.f_code, frame.f_globals)))


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    """Yield the frames from the op's caller to the first one of the user's own code."""
    while frame and module_of(frame).startswith("numpy.") and ".tests." not in module_of(frame):
        frame = frame.f_back
    while frame:
        yield frame
        frame = frame.f_back if is_installed(frame) else None


def working_directory() -> str:
    """Paths are given from where the guard began, since that is where its reader is."""
    try:
        return os.getcwd() + os.sep  # noqa: PTH109
    except OSError:
        return ""


def describe_caller(frame: FrameType | None, directory: str) -> Caller:
    if frame is None:
        return Caller(UNKNOWN_SITE, "")
    code, filename = frame.f_code, file_of(frame.f_code, frame.f_globals)
    position = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
    lineno, end_lineno, colno, end_colno = (number or 0 for number in position)
    place = Frame(filename, lineno, code.co_name, end_lineno, colno, end_colno)
    lines = linecache.getlines(filename, frame.f_globals)[lineno - 1 : end_lineno]
    source = Source(filename, tuple(enumerate(lines, lineno)))
    sources = Sources(ProfileData(sources=(source,)))
    path = printable(filename.removeprefix(directory))
    return Caller(
        f"{path}:{lineno}:{sources.column(place) or 1}",
        clip(sources.expression(place), _EXPRESSION_COLUMNS),
    )
