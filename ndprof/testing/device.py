"""Whether work ran on an OpenCL device, and whether moving it there paid."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from ndprof.capture.recording import unrecorded
from ndprof.model.calls import Effect
from ndprof.model.device import Command
from ndprof.profile import Profile
from ndprof.profiler import OpProfiler
from ndprof.replay.session import Session
from ndprof.summaries.analysis import Analysis
from ndprof.testing.assertions import Measured, tally_of
from ndprof.testing.measures import MEASURES, Amounts, Measure, calls_where
from ndprof.text.wording import byte_size, counted, duration

#: For copies that stand in for untimed transfers. They are no larger than the function's own.
_COPY_SECONDS, _COPY_BYTES = 30, 10**12


def assert_ran_on_device(profile: Measured, device: str = "") -> None:
    """Fail unless a kernel ran to its end; if `device` is given, on one with that in its name."""
    __tracebackhide__ = True
    with unrecorded():
        tally = tally_of(profile)
        analysis, commands = tally.analysis, tally.analysis.commands
        launches = commands.of(Command.LAUNCH)
        wanted = [
            row
            for row in launches
            if device.lower() in analysis.context.call(row).op.device.lower()
        ]
        work = commands.work(wanted)
        if work.completed:
            return
        measure = MEASURES["launches"]
        if work.commands:
            headline = (
                f"{counted(work.commands, 'kernel was', 'kernels were')} launched, but none had"
                " finished when the block ended; wait inside it, with `.get()` or `queue.finish()`"
            )
        elif launches:
            names = ", ".join(analysis.device.devices)
            headline = f"no kernel ran on a device named like {device!r}; they ran on {names}"
        else:
            measure = Measure(calls_where(_computes))
            headline = f"no kernel ran on a device; {_instead(analysis, tally.amounts(measure))}"
        amounts = tally.amounts(measure)
        lines = [headline, *(tally.tree(measure, amounts) if amounts else ())]
    raise AssertionError("\n  ".join(lines))


def _computes(analysis: Analysis, row: int) -> bool:
    return analysis.context.call(row).effect is Effect.COMPUTE


def _instead(analysis: Analysis, calls: Amounts) -> str:
    on_device = analysis.context.on_device
    by_time = sorted(calls, key=lambda row: -analysis.data.rows[row].timing.total_ns)
    clauses = []
    for lead, rows in (
        ("NumPy ran {} on the host", [row for row in by_time if row not in on_device]),
        ("pyopencl ran only {}", [row for row in by_time if row in on_device]),
    ):
        if names := list(dict.fromkeys(map(analysis.op_name, rows))):
            clauses.append(lead.format(", ".join(names[:5]) + ", ..." * (len(names) > 5)))
    return ", and ".join(clauses) or "no array op ran at all"


class DeviceComparison(NamedTuple):
    """The best times of two versions of a function. `str()` gives a summary."""

    host_seconds: float
    #: From the host's arguments to the host's result, with transfers and without builds.
    device_seconds: float
    #: The part of that in transfers, or None if it cannot be known.
    transfer_seconds: float | None
    transferred_bytes: int
    launches: int
    #: The largest difference, over the largest value of the host's result. Infinite if unlike.
    relative_error: float
    #: Whether the queue kept no times, so that copies of the same sizes were timed instead.
    transfer_estimated: bool = False

    @property
    def speedup(self) -> float:
        """Above 1 if the device version is the faster."""
        return self.host_seconds / self.device_seconds

    def __str__(self) -> str:
        transfers = "an unknown time"
        if self.transfer_seconds is not None:
            transfers = duration(self.transfer_seconds * 1e9, self.transfer_estimated)
        ratio = max(self.speedup, 1 / self.speedup)
        return (
            f"host {duration(self.host_seconds * 1e9)},"
            f" device {duration(self.device_seconds * 1e9)}"
            f" ({ratio:.1f}x {'faster' if self.speedup >= 1 else 'slower'})"
            f" with {counted(self.launches, 'launch', 'launches')}"
            f" and {transfers} to transfer {byte_size(self.transferred_bytes)};"
            f" relative error {self.relative_error:.1e}"
        )


def compare_host_and_device(
    on_host: Callable[..., Any], on_device: Callable[..., Any], /, *arguments: Any, repeat: int = 3
) -> DeviceComparison:
    """Run both on copies of the NumPy arguments: once to warm up, then `repeat` times.

    The device version runs `repeat` times more under the profiler, for its transfers.
    Each returns an array, a number or a tuple of them. A device array is downloaded, and that
    counts towards the device's time.
    """
    from ndprof.pricing.transfer_cost import transfer_cost
    from ndprof.replay.comparison import relative_error

    if repeat < 1:
        raise ValueError(f"repeat must be 1 or more, not {repeat!r}")
    host_seconds, expected = _best(on_host, arguments, repeat)
    device_seconds, actual = _best(on_device, arguments, repeat)
    profiles = [_recorded(on_device, arguments) for _ in range(repeat)]
    with unrecorded():
        fastest = min(profiles, key=lambda profile: profile.data.wall_ns)
        session = Session(_COPY_SECONDS, _COPY_BYTES)
        totals, cost = fastest.device, transfer_cost(fastest.commands, session)
        return DeviceComparison(
            host_seconds,
            device_seconds,
            cost.seconds and min(cost.seconds, device_seconds),
            totals.bytes_to_device + totals.bytes_to_host + totals.bytes_mapped,
            totals.launches,
            relative_error(expected, actual),
            cost.estimated,
        )


def _best(function: Callable[..., Any], arguments: Any, repeat: int) -> tuple[float, Any]:
    times = []
    for _ in range(1 + repeat):
        copies = _copies(arguments)
        started = time.perf_counter()
        result = _downloaded(function(*copies))
        times.append(time.perf_counter() - started)
    if result is None:
        raise TypeError(f"{function!r} returned None, so there is no result to compare")
    return min(times[1:]), result


def _recorded(function: Callable[..., Any], arguments: Any) -> Profile:
    copies = _copies(arguments)
    with OpProfiler() as run:
        _downloaded(function(*copies))
    return run.profile


def _copies(arguments: Any) -> list[Any]:
    """Either version may overwrite what it is given."""
    import numpy as np

    with unrecorded():
        return [each.copy("K") if isinstance(each, np.ndarray) else each for each in arguments]


def _downloaded(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_downloaded, result))
    return result.get() if hasattr(result, "base_data") else result
