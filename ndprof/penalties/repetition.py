"""Ops that run more often than they need: on next to no data, again, or for nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from ndprof.graph.flow import Flow, Node
from ndprof.model.calls import Array, Call, Effect
from ndprof.model.rows import Relation
from ndprof.ops.access import Access, elements

#: With this many calls on at most this many elements, an op is tiny.
_FEWEST_CALLS = 100
_MOST_ELEMENTS = 256
_JOINS = frozenset(
    {"append", "block", "column_stack", "concat", "concatenate", "delete", "dstack", "hstack"}
    | {"insert", "pad", "resize", "row_stack", "union1d", "vstack", "r_", "c_"}
)
#: An array is taken to grow once it has had this many sizes.
_FEWEST_STEPS = 4


def is_scalar_access(access: Access) -> bool:
    """Whether one element is read, written or iterated."""
    return access.call.effect is Effect.ELEMENT


def tiny_ops(flow: Flow) -> Mapping[int, int]:
    """Return the ops that are called many times on so little data that calling costs more."""
    counts = flow.context.columns.counts
    rows = flow.context.rows_with(list(map(_is_tiny, flow.data.calls)))
    return {row: counts[row] for row in rows if counts[row] >= _FEWEST_CALLS}


def _is_tiny(call: Call) -> bool:
    return call.effect is Effect.COMPUTE and elements(call) <= _MOST_ELEMENTS


def growing_sites(flow: Flow) -> Iterator[list[Node]]:
    """Yield the rows of each site that takes its own earlier result, and changes its size."""
    sites = defaultdict(list)
    for node in flow.named(_JOINS):
        if node.result is not None:
            sites[node.row.stack].append(node)
    for stack, nodes in sites.items():
        sizes = {node.result.size for node in nodes if node.result}
        if len(sizes) < _FEWEST_STEPS:
            continue
        makers = (node.maker(i) for node in nodes[-3:] for i in range(len(node.call.arrays)))
        if any(maker and maker.row.stack == stack for maker in makers):
            yield nodes


def growing_ops(flow: Flow) -> Mapping[int, int]:
    return {node.index: node.count for nodes in growing_sites(flow) for node in nodes}


def repeated_ops(flow: Flow) -> Mapping[int, int]:
    """Return the calls on inputs that had not changed since an earlier one."""
    rows = flow.data.rows
    repeats: Counter[int] = Counter()
    for link in flow.context.links[Relation.REPEATS]:
        if not rows[link.target].internal:
            repeats[link.target] += link.count
    return {row: min(calls, rows[row].count) for row, calls in repeats.items()}


def unused_results(flow: Flow) -> Mapping[int, int]:
    """Return the calls whose results were freed before anything had read them."""
    return {
        index: min(row.unread, row.count)
        for index, row in enumerate(flow.data.rows)
        if row.unread and not row.internal and _makes_result(flow.data.calls[row.call])
    }


def _makes_result(call: Call) -> bool:
    is_new = call.effect is Effect.COMPUTE and call.destination is None
    # `bool` and `float` read a single element with no op.
    return is_new and isinstance(call.result, Array) and call.result.size > 1
