"""Adds up losses into one finding for each thing that the user can change."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from msgspec.structs import replace

from ndprof.model.findings import LARGEST_SPEEDUP, Finding, InnerLoss, PenaltyCause
from ndprof.model.stacks import Frame
from ndprof.pricing.deduplication import Loss
from ndprof.rules.hints.costs import Costs
from ndprof.rules.saving import Saving
from ndprof.text.sources import user_frame
from ndprof.text.wording import cause_title, duration

_MOST_OTHER_SITES = 8
#: A smaller share of a library call's loss is not listed among its details.
_LEAST_DETAIL = 0.01
#: A finding is measured if this share of its loss was.
_MEASURED_SHARE = 0.9


def findings_of(losses: Iterable[Loss], costs: Costs, least_ns: float) -> list[Finding]:
    """Return a finding for each root cause that loses `least_ns` or more of wall time."""

    def place(loss: Loss) -> Hashable:
        stack = stack_of(loss.saving, costs)
        if _is_in_library(loss.saving, stack) and not loss.saving.patch.patch:
            return user_frame(stack)
        # Each patch is a finding of its own, so that it gains what its finding says.
        return loss.saving.rule, stack[-1:], loss.saving.patch

    groups = _joined([[loss] for loss in losses], lambda loss: loss.saving.root or place(loss))
    groups = _joined(groups, place)
    total_ns = sum(loss.lost_ns for group in groups for loss in group)
    # Samples can be off, and a profile of format 1 does not tell how far its threads overlapped.
    longest_ns = min(costs.wall.run_ns, max(costs.data.process_ns, costs.data.wall_ns) or total_ns)
    scale = min(longest_ns / max(total_ns, 1), 1)
    return [
        _finding(group, costs, scale)
        for group in groups
        if sum(loss.lost_ns for loss in group) >= least_ns or group[0].saving.is_question
    ]


def stack_of(saving: Saving, costs: Costs) -> tuple[Frame, ...]:
    return costs.data.stack(saving.site.row.stack if saving.site else saving.stack)


def _is_in_library(saving: Saving, stack: tuple[Frame, ...]) -> bool:
    """Whether the loss is inside a library that one of the user's expressions called."""
    if saving.cause is PenaltyCause.PAGE_FAULTS or not user_frame(stack):
        return False
    return bool(stack[-1].library) or (
        saving.site is None and saving.cause is PenaltyCause.TINY_OPS
    )


def _joined(groups: Iterable[list[Loss]], key: Callable[[Loss], Hashable]) -> list[list[Loss]]:
    """Join the groups whose largest losses have the same key, and put the largest first in each."""
    joined: defaultdict[Hashable, list[Loss]] = defaultdict(list)
    for group in groups:
        joined[key(group[0])] += group
    return list(map(_by_site, joined.values()))


def _by_site(losses: list[Loss]) -> list[Loss]:
    def site(loss: Loss) -> Hashable:
        node = loss.saving.site
        return node.flow.context.site(node.index) if node else loss.saving.stack

    totals: defaultdict[Hashable, float] = defaultdict(float)
    for loss in losses:
        totals[site(loss)] += loss.lost_ns
    return sorted(losses, key=lambda loss: (-totals[site(loss)], -loss.lost_ns))


def _finding(losses: Sequence[Loss], costs: Costs, scale: float) -> Finding:
    saving = losses[0].saving
    lost_ns = sum(loss.lost_ns for loss in losses)
    spent_ns = _spent_ns(losses)
    errors = [loss.saving.relative_error for loss in losses if loss.saving.relative_error]
    stack = stack_of(saving, costs)
    measured_ns = sum(loss.lost_ns for loss in losses if loss.saving.measured)
    finding = Finding(
        cause=saving.cause,
        stack=stack,
        lost_seconds=lost_ns * scale / 1e9,
        speedup=spent_ns / max(spent_ns - lost_ns, spent_ns / LARGEST_SPEEDUP) if lost_ns else 1,
        measured=measured_ns >= _MEASURED_SHARE * lost_ns > 0,
        advice=saving.advice,
        call=saving.site.call if saving.site else None,
        calls=sum(_calls(loss) for loss in losses if _is_alike(loss.saving, saving)),
        origins=tuple(
            (node.name, site) for node in saving.origins if (site := costs.context.site(node.index))
        ),
        relative_error=max(errors, default=None),
        caveat=" ".join(filter(None, [saving.caveat, _on_cost(saving), _after(losses[0])])),
        row_losses=_row_losses(losses, lost_ns * scale / 1e9),
        also_at=_other_sites(losses, stack, costs),
        rule=saving.rule.name,
        **saving.patch._asdict(),
    )
    return _at_call(finding, losses, costs, scale) if _is_in_library(saving, stack) else finding


def _at_call(finding: Finding, losses: Sequence[Loss], costs: Costs, scale: float) -> Finding:
    """Move a finding from inside a library to the user's call, and keep its parts as details."""
    inside: dict[tuple[PenaltyCause, Frame], InnerLoss] = {}
    for loss in losses:
        frame, saving = stack_of(loss.saving, costs)[-1], loss.saving
        if frame.library:
            old = inside.get(
                (saving.cause, frame), InnerLoss(saving.cause, frame, 0, saving.advice)
            )
            lost_seconds = old.lost_seconds + loss.lost_ns * scale / 1e9
            inside[saving.cause, frame] = replace(old, lost_seconds=lost_seconds)
    stack, advice = finding.stack, finding.advice
    if stack[-1].library:
        advice = f"Inside {stack[-1].library}, at {costs.names.line(stack[-1])}: {advice}"
    while stack[-1].library:
        stack = stack[:-1]
    least_seconds = _LEAST_DETAIL * finding.lost_seconds
    details = [each for each in inside.values() if each.lost_seconds >= least_seconds]
    details.sort(key=lambda each: -each.lost_seconds)
    return replace(
        finding,
        stack=stack,
        advice=advice,
        also_at=tuple(frame for frame in finding.also_at if not frame.library),
        inside=tuple(details[:_MOST_OTHER_SITES]) if len(losses) > 1 else (),
    )


def _other_sites(
    losses: Sequence[Loss], stack: tuple[Frame, ...], costs: Costs
) -> tuple[Frame, ...]:
    """Return where else the root cause is paid for. The parts of a loop or a patch go unsaid."""
    sites: Counter[Frame | None] = Counter()
    for loss in losses:
        site = stack_of(loss.saving, costs)[-1:]
        if loss.saving.subjects:
            for cost, ns in loss.lost.items():
                sites[costs.context.site(cost.number)] += round(ns)
        elif site:
            sites[site[0]] += round(loss.lost_ns)
    others = (site for site, _ in sites.most_common() if site and (site,) != stack[-1:])
    return tuple(others)[:_MOST_OTHER_SITES]


def _spent_ns(losses: Sequence[Loss]) -> float:
    """Return what the affected work takes. A later loss on the same ops adds nothing to that."""
    seen: set[Hashable] = set()
    spent_ns = 0.0
    for loss in sorted(losses, key=lambda loss: loss.saving.stage):
        spent_ns += 0 if seen >= loss.lost.keys() else loss.spent_ns
        seen.update(loss.lost)
    return max(spent_ns, 1)


def _is_alike(saving: Saving, lead: Saving) -> bool:
    names = {each.site and each.site.name for each in (saving, lead)}
    return len(names) == 1 and (saving.rule, saving.stage) == (lead.rule, lead.stage)


def _calls(loss: Loss) -> int:
    saving, site = loss.saving, loss.saving.site
    if saving.calls or not site:
        return saving.calls
    if not saving.subjects:
        return site.count
    # A change to an array helps the same op wherever it meets that array.
    gainers = {cost.number for cost, ns in loss.lost.items() if cost.is_row and ns > 0}
    nodes = {node for change in saving.changes for node in change.nodes if node.index in gainers}
    return sum(node.count for node in nodes | {site} if node.name == site.name)


def _row_losses(losses: Sequence[Loss], lost_seconds: float) -> tuple[tuple[int, float], ...]:
    """The time outside ops is spread over the rows, so that a cut to a section has its share."""
    rows: Counter[int] = Counter()
    for loss in losses:
        rows.update({cost.number: round(ns) for cost, ns in loss.lost.items() if cost.is_row})
    total = max(rows.total(), 1)
    return tuple((row, lost_seconds * ns / total) for row, ns in sorted(rows.items()))


def _on_cost(saving: Saving) -> str:
    is_notable = saving.cost_ns > saving.lost_ns / 50 > 0
    return (
        f"That is net of {duration(saving.cost_ns)} that it costs elsewhere." if is_notable else ""
    )


def _after(loss: Loss) -> str:
    titles = " and ".join(sorted(map(cause_title, loss.after)))
    return titles and f"This is the further gain, after the fix for {titles}."
