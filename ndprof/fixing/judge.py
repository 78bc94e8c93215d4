"""Decides by whole runs whether patched text gives the same output, and sooner."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ndprof.fixing.budget import Budget
from ndprof.fixing.outputs import Outputs
from ndprof.fixing.printed import worst
from ndprof.fixing.proposals import Fault
from ndprof.fixing.runs import Contents, Program, Run
from ndprof.model.fixes import Agreement, Outcome, Timing
from ndprof.text.wording import byte_size, duration

Variables = Mapping[str, str] | None

#: Two plain runs of the same program differ by this share at least.
LEAST_NOISE = 0.03
#: The most pairs of runs for one decision.
_MOST_TURNS = 3
#: So many runs of the original must have been seen before a difference is blamed on a patch.
_FEWEST_SAMPLES = 3
#: Whole runs confirm trials if they show this share of the saving, and refute them below that one.
_CONFIRMED, _REFUTED = 0.5, 0.25
#: One pair of runs is enough to believe in a gain of this share.
_OBVIOUS = 0.3
#: The system's time differs by less than this share of a run and this long, unless its faults do.
_FAULTS_SHARE, _FAULTS_SECONDS = 0.1, 0.025
#: Page faults are worth ending where the system takes this share of a run, and this long on top.
SYSTEM_SHARE, _SYSTEM_SECONDS = 0.08, 0.03
#: About what one page fault costs. Their count is steadier than the system's time.
_FAULT_SECONDS = 1e-6
#: Compiling may add this long to a run before that counts as hanging.
_COMPILE_SECONDS = 120
#: A patch may take twice the old peak of memory, and this much more.
_SPARE_BYTES = 256e6


class Judge:
    def __init__(self, program: Program, budget: Budget, first: Run, outputs: Outputs) -> None:
        """`first` is a run of the original."""
        self._program, self._budget, self._first, self._outputs = program, budget, first, outputs
        self._runs: defaultdict[object, list[Run]] = defaultdict(list)
        self._agreements: defaultdict[object, list[Agreement]] = defaultdict(list)

    def runs(self, contents: Contents, variables: Variables = None) -> list[Run]:
        """Return the plain runs so far."""
        return self._runs[_key(contents, variables)]

    def run(self, contents: Contents, variables: Variables = None) -> Run:
        """Make one more plain run."""
        what = "the patched program" if contents else "the original"
        purpose = f"timing {what}{' with other allocator settings' if variables else ''}"
        if not self.runs(contents):
            self._compile(contents, contents)
        run = self._program.run(purpose, contents, variables=variables)
        if run.status == 0:
            self.runs(contents, variables).append(replace(run, stdout=b"", stderr=b""))
        if not (contents or variables):
            self._outputs.learn(run)
        return run

    def run_applied(self, contents: Contents) -> None:
        """Make a run of the files on disk, which now hold `contents`."""
        self._compile(contents, {})
        run, runs = self._program.run("timing the program as it now is", {}), self.runs(contents)
        if run.status == 0:
            # Where the two differ by chance, this is the one that the user will see.
            runs[:] = [run, *(each for each in runs if not faults_differ(each, run))]

    def _compile(self, contents: Contents, overlay: Contents) -> None:
        """A first run of other text fills Numba's cache, and later runs do not pay for that."""
        if any(b"numba" in text and b"cache=True" in text for text in contents.values()):
            self._program.run("letting Numba compile", overlay, extra_seconds=_COMPILE_SECONDS)

    def timing(self, contents: Contents, variables: Variables = None) -> Timing | None:
        if not (runs := self.runs(contents, variables)):
            return None
        return Timing(
            seconds=_best(runs),
            wall_seconds=min(run.wall_seconds for run in runs),
            processor_seconds=min(run.processor_seconds for run in runs),
            runs=len(runs),
        )

    def wait_seconds(self, contents: Contents) -> float:
        """Return about how long we wait for one run."""
        return (self.runs(contents) or [self._first])[-1].wall_seconds

    def agreement(self, contents: Contents) -> Agreement | None:
        return worst(self._agreements[_key(contents, None)])

    def weigh(
        self,
        old: Contents,
        new: Contents,
        saving: float | None,
        nudged: Callable[[], Run] | None = None,
        variables: Variables = None,
        *,
        ends_faults: bool = False,
    ) -> float | Fault:
        """Return the seconds gained by going from one text to another, or what is wrong with that.

        `saving` is what trials expect, and then whole runs need only fail to refute it. `nudged`
        runs the old text with a rounding error added. With `ends_faults`, fewer page faults are the
        aim of the change, and no luck.
        """
        # The machine's load drifts, so earlier runs than the last are no match for new ones.
        before, after, key = self.runs(old)[-1:], [], _key(new, variables)
        for turn in range(1, _MOST_TURNS + 1):
            if len(before) < turn:
                before.append(self.run(old))
            if before[-1].status != 0:
                return Fault(Outcome.FAILS, "the program does not always succeed without it either")
            after.append(self.run(new, variables))
            fault = self._misbehaviour(after[-1], key, nudged)
            if fault and fault.outcome is Outcome.DIFFERS and self._outputs.varies:
                # Output that varies by itself can always do what it has not done before.
                fault = self._misbehaviour(self.run(new, variables), key, None)
            if fault:
                return fault
            spared = before[-1].page_faults - after[-1].page_faults
            if ends_faults and spared * _FAULT_SECONDS < LEAST_NOISE * before[-1].seconds:
                return Fault(Outcome.DOES_NOT_PAY, "it ends few page faults")
            is_last = turn == _MOST_TURNS or self._budget.left < 3 * self.wait_seconds(old)
            is_sure = ends_faults or saving is not None
            gain = _expected_gain(before, after) if is_sure else _gain(before, after)
            if (pays := _pays(gain, before, after, saving, is_last=is_last)) is not None:
                break
        if pays:
            return gain if ends_faults else _gain(before, after)
        with_it, without = (duration(1e9 * _best(runs)) for runs in (after, before))
        doubt = ", which may be chance" if _best(after) < _best(before) else ""
        reason = f"a whole run takes {with_it}, and {without} without it{doubt}"
        return Fault(Outcome.DOES_NOT_PAY, reason)

    def _misbehaviour(
        self, run: Run, key: object, nudged: Callable[[], Run] | None
    ) -> Fault | None:
        if run.status is None:
            waited = duration(1e9 * run.wall_seconds)
            return Fault(Outcome.HANGS, f"the patched program hangs, and was ended after {waited}")
        if run.status != 0:
            return Fault(Outcome.FAILS, f"the patched program fails with {run.failure}")
        if run.peak_bytes > 2 * self._first.peak_bytes + _SPARE_BYTES:
            return Fault(Outcome.NEEDS_MEMORY, f"the program needs {byte_size(run.peak_bytes)}")
        # Tests are their own check, and their report is mostly times.
        found = Agreement.SAME if self._program.is_pytest else self._compared(run, nudged)
        if not isinstance(found, Agreement):
            return Fault(Outcome.DIFFERS, f"the patched program writes something else to {found}")
        self._agreements[key].append(found)
        return None

    def _compared(self, run: Run, nudged: Callable[[], Run] | None) -> Agreement | str:
        """Before a difference counts, see whether the original shows it too."""
        outputs, output = self._outputs, self._outputs.of(run)
        if isinstance(found := outputs.compare(output), Agreement):
            return found
        if nudged:
            outputs.learn(nudged(), nudged=True)
        elif outputs.samples < _FEWEST_SAMPLES:
            self.run({})
        return outputs.compare(output)


def _pays(
    gain: float, before: Sequence[Run], after: Sequence[Run], saving: float | None, *, is_last: bool
) -> bool | None:
    """Return None if that is still open."""
    noise = max(LEAST_NOISE * _best(before), _spread(before), _spread(after))
    is_repeated = len(after) > 1
    if gain > _OBVIOUS * _best(before):
        return True
    if saving is not None:
        is_confirmed = gain >= min(_CONFIRMED * saving, _REFUTED * saving + 3 * noise)
        if is_confirmed or (saving < 2 * noise and gain > -noise):
            return True
        return gain + noise > _REFUTED * saving if is_last else None
    if gain < (noise / 2 if is_repeated else -noise):
        return False
    if is_repeated and gain > 2 * noise:
        return True
    if not is_last:
        return None
    wins = sum(new.seconds < old.seconds for old, new in zip(before, after, strict=True))
    is_consistent = wins == _MOST_TURNS and gain > 2 * LEAST_NOISE * _best(before)
    return is_consistent or gain > (noise if is_repeated else 2 * noise)


def has_many_faults(run: Run) -> bool:
    """Whether the system took so much of a run that keeping freed memory may pay."""
    return run.system_seconds >= SYSTEM_SHARE * run.seconds + _SYSTEM_SECONDS


def faults_differ(one: Run, other: Run) -> bool:
    """Whether two runs differ much in the number of their page faults, and in the time for them.

    In a virtual machine the same faults can take seconds longer in one run than in the next.
    """
    return _system_times_differ(one, other) and _fault_counts_differ(one, other)


def _system_times_differ(one: Run, other: Run) -> bool:
    change = abs(one.system_seconds - other.system_seconds)
    return change > _FAULTS_SHARE * one.seconds + _FAULTS_SECONDS


def _fault_counts_differ(one: Run, other: Run) -> bool:
    fewer, more = sorted((one.page_faults, other.page_faults))
    return more - fewer > _FAULTS_SHARE * more


def _expected_gain(before: Sequence[Run], after: Sequence[Run]) -> float:
    """Return the seconds gained, without a loss that the system caused for as many page faults."""
    old, new = (min(runs, key=lambda run: run.seconds) for runs in (before, after))
    is_chance = _system_times_differ(old, new) and not _fault_counts_differ(old, new)
    bad_luck = max(new.system_seconds - old.system_seconds, 0) if is_chance else 0
    return old.seconds - new.seconds + bad_luck


def _gain(before: Sequence[Run], after: Sequence[Run]) -> float:
    """Return the seconds gained, without those of page faults that fell more than the work did.

    Whether glibc gives freed memory back depends on where small blocks happen to lie. Any edit can
    double a program's speed that way, and the next can undo it.
    """
    old, new = (min(runs, key=lambda run: run.seconds) for runs in (before, after))
    work_left = (new.seconds - new.system_seconds) / max(old.seconds - old.system_seconds, 1e-3)
    luck = work_left * old.system_seconds - new.system_seconds if faults_differ(old, new) else 0
    return old.seconds - new.seconds - max(luck, 0)


def _key(contents: Contents, variables: Variables) -> object:
    return frozenset(contents.items()), frozenset(variables or ())


def _best(runs: Sequence[Run]) -> float:
    return min(run.seconds for run in runs)


def _spread(runs: Sequence[Run]) -> float:
    """Return how far the second best is from the best, which shows how well that is known."""
    best, *others = sorted(run.seconds for run in runs)
    return others[0] - best if others else 0
