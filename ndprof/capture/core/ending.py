"""What Python code cannot do as a process ends: learn its status, stop its threads, wait last."""

from __future__ import annotations

import gc
import sys
from typing import Any

import cython
from cython.cimports.ndprof.capture.core import ending as e
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core import watchdog as w
from cython.cimports.ndprof.capture.core.ending import Exit
from cython.cimports.ndprof.capture.core.native import Obj, Objs, Pointer, Size
from cython.cimports.ndprof.capture.core.watchdog import Handler

builtin_exit = cython.NULL
last_thread = reporter = channel = fatal = 0


@cython.cclass
class ExitCode:
    """Takes the place of `SystemExit.code`, to learn the status that no `atexit` function is told.

    The interpreter is the only one to read it with no frame on the stack.
    """

    member: object
    status = cython.declare(object, visibility="readonly")

    def __init__(self) -> None:
        global builtin_exit
        members = gc.get_referents(vars(SystemExit))[0]
        self.member, members["code"] = members["code"], self
        self.status = None
        if type(sys.exit) is type(len) and sys.version_info < (3, 12):
            function = cython.cast(cython.pointer[c.PyCFunctionObject], cython.cast(Obj, sys.exit))
            builtin_exit = cython.cast(Exit, function.m_ml.ml_meth)
            function.m_ml.ml_meth = cython.cast(Pointer, hooked_exit)

    def __get__(self, error: object, kind: object) -> Any:
        code = self.member.__get__(error, kind)  # type: ignore[attr-defined]
        if not e.PyEval_GetGlobals():
            self.status = int(code or 0) if code is None or isinstance(code, int) else 1
        return code

    def __set__(self, error: object, code: object) -> None:
        self.member.__set__(error, code)  # type: ignore[attr-defined]

    def __delete__(self, error: object) -> None:
        self.member.__delete__(error)  # type: ignore[attr-defined]


def hooked_exit(module: Obj, arguments: Objs, count: Size) -> Obj:
    """Python 3.11 would exit with the bare status, and never make a `SystemExit` of it."""
    result: Obj = builtin_exit(module, arguments, count)
    e.make_raised_instance()
    return result


def park_other_threads() -> None:
    """Stop each other thread for good at its next call, as the end of the process would have."""
    global last_thread
    last_thread = c.PyThread_get_thread_ident()
    e.profile_all_threads(park)


def park(unused: Obj, frame: Pointer, event: cython.int, argument: Obj) -> cython.int:
    if c.PyThread_get_thread_ident() != last_thread:
        w.PyEval_SaveThread()
        while True:
            e.pause()
    return 0


def send(descriptor: cython.int, message: bytes) -> bool:
    """Write all of `message`, and return whether the other end took it."""
    previous: Handler = w.PyOS_setsig(e.SIGPIPE, e.SIG_IGN)
    start: cython.p_char = message
    sent: Size = 0
    while sent < len(message):
        written: Size = e.write(descriptor, start + sent, len(message) - sent)
        if written < 0 and e.errno != e.EINTR:
            break
        sent += max(written, 0)
    w.PyOS_setsig(e.SIGPIPE, previous)
    return bool(sent == len(message))


def await_report(descriptor: cython.int, pid: cython.int, *, at_exit: bool) -> int:
    """Tell the reporter to begin, and wait for it with the GIL held.

    Return the status that a failed output calls for, or 0. With `at_exit`, all that happens only
    once the interpreter has shut down.
    """
    global channel, reporter
    channel, reporter = descriptor, pid
    if at_exit and e.Py_AtExit(await_at_exit) == 0:
        return 0
    return await_reply()  # type: ignore[no-any-return]


def await_at_exit() -> None:
    e.fflush(cython.NULL)
    status: cython.int = await_reply()
    if status:
        e.exit_with(status)


def await_reply() -> cython.int:
    on_interrupt: Handler = unless_ignored(e.SIGINT, hurry)
    on_terminate: Handler = unless_ignored(e.SIGTERM, hurry)
    on_hangup: Handler = unless_ignored(e.SIGHUP, hurry)
    on_alarm: Handler = w.PyOS_setsig(w.SIGALRM, e.SIG_IGN)  # alone, it would have come too late
    e.stop_sending(channel)
    failed: cython.char = 0
    while e.read(channel, cython.address(failed), 1) < 0 and e.errno == e.EINTR:
        pass
    if fatal:
        w.die_of(fatal)
    w.PyOS_setsig(e.SIGINT, on_interrupt)
    w.PyOS_setsig(e.SIGTERM, on_terminate)
    w.PyOS_setsig(e.SIGHUP, on_hangup)
    w.PyOS_setsig(w.SIGALRM, on_alarm)
    return e.OUTPUT_FAILED if failed else 0


def hurry(number: cython.int) -> None:
    """A signal handler. SIGTERM and SIGHUP take effect once the report is out."""
    global fatal
    if number != e.SIGINT:
        fatal = number
    w.kill(reporter, e.SIGINT)


def unless_ignored(number: cython.int, handler: Handler) -> Handler:
    previous: Handler = w.PyOS_setsig(number, handler)
    if previous == e.SIG_IGN:
        w.PyOS_setsig(number, previous)
    return previous
