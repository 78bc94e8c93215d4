"""How much of what one of the user's expressions takes is spent on calling, not on computing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ndprof.graph.call_costs import fixed_ns
from ndprof.graph.flow import Node
from ndprof.model.calls import Effect
from ndprof.model.lines import LibraryCall
from ndprof.ops.access import elements, size_of
from ndprof.ops.table import OpClass
from ndprof.rules.hints.costs import Costs
from ndprof.rules.saving import Shares

#: From this many calls on, an expression is taken to be in a loop worth batching.
FEWEST_CALLS = 100
#: Beyond this, a batch would not fit in cache, and the work outweighs the call anyway.
_MOST_ELEMENTS = 2048
#: Up to this size, the time of a call says nothing about its work.
_FEW_ELEMENTS = 64
#: What an element costs at most once the loop is one call, in a simple op and in any other.
SIMPLE_NS, _COMPLEX_NS = 4, 60
_COMPLEX = (OpClass.LAPACK, OpClass.SORT, OpClass.FFT, OpClass.META)
#: An op that would keep more than this share of its time in a batch is real work.
_MOST_WORK = 0.7
#: The interpreter's time that one small call can explain: in the user's code, and in a library's,
#: which checks and converts far more. Beyond that there is other work, which batching leaves.
GLUE_NS, _LIBRARY_GLUE_NS = 5000, 100_000


@dataclass(eq=False)
class Expression:
    """One of the user's expressions under one caller, with what it made a library do."""

    stack: int
    #: Its own ops and those of the library, if they were many and small.
    small: list[Node] = field(default_factory=list)
    rows: dict[int, tuple[float, float]] = field(default_factory=dict)
    #: The time of its other frequent calls, which no batching shortens.
    large_ns: float = 0
    #: Its calls of a library, if those were many and spent on the library's own Python code.
    wrapped: Sequence[LibraryCall] = ()
    #: The most time outside ops that its small calls can explain.
    glue_ns: float = 0
    #: Whether a library took time here that is not known to be overhead.
    is_opaque: bool = False

    @property
    def lost_ns(self) -> float:
        return sum(spent * share for spent, share in self.rows.values())

    @property
    def work_ns(self) -> float:
        """What its small calls would still take as one."""
        in_ops = sum(spent * (1 - share) for spent, share in self.rows.values())
        return max(in_ops, sum(SIMPLE_NS * call.calls * _size(call) for call in self.wrapped))

    @property
    def wrapper_calls(self) -> int:
        return sum(call.calls for call in self.wrapped)


def expressions(costs: Costs, nodes: Iterable[Node]) -> dict[int, Expression]:
    """Return the expressions that made some ops or called a library, by their stacks."""
    by_stack: defaultdict[int, list[Node]] = defaultdict(list)
    for node in nodes:
        by_stack[costs.lines.stack_of(node.index)].append(node)
    calls = costs.project.places.library_calls
    stacks = dict.fromkeys([*by_stack, *calls])
    return {s: _expression(costs, s, by_stack[s], calls.get(s, ())) for s in stacks}


def _expression(
    costs: Costs, stack: int, nodes: Sequence[Node], calls: Sequence[LibraryCall]
) -> Expression:
    counts: defaultdict[tuple[int, str], int] = defaultdict(int)
    for node in nodes:
        counts[node.row.stack, node.name] += node.count
    frequent = [node for node in nodes if counts[node.row.stack, node.name] >= FEWEST_CALLS]
    rows = dict(small_shares(costs, frequent))
    small = [node for node in frequent if node.index in rows]
    large_ns = sum(node.steady_ns for node in frequent if node.index not in rows)
    ops = sum(node.count for node in small)
    found = Expression(stack, small, rows, large_ns, glue_ns=GLUE_NS * ops)
    count, library_ns = sum(c.calls for c in calls), sum(c.working_ns for c in calls)
    if count >= FEWEST_CALLS:
        # With no op inside, the library is compiled, and only a very short call is no work.
        explained_ns = _LIBRARY_GLUE_NS * (ops + count) if ops else GLUE_NS * count
        is_small = max(map(_size, calls)) <= _MOST_ELEMENTS and 5 * large_ns < library_ns
        if is_small and library_ns <= explained_ns:
            found.wrapped, found.glue_ns = calls, explained_ns
        else:
            found.large_ns = max(large_ns, library_ns - found.lost_ns - found.glue_ns)
    found.is_opaque = bool(calls) and not found.wrapped
    return found


def _size(call: LibraryCall) -> int:
    """A method's object may be large although the call only picks from it."""
    return max(map(size_of, call.arguments), default=0)


def small_shares(costs: Costs, nodes: Iterable[Node]) -> Shares:
    """Return what batching saves of each op, for those that are mostly overhead."""
    works = ((node, _work_ns(costs, node) / max(node.steady_ns, 1)) for node in nodes)
    return {
        node.index: (float(node.steady_ns), max(1 - work, 0))
        for node, work in works
        if work <= _MOST_WORK or elements(node.call) <= _FEW_ELEMENTS
    }


def _work_ns(costs: Costs, node: Node) -> float:
    """Return what the row's calls would take as one."""
    if node.call.effect is not Effect.COMPUTE:
        return node.count * SIMPLE_NS / 2 if node.call.effect is Effect.ELEMENT else 0
    size = elements(node.call)
    if size > _MOST_ELEMENTS or not node.is_described:
        return node.steady_ns
    if size > _FEW_ELEMENTS:
        # A pause that falls into a few of the calls is no work, and does not move the median.
        usual_ns = min(node.steady_ns, node.row.timing.median_ns * node.count)
        beyond_ns = usual_ns - fixed_ns(node.row, node.call, costs.fixed_costs)
        return max(beyond_ns, node.count * size * 0.3)
    is_complex = node.access.op_class in _COMPLEX and node.name != "einsum"
    return node.count * size * (_COMPLEX_NS if is_complex else SIMPLE_NS)
