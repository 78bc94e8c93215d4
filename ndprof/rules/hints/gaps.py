"""Operands that no order of axes would make contiguous, and walks that no order would spare."""

from collections.abc import Iterator

from msgspec.structs import replace

from ndprof.graph.buffers import Use
from ndprof.graph.flow import Node
from ndprof.model.calls import Effect, Family
from ndprof.model.findings import PenaltyCause
from ndprof.ops.forms import CACHE_LINE, is_dense, remade, span
from ndprof.ops.layout import moving_axes
from ndprof.ops.table import facts_of
from ndprof.penalties import layouts
from ndprof.replay.contents import LISTINGS
from ndprof.replay.script import Script
from ndprof.rules.hints import relayout
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.hint import CACHE_BYTES, as_code, as_forms, hint, share_of_call, timed
from ndprof.rules.hints.names import capitalised
from ndprof.rules.rule import Rule, example
from ndprof.rules.saving import Saving

#: Addresses that lie a multiple of this apart compete for the same few places in the cache.
_PAGE = 4096
#: A view with this share of the bytes that it spans is a stencil's, which trims only the edges.
_TRIMMED_SHARE = 0.8
_APPEAL = 0.55


def packing(rule: Rule, costs: Costs, node: Node, why: str) -> Iterator[Saving]:
    """Yield the saving from operands that are contiguous where they have gaps or run backwards."""
    uses = [Use(node, position) for position in range(len(node.call.arrays))]
    forms = {use.position: remade(use.form) for use in uses if _can_pack(costs, use)}
    if forms:
        gain_ns = relayout.layout_ns(node.access) - relayout.layout_ns(
            relayout.with_forms(node, forms)
        )
        names, first = costs.names.arrays(node, forms), next(iter(forms))
        cure = f"Keep the data of {names} contiguous, in an array of its own."
        if node.uses_of(first) > 1:
            cure = f"Make a contiguous copy of {names} once, and use that while it stays the same."
        view = node.array_producer(first)
        yield timed(
            rule,
            node,
            f"{why} {cure}",
            as_forms(node, forms, share_of_call(node, gain_ns)),
            origins=(view,) if view else (),
            root=(rule, costs.buffers.of(uses[first])),
            appeal=_APPEAL,
        )


def _can_pack(costs: Costs, use: Use) -> bool:
    node, array = use.node, use.form
    is_indexed_write = use.is_write and node.call.op.family is Family.INDEX
    if is_dense(array) or array.size < 2 or is_indexed_write:
        return False
    view = node.array_producer(use.position)
    if view is not None and view.name in LISTINGS and len(view.call.arguments) == 1:
        return False  # NumPy interleaves the indices that it lists
    if view is None or view.call.effect is not Effect.VIEW:
        return True
    is_reused = node.uses_of(use.position) > 1
    whole = costs.buffers.of(use).form
    if len(moving_axes(array)) < len(moving_axes(whole)) and not is_reused:
        return False  # it is a matter of the whole array's order, and so of all its other uses
    is_trimmed = min(array.strides) > 0 and array.nbytes > _TRIMMED_SHARE * span(array)
    is_forced = view.name in ("real", "imag") or is_trimmed
    return is_reused or not is_forced or node.access.product is not None


def _transposing(costs: Costs) -> Iterator[Node]:
    """Yield the large ops that turn one array around, so that no layout of it would do."""
    for node in costs.ops_where(layouts.has_mixed_order):
        result, arrays = node.result, node.call.arrays
        is_copy = facts_of(node.name).converts or node.name in ("astype", "copy")
        if result and result.nbytes > CACHE_BYTES and node.call.destination is None:
            is_alone = len({costs.buffers.of(Use(node, i)) for i in range(len(arrays))}) == 1
            is_whole = all(array.shape == result.shape for array in arrays)
            if is_alone and is_whole and (is_copy or node.is_elementwise):
                yield node


@hint(
    "transpose-in-blocks",
    PenaltyCause.MIXED_ORDER,
    "A large array is copied into another memory order in one pass, so each cache line is evicted "
    "before all of it has been used. Copying in narrow strips keeps it in the cache.",
    example("return np.ascontiguousarray(a.T)", a="array(600, 500)"),
)
def transpose_in_blocks(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in _transposing(costs):
        script, result = Script(node), node.result
        assert result
        axis = moving_axes(result)[0]
        for width in (width for width in (16, 256) if 2 * width <= result.shape[axis]):
            block = f"[{':, ' * axis}i : i + {width}]"
            cut = {i: word + block for i, word in enumerate(script.arguments()) if node.array(i)}
            step = f"out{block} = {cut.get(0)}"
            if node.is_elementwise:
                step = script.expression(node, cut, out=f"out{block}")
            order = "C" if axis else "F"
            code = (
                f"out = np.empty({script.arrays()[0]}.shape, {result.dtype!r}, order={order!r})\n"
                f"for i in range(0, out.shape[{axis}], {width}): {step}\nout"
            )
            advice = (
                f"In one pass, {costs.names.op(node)} evicts each cache line before its neighbours"
                f" are used. Fill the result in strips of {width} along axis {axis}."
            )
            yield timed(rule, node, advice, as_code(script, code, guess=0.25), appeal=0.7)


@hint(
    "power-of-two-stride",
    PenaltyCause.MIXED_ORDER,
    "An op jumps between rows that lie a multiple of 4,096 bytes apart, so they compete for"
    " a few places in the cache. A little padding after each row spreads them out.",
    example("return np.ascontiguousarray(a.T)", a="array(512, 512)"),
)
def power_of_two_stride(rule: Rule, costs: Costs) -> Iterator[Saving]:
    for node in _transposing(costs):
        form = node.call.arrays[0]
        outer = moving_axes(form)[-1]
        if form.strides[outer] % _PAGE == 0 and len(node.call.arrays) == 1:
            strides = [s + CACHE_LINE if a == outer else s for a, s in enumerate(form.strides)]
            advice = (
                f"{capitalised(costs.names.array(node))} has its elements along axis {outer} a"
                f" multiple of {_PAGE:,} bytes apart, so they compete for a few cache sets."
                f" Cut it from an array with {CACHE_LINE} bytes of padding for each such step."
            )
            padded = as_forms(node, {0: replace(form, strides=tuple(strides))})
            yield timed(rule, node, advice, padded, appeal=_APPEAL)
