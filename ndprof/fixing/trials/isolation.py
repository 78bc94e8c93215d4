"""Keeps a trial's process from touching anything outside itself, and from running for ever."""

import contextlib
import gc
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from time import thread_time
from typing import Any

#: Audit events that act on the world, and those among them that only look at it.
_OUTWARD = (
    "_thread.start",
    "builtins.input",
    "os.",
    "shutil.",
    "socket.",
    "sqlite3.",
    "subprocess.",
)
_LOOKING = frozenset({"os.listdir", "os.scandir", "os.walk"})
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
#: How often to look whether the code has run too long.
_LOOK_SECONDS = 0.1


class Overdue(BaseException):
    """The code has run for too long."""


class Outward(BaseException):
    """The code has tried to write a file, start a process or the like."""


class Isolation:
    """Made once, in the forked process."""

    def __init__(self, *, guarded: bool) -> None:
        """`guarded` is for code that may have side effects. Watching for them costs a little."""
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
            with contextlib.suppress(OSError):
                os.dup2(null, descriptor)
        sys.dont_write_bytecode = True
        gc.disable()  # it would run the finalizers of the program's objects
        warnings.simplefilter("ignore")
        self._deadline: float | None = None
        self._went_outward = False
        signal.signal(signal.SIGPROF, self._look)
        if guarded:
            sys.addaudithook(self._audit)

    @contextlib.contextmanager
    def running(self, limit_seconds: float) -> Iterator[None]:
        """The program's code runs in this block, which raises `Overdue` or `Outward`."""
        self._deadline = thread_time() + limit_seconds
        signal.setitimer(signal.ITIMER_PROF, _LOOK_SECONDS, _LOOK_SECONDS)
        try:
            yield
        finally:
            self._deadline = None
            signal.setitimer(signal.ITIMER_PROF, 0)
            if self._went_outward:  # the code may have caught it
                raise Outward

    def _look(self, number: int, frame: object) -> None:
        if self._deadline is not None and thread_time() > self._deadline:
            raise Overdue

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        is_outward = arguments[2] & _WRITING if event == "open" else event.startswith(_OUTWARD)
        if is_outward and event not in _LOOKING and self._deadline is not None:
            self._went_outward = True
            raise Outward


def system_nanoseconds() -> int:
    """Return how long the system has worked for this process."""
    import resource

    return int(resource.getrusage(resource.RUSAGE_SELF).ru_stime * 1e9)
