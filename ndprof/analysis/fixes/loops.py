"""Python loops over elements or small arrays. They lose their time in and between the calls."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ndprof.analysis.fixes.fix import Claim
from ndprof.graph.call_costs import fixed_ns
from ndprof.graph.flow import Node
from ndprof.model.calls import Argument, Array, Call, Effect, Family, Items
from ndprof.model.findings import PenaltyCause
from ndprof.model.record import NOWHERE
from ndprof.ops.access import access_of
from ndprof.ops.table import OpClass

_FEWEST_CALLS = 100
#: Beyond this, a batch would not fit in cache, and the work outweighs the call anyway.
_MOST_ELEMENTS = 2048
#: What an element costs at most once the loop is one call, in a simple op and in any other.
_SIMPLE_NS, _COMPLEX_NS = 4, 60
_COMPLEX = (OpClass.LAPACK, OpClass.SORT, OpClass.FFT, OpClass.META)
#: Interpreter time after a call beyond this is other work, which batching would not remove.
_LONGEST_GAP_NS = 2000


class Loop(NamedTuple):
    #: The costliest op on the costliest line.
    site: Node
    rows: Mapping[int, tuple[float, float]]
    calls: int
    is_by_element: bool
    #: Whether the loop is NumPy's own, inside one op of the program.
    is_inside_op: bool = False

    def claim(self, cause: PenaltyCause, advice: str) -> Claim:
        caveat = "" if self.is_inside_op else "It includes the interpreter's time between the ops."
        calls = sum(node.count for node in self.site.siblings if node.index in self.rows)
        return Claim(
            cause, self.site, self.rows, advice, caveat=caveat, divisible=True, calls=calls
        )


def elements(call: Call) -> int:
    """Return the size of the largest thing that the call goes through."""
    things = [call.result, *call.arguments[call.op.family is Family.INDEX :]]
    if call.op.family is Family.INDEX and call.destination is not None:
        things += access_of(call).operands
    return max(map(_size, things), default=0)


def _size(argument: Argument | None) -> int:
    if isinstance(argument, Items):
        return argument.length * max(map(_size, argument.items), default=1)
    return argument.size if isinstance(argument, Array) else 1


def python_loops(nodes: Iterable[Node], fixed_costs: Mapping[str, int]) -> Iterator[Loop]:
    """Yield a loop for each function, or op, that makes many small calls."""
    functions: defaultdict[Hashable, list[Node]] = defaultdict(list)
    inside: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        flow, row = node.flow, node.row
        outer = flow.node(flow.context.tops[row.parent]) if row.parent != NOWHERE else None
        if node.name.endswith("(vectorized)"):
            yield _vectorized(flow.node(flow.context.tops[node.index]))
        elif outer and node.count >= _FEWEST_CALLS * outer.count:
            if outer.call.arrays:  # or no other call could take its data at once
                inside[outer].append(node)
        elif not row.internal and (site := flow.context.site(node.index)):
            caller = flow.data.stacks[row.stack].parent
            if node.count >= _FEWEST_CALLS or _site_calls(node) >= _FEWEST_CALLS:
                functions[caller, site.filename, site.first_lineno].append(node)
    for op, parts in inside.items():
        yield _inside_op(op, parts, fixed_costs)
    for body in functions.values():
        if loop := _in_function(body, fixed_costs):
            yield loop


def _site_calls(node: Node) -> int:
    """Return the calls of all the shapes that the op had on this stack."""
    return sum(sibling.count for sibling in node.siblings[:200])


def _work_ns(node: Node, fixed_costs: Mapping[str, int]) -> float:
    """Return what the row's calls would take as one."""
    if node.call.effect is not Effect.COMPUTE:
        return node.count * _SIMPLE_NS / 2 if node.call.effect is Effect.ELEMENT else 0
    size = elements(node.call)
    if size > _MOST_ELEMENTS:
        return node.steady_ns
    if size > 64:
        # A pause that falls into a few of the calls is no work, and does not move the median.
        usual_ns = min(node.steady_ns, node.row.timing.median_ns * node.count)
        return max(usual_ns - fixed_ns(node.row, node.call, fixed_costs), node.count * size * 0.3)
    each = _COMPLEX_NS if node.access.op_class in _COMPLEX and node.name != "einsum" else _SIMPLE_NS
    return node.count * size * each


def _uses(
    nodes: Sequence[Node], fixed_costs: Mapping[str, int], gaps: bool
) -> dict[int, tuple[float, float]]:
    rows = {}
    for node in nodes:
        spent = node.steady_ns + gaps * min(node.row.gap_ns, node.count * _LONGEST_GAP_NS)
        share = 1 - _work_ns(node, fixed_costs) / max(spent, 1)
        if share >= 0.3:
            rows[node.index] = float(spent), share
    return rows


def _in_function(nodes: Sequence[Node], fixed_costs: Mapping[str, int]) -> Loop | None:
    rows = _uses(nodes, fixed_costs, gaps=True)
    small = [node for node in nodes if node.index in rows]
    lost = {node: rows[node.index][0] * rows[node.index][1] for node in small}
    large_ns = sum(node.steady_ns for node in nodes if node.index not in rows)
    # Small ops that only steer large ones cannot be batched, and views alone are no work.
    working = [node for node in small if node.call.effect in (Effect.COMPUTE, Effect.ELEMENT)]
    if not working or sum(lost.values()) < large_ns / 2:
        return None
    context = nodes[0].flow.context
    lines: defaultdict[int, float] = defaultdict(float)
    line_of = {node: getattr(context.site(node.index), "lineno", 0) for node in small}
    for node in small:
        lines[line_of[node]] += lost[node]
    site = max(working, key=lambda node: (lines[line_of[node]], lost[node]))
    by_element = [node for node in working if node.call.effect is Effect.ELEMENT]
    on_scalars = [n for n in working if n not in by_element and elements(n.call) <= 1]
    is_by_element = bool(by_element) and (
        2 * sum(lost[node] for node in by_element + on_scalars) >= sum(lost[n] for n in working)
    )
    calls = sum(node.count for node in (by_element if is_by_element else working))
    return Loop(site, rows, calls, is_by_element)


def _inside_op(op: Node, nodes: Sequence[Node], fixed_costs: Mapping[str, int]) -> Loop:
    """The op's own time covers its parts and the interpreter, but not a callback's ops."""
    rows = _uses([node for node in nodes if not node.row.internal], fixed_costs, gaps=False)
    indices = {node.index for node in nodes}
    body = [node for node in nodes if node.row.parent not in indices]
    small = _uses(body, fixed_costs, gaps=False)
    # Whatever else the op does, such as writing a file, stays.
    overhead_ns = sum(
        op.flow.node(row).count * _LONGEST_GAP_NS + spent * share * (row not in rows)
        for row, (spent, share) in small.items()
    )
    spent = max(op.steady_ns, 1)
    least_work_ns = op.count * elements(op.call) * _SIMPLE_NS
    rows[op.index] = float(spent), max(min(overhead_ns, spent - least_work_ns) / spent, 0)
    return Loop(op, rows, op.count, is_by_element=False, is_inside_op=True)


def _vectorized(op: Node) -> Loop:
    work_ns = op.count * elements(op.call) * _SIMPLE_NS
    rows = {op.index: (float(op.steady_ns), max(1 - work_ns / max(op.steady_ns, 1), 0))}
    return Loop(op, rows, op.count, is_by_element=True, is_inside_op=True)
