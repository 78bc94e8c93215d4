"""No single step walks an operand."""

from collections.abc import Iterator

from ndprof.analysis.fixes import relayout
from ndprof.analysis.fixes.fix import Fix
from ndprof.graph.flow import Node
from ndprof.ops.access import Access
from ndprof.ops.layout import Walk


def holds(access: Access) -> bool:
    return Walk.NON_CONTIGUOUS in access.walks


def fixes(node: Node) -> Iterator[Fix]:
    if node.has(holds):
        yield from relayout.for_gaps(node, "The op starts its inner loop again after every gap.")
