"""Where ops are counted: an epoch holds sites, a site holds rows, and links join rows."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.stdlib import calloc, free, realloc
from cython.cimports.ndprof.capture.core.native import (
    Flag,
    Obj,
    Pointer,
    Pointers,
    Py_None,
    PyThread_get_thread_ident,
    Size,
    i64,
    mix,
    u64,
)
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.rows import (
    BLOCK_BYTES,
    MAX_LINKS,
    ON_THREAD,
    REMEMBERED_LINKS,
    EventRecord,
    Events,
    Level,
    Link,
    LinkCounts,
    Share,
    Shares,
)
from cython.cimports.ndprof.capture.core.state import session
from cython.cimports.ndprof.capture.core.stopwatch import Stopwatch
from cython.cimports.ndprof.capture.core.table import Table, clear, put, release, slot_for


@cython.no_gc
@cython.cclass
class Gauge:
    """The bytes that one recording's results hold now, and the most that they ever held."""

    level: Level


@cython.no_gc
@cython.cclass
class Epoch:
    """All that is counted while one particular set of recordings is running."""

    latest_called: Obj
    site_cache: Table
    sites_by_key: Table
    rows_by_key: Table
    links_by_key: Table
    firsts: Table

    def __init__(self, gauges: tuple[Gauge, ...]) -> None:
        self.gauges = gauges
        self.retired = False
        self.time_every_op = self.is_brief = False
        self.latest_called = Py_None
        self.observe(None, None, 0)
        self.event_limit = self.event_count = self.event_capacity = 0
        self.events, self.events_lost = cython.NULL, False
        self.sections: dict[str, object] = {}
        self.scopes: dict[int, object] = {}
        self.ledger: Any = None
        self.caps_reached: set[str] = set()
        self.sites: list[Site] = []
        self.rows: list[Row] = []
        clear(cython.address(self.site_cache))
        clear(cython.address(self.sites_by_key))
        clear(cython.address(self.rows_by_key))
        clear(cython.address(self.firsts))
        clear(cython.address(self.links_by_key))
        self.block, self.block_left = cython.NULL, 0
        self.newest_link = cython.NULL
        self.link_count = self.node_count = 0

    def __dealloc__(self) -> None:
        release(cython.address(self.site_cache))
        release(cython.address(self.sites_by_key))
        release(cython.address(self.rows_by_key))
        release(cython.address(self.links_by_key))
        release(cython.address(self.firsts))

    def observe(self, watcher: object, on_long_op: object, long_op_ns: i64) -> None:
        """Set the callbacks that `CaptureOptions` describes."""
        self.watcher, self.on_long_op, self.long_op_ns = watcher, on_long_op, long_op_ns
        self.observed = watcher is not None or on_long_op is not None

    def is_empty(self) -> bool:
        return not (self.rows or self.sections)

    def retire(self) -> None:
        """Free everything. Rows that a running op or a live array refers to outlast this."""
        self.retired = True
        clear(cython.address(self.site_cache))
        clear(cython.address(self.sites_by_key))
        clear(cython.address(self.rows_by_key))
        clear(cython.address(self.firsts))
        self.latest_called = Py_None
        self.sites.clear()
        self.rows.clear()
        self.sections.clear()
        self.ledger = None
        self.observe(None, None, 0)
        clear(cython.address(self.links_by_key))
        self.newest_link, self.block_left = cython.NULL, 0
        while self.block:
            older = cython.cast(Pointers, self.block[0])
            free(self.block)
            self.block = older
        free(self.events)
        self.events, self.event_limit = cython.NULL, 0
        session.serial += 1

    def reserve(self, size: Size) -> Pointer:
        """Return zeroed memory that lasts until `retire`, or NULL.

        What a loop's ops need then lies together, and not in the gaps between the program's arrays.
        """
        if size > self.block_left:
            block = cython.cast(Pointers, calloc(1, BLOCK_BYTES))
            if not block:
                return cython.NULL
            block[0], self.block = self.block, block
            self.block_left = BLOCK_BYTES - cython.sizeof(Pointer)
        place = cython.cast(cython.p_char, self.block) + BLOCK_BYTES - self.block_left
        self.block_left -= size
        return place

    def link_between(self, source: u64, target: u64, kind: Size) -> Link:
        link = cython.cast(Link, slot_for(self.links_by_key, link_key(source, target, kind)).value)
        if not link:
            link = self.new_link(source, target, kind)
            self.file_link(link)
        return link

    def new_link(self, source: u64, target: u64, kind: Size) -> Link:
        if self.link_count == MAX_LINKS:
            self.caps_reached.add("links")
            return cython.NULL
        link = cython.cast(Link, self.reserve(cython.sizeof(LinkCounts)))
        if not link:
            raise MemoryError
        link.source, link.target, link.kind, link.older = source, target, kind, self.newest_link
        self.newest_link = link
        self.link_count += 1
        return link

    def file_link(self, link: Link) -> None:
        if link and not link.is_filed:
            key: u64 = link_key(link.source, link.target, link.kind)
            put(cython.address(self.links_by_key), key, link)
            link.is_filed = True

    def log_event(self, subject: u64, start_ns: i64, duration_ns: i64) -> None:
        """`subject` is the id of a row or of a section's totals."""
        self.log_at(subject, start_ns, duration_ns, ON_THREAD, PyThread_get_thread_ident())

    def log_at(
        self, subject: u64, start_ns: i64, duration_ns: i64, lane: Size, thread: u64
    ) -> None:
        if self.event_count == self.event_capacity < self.event_limit:
            capacity: Size = 2 * self.event_capacity + 1024
            larger: Pointer = realloc(self.events, capacity * cython.sizeof(EventRecord))
            if larger:
                self.events, self.event_capacity = cython.cast(Events, larger), capacity
        if self.event_count >= min(self.event_limit, self.event_capacity):
            self.events_lost = True
            return
        self.events[self.event_count] = EventRecord(
            subject=subject,
            thread=thread,
            lane=lane,
            start_ns=start_ns,
            duration_ns=duration_ns,
        )
        self.event_count += 1


@cython.no_gc
@cython.cclass
class Site:
    """One op, called from one stack in one section, within one enclosing row or none."""

    operation: Operation
    #: The row of the latest call, which the next call most likely shares.
    latest_row: Obj
    #: The site that came after this one last time, and its key.
    next_key: u64
    next_site: Obj


@cython.no_gc
@cython.cclass
class Row:
    """The calls of a site that have one form of arguments."""

    id: u64
    epoch: Epoch
    site: Site
    on_device: Flag
    held: i64
    shares: Shares
    share_count: cython.int
    only_share: Share
    watch: Stopwatch
    links: list[Link]

    def __dealloc__(self) -> None:
        if self.share_count > 1:
            free(self.shares)
        free(self.watch.buckets)

    def find_link(self, source: u64, kind: Size) -> Link:
        """Most rows have one link of a kind, which goes into the table only when a second comes."""
        if kind >= REMEMBERED_LINKS:
            return self.epoch.link_between(source, self.id, kind)
        link: Link
        if self.links[kind]:
            self.epoch.file_link(self.links[kind])
            link = self.epoch.link_between(source, self.id, kind)
        else:
            link = self.epoch.new_link(source, self.id, kind)
        self.links[kind] = link or self.links[kind]
        return link


def link_key(source: u64, target: u64, kind: Size) -> u64:
    return mix(mix(mix(1, source), target), kind) | 1


def new_row(epoch: Epoch, site: Site) -> Row:
    row: Row = Row.__new__(Row)
    row.id = session.new_id()
    row.epoch, row.site, row.on_device = epoch, site, site.operation.on_device
    row.share_count = len(epoch.gauges)
    row.shares = cython.address(row.only_share)
    if row.share_count > 1:
        row.shares = cython.cast(Shares, calloc(row.share_count, cython.sizeof(Share)))
    if not row.shares:
        raise MemoryError
    for index in range(row.share_count):
        row.shares[index].level = cython.address(cython.cast(Gauge, epoch.gauges[index]).level)
    return row
