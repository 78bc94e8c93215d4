"""The time, as replay reads it."""

import sys
import time
from collections.abc import Callable
from typing import Any

#: A shorter call is seldom interrupted, and reading the processor's clock would distort it.
_LONG_NS = 200_000
#: On a busy machine, replay takes at most this many times its budget.
_LONGEST_STRETCH = 4


class Clock:
    #: The wall time and the processor time from which only the latter counts.
    _marks: tuple[int, int] | None = None

    def count_processor_time(self) -> None:
        """From now on, let a busy machine cost replay patience and not measurements."""
        self._marks = self._marks or (time.perf_counter_ns(), time.thread_time_ns())

    def now(self) -> int:
        if self._marks is None:
            return time.perf_counter_ns()
        wall, busy = self._marks
        elapsed = time.perf_counter_ns() - wall
        return wall + max(time.thread_time_ns() - busy, elapsed // _LONGEST_STRETCH)

    def time(self, function: Callable[..., object], *arguments: Any) -> int:
        """Return how long a call takes, without the time for which other processes held it up."""
        busy = time.thread_time_ns()
        started = time.perf_counter_ns()
        result = function(*arguments)
        elapsed = time.perf_counter_ns() - started
        busy = time.thread_time_ns() - busy
        del result  # not before, as the recorded time does not include freeing it either
        # Windows counts processor time in ticks that are longer than most calls.
        return min(elapsed, busy) if elapsed > _LONG_NS and sys.platform != "win32" else elapsed
