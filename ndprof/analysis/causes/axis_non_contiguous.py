"""No single step walks the sub-array along the op's axes."""

from collections.abc import Iterator

from ndprof.analysis.fixes import relayout
from ndprof.analysis.fixes.fix import Fix
from ndprof.graph.flow import Node
from ndprof.ops.access import Access
from ndprof.ops.layout import Walk, walk


def holds(access: Access) -> bool:
    return access.along is not None and walk(*access.along) is Walk.NON_CONTIGUOUS


def fixes(node: Node) -> Iterator[Fix]:
    if node.has(holds):
        yield from relayout.for_axes(node, "The axes that the op runs along are not one block.")
