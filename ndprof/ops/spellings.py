"""Other ways to write the same call, so that a rule is written for one of them only."""

from ndprof.model.calls import Argument, Array, Call, Value
from ndprof.ops.forms import kind
from ndprof.ops.table import facts_of

#: The ufunc that each reduction folds with.
FOLDS = {
    "sum": "add",
    "mean": "add",
    "prod": "multiply",
    "any": "logical_or",
    "all": "logical_and",
    "max": "maximum",
    "min": "minimum",
}
#: Settings that ask for nothing, in every op that has them.
_IDLE_SETTINGS = {
    "keepdims": False,
    "offset": 0,
    "return_counts": False,
    "return_index": False,
    "return_inverse": False,
    "sorted": True,
    "where": True,
}


def meaning(name: str) -> str:
    return facts_of(name).meaning


def is_idle(call: Call, name: str, argument: Argument) -> bool:
    """Whether the call would do the same without this setting."""
    if not isinstance(argument, Value):
        return False
    if name == "dtype" and argument.type_name != "NoneType":
        dtypes = {array.dtype for array in call.arrays}
        result = call.result  # a sum of integers would widen without it
        return isinstance(result, Array) and kind(result) in "fc" and dtypes == {result.dtype}
    is_default = name in _IDLE_SETTINGS and argument.value == _IDLE_SETTINGS[name]
    return is_default or argument.type_name == "NoneType"
