"""Runs the old code and each new version on the same values, in a fork of the program."""

import contextlib
import gc
import os
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from time import thread_time_ns
from typing import TYPE_CHECKING, Any, NamedTuple

from ndprof.fixing.trials import perturbing
from ndprof.fixing.trials.comparing import Difference, Frozen, difference, freeze
from ndprof.fixing.trials.records import ENDINGS, Version
from ndprof.fixing.trials.snapshot import NotRepeatableError, Snapshot
from ndprof.model.fixes import Outcome
from ndprof.replay.clock import Clock

if TYPE_CHECKING:
    from ndprof.fixing.trials.probe import Probe

Function = Callable[[], Any]

#: Old code that takes longer than this on one entry is left to whole runs.
_LONGEST_OLD_SECONDS = 8.0
#: New code is stopped at so many times the old code's time, plus a start-up's worth.
_SLOWEST_RATIO, _START_UP_SECONDS, _COMPILE_SECONDS = 3, 1.0, 60.0
#: Old code that is slower than this is not run again on perturbed values.
_PERTURBED_NS = 1.5e9
#: Versions are timed in turns until this much time has gone, or there have been so many turns.
_TIMING_NS, _MOST_TURNS = 30e6, 25
#: Slow code gets so many turns, unless one has shown a ratio outside this range.
_FEWEST_TURNS, _CLOSE_RATIOS = 3, (0.6, 1.5)
#: New code rounds otherwise at every step, and so may move a result this much more than one nudge.
_NUDGES = 100


class _Overdue(BaseException):
    pass


class _Result(NamedTuple):
    #: The name of the exception that it raised, if it did.
    raised: str
    values: dict[str, Frozen]
    warnings: set[str]
    nanoseconds: int
    written: set[int]


def run_trial(probe: "Probe", functions: Sequence[Function]) -> bool:
    """Record how each version does on this entry. Return whether further entries are of use."""
    _detach(probe.seconds_left + _LONGEST_OLD_SECONDS + _COMPILE_SECONDS)
    try:
        return _Trial(probe, functions).run()
    except NotRepeatableError as error:
        reason = str(error)
    except Exception as error:  # the program's objects can do anything when they are looked at
        reason = f"copying or comparing its values raises {type(error).__name__}"
    for number in range(len(probe.plan.versions)):
        probe.record(number, reason=reason)
    return False


def _detach(seconds: float) -> None:
    """Keep this process from printing, from running the program's finalizers, and from hanging."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(null, descriptor)
    gc.disable()
    warnings.simplefilter("ignore")

    def stop(number: int, frame: object) -> None:
        raise _Overdue

    signal.signal(signal.SIGPROF, stop)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(int(seconds))


class _Trial:
    def __init__(self, probe: "Probe", functions: Sequence[Function]) -> None:
        self._probe, self._plan, self._functions = probe, probe.plan, functions
        self._old, *self._new = functions
        self._globals = self._old.__globals__
        self._cells = {
            name: cell
            for function in functions
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ())  # noqa: B905
        }
        self._definitions: dict[Function, dict[str, Any]] = {}
        self._held = self._values(self._plan.held)
        self._snapshot = Snapshot(functions)

    def run(self) -> bool:
        old = self._observe(self._old, _LONGEST_OLD_SECONDS)
        if old is None:
            raise NotRepeatableError("one call of it takes too long to repeat")
        agreeing = {}
        for number, version in enumerate(self._plan.versions):
            if found := self._check(number, version, old):
                agreeing[number] = found
        results = {number: result for number, (result, _) in agreeing.items()}
        best, turns = self._time(old, results)
        for number, (result, fields) in agreeing.items():
            compiles = self._plan.versions[number].compiles
            fields["compile_ns"] = result.nanoseconds - best[number] if compiles else 0
            self._probe.record(number, turns=turns, old_ns=best[-1], new_ns=best[number], **fields)
        faster = [n for n in agreeing if self._plan.versions[n].is_general and best[n] < best[-1]]
        if faster and best[-1] < _PERTURBED_NS:
            self._check_perturbed(faster, best[-1])
        return bool(agreeing)

    def _check(
        self, number: int, version: Version, old: _Result, *, perturbed: bool = False
    ) -> tuple[_Result, dict[str, Any]] | None:
        """Return a version's result and the record of it if it agrees, and else record why not."""
        limit = _SLOWEST_RATIO * old.nanoseconds / 1e9 + _START_UP_SECONDS
        try:
            if not perturbed:
                self._define(self._new[number], version.preamble)
        except Exception as error:
            self._probe.record(number, outcome=Outcome.FAILS, reason=_raises(type(error).__name__))
            return None
        new = self._observe(self._new[number], limit + _COMPILE_SECONDS * version.compiles)
        if new is None:
            outcome, reason = Outcome.DOES_NOT_PAY, "it is many times slower"
        elif new.raised != old.raised:
            outcome = Outcome.FAILS
            reason = _raises(new.raised) if new.raised else f"it does not raise {old.raised}"
        elif (warned := new.warnings - old.warnings) and not perturbed:
            outcome, reason = Outcome.DIFFERS, f"it gives a {min(warned)}"
        else:
            found = _difference(old, new, version)
            outcome, reason = Outcome.DIFFERS, self._unexplained(found, old, version)
            if not reason:
                fields = {"identical": found.identical, "error": found.largest_error}
                return new, {**fields, "sensitive": bool(found.excess), "perturbed": perturbed}
        if not (perturbed and new is None):
            self._probe.record(number, outcome=outcome, reason=reason, perturbed=perturbed)
        return None

    def _define(self, function: Function, preamble: str) -> None:
        """Two versions may give one name to different helpers, so each keeps its own."""
        added = self._definitions[function] = {}
        exec(preamble, self._globals, added)

    def _call(self, function: Function) -> tuple[Any, int]:
        self._globals.update(self._definitions.get(function, {}))
        values = []
        nanoseconds = Clock().time(lambda: values.append(function()))
        return values[0], max(nanoseconds, 1)

    def _unexplained(self, found: Difference, old: _Result, version: Version) -> str:
        """Return what differs by more than the old code's own sensitivity to rounding explains."""
        if not (found.mismatch or found.excess):
            return ""
        again = self._observe(self._old, _LONGEST_OLD_SECONDS)
        repeated = again and _difference(old, again, version)
        if not repeated or repeated.mismatch or repeated.excess:
            raise NotRepeatableError("the old code gives another result when it is run again")
        if found.mismatch:
            return found.mismatch
        perturbing.nudge(self._snapshot.objects.values())
        nudged = self._observe(self._old, _LONGEST_OLD_SECONDS)
        moved = _difference(old, nudged, version).errors if nudged else {}
        for place, error in found.excess.items():
            if error > _NUDGES * moved.get(place, (0.0,))[0]:
                return f"{place} is off by {error:.0e} of its largest value"
        return ""

    def _check_perturbed(self, numbers: list[int], old_ns: int) -> None:
        changes = [perturbing.shake, *[perturbing.spoil] * (old_ns < _TIMING_NS)]
        for change in changes:
            if not change(self._values(self._plan.free).values()):
                return
            self._snapshot = Snapshot(self._functions)
            old = self._observe(self._old, _SLOWEST_RATIO * old_ns / 1e9 + _START_UP_SECONDS / 10)
            # A patch need not raise for an index beyond a shape.
            if old is None or old.raised == IndexError.__name__:
                return
            for number in numbers:
                if found := self._check(number, self._plan.versions[number], old, perturbed=True):
                    self._probe.record(number, **found[1])

    def _time(self, old: _Result, results: dict[int, _Result]) -> tuple[dict[int, int], int]:
        """Return the best time of each version, and of the old code under -1, and the turns."""
        results = {-1: old, **results}
        best = {number: result.nanoseconds for number, result in results.items()}
        turns, started = 1, thread_time_ns()
        while turns < _MOST_TURNS and len(results) > 1:
            is_late = thread_time_ns() - started + best[-1] > _TIMING_NS
            ratios = [best[number] / best[-1] for number in results if number >= 0]
            is_close = _CLOSE_RATIOS[0] < min(ratios) and min(ratios) < _CLOSE_RATIOS[1]
            # A first call pays for caches and for the pages that the fork shares.
            skips_old = is_late and not is_close and (turns > 1 or best[-1] > 10 * _TIMING_NS)
            if (is_late and turns >= _FEWEST_TURNS) or (skips_old and turns > 1):
                break
            for number, result in results.items():
                if not (skips_old and number < 0):
                    with contextlib.suppress(Exception):
                        best[number] = min(best[number], self._call(self._functions[number + 1])[1])
                    self._snapshot.restore(result.written)
            turns += 1
        return best, turns

    def _observe(self, function: Function, limit_seconds: float) -> _Result | None:
        """Run one version, and put everything back. Return None if it takes too long."""
        raised, values, nanoseconds = "", {}, 1
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                with _limited(limit_seconds):
                    ending, nanoseconds = self._call(function)
            except _Overdue:
                raised = _Overdue.__name__
            except Exception as error:
                raised = type(error).__name__
        if not raised:
            values = {place: freeze(value) for place, value in self._left_behind(ending)}
        written = self._snapshot.written()
        self._snapshot.restore(written)
        warned = {each.category.__name__ for each in caught or ()}
        result = _Result(raised, values, warned, nanoseconds, written)
        return None if raised == _Overdue.__name__ else result

    def _left_behind(self, ending: Any) -> Iterator[tuple[str, Any]]:
        has_returned = not (isinstance(ending, str) and ending in ENDINGS)
        yield "the result" if has_returned else "the way out of it", ending
        names = self._plan.shared if has_returned else self._plan.live
        after = self._values(names)
        yield from ((f"`{name}`", value) for name, value in after.items())
        yield from ((f"what `{name}` was", value) for name, value in self._held.items())
        yield "the random stream", self._snapshot.random_states()

    def _values(self, names: Sequence[str]) -> dict[str, Any]:
        found = {}
        for name in names:
            with contextlib.suppress(KeyError, ValueError):  # it has no value
                cell = self._cells.get(name)
                found[name] = self._globals[name] if cell is None else cell.cell_contents
        return found


def _difference(old: _Result, new: _Result, version: Version) -> Difference:
    return difference(old.values, new.values, reorders=version.reorders, assumes=version.assumes)


def _raises(exception: str) -> str:
    return f"it raises {exception}"


@contextlib.contextmanager
def _limited(seconds: float) -> Iterator[None]:
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
