"""Runs the rules over a profile, and gives each of their findings a price."""

import functools
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from ndprof.graph.call_costs import cost_name
from ndprof.graph.context import Context
from ndprof.model.data import ProfileData
from ndprof.model.findings import Finding, rank
from ndprof.pricing import candidates, timing
from ndprof.pricing.budget import LEAST_LOSS_NS, ReplayBudget
from ndprof.pricing.deduplication import deduplicate
from ndprof.pricing.root_causes import findings_of, stack_of
from ndprof.pricing.storage_changes import reader_changes
from ndprof.replay.clock import Clock
from ndprof.replay.script import Script
from ndprof.replay.session import Session
from ndprof.rules import ignoring, registry, search
from ndprof.rules.candidate import Candidate
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.hint import HintRule
from ndprof.rules.saving import Saving
from ndprof.source.module import Project
from ndprof.text.sources import user_frame

#: A loss is worth a finding from this share of the time that the program worked.
_LEAST_SHARE = 0.005
#: Only its maintainers can change a library, so its source is read for this many times as much.
_LIBRARY_FACTOR = 10
_MOST_FIXED_COSTS = 24
#: With fewer calls, the fixed cost of an op is not worth measuring.
_FEWEST_CALLS = 100
_INTERRUPTED = "Replay was interrupted, so some findings are estimates."


def price(
    data: ProfileData, replay: ReplayBudget | None, clock: Clock | None = None
) -> ProfileData:
    """Return `data` with `findings` and `fixed_costs` filled in. Replay runs in this process."""
    notes, ignored = list(data.notes), set(data.ignored_rules)
    try:
        ignored.update(ignoring.ignored_by_project(data.directory))
    except ignoring.SettingsError as error:
        notes.append(f"The project's list of ignored rules was not used: {error}")
    context = Context(data)
    costs = Costs(Project(context), _least_ns(context))
    wrong_results: list[Finding] = []
    failures = search.Failures()
    seconds, nbytes = (replay.seconds, replay.nbytes) if replay else (0, 0)
    with Session(seconds, nbytes, clock) as session:
        savings: list[Saving] = []
        if context.on_device:
            from ndprof.pricing.device import price_device

            savings, wrong_results = price_device(costs.flow, session, costs.least_ns, ignored)
        costs.fixed_costs = {**costs.fixed_costs, **_fixed_costs(costs, session)}
        offers = _offers(costs, ignored, failures)
        savings += [saving for saving in offers if context.on_device.isdisjoint(saving.rows)]
        savings = [saving for saving in savings if not _is_ignored(saving, costs, ignored)]
        savings = list(_priced(savings, costs, session))
    least_ns = max(LEAST_LOSS_NS, costs.wall.of_lines(costs.least_ns))
    findings = findings_of(deduplicate(savings, costs.wall, least_ns), costs, least_ns)
    findings += [finding for finding in wrong_results if finding.rule not in ignored]
    notes += failures.notes
    return replace(
        data,
        findings=tuple(sorted(findings, key=rank)),
        fixed_costs=tuple(sorted(costs.fixed_costs.items())),
        notes=(*notes, _INTERRUPTED) if session.interrupted else tuple(notes),
    )


def _least_ns(context: Context) -> float:
    data = context.data
    in_lines_ns = sum(line.working_ns for line in data.lines)
    in_ops_ns = sum(map(context.columns.times_ns.__getitem__, context.ops))
    waited_ns = sum(row.work.wait_ns for row in data.rows if row.work)
    return max(LEAST_LOSS_NS, _LEAST_SHARE * ((in_lines_ns or in_ops_ns) + waited_ns))


def _fixed_costs(costs: Costs, session: Session) -> dict[str, int]:
    """Measure the ops that are called often enough for their fixed cost to matter."""
    frequent = [
        n for n in costs.computing if n.count >= _FEWEST_CALLS and n.steady_ns >= LEAST_LOSS_NS
    ]
    commonest = {cost_name(n.call.op): n for n in sorted(frequent, key=lambda node: node.count)}
    measured = {}
    for name, node in sorted(commonest.items(), key=lambda pair: -pair[1].count)[
        :_MOST_FIXED_COSTS
    ]:
        script = Script(node)
        if script.replayable and (ns := session.fixed_ns(script.trial())):
            measured[name] = round(ns)
    return measured


def _offers(costs: Costs, ignored: Collection[str], failures: search.Failures) -> list[Saving]:
    guard = failures.guard
    propose = functools.partial(
        search.candidates, costs.project, registry.source_rules(ignored), guard=guard
    )
    in_libraries = propose(least_ns=_LIBRARY_FACTOR * costs.least_ns, libraries=True)
    savings: list[Saving] = []
    for candidate in (*propose(least_ns=costs.least_ns), *in_libraries):
        with guard(candidate.rule):
            savings += filter(None, [candidates.saving_of(candidate, costs)])
    for rule in registry.all_rules().values():
        if isinstance(rule, HintRule) and rule.name not in ignored:
            with guard(rule):
                savings += rule.finder(rule, costs)
    return savings


def _is_ignored(saving: Saving, costs: Costs, ignored: Collection[str]) -> bool:
    """Whether the rule is off, or a comment on the user's line, or on its loop's, says so."""
    frame = user_frame(stack_of(saving, costs))
    numbers = range(frame.lineno, max(frame.end_lineno, frame.lineno) + 1) if frame else ()
    lines = [costs.context.sources.line(frame.filename, n) or "" for n in numbers if frame]
    name = saving.rule.name
    return name in ignored or any(ignoring.ignores(line, name) for line in (*lines, saving.heading))


def _priced(savings: Sequence[Saving], costs: Costs, session: Session) -> Iterator[Saving]:
    """Yield the savings that pay, net of what the readers of a differently laid out result lose."""
    prices = timing.price_changes(savings, session, costs.least_ns)
    extended = []
    for saving in savings:
        has_code = isinstance(saving.root, Candidate) and saving.root.rewrite.benchmark
        first = prices[id(saving.changes[0])] if has_code else None
        if first and first.outcome and first.outcome.layout and first.share >= timing.LEAST_SAVING:
            readers = reader_changes(saving, first.outcome.layout, costs)
            saving = saving._replace(changes=[*saving.changes, *readers])
        extended.append(saving)
    later = [s._replace(changes=[c for c in s.changes if id(c) not in prices]) for s in extended]
    prices |= timing.price_changes(later, session, costs.least_ns)
    for saving in extended:
        if worth_it := timing.priced(saving, [prices[id(change)] for change in saving.changes]):
            yield worth_it
