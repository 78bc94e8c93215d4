"""Shares a budget among trials. Whatever goes wrong in one, the others and the profile survive."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from ndprof.replay.allowed import scipy_packages
from ndprof.replay.clock import Clock
from ndprof.replay.trial import Timings, Trial

if TYPE_CHECKING:
    from ndprof.replay.runner import Runner

Result = TypeVar("Result")

_QUIET_NS = 400_000_000
#: With less than this left, nothing worth trusting can be measured.
_LEAST_NS = 3_000_000


class Session:
    """NumPy is imported, and the time starts, with the first trial."""

    def __init__(self, seconds: float, nbytes: int, clock: Clock | None = None) -> None:
        """With no seconds, every trial is declined."""
        self._budget_ns = seconds * 1e9
        self._nbytes = nbytes
        self._clock = clock or Clock()
        self._started: int | None = None
        self._status = ""
        self.interrupted = False

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self._show("")

    def timings(self, trial: Trial, share: float) -> Timings | None:
        """Replay a trial within a share of the time that is left. None if that cannot be done."""
        return self._attempt(trial, share, lambda runner: runner.timings())

    def fixed_ns(self, trial: Trial) -> float | None:
        return self._attempt(trial, 1, lambda runner: runner.fixed_ns())

    def announce(self, trial: Trial, progress: str) -> None:
        """Show progress on a terminal, if replay will have taken noticeably long after a trial."""
        spent = 0 if self._started is None else self._clock.now() - self._started
        if min(spent + trial.call_ns * (2 + len(trial.variants)), self._budget_ns) > _QUIET_NS:
            self._show(f"ndprof: measuring fixes, {progress} (Ctrl-C skips)")

    def _show(self, status: str) -> None:
        # The program may have closed the stream, or replaced it with None.
        with contextlib.suppress(AttributeError, OSError, ValueError):
            if status != self._status and sys.stderr.isatty():
                sys.stderr.write(f"\r{status:{len(self._status)}}\r")
                sys.stderr.flush()
                self._status = status

    def _attempt(
        self, trial: Trial, share: float, measure: Callable[[Runner], Result]
    ) -> Result | None:
        self._clock.count_processor_time()  # a device, which is waited for, is timed before this
        self._import(scipy_packages(" ".join([trial.code, *(v.code for v in trial.variants)])))

        def run(deadline: float, nbytes: int) -> Result:
            from ndprof.replay.runner import Runner

            return measure(Runner(trial, self._clock, deadline, nbytes))

        return self.within(share, run)

    def _import(self, packages: Sequence[str]) -> None:
        """A package of SciPy can take half the budget to import, so that time does not count."""
        before = self._clock.now()
        for package in packages if self._budget_ns and not self.interrupted else ():
            with contextlib.suppress(ImportError):
                importlib.import_module(package)
        if self._started is not None:
            self._started += self._clock.now() - before

    def within(self, share: float, measure: Callable[[float, int], Result]) -> Result | None:
        """Call `measure` with a deadline and the bytes that it may use. None if that fails."""
        now = self._clock.now()
        if self._started is None:
            self._started = now
        left = self._started + self._budget_ns - now
        if self.interrupted or left < _LEAST_NS:
            return None
        try:
            return measure(now + max(left * share, _LEAST_NS), self._nbytes)
        except KeyboardInterrupt:
            self.interrupted = True
        except Exception:  # synthetic operands need not suit the op; it is estimated instead
            return None
        return None
