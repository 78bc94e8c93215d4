"""An op copies a whole array that it could have read in place."""

from collections.abc import Iterator, Mapping

from ndprof.analysis.causes.idioms.indexing import as_indexing
from ndprof.analysis.fixes import relayout
from ndprof.analysis.fixes.fix import Fix, guess_per_element, rewrite
from ndprof.analysis.fixes.origins import allocator_of
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Flow, Node
from ndprof.model.calls import Array, Effect, Items, Value
from ndprof.model.rows import Relation
from ndprof.ops.access import Access
from ndprof.ops.forms import aliases, dense, is_dense, kind, remade, span
from ndprof.ops.layout import is_packed, moving_axes
from ndprof.ops.spellings import FOLDS, meaning
from ndprof.text.wording import dtype_name

_SKIP_NANS = frozenset({"nansum", "nanmean", "nanstd", "nanvar", "nanargmax", "nanargmin"})
#: Without an axis, these work on a copy in C order.
_FLATTEN_FIRST = frozenset({"argmax", "argmin", "cumprod", "cumsum", "repeat", "tobytes"})
_ANY_ORDER = frozenset(
    {"all", "any", "bincount", "count_nonzero", "histogram", "max", "mean", "median", "min"}
    | {"percentile", "quantile", "sort", "std", "sum", "unique", "var", "linalg.norm"}
)
_ORDERLESS_SETTINGS = frozenset(
    {"axis", "bins", "ddof", "density", "dtype", "keepdims", "kind", "method", "minlength", "ord"}
    | {"q", "range", "return_counts"}
)
#: So many rows after a copy are searched for a write into its operand.
_FARTHEST_WRITE = 200


def holds(access: Access) -> bool:
    call = access.call
    if call.effect is not Effect.COMPUTE or not call.arguments:
        return False
    name, first = call.op.name, call.arguments[0]
    if isinstance(first, Items):
        return meaning(name) in FOLDS and bool(call.arrays)
    if not isinstance(first, Array):
        return False
    if name in ("astype", "array"):
        return isinstance(call.result, Array) and call.result.dtype == first.dtype
    if name in ("take", "searchsorted"):
        buffers = name == "take" and call.destination is not None and "mode" not in call.names
        return buffers or not (is_packed(first, "C") and first.aligned)
    if name in _FLATTEN_FIRST:
        is_flat = call.argument("axis") in (None, Value("NoneType")) and "order" not in call.names
        return is_flat and len(first.shape) > 1 and not is_packed(first, "C")
    return name in ("flatten", "ravel", "reshape") or name in _SKIP_NANS


def affected(flow: Flow) -> Mapping[int, int]:
    """Return the ops that copy an input because their output overlaps it."""
    sharing = [call.destination is not None and aliases(call) for call in flow.data.calls]
    nodes = map(flow.node, flow.context.rows_with(sharing))
    return {node.index: node.count for node in nodes if _copies_overlap(node)}


def _copies_overlap(node: Node) -> bool:
    copied = (0 < array.nbytes <= node.allocated for array in aliases(node.call))
    return node.call.destination is not None and any(copied)


def fixes(node: Node) -> Iterator[Fix]:
    if _copies_overlap(node):
        yield from _apart(node)
    if node.name == "copy" and not node.call.op.target.endswith("__"):  # not by `copy.deepcopy`
        yield from _without_copy(node, "{0}", "Nothing changes this copy while it lives.")
    if node.name == "tensordot" and node.has(holds):
        yield from _tensordot(node)
    if not holds(node.access):
        if node.has(_reshapes):
            yield from relayout.every_order(
                node, "The op copies an operand in order to reshape it."
            )
        return
    script = Script(node)
    match node.name:
        case "astype":
            why = "`astype` copies even when the dtype is already right."
            yield from _without_copy(node, script.expression(node, {0: "{0}"}, copy="False"), why)
        case "array":
            yield from _without_copy(node, "np.asarray({0})", "`np.array` copies an array.")
        case "flatten" | "ravel" | "reshape":
            yield from _flattening(node, script)
        case name if name in _FLATTEN_FIRST:
            why = f"`{name}` first copies the array into C order."
            yield from _in_flat_order(
                node, why, guess_per_element(node, node.call.arrays[0].size, 2)
            )
        case "take" | "searchsorted":
            yield from _lookup(node, script)
        case name if name in _SKIP_NANS and name[3:6] != "arg":
            plain = script.expression(node).replace("np.nan", "np.", 1)
            code = f"r = {plain}\nr if not np.isnan(r).any() else {script.expression(node)}"
            why = f"`{name}` copies its input to mask the NaNs, even if there are none."
            yield rewrite(
                script, code, why, caveat="That gains only on data without NaNs.", appeal=0.7
            )
        case name if node.meaning in FOLDS and node.takes_only("axis"):
            if node.setting("axis", 0 if name.endswith(".reduce") else None) == 0:
                yield from _folding(node, script)


def _folding(node: Node, script: Script) -> Iterator[Fix]:
    pieces = node.call.arguments[0]
    is_flat = isinstance(pieces, Items) and all(isinstance(each, Array) for each in pieces.items)
    if not is_flat or node.result is None or kind(node.result) not in "biufc":
        return
    if node.name == "mean" and node.result.dtype[1:] == "f2":
        return  # `mean` adds in float32, and a sum in float16 soon overflows
    arrays, fold = script.arguments()[0], f"np.{FOLDS[node.meaning]}"
    dtype = dtype_name(node.result.dtype)
    code = f"t = {arrays}[0].astype({dtype!r})\nfor x in {arrays}[1:]: {fold}(t, x, out=t)\nt"
    if node.name == "mean":
        code += f" / len({arrays})"
    elif len(node.call.arrays) == 2 and node.call.arrays[0].dtype == node.result.dtype:
        code = f"{fold}({', '.join(script.arrays())})"
    yield rewrite(script, code, "The list is first copied into one array.", guess=0.4)


def _reshapes(access: Access) -> bool:
    return access.call.op.name in ("ravel", "reshape") and holds(access)


def _without_copy(node: Node, template: str, why: str) -> Iterator[Fix]:
    """Yield the fix that hands the op's readers the operand itself."""
    source, reader = node.array(), node.reader
    if source is None or node.result is None or not node.readers or not node.is_only_read():
        return
    if _is_snapshot(node, source):
        return
    if node.name == "array" and source.shape != node.result.shape:
        return  # `ndmin` has added axes
    if moving_axes(source) != moving_axes(node.result) and node.name != "flatten":
        return  # the copy is there to change the order
    if node.name == "copy" and not (reader and is_dense(source) and _is_idle(node, reader)):
        return  # a copy that is asked for is usually a snapshot
    if not is_dense(source) and reader is None:
        return  # its readers may well gain from the copy
    script = Script(node) if is_dense(source) or reader is None else Script(node, reader)
    cure = template.format(script.arguments()[0])
    yield Fix(
        script,
        f"{why} The result is only read, so write `{cure}`.",
        script.rewritten({node: cure}),
        guess=0.95 if is_dense(source) else 0,
        allocates=len(script.nodes) > 1,
        caveat="The result then shares its memory with the operand, which must not change.",
    )


def _is_snapshot(node: Node, source: Array) -> bool:
    """Whether an op seems to write into the operand before the copy has been read."""
    writer = node.maker()
    is_updated = writer and writer.call.destination is not None and writer.count > 1
    if is_updated and not (node.reader and node.is_freed_after(node.reader)):
        return True  # the loop's next pass writes into it
    maker = allocator_of(node, 0, through_views=True)
    end = min(node.readers[-1].index, node.index + _FARTHEST_WRITE)
    for writer in map(node.flow.node, range(node.index + 1, end + 1)):
        position = writer.call.destination
        if position is None or writer.row.internal or not writer.is_described:
            continue
        written = writer.call.arrays[position]
        is_alike = (written.dtype, written.owner_nbytes) == (source.dtype, source.owner_nbytes)
        if is_alike and allocator_of(writer, position, through_views=True) is maker:
            return True
    return False


def _is_idle(node: Node, reader: Node) -> bool:
    """Whether the copy is read by the very next op, and then dropped."""
    follows = node.flow.context.links_from(node.index, Relation.FOLLOWS)
    is_next = all(link.target == reader.index for link in follows)
    return is_next and reader.call.destination is None and node.is_freed_after(reader)


def _flattening(node: Node, script: Script) -> Iterator[Fix]:
    array = node.call.arrays[0]
    a = script.arguments()[0]
    if is_packed(array, "C") and node.name == "flatten" and node.takes_only():
        yield from _without_copy(node, "{0}.ravel()", "`flatten` always copies.")
        return
    why = f"`{node.name}` has to copy, since the elements are not stored in that order."
    is_flat = node.result is not None and len(node.result.shape) == 1
    if is_flat and node.readers and all(_ignores_order(node, each) for each in node.readers):
        code, guess = f'{a}.ravel(order="K")', 0.9 * is_dense(array)
        why_not = f"{why} What reads the result does not depend on its order."
        yield rewrite(script, code, why_not, used="np.sort(r)", guess=guess)
    yield from _in_flat_order(node, why, guess=0.8)


def _ignores_order(node: Node, reader: Node) -> bool:
    """Weights and indices go by position, and a sort in place would reach the operand itself."""
    is_plain = reader.takes_only(*_ORDERLESS_SETTINGS) and reader.call.destination is None
    return reader.meaning in _ANY_ORDER and is_plain and node.positions_in(reader) == [0]


def _in_flat_order(node: Node, why: str, guess: float) -> Iterator[Fix]:
    """Yield the fixes that store an operand in the order in which the op flattens it."""
    array = node.call.arrays[0]
    axes = range(len(array.shape))
    order = axes[::-1] if node.setting("order") == "F" else axes
    yield from relayout.reordered(node, order, why, guess)
    yield from relayout.packed(node, why, guess)
    if span(array) < array.nbytes and node.uses_of(0) > 1:
        script = Script(node)
        a = script.arguments()[0]
        advice = (
            f"`{a}` repeats its memory, so `{node.name}` writes it out each time. Copy it once."
        )
        whole = {a: dense(array.shape, array.dtype, array.itemsize, order)}
        yield Fix(script, advice, remade=whole, guess=guess * (1 - 1 / node.count))


def _lookup(node: Node, script: Script) -> Iterator[Fix]:
    array = node.call.arrays[0]
    a = script.arguments()[0]
    if is_packed(array, "C"):
        if node.call.destination is not None:
            why = "With `out`, `take` fills a buffer first so that it can raise on a bad index."
            code = script.expression(node, mode='"wrap"')
            yield rewrite(script, code, why, caveat="An index out of range then raises no error.")
        return
    why = f"`{node.name}` copies the whole of `{a}` on every call, as it is not C-contiguous."
    guess = guess_per_element(node, array.size, 1)
    axis = node.setting("axis", 0 if len(array.shape) == 1 else None)
    if node.name == "take" and type(axis) is int and (code := as_indexing(node, axis)):
        yield rewrite(script, code, why, guess=guess)
    yield from _in_flat_order(node, why, guess)


def _tensordot(node: Node) -> Iterator[Fix]:
    axes = node.setting("axes")
    if not (isinstance(axes, tuple) and all(isinstance(side, tuple) and side for side in axes)):
        return
    script = Script(node)
    why = "The axes are listed out of memory order, so `tensordot` copies to reshape."
    for side in (0, 1):
        left, right = zip(*sorted(zip(*axes, strict=True), key=lambda p: p[side]), strict=True)
        if (left, right) != axes:
            yield rewrite(script, script.expression(node, axes=repr((left, right))), why)


def _apart(node: Node) -> Iterator[Fix]:
    script = Script(node)
    forms = {
        name: remade(form)
        for name, (form, _, overlaps) in script.operands.items()
        if overlaps and isinstance(form, Array) and is_packed(form, "C")
    }
    written = script.arrays()[node.call.destination or 0]
    forms = {written: forms[written]} if written in forms else forms
    if forms:
        advice = (
            "The output overlaps an input, so NumPy copies that input first. Write into a second"
            " array, and swap the two after each step."
        )
        yield Fix(script, advice, remade=forms, guess=0.4)
