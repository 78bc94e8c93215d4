"""One constant step, not the item size, walks the sub-array along the op's axes."""

from collections.abc import Iterator

from ndprof.analysis.causes.idioms.fused import accumulated_by_slices
from ndprof.analysis.causes.idioms.indexing import as_indexing
from ndprof.analysis.fixes import relayout
from ndprof.analysis.fixes.fix import Fix, if_nans, rewrite
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Call, Value
from ndprof.ops.access import Access
from ndprof.ops.layout import Walk, walk


def holds(access: Access) -> bool:
    along = access.along or _taken_slice(access.call)
    return along is not None and walk(*along) is Walk.STRIDED


def _taken_slice(call: Call) -> tuple[Array, tuple[int, ...]] | None:
    """Return the array of a `take` along an axis, and the axes of the slice that an index picks."""
    if call.op.name != "take" or not isinstance(given := call.argument("axis"), Value):
        return None
    array, axis = call.arguments[0], given.value
    if not isinstance(array, Array) or type(axis) is not int or len(array.shape) < 2:
        return None
    return array, tuple(a for a in range(len(array.shape)) if a != axis % len(array.shape))


def fixes(node: Node) -> Iterator[Fix]:
    if not node.has(holds):
        return
    if taken := _taken_slice(node.call):
        yield from _taken_from_another_order(node, node.setting("axis") % len(taken[0].shape))
        return
    yield from relayout.for_axes(node, "The op runs along an axis whose elements lie far apart.")
    if node.access.along is None:
        return
    array, axes = node.access.along
    if len(axes) > 1 or array.nbytes <= 4 * relayout.CACHE_BYTES or not node.takes_only("axis"):
        return
    script, axis = Script(node), axes[0]
    a = script.arguments()[0]
    if node.name in ("argmax", "argmin") and node.setting("axis") is not None:
        code = f"({a} == {a}.{node.name[3:]}({axis}, keepdims=True)).argmax({axis})"
        why = f"`{node.name}` first makes a transposed copy; that of a mask is far smaller."
        caveat = if_nans(array, "That does not find NaNs.")
        yield rewrite(script, code, why, caveat=caveat, appeal=0.8)
    if axis == 0 and (code := accumulated_by_slices(node, a)):
        why = f"`{node.name}` goes down one column at a time; combine whole rows."
        yield rewrite(script, f"{code}\nout", why)


def _taken_from_another_order(node: Node, axis: int) -> Iterator[Fix]:
    """`take` would copy an array that is not in C order, so the fix indexes it."""
    array = node.call.arrays[0]
    if not (code := as_indexing(node, axis)):
        return
    why = "The elements of each slice that it picks lie far apart."
    for fix in relayout.reordered(node, relayout.with_slowest(array, [axis]), why, 0, only=0):
        yield fix._replace(advice=f"{fix.advice} Then write `{code}`.", code=code)
