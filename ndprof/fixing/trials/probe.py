"""Stands before a region of the running program, and starts a trial on some of its entries.

It is loaded before the program's first line, and so must not import NumPy: the program may have
yet to set the variables that NumPy reads.
"""

import contextlib
import functools
import importlib
import mmap
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from threading import Lock, get_ident
from time import perf_counter, thread_time_ns
from typing import Any

import msgspec

from ndprof.fixing.trials.records import COUNTS, PLANS, RECORDS, Plans, Record
from ndprof.unmocked import append_bytes, read_bytes, system, write_bytes

#: After the first entries, every so many times as many is tried: 1, 2, 6, 18 and so on.
_SPACING = 3
#: So many are tried even if the probe's own time is up, as the first often has zeros alone.
_ALWAYS_TRIED = 2
#: Entries of further kinds are not tried for that reason alone.
_MOST_KINDS = 16
_BITS_OF_ONE_SIZE = 4
#: `np.shares_memory` gives up after this much work, and then the arrays count as overlapping.
_MOST_OVERLAP_WORK = 10_000
#: A trial that uses no processor time for so long waits for a thread that the fork has not got.
_STALL_SECONDS = 3.0
#: One that is still at work after so long is caught in compiled code.
_LONGEST_SECONDS = 90.0

Pair = Callable[[], tuple[Any, Any]]


class _Process:
    """What the probes of one process share."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.plans = msgspec.json.decode(read_bytes(f"{folder}/{PLANS}"), type=Plans)
        self.seconds_left = self.plans.total_seconds
        #: The thread that is having a trial run, and whether this is that trial's process.
        self.trying: int | None = None
        self.is_trial = False
        self._count_anew()
        if sys.platform != "win32":
            system.register_at_fork(after_in_child=self._count_anew)

    def _count_anew(self) -> None:
        """Entries are counted in a file, so that the count outlasts a worker that is killed."""
        self.is_trial = self.is_trial or self.trying == get_ident()
        if self.is_trial:
            return
        self.trying, self.one_trial = None, Lock()
        path = f"{self.folder}/{COUNTS}-{system.getpid()}"
        write_bytes(path, bytes(8 * len(self.plans.plans)))
        descriptor = system.open(path, system.O_RDWR)
        self.entries = memoryview(mmap.mmap(descriptor, 0)).cast("Q")
        system.close(descriptor)


_process = functools.cache(_Process)


@functools.cache
def probe(folder: str, number: int) -> "Probe":
    return Probe(_process(folder), number)


class Probe:
    def __init__(self, process: _Process, number: int) -> None:
        self._process, self._number = process, number
        self._plan = process.plans.plans[number]
        self._overlapping: set[int] = set()
        self._kinds: set[object] = set()
        self._next_entry, self._spent_seconds = 1, 0.0
        self._is_finished = not (self._plan.can_repeat and hasattr(os, "fork"))
        self._pid, self._entry, self._start_ns = system.getpid(), 0, 0

    def __reduce__(self) -> tuple[object, ...]:
        """joblib and Dask pickle a script's functions together with their globals."""
        return probe, (self._process.folder, self._number)

    def is_due(self, inputs: Callable[[], Sequence[Any]], *pairs: Pair) -> bool:
        """Check one entry, and return whether to try the versions on it."""
        process = self._process
        if process.is_trial:
            return False
        process.entries[self._number] = entry = process.entries[self._number] + 1
        try:
            values = inputs()
        except (AttributeError, NameError):  # the region may not get as far as reading that
            values = ()
        if pairs:
            self._check_overlaps(pairs)
        kind = tuple(map(_kind_of, values))
        if entry >= self._next_entry:
            self._next_entry = 2 if entry == 1 else entry * _SPACING
        elif kind in self._kinds or len(self._kinds) >= _MOST_KINDS:
            return False
        is_new = kind not in self._kinds
        self._kinds.add(kind)
        if process.plans.nudges:
            from ndprof.fixing.trials.perturbing import nudge

            nudge(values)
            return False
        if is_new:  # one slow region must not leave the others untried
            has_time = process.seconds_left > -process.plans.total_seconds
        else:
            is_due = entry <= _ALWAYS_TRIED or self._spent_seconds < process.plans.probe_seconds
            has_time = is_due and process.seconds_left > 0
        return has_time and not self._is_finished

    def compare(self, *functions: Callable[[], Any]) -> None:
        """Try the old code and then each version, in a copy of this process."""
        from ndprof.fixing.trials.trial import run_trial

        process = self._process
        with process.one_trial:
            if any(version.compiles for version in self._plan.versions):
                self._start_ns = _start_numba()
            started, process.trying = perf_counter(), get_ident()
            self._pid, self._entry = system.getpid(), process.entries[self._number]
            seconds = max(process.seconds_left / 2, process.plans.probe_seconds)
            trial = functools.partial(run_trial, self._plan, functions, self._record, seconds)
            self._is_finished = not _succeeds_in_fork(trial)
            process.trying = None
            self._spent_seconds += perf_counter() - started
            process.seconds_left -= perf_counter() - started

    def _record(self, version: int, **fields: Any) -> None:
        fields |= {"probe": self._number, "process": self._pid, "entry": self._entry}
        fields["start_ns"] = self._start_ns
        line = msgspec.json.encode(Record(version=version, **fields))
        append_bytes(f"{self._process.folder}/{RECORDS}", line + b"\n")

    def _check_overlaps(self, pairs: Sequence[Pair]) -> None:
        for position, pair in enumerate(pairs):
            if position not in self._overlapping and _may_overlap(pair):
                self._overlapping.add(position)
                for number, version in enumerate(self._plan.versions):
                    if position in version.disjoint:
                        self._record(number, overlaps=True)


@functools.cache
def _start_numba() -> int:
    """Do this once and before any fork. Return how long it adds to a run of the program."""
    started, is_running = thread_time_ns(), "numba" in sys.modules
    with contextlib.suppress(Exception):  # the trial will tell
        importlib.import_module("numba").njit(lambda: 0)()
    return 0 if is_running else thread_time_ns() - started


def _kind_of(value: Any) -> object:
    """An array of a very different size may take another path, and tells more of the gain."""
    if type(value).__name__ == "ndarray":
        return value.dtype, value.ndim, value.size.bit_length() // _BITS_OF_ONE_SIZE
    return type(value)


def _succeeds_in_fork(function: Callable[[], bool]) -> bool:
    """Call it in a copy of this process, and end that if it is stuck."""
    import psutil

    try:
        with warnings.catch_warnings(action="ignore"):  # of forking beside other threads
            child = system.fork()
    except OSError:
        return False
    if not child:
        try:
            system._exit(0 if function() else 1)
        finally:
            system._exit(1)
    process, deadline, used = psutil.Process(child), perf_counter() + _LONGEST_SECONDS, None
    while True:
        try:
            return process.wait(_STALL_SECONDS) == 0
        except psutil.TimeoutExpired:
            before, used = used, process.cpu_times()
            if used == before or perf_counter() > deadline:
                process.kill()


def _may_overlap(pair: Pair) -> bool:
    try:
        first, second = pair()
    except (AttributeError, NameError):
        return True
    np = sys.modules.get("numpy")
    if np is None or not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return first is second and not isinstance(first, int | float | complex | None)
    try:
        return bool(np.shares_memory(first, second, max_work=_MOST_OVERLAP_WORK))
    except np.exceptions.TooHardError:
        return True
