"""The same array, described with another layout or dtype."""

import re
from collections.abc import Sequence

from ndprof.model.calls import Argument, Array, Call, Items, Value
from ndprof.ops.layout import Walk, moving_axes, walk

CACHE_LINE = 64
_DTYPE = re.compile(r"[<>|=](?:([biufc])\d\d?|([mMOSUV])\S*)")
_SCALAR_DTYPES = {"bool": "|b1", "int": "<i8", "float": "<f8", "complex": "<c16"} | {
    f"numpy.{name}{bits}": f"{'|' if bits == 8 else '<'}{name[0]}{bits // 8}"
    for name, widths in {
        "int": (8, 16, 32, 64),
        "uint": (8, 16, 32, 64),
        "float": (16, 32, 64),
        "complex": (64, 128),
    }.items()
    for bits in widths
}


def kind(array: Array) -> str:
    """Return the dtype's kind, such as `f`; `?` for a dtype from outside NumPy's own set."""
    return dtype_kind(array.dtype)


def dtype_kind(dtype: str) -> str:
    match = _DTYPE.fullmatch(dtype)
    return match[1] or match[2] if match else "?"


def scalar_dtype(argument: Argument) -> str | None:
    """Return the dtype that holds a number, or None if the argument is no number."""
    return _SCALAR_DTYPES.get(argument.type_name) if isinstance(argument, Value) else None


def aliases(call: Call) -> list[Array]:
    """Return the operands that share memory with an earlier one, and are not that very array."""
    return [a for a in call.arrays if a.shares_with is not None and a.same_as is None]


def axis_order(array: Array) -> tuple[int, ...]:
    """Return all the axes, the slowest in memory first."""
    moving = moving_axes(array)[::-1]
    still = [axis for axis in range(len(array.shape)) if axis not in moving]
    return tuple(sorted(still + moving) if moving == sorted(moving) else still + moving)


def is_dense(array: Array) -> bool:
    """Whether the elements fill one block of memory, in whatever order of axes."""
    return walk(array) is Walk.CONTIGUOUS


def span(array: Array) -> int:
    """Return the bytes from the first element in memory to the end of the last."""
    steps = zip(array.shape, array.strides, strict=True)
    return array.itemsize + sum(abs(step) * (n - 1) for n, step in steps) if array.size else 0


def dense(shape: Sequence[int], dtype: str, itemsize: int, order: Sequence[int]) -> Array:
    strides, step = [0] * len(shape), itemsize
    for axis in reversed(order):
        strides[axis] = step
        step *= shape[axis]
    return Array(dtype, itemsize, tuple(shape), tuple(strides), owner_nbytes=step)


def remade(array: Array, *, order: Sequence[int] | None = None, dtype: str = "") -> Array:
    """Return a dense, aligned array in native byte order. Broadcast axes stay broadcast."""
    itemsize = int(dtype[2:]) if dtype else array.itemsize
    stored = [n if step else min(n, 1) for n, step in zip(array.shape, array.strides, strict=True)]
    dtype = (dtype or array.dtype).replace(">", "<")
    packed = dense(stored, dtype, itemsize, order or axis_order(array))
    strides = tuple(
        new if old else 0 for new, old in zip(packed.strides, array.strides, strict=True)
    )
    owner = array.owner_nbytes * itemsize // max(array.itemsize, 1)
    return Array(dtype, itemsize, array.shape, strides, owner_nbytes=owner, fields=array.fields)


def as_array(items: Items) -> Array | None:
    """Return the array that a list of numbers, or of such lists, is converted to."""
    shape = []
    inner: Argument = items
    while isinstance(inner, Items) and inner.items:
        shape.append(inner.length)
        inner = inner.items[0]
    dtype = scalar_dtype(inner)
    return None if dtype is None else dense(shape, dtype, int(dtype[2:]), range(len(shape)))
