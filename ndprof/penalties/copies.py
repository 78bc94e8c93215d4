"""Calls that copy a whole array which they could have read in place."""

from collections.abc import Mapping

from ndprof.graph.flow import Flow, Node
from ndprof.model.calls import Array, Effect, Items, Value
from ndprof.ops.access import Access
from ndprof.ops.forms import aliases
from ndprof.ops.layout import is_packed
from ndprof.ops.spellings import FOLDS, meaning

SKIP_NANS = frozenset({"nansum", "nanmean", "nanstd", "nanvar", "nanargmax", "nanargmin"})
#: Without an axis, these work on a copy in C order.
FLATTEN_FIRST = frozenset({"argmax", "argmin", "cumprod", "cumsum", "repeat", "tobytes"})


def has_hidden_copy(access: Access) -> bool:
    call = access.call
    if call.effect is not Effect.COMPUTE or not call.arguments:
        return False
    name, first = call.op.name, call.arguments[0]
    if isinstance(first, Items):
        return meaning(name) in FOLDS and bool(call.arrays)
    if not isinstance(first, Array):
        return False
    if name in ("astype", "array"):
        return isinstance(call.result, Array) and call.result.dtype == first.dtype
    if name in ("take", "searchsorted"):
        buffers = name == "take" and call.destination is not None and "mode" not in call.names
        return buffers or not (is_packed(first, "C") and first.aligned)
    if name in FLATTEN_FIRST:
        is_flat = call.argument("axis") in (None, Value("NoneType")) and "order" not in call.names
        return is_flat and len(first.shape) > 1 and not is_packed(first, "C")
    return name in ("flatten", "ravel", "reshape") or name in SKIP_NANS


def overlapping_ops(flow: Flow) -> Mapping[int, int]:
    """Return the ops that copy an input because their output overlaps it."""
    sharing = [call.destination is not None and aliases(call) for call in flow.data.calls]
    nodes = map(flow.node, flow.context.rows_with(sharing))
    return {node.index: node.count for node in nodes if copies_overlap(node)}


def copies_overlap(node: Node) -> bool:
    copied = (0 < array.nbytes <= node.allocated for array in aliases(node.call))
    return node.call.destination is not None and any(copied)
