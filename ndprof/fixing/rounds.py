"""One round of the search: from a profile to the changes that agree and pay."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ndprof.fixing.budget import Budget
from ndprof.fixing.choosing import compatible
from ndprof.fixing.judge import LEAST_NOISE, Judge, has_many_faults
from ndprof.fixing.options import Options
from ndprof.fixing.outputs import Outputs
from ndprof.fixing.ownership import Ownership
from ndprof.fixing.proposals import Fault, Proposal, characters, contents_with
from ndprof.fixing.runs import Program, Run
from ndprof.fixing.trials.evidence import needs_no_trial, run_nudged, run_trials
from ndprof.graph.context import Context
from ndprof.model.data import ProfileData
from ndprof.model.findings import PenaltyCause
from ndprof.model.fixes import Change, Checks, Outcome, Rejection
from ndprof.rules.registry import source_rules
from ndprof.rules.search import Failures, candidates
from ndprof.source.edits import Edit, edited_bytes
from ndprof.source.module import Project
from ndprof.text.wording import duration

#: A change is worth a reviewer's time if it saves this share of the program's work, and this long.
_LEAST_SHARE, _LEAST_SECONDS = 0.01, 0.002
#: It must save that share for every so many characters that it adds, but never more than this.
_CHARACTERS, _ALWAYS_WORTH_SHARE = 30, 0.07
#: Short changes may each save so many times less, if whole runs can show what they add up to.
_EASING, _MOST_EASED_CHARACTERS = 3, 200
#: Whole runs cannot show a saving below this share.
_LEAST_VISIBLE_SHARE = 0.04
#: The most candidates that a round tries, and the most of them that only whole runs can judge.
_MOST_CANDIDATES, _MOST_UNTIMED = 80, 4
#: Trials see few page faults, so whole runs decide unless they save less than this of a start.
_HOPELESS_SHARE = 0.6
#: Trials may take this share of the time that is left.
_TRIALS_SHARE = 1 / 3
#: To try the allocator's limits takes so many runs, and a round before that this many.
_CURE_RUNS, _ROUND_RUNS = 2, 20
#: The limits are the whole process's, so they must save this share, and half that of the original.
_CURE_SHARE = 0.2
#: A change that promises this share of the time is judged before any other.
_LEADING_SHARE = 0.3


@dataclass
class Search:
    """What the rounds share, and what they have found."""

    program: Program
    options: Options
    budget: Budget
    judge: Judge
    outputs: Outputs
    #: By real path: what the patched files hold on disk, and what they are to hold.
    originals: dict[str, bytes] = field(default_factory=dict)
    contents: dict[str, bytes] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    #: By `Proposal.identity`. One that is settled is not tried again.
    rejections: dict[object, Rejection] = field(default_factory=dict)
    settled: set[object] = field(default_factory=set)
    failures: Failures = field(default_factory=Failures)
    #: About how long the original works, without its imports.
    work_seconds: float = 0.0

    def drop_if_slight(self) -> None:
        """Give up all changes if together they save less than whole runs could ever show."""
        saved = sum(change.seconds_saved for change in self.changes)
        if saved < LEAST_NOISE * self.work_seconds:
            reason = f"the whole patch would save only {duration(1e9 * saved, sampled=True)}"
            for change in self.changes:
                rejection = Rejection(change=change, outcome=Outcome.DOES_NOT_PAY, reason=reason)
                self.rejections[change] = rejection
            self.changes, self.contents, self.originals = [], {}, {}


class Round:
    def __init__(self, search: Search, number: int, run: Run, data: ProfileData) -> None:
        """`data` is the profile that `run` made of the search's present contents."""
        self._search, self._number, self._data = search, number, data
        self._kept: list[Proposal] = []
        in_lines_ns = sum(line.working_ns for line in data.lines)
        self._profiled_ns = max(in_lines_ns or data.wall_ns - data.import_ns, 1)
        # The profile has wall times, which a busy machine lengthens.
        alone = [min(self._profiled_ns, data.wall_ns) / 1e9 * run.seconds / run.wall_seconds]
        alone += [each.seconds for each in search.judge.runs(search.contents)]
        #: About how long the program works, without its imports.
        self._work_seconds = min(alone)
        search.work_seconds = search.work_seconds or self._work_seconds

    def run(self) -> bool:
        """Add to the search what this round finds. Return whether that was anything."""
        search = self._search
        proposals = self._proposals()
        cures = [each for each in proposals if each.candidate.cause is PenaltyCause.PAGE_FAULTS]
        rewrites = [each for each in proposals if each not in cures]
        # A rewrite that needs less memory helps on every system, so the allocator comes last,
        # unless the faults make runs too long for that.
        for cure in cures[:1] if self._is_time_short else ():
            self._end_faults(cure, _LEADING_SHARE)
        if not (self._kept or self._take_lead(rewrites)):
            self._choose(self._tried(self._unsettled(rewrites)))
            if not self._kept or self._is_time_short:
                for cure in self._unsettled(cures[:1]):
                    self._end_faults(cure, _CURE_SHARE)
        for proposal in self._kept:
            search.originals.setdefault(proposal.path, edited_bytes(proposal.file, ()))
            search.changes.append(proposal.change())
            search.rejections.pop(proposal.identity, None)
        search.contents = self._contents_with()
        return bool(self._kept)

    def _proposals(self) -> list[Proposal]:
        """Return the new candidates that their rules expect most of."""
        search, least_ns = self._search, _LEAST_SHARE / _EASING * self._profiled_ns
        project = Project(Context(self._data), search.contents)
        rules, dependencies = source_rules(search.options.ignored), search.options.dependencies
        ownership = Ownership(search.program.words, spares_tests=search.program.is_pytest)
        found = {}
        guard = search.failures.guard
        for candidate in candidates(
            project, rules, least_ns=least_ns, dependencies=dependencies, guard=guard
        ):
            proposal, rewrite = Proposal(candidate, self._number), candidate.rewrite
            if rewrite.draft.edits and ownership.includes(proposal):
                seen = candidate.module.seen
                spent_ns = sum(map(seen.own_nanoseconds, rewrite.affected))
                spent_ns = spent_ns or seen.nanoseconds(rewrite.site)
                share = spent_ns / self._profiled_ns
                proposal.seconds_spent = share * self._work_seconds
                proposal.seconds_saved = (rewrite.saving or rewrite.hope) * proposal.seconds_spent
                if spent_ns >= least_ns and proposal.identity not in search.settled:
                    found[proposal.path, *sorted(candidate.edits)] = proposal
        return sorted(found.values(), key=lambda each: -each.seconds_saved)[:_MOST_CANDIDATES]

    @property
    def _is_time_short(self) -> bool:
        search = self._search
        return search.budget.left < _ROUND_RUNS * search.judge.wait_seconds(self._contents_with())

    def _unsettled(self, proposals: list[Proposal]) -> list[Proposal]:
        return [each for each in proposals if each.identity not in self._search.settled]

    def _take_lead(self, proposals: list[Proposal]) -> bool:
        """Keep the first if it promises much, and whole runs alone can judge it.

        Each later run is then short, and is like those of the final program.
        """
        for lead in proposals[:1]:
            is_large = lead.seconds_saved >= _LEADING_SHARE * self._work_seconds
            uses = Counter(lead.candidate.rewrite.draft.imports)
            if is_large and needs_no_trial(lead) and not self._objection(lead, uses, 1):
                self._confirm([lead])
        return bool(self._kept)

    def _end_faults(self, cure: Proposal, share: float) -> None:
        """Keep a change to the allocator's limits if the system takes that share, and it pays."""
        search, judge, old = self._search, self._search.judge, self._contents_with()
        has_time = search.budget.left >= _CURE_RUNS * judge.wait_seconds(old)
        if not has_time or search.program.is_pytest or any(map(cure.replaces, self._kept)):
            return
        run = min(judge.runs(old) or [judge.run(old)], key=lambda each: each.seconds)
        original = (judge.runs({}) or [run])[-1]
        least = max(_CURE_SHARE * run.seconds, _CURE_SHARE / 2 * original.seconds)
        if run.system_seconds < max(least, share * run.seconds) or not has_many_faults(run):
            return
        cure.assumption, cure.checks = "", Checks(identical=True, unchecked="it computes nothing")
        gain = judge.weigh(old, self._contents_with([cure]), run.system_seconds, ends_faults=True)
        if isinstance(gain := _unless_below(least, gain), Fault):
            self._reject(cure, gain)
        else:
            cure.seconds_saved = gain
            self._kept.append(cure)

    def _tried(self, proposals: list[Proposal]) -> list[Proposal]:
        """Return the proposals that trials and the options leave."""
        search = self._search
        if search.budget.left <= 0:
            self._run_out(proposals)
            return []
        uses = Counter(edit for each in proposals for edit in each.candidate.rewrite.draft.imports)
        # To compile takes too long to try it where even the whole time would be too little.
        proposals = [
            each
            for each in proposals
            if not each.dependency or each.seconds_spent >= _worth(each, uses) * self._work_seconds
        ]
        seconds = _TRIALS_SHARE * search.budget.left
        run, faults = run_trials(search.program, search.contents, proposals, seconds)
        if run and not search.contents:
            search.outputs.learn(run)
        sound = [each for each in proposals if each not in faults]
        passing = ([p for p in sound if not self._objection(p, uses, n)] for n in (1, _EASING))
        strict, eased = (sum(each.seconds_saved for each in compatible(some)) for some in passing)
        visible = max(_LEAST_VISIBLE_SHARE * (self._work_seconds - strict), _LEAST_SECONDS)
        easing, left = _EASING if eased - strict >= visible else 1, []
        for proposal in proposals:
            if fault := faults.get(proposal) or self._objection(proposal, uses, easing):
                self._reject(proposal, fault)
                if proposal in sound and not self._objection(proposal, uses, _EASING):
                    search.settled.discard(proposal.identity)  # it may pay once less work is left
            else:
                left.append(proposal)
        return left

    def _objection(self, proposal: Proposal, uses: Counter[Edit], easing: int) -> Fault | None:
        """Return why a proposal that no trial has refuted is still not for this patch."""
        options, checks, share = self._search.options, proposal.checks, _worth(proposal, uses)
        easing = easing if proposal.growth <= _MOST_EASED_CHARACTERS else 1
        share = share / easing if proposal.is_timed else max(share, _LEAST_VISIBLE_SHARE)
        share = max(share, proposal.candidate.rewrite.least_share)
        if proposal.seconds_saved < max(share * self._work_seconds, _LEAST_SECONDS / easing):
            saved = duration(1e9 * proposal.seconds_saved, sampled=True)
            amount = f"only {saved}" if proposal.seconds_saved else "nothing that trials show"
            return Fault(Outcome.DOES_NOT_PAY, f"it would save {amount}")
        if proposal.assumption and not options.assume:
            return Fault(Outcome.NEEDS_ASSUMPTION, f"it assumes that {proposal.assumption}")
        if options.exact and not checks.identical:
            uncompared = f"it was not compared, as {checks.unchecked}"
            reason = "it differs by rounding" if checks.compared else uncompared
            return Fault(Outcome.NOT_IDENTICAL, reason)
        return None

    def _choose(self, pending: list[Proposal]) -> None:
        """Keep the proposals that whole runs confirm. The rivals of one that fails get a turn."""
        untimed = 0
        while pending:
            chosen = compatible(pending)
            # To start Numba takes time, which the gains of other changes must not hide.
            alike = (each for each in chosen if each.dependency == chosen[0].dependency)
            group = [each for each in alike if each.is_timed] or chosen[:1]
            if self._is_less_than_its_start(group):
                pending = [each for each in pending if not each.dependency]
                continue
            untimed += not group[0].is_timed
            if untimed > _MOST_UNTIMED:
                self._run_out(pending)
                return
            self._confirm(group)
            rest = (each for each in pending if each not in group)
            pending = [each for each in rest if not any(map(each.excludes, self._kept))]

    def _is_less_than_its_start(self, group: list[Proposal]) -> bool:
        """Give up a dependency if the best that it offers would not pay for starting it."""
        search, saved = self._search, sum(each.seconds_saved for each in group)
        start, is_started = group[0].start_seconds, any(each.dependency for each in self._kept)
        if is_started or saved >= _HOPELESS_SHARE * start:
            return False
        gain, cost = (duration(1e9 * each, sampled=True) for each in (saved, start))
        reason = f"compiling would save {gain} in all, and to start takes {cost} in each run"
        for proposal in group:
            self._reject(proposal, Fault(Outcome.DOES_NOT_PAY, reason))
        search.options = replace(search.options, dependencies=())
        return True

    def _confirm(self, group: list[Proposal]) -> None:
        """Keep a group of proposals, or else what can be kept of its halves."""
        search, old = self._search, self._contents_with()
        # The first comparison is what all the rest was for, so it is made in any case.
        if search.judge.runs({}) and search.budget.left < 2 * search.judge.wait_seconds(old):
            self._run_out(group)
            return
        is_timed, saving = group[0].is_timed, sum(each.seconds_saved for each in group)
        rounding = [each for each in group if not (each.checks.identical or search.options.exact)]
        nudged = functools.partial(run_nudged, search.program, search.contents, rounding)
        gain = search.judge.weigh(
            old,
            self._contents_with(group),
            saving if is_timed else None,
            functools.cache(nudged) if rounding else None,
        )
        least = 0 if is_timed else group[0].candidate.rewrite.least_share * self._work_seconds
        gain = _unless_below(least, gain) if least else gain
        if not isinstance(gain, Fault):
            self._kept += group
            if not is_timed:
                group[0].seconds_saved = gain
        elif len(group) == 1 or (group[0].dependency and gain.outcome is Outcome.DOES_NOT_PAY):
            for proposal in group:  # a part of them would pay even less for that start
                self._reject(proposal, gain)
        else:
            self._confirm(group[: len(group) // 2])
            self._confirm(group[len(group) // 2 :])

    def _contents_with(self, more: Sequence[Proposal] = ()) -> dict[str, bytes]:
        return self._search.contents | contents_with([*self._kept, *more])

    def _reject(self, proposal: Proposal, fault: Fault) -> None:
        rejection = Rejection(change=proposal.change(), outcome=fault.outcome, reason=fault.reason)
        self._search.rejections[proposal.identity] = rejection
        if fault.outcome is not Outcome.OUT_OF_TIME:
            self._search.settled.add(proposal.identity)

    def _run_out(self, proposals: Sequence[Proposal]) -> None:
        for proposal in proposals:
            self._reject(proposal, Fault(Outcome.OUT_OF_TIME, "there was no time left for it"))


def _unless_below(least: float, gain: float | Fault) -> float | Fault:
    if not isinstance(gain, Fault) and gain < least:
        return Fault(Outcome.DOES_NOT_PAY, f"it would save only {duration(1e9 * gain)}")
    return gain


def _worth(proposal: Proposal, uses: Counter[Edit]) -> float:
    """Return the share that it has to save. `uses` counts who shares each import and helper."""
    shared = proposal.candidate.rewrite.draft.imports
    growth = proposal.growth + sum(characters(edit.text) / uses[edit] for edit in shared)
    return min(_LEAST_SHARE * max(growth / _CHARACTERS, 1), _ALWAYS_WORTH_SHARE)
