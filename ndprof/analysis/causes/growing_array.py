"""An array is grown or shrunk in a loop, so that every step copies all of it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ndprof.analysis.fixes.fix import Claim
from ndprof.analysis.fixes.ledger import Ledger
from ndprof.graph.flow import Flow, Node
from ndprof.model.findings import PenaltyCause
from ndprof.text.wording import byte_size, counted

_JOINS = frozenset(
    {"append", "block", "column_stack", "concat", "concatenate", "delete", "dstack", "hstack"}
    | {"insert", "pad", "resize", "row_stack", "union1d", "vstack", "r_", "c_"}
)
_FEWEST_STEPS = 4


def _loops(flow: Flow) -> Iterator[list[Node]]:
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


def affected(flow: Flow) -> Mapping[int, int]:
    return {node.index: node.count for nodes in _loops(flow) for node in nodes}


def survey(ledger: Ledger) -> Iterator[Claim]:
    for nodes in _loops(ledger.flow):
        site = max(nodes, key=lambda node: node.steady_ns)
        steps = sum(node.count for node in nodes)
        largest = max(node.result.nbytes for node in nodes if node.result)
        copied = max(sum(node.row.allocated_bytes for node in nodes), largest)
        cure = (
            "Collect the pieces in a list and join them once, or fill an array of the final size."
        )
        if site.name == "delete":
            cure = "Mark what is to go in a mask, and apply that once after the loop."
        advice = (
            f"Each of {counted(steps, 'call')} copies the whole array: {byte_size(copied)} in all,"
            f" for an array of {byte_size(largest)} or more. {cure}"
        )
        share = 1 - max(largest / max(copied, 1), 1 / steps, 0.01)
        rows = {node.index: (float(node.steady_ns), share) for node in nodes}
        yield Claim(PenaltyCause.GROWING_ARRAY, site, rows, advice, divisible=True, calls=steps)
