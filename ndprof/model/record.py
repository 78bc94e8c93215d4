"""The base of every stored record."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

#: The index that refers to nothing: the parent of a root, or a stack that was not kept.
NOWHERE = -1

# The bounds of these types are checked when a file is decoded, and cost nothing otherwise.
Natural = Annotated[int, msgspec.Meta(ge=0)]
IndexOrNowhere = Annotated[int, msgspec.Meta(ge=NOWHERE)]
#: A line number, or an offset in a line.
Position = Annotated[int, msgspec.Meta(ge=0, le=100_000_000)]


class Record(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Immutable and hashable. Stored by position, so a new field goes last and has a default."""


def tree_depths(parents: Sequence[int]) -> list[int]:
    """Return each node's depth, given its earlier parent. A last 0 is the depth of `NOWHERE`."""
    depths = [0] * (len(parents) + 1)
    for index, parent in enumerate(parents):
        depths[index] = depths[parent] + 1
    return depths


def to_msgpack(value: object) -> bytes:
    try:
        return msgspec.msgpack.encode(value)
    except (UnicodeEncodeError, OverflowError):
        return msgspec.msgpack.encode(_storable(msgspec.to_builtins(value, builtin_types=[bytes])))


def _storable(value: object) -> object:
    """Escape the lone surrogates of undecodable paths, and clamp integers to 64 bits."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if type(value) is int:
        return min(max(value, -(2**63)), 2**64 - 1)
    if isinstance(value, list | tuple):
        return list(map(_storable, value))
    if isinstance(value, dict):
        return {key: _storable(item) for key, item in value.items()}
    return value
