"""Checks a device's clock against the host's. Some drivers give ticks where nanoseconds are due."""

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core.native import i64
from cython.cimports.ndprof.capture.opencl.clocks import SLACK_NS, WRONG_FACTOR

#: A wrong clock is corrected once the bounds on its rate are within this ratio of each other.
KNOWN_WITHIN = cython.declare(cython.double, 1.2)


@cython.no_gc
@cython.cclass
class DeviceClock:
    """A command is stamped while the host queues it, so any two commands bound the clock's rate.

    The bounds hold however long the host is held up, which only makes them wider.
    """

    def __init__(self) -> None:
        #: Nanoseconds in a tick: 1 for a sound clock, and 0 for a wrong one not yet measured.
        self.rate = 1.0
        #: The bounds on that.
        self.fastest, self.slowest = 0.0, float("inf")
        #: The command that later ones are compared with.
        self.stamp = self.before_ns = self.after_ns = 0

    def compare(self, stamp: i64, before_ns: i64, after_ns: i64) -> None:
        """Take the stamp of a command that was queued between two readings of the host's clock."""
        ticks: cython.double = stamp - self.stamp
        if self.stamp and ticks > 0 and before_ns >= self.after_ns:
            least_ns: i64 = max(before_ns - self.after_ns - SLACK_NS, 0)
            self.narrow(least_ns / ticks, (after_ns - self.before_ns + SLACK_NS) / ticks)
        if not self.stamp or 4 * (after_ns - before_ns) < self.after_ns - self.before_ns:
            self.stamp, self.before_ns, self.after_ns = stamp, before_ns, after_ns

    def narrow(self, fastest: cython.double, slowest: cython.double) -> None:
        # Bounds that contradict each other come from drift or a stray stamp. The later ones win.
        if fastest <= self.slowest and slowest >= self.fastest:
            fastest, slowest = max(fastest, self.fastest), min(slowest, self.slowest)
        self.fastest, self.slowest = fastest, slowest
        if fastest < WRONG_FACTOR and slowest * WRONG_FACTOR > 1:
            self.rate = 1
        else:
            self.rate = (fastest + slowest) / 2 if slowest <= KNOWN_WITHIN * fastest else 0

    def ns(self, ticks: i64) -> i64:
        return ticks if self.rate == 1 else cython.cast(i64, ticks * self.rate)
