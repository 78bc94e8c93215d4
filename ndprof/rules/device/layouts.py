"""pyopencl pairs elements by their place in memory, so mixed layouts give wrong values."""

from collections.abc import Iterator

from ndprof.graph.device_graph import DeviceGraph, calls_of, in_loops
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Family
from ndprof.model.findings import Finding, PenaltyCause
from ndprof.ops.layout import moving_axes, order
from ndprof.rules.rule import Example, Rule

MIXED_LAYOUTS = Rule(
    name="device-mixed-layouts",
    cause=PenaltyCause.MIXED_ORDER,
    explanation="pyopencl ignores strides and pairs elements by their place in memory, so arrays of"
    " different orders give wrong values, with no error. Upload them all in C order.",
    example=Example("return x + x.T"),
)


def wrong_results(graph: DeviceGraph) -> Iterator[Finding]:
    context = graph.flow.context
    wrong = filter(_is_wrong, map(graph.flow.node, graph.commands.ops))
    for nodes in in_loops(wrong, 1):
        node = nodes[0]
        yield Finding(
            MIXED_LAYOUTS.cause,
            context.stack(node.index),
            lost_seconds=0.0,
            speedup=1.0,
            measured=False,
            advice=_advice(node),
            call=node.call,
            calls=calls_of(nodes),
            row_losses=tuple((each.index, 0.0) for each in nodes),
            wrong_result=True,
            rule=MIXED_LAYOUTS.name,
        )


def _is_wrong(node: Node) -> bool:
    """A kernel that the program wrote may index as it likes, so it is never blamed."""
    if node.call.result is None or node.call.op.family is Family.OPENCL:
        return False
    if node.name == "take":  # NumPy counts its indices in C order
        return any(order(array) not in ("", "C") for array in node.call.arrays)
    return _disagree(list(node.access.in_step))


def _disagree(arrays: list[Array]) -> bool:
    shaped = [array for array in arrays if len(array.shape) > 1 and array.size]
    return any(
        one.shape == other.shape and moving_axes(one) != moving_axes(other)
        for one in shaped
        for other in shaped
    )


def _advice(node: Node) -> str:
    operands = list(node.call.arrays)
    if node.name == "take":
        return (
            "pyopencl counts these indices through memory and NumPy in C order, so they pick other"
            " elements than on the host. Upload `np.ascontiguousarray(x)`."
        )
    if not all(array.on_device for array in operands if array.shape):
        return (
            "pyopencl copies the bytes as they lie, so the host array gets its elements in the"
            " wrong places. Give it the order of the device array, or let `.get()` make it."
        )
    if _disagree(operands):
        return (
            "pyopencl ignores strides here and pairs elements by their place in memory, so it"
            " combines the wrong ones. Give all operands one order: upload"
            " `np.ascontiguousarray(x)`, and transpose on the host or with a kernel, not with `.T`."
        )
    layout = next(filter(None, map(order, operands)), "F")
    return (
        f"The result has another dtype, so pyopencl gives it C order and fills it in the {layout}"
        " order of the operand: its elements are in the wrong places. Upload"
        " `np.ascontiguousarray(x)`, or apply the op to `x.T` and transpose the result."
    )
