"""Copies what each thread is doing, without the GIL and without stopping it.

A thread may free a frame, or end, while it is being read. So the operating system does all the
reading, and a pointer in a copy is only a number until `charging` has checked it.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.ndprof.capture.core.native import (
    Address,
    Flag,
    Frame,
    InterpreterFrame,
    Pointer,
    Size,
    i64,
)
from cython.cimports.ndprof.capture.core.state import THREAD_SLOTS, Thread, ThreadState, session
from cython.cimports.ndprof.capture.lines import system
from cython.cimports.ndprof.capture.lines.probe import (
    ATTEMPTS,
    MAX_FRAMES,
    MAX_THREADS,
    PAGE,
    TICK_WORDS,
    Sample,
    Samples,
    ThreadClock,
    Tick,
    Ticks,
)
from cython.cimports.ndprof.capture.lines.system import PythonThread, copy_memory

known_threads = session.threads
#: False while another thread holds the GIL, and would pay for a request to the main thread.
main_may_run = True
clocks = cython.declare(ThreadClock[THREAD_SLOTS])
any_working = cython.declare(Flag, False)
page = cython.declare(cython.char[PAGE])
page_address = cython.declare(Address, 0)


def look(tick: Ticks) -> Flag:
    """Sample the main thread and those that work, or all of them if none does."""
    return add_threads(tick, False) and (any_working or add_threads(tick, True))


def add_threads(tick: Ticks, idle_too: Flag) -> Flag:
    global any_working, main_may_run
    python = cython.declare(PythonThread)
    state = cython.declare(ThreadState)
    interpreter: Pointer = system.PyInterpreterState_Main()
    address = cython.cast(Address, system.PyInterpreterState_ThreadHead(interpreter))
    tick.size, any_working, main_may_run = cython.sizeof(Tick), False, True
    for _ in range(MAX_THREADS):
        if not address:
            break
        copied: Flag = copy_memory(cython.address(python), address, cython.sizeof(PythonThread))
        if not copied or python.interp != interpreter:
            return False
        working: Flag = is_on_a_core(cython.address(python), tick.end_ns - tick.start_ns)
        known = cython.cast(Address, known_threads[python.id % THREAD_SLOTS])
        copied = known and copy_memory(cython.address(state), known, cython.sizeof(ThreadState))
        if not copied or state.python_id != python.id:
            memset(cython.address(state), 0, cython.sizeof(ThreadState))

        is_main: Flag = not python.next
        has_gil: Flag = system.holds_the_gil(cython.address(python), address)
        main_may_run &= is_main or not has_gil
        # A thread in an op or with the GIL is at work, even while another has its core.
        working |= has_gil or state.active.row != cython.NULL
        room: Size = 8 * TICK_WORDS - tick.size - cython.cast(Size, cython.sizeof(Sample))
        if (working or is_main or idle_too) and room > 0:
            sample: Samples = end_of(tick)
            if not copy_stack(sample, address, cython.address(state), room):
                return False
            sample.working, sample.is_main = working, is_main
            sample.in_hook, sample.muted = state.in_hook, state.muted != 0
            sample.scope_key, sample.compiled_callee = state.scope_key | 1, state.compiled_callee
            tick.size = cython.cast(Address, after(sample)) - cython.cast(Address, tick)
            any_working |= working
        address = cython.cast(Address, python.next)
    return True


def is_on_a_core(python: cython.pointer[PythonThread], elapsed_ns: i64) -> Flag:
    """Whether a thread runs now, or ran for most of the time until the sampler took its core."""
    clock = cython.address(clocks[python.id % THREAD_SLOTS])
    cpu_ns: i64 = system.thread_cpu_ns(python.native_thread_id)
    ran_ns: i64 = cpu_ns - (clock.cpu_ns if clock.python_id == python.id else 0)
    clock.python_id, clock.cpu_ns = python.id, cpu_ns
    if ran_ns <= 0:
        return False
    return 4 * ran_ns > 3 * elapsed_ns or system.thread_cpu_ns(python.native_thread_id) > cpu_ns


def copy_stack(sample: Samples, python: Address, state: Thread, room: Size) -> Flag:
    global page_address
    frame = cython.declare(Frame)
    limit: Size = min(room // cython.cast(Size, cython.sizeof(InterpreterFrame)), MAX_FRAMES)
    for attempt in range(ATTEMPTS):
        sample.depth, sample.op_caller, sample.compiled_caller = 0, -1, -1
        page_address = 0
        whole: Flag = False
        intact: Flag = system.copy_top_frame(python, cython.address(frame))
        for _ in range(limit):
            if not (intact and frame):
                break
            copy: Frame = frames_of(sample) + sample.depth
            intact = copy_by_page(
                copy, cython.cast(Address, frame), cython.sizeof(InterpreterFrame)
            )
            if state.active.row and frame == state.active.caller:
                sample.op_caller = sample.depth
            if state.compiled_callee and frame == state.compiled_caller:
                sample.compiled_caller = sample.depth
            sample.depth += not system.frame_is_marker(copy)
            frame = copy.previous
            whole = frame != cython.NULL or system.frame_is_root(copy)
        # A frame that has just returned may be overwritten, or cut off from its caller.
        if intact and (whole or attempt == ATTEMPTS - 1):
            return True
    return False


def copy_by_page(to: Pointer, source: Address, size: Size) -> Flag:
    """Most frames lie side by side, so one read of their page serves many."""
    global page_address
    offset: Size = source % PAGE
    if offset + size > PAGE:
        return copy_memory(to, source, size)
    if source - offset != page_address or not page_address:
        page_address = source - offset
        if not copy_memory(page, page_address, PAGE):
            return False
    memcpy(to, page + offset, size)
    return True


def frames_of(sample: Samples) -> Frame:
    return cython.cast(Frame, sample + 1)


def after(sample: Samples) -> Samples:
    return cython.cast(Samples, frames_of(sample) + sample.depth)


def end_of(tick: Ticks) -> Samples:
    return cython.cast(Samples, cython.cast(Address, tick) + tick.size)
