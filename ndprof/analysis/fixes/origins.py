"""Where an operand got its layout or its dtype."""

from collections.abc import Hashable
from typing import NamedTuple

from ndprof.analysis.fixes.labels import operand_labels
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Effect
from ndprof.ops.forms import axis_order
from ndprof.ops.layout import order
from ndprof.ops.table import OpClass

_LONGEST_TRAIL = 24


class Origin(NamedTuple):
    #: The view that the operand is, if it is one, and the earliest op that gave such an array.
    ops: tuple[Node, ...]
    #: What stands for the array that it all goes back to.
    root: Hashable
    #: The program's name for that array, if it was made before the recording and passed on by ops.
    ancestor: str = ""
    #: Whether an op computes that array from others, and does not just create it.
    is_computed: bool = False


def origin_of(node: Node, array_position: int, *, of_dtype: bool) -> Origin:
    trail: list[Node] = []
    form = node.call.arrays[array_position]
    position: int | None = array_position
    producer = node.array_producer(array_position)
    while producer is not None and producer not in trail and len(trail) < _LONGEST_TRAIL:
        trail.append(producer)
        if (position := _inherited_from(producer, form, of_dtype)) is None:
            break
        form = producer.call.arrays[position]
        producer = producer.array_producer(position)
    views = [step for step in trail[:1] if step.call.effect is Effect.VIEW and not of_dtype]
    if position is None:
        maker = trail[-1]
        ops, site = tuple(dict.fromkeys([*views, maker])), node.flow.context.site(maker.index)
        is_computed = maker.access.op_class not in (OpClass.CREATION, OpClass.RANDOM, OpClass.COPY)
        return Origin(ops, site, is_computed=is_computed)
    # An array from before the recording is known only by its form.
    copies = [step for step in trail if step.call.effect is Effect.COMPUTE and step.result]
    copies = [step for step in copies if step is not node and step.call.destination is None]
    ancestor = operand_labels(trail[-1]).get((position,), "") if copies else ""
    return Origin((*views, *copies[-1:]), (form.dtype, form.shape, form.strides), ancestor)


def allocator_of(node: Node, array_position: int, *, through_views: bool) -> Node | None:
    """Return the op that gave an operand its memory, before any that wrote into it."""
    maker = node.array_producer(array_position)
    for _ in range(_LONGEST_TRAIL):
        if maker is None:
            break
        is_view = through_views and maker.call.effect is Effect.VIEW
        if maker.call.destination is None and not is_view:
            return maker
        maker = maker.array_producer(maker.call.destination or 0)
    return None


def _inherited_from(node: Node, form: Array, of_dtype: bool) -> int | None:
    """Return the array operand from which the op's result has the trait."""
    call = node.call
    if call.destination is not None:
        return call.destination
    if call.effect is Effect.VIEW:
        return 0 if call.arrays else None
    if "dtype" in call.names if of_dtype else "order" in call.names:
        return None
    for position, operand in enumerate(call.arrays):
        if operand.dtype == form.dtype if of_dtype else _passes_order(node, operand, form):
            return position
    return None


def _passes_order(node: Node, operand: Array, form: Array) -> bool:
    # C order is what any op gives, so it is inherited only in the sense that nothing prevents it.
    is_alike = operand.shape == form.shape and axis_order(operand) == axis_order(form)
    return is_alike and bool(order(form)) and bool(node.access.in_step)
