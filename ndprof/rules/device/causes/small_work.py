"""Data goes to the device and back for work that NumPy would finish sooner."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ndprof.graph.device_commands import COMPUTING, typed_arrays
from ndprof.model.findings import PenaltyCause
from ndprof.replay.device.steps import DOWNLOAD, UPLOAD, Step, elements, step_of
from ndprof.rules.device.bench import Bench, rule_for
from ndprof.rules.device.scene import HOST_SLOWDOWN, Job, Scene, all_calls, calls_of
from ndprof.rules.saving import Saving, Stage

if TYPE_CHECKING:
    from ndprof.replay.device.lab import Lab

#: Up to here a job has the penalty. A larger one still gets a finding if NumPy proves faster.
_SMALL_ELEMENTS = 65_536
_MOST_STEPS = 24
_GROWTH = 4
#: Where NumPy cannot be timed: what a call and an element cost it.
_HOST_CALL_NS, _HOST_ELEMENT_NS = 1500, 2
_LEAST_GAIN = 0.2


class _Race(NamedTuple):
    #: NumPy's time as a share of the device's, at the recorded size.
    ratio: float
    #: The size from which the device wins, or else the largest that was tried.
    size: float
    device_wins: bool


def affected(scene: Scene) -> Mapping[int, int]:
    return all_calls(job.kernels for job in _trips(scene) if _size(job) <= _SMALL_ELEMENTS)


def claims(scene: Scene, bench: Bench) -> Iterator[Saving]:
    costs = [({n.index: scene.cost_ns(n) for n in job.nodes}, job) for job in _trips(scene)]
    for cost, job in sorted(costs, key=lambda pair: -sum(pair[0].values())):
        spent_ns = sum(cost.values())
        works = [scene.work(node, *COMPUTING) for node in job.kernels]
        run_ns = sum(work.run_ns for work in works)
        if spent_ns < bench.least_ns or run_ns > spent_ns / 2:
            continue
        steps, is_exact = _one_pass(job)
        race = bench.measure(job.kernels[0].call.op.device, functools.partial(_race, steps, job))
        if race and is_exact:
            ratio = race.ratio
        elif _size(job) <= _SMALL_ELEMENTS and all(work.timed for work in works):
            calls_ns = sum(
                node.count * (_HOST_CALL_NS + _HOST_ELEMENT_NS * elements(node))
                for node in job.kernels
            )
            ratio = max(calls_ns, 0 if is_exact else HOST_SLOWDOWN * run_ns) / spent_ns
        else:
            continue
        if ratio <= 1 - _LEAST_GAIN:
            yield Saving(
                rule_for(PenaltyCause.SMALL_DEVICE_WORK),
                max(job.kernels, key=lambda node: cost[node.index]),
                {row: (ns, 1 - ratio) for row, ns in cost.items()},
                f"With {_size(job):,} elements, the device does not make up for its transfers and"
                f" launches.{_break_even(race, is_exact)} Do it in NumPy, or send many such jobs as"
                " one.",
                measured=race is not None and is_exact,
                caveat="" if is_exact else "What the host would need for this kernel is a guess.",
                stage=Stage.DROP,
                divisible=True,
            )


def _trips(scene: Scene) -> list[Job]:
    return [job for job in scene.jobs if job.uploads and job.kernels and job.downloads]


def _size(job: Job) -> int:
    return max(1, *map(elements, job.kernels))


def _one_pass(job: Job) -> tuple[list[Step], bool]:
    """Return steps in the job's proportions, and whether each stands for an op of the same kind."""
    dtypes = (array.dtype for node in job.kernels for array in typed_arrays(node.call))
    dtype = next((each for each in dtypes if each[1] == "f"), "<f4")
    known = {node: step_of(node) for node in job.kernels}
    counts = [(Step(UPLOAD, dtype), calls_of(job.uploads))]
    counts += [(known[node] or Step("add", dtype, (True, True)), node.count) for node in known]
    # The result of a reduction costs a transfer whatever the size, as one more launch would.
    whole = [node for node in job.downloads if 2 * elements(node) > _size(job)]
    counts += [(Step(DOWNLOAD, dtype), calls_of(whole))]
    passes = max(min(node.count for node in job.downloads), calls_of(job.kernels) / _MOST_STEPS)
    steps = [step for step, count in counts for _ in range(round(count / passes))]
    if all(step.name in (UPLOAD, DOWNLOAD) for step in steps):
        steps.append(counts[1][0])
    return steps, None not in known.values()


def _race(steps: list[Step], job: Job, lab: Lab) -> _Race:
    from ndprof.replay.runner import OutOfBudgetError

    size = _size(job)
    first = ratio = lab.host_ns(steps, size) / lab.device_ns(steps, size)
    with contextlib.suppress(OutOfBudgetError):
        while ratio < 1:
            larger = max(size * _GROWTH, 4096)
            next_ratio = lab.host_ns(steps, larger) / lab.device_ns(steps, larger)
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
