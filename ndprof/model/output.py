"""Writes files whole or not at all."""

import contextlib
import errno
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from ndprof.errors import NdprofError

FilePath = str | os.PathLike[str]

#: How a profile's file starts.
MAGIC = b"\x89ndprof\n"
_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/(\d+)")
_SOURCE_SUFFIXES = (".py", ".pyw", ".pyz", ".ipynb")


class OutputError(NdprofError, OSError):
    """A file cannot be written."""


def write_file(path: FilePath, content: bytes) -> None:
    """Put `content` at `path`. After any failure, what was there before is still there."""
    with named_errors(path):
        if (descriptor := descriptor_of(path)) is not None:
            if printed := {1: sys.__stdout__, 2: sys.__stderr__}.get(descriptor):
                with contextlib.suppress(ValueError):  # it is closed
                    printed.flush()
            # Opening it again would start at the beginning of a log.
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(content)
            return
        if is_stream(path):
            Path(path).write_bytes(content)
            return
        with _draft(path) as (file, draft, target):
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
            file.close()
            draft.replace(target)


def check_writable(
    path: FilePath, *, inputs: Iterable[FilePath] = (), for_profile: bool = False
) -> None:
    """Raise now what writing `path` would raise later, or if it would replace an input.

    An option whose file was forgotten takes the next word, so source and profiles count as inputs.
    """
    with named_errors(path):
        if is_stream(path):
            return
        if Path(path).exists():
            for source in map(Path, inputs):
                if source.exists() and source.samefile(path):
                    raise OSError(errno.EEXIST, "it is also an input; choose another name")
            if Path(path).suffix in _SOURCE_SUFFIXES:
                raise OSError(errno.EEXIST, "it is a program; did you forget the output's name?")
            if not for_profile and _is_profile(Path(path)):
                raise OSError(errno.EEXIST, "it is a profile; did you forget the output's name?")
        with _draft(path):
            pass


def _is_profile(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC
    return False


def is_stream(path: FilePath) -> bool:
    """Whether it is a device, a pipe or a file that is open, which must never be replaced."""
    return descriptor_of(path) is not None or Path(path).is_char_device() or Path(path).is_fifo()


def descriptor_of(path: FilePath) -> int | None:
    """Return the number of the open stream that `path` leads to, as /dev/stdout or /dev/fd/5 do."""
    named = _DESCRIPTOR.fullmatch(os.fspath(path))
    for number in [int(named[1])] if named else [1, 2]:
        with contextlib.suppress(OSError):
            status = os.fstat(number)
            # Windows has no numbers by which to tell consoles and pipes apart.
            if named or (status.st_ino and os.path.samestat(status, Path(path).stat())):
                return number
    return None


@contextlib.contextmanager
def _draft(path: FilePath) -> Iterator[tuple[BinaryIO, Path, Path]]:
    """Yield a new file beside the target, with the target's permissions, and both paths."""
    target = Path(os.path.realpath(path))
    if target.is_dir() or os.fspath(path).endswith((os.sep, "/")):
        raise OSError(errno.EISDIR, "it names a folder")
    if not target.parent.is_dir():
        raise OSError(errno.ENOENT, "its folder does not exist")
    existing = None
    with contextlib.suppress(FileNotFoundError):
        existing = target.stat()
    if existing and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    draft = target.with_name(f".ndprof-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if existing:
                draft.chmod(stat.S_IMODE(existing.st_mode))
            yield file, draft, target
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def named_errors(path: FilePath) -> Iterator[None]:
    """Turn a failure to write into an error that names the destination."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        if os.name == "nt" and error.errno == errno.EINVAL and error.filename is None:
            raise BrokenPipeError from error  # which is how Windows reports one
        raise OutputError(f"cannot write {os.fspath(path)}: {error.strerror}") from error
