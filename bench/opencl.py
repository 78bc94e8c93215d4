"""What ndprof adds to pyopencl's ops, and whether its memory stays flat.

    python bench/opencl.py [--rounds N] [--launches N]

Each round times a short run with the profiler off and one with it on. The queue is held by a user
event meanwhile, so that the device's threads do not compete with the host's; the time in which
ndprof then collects the finished events is included. "Off" uses a queue without profiling, as the
program would have. Two parts of what is added are the driver's, and are measured without ndprof:
what a queue with profiling costs, and the questions that ndprof asks about each command's event.
"""

import argparse
import resource
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.clmath
from tabulate import tabulate

from ndprof import OpProfiler

CALLS = 200
PROFILING = cl.command_queue_properties.PROFILING_ENABLE
SOURCE = "__kernel void twice(__global float *x) { x[get_global_id(0)] *= 2; }"

context = cl.create_some_context(interactive=False)
twice = cl.Program(context, SOURCE).build().twice

#: The op, whether it can be queued behind a gate, and its target.
WORKLOADS: dict[str, tuple[Callable[[Any], object], bool, str]] = {
    "a + a": (lambda a: a + a, True, "3 us"),
    "a * 2": (lambda a: a * 2, True, "3 us"),
    "clmath.sin(a)": (cl.clmath.sin, True, "3 us"),
    "a[2:6]": (lambda a: a[2:6], True, "3 us"),
    "raw launch": (lambda a: twice(a.queue, (8,), None, a.data), True, ""),
    "a.get()": (lambda a: a.get(), False, ""),
}


def call_ns(op: Callable[[Any], object], gated: bool, properties: int = 0) -> float:
    queue = cl.CommandQueue(context, properties=properties)
    array = cl.array.zeros(queue, 8, np.float32)
    op(array)
    queue.finish()
    gate = cl.UserEvent(context)
    if gated:
        cl.enqueue_barrier(queue, wait_for=[gate])
    started = time.thread_time_ns()
    for _ in range(CALLS):
        op(array)
    spent = time.thread_time_ns() - started
    gate.set_status(cl.command_execution_status.COMPLETE)
    done = cl.enqueue_marker(queue)
    while done.command_execution_status > 0:
        time.sleep(0.001)
    started = time.thread_time_ns()
    queue.finish()
    return (spent + time.thread_time_ns() - started) / CALLS


def questions_ns() -> float:
    queue = cl.CommandQueue(context, properties=PROFILING)
    array = cl.array.zeros(queue, 8, np.float32)
    events = [twice(queue, (8,), None, array.data) for _ in range(CALLS)]
    queue.finish()
    status = cl.event_info.COMMAND_EXECUTION_STATUS
    queued, start, end = cl.profiling_info.QUEUED, cl.profiling_info.START, cl.profiling_info.END
    started = time.thread_time_ns()
    for event in events:
        event.get_info(status)
        event.get_profiling_info(queued)
        event.get_profiling_info(start)
        event.get_profiling_info(end)
    return (time.thread_time_ns() - started) / CALLS


def overhead(rounds: int) -> None:
    # Before ndprof hooks the calls that ask.
    questions = statistics.median(questions_ns() for _ in range(rounds)) / 1000
    rows = []
    for title, (op, gated, target) in WORKLOADS.items():
        times = []
        for _ in range(rounds):
            alone = call_ns(op, gated)
            profiling = call_ns(op, gated, PROFILING)
            OpProfiler.enable()
            times.append((alone, call_ns(op, gated) - alone, profiling - alone))
            OpProfiler.disable()
        medians = (statistics.median(column) / 1000 for column in zip(*times, strict=True))
        rows.append((title, *(f"{median:.2f} us" for median in medians), target))
    print(tabulate(rows, ("op", "alone", "added", "of that, the queue's profiling", "target")))
    print(f"\nThe questions about an event take {questions:.2f} us of what is added to a command.")


def memory(launches: int) -> None:
    OpProfiler.reset()
    OpProfiler.enable()
    queue = cl.CommandQueue(context)
    array = cl.array.zeros(queue, 8, np.float32)
    peaks = []
    for _ in range(10):
        for _ in range(launches // 10):
            array += array  # pyopencl itself waits now and then, so its queue stays short
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    queue.finish()
    device = OpProfiler.snapshot().device
    print(
        f"\n{device.launches:,} launches, {device.untimed_launches} of them untimed: peak memory"
        f" {peaks[0]:.1f} MiB after a tenth, {peaks[-1]:.1f} MiB at the end (target: flat)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--launches", type=int, default=1_000_000)
    options = parser.parse_args()
    print(context.devices[0].name, "\n")
    overhead(options.rounds)
    memory(options.launches)
