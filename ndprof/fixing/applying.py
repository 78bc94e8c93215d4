"""Writes a patch to the user's files: all of them or none."""

import contextlib
import signal
from collections.abc import Iterator
from pathlib import Path

from ndprof.errors import NdprofError
from ndprof.fixing.runs import Contents
from ndprof.model.output import named_errors, write_file

STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class ChangedFileError(NdprofError):
    """A file is no longer the one that was tried."""


def apply(originals: Contents, patched: Contents) -> None:
    with _uninterrupted():
        for path in patched:
            with named_errors(path):
                is_same = Path(path).read_bytes() == originals[path]
            if not is_same:
                raise ChangedFileError(f"{path} has changed meanwhile, so no file was written")
        with contextlib.ExitStack() as undo:
            for path, content in patched.items():
                write_file(path, content)
                undo.callback(write_file, path, originals[path])
            undo.pop_all()


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Writing takes a moment, and then the command is done anyway."""
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
