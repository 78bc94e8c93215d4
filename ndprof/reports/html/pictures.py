"""Miniatures of how an op's operands lie in memory, and of how it steps through them."""

from typing import NamedTuple

from ndprof.model.calls import Array, Call, Effect, Family, arrays_in
from ndprof.model.findings import PenaltyCause
from ndprof.ops.access import Access, access_of
from ndprof.ops.axes import op_axes
from ndprof.ops.layout import disagree_on_order, moving_axes
from ndprof.text.wording import byte_size, describe_array

_REDUCTIONS = frozenset(
    {"all", "amax", "amin", "any", "average", "max", "mean", "min", "norm", "prod", "ptp"}
    | {"reduce", "std", "sum", "var"}
)
_MOST_OPERANDS = 3
_MOST_ROWS, _MOST_COLUMNS = 4, 6
#: The strip of memory has this many slots, and a step of more than `_WIDEST_HOP` is not to scale.
_SLOTS, _WIDEST_HOP = 13, 4


class Picture(NamedTuple):
    """Two axes of an array as a grid of cells, and a strip of its memory."""

    label: str
    rows: int
    columns: int
    #: `(row, column, rows, columns)` of each block of cells that are neighbours in memory.
    runs: list[tuple[int, int, int, int]]
    #: Whether the op's path is known, and whether it runs down the grid and not across it.
    walked: bool
    downwards: bool
    #: The slots of the strip that it visits first.
    visits: range
    #: Its steps are too long for the strip.
    far: bool
    #: The path is what costs time.
    slow: bool
    step: str
    extent: str


def pictures_of(call: Call, cause: PenaltyCause) -> list[Picture]:
    """Return a picture of each operand of a finding, leaving out those that look alike."""
    if call.effect is Effect.ELEMENT:
        return [_one_element(array) for array in call.arrays[:1] if array.shape]
    access = access_of(call)
    operands = access.operands or call.arrays
    if disagree_on_order(access.in_step) and not disagree_on_order(operands):
        operands = access.in_step  # the result is the odd one out
    pictures = {}
    for position, array in enumerate(operands):
        if (moving := moving_axes(array)) and not array.is_buffer:
            axis = _followed_axis(access, array, position, cause)
            picture = _picture(array, moving[0] if axis is None else axis, axis is not None)
            if cause is PenaltyCause.SHORT_INNER_LOOP and picture.walked:
                picture = _with_restarts(picture)
            pictures[picture.label, picture.step] = picture
    return list(pictures.values())[:_MOST_OPERANDS]


def _followed_axis(access: Access, array: Array, position: int, cause: PenaltyCause) -> int | None:
    """Return the axis of the op's innermost loop, or None where it is not known."""
    if array.on_device:
        return None
    call, moving, ndim = access.call, moving_axes(array), len(array.shape)
    if cause is PenaltyCause.BLAS_FALLBACK and call.op.name in ("dot", "matmul") and position < 2:
        return max(ndim - 1 - position, 0)  # the axis that is summed over
    if _is_reduction(call):
        return moving[0]
    if access.along and access.along[0] == array:
        return next((axis for axis in moving if axis in access.along[1]), None)
    if array not in access.in_step:
        return None
    if op_axes(call) is not None:
        return moving[0] if len(moving) == 1 else None
    shared = _shared_axis(access)
    return ndim + shared if shared is not None and -shared <= ndim else None


def _is_reduction(call: Call) -> bool:
    """Whether a ufunc's `reduce` does the work, which follows memory whatever the axis."""
    return call.op.name.rpartition(".")[2].removeprefix("nan") in _REDUCTIONS


def _shared_axis(access: Access) -> int | None:
    """Return the innermost axis of a loop over several arrays, counted from the end.

    NumPy lays a new result out in the order of its loop, and copies in the order of the
    destination. A ufunc that is given its output and finds no agreement keeps to C order.
    """
    call = access.call
    written = next(arrays_in([call.result]), access.in_step[0])
    if call.op.family is Family.INDEX or not moving_axes(written):
        written = access.in_step[0]
    if not (axes := moving_axes(written)):
        return None
    given_output = call.op.family is Family.UFUNC and call.destination is not None
    in_c_order = given_output and disagree_on_order(access.in_step)
    return (max(axes) if in_c_order else axes[0]) - len(written.shape)


def _picture(array: Array, axis: int, walked: bool) -> Picture:
    other = next((each for each in moving_axes(array) if each != axis), None)
    down, across = (None, axis) if other is None else sorted((axis, other))
    rows = 1 if down is None else min(array.shape[down], _MOST_ROWS)
    columns = min(array.shape[across], _MOST_COLUMNS)
    if abs(array.strides[across]) == array.itemsize:
        runs = [(row, 0, 1, columns) for row in range(rows)]
    elif down is not None and abs(array.strides[down]) == array.itemsize:
        runs = [(0, column, rows, 1) for column in range(columns)]
    else:
        runs = [(row, column, 1, 1) for row in range(rows) for column in range(columns)]

    length = array.shape[axis]
    step = abs(array.strides[axis]) if length > 1 else 0
    hop = -(-step // max(array.itemsize, 1))
    words = "{} apart" if not walked else "jumps of {}" if hop > 1 else "steps of {}"
    return Picture(
        label=describe_array(array),
        rows=rows,
        columns=columns,
        runs=runs,
        walked=walked,
        downwards=axis == down,
        visits=range(0, _SLOTS, min(hop, _WIDEST_HOP))[:length] if hop else range(1),
        far=hop > _WIDEST_HOP,
        slow=hop > 1,
        step=words.format(byte_size(step)) if step else "broadcast",
        extent=f"{length:,} along axis {axis}",
    )


def _with_restarts(picture: Picture) -> Picture:
    if picture.slow or len(picture.visits) in (1, _SLOTS):
        return picture
    return picture._replace(slow=True, step=f"restarts every {len(picture.visits)}")


def _one_element(array: Array) -> Picture:
    picture = _picture(array, next(iter(moving_axes(array)), 0), walked=True)
    return picture._replace(visits=range(1), slow=True, step="one element", extent="in each call")
