"""Decides by whole runs whether patched text gives the same output, and sooner."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from ndprof.fixing.budget import Budget
from ndprof.fixing.outputs import Printed, agreement, worst
from ndprof.fixing.runs import Contents, Program, Run
from ndprof.fixing.trials.evidence import Fault
from ndprof.model.fixes import Agreement, Outcome, Timing
from ndprof.text.wording import byte_size, duration

#: A run counts as hanging after so many times the original's wall time, plus this long.
_HANG_RATIO, _HANG_SECONDS = 5, 10.0
#: Two plain runs of the same program differ by this share at least.
_LEAST_NOISE = 0.03
#: The most pairs of runs for one decision. A gain that no trial has shown needs two to believe.
_MOST_TURNS = 3
#: Trials are confirmed at once if whole runs show this share of their saving, and refuted below that.
_CONFIRMED, _REFUTED = 0.5, 0.25
#: A patch may take twice the old peak of memory, and this much more.
_SPARE_BYTES = 256e6


class Judge:
    def __init__(self, program: Program, budget: Budget, first: Run, tolerance: float) -> None:
        """`first` is a run of the original. Numbers may differ by the share `tolerance`."""
        self._program, self._budget, self._first = program, budget, first
        self._tolerance = tolerance
        self._plain: defaultdict[object, list[Run]] = defaultdict(list)
        #: What runs of the original printed, and then those with a rounding error added.
        self._originals: list[list[Printed]] = [_printed(first)]
        self._nudged: list[list[Printed]] = []
        self.limit_seconds = _HANG_RATIO * first.wall_seconds + _HANG_SECONDS

    def learn(self, run: Run) -> None:
        """Take note of another run of code that is known to be right, to see what varies."""
        if run.status == self._first.status:
            self._originals.append(_printed(run))

    def runs(self, contents: Contents, variables: Mapping[str, str] | None = None) -> list[Run]:
        return self._plain[frozenset(contents.items()), frozenset(variables or ())]

    def run(self, contents: Contents, variables: Mapping[str, str] | None = None) -> Run:
        """Make one more plain run."""
        what = "the patched program" if contents else "the original"
        purpose = f"timing {what}{' with other allocator settings' if variables else ''}"
        run = self._program.run(purpose, contents, self.limit_seconds, variables)
        if run.status == 0:
            self.runs(contents, variables).append(run)
        if not contents:
            self.learn(run)
        return run

    def timing(
        self, contents: Contents, variables: Mapping[str, str] | None = None
    ) -> Timing | None:
        if not (runs := self.runs(contents, variables)):
            return None
        return Timing(
            seconds=_best(runs),
            wall_seconds=min(run.wall_seconds for run in runs),
            processor_seconds=min(run.processor_seconds for run in runs),
            runs=len(runs),
        )

    def run_seconds(self, contents: Contents) -> float:
        """Return about how long we wait for one run."""
        return (self.runs(contents) or [self._first])[-1].wall_seconds

    def agreement(self, contents: Contents) -> Agreement | None:
        return worst(map(self._agreement, self.runs(contents)))

    def fault(
        self,
        old: Contents,
        new: Contents,
        saving: float | None,
        nudged: Callable[[], Run] | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> Fault | None:
        """Return what is wrong with going from one text to another, if anything is.

        `saving` is what trials expect of it. `nudged` runs the old with a rounding error added.
        """
        before, after = self.runs(old), self.runs(new, variables)
        for turn in range(1, _MOST_TURNS + 1):
            if len(before) < turn and self.run(old).status != 0:
                return Fault(Outcome.FAILS, "the program also fails without it, now and then")
            if fault := self._misbehaviour(self.run(new, variables), nudged if turn == 1 else None):
                return fault
            gain = _best(before) - _best(after)
            noise = max(_LEAST_NOISE * _best(before), _spread(before), _spread(after))
            if saving is not None and gain >= _CONFIRMED * saving:
                return None
            is_clear = gain > _best(before) / 3 or (turn > 1 and gain > 2 * noise)
            is_hopeless = gain < (-noise if turn == 1 else 0) and saving is None
            if is_clear or is_hopeless or self._budget.left < 3 * self.run_seconds(old):
                break
        if (
            gain > noise * (2 if turn == 1 else 1)
            if saving is None
            else gain + noise > _REFUTED * saving
        ):
            return None
        times = (duration(1e9 * _best(runs)) for runs in (after, before))
        return Fault(
            Outcome.DOES_NOT_PAY, "a whole run takes {} with it, and {} without".format(*times)
        )

    def _misbehaviour(self, run: Run, nudged: Callable[[], Run] | None) -> Fault | None:
        if run.status is None:
            waited = duration(1e9 * run.wall_seconds)
            return Fault(Outcome.HANGS, f"the patched program hangs; it was stopped after {waited}")
        if run.status != 0:
            return Fault(Outcome.FAILS, f"the patched program ends with {run.failure}")
        if run.peak_bytes > 2 * self._first.peak_bytes + _SPARE_BYTES:
            return Fault(Outcome.NEEDS_MEMORY, f"the program needs {byte_size(run.peak_bytes)}")
        if not self._agreement(run) and len(self._originals) < _MOST_TURNS:
            self.run({})
        if not self._agreement(run) and nudged and self._tolerance:
            if (other := nudged()).status == 0:
                self._nudged.append(_printed(other))
        if not self._agreement(run):
            return Fault(Outcome.DIFFERS, "the patched program gives other output")
        return None

    def _agreement(self, run: Run) -> Agreement | None:
        if self._program.is_pytest:  # the tests are the check, and their report is mostly times
            return Agreement.SAME

        def among(references: Sequence[Sequence[Printed]]) -> Agreement | None:
            streams = zip(_printed(run), *references, strict=True)
            return worst(agreement(new, old, self._tolerance) for new, *old in streams)

        if found := among(self._originals):
            return found
        return among([*self._originals, *self._nudged]) and Agreement.SENSITIVE


def _printed(run: Run) -> list[Printed]:
    return [Printed(run.stdout), Printed(run.stderr)]


def _best(runs: Sequence[Run]) -> float:
    return min(run.seconds for run in runs)


def _spread(runs: Sequence[Run]) -> float:
    """Return how far the second best is from the best, which shows how well that is known."""
    best, *others = sorted(run.seconds for run in runs)
    return others[0] - best if others else 0
