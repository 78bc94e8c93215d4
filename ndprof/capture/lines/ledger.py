"""Where an epoch's wall time and library calls are counted."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.ndprof.capture.core.native import (
    Frame,
    Pointer,
    Size,
    i64,
    mix,
    u64,
)
from cython.cimports.ndprof.capture.core.rows import Epoch
from cython.cimports.ndprof.capture.core.stacks import Node, hash_stack, node_of
from cython.cimports.ndprof.capture.core.state import session
from cython.cimports.ndprof.capture.core.table import Table, clear, put, release, slot_for
from cython.cimports.ndprof.capture.lines.ledger import MAX_CALLEES, MAX_SPANS, MAX_TALLIES

from ndprof.model.rows import Scope

#: A recording with no op, no library call and less time in lines than this is not worth keeping.
NOTABLE_NS = 10_000_000


@cython.no_gc
@cython.cclass
class Tally:
    """The time of one stack that ends in the user's code, in one scope."""

    id: u64
    node: Node | None
    scope: object


@cython.no_gc
@cython.cclass
class Form:
    """The calls of a callee with one form of arguments."""

    calls: i64


@cython.no_gc
@cython.cclass
class Callee:
    """A library function, as called from one stack. Samples go to the form of its latest call."""

    def __init__(self, id: u64, identity: u64, tally: Tally) -> None:
        self.id, self.identity, self.tally = id, identity, tally
        self.latest = Form()
        self.forms: dict[int, Form] = {}


@cython.no_gc
@cython.cclass
class Ledger:
    """All that is known of one epoch's time."""

    cache: Table
    node_count: Size
    placed_ns: i64

    def __init__(self, epoch: Epoch) -> None:
        self.scopes = epoch.scopes
        self.tallies: dict[int, Tally] = {}
        self.callees: dict[int, Callee] = {}
        #: Starts and ends, in turn.
        self.busy_spans: list[int] = []
        self.import_spans: list[int] = []
        clear(cython.address(self.cache))

    def __dealloc__(self) -> None:
        release(cython.address(self.cache))

    def is_empty(self) -> bool:
        return not self.callees and self.placed_ns < NOTABLE_NS

    def cached_tally(self, key: u64) -> Tally | None:
        found: Pointer = slot_for(self.cache, key).value
        return cython.cast(Tally, found) if found else None

    def add_tally(self, key: u64, frame: Frame, scope_key: u64) -> Tally:
        """Return the tally of the stack from `frame`, and let `key` stand for it from now on."""
        node: Node | None = None
        if len(self.tallies) < MAX_TALLIES:
            node = node_of(frame, cython.address(self.node_count))
        else:
            self.overflowed = True
        name: u64 = mix(mix(1, node.id if node is not None else 0), scope_key)
        tally: Tally | None = self.tallies.get(name)
        if tally is None:
            tally = self.tallies[name] = Tally()
            tally.id, tally.node, tally.scope = name, node, self.scopes.get(scope_key) or Scope()
        if self.cache.used > 4 * len(self.tallies) + 4096:
            clear(cython.address(self.cache))  # most keys are of recursion, or of dead code
        put(cython.address(self.cache), key, cython.cast(Pointer, tally))
        return tally

    def callee(self, tally: Tally, identity: u64) -> Callee | None:
        key: u64 = mix(tally.id, identity) | 1
        callee: Callee | None = self.callees.get(key)
        if callee is None and len(self.callees) == MAX_CALLEES:
            self.overflowed = True
        elif callee is None:
            callee = self.callees[key] = Callee(key, identity, tally)
        return callee


def add_span(edges: list[Any], start_ns: i64, end_ns: i64) -> None:
    """Add to a list of starts and ends. A full one joins its spans in pairs, at their length."""
    if edges and start_ns <= edges[-1]:
        edges[-1] = end_ns
        return
    if len(edges) == 2 * MAX_SPANS:
        for at in range(0, 2 * MAX_SPANS, 4):
            edges[at // 2] = edges[at]
            edges[at // 2 + 1] = edges[at + 1] + edges[at + 3] - edges[at + 2]
        del edges[MAX_SPANS:]
    edges += (start_ns, end_ns)


def stack_key(frame: Frame, scope_key: u64) -> u64:
    return hash_stack(mix(session.salt, scope_key), frame) | 1


def current_ledger() -> Ledger | None:
    return None if session.epoch is None else cython.cast(Epoch, session.epoch).ledger
