"""What all ops share: one session for the process, and a few words for each thread."""

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core.native import (
    THREAD_WORDS,
    Flag,
    clock_ns,
    i64,
    python_thread,
    thread_words,
    u64,
)
from cython.cimports.ndprof.capture.core.state import THREAD_SLOTS, Thread, ThreadState

assert cython.sizeof(ThreadState) <= THREAD_WORDS * cython.sizeof(u64)


@cython.no_gc
@cython.cclass
class Session:
    """The process-wide state. The GIL guards it."""

    thread_id: u64
    thread: Thread
    threads: Thread[THREAD_SLOTS]

    def __init__(self) -> None:
        #: Where ops are counted now. None while the profiler is off.
        self.epoch: object = None
        #: The number of the program's latest op, and what it was when recording last resumed.
        self.serial = self.resumed_serial = 1
        self.last_id = 0
        #: Changes when a code object dies, because its instruction addresses will be reused.
        self.salt = 1
        self.random = 0x2545F491
        self.paused_at = clock_ns()
        self.paused_ns = 0

    def new_id(self) -> u64:
        self.last_id += 1
        return self.last_id

    def recorded_ns(self) -> i64:
        """Read a clock that stands still while the profiler is off."""
        return (self.paused_at if self.epoch is None else clock_ns()) - self.paused_ns

    def switch(self, epoch: object, is_sampling: Flag = False, is_brief: Flag = False) -> None:
        """Count into `epoch` from now on, or nowhere."""
        if self.epoch is None:
            self.paused_ns += clock_ns() - self.paused_at
            self.resumed_serial = self.serial
        self.paused_at = clock_ns()
        self.serial += 1
        self.epoch, self.latest_site, self.is_sampling = epoch, cython.NULL, is_sampling
        self.is_brief = is_brief


class Muted:
    """A block whose ops, in this thread, are the profiler's own and go unrecorded."""

    def __enter__(self) -> bool:
        """Return whether this is the outermost such block."""
        running_thread().muted += 1
        return bool(current_thread().muted == 1)

    def __exit__(self, *exception: object) -> None:
        current_thread().muted -= 1


def current_thread() -> Thread:
    return cython.cast(Thread, thread_words())


def running_thread() -> Thread:
    """Return the state of the thread that holds the GIL, and make it known to the sampler."""
    python_id: u64 = python_thread().id
    if python_id != session.thread_id:
        session.thread_id, session.thread = python_id, current_thread()
        session.thread.python_id = python_id
        session.threads[python_id % THREAD_SLOTS] = session.thread
    return session.thread


session = Session()
#: The same object, for modules that are not compiled.
SESSION = session
