"""Copies what a version left behind, and tells how two such results differ."""

import dataclasses
import sys
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ndprof.fixing.trials.snapshot import copy_of, is_users, same_bytes, slots_of
from ndprof.replay.comparison import tolerance

_NUMBERS = (bool, int, float, complex, np.number, np.bool_)
_PLAIN = (str, bytes, type(None), range, slice, np.dtype)
#: What lies deeper in a structure is known by its type alone.
_MOST_DEPTH = 12
_LONG_LIST = 8


class Frozen(NamedTuple):
    """A value that later code cannot change."""

    kind: str
    #: An array, a dictionary of frozen parts, or something that `==` compares.
    content: Any = None


class Error(NamedTuple):
    """How far floats are apart, and how far rounding explains, as shares of the largest."""

    share: float
    rounding: float


@dataclasses.dataclass
class Difference:
    """It names places and types, but never a value."""

    #: What differs by more than an amount, if anything does.
    mismatch: str = ""
    identical: bool = True
    errors: dict[str, Error] = dataclasses.field(default_factory=dict)

    @property
    def excess(self) -> dict[str, float]:
        """The errors that are more than rounding, by place."""
        return {place: e.share for place, e in self.errors.items() if e.share > e.rounding}

    def explains(self, other: "Difference", factor: float) -> bool:
        """Whether another's excess is nowhere more than so many times as large as this one."""
        return bool(self.errors and not other.mismatch) and all(
            place in self.errors and share <= factor * self.errors[place].share
            for place, share in other.excess.items()
        )


def freeze(value: Any, around: tuple[int, ...] = ()) -> Frozen:
    kind = type(value).__name__
    if isinstance(value, _NUMBERS):
        is_huge = isinstance(value, int) and not -(2**63) <= value < 2**63
        return Frozen("number", value if is_huge else np.asarray(value))
    if isinstance(value, _PLAIN):
        return Frozen(kind, value)
    if type(value) is np.ndarray and value.dtype != object:
        return Frozen("array", copy_of(value))
    if isinstance(value, set | frozenset):
        return Frozen(kind, frozenset(value))
    if _is_list_of_numbers(value) and (numbers := np.array(value)).dtype != object:
        return Frozen(kind, numbers)
    if id(value) in around or len(around) > _MOST_DEPTH:
        return Frozen(kind)
    inside = *around, id(value)
    return Frozen(kind, {name: freeze(part, inside) for name, part in _parts(value)})


def as_array(value: Any) -> Any:
    """Return the array that NumPy would make of a list, if it can make one."""
    try:
        return np.array(value) if isinstance(value, list) else value
    except ValueError:
        return value


def _is_list_of_numbers(value: Any) -> bool:
    """Long ones are common, and too slow to compare item by item."""
    if not isinstance(value, list | tuple) or len(value) < _LONG_LIST:
        return False
    return all(issubclass(kind, _NUMBERS) for kind in set(map(type, value)))


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each part, and how to get to it. A key may be data, so it goes by its position."""
    if isinstance(value, Mapping):
        yield ".keys()", list(value)
        yield ".values()", list(value.values())
    elif isinstance(value, list | tuple | deque):
        yield from ((f"[{position}]", item) for position, item in enumerate(value))
    elif isinstance(value, np.ndarray):
        yield ".shape", value.shape
        yield "", list(value.flat) if value.dtype == object else np.asarray(value)
        yield ".mask", getattr(value, "mask", None)
    elif is_users(sys.modules.get(type(value).__module__)):
        attributes = {**getattr(value, "__dict__", {}), **slots_of(value)}
        yield from ((f".{name}", item) for name, item in attributes.items())
    elif type(value).__module__.startswith("scipy.sparse") and hasattr(value, "tocsr"):
        rows = value.tocsr(copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        yield ".shape", rows.shape
        yield ".data", rows.data
        yield ".nonzero()", np.array(rows.nonzero(), np.intp)
    elif hasattr(type(value), "__array__"):
        yield "", np.asarray(value)


def difference(
    old: Mapping[str, Frozen],
    new: Mapping[str, Frozen],
    *,
    reorders: bool = False,
    assumes: bool = False,
    dropped: Collection[str] = (),
) -> Difference:
    """With `reorders`, an infinity may become NaN. The other settings are those of `Version`."""
    found = Difference()

    def compare(place: str, first: Frozen, second: Frozen | None) -> str:
        if second is None:
            return f"{place} is missing"
        a, b = first.content, second.content
        if first.kind != second.kind:
            return f"{place} is of type {second.kind}, not {first.kind}"
        if isinstance(a, dict) and isinstance(b, dict):
            if any(name not in a for name in b if name.startswith("[")):
                return f"{place} has more items"
            parts = (
                compare(_inner(place, name), a[name], b.get(name))
                for name in a
                if name not in dropped
            )
            return next(filter(None, parts), "")
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
            return compare_arrays(place, a, b)
        return "" if type(a) is type(b) and a == b else f"{place} differs"

    def compare_arrays(place: str, a: Any, b: Any) -> str:
        is_float = a.dtype.kind == b.dtype.kind and a.dtype.kind in "fc"
        if a.shape != b.shape:
            return f"{place} has another shape"
        if a.dtype != b.dtype and not (assumes and is_float):
            return f"{place} is {b.dtype}, not {a.dtype}"
        if a.dtype == b.dtype and same_bytes(a, b):
            return ""
        found.identical = False
        if not is_float:
            return "" if np.array_equal(a, b) else f"{place} differs"
        finite = np.isfinite(a)
        is_alike = reorders or np.array_equal(a[~finite], b[~finite], equal_nan=True)
        if not (is_alike and np.array_equal(finite, np.isfinite(b))):
            return f"{place} has NaN or infinity elsewhere"
        bound = tolerance([a.dtype.str, b.dtype.str])
        found.errors[place] = Error(_relative_error(a[finite], b[finite]), bound)
        return ""

    with np.errstate(all="ignore"):
        mismatches = (compare(place, value, new.get(place)) for place, value in old.items())
        found.mismatch = next(filter(None, mismatches), "")
    return found


def _inner(place: str, step: str) -> str:
    return f"{place[:-1]}{step}`" if place.endswith("`") else place + step


def _relative_error(old: Any, new: Any) -> float:
    wide = np.result_type(old, new, float)
    scale = max(np.abs(old).max(initial=0), np.abs(new).max(initial=0))
    return float(scale and np.abs(old.astype(wide) / scale - new.astype(wide) / scale).max())
