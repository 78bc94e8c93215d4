"""The hint for data that goes to the device and back, for work that NumPy would finish sooner."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ndprof.graph.device_commands import COMPUTING, typed_arrays
from ndprof.graph.device_graph import Job, calls_of, elements
from ndprof.model.findings import PenaltyCause
from ndprof.penalties.device import launches
from ndprof.penalties.device.builds import HOST_SLOWDOWN
from ndprof.replay.device.steps import DOWNLOAD, UPLOAD, Step, step_of
from ndprof.rules.device.costs import DeviceCosts, device_hint
from ndprof.rules.rule import Rule
from ndprof.rules.saving import Saving, Stage

if TYPE_CHECKING:
    from ndprof.replay.device.timer import DeviceTimer

_MOST_STEPS = 24
#: The search for the break-even size starts no lower than this, and goes up by this factor.
_FIRST_SIZE, _GROWTH = 4096, 4
#: Where NumPy cannot be timed: what a call and an element cost it.
_HOST_CALL_NS, _HOST_ELEMENT_NS = 1500, 2
_LEAST_GAIN = 0.2


class _Race(NamedTuple):
    #: NumPy's time as a share of the device's, at the recorded size.
    ratio: float
    #: The size from which the device wins, or else the largest that was tried.
    size: float
    device_wins: bool


@device_hint(
    "small-device-work",
    PenaltyCause.SMALL_DEVICE_WORK,
    "Data goes to the device and back for less work than the transfers and launches cost. Do it in"
    " NumPy, or send many such jobs as one.",
    "return [(cla.to_device(queue, row) * 2).get() for row in rows]",
)
def small_device_work(rule: Rule, costs: DeviceCosts) -> Iterator[Saving]:
    jobs = launches.offloaded_jobs(costs.graph)
    for job in sorted(jobs, key=lambda job: -costs.of_all(job.nodes)):
        cost = {node.index: costs.of(node) for node in job.nodes}
        spent_ns = sum(cost.values())
        works = [costs.graph.work(node, *COMPUTING) for node in job.kernels]
        run_ns = sum(work.run_ns for work in works)
        if spent_ns < costs.least_ns or run_ns > spent_ns / 2:
            continue
        steps, is_exact = _one_pass(job)
        race = costs.measure(job.kernels[0], functools.partial(_race, steps, job))
        if race and is_exact:
            ratio = race.ratio
        elif launches.is_small(job) and all(work.timed for work in works):
            calls_ns = sum(
                node.count * (_HOST_CALL_NS + _HOST_ELEMENT_NS * elements(node))
                for node in job.kernels
            )
            ratio = max(calls_ns, 0 if is_exact else HOST_SLOWDOWN * run_ns) / spent_ns
        else:
            continue
        if ratio <= 1 - _LEAST_GAIN:
            yield Saving(
                rule,
                max(job.kernels, key=lambda node: cost[node.index]),
                {row: (ns, 1 - ratio) for row, ns in cost.items()},
                f"With {job.size:,} elements, the device does not make up for its transfers and"
                f" launches.{_break_even(race, is_exact)} Do it in NumPy, or send many such jobs as"
                " one.",
                measured=race is not None and is_exact,
                caveat="" if is_exact else "What the host would need for this kernel is a guess.",
                stage=Stage.DROP,
                divisible=True,
            )


def _one_pass(job: Job) -> tuple[list[Step], bool]:
    """Return steps in the job's proportions, and whether each stands for an op of the same kind."""
    dtypes = (array.dtype for node in job.kernels for array in typed_arrays(node.call))
    dtype = next((each for each in dtypes if each[1] == "f"), "<f4")
    known = {node: step_of(node) for node in job.kernels}
    counts = [(Step(UPLOAD, dtype), calls_of(job.uploads))]
    counts += [(known[node] or Step("add", dtype, (True, True)), node.count) for node in known]
    # The result of a reduction costs a transfer whatever the size, as one more launch would.
    whole = [node for node in job.downloads if 2 * elements(node) > job.size]
    counts += [(Step(DOWNLOAD, dtype), calls_of(whole))]
    passes = max(min(node.count for node in job.downloads), calls_of(job.kernels) / _MOST_STEPS)
    steps = [step for step, count in counts for _ in range(round(count / passes))]
    if all(step.name in (UPLOAD, DOWNLOAD) for step in steps):
        steps.append(counts[1][0])
    return steps, None not in known.values()


def _race(steps: list[Step], job: Job, timer: DeviceTimer) -> _Race:
    from ndprof.replay.runner import OutOfBudgetError

    size = job.size
    first = ratio = timer.host_ns(steps, size) / timer.device_ns(steps, size)
    with contextlib.suppress(OutOfBudgetError):
        while ratio < 1:
            larger = max(size * _GROWTH, _FIRST_SIZE)
            next_ratio = timer.host_ns(steps, larger) / timer.device_ns(steps, larger)
            if next_ratio >= 1:
                # The ratio is taken to grow as a power of the size between the two.
                part = math.log(ratio) / math.log(ratio / next_ratio)
                return _Race(first, size * (larger / size) ** part, True)
            size, ratio = larger, next_ratio
    return _Race(first, size, ratio >= 1)


def _break_even(race: _Race | None, is_exact: bool) -> str:
    if race is None:
        return ""
    work = "this work" if is_exact else "simple arithmetic with the same transfers"
    if race.device_wins:
        rounded = float(f"{race.size:.2g}")
        return f" For {work}, this device breaks even at about {rounded:,.0f} elements."
    return f" For {work}, this device lost at every size tried, up to {race.size:,.0f} elements."
