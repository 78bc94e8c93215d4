"""Calls that convert an operand every time, or work on Python objects."""

from collections.abc import Sequence

from ndprof.model.calls import Argument, Array, Call, Effect, Family, Items, Value, arrays_in
from ndprof.ops.access import Access
from ndprof.ops.forms import as_array, dtype_kind, kind, scalar_dtype
from ndprof.ops.spellings import meaning
from ndprof.ops.table import OpClass, facts_of

#: Besides ufuncs, the ops that bring their operands to one dtype.
_PROMOTING = frozenset({"dot", "inner", "vdot", "where", "clip", "searchsorted", "einsum"})
_UNSET = (None, Value("NoneType"))


def has_hidden_cast(access: Access) -> bool:
    """Whether NumPy converts an operand: to another dtype, or from a list to an array."""
    call = access.call
    if call.effect is not Effect.COMPUTE:
        return False
    return bool(
        cast_operands(call)
        or is_half(access)
        or casts_value(call)
        or casts_index(call)
        or widens_to_sum(call)
        or (not facts_of(call.op.name).converts and any(map(is_data_list, call.arguments)))
    )


def _inputs(call: Call) -> Sequence[Argument]:
    if call.op.family is Family.UFUNC:
        return (
            call.arguments[: call.op.inputs] if call.op.target and call.op.name != "ldexp" else ()
        )
    if call.op.name not in _PROMOTING:
        return ()
    return call.arguments[1:3] if call.op.name in ("where", "einsum") else call.arguments[:2]


def loop_dtype(call: Call) -> str:
    """Return the dtype that the op computes in, which its result need not have."""
    arrays = list(arrays_in(_inputs(call)))
    dtypes = [array.dtype for array in arrays]
    if call.op.name == "searchsorted":
        dtypes += filter(None, map(scalar_dtype, call.arguments[1:2]))
    elif isinstance(call.result, Array) and call.destination is None:
        dtypes.append(call.result.dtype)
    if not arrays or any(dtype_kind(dtype) not in "biufc" for dtype in dtypes):
        return ""
    return max(dtypes, key=lambda d: ("biufc".index(d[1].replace("u", "i")), int(d[2:])))


def cast_operands(call: Call) -> list[Array]:
    loop = loop_dtype(call)
    inputs = arrays_in(_inputs(call)) if loop else ()
    return [array for array in inputs if array.dtype[1:] != loop[1:] and array.size > 1]


def is_half(access: Access) -> bool:
    call = access.call
    computes = call.op.family is Family.UFUNC or access.op_class is OpClass.ACCUMULATION
    return computes and any(array.dtype[1:] == "f2" for array in call.arrays)


def casts_value(call: Call) -> bool:
    """Whether `ufunc.at` is given values of another dtype than its array."""
    if not call.op.name.endswith(".at") or len(call.arguments) < 3:
        return False
    target, _, value = call.arguments[:3]
    dtype = value.dtype if isinstance(value, Array) else scalar_dtype(value)
    return isinstance(target, Array) and dtype not in (None, target.dtype)


def casts_index(call: Call) -> bool:
    indexes = call.op.family is Family.INDEX or call.op.name == "take"
    return indexes and any(map(is_narrow_index, arrays_in(call.arguments[1:2])))


def is_narrow_index(array: Array) -> bool:
    return kind(array) in "iu" and array.itemsize < 8 and array.size > 1


def widens_to_sum(call: Call) -> bool:
    if meaning(call.op.name) not in ("sum", "mean") or call.argument("dtype") not in _UNSET:
        return False
    array = call.arguments[0] if call.arguments else None
    return isinstance(array, Array) and kind(array) in "biu" and array.itemsize <= 2


def is_data_list(argument: Argument) -> bool:
    """Whether it is a list of numbers, or a tuple that has_hidden_cast one, as an index may."""
    if isinstance(argument, Items) and argument.type_name == "tuple":
        return any(map(is_data_list, argument.items))
    if not (isinstance(argument, Items) and argument.type_name == "list" and as_array(argument)):
        return False
    while isinstance(argument, Items):
        argument = argument.items[0]
    return isinstance(argument, Value) and argument.value is None


def has_objects(access: Access) -> bool:
    """Whether the op works on Python objects, one at a time."""
    call = access.call
    return call.effect is Effect.COMPUTE and any(kind(array) == "O" for array in call.arrays)
