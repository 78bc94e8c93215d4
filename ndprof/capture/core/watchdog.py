"""A native thread that calls back at set times, and when the main thread ignores a signal.

Python runs a signal's handler only between two instructions of the main thread, which may be deep
in compiled code. This thread needs only the GIL. It blocks every signal, `threading` does not know
of it, and it is gone while the program forks. Its C functions touch no object without the GIL.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core import watchdog as w
from cython.cimports.ndprof.capture.core.forks import outwait_thread
from cython.cimports.ndprof.capture.core.native import Flag, Pointer, clock_ns, i64
from cython.cimports.ndprof.capture.core.watchdog import sigset_t

from ndprof.capture.core.forks import pause_around_forks

on_time: Any = None
on_signal: Any = None
owner = received = native_id = due_ns = grace_ns = 0
running = stopping = forking = paused = False
wake = gone = cython.NULL


def start(
    timed: Callable[[], float], signalled: Callable[[int], None], first_seconds: cython.double
) -> None:
    """Start the thread for this process. `timed` returns the seconds until its next call."""
    global on_time, on_signal, owner, due_ns, running
    if owner == w.getpid():
        halt()
    on_time, on_signal, owner, running = timed, signalled, w.getpid(), False
    due_ns = clock_ns() + cython.cast(i64, first_seconds * 1e9)
    w.spare_address_space()
    launch()


def stop() -> None:
    """End the thread, which must not outlive the interpreter."""
    if owner == w.getpid():
        halt()


def catch(number: cython.int, grace_seconds: cython.double) -> None:
    """Pass this signal to its Python handler and to the thread. Setting a handler undoes it.

    If neither calls `reprieve` in time, as when compiled code keeps the GIL, the process dies.
    """
    global grace_ns
    grace_ns = cython.cast(i64, grace_seconds * 1e9)
    w.PyOS_setsig(number, knock)


def reprieve() -> None:
    """Give the handler time for its work. The signal still ends a process that gets stuck in it."""
    w.set_alarm(cython.cast(i64, w.HANDLER_SECONDS * 1e9))


def pending_signal() -> int:
    """Return the signal that has been caught, or 0."""
    return received


def die_of(number: cython.int) -> None:
    """End the process as this signal does by default. Any thread may call it."""
    w.PyOS_setsig(number, w.SIG_DFL)
    w.kill(w.getpid(), number)


def knock(number: cython.int) -> None:
    """A signal handler: it may call only what is safe in one."""
    global received
    is_owner: Flag = owner == w.getpid()
    if number == w.SIGALRM:
        die_of(received)
    elif not (is_owner or forking):  # forked from C, with nothing of its own to hand over
        die_of(number)
    elif not received:
        received = number
        w.PyOS_setsig(w.SIGALRM, knock)
        w.set_alarm(grace_ns if is_owner else cython.cast(i64, w.NEWBORN_SECONDS * 1e9))
        w.PyErr_SetInterruptEx(number)
        if is_owner and running:
            w.PyThread_release_lock(wake)


def launch() -> None:
    global wake, gone, running, stopping
    # New ones, as those from before a fork may be in any state.
    wake, gone = w.PyThread_allocate_lock(), w.PyThread_allocate_lock()
    w.PyThread_acquire_lock_timed(wake, 0, 0)
    w.PyThread_acquire_lock_timed(gone, 0, 0)
    stopping = False
    mask = cython.declare(sigset_t)
    w.block_signals(cython.address(mask))
    programs_size = w.PyThread_get_stacksize()
    w.PyThread_set_stacksize(w.STACK_BYTES)
    running = cython.cast(cython.long, w.PyThread_start_new_thread(watch, cython.NULL)) != -1
    w.PyThread_set_stacksize(programs_size)
    w.restore_signals(cython.address(mask))


def halt() -> None:
    global running, stopping
    if running:
        running, stopping = False, True
        w.PyThread_release_lock(wake)
        thread: Pointer = w.PyEval_SaveThread()
        w.PyThread_acquire_lock_timed(gone, -1, 0)
        outwait_thread(native_id)
        w.PyEval_RestoreThread(thread)


def watch(unused: Pointer) -> None:
    global native_id
    native_id = w.PyThread_get_thread_native_id()
    while not stopping:
        wait_us: i64 = w.MAIN_THREAD_US if received else max(due_ns - clock_ns(), 0) // 1000
        if not w.PyThread_acquire_lock_timed(wake, wait_us, 0):
            state = w.PyGILState_Ensure()
            call_back()
            w.PyGILState_Release(state)
    w.PyThread_release_lock(gone)


def call_back() -> None:
    global due_ns
    collecting: Flag = c.PyGC_Disable()  # the program's finalisers must not run in this thread
    try:
        if received:
            on_signal(received)
        elif not stopping:
            seconds: cython.double = on_time()
            due_ns = clock_ns() + cython.cast(i64, seconds * 1e9)
    except BaseException:  # nobody could be told; the callbacks note what they can
        due_ns = clock_ns() + cython.cast(i64, 1e10)
    if collecting:
        c.PyGC_Enable()


def before_fork() -> None:
    global forking, paused
    forking, paused = True, running and owner == w.getpid()
    if paused:
        halt()


def after_fork() -> None:
    global forking
    forking = False
    if paused and not running and owner == w.getpid():
        launch()


pause_around_forks(before_fork, after_fork)
