"""Gives savings their prices, by replaying their changes where the budget allows."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ndprof.model.calls import Argument, Array, Items
from ndprof.model.findings import PenaltyCause
from ndprof.ops.forms import axis_order, is_dense
from ndprof.replay.session import Session
from ndprof.replay.trial import Outcome, Timings, Variant
from ndprof.rules.saving import Change, Saving

#: A smaller saving is within the noise of a short replay.
LEAST_SAVING = 0.11
#: Where other ops lose more than this share of what a fix gains, replay's error decides the sign.
_MOST_GIVEN_BACK = 0.5
#: How far times are trusted to carry over from synthetic operands to the program's.
_TRANSFER = 2.5
#: A saving is measured if this share of what it changes, either way, was.
_MEASURED_SHARE = 0.9
#: Below this size, as a share of the recorded one, a finding says that replay scaled it down.
_NOTABLE_SCALE = 0.7


class Price(NamedTuple):
    """What became of one change."""

    #: Negative for ops that get slower.
    share: float
    #: Both are None for a guess.
    timings: Timings | None = None
    outcome: Outcome | None = None


def price_changes(
    savings: Sequence[Saving], session: Session, least_ns: float
) -> dict[int, Price | None]:
    """Return each change's price by its `id`: None for one that failed or gave other values."""
    changes = {id(change): change for saving in savings for change in saving.changes}
    prices: dict[int, Price | None] = {key: Price(change.guess) for key, change in changes.items()}
    weighed = [(_at_stake_ns(group), group) for group in _groups(changes.values())]
    weighed = sorted((pair for pair in weighed if 4 * pair[0] >= least_ns), key=lambda p: -p[0])
    waiting_ns = sum(spent for spent, _ in weighed)
    # Several trials can hold the same op.
    all_ns = _at_stake_ns([change for _, group in weighed for change in group])
    for number, (spent_ns, group) in enumerate(weighed, 1):
        lead = group[0].trial
        assert lead
        variants = {_rough_variant(change.variant): change.variant for change in reversed(group)}
        trial = lead._replace(variants=list(variants.values()))
        session.announce(trial, f"{number} of {len(weighed)}")
        # Most trials need less than their share, so each may take more than that.
        share = max(1.5 * spent_ns / waiting_ns, min(spent_ns / all_ns, 0.6))
        timings = session.timings(trial, min(share, 0.9))
        waiting_ns -= spent_ns
        for change in group if timings else ():
            variant = variants[_rough_variant(change.variant)]
            if timings and (outcome := timings.outcomes.get(variant)):
                prices[id(change)] = Price(_share(group[0], timings, outcome), timings, outcome)
            elif timings and variant in timings.failed:
                prices[id(change)] = None
    return prices


def priced(saving: Saving, prices: Sequence[Price | None]) -> Saving | None:
    """Return a saving with the rows of its changes, or None if it gains too little."""
    rows, slowed_ns = dict(saving.rows), 0.0
    if not saving.changes:
        return saving
    weights: list[float] = []
    kept: list[Price] = []
    for change, price in zip(saving.changes, prices, strict=True):
        if price is None:
            return None
        kept.append(price)
        release = price.timings.release_share if price.timings else 0
        # The program frees the objects of a result outside the op's time, and the fix saves that.
        release = release if saving.cause is PenaltyCause.OBJECT_DTYPE else 0
        spent_ns = sum(node.steady_ns for node in change.nodes)
        if price.share >= LEAST_SAVING / 2:
            share = (price.share + release) / (1 + release)
            rows |= {n.index: (n.steady_ns * (1 + release), share) for n in change.nodes}
        elif price.share <= -LEAST_SAVING / 2:
            slowed_ns -= price.share * spent_ns
        weights.append(abs(price.share) * spent_ns)
    lines = {stack: (spent, kept[0].share) for stack, (spent, _) in saving.lines.items()}
    saving = saving._replace(rows=rows, lines=lines, cost_ns=saving.cost_ns + slowed_ns)
    affected_ns = sum(spent for spent, _ in (*rows.values(), *lines.values()))
    if affected_ns <= 0 or saving.lost_ns < LEAST_SAVING * affected_ns:
        return None
    if slowed_ns > _MOST_GIVEN_BACK * (saving.lost_ns + saving.cost_ns):
        return None
    measured = math.fsum(w for w, each in zip(weights, kept, strict=True) if each.timings)
    lead = kept[weights.index(max(weights))]
    return saving._replace(
        measured=any(p.timings for p in kept) and measured >= _MEASURED_SHARE * sum(weights),
        relative_error=max((p.outcome.error for p in kept if p.outcome), default=0) or None,
        caveat=f"{saving.caveat} {_on_scale(lead.timings)}".strip(),
    )


def _groups(changes: Iterable[Change]) -> Iterator[list[Change]]:
    """Yield the changes that one trial can stand for, those of the costliest ops first."""
    on_same_ops: defaultdict[Hashable, list[Change]] = defaultdict(list)
    for change in changes:
        if change.trial:
            rows = tuple(node.index for node in change.nodes)
            on_same_ops[rows, change.trial.code, *change.trial.operands].append(change)
    alike: defaultdict[Hashable, list[Change]] = defaultdict(list)
    for rivals in sorted(on_same_ops.values(), key=_at_stake_ns, reverse=True):
        trial = rivals[0].trial
        assert trial
        operands = tuple((name, _rough(each.form)) for name, each in trial.operands.items())
        variants = frozenset(_rough_variant(change.variant) for change in rivals)
        alike[trial.code, operands, variants, round(math.log(max(trial.call_ns, 1), 4))] += rivals
    return iter(alike.values())


def _at_stake_ns(changes: Sequence[Change]) -> float:
    """Return the time of the ops, or what they are feared to take after a change."""
    stakes: dict[Hashable, float] = {}
    for change in changes:
        for node in change.nodes:
            stakes[node] = max(stakes.get(node, 0), node.steady_ns * max(-change.guess, 1))
        if change.outside_ns:
            stakes[change.trial and change.trial.code] = change.outside_ns
    return sum(stakes.values())


def _rough_variant(variant: Variant) -> Hashable:
    return variant._replace(remade=()), tuple((name, _rough(form)) for name, form in variant.remade)


def _rough(form: Argument) -> Hashable:
    if isinstance(form, Items):
        return form.type_name, form.length.bit_length(), tuple(map(_rough, form.items))
    if not isinstance(form, Array):
        return getattr(form, "type_name", None)
    lengths = tuple(length if length < 8 else -(length.bit_length() // 2) for length in form.shape)
    return form.dtype, lengths, axis_order(form), is_dense(form), form.aligned


def _share(replayed: Change, timings: Timings, outcome: Outcome) -> float:
    share = 1 - outcome.ns / max(timings.baseline_ns, 1)
    if timings.scale < 1 or share <= 0:
        return share
    # Where the program's op was much slower or faster than its replay, something else was at
    # work, such as the values, and the ratio alone would promise too much.
    shortest_ns = max(replayed.trial.call_ns if replayed.trial else 0, 1)
    waits = (node.steady_ns / max(node.call_ns * node.count, 1) for node in replayed.nodes)
    longest_ns = shortest_ns * max([1, *waits])
    gained = _TRANSFER * (timings.baseline_ns - outcome.ns) / shortest_ns
    return max(min(share, gained, 1 - outcome.ns / _TRANSFER / longest_ns), 0)


def _on_scale(timings: Timings | None) -> str:
    if timings is None or timings.scale >= _NOTABLE_SCALE:
        return ""
    return f"Measured on operands {1 / timings.scale:,.0f} times smaller."
