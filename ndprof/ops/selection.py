"""What an index selects from an array."""

from typing import NamedTuple

from msgspec.structs import replace

from ndprof.model.calls import Argument, Array, Items, Slice, Value


class Selection(NamedTuple):
    #: What the integers and slices select. Axes that an index array picks from are kept whole.
    view: Array
    #: The axes of `view` that index arrays, lists or masks pick from.
    picked: tuple[int, ...]


def select(array: Array, key: Argument) -> Selection | None:
    """Return what `array[key]` selects, or None where the record of the key does not say."""
    parts: tuple[Argument, ...] = (key,)
    if isinstance(key, Items) and key.type_name == "tuple":
        if key.length != len(key.items):
            return None
        parts = key.items
    axes = list(zip(array.shape, array.strides, strict=True))
    unindexed = len(axes) - sum(map(axes_used, parts))
    if unindexed < 0:
        return None
    kept: list[tuple[int, int]] = []
    picked: list[int] = []
    for part in parts:
        kind = part.type_name if isinstance(part, Value) else ""
        used = unindexed if kind == "ellipsis" else axes_used(part)
        indexed, axes = axes[:used], axes[used:]
        if isinstance(part, Slice):
            if part.length is None:
                return None
            kept.append((part.length, indexed[0][1] * part.step))
        elif kind in ("str", "numpy.str_"):  # a field
            return None
        elif kind == "ellipsis":
            kept += indexed
        elif not used:
            kept.append((1, 0))
        elif isinstance(part, Items) or kind == "range" or (isinstance(part, Array) and part.shape):
            picked += range(len(kept), len(kept) + used)
            kept += indexed
    kept += axes
    view = replace(array, shape=tuple(n for n, _ in kept), strides=tuple(s for _, s in kept))
    return Selection(view, tuple(picked))


def is_mask(argument: Argument) -> bool:
    return isinstance(argument, Array) and argument.dtype == "|b1"


def axes_used(part: Argument) -> int:
    if isinstance(part, Value):
        return int(part.type_name not in _ADD_NO_INDEX)
    return len(part.shape) if isinstance(part, Array) and is_mask(part) else 1


_ADD_NO_INDEX = frozenset({"ellipsis", "NoneType", "bool", "numpy.bool", "numpy.bool_"})
