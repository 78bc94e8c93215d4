"""Calls that go through memory in a slow order."""

import itertools
import math
import sys
from collections.abc import Sequence

from msgspec.structs import replace

from ndprof.model.calls import Array, Call, Effect, Family, Value
from ndprof.ops.access import Access
from ndprof.ops.layout import Walk, disagree_on_order, moving_axes, walk
from ndprof.ops.table import OpClass

#: An inner loop is short up to this length, and that matters once it starts this often.
_LONGEST = 16
_FEWEST_LOOPS = 64
_ONE_AXIS_AT_A_TIME = (OpClass.INDEX_ACCUMULATION, OpClass.SORT)
_SWAPPED = ">" if sys.byteorder == "little" else "<"


def is_strided(access: Access) -> bool:
    """Whether one constant step, not the item size, walks an operand."""
    return Walk.STRIDED in access.walks


def is_non_contiguous(access: Access) -> bool:
    """Whether no single step walks an operand."""
    return Walk.NON_CONTIGUOUS in access.walks


def has_strided_axis(access: Access) -> bool:
    """Whether one constant step, not the item size, walks the sub-array along the op's axes."""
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


def has_non_contiguous_axes(access: Access) -> bool:
    """Whether no single step walks the sub-array along the op's axes."""
    return access.along is not None and walk(*access.along) is Walk.NON_CONTIGUOUS


def has_mixed_order(access: Access) -> bool:
    """Whether the operands, the output included, disagree on the fastest axis."""
    in_step = access.in_step or _lined_up(access.call)
    return len(in_step) > 1 and disagree_on_order(in_step)


def _terms(call: Call) -> list[str]:
    """Return the subscripts of the operands of an `einsum`, if they all have the same axes."""
    first = call.arguments[0] if call.op.name == "einsum" and call.arguments else None
    if not (isinstance(first, Value) and isinstance(first.value, str)):
        return []
    terms = first.value.replace(" ", "").partition("->")[0].split(",")
    fits = [len(term) for term in terms] == [len(array.shape) for array in call.arrays]
    is_alike = all(sorted(term) == sorted(set(terms[0])) for term in terms)
    return terms if fits and is_alike else []


def _lined_up(call: Call) -> list[Array]:
    """Return the operands of such an `einsum`, with their axes in the order of the first."""
    terms = _terms(call)
    return [
        replace(
            array,
            shape=tuple(array.shape[term.index(letter)] for letter in terms[0]),
            strides=tuple(array.strides[term.index(letter)] for letter in terms[0]),
        )
        for term, array in zip(terms, call.arrays, strict=False)
    ]


def has_short_inner_loop(access: Access) -> bool:
    """Whether the innermost loop covers only a few elements, as on N x 3 data."""
    return bool(inner_loop_length(access))


def inner_loop_length(access: Access) -> int:
    """Return the length of the innermost loop if it is short and starts many times, or else 0."""
    if access.along and access.call.op.family is not Family.INDEX:
        array, along = access.along
        if array.size < 2 * _FEWEST_LOOPS:
            return 0
        if access.op_class in _ONE_AXIS_AT_A_TIME or access.call.op.name == "median":
            inner: Sequence[int] = along
        else:  # the result does not move along the op's axes
            inner = _merged_axes(array, [array], along)
    elif access.in_step:
        array = max(access.in_step, key=lambda each: (len(each.shape), each.size))
        if len(array.shape) < 2 or array.size < 2 * _FEWEST_LOOPS:
            return 0
        inner = _merged_axes(array, access.in_step, ())
    else:
        return 0
    length = math.prod(array.shape[axis] for axis in inner)
    return length if 1 < length <= min(_LONGEST, array.size / _FEWEST_LOOPS) else 0


def _merged_axes(lead: Array, arrays: Sequence[Array], along: Sequence[int]) -> list[int]:
    """Return the fastest axes of `lead` that NumPy can run as one loop over all the arrays."""

    def step(array: Array, axis: int) -> int:
        own = axis - len(lead.shape) + len(array.shape)
        return array.strides[own] if own >= 0 and array.shape[own] > 1 else 0

    axes = moving_axes(lead)
    for count, (inner, outer) in enumerate(itertools.pairwise(axes), 1):
        joins = all(step(each, outer) == step(each, inner) * lead.shape[inner] for each in arrays)
        if not joins or (inner in along) != (outer in along):
            return axes[:count]
    return axes


def is_awkward(array: Array) -> bool:
    return not array.aligned or array.dtype.startswith(_SWAPPED)


def is_misaligned(access: Access) -> bool:
    """Whether an operand is not aligned for its dtype, or not in this machine's byte order."""
    return access.call.effect is Effect.COMPUTE and any(map(is_awkward, access.call.arrays))
