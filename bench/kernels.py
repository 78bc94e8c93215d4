"""How much slower public NumPy kernels run under ndprof, and under cProfile.

    git clone https://github.com/spcl/npbench
    python bench/kernels.py npbench [NAME ...] [--rounds N] [--cold]

Each way of running gets a process of its own, so that the plain one has no hooks. The three take
turns, and a figure is the ratio of the least processor times of the kernel's thread. Every run has
a new profiler, and pays for making its rows. With `--cold`, it is also the first in its process.
"""

import argparse
import contextlib
import cProfile
import math
import multiprocessing
import os
import statistics
import time
import warnings
from pathlib import Path

from npbench import Kernel, kernels
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from ndprof import OpProfiler

WAYS = {"alone": contextlib.nullcontext, "ndprof": OpProfiler, "cProfile": cProfile.Profile}
WARM_RUNS = 3


def seconds(kernel: Kernel, way: str, runs: int) -> float:
    """Return the least time of so many runs in a forked process."""
    least = multiprocessing.RawValue("d", math.inf)
    if child := os.fork():
        os.waitpid(child, 0)
        return least.value
    try:
        for _ in range(runs):
            arguments = kernel.arguments()
            with WAYS[way]():
                start = time.thread_time()
                kernel.function(*arguments)
                least.value = min(least.value, time.thread_time() - start)
    finally:
        os._exit(0)


def main() -> None:
    parser = argparse.ArgumentParser(description="The slowdown of public kernels.")
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cold", action="store_true")
    options = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    rows = []
    for kernel in kernels(options.checkout, options.names):
        runs = 1 if options.cold else WARM_RUNS
        rounds = [[seconds(kernel, way, runs) for way in WAYS] for _ in range(options.rounds)]
        alone, ours, theirs = map(min, zip(*rounds, strict=True))
        rows.append((kernel.name, 1000 * alone, ours / alone, theirs / alone))
    rows.sort(key=lambda row: row[2])
    print(tabulate(rows, ["kernel", "ms alone", "ndprof", "cProfile"], floatfmt=".2f"))
    for column, way in ((2, "ndprof"), (3, "cProfile")):
        ratios = [row[column] for row in rows]
        print(f"{way}: {statistics.geometric_mean(ratios):.3f}x, at worst {max(ratios):.2f}x")
    print("target: 1.10x in the geometric mean, and none over 1.4x")


if __name__ == "__main__":
    main()
