"""How an array lies in memory, from its shape and strides alone."""

import enum
from collections.abc import Iterable, Sequence
from itertools import combinations

from ndprof.model.calls import Array


class Walk(enum.Enum):
    """What it takes to visit every element, with the axes nested in the best order."""

    CONTIGUOUS = "contiguous"
    STRIDED = "strided"  # one constant step, which is not the item size
    NON_CONTIGUOUS = "non-contiguous"  # no single step


def moving_axes(array: Array) -> list[int]:
    """Return the axes along which the address changes, the one with the smallest step first."""
    shape, strides = array.shape, array.strides
    axes = [axis for axis in range(len(shape) - 1, -1, -1) if shape[axis] > 1 and strides[axis]]
    if len(axes) > 1:
        axes.sort(key=lambda axis: abs(strides[axis]))
    return axes


def walk(array: Array, axes: Sequence[int] | None = None) -> Walk:
    """Classify the array, or its sub-array along `axes`. Broadcast axes do not count."""
    moving = moving_axes(array)
    if axes is not None:
        moving = [axis for axis in moving if axis in axes]
    if not moving or 0 in array.shape:
        return Walk.CONTIGUOUS
    step = expected = array.strides[moving[0]]
    for axis in moving:
        if array.strides[axis] != expected:
            return Walk.NON_CONTIGUOUS
        expected *= array.shape[axis]
    return Walk.CONTIGUOUS if step == array.itemsize else Walk.STRIDED


def disagree_on_order(arrays: Iterable[Array]) -> bool:
    """Whether two arrays, broadcast together, differ on the fastest of the axes they both have."""
    orders = {
        tuple([axis - len(array.shape) for axis in moving_axes(array)])
        for array in arrays
        if len(array.shape) > 1 and 0 not in array.shape
    }
    return any(
        _first_shared(one, other) != _first_shared(other, one)
        for one, other in combinations(orders, 2)
    )


def _first_shared(order: Sequence[int], other: Sequence[int]) -> int | None:
    return next((axis for axis in order if axis in other), None)


def order(array: Array) -> str:
    """Return `C` or `F`, `permuted` for any other nesting of axes, or "" for a vector."""
    axes = moving_axes(array)
    if len(axes) < 2:
        return ""
    if axes == sorted(axes, reverse=True):
        return "C"
    return "F" if axes == sorted(axes) else "permuted"


def is_packed(array: Array, orders: str = "CF") -> bool:
    """Whether NumPy would flag the array as contiguous in one of `orders`."""
    broadcast = any(n > 1 and not step for n, step in zip(array.shape, array.strides, strict=True))
    return 0 in array.shape or (
        not broadcast and walk(array) is Walk.CONTIGUOUS and order(array) in ("", *orders)
    )
