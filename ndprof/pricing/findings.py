"""Turns penalties into findings, each with a price and a fix."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ndprof.analysis import causes
from ndprof.analysis.fixes.bystanders import net_of_harm
from ndprof.analysis.fixes.contests import Contest, Entry
from ndprof.analysis.fixes.fix import Claim
from ndprof.analysis.fixes.ledger import Ledger
from ndprof.analysis.fixes.script import Script
from ndprof.analysis.fixes.settlement import settle
from ndprof.graph.call_costs import cost_name
from ndprof.graph.context import Context
from ndprof.graph.flow import Flow, Node
from ndprof.model.calls import Effect
from ndprof.model.data import ProfileData
from ndprof.model.findings import Finding, rank
from ndprof.pricing.budget import LEAST_LOSS_NS, ReplayBudget
from ndprof.pricing.replay.session import Session

if TYPE_CHECKING:
    from ndprof.pricing.replay.clock import Clock

#: A loss is worth a finding from this share of the time in ops.
_LEAST_SHARE = 0.005
_MOST_FIXED_COSTS = 24
#: Below this, a call is nearly all fixed cost, and no other layout or idiom will show.
_LEAST_CALL_NS = 2000
_INTERRUPTED = "Replay was interrupted, so some findings are estimates."


def price(
    data: ProfileData, replay: ReplayBudget | None, clock: Clock | None = None
) -> ProfileData:
    """Return `data` with `findings` and `fixed_costs` filled in. Replay runs in this process."""
    context = Context(data)
    op_ns = sum(map(context.columns.times_ns.__getitem__, context.ops))
    ledger = Ledger(Flow(context), max(LEAST_LOSS_NS, _LEAST_SHARE * op_ns))
    computes = [call.effect is Effect.COMPUTE for call in data.calls]
    nodes = ledger.costliest(i for i in context.ops if computes[data.rows[i].call])
    nodes = [node for node in nodes if node.is_described]
    on_device = context.on_device
    device_claims: list[Claim] = []
    wrong_results: list[Finding] = []
    with Session(replay, clock) as session:
        if on_device:
            from ndprof.analysis.device.pricing import price_device

            ledger.least_ns += _LEAST_SHARE * sum(row.work.wait_ns for row in data.rows if row.work)
            device_claims, wrong_results = price_device(ledger.flow, session, ledger.least_ns)
        ledger.fixed_costs = {**ledger.fixed_costs, **_fixed_costs(nodes, session)}
        claims = list(_fix_claims(_contests(nodes), ledger.least_ns, session))
        claims = net_of_harm(claims, nodes, session)
    for survey in causes.SURVEYS:
        claims += survey(ledger)
    claims = [claim for claim in claims if on_device.isdisjoint(claim.rows)] + device_claims
    findings = settle(claims, ledger.least_ns, max(data.process_ns, data.wall_ns)) + wrong_results
    return replace(
        data,
        findings=tuple(sorted(findings, key=rank)),
        fixed_costs=tuple(sorted(ledger.fixed_costs.items())),
        notes=(*data.notes, _INTERRUPTED) if session.interrupted else data.notes,
    )


def _fixed_costs(nodes: Sequence[Node], session: Session) -> dict[str, int]:
    """Measure the ops that are called often enough for their fixed cost to matter."""
    costs: dict[str, int] = {}
    tried: set[str] = set()
    for node in sorted(nodes, key=lambda node: -node.count):
        name = cost_name(node.call.op)
        if (
            name in tried
            or node.count < 100
            or node.steady_ns < LEAST_LOSS_NS
            or len(tried) >= _MOST_FIXED_COSTS
        ):
            continue
        tried.add(name)
        script = Script(node)
        if script.replayable and (ns := session.fixed_ns(Contest(script).trial())):
            costs[name] = round(ns)
    return costs


def _contests(nodes: Iterable[Node]) -> list[list[Contest]]:
    """Return the contests in groups that one replay can stand for, the costliest first in each."""
    contests: dict[tuple[Node, ...], Contest] = {}
    for node in nodes:
        if node.call_ns < _LEAST_CALL_NS:
            continue
        for cause, fix in causes.fixes(node):
            if fix.script.nodes not in contests:
                contests[fix.script.nodes] = Contest(fix.script)
            contests[fix.script.nodes].enter(Entry(cause, node, fix))
    groups: defaultdict[Hashable, list[Contest]] = defaultdict(list)
    for contest in sorted(contests.values(), key=lambda contest: -contest.spent_ns):
        groups[contest.likeness()].append(contest)
    return list(groups.values())


def _fix_claims(
    groups: Iterable[list[Contest]], least_ns: float, session: Session
) -> Iterator[Claim]:
    weighed = [(sum(contest.spent_ns for contest in group), group) for group in groups]
    weighed = sorted((pair for pair in weighed if 4 * pair[0] >= least_ns), key=lambda p: -p[0])
    waiting_ns = sum(spent for spent, _ in weighed)
    # Several scripts can hold the same op.
    nodes = {node for _, group in weighed for contest in group for node in contest.nodes}
    all_ns = sum(node.steady_ns for node in nodes)
    for number, (spent_ns, group) in enumerate(weighed, 1):
        trial, verdict = group[0].trial(), None
        if group[0].script.replayable:
            session.announce(trial, f"{number} of {len(weighed)}")
            # Most trials need less than their share, so each may take more than that.
            share = max(1.5 * spent_ns / waiting_ns, min(spent_ns / all_ns, 0.6))
            verdict = session.verdict(trial, min(share, 0.9))
        waiting_ns -= spent_ns
        for contest in group:
            if verdict:
                yield from contest.measured_claims(trial, verdict)
            else:
                yield from contest.estimated_claims()
