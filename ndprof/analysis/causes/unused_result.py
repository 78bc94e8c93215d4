"""A result is freed before any recorded op has read it."""

from collections.abc import Iterator, Mapping
from itertools import dropwhile

from ndprof.analysis.fixes.fix import Claim, Stage
from ndprof.analysis.fixes.ledger import Ledger
from ndprof.graph.flow import Flow, Node
from ndprof.model.calls import Array, Call, Effect
from ndprof.model.findings import PenaltyCause
from ndprof.model.stacks import Frame
from ndprof.ops.table import OpClass

_CAVEAT = "A read that does not go through NumPy, as from compiled code, may have been missed."


def affected(flow: Flow) -> Mapping[int, int]:
    return {
        index: min(row.unread, row.count)
        for index, row in enumerate(flow.data.rows)
        if row.unread and not row.internal and _makes_result(flow.data.calls[row.call])
    }


def _makes_result(call: Call) -> bool:
    is_new = call.effect is Effect.COMPUTE and call.destination is None
    # `bool` and `float` read a single element with no op.
    return is_new and isinstance(call.result, Array) and call.result.size > 1


def _may_be_needed(node: Node, unread: int) -> bool:
    """Whether it is a checkpoint of which only the last is read, or a library's callback made it.

    Compiled solvers read what a callback returns without any op.
    """
    if node.access.op_class is OpClass.COPY and unread < node.count:
        return True
    stack = node.flow.context.stack(node.index)
    callers = list(dropwhile(lambda frame: frame.library, stack))[:-1]
    return bool(callers) and not stack[-1].library and any(map(_is_foreign, callers))


def _is_foreign(frame: Frame) -> bool:
    return frame.library not in ("", "stdlib", "numpy")


def survey(ledger: Ledger) -> Iterator[Claim]:
    calls = affected(ledger.flow)
    for node in ledger.costliest(calls):
        unread = calls[node.index]
        if _may_be_needed(node, unread):
            continue
        which = "The result was" if node.count == 1 else "Their results were"
        advice = f"{which} freed without being read. Compute it only where it is needed."
        rows = {n.index: (float(n.steady_ns), unread / node.count) for n in _with_its_inputs(node)}
        cause = PenaltyCause.UNUSED_RESULT
        claim = Claim(cause, node, rows, advice, caveat=_CAVEAT, stage=Stage.DROP, calls=unread)
        yield claim._replace(divisible=True)


def _with_its_inputs(last: Node) -> list[Node]:
    """Add the ops of the same line whose results exist only to feed it."""
    nodes, sites = [last], last.flow.context.sites
    for node in nodes:
        for position in range(len(node.call.arguments)):
            step = node.temporary(position)
            if not step or step in nodes or step.access.op_class is OpClass.RANDOM:
                continue
            lines = {
                site and (site.filename, site.lineno)
                for site in (sites[step.index], sites[last.index])
            }
            if len(lines) == 1 and step.is_freed_after(node):
                nodes.append(step)
    return nodes
