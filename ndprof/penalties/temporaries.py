"""Ops that allocate a result although the memory of an operand was about to be freed."""

from collections.abc import Mapping

from ndprof.graph.flow import Flow, Node
from ndprof.model.calls import Array, Call, Family
from ndprof.model.rows import Relation
from ndprof.ops.forms import kind
from ndprof.ops.spellings import meaning

#: Elementwise functions that take `out` as a ufunc does.
_UFUNC_WRAPPERS = frozenset({"around", "clip", "round"})
_SUMMED_AS_THEY_ARE = ("f4", "f8", "c8", "c16", "i8", "u8")


def temporaries(flow: Flow) -> Mapping[int, int]:
    """Return the ops that an operand of their result's form did not outlive, or that could fuse."""
    data = flow.data
    calls: dict[int, int] = {}
    for link in flow.context.links[Relation.FEEDS]:
        if link.last_uses and not data.rows[link.target].internal:
            call = flow.context.call(link.target)
            is_total = meaning(call.op.name) in ("sum", "mean")
            is_sum = is_total and product_summed(flow.node(link.target))
            is_reusable = could_reuse(call, link.operand)
            if is_sum or (is_reusable and owns_memory(flow.node(link.target), link.operand)):
                calls[link.target] = max(calls.get(link.target, 0), link.last_uses)
    return calls


def could_reuse(call: Call, position: int) -> bool:
    op, result = call.op, call.result
    is_ufunc = op.family is Family.UFUNC and not op.core_signature
    if not (is_ufunc or op.name in _UFUNC_WRAPPERS) or call.destination is not None:
        return False
    operand = next(iter(call.arrays[position:]), None)
    return (
        isinstance(result, Array)
        and operand is not None
        and (operand.dtype, operand.shape) == (result.dtype, result.shape)
        and operand.owner_nbytes <= operand.nbytes
    )


def owns_memory(node: Node, position: int) -> bool:
    """A view such as `a.T` is freed too, while the program goes on using its memory."""
    maker = node.allocator(position)
    return maker is not None and 2 * maker.allocated >= node.call.arrays[position].nbytes


def _is_square(node: Node) -> bool:
    is_second_power = node.meaning == "power" and node.setting("x2") == 2
    return node.is_elementwise and (node.name == "square" or is_second_power)


def product_summed(total: Node) -> Node | None:
    """Return the product or the square that exists only to be summed by `total`."""
    if total.meaning not in ("sum", "mean") or not total.takes_only("axis", "keepdims"):
        return None
    product = total.temporary()
    if product is None or not product.is_elementwise or product.result is None:
        return None
    factors = [product.array(0), product.array(0 if _is_square(product) else 1)]
    dtypes = {factor and factor.shape and factor.dtype for factor in factors}
    is_plain = dtypes == {product.result.dtype} and product.result.dtype[1:] in _SUMMED_AS_THEY_ARE
    if total.name == "mean" and kind(product.result) in "iu":
        return None  # it adds in floats, where a sum of integers could overflow
    return product if is_plain and (_is_square(product) or product.name == "multiply") else None
