"""What `exits` needs from the compiled core and the model, which only a recording process loads."""

import _signal  # type: ignore[import-not-found]  # `signal` would load more modules
import contextlib
import os
import sys

from ndprof.capture.core import watchdog
from ndprof.capture.core.ending import ExitCode, park_other_threads
from ndprof.model.ending import EndedBy, Ending

__all__ = ["by_exit", "by_shutdown", "by_signal", "ignore_ctrl_c", "stop_the_program", "watchdog"]

_exit_code = ExitCode()
_set_handler = _signal.signal


def by_exit(status: int) -> Ending:
    return Ending(EndedBy.EXIT, status % 256 if os.name == "posix" else status % 2**32)


def by_signal(name: str) -> Ending:
    return Ending(EndedBy.SIGNAL, name=name)


def by_shutdown() -> Ending:
    """Return why the interpreter is shutting down."""
    if _exit_code.status is not None:
        return by_exit(_exit_code.status)
    kind, traceback = getattr(sys, "last_type", None), getattr(sys, "last_traceback", None)
    # Debuggers, pytest and the prompt set these too, for exceptions that end nothing.
    uncaught = not (hasattr(sys, "ps1") or (traceback and traceback.tb_frame.f_back))
    return Ending(EndedBy.EXCEPTION, name=kind.__name__) if kind and uncaught else by_exit(0)


def ignore_ctrl_c() -> None:
    """People press it twice, and the second must not cost them the profile."""
    if callable(_signal.getsignal(_signal.SIGINT)):
        with contextlib.suppress(ValueError):  # not the main thread, so it is never interrupted
            _set_handler(_signal.SIGINT, lambda number, frame: None)


def stop_the_program(headroom: int) -> None:
    """Let nothing of the program run any more: alone, it would be dead by now."""
    park_other_threads()
    sys.settrace(None)
    sys.setrecursionlimit(min(sys.getrecursionlimit() + headroom, 2**31 - 1))
    ignore_ctrl_c()
