"""Each stack with what it spent its time on, for the formats that list whole stacks."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TypeVar

from ndprof.model.record import NOWHERE, tree_depths
from ndprof.reports.exports import WEIGHTS, ExportError
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.other_work import other_work

Label = TypeVar("Label")

#: Listing whole stacks takes the square of a recursion's depth, so a small file can ask for more
#: than memory holds.
MAX_LISTED_FRAMES = 50_000_000


@dataclass(slots=True)
class Cost:
    ns: int = 0
    ops: int = 0
    bytes: int = 0
    #: Of library functions, which are no ops.
    calls: int = 0

    def add(self, other: "Cost") -> None:
        self.ns += other.ns
        self.ops += other.ops
        self.bytes += other.bytes
        self.calls += other.calls


def stack_costs(analysis: Analysis) -> dict[tuple[int, str], Cost]:
    """Return the costs by the index of their stack, and the name of their op or other work."""
    names = [call.op.name for call in analysis.data.calls]
    costs: defaultdict[tuple[int, str], Cost] = defaultdict(Cost)
    for row in analysis.data.rows:
        if not row.internal:
            cost = costs[row.stack, names[row.call]]
            cost.ns += row.timing.total_ns
            cost.ops += row.timing.count
            cost.bytes += row.allocated_bytes
    for stack, name, ns, calls in other_work(analysis.data):
        if ns > 0:
            costs[stack, name].add(Cost(ns, calls=calls))
    return costs


def weighted_stacks(
    analysis: Analysis, weight: str, labels: Sequence[Label]
) -> Iterator[tuple[tuple[Label, ...], str, int]]:
    """Yield the labels of the frames, outermost first, the op, and its weight if it has any."""
    nodes = analysis.data.stacks
    costs = stack_costs(analysis)
    depths = tree_depths([node.parent for node in nodes])
    if (frames := sum(depths[stack] for stack, _ in costs)) > MAX_LISTED_FRAMES:
        raise ExportError(
            f"the stacks add up to {frames:,} frames, and the limit is {MAX_LISTED_FRAMES:,}; "
            "export one section, or to callgrind"
        )

    @functools.cache
    def path(stack: int) -> tuple[Label, ...]:
        inner_first = []
        while stack != NOWHERE:
            inner_first.append(labels[nodes[stack].frame])
            stack = nodes[stack].parent
        return tuple(reversed(inner_first))

    weigh = attrgetter(WEIGHTS[weight])
    for (stack, op), cost in costs.items():
        if not (amount := weigh(cost)):
            continue
        if stack == NOWHERE:
            yield (), op, amount
        else:  # many stacks share all but their last frame
            yield (*path(nodes[stack].parent), labels[nodes[stack].frame]), op, amount
