"""Each stack with what it spent its time on, for the formats that list whole stacks."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TypeVar

from ndprof.model.data import ProfileData
from ndprof.model.record import NOWHERE, tree_depths
from ndprof.model.wall import stacks_in_imports, user_stacks
from ndprof.reports.exports import WEIGHTS, ExportError
from ndprof.summaries.analysis import Analysis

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
    for stack, name, cost in _costs_outside_ops(analysis.data):
        if cost.ns > 0:
            costs[stack, name].add(cost)
    return costs


def _costs_outside_ops(data: ProfileData) -> Iterator[tuple[int, str, Cost]]:
    """Yield what the lines took beyond their ops, which have stacks of their own."""
    yield NOWHERE, "(imports)", Cost(data.import_ns)
    owners, importing = user_stacks(data), stacks_in_imports(data)
    in_library = Counter[int]()
    for line in data.lines:
        yield line.stack, "(interpreter)", Cost(line.interpreter_ns)
        yield line.stack, "(waiting)", Cost(line.waiting_ns)
        in_library[line.stack] += line.library_ns
    for row in data.rows:
        if not (row.internal or importing[row.stack] or owners[row.stack] == row.stack):
            in_library[owners[row.stack]] -= row.timing.total_ns
    called = Counter[int]()
    for call in data.library_calls:
        called[call.stack] += call.working_ns
    for call in data.library_calls:
        own_ns = in_library[call.stack] * call.working_ns // max(called[call.stack], 1)
        yield call.stack, call.name, Cost(own_ns, calls=call.calls)
    for stack, library_ns in in_library.items():
        if not called[stack]:
            yield stack, "(libraries)", Cost(library_ns)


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
