"""How much slower recursive programs run under the profiler, and how many rows they make.

    python bench/recursion.py

The target is 1.6x, with few more rows at ten times the size.
"""

import statistics
import timeit
from functools import partial
from typing import Any

import numpy as np
from tabulate import tabulate

from ndprof import OpProfiler

ROUNDS = 7


def quicksort(x: Any) -> Any:
    if len(x) <= 1:
        return x
    pivot = x[len(x) // 2]
    return np.concatenate([quicksort(x[x < pivot]), x[x == pivot], quicksort(x[x > pivot])])


def median_split(x: Any) -> Any:
    if len(x) <= 2:
        return x.sum()
    middle = np.median(x)
    return median_split(x[x <= middle]) + median_split(x[x > middle])


def main() -> None:
    table = []
    for program in (quicksort, median_split):
        for size in (20_000, 200_000):
            job, ratios = partial(program, np.random.default_rng(0).random(size)), []
            for _ in range(ROUNDS):
                alone = timeit.timeit(job, number=1)
                with OpProfiler() as run:
                    ratios.append(timeit.timeit(job, number=1) / alone)
            rows = len(run.profile.data.rows)
            table.append((program.__name__, size, statistics.median(ratios), rows))
    print(tabulate(table, ["program", "elements", "slowdown", "rows"], floatfmt=".2f", intfmt=","))


if __name__ == "__main__":
    main()
