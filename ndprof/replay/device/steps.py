"""Device ops as steps that can be run again on synthetic arrays, by pyopencl and by NumPy.

Only pyopencl's own arithmetic, functions and reductions qualify: never a kernel of the program.
"""

from typing import NamedTuple

from ndprof.graph.device_commands import typed_arrays
from ndprof.graph.flow import Node
from ndprof.model.calls import Array
from ndprof.replay.device.fused import FORMULAS

UPLOAD, DOWNLOAD, ALLOCATE = "to_device", "get", "zeros"

REDUCTIONS = ("sum", "max", "min", "dot")
_OTHERS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal", *REDUCTIONS)


class Step(NamedTuple):
    name: str
    dtype: str
    #: For each input, whether it is an array and not a scalar.
    arrays: tuple[bool, ...] = (True,)


def step_of(node: Node) -> Step | None:
    """Return the step that does as an op did, if there is one."""
    arrays = [array for array in typed_arrays(node.call) if array.shape]
    known = node.name in FORMULAS or node.name in _OTHERS
    if not (known and arrays and arrays[0].dtype[1] in "fiu"):
        return None
    inputs = node.call.arguments[: node.call.op.inputs or 1 + (node.name == "dot")]
    kinds = tuple(isinstance(each, Array) and each.shape != () for each in inputs)
    return Step(node.name, arrays[0].dtype, kinds) if any(kinds) else None
