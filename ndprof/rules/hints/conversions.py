"""Operands that NumPy converts on every call, and that could be kept in a form that needs none."""

from collections.abc import Callable, Iterator

from ndprof.graph.buffers import Use
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Family, Items
from ndprof.model.findings import PenaltyCause
from ndprof.ops.forms import as_array, kind, remade
from ndprof.ops.table import OpClass, facts_of
from ndprof.penalties import dtypes, layouts
from ndprof.replay.script import Script
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.hint import as_code, as_forms, as_operands, hint, share_of_call, timed
from ndprof.rules.hints.names import capitalised
from ndprof.rules.rule import Rule, example
from ndprof.rules.saving import Saving
from ndprof.text.wording import dtype_name

#: These only move pointers about, or are how an object array is left behind.
_MOVING = (OpClass.COPY, OpClass.CREATION, OpClass.INDEXING)
#: A shorter list takes less time to convert than the call does.
_SHORTEST_LIST = 32
_APPEAL = 0.6


def kept_as(
    rule: Rule,
    costs: Costs,
    node: Node,
    chosen: Callable[[Array], bool],
    dtype: str,
    element_ns: float,
    advice: str,
    caveat: str = "",
) -> Iterator[Saving]:
    """Yield the saving from holding some operands in a dtype. `{}` in the advice names them."""
    arrays = {
        i: array for i, array in enumerate(node.call.arrays) if array.size > 1 and chosen(array)
    }
    if arrays:
        forms = {position: remade(array, dtype=dtype) for position, array in arrays.items()}
        guess = share_of_call(node, element_ns * sum(form.size for form in forms.values()))
        buffer = costs.buffers.of(Use(node, max(forms, key=lambda position: forms[position].size)))
        yield timed(
            rule,
            node,
            capitalised(advice.format(costs.names.arrays(node, forms))),
            as_forms(node, forms, guess),
            caveat=caveat,
            origins=tuple(buffer.makers[:1]),
            root=(rule, buffer),
            appeal=_APPEAL,
        )


@hint(
    "object-dtype",
    PenaltyCause.OBJECT_DTYPE,
    "Every element is a Python object, with a method call of its own. Numbers belong in a numeric"
    " dtype, and labels in integer codes.",
    example("return amounts * 1.2", amounts="array(50_000).astype(object)"),
)
def object_dtype(rule: Rule, costs: Costs) -> Iterator[Saving]:
    advice = (
        "Every element of {} is a Python object with a method call of its own. If they are numbers,"
        " store them in a numeric dtype; if they are labels, use integer codes."
    )
    for node in costs.ops_where(dtypes.has_objects):
        # A Python function would take objects whatever the array held.
        is_python = node.call.op.family is Family.UFUNC and not node.call.op.target
        if not is_python and node.access.op_class not in _MOVING:
            caveat = "The gain is that for floats."
            yield from kept_as(
                rule, costs, node, lambda a: kind(a) == "O", "<f8", 15, advice, caveat
            )


@hint(
    "misaligned-operand",
    PenaltyCause.MISALIGNED,
    "An operand is not aligned for its dtype, or is byte-swapped, so every op works through a copy"
    " of it. Convert it once, where it is loaded.",
    example("return [a @ v for v in b]", a="array(300, 300).astype('>f8')", b="array(9, 300)"),
)
def misaligned_operand(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops_where(layouts.is_misaligned):
        is_the_cure = node.name in ("array", "astype", "byteswap", "copy") and node.count == 1
        fault, cure = "misaligned", "Copy it once"
        if all(array.aligned for array in node.call.arrays):
            fault, cure = "byte-swapped", "Convert it to this machine's byte order once"
        advice = f"{{}} is {fault}, so every call goes through a copy. {cure}, where it is loaded."
        if not is_the_cure:
            yield from kept_as(rule, costs, node, layouts.is_awkward, "", 0.7, advice)


@hint(
    "float16-arithmetic",
    PenaltyCause.HIDDEN_CAST,
    "float16 has no arithmetic of its own: each element goes to float32 and back. Compute in"
    " float32, and use float16 for storage only.",
    example("return a * a", a="array(100_000).astype('f2')"),
)
def float16_arithmetic(rule: Rule, costs: Costs) -> Iterator[Saving]:
    advice = (
        "Each float16 element goes to float32 and back. Keep {} as float32 while you compute, and"
        " use float16 for storage only."
    )
    caveat = "The results are then float32, with less rounding."
    for node in (node for node in costs.ops if node.has(dtypes.is_half)):
        yield from kept_as(rule, costs, node, _is_half, "<f4", 2, advice, caveat)


def _is_half(array: Array) -> bool:
    return array.dtype[1:] == "f2"


@hint(
    "cast-on-every-call",
    PenaltyCause.HIDDEN_CAST,
    "An array that stays the same is cast to another dtype for each op that it takes part in. "
    "Convert it once, and use that copy.",
    example("return [a @ v for v in b]", a="array(300, 300).astype(int)", b="array(9, 300)"),
)
def cast_on_every_call(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops_where(dtypes.has_hidden_cast):
        call = node.call
        cast, dtype = dtypes.cast_operands(call), dtypes.loop_dtype(call)
        if dtypes.casts_index(call):
            cast, dtype = list(filter(dtypes.is_narrow_index, call.arrays[1:])), "<i8"
        lasting = [
            array
            for position, array in enumerate(call.arrays)
            if array in cast and kind(array) != "b" and position != call.destination
            if node.uses_of(position) >= 2
        ]
        advice = (
            f"Every call casts {{}} to {dtype_name(dtype)}. Make a {dtype_name(dtype)} copy once,"
            " and use it for this op."
        )
        yield from kept_as(rule, costs, node, lasting.__contains__, dtype, 0.4, advice)


@hint(
    "list-as-operand",
    PenaltyCause.HIDDEN_CAST,
    "A list is converted to an array one element at a time, for each op that it takes part in."
    " Convert it once.",
    example("return [row[keep] for row in a]", a="array(9, 5000)", keep="list(range(5000))"),
)
def list_as_operand(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops:
        arguments = node.call.arguments
        places = [i for i, argument in enumerate(arguments) if dtypes.is_data_list(argument)]
        if not places or (node.count == 1 and facts_of(node.name).converts):
            continue
        script = Script(node)
        lists = {
            name: array
            for name, (form, _, _) in script.operands.items()
            if isinstance(form, Items) and (array := as_array(form)) and array.size > _SHORTEST_LIST
        }
        if lists:
            advice = (
                f"NumPy converts the list in {costs.names.argument(node, places[0])} one element at"
                " a time, on every call. Keep it as an array, or convert it once."
            )
            guess = share_of_call(node, 25 * sum(array.size for array in lists.values()))
            root = (rule, tuple(lists.values()))  # a list is known only by its form
            yield timed(
                rule, node, advice, as_operands(script, lists, guess), root=root, appeal=0.7
            )


@hint(
    "scatter-needs-cast",
    PenaltyCause.HIDDEN_CAST,
    "`ufunc.at` leaves its fast loop when the values have another dtype than the array.",
    example("np.add.at(a, i, 1)", a="array(100)", i="indices(50_000, below=100)"),
)
def scatter_needs_cast(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops_where(lambda access: dtypes.casts_value(access.call)):
        script, target = Script(node), node.call.arrays[0]
        a, _, values = script.arguments()[:3]
        cast = script.expression(node, {2: f"np.asarray({values}).astype({a}.dtype)"})
        advice = (
            f"`{node.name}` leaves its fast loop, because {costs.names.argument(node, 2)} is not"
            f" {dtype_name(target.dtype)} as {costs.names.array(node)} is. Give both one dtype that"
            " holds all the values."
        )
        change = as_code(script, script.rewritten({node: cast}), guess=0.7)
        yield timed(rule, node, advice, change, appeal=_APPEAL)
