"""The thread that looks at the program at irregular intervals, and logs what it sees.

It is no Python thread and sends no signal, so the program's system calls, its `threading` module
and its trace functions know nothing of it.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.string import memcmp, memcpy
from cython.cimports.ndprof.capture.core.forks import outwait_thread
from cython.cimports.ndprof.capture.core.native import Address, Flag, Pointer, Size, i64, u64
from cython.cimports.ndprof.capture.lines import probe, system
from cython.cimports.ndprof.capture.lines.probe import TICK_WORDS, Tick, Ticks
from cython.cimports.ndprof.capture.lines.sampler import (
    BACKLOG_BYTES,
    COST_MEMORY,
    EAGER_PAUSE,
    EAGER_PRICE,
    EARLY_LOOKS,
    EARLY_PAUSE,
    EXIT_POLL_US,
    LEAST_STEADY_PAUSE,
    LINGER_NS,
    LOG_WORDS,
    LONG_PAUSE_NS,
    MOST_CREDIT,
    SHORTEST_PAUSE_US,
    STEADY_PAUSE,
    VISIT_PAUSE_NS,
    WAKING_NS,
    Drain,
    Visit,
    shared,
)
from cython.cimports.ndprof.capture.lines.system import Counters, Lock

# Static, so that they take no part in the history of the program's heap.
log = cython.declare(i64[LOG_WORDS])
latest_look = cython.declare(i64[TICK_WORDS])
requested_ns = cython.declare(i64, 0)
#: How many callers need the thread to be gone.
holds = cython.declare(Size, 0)


def set_up() -> None:
    """Make the state of a process that has no sampler yet, as a forked child has none."""
    global holds
    shared.lock = system.PyThread_allocate_lock()
    shared.stop_signal, shared.never = held_lock(), held_lock()
    shared.log = cython.cast(cython.p_char, log)
    shared.alive = shared.recording = shared.visit_requested = False
    shared.logged = shared.native_id = holds = 0
    refill_credit()


def refill_credit() -> None:
    """Give a new profiler a full stock of eager looks. One that starts again gets no more."""
    lock()
    shared.credit = MOST_CREDIT
    unlock()


def held_lock() -> Lock:
    made: Lock = system.PyThread_allocate_lock()
    system.PyThread_acquire_lock(made, True)
    return made


def restart_clock(recording: Flag) -> None:
    """Let the next tick stand for the time from now on, or take no more ticks."""
    lock()
    if recording and not shared.recording:
        shared.early_looks, shared.eager_looks = EARLY_LOOKS, 0
    shared.recording = recording
    shared.changes += 1
    # Either may cost this thread its core, and that wait is no part of the recording.
    start_if_needed()
    if recording:
        shared.counters = system.process_counters()
    shared.since_ns = system.clock_ns()
    unlock()


def start_if_needed() -> None:
    """The caller holds the lock."""
    if shared.recording and not (shared.alive or holds):
        allowed: Flag = system.copy_memory(latest_look, cython.cast(Address, shared.log), 1)
        shared.alive = allowed and system.start_thread(run)
        shared.failed = not shared.alive


def stop() -> None:
    """End the thread until `resume`. The time in between goes to the next tick."""
    global holds
    holds += 1
    if not shared.alive:
        return
    if holds == 1:
        system.PyThread_release_lock(shared.stop_signal)
    with cython.nogil:  # the thread may be waiting for it
        while shared.alive:
            system.PyThread_acquire_lock_timed(shared.never, EXIT_POLL_US, False)
    outwait_thread(shared.native_id)


def resume() -> None:
    global holds
    holds = max(holds - 1, 0)
    if not holds:
        system.PyThread_acquire_lock(shared.stop_signal, False)  # if the thread left unasked
        lock()
        start_if_needed()
        unlock()


def spoil_look() -> None:
    """Keep a look that is in progress out of the log: something that it points to is dying."""
    lock()
    shared.changes += 1
    unlock()


def take_log(to: cython.p_char) -> Size:
    """Move the logged ticks, and return their size."""
    lock()
    size: Size = shared.logged
    memcpy(to, shared.log, size)
    shared.logged = 0
    unlock()
    return size


def run(unused: Pointer) -> None:
    shared.native_id = system.PyThread_get_thread_native_id()
    cpu_ns: i64 = system.thread_cpu_ns(shared.native_id)
    cost_ns: i64 = 0
    random: u64 = shared.native_id
    while True:
        pause_ns: i64 = next_pause(cost_ns)
        # From half to one and a half times that, so as not to fall into step with a loop.
        random = random * 1103515245 + 12345
        pause_us: i64 = (
            max(pause_ns // 1000, SHORTEST_PAUSE_US) * (128 + (random >> 24) % 256) // 256
        )
        if not goes_on(system.PyThread_acquire_lock_timed(shared.stop_signal, pause_us, False)):
            return
        woke_ns: i64 = system.clock_ns()
        looks: Flag = shared.recording
        if looks:
            take_tick(cython.cast(Ticks, latest_look))
            ask_for_reader()
        spent_ns: i64 = system.thread_cpu_ns(shared.native_id) - cpu_ns
        # Windows counts a thread's time in steps of 16 ms. The rest of one goes to later looks.
        spent_ns = min(spent_ns, system.clock_ns() - woke_ns + WAKING_NS)
        cpu_ns += spent_ns
        if looks or not cost_ns:  # merely waking costs less, and would shorten the pauses
            cost_ns += (spent_ns - cost_ns) // COST_MEMORY if cost_ns else spent_ns


def next_pause(cost_ns: i64) -> i64:
    is_eager: Flag = shared.eager_looks > 0
    if shared.recording and (is_eager or shared.early_looks > 0) and shared.credit >= EAGER_PRICE:
        shared.eager_looks -= is_eager
        shared.early_looks -= 1
        shared.credit -= EAGER_PRICE
        return cost_ns * (EAGER_PAUSE if is_eager else EARLY_PAUSE)
    shared.credit = min(shared.credit + shared.recording, MOST_CREDIT)
    return max(min(cost_ns * STEADY_PAUSE, LONG_PAUSE_NS), cost_ns * LEAST_STEADY_PAUSE)


def goes_on(stopped: Flag) -> Flag:
    lock()
    idle: Flag = not shared.recording and system.clock_ns() - shared.since_ns > LINGER_NS
    needed: Flag = not (stopped or idle or system.is_finalizing())
    shared.alive = needed
    unlock()
    return needed


def take_tick(tick: Ticks) -> None:
    """A look that fails or is spoilt leaves its time to the next."""
    lock()
    changes: u64 = shared.changes
    tick.start_ns = shared.since_ns
    unlock()
    tick.end_ns, tick.looks = system.clock_ns(), 1
    counters: Counters = system.process_counters()
    if not probe.look(tick):
        return
    lock()
    if changes == shared.changes and shared.logged + tick.size <= 8 * LOG_WORDS:
        tick.used = counters
        add_counters(cython.address(tick.used), shared.counters, -1)
        shared.since_ns, shared.counters = tick.end_ns, counters
        log_tick(tick)
    unlock()


def log_tick(tick: Ticks) -> None:
    latest = cython.cast(Ticks, shared.log + shared.latest)
    comparable: Flag = shared.logged and latest.size == tick.size
    if comparable and memcmp(latest + 1, tick + 1, tick.size - cython.sizeof(Tick)) == 0:
        latest.end_ns += tick.end_ns - tick.start_ns
        latest.looks += 1
        add_counters(cython.address(latest.used), tick.used, 1)
    else:
        memcpy(shared.log + shared.logged, tick, tick.size)
        shared.latest = shared.logged
        shared.logged += tick.size


def add_counters(total: cython.pointer[Counters], more: Counters, sign: i64) -> None:
    total.user_ns += sign * more.user_ns
    total.system_ns += sign * more.system_ns
    total.page_faults += sign * more.page_faults


def ask_for_reader() -> None:
    """Reading the log takes the GIL. The main thread has it anyway, unless it is blocked."""
    global requested_ns
    now_ns: i64 = system.clock_ns()
    if shared.logged > BACKLOG_BYTES:
        state = system.PyGILState_Ensure()
        cython.cast(Drain, shared.drain)()
        system.PyGILState_Release(state)
    elif not shared.visit_requested and probe.main_may_run and now_ns > requested_ns:
        shared.visit_requested, requested_ns = True, now_ns + VISIT_PAUSE_NS
        if not system.call_in_main_thread(cython.cast(Visit, shared.visit)):
            shared.visit_requested = False


def lock() -> None:
    system.PyThread_acquire_lock(shared.lock, True)


def unlock() -> None:
    system.PyThread_release_lock(shared.lock)


set_up()
