"""Measures what the line sampler costs the program, and how close its times are.

Run it on a quiet machine: python bench/sampling.py
"""

import statistics
import time

import ndprof

ROUNDS = 9


def loop(passes):
    total = 0
    for i in range(passes):
        total += i & 3


def recursion(n):
    return n if n < 2 else recursion(n - 1) + recursion(n - 2)


def pandas_loop(passes):
    import pandas as pd

    series = pd.Series(1.0, index=range(passes))
    for i in range(passes):
        series.iloc[i]


def cost(run):
    """Return the wall time and the processor time with the profiler, as multiples."""
    taken = {False: [], True: []}
    for _ in range(ROUNDS):
        for enabled in taken:
            if enabled:
                ndprof.OpProfiler.enable()
            wall, cpu = time.perf_counter(), time.process_time()
            run()
            taken[enabled].append((time.perf_counter() - wall, time.process_time() - cpu))
            ndprof.OpProfiler.disable()
            ndprof.OpProfiler.reset()
    plain, sampled = (list(map(statistics.median, zip(*taken[on], strict=True))) for on in taken)
    return sampled[0] / plain[0], sampled[1] / plain[1]


def line_error(slice_seconds, lead_in_seconds):
    """Return the relative error for a line of 50 ms that takes turns with one of 150 ms."""
    clock, true = time.perf_counter, 0.0
    passes = round(slice_seconds * 5e7)
    with ndprof.OpProfiler() as profiler:
        time.sleep(lead_in_seconds)
        while true < 0.05:
            start = clock()
            sum(range(passes))
            true += clock() - start
            sum(range(3 * passes))
    seconds = profiler.profile.line_seconds
    return abs(seconds[__file__, line_error.__code__.co_firstlineno + 8] / true - 1)


def sampler_share():
    """Return the processor time of the sampler's thread, as a share of a run of 3 s."""
    with ndprof.OpProfiler():
        wall, others = time.perf_counter(), time.process_time() - time.thread_time()
        while time.perf_counter() < wall + 3:
            loop(10_000)
        return (time.process_time() - time.thread_time() - others) / 3


def switch_microseconds():
    start = time.perf_counter()
    for _ in range(2000):
        ndprof.OpProfiler.enable()
        ndprof.OpProfiler.disable()
    return (time.perf_counter() - start) / 2000 * 1e6


if __name__ == "__main__":
    for name, run in {
        "Python loop, short": lambda: loop(4_000_000),
        "Python loop, long": lambda: loop(40_000_000),
        "recursion": lambda: recursion(32),
        "pandas loop, op hooks included": lambda: pandas_loop(50_000),
    }.items():
        print("{}: {:.3f}x wall time, {:.3f}x processor time".format(name, *cost(run)))
    print(f"the sampler's thread: {sampler_share():.1%} of a core")
    for slice_seconds in (0.05, 0.002, 0.00002):
        for lead_in in (0, 1):
            errors = sorted(line_error(slice_seconds, lead_in) for _ in range(9))
            print(
                f"a 50 ms line in slices of {slice_seconds * 1e3:g} ms, {lead_in} s into the run: "
                f"median error {errors[4]:.1%}, worst {errors[-1]:.1%}"
            )
    print(f"enable() and disable(): {switch_microseconds():.1f} us")
