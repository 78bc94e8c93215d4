"""Arrays that are copied or allocated although memory that is there would do."""

from collections.abc import Iterator

from ndprof.graph.buffers import Use
from ndprof.graph.flow import Node
from ndprof.model.calls import Array
from ndprof.model.findings import PenaltyCause
from ndprof.ops.forms import is_dense, remade
from ndprof.ops.layout import is_packed
from ndprof.penalties import copies, repetition, temporaries
from ndprof.replay.script import Script
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.hint import as_code, as_operands, hint, timed
from ndprof.rules.hints.names import capitalised
from ndprof.rules.rule import Rule, example
from ndprof.rules.saving import Saving, shares_of
from ndprof.text.wording import byte_size, counted

#: For each op that always copies: what to say of it, and what does not copy.
_COPIERS = {
    "astype": ("has that dtype already", "Give `astype` `copy=False`"),
    "array": ("is an array already", "Call `asarray` with the same arguments"),
    "flatten": ("is contiguous", "Call `ravel`"),
}
#: A smaller result comes from the allocator's cache, and stays in the processor's.
_LEAST_BYTES = 100_000
_APPEAL = 0.5


def _is_always_freed(costs: Costs, use: Use) -> bool:
    """Whether an operand's own memory is freed right after the op, whoever called the function."""
    frame, places = costs.context.site(use.node.index), costs.project.places
    if frame is None:
        return False
    stacks = places.stacks[frame.filename][
        frame.lineno, frame.colno, frame.end_lineno, frame.end_colno
    ]
    nodes = (costs.flow.node(row) for stack in stacks for row in places.rows.get(stack, ()))
    everywhere = (node for node in nodes if node.name == use.node.name)
    return all(
        sum(link.last_uses for link in node.feeds(use.position)) >= node.count
        and temporaries.owns_memory(node, use.position)
        for node in everywhere
    )


@hint(
    "copy-only-read",
    PenaltyCause.HIDDEN_COPY,
    "`astype`, `array` and `flatten` copy even when the array could be used as it is. The copy is "
    "needed only if one of the two is changed while the other is still in use.",
    example("return a.flatten().max()", a="array(500, 500)"),
)
def copy_only_read(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops_named(*_COPIERS):
        source, result = node.array(), node.result
        if not (source and result and copies.has_hidden_copy(node.access) and is_dense(source)):
            continue
        is_flat = node.name == "flatten" and is_packed(source, "C") and node.takes_only()
        if (is_flat or result.strides == source.strides) and _could_share(costs, node):
            state, cure = _COPIERS[node.name]
            advice = f"{costs.names.array(node)} {state}, so this copy is not needed. {cure}."
            caveat = (
                "The two then share memory. No op of this run wrote one while both were in use."
            )
            rows = shares_of([node], 0.98)
            yield Saving(rule, node, rows, capitalised(advice), caveat=caveat, appeal=_APPEAL)


def _could_share(costs: Costs, node: Node) -> bool:
    if _is_always_freed(costs, Use(node, 0)):
        return True
    source, copy = costs.buffers.of(Use(node, 0)), costs.buffers.of(node)
    # In a loop, a write that stands before the copy also comes after it.
    writes = (use.node for use in source.uses if use.is_write)
    is_snapshot = any(w.index > node.index or min(w.count, node.count) > 1 for w in writes)
    return bool(copy.uses) and not is_snapshot and not any(use.is_write for use in copy.uses)


@hint(
    "output-overlaps-input",
    PenaltyCause.HIDDEN_COPY,
    "An op writes into memory that it also reads, so NumPy copies the input first. Two arrays that"
    " swap roles after each step need no copy.",
    example("a[1:] += a[:-1]", a="array(200_000)"),
)
def output_overlaps_input(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in filter(copies.copies_overlap, costs.ops):
        script = Script(node)
        forms = {
            name: remade(form)
            for name, (form, _, overlaps) in script.operands.items()
            if overlaps and isinstance(form, Array) and is_packed(form, "C")
        }
        written = script.arrays()[node.call.destination or 0]
        if forms := {written: forms[written]} if written in forms else forms:
            advice = (
                f"{costs.names.array(node, node.call.destination or 0)} overlaps an input, so NumPy"
                " copies that first. Write into a second array, and swap the two after each step."
            )
            change = as_operands(script, forms, guess=0.4)
            yield timed(rule, node, capitalised(advice), change, appeal=_APPEAL)


@hint(
    "operand-could-hold-result",
    PenaltyCause.TEMPORARIES,
    "An op allocates a large result, and an operand of the same shape and dtype is freed right "
    "after it. Write the result over that operand, with `+=` or `out`.",
    example("total = a * 2\nfor _ in range(5):\n    total = total + a", a="array(200_000)"),
)
def operand_could_hold_result(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in (n for n in costs.ops if n.result and n.result.nbytes >= _LEAST_BYTES):
        for position in range(len(node.call.arrays)):
            if temporaries.could_reuse(node.call, position) and _is_always_freed(
                costs, Use(node, position)
            ):
                script = Script(node)
                advice = (
                    f"Each call allocates {byte_size(node.call.arrays[position].nbytes)}, and"
                    f" {costs.names.array(node, position)} is freed right after it. Compute in"
                    " place, so that it holds the result."
                )
                change = as_code(script, script.expression(node, out=script.arrays()[position]))
                caveat = "That needs it to be an array that no caller keeps, as in this run."
                yield timed(rule, node, advice, change, caveat=caveat, appeal=_APPEAL)
                break


@hint(
    "array-grown-in-loop",
    PenaltyCause.GROWING_ARRAY,
    "A loop gives `append`, `concatenate`, `delete` or the like its own earlier result, so every "
    "step copies all of it. Collect the pieces, and join them once.",
    example(
        "stream = np.empty(0)\nfor row in a:\n    stream = np.append(stream, row)\nreturn stream",
        a="array(100, 500)",
    ),
)
def array_grown_in_loop(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for nodes in repetition.growing_sites(costs.flow):
        site = max(nodes, key=lambda node: node.steady_ns)
        steps = sum(node.count for node in nodes)
        largest = max(node.result.nbytes for node in nodes if node.result)
        copied = max(sum(node.row.allocated_bytes for node in nodes), largest)
        cure = (
            "Collect the pieces in a list and join them once, or fill an array of the final size."
        )
        if site.name == "delete":
            cure = "Mark what is to go in a mask, and apply that once after the loop."
        advice = (
            f"Each of {counted(steps, 'call')} copies the whole array: {byte_size(copied)} in all,"
            f" for an array of {byte_size(largest)} or more. {cure}"
        )
        rows = shares_of(nodes, 1 - max(largest / max(copied, 1), 1 / steps, 0.01))
        yield Saving(rule, site, rows, advice, divisible=True, calls=steps, appeal=0.7)


@hint(
    "array-subclass",
    PenaltyCause.TEMPORARIES,
    "A subclass of `ndarray`, such as a masked array, does work of its own around each op, and that"
    " takes longer than the op. Plain arrays skip it.",
    example("return a / a", a="np.ma.masked_greater(array(200_000), 0.9)"),
)
def array_subclass(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in costs.ops:
        for position, array in enumerate(node.call.arrays):
            if array.subclass and node.parts and array.nbytes >= _LEAST_BYTES:
                work_ns = max(part.steady_ns for part in node.parts)
                subclass = array.subclass.rpartition(".")[2]
                advice = (
                    f"{costs.names.array(node, position)} is a `{subclass}`, whose own code makes"
                    f" {counted(len(node.parts), 'op')} for each of these. Compute on plain arrays,"
                    " and apply what the class adds once, at the end."
                )
                rows = shares_of([node], max(1 - work_ns / max(node.steady_ns, 1), 0))
                root = (rule, subclass)
                yield Saving(rule, node, rows, capitalised(advice), root=root, appeal=0.4)
                break
