"""Functions and the calls between them, for the formats that keep no whole stacks.

Calls of Python functions are not counted, so their figures are those of all that lies below them.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ndprof.model.record import NOWHERE
from ndprof.model.stacks import StackNode
from ndprof.reports.exports._stacks import Cost, stack_costs
from ndprof.summaries.analysis import Analysis
from ndprof.text.terminal import printable


@dataclass(slots=True, eq=False)
class Function:
    """A Python function, or what one spends time on, such as an op, which has no file."""

    name: str
    filename: str | None = None
    lineno: int = 0
    total: Cost = field(default_factory=Cost)
    #: The part of the total that no known function called.
    stackless: Cost = field(default_factory=Cost)
    #: By the calling line and the callee. A recursive call has no cost: the outer one has it all.
    calls: defaultdict[tuple[int, "Function"], Cost] = field(
        default_factory=lambda: defaultdict(Cost)
    )


def call_graph(analysis: Analysis) -> list[Function]:
    """Return every function with a cost below it, and every op, library call and other cost."""
    data = analysis.data
    functions: dict[tuple[str, str | None, int], Function] = {}

    def function(name: str, filename: str | None = None, lineno: int = 0) -> Function:
        key = printable(name), filename and printable(filename), lineno
        if key not in functions:
            functions[key] = Function(*key)
        return functions[key]

    owners = [function(frame.function, frame.filename, frame.first_lineno) for frame in data.frames]
    op_function = functools.cache(function)

    def add_call(stack: int, callee: Function, cost: Cost) -> None:
        callee.total.add(cost)
        if stack == NOWHERE:
            callee.stackless.add(cost)
        else:
            frame = data.stacks[stack].frame
            owners[frame].calls[data.frames[frame].lineno, callee].add(cost)

    below: defaultdict[int, Cost] = defaultdict(Cost)
    for (stack, op), cost in stack_costs(analysis).items():
        add_call(stack, op_function(op), cost)
        below[stack].add(cost)
    for stack, recursive in _callees_first(data.stacks, owners):
        if stack in below:
            node, cost = data.stacks[stack], below.pop(stack)
            add_call(node.parent, owners[node.frame], Cost() if recursive else cost)
            below[node.parent].add(cost)
    return [entry for entry in functions.values() if entry.calls or entry.filename is None]


def _callees_first(
    nodes: Sequence[StackNode], owners: Sequence[Function]
) -> Iterator[tuple[int, bool]]:
    """Yield each stack after those that continue it, and whether its function is also above it."""
    children: defaultdict[int, list[int]] = defaultdict(list)
    for index, node in enumerate(nodes):
        children[node.parent].append(index)
    running = dict.fromkeys(owners, 0)
    pending = [(root, False) for root in children[NOWHERE]]
    while pending:
        stack, returning = pending.pop()
        owner = owners[nodes[stack].frame]
        if stack in children and not returning:
            running[owner] += 1
            pending.append((stack, True))
            pending += [(child, False) for child in children[stack]]
        else:
            running[owner] -= returning
            yield stack, running[owner] > 0
