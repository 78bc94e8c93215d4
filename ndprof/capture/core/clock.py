"""The clock that times ops: the processor's counter where Linux trusts it, or else the system's.

The system's clock reads the same counter, but first waits for all earlier instructions, and takes
three times as long.
"""

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core.clock import (
    CALIBRATION_NS,
    READINGS,
    Reading,
    op_clock,
    op_clock_ns,
)
from cython.cimports.ndprof.capture.core.native import clock_ns, cycles, i64, u64

from ndprof.unmocked import read_bytes

CLOCK_SOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"


def use_system_clock() -> None:
    """Keep to it from now on. The counter drifts from it, which a timeline would show."""
    if op_clock.cycle_ns:
        op_clock.cycle_ns = 0
        op_clock.cost_ns = measure_cost()


def has_steady_counter() -> bool:
    """Whether the counter runs at one rate, and alike on every core."""
    try:
        return read_bytes(CLOCK_SOURCE) == b"tsc\n" and cycles() != 0
    except OSError:
        return False


def calibrate() -> None:
    first: Reading = read_both()
    while clock_ns() < first.ns + CALIBRATION_NS:
        pass
    last: Reading = read_both()
    op_clock.origin = last
    op_clock.cycle_ns = cython.cast(cython.double, last.ns - first.ns) / (
        last.cycles - first.cycles
    )


def read_both() -> Reading:
    best = Reading(cycles=0, ns=0)
    narrowest: u64 = ~cython.cast(u64, 0)
    for _ in range(READINGS):
        before: u64 = cycles()
        now: i64 = clock_ns()
        width: u64 = cycles() - before
        if width < narrowest:
            best, narrowest = Reading(cycles=before + width // 2, ns=now), width
    return best


def measure_cost() -> i64:
    best: i64 = 1_000_000
    for _ in range(READINGS):
        start: i64 = op_clock_ns()
        for _ in range(31):
            op_clock_ns()
        best = min(best, (op_clock_ns() - start) // 32)
    return best


if has_steady_counter():
    calibrate()
op_clock.cost_ns = measure_cost()
