"""Calls back before a process ends, in whichever way it ends, and then lets it end that way."""

import _signal  # type: ignore[import-not-found]  # `signal` would load more modules
import atexit
import os
import sys
from _thread import RLock

from ndprof.processes.stand_in import StandIn
from ndprof.unmocked import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Protocol

    from ndprof.model.ending import Ending

    class Listener(Protocol):
        def exiting(self, ending: Ending, *, at_exit: bool) -> int:
            """`at_exit`: the interpreter shuts down next. Return 0, or a status to exit with."""

        def replacing(self, path: object, argv: list[Any], env: Any) -> Any:
            """`exec` is about to run. Return the environment for it. None means this one."""

        def not_replaced(self) -> None:
            """`exec` has failed."""


#: Frames that the profiler's own work may need, even where the program has reached its limit.
_HEADROOM = 100


class Exits:
    """Made before the program starts, so its `atexit` function is the last to run."""

    _busy: bool

    def __init__(self, listener: "Listener") -> None:
        self._listener = listener
        self._builtin_signal, self._builtin_getsignal = _signal.signal, _signal.getsignal
        self._builtin_execve = os.execve
        self._native: Any = None
        self._caught: dict[int, str] = {}
        self._handler = self.terminate  # a bound method is a new object at each look-up
        self._start_afresh()
        atexit.register(self._at_exit)
        StandIn(os, "_exit", self._exit)
        StandIn(os, "execv", self._execv)
        StandIn(os, "execve", self._execve)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def watch(self, grace_seconds: float) -> None:
        """From now on there is something to hand over. Until now, no end called back.

        SIGTERM and SIGHUP are handled while the program has them at the default, as it still sees.
        If compiled code keeps the GIL, the process dies after `grace_seconds`.
        """
        if not self._native:
            from ndprof.processes import last_moments

            self._native = last_moments
        self._grace_seconds = grace_seconds
        # The first process of a container does not die of a signal that it leaves at the default.
        if os.name != "posix" or system.getpid() == 1:
            return
        self._caught = {_signal.SIGTERM: "SIGTERM", _signal.SIGHUP: "SIGHUP"}
        if not isinstance(_signal.signal, StandIn):
            StandIn(_signal, "signal", self._signal)
            StandIn(_signal, "getsignal", lambda getsignal, n: self._as_seen(getsignal(n)))
        for number in self._caught:
            if _signal.getsignal(number) == _signal.SIG_DFL:
                try:
                    _signal.signal(number, _signal.SIG_DFL)
                except ValueError:  # only the main thread may set Python's handler
                    self._native.watchdog.catch(number, grace_seconds)

    def release_signals(self) -> None:
        """Stop handling signals, in a forked child that has nothing to hand over."""
        for number in self._caught:
            if self._builtin_getsignal(number) is self._handler:
                self._builtin_signal(number, _signal.SIG_DFL)
        self._caught = {}
        self._die_if_signalled()

    def terminate(self, number: int, frame: object = None) -> None:
        """Handle a signal, in the main thread or in the watchdog."""
        self._native.watchdog.reprieve()
        self._received = number
        self._end(self._native.by_signal(self._caught.get(number, "")), at_exit=False)

    def exclusively(self, work: "Callable[[], None]") -> None:
        """Do some work unless the process has ended. An end that comes meanwhile waits for it."""
        with self._lock:
            if self._busy or self._ended:
                return
            self._busy = True
            try:
                work()
            finally:
                self._busy = False
        if self._received:
            self.terminate(self._received)

    def _start_afresh(self) -> None:
        self._lock = RLock()
        self._busy = self._ended = False
        self._received = 0

    def _signal(self, signal: "Callable[..., object]", number: int, handler: object) -> object:
        if number not in self._caught or handler != _signal.SIG_DFL:
            return self._as_seen(signal(number, handler))
        previous = signal(number, self._handler)
        self._native.watchdog.catch(number, self._grace_seconds)
        return self._as_seen(previous)

    def _as_seen(self, handler: object) -> object:
        return _signal.SIG_DFL if handler is self._handler else handler

    def _at_exit(self) -> None:
        if self._native:
            if (limit := sys.getrecursionlimit()) < _HEADROOM:
                sys.setrecursionlimit(limit + _HEADROOM)
            self._native.ignore_ctrl_c()
            self._native.watchdog.stop()
            self._end(self._native.by_shutdown(), at_exit=True)

    def _end(self, ending: "Ending", *, at_exit: bool) -> int:
        with self._lock:
            if self._busy:  # a signal came during a callback, and takes effect after it
                return 0
            self._busy = True
            try:
                if self._ended:
                    return 0
                self._ended = True
                if not at_exit:
                    self._native.stop_the_program(_HEADROOM)
                return self._listener.exiting(ending, at_exit=at_exit)
            finally:
                self._busy = False
                self._die_if_signalled()

    def _die_if_signalled(self) -> None:
        if self._native and (number := self._native.watchdog.pending_signal() or self._received):
            self._native.watchdog.die_of(number)

    def _exit(self, exit_now: "Callable[[int], None]", status: int) -> None:
        if not (self._native and hasattr(status, "__index__") and abs(status.__index__()) < 2**31):
            exit_now(status)  # which may raise
        try:
            status = self._end(self._native.by_exit(status.__index__()), at_exit=False) or status
        finally:
            exit_now(status)

    def _execv(self, execv: "Callable[..., None]", path: "Any", argv: "Any", /) -> None:
        self._replace(path, argv, None, execv)

    def _execve(self, execve: "Callable[..., None]", path: "Any", argv: "Any", env: "Any") -> None:
        self._replace(path, argv, env, lambda path, argv: execve(path, argv, env))

    def _replace(
        self, path: "Any", argv: "Any", env: "Any", as_asked: "Callable[..., None]"
    ) -> None:
        # `execvp` tries each folder of PATH in turn.
        if self._ended or not (isinstance(path, int) or system.access(path, os.X_OK)):
            as_asked(path, argv)
        try:
            with self._lock:
                if (changed := self._listener.replacing(path, argv, env)) is not env:
                    self._builtin_execve(path, argv, changed)
                as_asked(path, argv)
        finally:
            self._listener.not_replaced()
