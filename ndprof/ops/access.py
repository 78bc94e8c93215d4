"""How a call goes through memory: which operands it walks, which in step, along which axes."""

from typing import NamedTuple

from ndprof.model.calls import Argument, Array, Call, Effect, Family, Items, arrays_in
from ndprof.ops.axes import op_axes
from ndprof.ops.classes import ELEMENTWISE_CLASSES, op_class
from ndprof.ops.forms import as_array, remade
from ndprof.ops.layout import Walk, moving_axes, walk
from ndprof.ops.products import Product, product_of
from ndprof.ops.selection import is_mask, select
from ndprof.ops.table import OpClass

#: These go through their operands with no loop of their own, or only look at their form.
_WALK_NOTHING = frozenset({OpClass.META, OpClass.VIEW, OpClass.INSPECT, OpClass.CREATION})
_DO_WALK = frozenset({"convolve", "correlate", "einsum", "fill"})
#: Copies in which an axis of the result is the same axis of each operand.
_COPIES_IN_STEP = frozenset(
    {"array", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray", "astype"}
    | {"concat", "concatenate", "copy", "copyto", "__copy__", "__deepcopy__"}
)

_DEVICE_IN_STEP = frozenset({"astype", "dot", "get", "get_async", "vdot", "ReductionKernel"})


class Access(NamedTuple):
    """What the rules need to know about a call, worked out once."""

    call: Call
    op_class: OpClass
    #: The arrays that it reads or writes in full. For `x[key] = y`, the view that `key` selects.
    operands: tuple[Array, ...] = ()
    #: How each of those is walked.
    walks: tuple[Walk, ...] = ()
    #: The arrays, the result included, that one loop walks together, broadcast to one shape.
    in_step: tuple[Array, ...] = ()
    #: The array of which it handles one sub-array at a time, and the axes of that sub-array.
    along: tuple[Array, tuple[int, ...]] | None = None
    product: Product | None = None


def access_of(call: Call, matmul_packs: bool = True) -> Access:
    kind = op_class(call)
    name = call.op.name
    if call.effect is not Effect.COMPUTE or (kind in _WALK_NOTHING and name not in _DO_WALK):
        return Access(call, kind)
    if call.op.device:
        return _on_device(call, kind)
    if call.op.family is Family.INDEX:
        return _indexing(call, kind)
    operands = call.arrays
    walks = tuple(map(walk, operands))
    if kind is OpClass.BLAS:
        return Access(call, kind, operands, walks, product=product_of(call, matmul_packs))
    if _is_in_step(call, kind):
        return Access(call, kind, operands, walks, (*operands, *arrays_in([call.result])))
    axes = op_axes(call)
    if axes is None:
        return Access(call, kind, operands, walks)
    # A reduction's `out` lacks the reduced axes, so it is not in step with the input.
    in_step = tuple(array for array in operands if array.shape == operands[0].shape)
    return Access(call, kind, operands, walks, in_step, _part(operands[0], axes))


def elements(call: Call) -> int:
    """Return the size of the largest thing that the call goes through."""
    things = [call.result, *call.arguments[call.op.family is Family.INDEX :]]
    if call.op.family is Family.INDEX and call.destination is not None:
        things += access_of(call).operands
    return max(map(size_of, things), default=0)


def size_of(argument: Argument | None) -> int:
    if isinstance(argument, Items):
        return argument.length * max(map(size_of, argument.items), default=1)
    return argument.size if isinstance(argument, Array) else 1


def _is_in_step(call: Call, kind: OpClass) -> bool:
    if call.op.family is Family.UFUNC:
        return not call.op.core_signature
    if kind in ELEMENTWISE_CLASSES:  # the others are written in Python, and judged by their parts
        return call.op.name in ("where", "choose", "clip", "round", "conj", "conjugate")
    return call.op.name in _COPIES_IN_STEP


def _on_device(call: Call, kind: OpClass) -> Access:
    """pyopencl's own kernels and copies go through every operand in the order of its memory."""
    if kind not in ELEMENTWISE_CLASSES and call.op.name not in _DEVICE_IN_STEP:
        return Access(call, kind)
    return Access(call, kind, in_step=(*call.arrays, *arrays_in([call.result])))


def _indexing(call: Call, kind: OpClass) -> Access:
    if len(call.arguments) < 2 or not isinstance(array := call.arguments[0], Array):
        return Access(call, kind)
    key, values = call.arguments[1], tuple(arrays_in(call.arguments[2:]))
    selection = select(array, key)
    along = None
    if selection is None:
        operands, in_step = values, values[:0]
    elif not selection.picked:
        lists = (as_array(value) for value in call.arguments[2:] if isinstance(value, Items))
        operands = (selection.view, *values)
        in_step = (*operands, *filter(None, lists))
    elif isinstance(key, Array) and is_mask(key) and key.shape == array.shape:
        # A mask is followed in C order, however it and the array lie.
        operands = (array, key, *values)
        in_step = (array, key, remade(key, order=range(len(key.shape))))
    else:  # each index copies the sub-array along the other axes
        view = selection.view
        operands, in_step = (*arrays_in([key]), *values), ()
        along = _part(view, tuple(a for a in range(len(view.shape)) if a not in selection.picked))
    return Access(call, kind, operands, tuple(map(walk, operands)), in_step, along)


def _part(array: Array, axes: tuple[int, ...]) -> tuple[Array, tuple[int, ...]] | None:
    """Leave out axes that span the whole array, which is judged as an operand already."""
    return (array, axes) if any(axis not in axes for axis in moving_axes(array)) else None
