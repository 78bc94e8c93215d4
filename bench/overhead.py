"""What each profiler adds to an op, side by side in one process.

    python bench/overhead.py [--rounds N] [--only-ndprof]

Each round times a short run with the profiler off and then one with it on; a figure is the median
of those ratios, which a drifting machine does not move. ndprof's hooks stay in place while it is
off, so what they cost then is measured against a copy of this process that was forked before the
first `enable`, and is added to its figures.
"""

import argparse
import contextlib
import cProfile
import importlib.util
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from ndprof import OpProfiler


def mixed(a: Any, b: Any, loops: int, xp: Any = np) -> None:
    for _ in range(loops):
        c = a + b
        c *= b
        d = xp.sqrt(c)
        d.sum()
        xp.dot(c, d)
        xp.zeros(8)
        d.reshape(2, -1)
        xp.sum(d)


def operators(a: Any, b: Any, loops: int, xp: Any = np) -> None:
    for _ in range(loops):
        c = a + b
        c *= b
        c = c - a
        c /= b


def small_steps(x: Any, y: Any, loops: int, xp: Any = np) -> None:
    for _ in range(loops):
        z = x - y * 0.5
        xp.abs(z, out=z)
        z.max()


def elements(a: Any, b: Any, loops: int, xp: Any = np) -> None:
    for index in range(loops):
        a[index & 7] = b[index & 7]


class Workload(NamedTuple):
    title: str
    body: Callable[..., None]
    ops_per_loop: int
    size: int
    loops: int
    depth: int
    target: str


WORKLOADS = (
    Workload("mixed ops, 8 elements, depth 5", mixed, 8, 8, 300, 5, "half of cProfile"),
    Workload("mixed ops, 8 elements, depth 45", mixed, 8, 8, 300, 45, "cProfile"),
    Workload("x - y * 0.5, abs, max; 12 elements", small_steps, 4, 12, 500, 5, "half of cProfile"),
    Workload("operators only, 8 elements", operators, 4, 8, 1000, 5, ""),
    Workload("element indexing", elements, 2, 8, 10_000, 5, "2.0x"),
    Workload("mixed ops, 10,000 elements", mixed, 8, 10_000, 50, 5, "1.02x"),
    Workload("operators only, 10,000 elements", operators, 4, 10_000, 100, 5, "1.02x"),
    Workload("mixed ops, 1,000,000 elements", mixed, 8, 1_000_000, 1, 5, "1.02x"),
)
FRAMES_ABOVE = 5  # the module, main, op_ns, at_depth and the body


@contextlib.contextmanager
def ndprof(body: object) -> Iterator[None]:
    OpProfiler.enable()
    yield
    OpProfiler.disable()


@contextlib.contextmanager
def cprofile(body: object) -> Iterator[None]:
    with cProfile.Profile():
        yield


@contextlib.contextmanager
def line_profiler(body: object) -> Iterator[None]:
    from line_profiler import LineProfiler

    with LineProfiler(body):
        yield


@contextlib.contextmanager
def pyinstrument(body: object) -> Iterator[None]:
    from pyinstrument import Profiler

    with Profiler():
        yield


def at_depth(depth: int, body: Callable[..., None], *arguments: Any) -> int:
    if depth:
        return at_depth(depth - 1, body, *arguments)
    start = time.perf_counter_ns()
    body(*arguments)
    return time.perf_counter_ns() - start


def op_ns(workload: Workload, arrays: tuple[Any, Any], xp: Any = np) -> float:
    total = at_depth(workload.depth - FRAMES_ABOVE, workload.body, *arrays, workload.loops, xp)
    return total / (workload.loops * workload.ops_per_loop)


def warm_op_ns(workload: Workload) -> float:
    arrays = np.ones(workload.size), np.ones(workload.size)
    return min(op_ns(workload, arrays) for _ in range(2))


def torch_row(rounds: int) -> list[str]:
    import torch

    workload, arrays = WORKLOADS[0], (torch.ones(8), torch.ones(8))
    off = min(op_ns(workload, arrays, torch) for _ in range(rounds))
    with torch.profiler.profile(record_shapes=True, with_stack=True):
        on = min(op_ns(workload, arrays, torch) for _ in range(3))
    return [f"torch.profiler with shapes and stacks, on torch's ops: {describe(off, on - off)}"]


def describe(alone_ns: float, added_ns: float) -> str:
    return f"{added_ns:+,.0f} ns ({1 + added_ns / alone_ns:.3f}x)"


def main() -> None:
    parser = argparse.ArgumentParser(description="What each profiler adds to an op.")
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--only-ndprof", action="store_true", help="beside cProfile alone")
    options = parser.parse_args()
    profilers = [ndprof, cprofile]
    if not options.only_ndprof:
        profilers += [line_profiler, pyinstrument]

    threadpool_limits(1)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    table, idle_ns = [], {}
    with multiprocessing.get_context("fork").Pool(1) as unhooked:
        OpProfiler.enable()
        OpProfiler.disable()
        for load in WORKLOADS:
            arrays = np.ones(load.size), np.ones(load.size)
            alone_ns = min(op_ns(load, arrays) for _ in range(options.rounds))
            # Large arrays vary by more than the idle hooks cost, so the small ones stand for them.
            if load.body not in idle_ns:
                ratio = statistics.median(
                    warm_op_ns(load) / unhooked.apply(warm_op_ns, (load,))
                    for _ in range(options.rounds)
                )
                idle_ns[load.body] = max(ratio - 1, 0) * alone_ns
            cells = []
            for profiler in profilers:
                ratios = []
                for _ in range(options.rounds):
                    off_ns = op_ns(load, arrays)
                    with profiler(load.body):
                        ratios.append(op_ns(load, arrays) / off_ns)
                added_ns = (statistics.median(ratios) - 1) * alone_ns
                cells.append(
                    describe(alone_ns, added_ns + idle_ns[load.body] * (profiler is ndprof))
                )
            table.append([load.title, f"{alone_ns:,.0f} ns", *cells, load.target])

    print(tabulate(table, ["per op", "alone", *(p.__name__ for p in profilers), "target"]))
    print("idle hooks:", ", ".join(f"{body.__name__} {ns:+.0f} ns" for body, ns in idle_ns.items()))
    if not options.only_ndprof and importlib.util.find_spec("torch"):
        print(*torch_row(options.rounds))


if __name__ == "__main__":
    main()
