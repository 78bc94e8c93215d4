"""Tells the user's own code from that of libraries, without running any Python code."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.native import Address, Frame, Obj, Pointer, Size
from cython.cimports.ndprof.capture.core.table import clear, put
from cython.cimports.ndprof.capture.lines.authors import (
    ARRAYS,
    GLUE,
    IMPORTER,
    LIBRARY,
    PROFILER,
    USER,
    author_of,
    authors,
)

_INSTALLED = re.compile(r".*[\\/](?:site|dist)-packages[\\/]([^\\/.]+)")
_WINDOWS_LAUNCHER = re.compile(r".*[\\/]([^\\/]+)\.exe[\\/]__main__\.py", re.IGNORECASE)
_GENERATED = ("<@", "<attrs ", "<decorator-gen-", "<generated", "<makefun-gen-", "<pytools ")
_STDLIB = f"{Path(os.__file__).parent}{os.sep}"
_SCRIPTS = f"{Path(sys.executable or os.__file__).parent}{os.sep}"
_NDPROF = f"{Path(sys.modules['ndprof'].__path__[0])}{os.sep}"

clear(cython.address(authors))


def library_of(filename: str) -> str:
    """Return the installed package that a file belongs to, `stdlib`, or "" for the user's own."""
    if installed := _INSTALLED.match(filename) or _WINDOWS_LAUNCHER.fullmatch(filename):
        return installed[1]
    if filename.startswith(("<frozen ", _STDLIB)):
        return "stdlib"
    launcher = filename.removeprefix(_SCRIPTS)  # such as the `pytest` command
    return launcher if launcher != filename and "." not in launcher else ""


def entry_of(frame: Frame, caller: cython.pointer[Frame]) -> Frame:
    """Return the frame of the library function that the innermost of the user's frames called."""
    entry: Frame = cython.NULL
    while frame:
        author: Size = author_of(c.frame_code(frame)) if c.frame_is_real(frame) else GLUE
        if author == USER:
            caller[0] = frame
            return entry
        if author == IMPORTER:
            break
        if author != GLUE:
            code = cython.cast(cython.pointer[c.PyCodeObject], c.frame_code(frame))
            entry = frame if author == LIBRARY and code.co_flags & c.CO_OPTIMIZED else cython.NULL
        frame = frame.previous
    return cython.NULL


def learn_author(code: Obj) -> Size:
    author: Size = author_of_file(str(cython.cast(object, code).co_filename))
    put(cython.address(authors), cython.cast(Address, code), cython.cast(Pointer, author))
    return author


def author_of_file(filename: str) -> Size:
    if filename.startswith(("<frozen importlib._bootstrap", "<frozen zipimport")):
        return IMPORTER
    if filename.startswith(_NDPROF):
        return PROFILER
    library = library_of(filename)
    if library in ("numpy", "pyopencl"):
        return ARRAYS
    if filename == f"{_STDLIB}contextlib.py" or (not library and _is_generated(filename)):
        return GLUE
    return LIBRARY if library else USER


def _is_generated(filename: str) -> bool:
    """Whether the name is one that a library gives to code that it writes, as for a dataclass."""
    if filename == "<string>":
        return sys.argv[:1] != ["-c"]
    return filename.startswith(_GENERATED)
