"""Runs the old code and each new version on the same values, in a fork of the program."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from math import ceil
from time import monotonic, thread_time_ns
from typing import Any, NamedTuple, Protocol

from ndprof.fixing.trials import perturbing
from ndprof.fixing.trials.comparing import Difference, Frozen, as_array, difference, freeze
from ndprof.fixing.trials.isolation import Isolation, Outward, Overdue, system_nanoseconds
from ndprof.fixing.trials.records import ENDINGS, LONGEST_OLD_SECONDS, TOO_LONG, Plan
from ndprof.fixing.trials.snapshot import NotRepeatableError, Snapshot
from ndprof.model.fixes import Outcome
from ndprof.replay.clock import Clock

Function = Callable[[], Any]

#: The number of the old code, where the others have their positions in the plan.
_OLD = -1
#: New code is stopped at so many times the old code's time, plus what starting or compiling takes.
_SLOWEST_RATIO, _START_SECONDS, _COMPILE_SECONDS = 1.5, 1.0, 30.0
#: The old code runs on perturbed values for this long, or once if that takes less than this.
_PERTURBING_NS, _LONGEST_PERTURBED_NS = 0.3e9, 1.5e9
#: On those, it may take so many times as long.
_PERTURBED_RATIO = 3
_SMALL_COUNT = 3
#: Versions are timed in turns until this much time has gone, or there have been so many turns.
_TIMING_NS, _MOST_TURNS = 30e6, 25
#: Slow code gets so many turns, unless the ratio to the best version is outside this range.
_FEWEST_TURNS, _CLOSE_RATIOS = 3, (0.6, 1.5)
#: New code rounds otherwise at every step, and so may move a result this much more than one nudge.
_NUDGES = 100


class Recorder(Protocol):
    def __call__(self, version: int, **fields: Any) -> None:
        """Save a `Record`."""


class _Result(NamedTuple):
    #: The name of the exception that it raised, if it did.
    raised: str
    values: dict[str, Frozen]
    warnings: set[str]
    nanoseconds: int
    #: The system's part of that time.
    system_ns: int
    #: For `Snapshot.restore`.
    written: set[int]


def run_trial(plan: Plan, functions: Sequence[Function], record: Recorder, seconds: float) -> bool:
    """Record how each version does on this entry. Return whether further entries are of use.

    `functions` has the old code first. After `seconds`, only what has begun is finished.
    """
    try:
        return _Trial(plan, functions, record, seconds).run()
    except NotRepeatableError as error:
        reason = str(error)
    except Outward:
        reason = "it writes a file, or starts something"
    except Exception as error:  # the program's objects can do anything when they are looked at
        reason = f"copying its values raises {type(error).__name__}"
    for number in range(len(plan.versions)):
        record(number, reason=reason)
    return False


class _Trial:
    def __init__(
        self, plan: Plan, functions: Sequence[Function], record: Recorder, seconds: float
    ) -> None:
        self._deadline = monotonic() + seconds
        self._isolation = Isolation(guarded=plan.is_guarded)
        self._plan, self._record = plan, record
        self._functions = dict(enumerate(functions, _OLD))
        self._globals = functions[0].__globals__
        self._cells = {
            name: cell
            for each in functions
            for name, cell in zip(each.__code__.co_freevars, each.__closure__ or (), strict=True)
        }
        #: What each version's preamble defines. Two may give one name to different helpers.
        self._definitions: dict[int, dict[str, Any]] = {_OLD: {}}
        self._held = self._values(plan.held)
        self._snapshot = Snapshot(functions)

    def run(self) -> bool:
        if (old := self._observe(_OLD, LONGEST_OLD_SECONDS)) is None:
            raise NotRepeatableError(TOO_LONG)
        versions = self._plan.versions
        agreeing: dict[int, tuple[_Result, Difference]] = {}
        for number in range(len(versions)):
            if agreeing and self._is_late:
                self._record(number, reason="there was no time to try it")
            elif checked := self._check(number, old):
                agreeing[number] = checked
        if old.raised:  # there is nothing to time, and they have all raised the same
            return bool(agreeing)
        best, turns = self._time({_OLD: old} | {n: result for n, (result, _) in agreeing.items()})
        for number, (result, found) in agreeing.items():
            # The first code to run in a fork pays for copying each page that it writes to.
            copying_ns = max(old.system_ns - result.system_ns, 0) if turns == 1 else 0
            old_ns = max(best[_OLD] - copying_ns, min(best[_OLD], best[number]))
            times = {"turns": turns, "old_ns": old_ns, "new_ns": best[number]}
            compile_ns = result.nanoseconds - best[number] if versions[number].compiles else 0
            self._record(number, **_figures(found), **times, compile_ns=compile_ns)
        faster = [n for n in agreeing if versions[n].is_general and best[n] < best[_OLD]]
        if faster and best[_OLD] < (_TIMING_NS if self._is_late else _LONGEST_PERTURBED_NS):
            self._check_perturbed(faster, best[_OLD])
        return bool(agreeing)

    @property
    def _is_late(self) -> bool:
        return monotonic() > self._deadline

    def _check(
        self, number: int, old: _Result, *, perturbed: bool = False
    ) -> tuple[_Result, Difference] | None:
        """Return a version's result if it agrees with the old one, and else record why not."""
        limit = _SLOWEST_RATIO * old.nanoseconds / 1e9 + _START_SECONDS
        limit += _COMPILE_SECONDS if self._plan.versions[number].compiles else 0
        if (new := self._observe(number, limit)) is None:
            if perturbed:
                return None
            outcome, reason = Outcome.DOES_NOT_PAY, "it is much slower"
        elif new.raised != old.raised:
            outcome = Outcome.FAILS
            reason = f"it raises {new.raised}" if new.raised else f"it does not raise {old.raised}"
        elif (warned := new.warnings - old.warnings) and not perturbed:
            outcome, reason = Outcome.DIFFERS, f"it gives a {min(warned)}"
        else:
            found = self._difference(number, old, new)
            outcome, reason = Outcome.DIFFERS, self._unexplained(number, old, found)
            if not reason:
                return new, found
        self._record(number, outcome=outcome, reason=reason, perturbed=perturbed)
        return None

    def _unexplained(self, number: int, old: _Result, found: Difference) -> str:
        """Return what differs by more than the old code's own sensitivity to rounding explains."""
        if not (found.mismatch or found.excess):
            return ""
        repeated = self._difference(number, old, self._observe(_OLD, LONGEST_OLD_SECONDS))
        if repeated.mismatch or repeated.excess:
            raise NotRepeatableError("the old code gives another result when it is run again")
        if found.mismatch:
            return found.mismatch
        perturbing.nudge(self._snapshot.objects.values())
        moved = self._difference(number, old, self._observe(_OLD, LONGEST_OLD_SECONDS))
        place, share = max(found.excess.items(), key=lambda pair: pair[1])
        is_explained = moved.explains(found, _NUDGES)
        return "" if is_explained else f"{place} is off by {share:.0e} of its largest value"

    def _difference(self, number: int, old: _Result, new: _Result | None) -> Difference:
        version, values = self._plan.versions[number], new.values if new else {}
        return difference(
            old.values,
            values,
            reorders=version.reorders,
            assumes=version.assumes,
            dropped=version.dropped,
        )

    def _check_perturbed(self, numbers: list[int], old_ns: int) -> None:
        """Try so many perturbations as there is time for."""
        for may_raise in itertools.islice(self._perturbations(), ceil(_PERTURBING_NS / old_ns)):
            self._snapshot = Snapshot(self._functions.values())
            old = self._observe(_OLD, _PERTURBED_RATIO * old_ns / 1e9)
            # A patch need not raise for an index beyond a shape.
            if old and (not old.raised or (may_raise and old.raised != IndexError.__name__)):
                for number in numbers:
                    if checked := self._check(number, old, perturbed=True):
                        self._record(number, **_figures(checked[1]), perturbed=True)

    def _perturbations(self) -> Iterator[bool]:
        """Change the inputs in one way after another. Yield whether their shapes still fit."""
        if has_floats := perturbing.shake(self._values(self._plan.free).values()):
            yield True
        # A small count reaches the branches for every so many passes, and the ends of blocks.
        for name, value in self._values(self._plan.parameters).items():
            if type(value) is int and value > _SMALL_COUNT:
                self._cells[name].cell_contents = _SMALL_COUNT
                yield False
                self._cells[name].cell_contents = value
        if has_floats and perturbing.spoil(self._values(self._plan.free).values()):
            yield True

    def _time(self, results: dict[int, _Result]) -> tuple[dict[int, int], int]:
        """Return the best time of each version, and in how many turns the old code ran."""
        best = {number: result.nanoseconds for number, result in results.items()}
        started, turns = thread_time_ns(), 1

        def run_again(number: int) -> None:
            with self._isolation.running(LONGEST_OLD_SECONDS), contextlib.suppress(Exception):
                best[number] = min(best[number], self._call(number)[1])
            self._snapshot.restore(results[number].written)

        while (
            len(results) > 1
            and turns < _MOST_TURNS
            and not (self._is_late and best[_OLD] > _TIMING_NS)
        ):
            # New code comes first, since its first call has paid for imports and caches.
            for number in sorted(results, reverse=True)[:-1]:
                run_again(number)
            ratio = min(best[number] for number in best if number != _OLD) / best[_OLD]
            is_close = _CLOSE_RATIOS[0] < ratio < _CLOSE_RATIOS[1]
            is_enough = thread_time_ns() - started + best[_OLD] > _TIMING_NS
            if is_enough and not is_close and (turns > 1 or best[_OLD] > 10 * _TIMING_NS):
                break
            run_again(_OLD)
            turns += 1
            if is_enough and (turns >= _FEWEST_TURNS or not is_close):
                break
        return best, turns

    def _observe(self, number: int, limit_seconds: float) -> _Result | None:
        """Run one version, and put everything back. Return None if it takes too long."""
        raised, values, nanoseconds, system_ns = "", {}, 1, 0
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                self._define(number)
                with self._isolation.running(limit_seconds):
                    before = system_nanoseconds()
                    ending, nanoseconds = self._call(number)
                    system_ns = system_nanoseconds() - before
            except (Exception, Overdue, SystemExit) as error:
                raised = type(error).__name__
        if not raised:
            values = {place: freeze(value) for place, value in self._left_behind(ending)}
        self._snapshot.restore(written := self._snapshot.written())
        warned = {each.category.__name__ for each in caught or ()}
        result = _Result(raised, values, warned, nanoseconds, system_ns, written)
        return None if raised == Overdue.__name__ else result

    def _define(self, number: int) -> None:
        if number not in self._definitions:
            self._definitions[number] = {}
            version = self._plan.versions[number]
            code = compile(version.preamble, version.filename, "exec")
            exec(code, self._globals, self._definitions[number])

    def _call(self, number: int) -> tuple[Any, int]:
        function, values = self._functions[number], []
        self._globals.update(self._definitions[number])
        nanoseconds = Clock().time(lambda: values.append(function()))
        return values[0], max(nanoseconds, 1)

    def _left_behind(self, ending: Any) -> Iterator[tuple[str, Any]]:
        has_returned = not (isinstance(ending, str) and ending in ENDINGS)
        yield "the result", ending
        after = self._values(self._plan.shared if has_returned else self._plan.live)
        for name, value in after.items():
            yield f"`{name}`", as_array(value) if name in self._plan.converted else value
        yield from ((f"the caller's `{name}`", value) for name, value in self._held.items())
        yield from ((f"the global `{name}`", value) for name, value in self._snapshot.globals())
        yield "the random stream", self._snapshot.random_states()

    def _values(self, names: Sequence[str]) -> dict[str, Any]:
        found = {}
        for name in names:
            with contextlib.suppress(KeyError, ValueError):  # it has no value
                cell = self._cells.get(name)
                found[name] = self._globals[name] if cell is None else cell.cell_contents
        return found


def _figures(found: Difference) -> dict[str, Any]:
    """Return the fields of a `Record` for results that agree."""
    errors = (each.share for each in found.errors.values() if each.share <= each.rounding)
    sensitive = bool(found.excess)
    return {"identical": found.identical, "error": max(errors, default=0), "sensitive": sensitive}
