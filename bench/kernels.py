"""How much slower public NumPy kernels run under ndprof, and under cProfile.

    git clone https://github.com/spcl/npbench
    python bench/kernels.py npbench [NAME ...] [--rounds N] [--cold]

Each way of running gets a process of its own, so that the plain one has no hooks. The three take
turns, and a figure is the ratio of their best processor times. Every run has a new profiler, and
pays for making its rows. With `--cold`, each is also the first run in its process.
"""

import argparse
import contextlib
import cProfile
import multiprocessing
import statistics
import time
import warnings
from pathlib import Path

from npbench import Kernel, kernels
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from ndprof import OpProfiler

WAYS = {"alone": contextlib.nullcontext, "ndprof": OpProfiler, "cProfile": cProfile.Profile}
#: The kernel being measured. Forked processes find it here, since its function does not pickle.
current: list[Kernel] = []


def seconds(way: str) -> float:
    (kernel,) = current
    arguments = kernel.arguments()
    with WAYS[way]():
        start = time.process_time()
        kernel.function(*arguments)
        return time.process_time() - start


def best_seconds(kernel: Kernel, rounds: int, cold: bool) -> list[float]:
    """Return the least time that the kernel takes in each of `WAYS`."""
    current[:] = [kernel]
    forking = multiprocessing.get_context("fork")
    with contextlib.ExitStack() as stack:
        runs_each = 1 if cold else None
        pools = {way: stack.enter_context(forking.Pool(1, None, (), runs_each)) for way in WAYS}
        times = [[pool.apply(seconds, [way]) for way, pool in pools.items()] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description="The slowdown of public kernels.")
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--cold", action="store_true")
    options = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    rows = []
    for kernel in kernels(options.checkout, options.names):
        alone, ours, theirs = best_seconds(kernel, options.rounds, options.cold)
        rows.append((kernel.name, 1000 * alone, ours / alone, theirs / alone))
    rows.sort(key=lambda row: row[2])
    print(tabulate(rows, ["kernel", "ms alone", "ndprof", "cProfile"], floatfmt=".2f"))
    for column, way in ((2, "ndprof"), (3, "cProfile")):
        ratios = [row[column] for row in rows]
        print(f"{way}: {statistics.geometric_mean(ratios):.3f}x, at worst {max(ratios):.2f}x")
    print("target: 1.10x in the geometric mean, and none over 1.4x")


if __name__ == "__main__":
    main()
