"""Reads the sampler's log, and charges each tick to the lines where the threads stood.

The log is read before any code object dies, so the code of a sound frame in it is still there.
"""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.native import (
    Address,
    Flag,
    Frame,
    Obj,
    Pointer,
    Size,
    i64,
    u64,
)
from cython.cimports.ndprof.capture.core.rows import Epoch
from cython.cimports.ndprof.capture.core.sections import publish_scope
from cython.cimports.ndprof.capture.core.state import running_thread, session
from cython.cimports.ndprof.capture.core.table import slot_for
from cython.cimports.ndprof.capture.lines import sampler, system
from cython.cimports.ndprof.capture.lines.authors import (
    ARRAYS,
    GLUE,
    IMPORTER,
    LIBRARY,
    PROFILER,
    USER,
    author_of,
    authors,
    known_author,
)
from cython.cimports.ndprof.capture.lines.calls import identity_of, is_inherited, notice_by_chance
from cython.cimports.ndprof.capture.lines.charging import ENOUGH_LOOKS, LOOKS_FOR_A_TURN
from cython.cimports.ndprof.capture.lines.ledger import (
    IN_HOOKS,
    IN_INTERPRETER,
    IN_LIBRARY,
    IN_OPS,
    IN_WAIT,
    Callee,
    Ledger,
    Tally,
    add_span,
    current_ledger,
    stack_key,
)
from cython.cimports.ndprof.capture.lines.probe import Samples, Ticks, after, end_of, frames_of
from cython.cimports.ndprof.capture.lines.sampler import LOG_WORDS, shared

NO_GLOBALS: dict[str, object] = {}

ticks = cython.declare(i64[LOG_WORDS])
latest_tally = cython.declare(u64, 0)
draining = cython.declare(Flag, False)
#: The code of the module that was running when recording began. Its own import is no import.
home = cython.declare(Obj, cython.NULL)


@cython.no_gc
@cython.cclass
class Whereabouts:
    """What one sample says about its thread."""

    tally: Tally
    callee: Callee | None
    part: Size
    importing: Flag
    working: Flag
    is_main: Flag
    in_users_code: Flag


def follow(epoch: Epoch | None) -> None:
    """Close the accounts of the current epoch. The session is about to switch to this one."""
    global home
    sampler.restart_clock(epoch is not None)
    drain()
    if epoch is None:
        return
    if epoch.ledger is None:
        epoch.ledger = Ledger(epoch)
    running_thread()
    frame: Frame = c.frame_of(c.python_thread())
    while frame and not (c.frame_is_real(frame) and is_users_module(c.frame_code(frame))):
        frame = frame.previous
    home = c.frame_code(frame) if frame else cython.NULL


def is_users_module(code: Obj) -> Flag:
    flags: cython.int = cython.cast(cython.pointer[c.PyCodeObject], code).co_flags
    return not flags & c.CO_OPTIMIZED and author_of(code) == USER


def visit(unused: Pointer) -> cython.int:
    """Runs in the main thread, between two bytecodes, when the sampler has asked for it."""
    shared.visit_requested = False
    thread = running_thread()
    if not (thread.muted or thread.in_hook or session.epoch is None):
        thread.in_hook = True
        if session.open_sections:
            publish_scope()
        notice_by_chance(c.frame_of(c.python_thread()))
        drain()
        thread.in_hook = False
    return 0


def before_death(code: Obj) -> None:
    global home
    sampler.spoil_look()
    if shared.logged:
        error = cython.declare(Obj[3])
        system.PyErr_Fetch(error, error + 1, error + 2)
        system.Py_SET_REFCNT(code, 1)
        drain()
        system.Py_SET_REFCNT(code, 0)
        system.PyErr_Restore(error[0], error[1], error[2])
    if known_author(code):
        slot_for(authors, cython.cast(Address, code)).value = cython.NULL
    if code == home:
        home = cython.NULL


def drain() -> None:
    global draining
    if draining or not shared.logged:
        return
    ledger: Ledger | None = current_ledger()
    start = cython.cast(cython.p_char, ticks)
    end: cython.p_char = start + sampler.take_log(start)
    draining = True
    collecting: Flag = c.PyGC_Disable()
    try:
        while start < end and ledger is not None:
            charge_tick(ledger, cython.cast(Ticks, start))
            start += cython.cast(Ticks, start).size
    finally:
        draining = False
        if collecting:
            c.PyGC_Enable()


def charge_tick(ledger: Ledger, tick: Ticks) -> None:
    """Divide a tick among the threads that work. If none does, one that waits gets it."""
    threads, workers = [], []
    main: Whereabouts | None = None
    place: Whereabouts
    reporting: Flag = False
    sample = cython.cast(Samples, tick + 1)
    while sample < end_of(tick):
        reporting |= sample.muted
        if not sample.muted:
            place = locate(ledger, sample)
            threads.append(place)
            main = place if sample.is_main else main
            if place.working:
                workers.append(place)
        sample = after(sample)
    if not workers and (reporting or not threads):
        return

    for place in workers or [chosen_waiter(threads)]:
        if not place.working:
            place.part = IN_WAIT
        # A library's own threads work for the call that the main thread is waiting in.
        elif not place.in_users_code and main is not None and main.callee is not None:
            place.tally, place.callee = main.tally, main.callee
            place.part = IN_HOOKS if place.part == IN_HOOKS else IN_LIBRARY
        charge(ledger, place, tick, max(len(workers), 1))


def chosen_waiter(threads: list[Any]) -> Whereabouts:
    """Prefer a line that sleeps or reads to one that waits in a library, as for another thread."""
    best: Whereabouts = threads[0]
    place: Whereabouts
    for place in threads:
        if rank_as_waiter(place) > rank_as_waiter(best):
            best = place
    return best


def rank_as_waiter(place: Whereabouts) -> Size:
    return 4 * place.in_users_code + 2 * (place.callee is None) + place.is_main


def charge(ledger: Ledger, place: Whereabouts, tick: Ticks, sharers: Size) -> None:
    global latest_tally
    share_ns: i64 = (tick.end_ns - tick.start_ns) // sharers
    if place.importing:
        ledger.import_ns += share_ns
        add_span(ledger.import_spans, tick.start_ns, tick.end_ns)
        return
    tally: Tally = place.tally
    # One long stretch is off by a pause at most, but quick turns leave an error of chance.
    # Calls that only samples can count need them as much.
    takes_turns: Flag = (tally.looks > 0 and tally.id != latest_tally) or (
        place.callee is not None and place.callee.chance_calls > 1
    )
    if takes_turns and tally.looks < ENOUGH_LOOKS and place.in_users_code:
        shared.eager_looks = max(shared.eager_looks, LOOKS_FOR_A_TURN)
    latest_tally = tally.id
    if place.working:
        add_span(ledger.busy_spans, tick.start_ns, tick.end_ns)
        tally.first_ns, tally.last_ns = tally.first_ns or tick.start_ns, tick.end_ns
    tally.ns[place.part] += share_ns
    tally.thread_ns += tick.end_ns - tick.start_ns
    tally.page_faults += tick.used.page_faults // sharers
    tally.looks += tick.looks
    if place.callee is not None:
        place.callee.latest.ns[place.part] += share_ns
        place.callee.looks += tick.looks
    ledger.placed_ns += share_ns if place.in_users_code else 0
    ledger.used.page_faults += tick.used.page_faults // sharers
    ledger.used.user_ns += tick.used.user_ns // sharers
    ledger.used.system_ns += tick.used.system_ns // sharers


def locate(ledger: Ledger, sample: Samples) -> Whereabouts:
    place: Whereabouts = Whereabouts()
    place.working, place.is_main = sample.working, sample.is_main
    frames: Frame = frames_of(sample)
    # The innermost of the user's frames, and the frame that it called.
    user: Size = sample.depth
    entry: Size = -1
    entry_author: Size = GLUE
    for at in range(first_sound_frame(frames, sample.depth), sample.depth):
        code: Obj = c.frame_code(frames + at)
        author: Size = author_of(code) if c.frame_is_real(frames + at) else GLUE
        if author == IMPORTER:
            place.importing = True
            return place
        if author == USER:
            user = min(user, at)
        elif user == sample.depth and author != GLUE:
            entry, entry_author = at, author
        if code == home:
            break

    if 0 <= entry < user < sample.depth and is_inherited(frames + entry, frames + user):
        user = sample.depth
    place.in_users_code = user < sample.depth
    place.tally = tally_of(ledger, frames + user if place.in_users_code else cython.NULL, sample)
    if sample.compiled_caller == user and place.in_users_code:
        place.callee = ledger.callees.get(sample.compiled_callee)
    elif entry_author == LIBRARY and place.in_users_code and sample.op_caller != user:
        place.callee = callee_of(ledger, place.tally, frames + entry)

    if sample.in_hook or entry_author == PROFILER:
        place.part = IN_HOOKS
    elif place.callee is not None:
        place.part = IN_LIBRARY
    elif entry_author == ARRAYS or 0 <= sample.op_caller <= user:
        place.part = IN_OPS
    else:
        place.part = IN_LIBRARY if entry_author == LIBRARY else IN_INTERPRETER
    return place


def first_sound_frame(frames: Frame, depth: Size) -> Size:
    """Link the copies up, from the outermost to the last that was not changing as it was read."""
    for at in range(depth - 1, -1, -1):
        frame: Frame = frames + at
        code: Obj = system.frame_executable(frame)
        if not code:
            return at + 1
        if not (known_author(code) or system.is_alive(code, cython.address(system.PyCode_Type))):
            return at + 1
        # An instruction takes two bytes, and a frame that has yet to start is before the first.
        if not -2 <= c.frame_offset(frame) < 2 * c.Py_SIZE(code):
            return at + 1
        frame.previous = frame + 1 if at + 1 < depth else cython.NULL
    return 0


def tally_of(ledger: Ledger, frame: Frame, sample: Samples) -> Tally:
    key: u64 = stack_key(frame, sample.scope_key)
    tally: Tally | None = ledger.cached_tally(key)
    if tally is not None:
        return tally
    outer: Frame = frame
    checked: Obj = cython.NULL
    while outer:
        if outer.f_globals != checked or not checked:  # each check is a system call
            check_globals(outer)
            checked = outer.f_globals
        outer = outer.previous
    return ledger.add_tally(key, frame, sample.scope_key)


def callee_of(ledger: Ledger, tally: Tally, entry: Frame) -> Callee | None:
    callee: Callee | None = ledger.callee(tally, identity_of(entry))
    if callee is not None and callee.qualname is None:  # until a call is noticed, the code names it
        check_globals(entry)
        callee.module = str(cython.cast(dict, entry.f_globals).get("__name__", ""))
        callee.qualname = str(cython.cast(object, c.frame_code(entry)).co_qualname)
    return callee


def check_globals(frame: Frame) -> None:
    """Code can outlive the namespace that it ran in."""
    if not system.is_alive(frame.f_globals, cython.address(system.PyDict_Type)):
        frame.f_globals = cython.cast(Obj, NO_GLOBALS)


shared.visit = cython.cast(Pointer, visit)
shared.drain = cython.cast(Pointer, drain)
