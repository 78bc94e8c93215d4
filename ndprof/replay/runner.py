"""Checks a trial's variants on small operands, then times them on operands of full size."""

import ast
import contextlib
import copy
import ctypes
import functools
import itertools
import math
import statistics
import sys
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ndprof.model.calls import Array
from ndprof.ops.allocator import LARGEST_KEPT_BYTES, has_glibc
from ndprof.ops.forms import kind
from ndprof.replay.clock import Clock
from ndprof.replay.comparison import layout_of, relative_error, tolerance
from ndprof.replay.operands import Operands
from ndprof.replay.scaling import peak_bytes, setup_bytes, shrinking, shrunk, weight
from ndprof.replay.trial import Outcome, Timings, Trial, Variant

#: Values are compared on operands within these limits.
_PILOT_BYTES = 400_000
_PILOT_NS = 2_000_000
#: Comparing two results takes this many times their memory, as it widens them to float64.
_COMPARED_COPIES = 8
#: A variant this many times slower on small operands is not worth timing on large ones.
_HOPELESS = 4
_SETUP_NS_PER_BYTE = 0.6
_ROUNDS = 3
#: A gain that is not clear by then gets this many rounds in all, since noise could explain it.
_MOST_ROUNDS = 7
_CLEAR_GAIN = 2
#: On a call this long, two rounds show a clear gain well enough.
_STEADY_NS = 40_000_000
#: Short calls are timed in bursts of about this long, so that they find their caches warm.
_BURST_NS = 1_500_000
_LONGEST_BURST = 15
#: A replay within this factor of the recorded time is taken to have the right conditions.
_ALIKE = 1.5
_TINY_LENGTH = 3
#: The numbers of two settings in glibc's `mallopt`.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class OutOfBudgetError(Exception):
    """Not even the smallest form of a trial fits what is left."""


class _ThisThread:
    """Stands for the message pattern in a warning filter that holds in one thread only."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def match(self, _message: str) -> bool:
        return threading.get_ident() == self._thread


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    # `catch_warnings` would silence other threads too, and make shown warnings show again.
    filters: Any = warnings.filters
    ignore = ("ignore", _ThisThread(), Warning, None, 0)
    filters.insert(0, ignore)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        filters.remove(ignore)


@functools.cache
def _keep_freed_memory() -> None:
    """Time ops without the page faults that would only move to another op if one were fixed."""
    if has_glibc():
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_M_MMAP_THRESHOLD, LARGEST_KEPT_BYTES)


def _compiled(code: str, names: Sequence[str]) -> Callable[..., Any]:
    """Return code as a function of its operands. If it ends in no value, it gives those back."""
    lines = code.split("\n")
    if isinstance(last := ast.parse(code).body[-1], ast.Expr):
        line = lines[last.lineno - 1]
        lines[last.lineno - 1] = f"{line[: last.col_offset]}return {line[last.col_offset :]}"
    else:
        lines.append(f"return ({''.join(f'{name}, ' for name in names)})")
    body = textwrap.indent("\n".join(lines), "    ")
    scope: dict[str, Any] = {"np": np, "math": math, "functools": functools, "copy": copy}
    scope["scipy"] = sys.modules.get("scipy")
    exec(compile(f"def replay({', '.join(names)}):\n{body}", "<ndprof replay>", "exec"), scope)
    function: Callable[..., Any] = scope.pop("replay")
    return function


class Runner:
    """Starts no call that is expected to end after the deadline."""

    def __init__(self, trial: Trial, clock: Clock, deadline: float, nbytes: int) -> None:
        self._trial = trial
        self._clock = clock
        self._deadline = deadline
        self._nbytes = nbytes
        self._baseline = Variant(trial.code)
        self._functions = {
            code: _compiled(code, list(trial.operands))
            for code in {trial.code, *(variant.code for variant in trial.variants)}
        }
        operands = enumerate(trial.operands.values())
        self._consumed = [i for i, operand in operands if operand.contents.is_consumed]
        self._turn = itertools.count()
        _keep_freed_memory()

    def timings(self) -> Timings:
        with silenced():
            pilots, hopeless = self._pilot()
            hopeful = sorted((v for v in pilots if v not in hopeless), key=lambda v: pilots[v].ns)
            trial, baseline_ns, times, release_ns = self._trial, self._trial.call_ns, {}, 0.0
            if hopeful:
                trial = self._sized(self._trial._replace(variants=hopeful))
                resized = dict(zip(trial.variants, hopeful, strict=True))
                operands, turns, baseline_ns = self._conditions(trial)
                slowdowns = {new: pilots[old].ns for new, old in resized.items()}
                baseline_ns, raced = self._race(operands, turns, baseline_ns, slowdowns)
                times = {resized[new]: ns for new, ns in raced.items()}
                release_ns = self._release_ns(trial, operands, baseline_ns)
            times |= {variant: pilots[variant].ns * baseline_ns for variant in hopeless}
            return Timings(
                baseline_ns,
                {variant: pilots[variant]._replace(ns=ns) for variant, ns in times.items()},
                set(self._trial.variants) - pilots.keys(),
                weight(trial) / weight(self._trial),
                release_ns / max(baseline_ns, 1),
            )

    def fixed_ns(self) -> float:
        """Return what the trial's code takes on next to no data."""
        with silenced():
            operands = Operands(shrunk(self._trial._replace(calls=1), _TINY_LENGTH))
            arguments = operands.of(self._baseline)
            return min(self._burst(self._baseline, arguments, 1, 0) for _ in range(2))

    def _left(self) -> float:
        return self._deadline - self._clock.now()

    def _pilot(self) -> tuple[dict[Variant, Outcome], set[Variant]]:
        """Return the variants that are right, with times relative to 1, and the far slower ones."""
        pilot = self._small_pilot()
        try:
            expected, baseline_ns = self._run_fresh(pilot, self._baseline)
        except (IndexError, ValueError):  # a setting, such as a shape, fits the real lengths only
            pilot = self._full_pilot()
            expected, baseline_ns = self._run_fresh(pilot, self._baseline)
        forms = [operand.form for operand in pilot.operands.values()] + list(pilot.results)
        outcomes, hopeless = {}, set()
        for variant, small in zip(self._trial.variants, pilot.variants, strict=True):
            if self._left() < 2 * baseline_ns:
                raise OutOfBudgetError
            try:
                actual, ns = self._run_fresh(pilot, small)
                error = relative_error(expected, actual) if variant.is_equal else 0
            except Exception:  # a candidate need not suit every call, nor every NumPy
                continue
            arrays = [*forms, *(form for _, form in small.remade)]
            allowed = tolerance(form.dtype for form in arrays if isinstance(form, Array))
            if error <= allowed:
                layout = None if layout_of(actual) == layout_of(expected) else layout_of(actual)
                outcomes[variant] = Outcome(ns / max(baseline_ns, 1), error, layout)
                if ns > _HOPELESS * baseline_ns + _PILOT_NS / 20:
                    hopeless.add(variant)
        return outcomes, hopeless

    def _small_pilot(self) -> Trial:
        for trial in shrinking(self._trial._replace(calls=1)):
            if (
                trial.call_ns <= min(_PILOT_NS, self._left() / 10)
                and setup_bytes(trial) <= 10 * _PILOT_BYTES
                and weight(trial) <= _PILOT_BYTES
                and peak_bytes(trial) <= self._nbytes
            ):
                return trial
        raise OutOfBudgetError

    def _full_pilot(self) -> Trial:
        """Each variant then makes its operands and runs twice, and two results are compared."""
        trial = self._trial._replace(calls=1)
        each_ns = 2 * (trial.call_ns + setup_bytes(trial) * _SETUP_NS_PER_BYTE)
        copies = _COMPARED_COPIES if any(variant.is_equal for variant in trial.variants) else 1
        fits = peak_bytes(trial) + copies * weight(trial) <= self._nbytes
        if not fits or each_ns * (1 + len(trial.variants)) > self._left() / 2:
            raise OutOfBudgetError
        return trial

    def _run_fresh(self, trial: Trial, variant: Variant) -> tuple[Any, float]:
        """Return the result on newly made operands, and the time of a second, warm call."""
        function = self._functions[variant.code]
        result = function(*Operands(trial).converted(variant))
        arguments = [[operand] for operand in Operands(trial).converted(variant)]
        return result, self._burst(variant, arguments, 1, _BURST_NS / 2)

    def _sized(self, trial: Trial) -> Trial:
        """Return the largest form of the trial that fits what is left."""
        cautious = self._largest_that_fits(trial, lambda smaller: smaller.call_ns)
        if 8 * weight(cautious) > weight(trial):
            return cautious
        # Work often shrinks faster than the data. One call shows how much room that leaves.
        arguments = Operands(cautious).of(self._baseline)
        ns = self._burst(self._baseline, arguments, 1, cautious.call_ns)

        def pace(larger: Trial) -> float:
            return min(larger.call_ns, ns * (weight(larger) / weight(cautious)) ** 2)

        larger = self._largest_that_fits(trial, pace)
        return larger._replace(call_ns=pace(larger))

    def _largest_that_fits(self, trial: Trial, pace: Callable[[Trial], float]) -> Trial:
        runs = 2 + len(trial.variants)
        for smaller in shrinking(trial):
            expected = pace(smaller) * runs + setup_bytes(smaller) * _SETUP_NS_PER_BYTE
            if expected <= self._left() and peak_bytes(smaller) <= self._nbytes:
                return smaller
        raise OutOfBudgetError

    def _conditions(self, trial: Trial) -> tuple[Operands, int, float]:
        """Find the values, and the coldness, with which the op takes about as long as it did."""
        started = self._clock.now()
        operands = Operands(trial)
        setup_ns = self._clock.now() - started
        turns, ns = self._coldness(trial, operands)
        has_other_values = any(each.contents.patterns[1:] for each in trial.operands.values())
        needed = 2 * setup_ns + max(ns, trial.call_ns) * (3 + len(trial.variants))
        if has_other_values and _distance(ns, trial) > math.log(_ALIKE) and needed < self._left():
            del operands  # both would not fit in memory
            operands = Operands(trial, attempt=1)
            other_turns, other_ns = self._coldness(trial, operands)
            if _distance(other_ns, trial) < _distance(ns, trial):
                return operands, other_turns, other_ns
            del operands
            operands = Operands(trial)
        return operands, turns, ns

    def _coldness(self, trial: Trial, operands: Operands) -> tuple[int, float]:
        arguments = operands.of(self._baseline)
        turns = max(map(len, arguments), default=1)
        cold_ns = self._burst(self._baseline, arguments, turns, trial.call_ns)
        if turns > 1 and cold_ns > trial.call_ns * _ALIKE and self._left() > 4 * cold_ns:
            warm_ns = self._burst(self._baseline, arguments, 1, trial.call_ns)
            if _distance(warm_ns, trial) < _distance(cold_ns, trial):
                return 1, warm_ns
        return turns, cold_ns

    def _race(
        self, operands: Operands, turns: int, baseline_ns: float, slowdowns: dict[Variant, float]
    ) -> tuple[float, dict[Variant, float]]:
        """Time the variants and the baseline in alternation, and keep the best time of each."""
        best = {self._baseline: baseline_ns}
        field = list(slowdowns)
        for number in range(1, _MOST_ROUNDS + 1):
            for variant in (*field, self._baseline):
                least = 1 / variant.passes
                expected = best.get(variant) or baseline_ns * max(slowdowns[variant], least)
                if expected * variant.passes < self._left():
                    ns = self._burst(variant, operands.of(variant), turns, expected)
                    best[variant] = min(ns, best.get(variant, ns))
            # A first call can take many times too long, when its result lands on untouched memory.
            limit = best[self._baseline] * 1.1 if number > 1 else math.inf
            field = [v for v in field if best.get(v, math.inf) < limit]
            is_clear = any(_CLEAR_GAIN * best[v] < best[self._baseline] for v in field)
            is_nothing = all(1.08 * best[v] > best[self._baseline] for v in field)
            enough = 2 if is_clear and best[self._baseline] > _STEADY_NS else _ROUNDS
            if not field or (number >= enough and (is_clear or is_nothing)):
                break
        if len(best) == 1:
            raise OutOfBudgetError
        return best.pop(self._baseline), best

    def _burst(
        self, variant: Variant, operands: Sequence[Sequence[Any]], turns: int, expected_ns: float
    ) -> float:
        """Return the median time for a pass, of a few calls in a row."""
        function = self._functions[variant.code]
        times: list[int] = []
        while not times or (
            len(times) < _LONGEST_BURST and sum(times) + max(expected_ns, times[-1]) < _BURST_NS
        ):
            turn = next(self._turn) % turns
            arguments = [each[turn % len(each)] for each in operands]
            saved = [(arguments[i], arguments[i].copy("K")) for i in self._consumed]
            times.append(self._clock.time(function, *arguments))
            for array, values in saved:
                array[...] = values
        return max(statistics.median_low(times) / variant.passes, 1)

    def _release_ns(self, trial: Trial, operands: Operands, baseline_ns: float) -> float:
        """The program frees the objects of a result one by one, and outside the op's own time."""
        is_boxed = any(kind(result) == "O" for result in trial.results[-1:])
        if not is_boxed or self._left() < 2 * baseline_ns:
            return 0
        arguments = [each[0] for each in operands.of(self._baseline)]
        return self._clock.time(list.clear, [self._functions[trial.code](*arguments)])


def _distance(ns: float, trial: Trial) -> float:
    return abs(math.log(ns / max(trial.call_ns, 1)))
