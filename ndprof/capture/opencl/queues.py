"""Follows commands to their end by polling their events.

Nothing here waits or asks for a flush, but some drivers flush a queue when an event is polled.
"""

from __future__ import annotations

import os
from collections import deque
from itertools import islice
from typing import Any

import cython
from cython.cimports.ndprof.capture.core.native import Flag, Obj, Py_INCREF, Size, i64
from cython.cimports.ndprof.capture.core.rows import ON_QUEUE, Row
from cython.cimports.ndprof.capture.opencl.clocks import DeviceClock
from cython.cimports.ndprof.capture.opencl.queues import BATCH, MAX_AHEAD, MAX_IN_FLIGHT, SUBMIT_NS

from ndprof.capture.core.state import Muted
from ndprof.capture.opencl import extension, notes
from ndprof.model.device import MAX_QUEUES, DeviceWork, Queue

# Looked up once, as each command needs four of these calls.
cl = extension()
read_info, read_time = cl.Event.get_info, cl.Event.get_profiling_info
EXECUTION_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS
QUEUED, SUBMITTED = cl.profiling_info.QUEUED, cl.profiling_info.SUBMIT
STARTED, ENDED = cl.profiling_info.START, cl.profiling_info.END

#: The tracks that have commands in flight.
busy: dict[Track, object] = {}
#: By the device's name: its clock, and what profiles have to say of a wrong one.
clocks: dict[str, DeviceClock] = {}
clock_notes: dict[str, str] = {}
in_flight = followed = 0


@cython.no_gc
@cython.cclass
class Work:
    """The running sums of a `DeviceWork`. Run, delay and start-up are in the clock's ticks."""

    commands: i64
    completed: i64
    timed: i64
    nbytes: i64
    run_ns: i64
    delay_ns: i64
    startup_ns: i64
    wait_ns: i64
    idle_ns: i64
    allocations: i64
    reused: i64
    freed: i64
    lent: i64
    #: Whether these are mappings that discard what the memory held, and so download nothing.
    discards: Flag
    queues: tuple[Queue, ...] | None
    latest_queue: object
    clock: DeviceClock | None

    def note_queue(self, track: Track) -> None:
        if track.queue is not self.latest_queue:
            self.latest_queue, self.clock = track.queue, track.clock
            known = self.queues or ()
            if track.queue not in known and len(known) < MAX_QUEUES:
                self.queues = (*known, track.queue)

    def ns(self, ticks: i64) -> i64:
        return ticks if self.clock is None else self.clock.ns(ticks)

    def summary(self) -> DeviceWork:
        return DeviceWork(
            self.commands,
            self.completed,
            self.timed if self.clock is None or self.clock.rate else 0,
            self.nbytes,
            self.ns(self.run_ns),
            self.ns(self.delay_ns),
            self.ns(self.startup_ns),
            self.wait_ns,
            self.idle_ns,
            self.allocations,
            self.reused,
            self.freed,
            self.lent,
            self.queues or (),
        )


@cython.no_gc
@cython.freelist(64)
@cython.cclass
class Flight:
    """A command that has been queued, between two readings of the host's clock."""

    event: Any
    row: Row
    before_ns: i64
    after_ns: i64
    blocking: Flag
    #: An unmapping only adds to the time of its mapping.
    unmaps: Flag
    #: For a row's first launch: the events of commands that it may have to share the device with.
    ahead: list[Any] | None
    #: The wait that left the queue empty before this command, and how long that took.
    emptied_by: Work | None
    waited_ns: i64


@cython.no_gc
@cython.cclass
class Track:
    """One command queue. It holds no reference to the queue."""

    def __init__(self, queue: Queue, device: str, profiled: Flag) -> None:
        self.queue, self.device, self.profiled = queue, device, profiled
        self.clock = clocks.setdefault(device, DeviceClock())
        #: If profiling was added, the list of properties that the program asked for.
        self.requested: list[int] | None = None
        self.flights: deque[Flight] = deque()
        self.last_end = self.clock_offset = self.waited_ns = 0
        self.emptied_by: Work | None = None

    def depart(self, event: Any, row: Row, before_ns: i64, after_ns: i64) -> Flight:
        flight: Flight = Flight.__new__(Flight)
        flight.event, flight.row = event, row
        flight.before_ns, flight.after_ns = before_ns, after_ns
        flight.emptied_by, flight.waited_ns = self.emptied_by, self.waited_ns
        self.emptied_by = None
        return flight

    def follow(self, flight: Flight) -> None:
        """Beyond the cap, a command is counted and its time stays unknown."""
        global in_flight, followed
        followed += 1
        if followed % BATCH == 0:
            for track in list(busy):
                cython.cast(Track, track).poll()
        if in_flight < MAX_IN_FLIGHT:
            in_flight += 1
            busy[self] = None
            self.flights.append(flight)

    def follow_unmapping(self, event: Any, row: Row) -> None:
        flight: Flight = self.depart(event, row, 0, 0)
        flight.unmaps = True
        self.follow(flight)

    def commands_ahead(self) -> list[Any]:
        """Return the events of the device's unfinished commands that `last_end` will not cover."""
        events = []
        track: Track
        for track in list(busy):
            if track.clock is self.clock and not (track is self and self.queue.in_order):
                track.poll()
                latest = islice(reversed(track.flights), 1 if track.queue.in_order else MAX_AHEAD)
                events += [cython.cast(Flight, flight).event for flight in latest]
        return events

    def poll(self) -> None:
        """Land the finished commands at the front."""
        global in_flight
        while self.flights:
            flight: Flight = self.flights[0]
            status: Size = status_of(flight.event)
            if status > 0:
                return
            self.flights.popleft()
            in_flight -= 1
            if status == 0:  # a negative one is an error
                self.land(flight)
        busy.pop(self, None)

    def sweep(self) -> None:
        """Also look behind unfinished commands, and drop those that no recording wants."""
        global in_flight
        for _ in range(len(self.flights)):
            flight: Flight = self.flights.popleft()
            if flight.row.epoch.retired:
                in_flight -= 1
            elif status_of(flight.event) == 0:
                in_flight -= 1
                self.land(flight)
            else:
                self.flights.append(flight)
        self.poll()

    def land(self, flight: Flight) -> i64:
        """Add up a completed command. Return how long earlier commands held it up."""
        work: Work = work_of(flight.row)
        work.completed += not flight.unmaps
        if not self.profiled:
            return 0
        event, needs_submit = flight.event, flight.ahead is not None or flight.blocking
        try:
            queued: i64 = read_time(event, QUEUED)
            submitted: i64 = read_time(event, SUBMITTED) if needs_submit else queued
            started: i64 = read_time(event, STARTED)
            ended: i64 = read_time(event, ENDED)
        except cl.Error:
            return 0
        if not 0 < queued <= started <= ended:  # some drivers stamp only some commands
            return 0

        clock: DeviceClock = self.clock
        ready: i64 = min(max(queued, submitted, self.last_end), started)
        if flight.ahead is not None:
            work.startup_ns += max(started - max(ready, last_end_of(flight.ahead, started)), 0)
        work.run_ns += ended - started
        if flight.unmaps:
            # NVIDIA's driver does not stamp a mapping that discards. All its time is here.
            work.timed += work.discards and work.timed < work.completed
        else:
            work.timed += 1
            work.delay_ns += started - queued
            clock.compare(queued, flight.before_ns, flight.after_ns)
            # The two clocks drift, but the command was queued between the two readings.
            self.clock_offset = max(self.clock_offset, flight.before_ns - clock.ns(queued))
            self.clock_offset = min(self.clock_offset, flight.after_ns - clock.ns(queued))
        if flight.emptied_by is not None and self.last_end:
            idle_ns: i64 = clock.ns(max(queued - self.last_end, 0))
            flight.emptied_by.idle_ns += min(idle_ns, flight.waited_ns)
        self.last_end = max(self.last_end, ended)
        if flight.row.epoch.event_limit and clock.rate:
            self.log(flight, started, ended)
        held_ns: i64 = clock.ns(ready - queued)
        return held_ns if held_ns > SUBMIT_NS else 0

    def log(self, flight: Flight, started: i64, ended: i64) -> None:
        """Put a command on the timeline, in the host's time."""
        start_ns: i64 = self.clock.ns(started) + self.clock_offset
        run_ns: i64 = self.clock.ns(ended - started)
        flight.row.epoch.log_at(flight.row.id, start_ns, run_ns, ON_QUEUE, self.queue.number)


def status_of(event: Any) -> Size:
    """Return 0 for a completed command, more for an unfinished one, and less for one in error."""
    try:
        return read_info(event, EXECUTION_STATUS)
    except cl.Error:
        return -1


def last_end_of(events: list[Any], otherwise: i64) -> i64:
    """Return when the last of some commands ended, if all have and their queues keep times."""
    for event in events:
        if status_of(event):  # NVIDIA's driver would give the stamps of an earlier command
            return otherwise
    try:
        return max([read_time(event, ENDED) or otherwise for event in events], default=0)
    except cl.Error:
        return otherwise


def work_of(row: Row) -> Work:
    if row.work is None:
        row.work = Work.__new__(Work)
    return cython.cast(Work, row.work)  # type: ignore[no-any-return]


def note_wait(work: Work, waited_ns: i64) -> None:
    """Count a wait that has just ended, and mark the queues that it has left empty."""
    work.wait_ns += waited_ns
    track: Track
    for track in list(busy):
        track.poll()
        if not track.flights:
            track.emptied_by, track.waited_ns = work, waited_ns


def collect() -> None:
    track: Track
    with Muted():
        for track in list(busy):
            track.sweep()
    for device, clock in clocks.items():
        notes.discard(clock_notes.pop(device, ""))
        if clock.rate != 1:
            clock_notes[device] = _clock_note(device, clock.rate)
    notes.update(clock_notes.values())


def _clock_note(device: str, rate: float) -> str:
    remedy = f"are estimates, scaled by {rate:.3g}" if rate else "are left out"
    return f"The clock of {device} disagrees with the host's, so its times {remedy}."


def _abandon_in_child() -> None:
    """The driver's threads do not survive a fork, so even releasing an event could hang."""
    global in_flight
    track: Track
    for track in busy:
        Py_INCREF(cython.cast(Obj, track.flights))
        track.flights = deque()
    busy.clear()
    in_flight = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_in_child)
