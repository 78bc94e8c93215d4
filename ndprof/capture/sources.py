"""Finds the source of the frames in a profile, and only where it is the code that ran."""

import functools
import importlib.util
import linecache
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType

from ndprof.capture.core.stacks import Place, fingerprint
from ndprof.capture.lines.authors import library_of
from ndprof.model.data import Source, text_digest

CONTEXT_LINES = 2
MAX_EXPRESSION_LINES = 12


def sources_of(places: Sequence[Place]) -> tuple[Source, ...]:
    by_file = defaultdict(list)
    for place in places:
        by_file[place.code.filename].append(place)
    sources = []
    for filename, found in by_file.items():
        text = _lines_that_ran(filename, found)
        if not text:
            continue
        context = 0 if library_of(filename) else CONTEXT_LINES
        wanted = {
            number
            for place in found
            for number in range(
                max(place.lineno - context, 1),
                min(place.end_lineno, place.lineno + MAX_EXPRESSION_LINES) + context + 1,
            )
            if number <= len(text)
        }
        if wanted:
            lines = tuple((number, text[number - 1]) for number in sorted(wanted))
            sources.append(Source(filename, lines, text_digest(text)))
    return tuple(sources)


def _lines_that_ran(filename: str, places: list[Place]) -> Sequence[str]:
    match linecache.cache.get(filename):
        case (_, None, lines, _) if filename != "<string>":  # a notebook cell or a doctest
            return [line.rstrip("\r\n") for line in lines]
    try:
        if filename == "<string>" and sys.argv[:1] == ["-c"]:
            changed_at, text = 0.0, _Text(sys.orig_argv[-len(sys.argv)])
        else:
            status = os.stat(filename)  # noqa: PTH116
            changed_at, text = status.st_ctime, _read(filename, status.st_ctime, status.st_size)
    except (OSError, SyntaxError, ValueError):
        return ()

    installed = library_of(filename)
    for code in {place.code for place in places}:
        # Compiling is slow, so installed packages are trusted unless they have changed since.
        if code.fingerprint is None or installed:
            unchanged = changed_at <= code.seen_at
        else:
            unchanged = code.fingerprint in text.fingerprints
        if not unchanged:
            return ()
    return text.lines


class _Text:
    def __init__(self, source: str) -> None:
        self.lines = source.removesuffix("\n").split("\n")

    @functools.cached_property
    def fingerprints(self) -> frozenset[object]:
        with warnings.catch_warnings(action="ignore"):  # the program has had them already
            try:
                module = compile("\n".join(self.lines), "", "exec", dont_inherit=True)
            except (SyntaxError, ValueError, RecursionError):
                return frozenset()
        return frozenset(map(fingerprint, _code_in(module)))


@functools.lru_cache(maxsize=256)
def _read(filename: str, *version: float) -> _Text:
    return _Text(importlib.util.decode_source(Path(filename).read_bytes()))


def _code_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_in(constant)
