"""The rounds of `ndprof fix`: profile, try, choose, confirm, and again while that gains."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ndprof.fixing.budget import Budget
from ndprof.fixing.choosing import compatible
from ndprof.fixing.judge import Judge
from ndprof.fixing.ownership import Ownership
from ndprof.fixing.proposals import Proposal, contents_with
from ndprof.fixing.runs import Program, ProgramError, Run
from ndprof.fixing.trials.evidence import Fault, run_nudged, run_trials
from ndprof.graph.context import Context
from ndprof.model.fixes import Allocator, Change, FixResult, Outcome, Rejection
from ndprof.ops.allocator import allocator_settings
from ndprof.replay.comparison import tolerance
from ndprof.rules.registry import source_rules
from ndprof.rules.search import candidates
from ndprof.source.edits import edited_bytes, relative_path, unified_diff
from ndprof.source.module import Project
from ndprof.text.wording import duration

#: A change is worth a reviewer's time if it saves this share of the program's work, and this long.
_LEAST_SHARE, _LEAST_SECONDS = 0.015, 0.002
#: Whole runs cannot show a saving below this share of a run.
_LEAST_VISIBLE_SHARE = 0.04
#: The most candidates that one round tries, and the most of them that only whole runs can judge.
_MOST_CANDIDATES, _MOST_UNTIMED = 80, 4
#: Trials may take this share of the time that is left.
_TRIALS_SHARE = 1 / 3
#: A further round needs a profile, trials, a plain run and a closing one.
_RUNS_PER_ROUND = 5
#: From this length on, the user is told what the runs will cost.
_LONG_SECONDS = 10
#: The allocator is tried where the system takes this share of a run, and this long, beyond imports.
_SYSTEM_SHARE, _SYSTEM_SECONDS = 0.08, 0.03


@dataclass(frozen=True, kw_only=True)
class Options:
    assume: bool = False
    exact: bool = False
    #: The packages that a patch may add to the program.
    dependencies: Collection[str] = ()
    ignored: Collection[str] = ()
    budget_seconds: float | None = None


class Session:
    def __init__(self, program: Program, options: Options, tell: Callable[[str], None]) -> None:
        """Run the program once. Raises `ProgramError` if that fails."""
        self._program, self._options, self._tell = program, options, tell
        self._budget = Budget(options.budget_seconds)
        self._ownership = Ownership(program.words, spares_tests=program.is_pytest)
        #: What the patched files hold on disk, and what they are to hold.
        self.originals: dict[str, bytes] = {}
        self.contents: dict[str, bytes] = {}
        self._changes: list[Change] = []
        self._rejections: dict[object, Rejection] = {}
        self._settled: set[object] = set()
        self._notes: list[str] = []
        self._run, data = program.profile("profiling", {}, None)
        if self._run.status != 0 or data is None:
            raise ProgramError(_why_it_fails(self._run))
        self._data = data
        self._budget.fit_to(self._run.wall_seconds)
        dtypes = {array.dtype for call in data.calls for array in call.arrays}
        self._judge = Judge(
            program, self._budget, self._run, 0 if options.exact else tolerance(dtypes)
        )

    def search(self) -> FixResult:
        """Return the changes that agree and pay. No file of the program is written."""
        number = 1
        while self._round(number) and self._profile_again():
            number += 1
        allocator = self._allocator()
        self._close()
        return self._result(allocator)

    def _round(self, number: int) -> bool:
        """Return whether it has gained anything."""
        if not (proposals := self._proposals(number)):
            return False
        if number == 1 and self._run.wall_seconds > _LONG_SECONDS:
            one, whole = (
                duration(1e9 * each) for each in (self._run.wall_seconds, self._budget.seconds)
            )
            self._tell(
                f"One run takes {one}, so this will take up to {whole}. --budget changes that."
            )
        if self._budget.left <= 0:
            self._run_out(proposals)
            return False
        seconds = _TRIALS_SHARE * self._budget.left
        run, faults = run_trials(
            self._program, self.contents, proposals, seconds, self._judge.limit_seconds
        )
        if run:
            self._judge.learn(run)
        pending = []
        for proposal in proposals:
            if fault := faults.get(proposal) or self._objection(proposal):
                self._reject(proposal, fault)
            else:
                pending.append(proposal)
        kept = self._choose(pending)
        for proposal in kept:
            self.originals.setdefault(proposal.path, edited_bytes(proposal.file, ()))
            self._changes.append(proposal.change())
            self._settled.add(proposal.identity)
            self._rejections.pop(proposal.identity, None)
        self.contents = self._with(kept)
        return bool(kept)

    def _proposals(self, number: int) -> list[Proposal]:
        """Return the new candidates that the rules expect most of."""
        data, options = self._data, self._options
        project = Project(Context(data), self.contents)
        profiled_ns = max(data.wall_ns - data.import_ns, 1)
        found = candidates(
            project,
            source_rules(options.ignored),
            least_ns=_LEAST_SHARE * profiled_ns,
            dependencies=options.dependencies,
        )
        is_own = functools.cache(self._ownership.includes)
        proposals = {}
        for candidate in found:
            proposal, seen = Proposal(candidate, number), candidate.module.seen
            if candidate.rewrite.draft.edits and is_own(proposal.path):
                affected = candidate.rewrite.affected
                spent = sum(map(seen.own_nanoseconds, affected)) or seen.nanoseconds(
                    candidate.rewrite.site
                )
                proposal.seconds_saved = (
                    candidate.rewrite.saving * spent / profiled_ns * self._work_seconds
                )
                is_costly = (
                    max(spent, seen.nanoseconds(candidate.rewrite.site))
                    >= _LEAST_SHARE * profiled_ns
                )
                if is_costly and proposal.identity not in self._settled:
                    proposals[proposal.path, *sorted(candidate.edits)] = proposal
        return sorted(proposals.values(), key=lambda each: -each.seconds_saved)[:_MOST_CANDIDATES]

    @property
    def _work_seconds(self) -> float:
        """About how long the program computes, as it now is, without its imports."""
        runs = [self._run, *self._judge.runs(self.contents)]
        imports = self._run.seconds * self._data.import_ns / max(self._data.wall_ns, 1)
        in_profile = self._run.seconds * (self._data.wall_ns / 1e9 / self._run.wall_seconds)
        in_profile *= 1 - self._data.import_ns / max(self._data.wall_ns, 1)
        return max(min(in_profile, min(run.seconds for run in runs) - imports / 2), _LEAST_SECONDS)

    def _objection(self, proposal: Proposal) -> Fault | None:
        """Return why a proposal that no trial has refuted is still not for this patch."""
        least = max(_LEAST_SHARE * self._work_seconds, _LEAST_SECONDS)
        if not proposal.is_timed:
            least = max(least, _LEAST_VISIBLE_SHARE * self._work_seconds)
        if proposal.seconds_saved < least:
            saved = duration(1e9 * proposal.seconds_saved, sampled=True)
            return Fault(Outcome.DOES_NOT_PAY, f"it would save only {saved}")
        if proposal.assumption and not self._options.assume:
            return Fault(Outcome.NEEDS_ASSUMPTION, f"it assumes that {proposal.assumption}")
        if self._options.exact and not proposal.checks.identical:
            checks = proposal.checks
            return Fault(Outcome.NOT_IDENTICAL, checks.unchecked or "it differs by rounding")
        return None

    def _choose(self, pending: list[Proposal]) -> list[Proposal]:
        """Return the proposals that whole runs confirm. The rivals of one that fails get a turn."""
        kept: list[Proposal] = []
        untimed = 0
        while pending:
            chosen = compatible(pending, self._work_seconds)
            group = [each for each in chosen if each.is_timed] or chosen[:1]
            untimed += not group[0].is_timed
            if untimed > _MOST_UNTIMED or not self._has_time_after(kept):
                self._run_out(pending)
                break
            self._confirm(group, kept)
            pending = [p for p in pending if p not in group and not any(map(p.excludes, kept))]
        return kept

    def _confirm(self, group: list[Proposal], kept: list[Proposal]) -> None:
        """Add a group to those that are kept, or else what can be saved of its halves."""
        old, new = self._with(kept), self._with([*kept, *group])
        saving = sum(each.seconds_saved for each in group) if group[0].is_timed else None
        rounds = [each for each in group if not each.checks.identical]
        nudged = functools.partial(
            run_nudged, self._program, self.contents, rounds, self._judge.limit_seconds
        )
        fault = self._judge.fault(old, new, saving, nudged if rounds else None)
        if fault is None:
            self._share_gain(group, old, new)
            kept += group
        elif len(group) == 1:
            self._reject(group[0], fault)
        else:
            for half in group[: len(group) // 2], group[len(group) // 2 :]:
                if self._has_time_after(kept):
                    self._confirm(half, kept)
                else:
                    self._run_out(half)

    def _share_gain(
        self, group: Sequence[Proposal], old: dict[str, bytes], new: dict[str, bytes]
    ) -> None:
        """Make the estimates add up to what whole runs show, where those can show it."""
        before, after = self._judge.timing(old), self._judge.timing(new)
        assert before and after
        gain, expected = before.seconds - after.seconds, sum(each.seconds_saved for each in group)
        if not group[0].is_timed or gain > 2 * _LEAST_VISIBLE_SHARE * before.seconds:
            for proposal in group:
                proposal.seconds_saved *= gain / expected

    def _has_time_after(self, kept: Sequence[Proposal]) -> bool:
        """The first comparison is what everything so far was for, so it needs no time to spare."""
        needed = 2 * self._judge.run_seconds(self._with(kept)) if self._judge.runs({}) else 0
        return self._budget.left > needed or not needed

    def _with(self, proposals: Sequence[Proposal]) -> dict[str, bytes]:
        return self.contents | contents_with(proposals)

    def _reject(self, proposal: Proposal, fault: Fault) -> None:
        self._rejections[proposal.identity] = Rejection(
            change=proposal.change(), outcome=fault.outcome, reason=fault.reason
        )
        self._settled.add(proposal.identity)

    def _run_out(self, proposals: Sequence[Proposal]) -> None:
        for proposal in proposals:
            self._reject(proposal, Fault(Outcome.OUT_OF_TIME, "there was no time left to time it"))
            self._settled.remove(proposal.identity)

    def _profile_again(self) -> bool:
        if self._budget.left < _RUNS_PER_ROUND * self._judge.run_seconds(self.contents):
            self._notes.append("There was no time for another round, which may find more.")
            return False
        run, data = self._program.profile(
            "profiling the patched program", self.contents, self._judge.limit_seconds
        )
        if run.status != 0 or data is None:
            return False
        self._run, self._data = run, data
        return True

    def _allocator(self) -> Allocator | None:
        variables, judge = allocator_settings(), self._judge
        system_seconds = self._run.system_seconds - _SYSTEM_SHARE * self._run.seconds
        is_likely = system_seconds > _SYSTEM_SECONDS
        if not (
            variables and is_likely and self._budget.left > 3 * judge.run_seconds(self.contents)
        ):
            return None
        if judge.fault(self.contents, self.contents, None, variables=variables):
            return None
        timing = judge.timing(self.contents, variables)
        return timing and Allocator(variables=variables, timing=timing)

    def _close(self) -> None:
        """Let the code that is kept have the last word in the program's output files."""
        if self._program.last_contents != self.contents:
            self._judge.run(self.contents)

    def _result(self, allocator: Allocator | None) -> FixResult:
        names = {path: relative_path(path, str(Path.cwd())) for path in sorted(self.contents)}
        diffs = (
            unified_diff(name, self.originals[p], self.contents[p]) for p, name in names.items()
        )
        return FixResult(
            program=tuple(self._program.words),
            runs_tests=self._program.is_pytest,
            before=self._judge.timing({}),
            after=self._judge.timing(self.contents) if self.contents else None,
            agreement=self._judge.agreement(self.contents) if self.contents else None,
            changes=tuple(sorted(self._changes, key=lambda each: -each.seconds_saved)),
            rejected=tuple(self._rejections.values()),
            diff=b"".join(diffs).decode(errors="surrogateescape"),
            files=tuple(names.values()),
            allocator=allocator,
            runs=self._program.runs,
            notes=tuple(self._notes),
        )


def _why_it_fails(run: Run) -> str:
    if run.exception == EOFError.__name__:
        return "the program asks for input, and runs here have no terminal; give it with `< FILE`"
    return f"the program fails by itself, with {run.failure}; nothing was changed"
