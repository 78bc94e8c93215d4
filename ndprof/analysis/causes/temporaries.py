"""An op allocates a result where an array that is about to be freed could have held it."""

from collections.abc import Iterator, Mapping, Sequence

from ndprof.analysis.causes.idioms import fused
from ndprof.analysis.fixes import relayout
from ndprof.analysis.fixes.fix import Fix, guess_per_element, rewrite
from ndprof.analysis.fixes.origins import allocator_of
from ndprof.analysis.fixes.script import Script
from ndprof.graph.flow import Flow, Node
from ndprof.model.calls import Array, Call, Family
from ndprof.model.rows import Relation
from ndprof.ops.axes import op_axes
from ndprof.ops.layout import is_packed
from ndprof.ops.spellings import meaning
from ndprof.text.wording import byte_size, counted

#: A smaller array comes from the allocator's cache, and stays in the processor's.
_LEAST_BYTES = 100_000
_BLOCK_ELEMENTS = 16_384
#: What joins the blocks of each reduction over a whole array. The built-in `max` can lose a NaN.
_TOTALS = {name: f"np.{name}" for name in ("sum", "max", "min", "any", "all")}
_TOTALS["count_nonzero"] = "np.sum"
#: Elementwise functions that take `out` as a ufunc does.
_UFUNC_WRAPPERS = frozenset({"around", "clip", "round"})
_REDUCTIONS = frozenset({*_TOTALS, "mean", "argmax", "argmin"})


def affected(flow: Flow) -> Mapping[int, int]:
    """Return the ops that an operand of their result's form did not outlive, or that could fuse."""
    data = flow.data
    calls: dict[int, int] = {}
    for link in flow.context.links[Relation.FEEDS]:
        if link.last_uses and not data.rows[link.target].internal:
            call = flow.context.call(link.target)
            is_total = meaning(call.op.name) in ("sum", "mean")
            is_sum = is_total and fused.product_summed(flow.node(link.target))
            is_reusable = _could_reuse(call, link.operand)
            if is_sum or (is_reusable and _owns_memory(flow.node(link.target), link.operand)):
                calls[link.target] = max(calls.get(link.target, 0), link.last_uses)
    return calls


def _could_reuse(call: Call, position: int) -> bool:
    op, result = call.op, call.result
    is_ufunc = op.family is Family.UFUNC and not op.core_signature
    if not (is_ufunc or op.name in _UFUNC_WRAPPERS) or call.destination is not None:
        return False
    operand = next(iter(call.arrays[position:]), None)
    return (
        isinstance(result, Array)
        and operand is not None
        and (operand.dtype, operand.shape) == (result.dtype, result.shape)
        and operand.owner_nbytes <= operand.nbytes
    )


def fixes(node: Node) -> Iterator[Fix]:
    yield from fused.norms(node)
    yield from fused.sums_of_products(node)
    yield from fused.weighted_averages(node)
    yield from fused.casts_for_one_op(node)
    yield from fused.masked_updates(node)
    yield from fused.rolled_stencils(node)
    yield from fused.repeats_for_broadcasting(node)
    if node.result is None or node.result.nbytes < _LEAST_BYTES:
        return
    if node.name in _UFUNC_WRAPPERS and _dying(node) is not None:
        yield from _in_place(node, node.result)
    if not node.is_elementwise:
        return
    if node.call.destination is None:
        yield from _in_place(node, node.result)
    last = node
    while last.reader and last.reader.is_elementwise and last.is_freed_after(last.reader):
        last = last.reader
    chain = fused.elementwise_tree(last)
    if node is not max(chain, key=lambda step: step.steady_ns):
        return
    yield from _chain_in_place(chain)
    yield from _in_blocks(chain)
    if last.reader and last.reader.meaning in _REDUCTIONS and last.is_freed_after(last.reader):
        yield from _in_blocks([*chain, last.reader])


def _dying(node: Node) -> int | None:
    """Return the position of an array operand that is freed right after most calls."""
    for position in range(len(node.call.arrays)):
        freed = sum(link.last_uses for link in node.feeds(position))
        is_reusable = _could_reuse(node.call, position) and _owns_memory(node, position)
        if 2 * freed >= node.count and is_reusable:
            return position
    return None


def _owns_memory(node: Node, position: int) -> bool:
    """A view such as `a.T` is freed too, while the program goes on using its memory."""
    maker = allocator_of(node, position, through_views=False)
    return maker is not None and 2 * maker.allocated >= node.call.arrays[position].nbytes


def _is_read_a_pass_later(node: Node) -> bool:
    """An op further down that lacks the result on some pass, as the first, reads an earlier one."""
    return any(
        link.source == node.index and link.count < reader.count
        for reader in node.readers
        if reader.index > node.index
        for position in range(len(reader.call.arrays))
        for link in reader.feeds(position)
    )


def _in_place(node: Node, result: Array) -> Iterator[Fix]:
    script = Script(node)
    why = f"Each call allocates {byte_size(result.nbytes)} and pays for touching it first."
    guess = guess_per_element(node, result.nbytes * (result.nbytes > 32_000_000), 0.1)
    if (position := _dying(node)) is not None:
        name = script.arrays()[position]
        why = f"{why} `{name}` is not used afterwards, so it can hold the result."
        yield rewrite(script, script.expression(node, out=name), why, guess=guess, allocates=False)
    elif node.count > 2 and node.row.held_bytes <= 2 * result.nbytes and is_packed(result, "C"):
        if _is_read_a_pass_later(node):
            return
        inputs = ", ".join(script.arguments()[: node.call.op.inputs])
        buffer = f"kept(np.broadcast({inputs}).shape, {result.dtype!r})"
        advice = f"{why} Make `out` once, before the loop: `{script.expression(node, out='out')}`."
        caveat = "Each call then overwrites the result of the one before."
        code = script.expression(node, out=buffer)
        yield Fix(script, advice, code, caveat=caveat, appeal=0.6, allocates=False)


def _chain_in_place(chain: Sequence[Node]) -> Iterator[Fix]:
    dying = {step: position for step in chain if (position := _dying(step)) is not None}
    if len(dying) < 2:
        return
    script = Script(*chain)
    steps = {s: script.expression(s, out=script.arrays(s)[i]) for s, i in dying.items()}
    advice = (
        f"{len(dying)} ops here allocate a new array although an operand is not used afterwards."
        f" Give each its operand as `out`, as in `{steps[max(steps, key=lambda s: s.steady_ns)]}`."
    )
    yield Fix(script, advice, script.rewritten(steps), appeal=0.9)


def _in_blocks(chain: Sequence[Node]) -> Iterator[Fix]:
    """Yield the fix that evaluates an expression on a few rows at a time."""
    last = chain[-1]
    whole = last.result if last.is_elementwise else last.array()
    if len(chain) < 2 or whole is None or whole.nbytes < 4 * relayout.CACHE_BYTES:
        return
    axes = () if last.is_elementwise else op_axes(last.call)
    is_total = last.meaning in _TOTALS and last.result is None and last.takes_only()
    keeps_rows = last.result is not None and axes is not None and 0 not in axes
    if not is_packed(whole, "C") or not (is_total or keeps_rows):
        return
    script = Script(*chain)
    if any(
        s.call.destination is not None and script.arguments(s)[-1] in script.uses for s in chain
    ):
        return
    tall = [
        name
        for name, (form, _, _) in script.operands.items()
        if isinstance(form, Array) and form.shape[:1] == whole.shape[:1]
        if len(form.shape) == len(whole.shape)
    ]
    if not tall:
        return
    rows = max(1, _BLOCK_ELEMENTS * whole.shape[0] // whole.size)
    block = script.formula(last, {name: f"{name}[s]" for name in tall})
    loop = f"for s in (slice(i, i + {rows}) for i in range(0, len({tall[0]}), {rows}))"
    if last.result is None:
        total = _TOTALS[last.meaning]
        code, join = f"{total}([{block} {loop}])", f"take `{total}` over"
    elif axes:
        code, join = f"np.concatenate([{block} {loop}])", "join"
    else:
        shape = f"np.broadcast({', '.join(script.uses)}).shape"
        code = f"out = np.empty({shape}, {last.result.dtype!r})\n{loop}: out[s] = {block}\nout"
        join = "assign to `out[s]`"
    advice = (
        "Every op here writes a whole array to memory. To keep the temporaries in cache, loop over"
        f" slices `s` of {counted(rows, 'row')}, and {join} `{block}`."
    )
    yield Fix(script, advice, code, appeal=0.6)
