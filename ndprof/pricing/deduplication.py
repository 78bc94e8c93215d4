"""From competing savings to shares of the wall time, none of which is counted twice."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.model.wall import WallClock
from ndprof.rules.hints.python_loops import with_obstacle
from ndprof.rules.rule import SourceRule
from ndprof.rules.saving import Saving, Stage

#: An earlier fix that takes less of an op than this is not worth a mention.
_NOTABLE_SHARE = 0.1
#: A fix that gains this share of an op, or of what hoisting would, leaves the others nothing.
_RIVAL_SHARE = 0.9
#: With less than this share of its loss left, a loop gets no hint.
_REMNANT_SHARE = 0.25
#: A call this long is no tiny op.
_LONG_CALL_NS = 20_000


class Cost(NamedTuple):
    """A row, or the time outside ops at a stack."""

    number: int
    is_row: bool


class Loss(NamedTuple):
    """What is left of a saving once the fixes before it are counted. Times are wall time."""

    saving: Saving
    spent_ns: float
    lost: dict[Cost, float]
    #: The causes whose fixes were counted first on some of the same time.
    after: frozenset[PenaltyCause]

    @property
    def lost_ns(self) -> float:
        return sum(self.lost.values())


def deduplicate(savings: Sequence[Saving], wall: WallClock, least_ns: float) -> Iterator[Loss]:
    """Yield the best of the savings that exclude each other, each with the time that it gets."""
    left: dict[Cost, float] = {}
    counted: defaultdict[Cost, set[PenaltyCause]] = defaultdict(set)
    taken: set[Hashable] = set()
    for saving in sorted(
        _staged(_explained(_named_truly(savings))), key=lambda s: (s.stage, -s.lost_ns * s.appeal)
    ):
        shares = _in_wall_time(saving, wall)
        kinds = saving.stage, _family(saving)
        free = {c: use for c, use in shares.items() if all((k, c) not in taken for k in kinds)}
        is_cut = any(cost.is_row or not saving.rows for cost in shares.keys() - free.keys())
        if (is_cut and not (free and saving.divisible)) or not taken.isdisjoint(saving.subjects):
            continue
        gross_ns = saving.lost_ns + saving.cost_ns
        net = saving.lost_ns / gross_ns if saving.cost_ns and gross_ns > 0 else 1
        spent = {cost: ns * left.get(cost, 1.0) for cost, (ns, _) in free.items()}
        lost = {cost: spent[cost] * share * net for cost, (_, share) in free.items()}
        after = frozenset(cause for cost in free if cost.is_row for cause in counted[cost])
        loss = Loss(saving, sum(spent.values()), lost, after)
        # A loop's words are about its costliest part, which a patch may just have taken away.
        whole_ns = sum(ns * share for ns, share in shares.values())
        is_remnant = saving.stage is Stage.BATCH and loss.lost_ns < _REMNANT_SHARE * whole_ns
        if is_remnant or (loss.lost_ns <= 0 and not saving.is_question):
            continue
        taken.update(saving.subjects, ((kind, cost) for kind in kinds for cost in free))
        for cost, (_, share) in free.items():
            left[cost] = left.get(cost, 1.0) * (1 - share * net)
            if share >= _NOTABLE_SHARE and loss.spent_ns >= least_ns:
                counted[cost].add(saving.cause)
        yield loss


def _in_wall_time(saving: Saving, wall: WallClock) -> dict[Cost, tuple[float, float]]:
    rows = saving.rows.items()
    shares = {Cost(row, True): (wall.of_row(row, spent), share) for row, (spent, share) in rows}
    return shares | {Cost(stack, False): use for stack, use in saving.lines.items()}


def _family(saving: Saving) -> PenaltyCause:
    """An op is charged for each cause once, and a loop is one cause under either name."""
    return PenaltyCause.TINY_OPS if saving.cause is PenaltyCause.SCALAR_ACCESS else saving.cause


def _named_truly(savings: Sequence[Saving]) -> list[Saving]:
    """Batching a loop also ends a slow layout or a cast, and then that is the loop's cause."""
    measured: defaultdict[int, list[Saving]] = defaultdict(list)
    for saving in savings:
        if saving.measured and _family(saving) is not PenaltyCause.TINY_OPS and saving.site:
            measured[saving.site.index].append(saving)

    def named(saving: Saving) -> Saving:
        rivals = (rival for row in saving.rows for rival in measured.get(row, ()))
        best = max(rivals, key=lambda rival: rival.lost_ns * rival.appeal, default=None)
        is_loop = saving.stage is Stage.REWRITE and _family(saving) is PenaltyCause.TINY_OPS
        is_long = bool(best and best.site and best.site.call_ns > _LONG_CALL_NS)
        if best and is_loop and is_long and 2 * best.lost_ns > saving.lost_ns:
            return saving._replace(other_cause=best.cause, site=best.site)
        return saving

    return list(map(named, savings))


def _explained(savings: Sequence[Saving]) -> list[Saving]:
    """The hint for a loop has the better estimate, and the rule that gave up on it the reason."""
    obstacles = {
        row: saving.advice
        for saving in savings
        if saving.stage is Stage.BATCH and isinstance(saving.rule, SourceRule)
        for row in saving.rows
    }
    return [
        saving._replace(advice=with_obstacle(saving.advice, obstacles[saving.site.index]))
        if saving.site and saving.site.index in obstacles
        else saving
        for saving in savings
    ]


def _staged(savings: Sequence[Saving]) -> Iterator[Saving]:
    """Yield the savings, with those put off that another would make needless."""
    rewritten: defaultdict[int, float] = defaultdict(float)
    removed: set[int] = set()
    for saving in savings:
        for row, (spent, share) in saving.rows.items():
            if saving.stage is Stage.REWRITE and saving.measured:
                rewritten[row] = max(rewritten[row], spent * share)
            if saving.stage in (Stage.HOIST, Stage.REWRITE) and share >= _RIVAL_SHARE:
                removed.add(row)
    for saving in savings:
        rival_ns = sum(rewritten[row] for row in saving.rows) if saving.stage is Stage.HOIST else 0
        if rival_ns > _RIVAL_SHARE * saving.lost_ns > 0:
            yield saving._replace(stage=Stage.DROP)
        elif saving.stage is Stage.ALLOCATOR:  # an op that no longer runs takes its faults with it
            yield saving._replace(
                rows={r: use for r, use in saving.rows.items() if r not in removed}
            )
        else:
            yield saving
