"""What a synthetic operand must hold for an op to run as it did. No real contents are known."""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

from ndprof.graph.flow import Node
from ndprof.model.calls import Argument, Array, Family, Items, arrays_in
from ndprof.ops.axes import op_axes
from ndprof.ops.forms import as_array, dtype_kind, kind, scalar_dtype
from ndprof.ops.selection import is_mask, select


class Pattern(enum.Enum):
    RANDOM = enum.auto()  # positive
    SIGNED = enum.auto()
    NEAR_ONE = enum.auto()  # survives being multiplied in place many times
    ASCENDING = enum.auto()
    MIDDLE = enum.auto()  # a threshold that half of the values exceed
    CLUSTERED = enum.auto()  # a mask with long runs
    SPARSE = enum.auto()  # a mask that is nearly all false, so that no loop ends early
    INVERTIBLE = enum.auto()  # symmetric and positive definite


class Contents(NamedTuple):
    #: What to try in turn, until the replay takes about as long as the recorded op.
    patterns: tuple[Pattern, ...] = (Pattern.RANDOM,)
    #: How many distinct values there are, from 0 up. For an index, the length of its axis.
    bound: int = 0
    #: The share of elements that are not zero, where that matters.
    density: float | None = None
    #: Whether a run leaves values on which the next would be quicker, as a sort in place does.
    is_consumed: bool = False


_SORTS = frozenset(
    {"argpartition", "argsort", "in1d", "intersect1d", "isin", "lexsort", "median", "partition"}
    | {"percentile", "quantile", "setdiff1d", "setxor1d", "sort", "union1d"}
)
#: The argument of each op that must ascend.
_ASCENDING = {"searchsorted": 0, "digitize": 1, "interp": 1, "histogram": 1}
_COMPARISONS = frozenset({"equal", "greater", "greater_equal", "less", "less_equal"})
_TAKES = frozenset({"take", "take_along_axis", "put", "put_along_axis", "delete"})
#: These list indices in ascending order.
LISTINGS = frozenset({"argwhere", "flatnonzero", "nonzero", "where"})
_END_EARLY = frozenset({"any", "argmax", "dot", "matmul"})
_ONE_INDEX = Array("<i8", 8, (1,), (8,))
_ANY_ORDER = (Pattern.RANDOM, Pattern.ASCENDING)


def contents_of(node: Node, path: tuple[int, ...]) -> Contents:
    """Return the contents for an argument, given by its position and then that inside a tuple."""
    name, position = node.name, path[0]
    first, argument = node.array(), node.call.arguments[position]
    made = next(arrays_in([node.call.result]), None)
    if first is not None and position == 1:
        if node.call.op.family is Family.INDEX or name.endswith(".at"):
            is_tuple = isinstance(argument, Items) and argument.type_name == "tuple"
            return _index(node, first, path[1] if is_tuple and path[1:] else 0)
        if name in _TAKES:
            axis = node.setting("axis", -1 if name == "take_along_axis" else None)
            return Contents(_ANY_ORDER, first.shape[axis] if type(axis) is int else first.size)
        if name.endswith(".reduceat"):
            return Contents((Pattern.ASCENDING,), min(first.shape, default=0))
    if first is not None and node.call.names[position : position + 1] == ("kth",):
        return Contents(bound=math.prod(first.shape[axis] for axis in op_axes(node.call) or ()))
    if name in _ASCENDING:
        table = node.array(_ASCENDING[name])
        patterns: tuple[Pattern, ...] = (
            (Pattern.ASCENDING,) if position == _ASCENDING[name] else _ANY_ORDER
        )
        return Contents(patterns, table.size if table else 0)
    if isinstance(argument, Array) and argument.size and made is not None and position == 0:
        if name == "bincount":
            return Contents(_ANY_ORDER, made.size)
        if node.meaning == "unique":
            return Contents(_ANY_ORDER, _distinct(node, argument, made))
        if name in LISTINGS and not node.call.arguments[1:]:
            return _mask(made.shape[0] / argument.size)
    if name in _SORTS and isinstance(argument, Array):
        bound = argument.size if kind(argument) in "iu" else 0
        return Contents(_ANY_ORDER, bound, is_consumed=node.call.destination is not None)
    if node.meaning.startswith("linalg.") and node.meaning != "linalg.norm" and position == 0:
        return Contents((Pattern.INVERTIBLE,))
    if node.meaning == "power" and position == 0:
        whole = isinstance(exponent := node.setting("x2"), int | float) and exponent % 1 == 0
        patterns = (Pattern.RANDOM, Pattern.SIGNED) if whole else (Pattern.RANDOM,)
        return Contents(patterns, is_consumed=node.call.destination is not None)
    if name in _COMPARISONS and not is_mask(argument):
        groups = max(min(node.count, 1000), 2) if name == "equal" else 10
        if not isinstance(argument, Array):
            return Contents((Pattern.MIDDLE,), groups)
        is_assigned = node.reader is not None and node.reader.name == "setitem"
        return Contents(_ANY_ORDER, groups, is_consumed=is_assigned)
    if is_mask(argument):
        return Contents((Pattern.RANDOM, Pattern.SPARSE)) if name in _END_EARLY else _mask(0.5)
    if node.call.destination is not None and node.call.op.family is Family.UFUNC:
        return Contents((Pattern.NEAR_ONE,))
    return Contents()


def key_parts(node: Node) -> Sequence[Argument]:
    """Return what stands between the commas of an index."""
    key = node.call.arguments[1]
    return key.items if isinstance(key, Items) and key.type_name == "tuple" else [key]


def is_integer(argument: Argument) -> bool:
    return dtype_kind(scalar_dtype(argument) or "") in "iu"


def _mask(density: float) -> Contents:
    return Contents((Pattern.RANDOM, Pattern.CLUSTERED), density=min(density, 1))


def _index(node: Node, array: Array, part: int) -> Contents:
    parts = list(map(_as_index, given := key_parts(node)))
    if is_mask(parts[part]):
        selected = node.result or node.array(2)
        is_known = selected is not None and selected.shape and array.size
        return _mask(selected.size / array.size if selected and is_known else 0.5)
    selection = select(array, Items("tuple", len(parts), tuple(parts)))
    if selection is None or not isinstance(parts[part], Array):
        return Contents()
    producer = node.array_producer(1 + sum(1 for _ in arrays_in(given[:part])))
    if isinstance(index := given[part], Array) and producer and producer.name == "arange":
        return Contents((Pattern.ASCENDING,), index.size)
    earlier = sum(len(index.shape) if is_mask(index) else 1 for index in arrays_in(parts[:part]))
    patterns = _ANY_ORDER[::-1] if producer and producer.name in LISTINGS else _ANY_ORDER
    return Contents(patterns, selection.view.shape[selection.picked[earlier]])


def _as_index(part: Argument) -> Argument:
    """Return an integer or a list as an index array, so that its axis counts as picked."""
    if isinstance(part, Items):
        return as_array(part) or _ONE_INDEX
    is_one = is_integer(part) or (isinstance(part, Array) and not part.shape)
    return _ONE_INDEX if is_one else part


def _distinct(node: Node, array: Array, uniques: Array) -> int:
    """Return how many values to draw from, so that about as many come out distinct."""
    if node.setting("axis") is None or not array.shape:
        return uniques.size if 2 * uniques.size < array.size else 100 * array.size
    width = array.size // array.shape[node.setting("axis")]
    return max(2, round((4 * uniques.size / width) ** (1 / width)))
