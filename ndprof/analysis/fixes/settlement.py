"""From competing claims to findings that never count the same time twice."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ndprof.analysis.fixes.fix import Claim, Stage
from ndprof.graph.flow import Node
from ndprof.model.findings import LARGEST_SPEEDUP, Finding, PenaltyCause
from ndprof.text.sources import user_frame
from ndprof.text.wording import cause_title

_MOST_OTHER_SITES = 8
#: An earlier fix that takes less of an op than this is not worth a mention.
_NOTABLE_SHARE = 0.1


class _Award(NamedTuple):
    """What is left of a claim: by row, the nanoseconds spent and those lost."""

    claim: Claim
    rows: dict[int, tuple[float, float]]
    lost_ns: float
    #: The causes whose fixes were counted first on some of these rows.
    after: frozenset[PenaltyCause]


def settle(claims: Sequence[Claim], least_ns: float, run_ns: int) -> list[Finding]:
    """Return one finding for each root cause that loses `least_ns` or more."""
    awards = list(_awards(claims, least_ns))
    # Threads can spend more time in ops than the run lasts.
    scale = min(run_ns / max(sum(award.lost_ns for award in awards), 1), 1) if run_ns else 1
    groups = _grouped([[award] for award in awards], _root)
    groups = _grouped(groups, lambda award: (award.claim.cause, site_key(award.claim.site)))
    return [
        _finding(group, scale)
        for group in groups
        if sum(award.lost_ns for award in group) >= least_ns
    ]


def site_key(node: Node) -> Hashable:
    """Return the expression, with the user's line that led there if it is in a library."""
    context = node.flow.context
    site = context.site(node.index)
    return site, site and site.library and user_frame(context.stack(node.index))


def _staged(claims: Sequence[Claim]) -> Iterator[Claim]:
    """An op is hoisted first, unless a rewrite gains about as much and needs nothing kept."""
    rewritten: defaultdict[int, float] = defaultdict(float)
    for claim in claims:
        for row, (spent, share) in claim.rows.items() if claim.stage is Stage.REWRITE else ():
            rewritten[row] = max(rewritten[row], spent * share * claim.measured)
    for claim in claims:
        rival_ns = sum(rewritten[row] for row in claim.rows) if claim.stage is Stage.HOIST else 0
        yield claim._replace(stage=Stage.DROP) if rival_ns > 0.9 * claim.lost_ns > 0 else claim


def _awards(claims: Sequence[Claim], least_ns: float) -> Iterator[_Award]:
    left: dict[int, float] = {}
    counted: defaultdict[int, set[PenaltyCause]] = defaultdict(set)
    taken: set[tuple[Stage, int]] = set()
    for claim in sorted(_staged(claims), key=lambda c: (c.stage, -c.lost_ns * c.appeal)):
        free = {row: use for row, use in claim.rows.items() if (claim.stage, row) not in taken}
        if not free or (len(free) < len(claim.rows) and not claim.divisible):
            continue
        after = frozenset(cause for row in free for cause in counted.get(row, ()))
        rows = {}
        for row, (spent, share) in free.items():
            remaining = left.get(row, 1.0)
            rows[row] = spent * remaining, spent * remaining * share
            left[row] = remaining * (1 - share)
            taken.add((claim.stage, row))
        lost_ns = sum(lost for _, lost in rows.values())
        for row, (_, share) in free.items():
            if lost_ns >= least_ns and share >= _NOTABLE_SHARE:
                counted[row].add(claim.cause)
        yield _Award(claim, rows, lost_ns, after)


def _root(award: _Award) -> Hashable:
    return award.claim.root or (award.claim.cause, site_key(award.claim.site))


def _grouped(
    groups: Iterable[list[_Award]], key: Callable[[_Award], Hashable]
) -> list[list[_Award]]:
    """Join the groups whose largest awards have the same key, and put the largest first in each."""
    joined: defaultdict[Hashable, list[_Award]] = defaultdict(list)
    for group in groups:
        joined[key(group[0])] += group
    return [_by_site(group) for group in joined.values()]


def _by_site(awards: list[_Award]) -> list[_Award]:
    sites = [site_key(award.claim.site) for award in awards]
    totals: defaultdict[Hashable, float] = defaultdict(float)
    for site, award in zip(sites, awards, strict=True):
        totals[site] += award.lost_ns
    ranked = sorted(zip(sites, awards, strict=True), key=lambda p: (-totals[p[0]], -p[1].lost_ns))
    return [award for _, award in ranked]


def _finding(awards: Sequence[_Award], scale: float) -> Finding:
    claim = awards[0].claim
    context = claim.site.flow.context
    losses: defaultdict[int, float] = defaultdict(float)
    for award in awards:
        for row, (_, lost) in award.rows.items():
            losses[row] += lost
    lost_ns = sum(losses.values())
    spent_ns = sum(spent for award in awards for spent, _ in award.rows.values())
    errors = [award.claim.relative_error for award in awards if award.claim.relative_error]
    sites = dict.fromkeys(context.site(award.claim.site.index) for award in awards)
    return Finding(
        cause=claim.cause,
        stack=context.stack(claim.site.index),
        lost_seconds=lost_ns * scale / 1e9,
        speedup=spent_ns / max(spent_ns - lost_ns, spent_ns / LARGEST_SPEEDUP),
        measured=sum(award.lost_ns for award in awards if award.claim.measured) >= 0.9 * lost_ns,
        advice=claim.advice,
        call=claim.site.call,
        calls=sum(
            award.claim.calls or award.claim.site.count
            for award in awards
            if award.claim.site.name == claim.site.name
        ),
        origins=tuple(
            (node.name, site) for node in claim.origins if (site := context.site(node.index))
        ),
        relative_error=max(errors, default=None),
        caveat=" ".join(filter(None, [claim.caveat, _after(awards[0].after)])),
        row_losses=tuple((row, lost * scale / 1e9) for row, lost in sorted(losses.items())),
        also_at=tuple(filter(None, list(sites)[1:]))[:_MOST_OTHER_SITES],
    )


def _after(causes: frozenset[PenaltyCause]) -> str:
    titles = " and ".join(sorted(map(cause_title, causes)))
    return titles and f"This is what it gains after the fix for {titles} on the same op."
