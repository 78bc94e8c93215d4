"""Which loops are worth a rule's analysis, and what their loss is called."""

import ast
import math
from collections import Counter
from collections.abc import Callable

from ndprof.model.calls import Effect
from ndprof.model.findings import PenaltyCause
from ndprof.rules.rule import Site
from ndprof.source.module import Module

#: A loop with less time and fewer ops than these is not worth it.
_LEAST_NS, _LEAST_OPS = 1_000_000, 200
#: Where the average op takes longer, the loop is not what loses the time.
_TINY_OP_NS = 10_000
#: About what a call takes that computes nothing.
_CALL_NS = 500
#: About what it takes to record an op.
_HOOK_NS = 100


def of_kind(*kinds: type[ast.AST]) -> Callable[[Site], list[Site]]:
    """Return the pattern that finds these nodes."""
    return lambda site: [site] if isinstance(site.node, kinds) else []


def is_busy(site: Site) -> bool:
    seen = site.module.seen
    ops = sum(seen.context.data.rows[row].count for row in seen.rows_in(site.node))
    return ops >= _LEAST_OPS or seen.nanoseconds(site.node) >= _LEAST_NS


def has_tiny_ops(site: Site) -> bool:
    return _average_op_ns(site) < _TINY_OP_NS


def calling_share(site: Site) -> float:
    """Return about how much of a loop's time goes into making its calls, at most a half."""
    return min(_CALL_NS / max(_average_op_ns(site), 1), 0.5)


def _average_op_ns(site: Site) -> float:
    seen = site.module.seen
    rows = [seen.context.data.rows[row] for row in seen.rows_in(site.node)]
    count = sum(row.count for row in rows)
    return sum(row.timing.total_ns for row in rows) / count if count else math.inf


def unprofiled_nanoseconds(module: Module, *nodes: ast.AST) -> int:
    """Return about how long code takes by itself: a line's time includes the profiler's own."""
    seen = module.seen
    ops = sum(seen.context.data.rows[row].count for row in seen.rows_in(*nodes))
    total = seen.nanoseconds(*nodes)
    return max(total - ops * _HOOK_NS, total // 2)


def cause_of(module: Module, node: ast.AST) -> PenaltyCause:
    context = module.seen.context
    counts: Counter[bool] = Counter()
    for row in module.seen.rows_in(node):
        call = context.call(row)
        is_on_numbers = call.effect is Effect.ELEMENT or call.op.name == "vectorize"
        counts[is_on_numbers or not any(each.shape for each in call.arrays)] += context.data.rows[
            row
        ].count
    return PenaltyCause.SCALAR_ACCESS if counts[True] >= counts[False] else PenaltyCause.TINY_OPS
