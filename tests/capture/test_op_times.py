"""Which calls are timed, and what their time holds."""

import math
import os
import time

import numpy as np
import pytest
from recorded_rows import rows_of

from ndprof import OpProfiler

MATRIX = np.eye(20) + 1


def test_a_callbacks_ops_are_not_timed_twice():
    class Slow:
        def __neg__(self):
            time.sleep(0.02)

    slow = np.array([Slow()])
    with OpProfiler() as run:
        np.apply_along_axis(lambda row: (np.negative(slow), 0)[1], 1, np.ones((3, 1)))
    assert rows_of(run.profile, "negative")[0].timing.total_ns >= 0.02e9
    assert run.profile.op_ns <= run.profile.data.wall_ns


@pytest.mark.parametrize(
    ("elements", "op"), [(np.ravel, "getitem"), (np.ndenumerate, "ndenumerate.next")]
)
def test_the_interpreters_time_after_a_tiny_op_is_kept(elements, op):
    with OpProfiler() as run:
        for _ in elements(np.ones(10_000)):
            sum(range(50))
    assert sum(row.gap_ns for row in rows_of(run.profile, op)) > 0


def test_only_hot_tiny_rows_are_sampled_and_an_option_times_all():
    def timed_share(calls, size, **options):
        a = np.ones(size)
        with OpProfiler(**options) as run:
            for _ in range(calls):
                np.sin(a)
        (row,) = run.profile.data.rows
        assert row.count == sum(count for _, count in row.timing.buckets) == calls
        return row.timing.timed / calls

    assert timed_share(50_000, 2) < 1
    assert timed_share(50_000, 2, time_every_op=True) == 1
    assert timed_share(50, 2) == 1
    assert timed_share(150, 200_000) == 1


def test_a_rare_slow_call_among_tiny_ones_is_timed():
    values, few, many = np.arange(2), np.array([1, 1]), np.array([1, 2_000_000])
    with OpProfiler() as run:
        for step in range(1, 15_001):
            values.repeat(few if step % 5000 else many)
    (row,) = rows_of(run.profile, "repeat")
    assert row.timing.calls_over(200_000)[0] >= 3


@pytest.mark.skipif(os.name == "nt", reason="Windows counts a thread's time too coarsely")
def test_waiting_is_kept_apart_from_work():
    pause = np.frompyfunc(time.sleep, 1, 1)
    with OpProfiler() as run:
        pause(np.full(2, 0.02))
    (row,) = rows_of(run.profile, pause.__name__)
    assert 0.035e9 < row.waited_ns <= row.timing.total_ns


@pytest.mark.parametrize("calls", [1, 2, 50])
def test_a_rows_histogram_spans_its_shortest_and_longest_call(calls):
    with OpProfiler(time_every_op=True) as run:
        for _ in range(calls):
            MATRIX[0, 0], MATRIX + 1, np.linalg.inv(MATRIX)
    for timing in (row.timing for row in run.profile.data.rows):
        buckets, counts = zip(*timing.buckets, strict=True)
        ends = [math.floor(8 * math.log2(ns)) for ns in (timing.min_ns, timing.max_ns)]
        assert ([buckets[0], buckets[-1]], sum(counts)) == (ends, timing.count)


def test_an_ops_time_lies_between_what_the_system_clock_shows_inside_and_around_it():
    def pause(row):
        started = time.perf_counter_ns()
        time.sleep(0.02)
        return time.perf_counter_ns() - started

    timed_pause = np.frompyfunc(pause, 1, 1)
    with OpProfiler() as run:
        started = time.perf_counter_ns()
        inside = timed_pause(0)
        around = time.perf_counter_ns() - started
    assert 0.99 * inside < run.profile.op_ns < 1.01 * around
