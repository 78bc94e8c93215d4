"""Finds the source of the frames in a profile, and only where it is the code that ran.

The profiled process only notes `Evidence` for each file. Any process can then read the source.
"""

import functools
import importlib.util
import linecache
import os
import stat
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType

from msgspec.structs import replace

from ndprof.capture.core.stacks import Code, fingerprint
from ndprof.capture.lines.authors import library_of
from ndprof.model.data import ProfileData, Source, text_digest
from ndprof.model.record import Record
from ndprof.model.stacks import Frame
from ndprof.unmocked import read_bytes, system

CONTEXT_LINES = 2
MAX_EXPRESSION_LINES = 12
#: The file name of the code that follows `python -c`.
COMMAND = "<string>"

_PYTHON = sys.implementation.cache_tag


class Evidence(Record, frozen=True):
    """What shows whether a file still holds some code that ran."""

    filename: str
    #: The working folder, where a relative name starts, and the name as the system has it.
    folder: bytes
    path: bytes
    #: Compiling the file must give these, in this `python` and with this `optimize`.
    fingerprints: frozenset[int]
    python: str
    optimize: int
    #: When the earliest code ran. Where compiling cannot tell, the file must be older than that.
    seen_at: float
    by_age: bool
    #: The text of code that has no file: a notebook's cell, a doctest or `-c`.
    text: str | None


def evidence_for(codes: Iterable[Code], folder: str) -> tuple[Evidence, ...]:
    """It reads no file. `folder` is the present working folder."""
    by_file = defaultdict(list)
    for code in codes:
        by_file[code.filename].append(code)
    return tuple(_evidence(filename, found, folder) for filename, found in by_file.items())


def _evidence(filename: str, codes: list[Code], folder: str) -> Evidence:
    # Compiling is slow, so installed packages are trusted unless they have changed since.
    marks = {None} if library_of(filename) else {code.fingerprint for code in codes}
    by_age = None in marks
    text = None
    cell = getattr(linecache, "_ipython_cache", {}).get(filename)  # IPython 7 dates its cells
    match (0, None, cell[2], "") if cell else linecache.cache.get(filename):
        case _ if filename == COMMAND:
            text = sys.orig_argv[-len(sys.argv)] if _is_command() else None
        case (_, None, lines, _):
            text, marks = "\n".join(line.rstrip("\r\n") for line in lines), set()
    return Evidence(
        filename,
        folder.encode(errors="surrogateescape"),
        filename.encode(errors="surrogateescape"),
        frozenset(mark for mark in marks if mark is not None),
        _PYTHON,
        sys.flags.optimize,
        min(code.seen_at for code in codes),
        by_age,
        text,
    )


def _is_command() -> bool:
    return sys.argv[:1] == ["-c"] and len(sys.argv) <= len(sys.orig_argv)


def with_sources(data: ProfileData, evidence: Iterable[Evidence]) -> ProfileData:
    """Return `data` with the lines around its frames, from each file that all evidence fits."""
    frames, by_file = defaultdict(list), defaultdict(list)
    for frame in data.frames:
        frames[frame.filename].append(frame)
    for item in evidence:
        by_file[item.filename].append(item)
    sources = []
    for filename, items in by_file.items():
        if filename not in frames:
            continue
        text, *others = map(_lines_that_ran, items)
        if not text or any(other is not text and other != text for other in others):
            continue
        whole = items[0].text is not None and not frames[filename][0].library
        wanted = range(1, len(text) + 1) if whole else _lines_around(frames[filename])
        if lines := tuple((number, text[number - 1]) for number in wanted if number <= len(text)):
            sources.append(Source(filename, lines, text_digest(text)))
    return replace(data, sources=tuple(sources))


def _lines_around(frames: list[Frame]) -> Sequence[int]:
    numbers: set[int] = set()
    for frame in frames:
        context = 0 if frame.library else CONTEXT_LINES
        last = min(frame.end_lineno, frame.lineno + MAX_EXPRESSION_LINES)
        numbers.update(range(max(frame.lineno - context, 1), last + context + 1))
    return sorted(numbers)


def _lines_that_ran(evidence: Evidence) -> Sequence[str]:
    if evidence.text is not None:
        changed_at, text = 0.0, _Text(evidence.text)
    else:
        path = os.path.join(evidence.folder, evidence.path)  # noqa: PTH118
        try:
            status = system.stat(path)
            if not stat.S_ISREG(status.st_mode):  # reading a pipe again would never end
                return ()
            changed_at, text = status.st_ctime, _read(path, status.st_ctime, status.st_size)
        except (OSError, SyntaxError, ValueError):
            return ()
    can_compile = evidence.python == _PYTHON
    if (evidence.by_age or not can_compile) and changed_at > evidence.seen_at:
        return ()
    if can_compile and evidence.fingerprints:
        return text.lines if evidence.fingerprints <= text.fingerprints(evidence.optimize) else ()
    return text.lines


class _Text:
    def __init__(self, source: str) -> None:
        self.lines = source.removesuffix("\n").split("\n")
        self.fingerprints = functools.cache(self._fingerprints)

    def _fingerprints(self, optimize: int) -> frozenset[object]:
        with warnings.catch_warnings(action="ignore"):  # the program has had them already
            try:
                source = "\n".join(self.lines)
                module = compile(source, "", "exec", dont_inherit=True, optimize=optimize)
            except (SyntaxError, ValueError, RecursionError):
                return frozenset()
        return frozenset(map(fingerprint, _code_in(module)))


@functools.lru_cache(maxsize=256)
def _read(path: bytes, *version: float) -> _Text:
    return _Text(importlib.util.decode_source(read_bytes(path)))


def _code_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_in(constant)
