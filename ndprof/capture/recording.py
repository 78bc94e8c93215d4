"""Recordings: spans of a program, which may overlap, whose ops make up one profile each.

The core counts into one epoch at a time, and there is an epoch for each set of recordings that
ran together. So an op is counted once, however many recordings want it.
"""

import contextlib
import gc
import os
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ndprof.capture.core.clock import use_system_clock
from ndprof.capture.core.export import take_called_rows
from ndprof.capture.core.rows import Epoch, Gauge
from ndprof.capture.core.state import SESSION, Muted
from ndprof.capture.install import install
from ndprof.capture.lines import sampler
from ndprof.capture.lines.calls import disown_running_call
from ndprof.capture.lines.charging import follow
from ndprof.capture.opencl import collect_device_times
from ndprof.capture.snapshot import Tables, take_tables, working_directory
from ndprof.model.calls import Op
from ndprof.model.data import ProfileData
from ndprof.model.rows import Scope

#: Gets an op that wrote or computed, the names and values of its arguments, its output, and the
#: composite that made it, if one did. What it raises, the op raises.
Watcher = Callable[[Op, tuple[str, ...], tuple[object, ...], object, Op | None], None]
#: A row's number, op and scope; its calls, the timed ones, their time and their bytes.
RowTotals = tuple[int, Op, Scope, int, int, int, int]


class CaptureOptions(NamedTuple):
    """Where recordings overlap, the latest one's observers are called."""

    time_every_op: bool = False
    #: How many calls the timeline may hold; 0 for no timeline.
    events: int = 0
    watcher: Watcher | None = None
    #: Gets the op and its nanoseconds, the first time that a site takes over `long_op_ns`.
    on_long_op: Callable[[Op, int], None] | None = None
    long_op_ns: int = 0
    #: Keep less about calls on small arrays: no rows for those that NumPy makes, and of the others'
    #: stacks only the place and the user's innermost line. Counts of ops stay exact.
    brief: bool = False


_lock = threading.RLock()
_running: list["Recording"] = []
_epochs: dict[tuple["Recording", ...], Epoch] = {}


class Recording:
    """Collects every thread's ops between `start` and `stop`, as often as those are called."""

    def __init__(self) -> None:
        self.options = CaptureOptions()
        self._directory = ""
        self._has_run = False
        self._forget()

    @property
    def running(self) -> bool:
        return self in _running

    @property
    def is_empty(self) -> bool:
        """Whether a snapshot would hold nothing but `wall_ns`. Far cheaper than taking one."""
        return all(epoch.is_empty() and epoch.ledger.is_empty() for epoch in self._epochs)

    @property
    def has_overlapped(self) -> bool:
        return len(self._epochs) > 1

    @property
    def wall_ns(self) -> int:
        return max(self._wall_so_far(), 0)

    def start(self, options: CaptureOptions) -> None:
        with _lock:
            install()
            self.options = options
            if not self._has_run:
                self._has_run = True
                sampler.refill_credit()
            if not self.running:
                _running.append(self)
                self._directory = self._directory or working_directory()
                self._started_ns = SESSION.recorded_ns()
            _switch_epoch()

    def stop(self) -> None:
        with _lock:
            if self.running:
                _running.remove(self)
                _switch_epoch()
                # Open sections are timed until the switch, and must fit in the wall time.
                self._wall_ns += SESSION.recorded_ns() - self._started_ns

    def reset(self) -> None:
        """Forget what was recorded, and free what no other recording needs."""
        with _lock:
            shared = {members: _epochs.pop(members) for members in list(_epochs) if self in members}
            self._forget()
            _switch_epoch()
            for members, epoch in shared.items():
                if not any(epoch in member._epochs for member in members):
                    epoch.retire()
            collect_device_times()  # which lets go of the events of retired epochs

    def snapshot(self) -> ProfileData:
        with unrecorded(), _lock:
            return self.tables().completed()

    def tables(self) -> Tables:
        """Return a snapshot that is yet to be completed. Any thread may ask at any time."""
        collect_device_times()
        return take_tables(list(self._epochs), self._gauge, self.wall_ns, self._directory)

    def take_called_rows(self) -> list[RowTotals]:
        """Return the totals of the program's rows that have had calls since the last time."""
        return [totals for epoch in self._epochs for totals in take_called_rows(epoch)]

    def _forget(self) -> None:
        self._epochs: dict[Epoch, None] = {}
        self._gauge = Gauge()
        self._wall_ns = 0
        self._directory = working_directory() if self.running else ""
        self._started_ns = SESSION.recorded_ns()

    def _wall_so_far(self) -> int:
        return self._wall_ns + (SESSION.recorded_ns() - self._started_ns if self.running else 0)


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """Keep the profiler's own work in this thread out of the counts and the wall time."""
    started_ns = SESSION.recorded_ns()
    # The collector would scan our tables again and again, and run finalisers unrecorded.
    pauses_collector = gc.isenabled() and threading.active_count() == 1
    with Muted() as outermost:
        try:
            if pauses_collector:
                gc.disable()
            yield
        finally:
            if pauses_collector:
                gc.enable()
            # While other threads run the program, the time is theirs too.
            if outermost and threading.active_count() == 1:
                now = SESSION.recorded_ns()
                for recording in _running:
                    recording._wall_ns -= now - max(started_ns, recording._started_ns)


def _switch_epoch() -> None:
    members = tuple(_running)
    if not members:
        follow(None)
        SESSION.switch(None)
        return
    if members not in _epochs:
        _epochs[members] = Epoch(tuple(member._gauge for member in members))
    epoch = _epochs[members]
    watcher, long_ops = None, CaptureOptions()
    epoch.time_every_op, epoch.event_limit = False, 0
    epoch.is_brief = all(member.options.brief for member in members)
    for member in members:
        member._epochs[epoch] = None
        options = member.options
        epoch.time_every_op |= options.time_every_op or options.events > 0
        epoch.event_limit = max(epoch.event_limit, options.events)
        watcher = options.watcher or watcher
        long_ops = options if options.on_long_op else long_ops
    if epoch.event_limit:
        use_system_clock()
    epoch.observe(watcher, long_ops.on_long_op, long_ops.long_op_ns)
    follow(epoch)
    SESSION.switch(epoch, not (epoch.time_every_op or epoch.observed), epoch.is_brief)


def _start_afresh_in_child() -> None:
    """What was counted before a fork is the parent's to report."""
    global _lock
    _lock = threading.RLock()
    sampler.set_up()
    disown_running_call()
    for recording in {member for members in _epochs for member in members}:
        recording.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh_in_child)
