"""How every report and every piece of advice words figures, operands and causes."""

from ndprof.model.calls import Argument, Array, Call, Effect, Family, Items, Slice, Value
from ndprof.model.findings import PenaltyCause
from ndprof.model.rows import Detail
from ndprof.ops.layout import Walk, order, walk
from ndprof.ops.selection import select

CAUSE_TITLES = {
    PenaltyCause.STRIDED: "strided access",
    PenaltyCause.NON_CONTIGUOUS: "non-contiguous access",
    PenaltyCause.MIXED_ORDER: "mixed C/F order",
    PenaltyCause.AXIS_STRIDED: "strided axis",
    PenaltyCause.AXIS_NON_CONTIGUOUS: "non-contiguous axis",
    PenaltyCause.SCALAR_ACCESS: "scalar access",
    PenaltyCause.BLAS_COPY: "copy before BLAS",
    PenaltyCause.BLAS_FALLBACK: "product misses BLAS",
    PenaltyCause.MISALIGNED: "misaligned or byte-swapped",
}
_KINDS = {"f": "float", "i": "int", "u": "uint", "c": "complex"}
_TIME_KINDS = {"M": "datetime64", "m": "timedelta64"}
_OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "floor_divide": "//",
    "remainder": "%",
    "power": "**",
    "matmul": "@",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
#: Settings worth showing whether they were passed by position or by keyword.
_SHOWN_SETTINGS = frozenset({"axis", "axes", "order", "dtype"})
_SHOWN_ITEMS = 4


def cause_title(cause: PenaltyCause) -> str:
    return CAUSE_TITLES.get(cause) or cause.value.replace("_", " ")


def duration(ns: float, sampled: bool = False) -> str:
    """Return `412 ms`, to three digits, with a `~` in front of an estimate."""
    return ("~" if sampled else "") + _scaled(ns, ("ns", "us", "ms", "s"))


def byte_size(count: float) -> str:
    """Return `33.6 MB`, in powers of 1000."""
    return _scaled(count, ("B", "kB", "MB", "GB", "TB"))


def _scaled(amount: float, units: tuple[str, ...]) -> str:
    step = 0
    while abs(amount) >= 999.5 and step < len(units) - 1:
        amount, step = amount / 1000, step + 1
    decimals = 0 if step == 0 or abs(amount) >= 99.95 else 1 if abs(amount) >= 9.995 else 2
    return f"{amount:,.{decimals}f} {units[step]}"


def percent(part: float, whole: float) -> str:
    """Return a rounded share that never shows something as nothing."""
    share = 100 * part / whole if whole else 0
    if 0 < share < 0.05:
        return "<0.1%"
    return f"{share:.1f}%" if 0 < share < 9.95 or 99.5 <= share < 99.95 else f"{share:.0f}%"


def counted(count: int, noun: str, plural: str = "") -> str:
    """Return `1 call` or `2,000 calls`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def dtype_name(dtype: str) -> str:
    """Return `float64` for `<f8`. A big-endian dtype keeps its `>`."""
    kind, size = dtype[1:2], dtype[2:]
    if kind in _KINDS and size.isdecimal() and len(size) <= 2:
        name = f"{_KINDS[kind]}{int(size) * 8}"
    elif kind in _TIME_KINDS and size.startswith("8"):
        name = _TIME_KINDS[kind] + size[1:]
    else:
        return {"|b1": "bool", "|O": "object"}.get(dtype, dtype.lstrip("<|"))
    return f">{name}" if dtype.startswith(">") else name


def describe_array(array: Array) -> str:
    """Return `float64[2048,2048] F`, followed by whatever else is unusual about the layout."""
    if array.is_buffer:
        return f"buffer of {byte_size(array.nbytes)}"
    words = [f"{dtype_name(array.dtype)}[{','.join(map(str, array.shape))}]", order(array)]
    if (how := walk(array)) is not Walk.CONTIGUOUS:
        words.append(how.value)
    if not array.aligned:
        words.append("misaligned")
    if array.on_device:
        words.append("on device")
    return " ".join(filter(None, words))


def describe_argument(argument: Argument) -> str:
    match argument:
        case Array():
            return describe_array(argument)
        case Slice(step=step):
            return ":" if step == 1 else f"::{step}"
        case Items(type_name, length, items):
            if length > min(len(items), _SHOWN_ITEMS):
                first = f" {describe_argument(items[0])}" if items else ""
                return f"{type_name} of {length:,}{first}"
            inside = ", ".join(map(describe_argument, items))
            return (
                f"[{inside}]" if type_name == "list" else f"({inside}{',' if length == 1 else ''})"
            )
        case Value(type_name, None):
            plain = type_name.removeprefix("numpy.")
            return {"NoneType": "None", "ellipsis": "..."}.get(type_name, plain)
        case Value("dtype", value):
            return dtype_name(str(value))
    return repr(argument.value) if argument.type_name == "str" else str(argument.value)


def describe_operands(call: Call, detail: Detail = Detail.EXACT) -> str:
    """Return `float64[8,8] C + float64[8,8] F`, or `float64[8,8] C, axis=0`."""
    if detail is Detail.DROPPED:
        return "operands not kept"
    if detail is Detail.BUCKETED and call.arguments:
        return f"e.g. {describe_operands(call)}"
    if call.op.family is Family.INDEX and len(call.arguments) > 1:
        return _describe_indexing(call)
    first_keyword = len(call.arguments) - call.keywords
    words = []
    for position, argument in enumerate(call.arguments):
        name = call.names[position] if position < len(call.names) else ""
        by_keyword = bool(name) and position >= first_keyword
        is_input = position < call.op.inputs
        if (
            isinstance(argument, Value)
            and not is_input
            and _says_nothing(argument, name, by_keyword)
        ):
            continue
        if isinstance(argument, Array) and name == "out" and argument.same_as is not None:
            words.append("in place")
        elif name in _SHOWN_SETTINGS or name == "out" or by_keyword:
            words.append(f"{name}={describe_argument(argument)}")
        else:
            words.append(describe_argument(argument))
    if call.op.name in _OPERATORS and len(words) >= 2:
        words[:2] = [f"{words[0]} {_OPERATORS[call.op.name]} {words[1]}"]
    return ", ".join(words)


def _says_nothing(argument: Value, name: str, by_keyword: bool) -> bool:
    """Whether it is a flag, a default, or a setting whose value was not kept."""
    if by_keyword or name in _SHOWN_SETTINGS:
        return argument.value is None
    if name in ("self", "cls") or argument.type_name in ("NoneType", "bool"):
        return True
    return argument.type_name == "str" and argument.value is None


def describe_call(call: Call, detail: Detail = Detail.EXACT) -> str:
    """Return `add: float64[8,8] C + float64[8,8] F`."""
    operands = describe_operands(call, detail)
    return f"{call.op.name}: {operands}" if operands else call.op.name


def _describe_indexing(call: Call) -> str:
    array, key, *values = call.arguments
    assigned = "".join(f" = {describe_argument(value)}" for value in values)
    if call.effect is Effect.ELEMENT:
        return f"an element of {describe_argument(array)}"
    selection = select(array, key) if isinstance(array, Array) and values else None
    if selection and not selection.picked:
        return describe_array(selection.view) + assigned
    return f"{describe_argument(array)} at {describe_argument(key)}{assigned}"
