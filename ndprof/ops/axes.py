"""Which axes an op runs along."""

from ndprof.model.calls import Argument, Array, Call, Family, Items, Value
from ndprof.ops.table import facts_of

_UFUNC_METHODS_ALONG_AXES = (".reduce", ".accumulate", ".reduceat")


def op_axes(call: Call) -> tuple[int, ...] | None:
    """Return the ascending axes of its first argument that the op runs along.

    None if it is not that kind of op, or if the axes are invalid or were not recorded.
    """
    name = call.op.name.removeprefix("ma.")
    if call.op.family is Family.UFUNC_METHOD and name.endswith(_UFUNC_METHODS_ALONG_AXES):
        axes: tuple[int, ...] | None = (0,)
    elif default := facts_of(name).axes:
        axes = default.value
    else:
        return None
    if not call.arguments or not isinstance(array := call.arguments[0], Array):
        return None
    given = call.argument("axis") or call.argument("axes")
    if given == Value("NoneType"):
        axes = None
    elif given is not None and (axes := _integers(given)) is None:
        return None
    ndim = len(array.shape)
    if axes is None:
        lengths = call.argument("s")  # an n-d FFT covers as many trailing axes as it has lengths
        axes = tuple(range(-lengths.length if isinstance(lengths, Items) else -ndim, 0))
    if not all(-ndim <= axis < ndim for axis in axes):
        return None
    return tuple(sorted({axis % ndim for axis in axes}))


def _integers(argument: Argument) -> tuple[int, ...] | None:
    items = argument.items if isinstance(argument, Items) else (argument,)
    values = [item.value for item in items if isinstance(item, Value)]
    integers = tuple(value for value in values if isinstance(value, int))
    expected = argument.length if isinstance(argument, Items) else 1
    return integers if len(integers) == expected else None
