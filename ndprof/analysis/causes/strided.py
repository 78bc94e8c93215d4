"""One constant step, not the item size, walks an operand."""

from collections.abc import Iterator

from ndprof.analysis.fixes import relayout
from ndprof.analysis.fixes.fix import Fix
from ndprof.graph.flow import Node
from ndprof.ops.access import Access
from ndprof.ops.layout import Walk


def holds(access: Access) -> bool:
    return Walk.STRIDED in access.walks


def fixes(node: Node) -> Iterator[Fix]:
    if node.has(holds):
        why = "The op skips through memory, so it wastes most of each cache line and its SIMD loop."
        yield from relayout.for_gaps(node, why)
