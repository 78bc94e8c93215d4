"""Changes to a file's text, and the diff that they make."""

import difflib
import io
import os
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from sortedcontainers import SortedSet

from ndprof.source.file import SourceFile


class Edit(NamedTuple):
    """Text to put between two offsets of `SourceFile.text`. Its lines end in `\\n`."""

    start: int
    end: int
    text: str


def overlap(edits: Iterable[Edit], others: Iterable[Edit]) -> bool:
    """Whether two changes touch the same text. The very same edit, as of an import, is shared."""
    ordered = SortedSet([*edits, *others])
    return any(left.end > right.start for left, right in pairwise(ordered))


def edited(file: SourceFile, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
    """Return the text between two offsets, after edits that lie there and do not overlap."""
    pieces = []
    for edit in SortedSet(edits, key=_imports_first):
        pieces += [file.text[start : edit.start], edit.text.replace("\n", file.newline)]
        start = edit.end
    return "".join([*pieces, file.text[start:end]])


def _imports_first(edit: Edit) -> tuple[object, ...]:
    """Then come functions, the blank lines after them, and other lines, which may need both."""
    is_import, is_apart = edit.text.startswith(("from ", "import ")), edit.text.startswith("\n")
    return edit.start, edit.end, not is_import, not is_apart, edit.text.isspace(), edit.text


def edited_bytes(file: SourceFile, edits: Iterable[Edit]) -> bytes:
    """Return what the file holds after the edits, in its own encoding."""
    return edited(file, edits).encode(file.encoding)


def patch(file: SourceFile, edits: Iterable[Edit], directory: str) -> str:
    """Return the diff for `git apply` in `directory`. Bytes that are not UTF-8 are surrogates."""
    difference = unified_diff(
        relative_path(file.filename, directory), edited_bytes(file, ()), edited_bytes(file, edits)
    )
    return difference.decode(errors="surrogateescape")


def relative_path(filename: str, directory: str) -> str:
    """Return how a patch names a file. It starts with `..` for one outside the directory."""
    if os.path.isabs(filename) and directory:  # noqa: PTH117
        try:
            filename = os.path.relpath(os.path.realpath(filename), os.path.realpath(directory))
        except ValueError:  # on another drive
            return filename
    return filename.replace(os.sep, "/")


def unified_diff(path: str, old: bytes, new: bytes) -> bytes:
    name = os.fsencode(path) + (b"\t" if " " in path else b"")  # as git marks the end of the name
    old_lines, new_lines = io.BytesIO(old).readlines(), io.BytesIO(new).readlines()
    lines = difflib.diff_bytes(
        difflib.unified_diff, old_lines, new_lines, b"a/" + name, b"b/" + name
    )
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in lines
    )
