"""What a new order of axes costs the other ops on the same array."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from msgspec.structs import replace

from ndprof.analysis.fixes.contests import Contest
from ndprof.analysis.fixes.fix import Claim
from ndprof.analysis.fixes.origins import origin_of
from ndprof.analysis.fixes.relayout import gathering_ns
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.model.calls import Array
from ndprof.ops.layout import Walk, disagree_on_order, walk
from ndprof.pricing.replay.session import Session
from ndprof.pricing.replay.trial import Variant
from ndprof.text.wording import counted, duration

#: The fixes with the most to gain are checked, each against its costliest bystanders.
_MOST_FIXES = 3
_MOST_BYSTANDERS = 4


def net_of_harm(claims: Sequence[Claim], nodes: Sequence[Node], session: Session) -> list[Claim]:
    """Return the claims, with those that reorder an array reduced by what other ops would lose."""
    groups: defaultdict[Hashable, list[Claim]] = defaultdict(list)
    net: list[Claim] = []
    for claim in claims:
        (groups[claim.root] if claim.reordering else net).append(claim)
    ranked = sorted(groups.values(), key=_gain_ns, reverse=True)
    for group in ranked[:_MOST_FIXES]:
        net += _reduced(group, nodes, session)
    return net + [claim for group in ranked[_MOST_FIXES:] for claim in group]


def _gain_ns(claims: Iterable[Claim]) -> float:
    return sum(claim.lost_ns for claim in claims)


def _reduced(claims: Sequence[Claim], nodes: Sequence[Node], session: Session) -> Sequence[Claim]:
    reordering, gain_ns = claims[0].reordering, _gain_ns(claims)
    assert reordering is not None
    root, old, new = reordering
    helped = {row for claim in claims for row in claim.rows}
    spent_ns = sum(spent for claim in claims for spent, _ in claim.rows.values())
    speedup = spent_ns / max(spent_ns - gain_ns, 1)
    harms: list[float] = []
    for node in nodes:
        if node.steady_ns < gain_ns / 20 or len(harms) == _MOST_BYSTANDERS:
            break
        positions = [] if node.index in helped else _positions(node, root, old)
        if positions and (slowdown := _slowdown(node, positions, new, speedup, session)) > 1:
            harms.append(node.steady_ns * (slowdown - 1))
    harms = [harm for harm in harms if harm > gain_ns / 50]
    if not harms:
        return claims
    kept = 1 - sum(harms) / gain_ns
    caveat = (
        f"That is net of {duration(sum(harms))} that {counted(len(harms), 'other op')} would lose."
    )
    return [
        claim._replace(
            rows={row: (spent, share * kept) for row, (spent, share) in claim.rows.items()},
            caveat=f"{claim.caveat} {caveat}".strip(),
        )
        for claim in claims
        if kept > 0.2
    ]


def _positions(node: Node, root: Hashable, old: Array) -> list[int]:
    """Return which of an op's arrays are the reordered one, or have their order from it."""
    return [
        position
        for position, array in enumerate(node.call.arrays)
        if (array.itemsize, array.shape, array.strides) == (old.itemsize, old.shape, old.strides)
        and origin_of(node, position, of_dtype=False).root == root
    ]


def _slowdown(
    node: Node, positions: Sequence[int], new: Array, speedup: float, session: Session
) -> float:
    """Return how many times longer an op takes on the reordered array."""
    arrays, along = node.call.arrays, node.access.along
    others = [array for position, array in enumerate(arrays) if position not in positions]
    mixes = bool(node.access.in_step) and disagree_on_order([new, *others])
    if not (mixes or (along and walk(new, along[1]) is not Walk.CONTIGUOUS)):
        return 1
    script = Script(node)
    names = {script.arrays()[position]: arrays[position].dtype for position in positions}
    remade = tuple((name, replace(new, dtype=dtype)) for name, dtype in names.items())
    variant = Variant(script.code, remade)
    trial = Contest(script).trial()._replace(variants=[variant])
    verdict = session.verdict(trial, 0.5) if script.replayable else None
    if verdict and variant in verdict.outcomes:
        return verdict.outcomes[variant].ns / verdict.baseline_ns
    # Unmeasured, it is taken to suffer as much as the ops that the fix helps do now.
    return speedup if verdict or mixes or gathering_ns(node, new) else 1
