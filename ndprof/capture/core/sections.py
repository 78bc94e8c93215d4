"""Tracks which sections are open in each thread and task, and how long they stay open."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.native import Address, Flag, Obj, Size, i64, mix, u64
from cython.cimports.ndprof.capture.core.rows import Epoch
from cython.cimports.ndprof.capture.core.sections import MAX_NAMES
from cython.cimports.ndprof.capture.core.state import running_thread, session

from ndprof.model.rows import Scope, SectionTimes

innermost_visit: ContextVar[Visit | None] = ContextVar("ndprof.section")
#: Changes when a section closes before one inside it, whose scope then changes.
key_version = cython.declare(u64, 1)


@cython.no_gc
@cython.cclass
class Span:
    """The time during which anything was open, so that overlapping calls count it once."""

    open: Size
    since: i64
    closed_ns: i64

    def change(self, by: Size, now: i64) -> None:
        self.closed_ns = self.total(now)
        self.since = now
        self.open += by

    def total(self, now: i64) -> i64:
        return self.closed_ns + (now - self.since if self.open else 0)


@cython.no_gc
@cython.cclass
class Totals:
    """The figures of one section name."""

    def __init__(self, name: str) -> None:
        self.id = session.new_id()
        self.name = name
        self.calls = self.recursive_calls = self.first_start = self.summed_ns = 0
        self.warmup_calls = self.warmup_ns = 0
        self.first_ns = -1
        self.any_call = Span()
        self.innermost = Span()


@cython.no_gc
@cython.cclass
class Visit:
    """One call of a section."""

    scope_key: u64
    key_version: u64
    opener: u64
    outer: Visit | None
    totals: Totals
    epoch: Epoch
    warming: Flag
    first: Flag
    repeats_outer: Flag
    closed: Flag
    open_inside: Size
    start: i64

    def recursive(self) -> Flag:
        """Whether an open call of the same section encloses this one."""
        outer: Visit | None = self.outer
        while outer is not None and (outer.closed or outer.totals.name != self.totals.name):
            outer = outer.outer
        return outer is not None

    def count_inside(self, by: Size, now: i64) -> None:
        """Note that a section inside this one opened or closed."""
        was_innermost: Flag = self.open_inside == 0
        self.open_inside += by
        if not self.closed:
            self.totals.innermost.change((self.open_inside == 0) - was_innermost, now)


class Section:
    """A context manager that names the ops inside it. One instance may be entered many times."""

    def __init__(self, name: object, *, warmup: i64 = 1) -> None:
        if not isinstance(name, str):
            raise TypeError(f'a section needs a name, as in section("solver"), not {name!r}')
        self.name = str(name)
        self.warmup = warmup
        self.latest: Visit | None = None

    def __enter__(self) -> None:
        if session.epoch is None:
            return
        visit: Visit = Visit.__new__(Visit)
        visit.epoch = session.epoch
        totals: Totals = totals_for(visit.epoch, self.name)
        visit.totals, visit.opener = totals, cython.cast(Address, cython.cast(Obj, self))
        visit.first, visit.warming = totals.calls == 0, totals.calls < self.warmup

        outer: Visit | None = current_visit()
        visit.outer = outer
        visit.repeats_outer = visit.recursive()
        totals.recursive_calls += visit.repeats_outer
        totals.warmup_calls += visit.warming and not visit.repeats_outer
        innermost_visit.set(visit)
        self.latest = visit
        session.open_sections += 1
        publish_scope()
        now: i64 = session.recorded_ns()
        visit.start = now
        if visit.first:
            totals.first_start = now
        totals.calls += 1
        totals.any_call.change(1, now)
        totals.innermost.change(1, now)
        if outer is not None:
            outer.count_inside(1, now)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        global key_version
        if self.latest is None:
            return
        now: i64 = session.recorded_ns()
        innermost: Visit | None = current_visit()
        # A generator may leave its section out of order, or in another task.
        visit: Visit | None = innermost
        address: Address = cython.cast(Address, cython.cast(Obj, self))
        while visit is not None and (visit.opener != address or visit.closed):
            visit = visit.outer
        if visit is None:
            visit = self.latest
        if visit.closed:
            return

        visit.closed = True
        session.open_sections -= 1
        visit.totals.any_call.change(-1, now)
        if visit.open_inside:
            key_version += 1
        else:
            visit.totals.innermost.change(-1, now)
        if not visit.repeats_outer:
            visit.totals.summed_ns += now - visit.start
            if visit.warming:
                visit.totals.warmup_ns += now - visit.start
        if visit.first:
            visit.totals.first_ns = now - visit.start
        if visit.outer is not None:
            visit.outer.count_inside(-1, now)
        if visit.epoch.event_limit:
            start: i64 = visit.start + session.paused_ns
            visit.epoch.log_event(visit.totals.id, start, now - visit.start)
        if visit is innermost:
            innermost_visit.set(visit.outer)
        publish_scope()


def current_visit() -> Visit | None:
    """Return the innermost section that is open in this thread or task."""
    found: Obj = cython.NULL
    c.PyContextVar_Get(cython.cast(Obj, innermost_visit), c.Py_None, cython.address(found))
    visit: Visit | None = cython.cast(Visit, found)
    c.Py_XDECREF(found)
    while visit is not None and visit.closed:
        visit = visit.outer
    return visit


def current_scope_key() -> u64:
    """Return a hash of the current scope."""
    visit: Visit | None = current_visit()
    if visit is None:
        return 1
    if visit.key_version != key_version:
        visit.scope_key, visit.key_version = 1, key_version
        outer: Visit | None = visit
        while outer is not None:
            if not outer.closed and not outer.recursive():
                visit.scope_key = mix(mix(visit.scope_key, hash(outer.totals.name)), outer.warming)
            outer = outer.outer
    return visit.scope_key


def publish_scope() -> None:
    """Tell the sampler, which cannot read a context variable, which sections are open."""
    key: u64 = current_scope_key() | 1
    running_thread().scope_key = key
    if key != 1 and session.epoch is not None:
        scopes: dict[int, Any] = cython.cast(Epoch, session.epoch).scopes
        if key not in scopes and len(scopes) < MAX_NAMES:
            scopes[key] = scope_of(current_visit())


def totals_for(epoch: Epoch, name: str) -> Totals:
    if len(epoch.sections) >= MAX_NAMES and name not in epoch.sections:
        epoch.caps_reached.add("sections")
        name = "(other sections)"
    totals: Totals | None = epoch.sections.get(name)
    if totals is None:
        totals = epoch.sections[name] = Totals(name)
    return totals


def scope_of(visit: Visit | None) -> Any:
    names, warming = [], []
    while visit is not None:
        if not visit.closed and not visit.recursive():
            names.append(visit.totals.name)
            if visit.warming:
                warming.append(visit.totals.name)
        visit = visit.outer
    return Scope(tuple(names[::-1]), tuple(warming[::-1]))


def times_of(totals: Totals) -> Any:
    """Return the figures so far, open calls included."""
    now: i64 = session.recorded_ns()
    first_ns: i64 = totals.first_ns if totals.first_ns >= 0 else now - totals.first_start
    total_ns, self_ns = totals.any_call.total(now), totals.innermost.total(now)
    overlap_ns: i64 = max(totals.summed_ns - total_ns, 0)
    return SectionTimes(
        totals.name,
        totals.calls,
        total_ns,
        self_ns,
        first_ns,
        recursive_calls=totals.recursive_calls,
        overlap_ns=overlap_ns,
        warmup_calls=totals.warmup_calls,
        warmup_ns=max(totals.warmup_ns, first_ns) if totals.warmup_calls else 0,
    )
