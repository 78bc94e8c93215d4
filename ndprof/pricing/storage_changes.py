"""What a patch that stores an array another way does to the ops that use the array."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ndprof.graph.buffers import Use
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Effect, Items
from ndprof.ops.forms import as_array, remade
from ndprof.ops.table import OpClass
from ndprof.replay.script import Script
from ndprof.replay.trial import Layout
from ndprof.rules.candidate import Candidate
from ndprof.rules.hints import relayout
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.hint import as_operands
from ndprof.rules.saving import Change, Saving

#: What it takes to convert an item of a list, and to gather a byte of an array.
_ITEM_NS, _BYTE_NS = 25, 0.4


def packing_changes(candidate: Candidate, costs: Costs) -> tuple[Sequence[Change], float]:
    """Return the changes for operands that are converted once, and what converting takes."""
    seen, changes, cost_ns = candidate.module.seen, [], 0.0
    for row, path, form in (o for use in candidate.rewrite.packed for o in seen.operands(use)):
        new = as_array(form) if isinstance(form, Items) else form
        if row is None or not isinstance(new, Array):
            continue
        node = costs.flow.node(row)
        script = Script(node)
        if (name := script.operand(path)) in script.operands:
            changes.append(as_operands(script, {name: remade(new)}, candidate.rewrite.saving))
        once_ns = _ITEM_NS * new.size if isinstance(form, Items) else _BYTE_NS * new.nbytes
        cost_ns = max(cost_ns, once_ns * candidate.rewrite.entries)
    return changes, cost_ns


def reordering_changes(candidate: Candidate, costs: Costs) -> tuple[Sequence[Change], float]:
    """Return the changes for all uses of arrays that are now in F order, and what that takes."""
    seen, buffers = candidate.module.seen, costs.buffers
    makers = [
        costs.flow.node(row) for each in candidate.rewrite.in_f_order for row in seen.rows(each)
    ]
    plan = {
        buffer: remade(buffer.form, order=range(len(buffer.form.shape))[::-1])
        for buffer in (buffers.of(maker) for maker in makers if maker.result)
    }
    changed = relayout.changed_operands(relayout.with_followers(buffers, plan)) or {}
    converted = (maker for maker in makers if maker.access.op_class is not OpClass.CREATION)
    return list(relayout.changes(changed)), relayout.conversion_ns(converted)


def reader_changes(saving: Saving, layout: Layout, costs: Costs) -> Iterator[Change]:
    """Return what it does to the ops that read a fix's result, if that now lies another way."""
    own = set(saving.changes[0].nodes)
    ends = [n for n in own if n.result and any(reader not in own for reader in n.readers)]
    changed: dict[Node, dict[int, Array]] = {}
    for end in (end for end in ends if end.result and len(end.result.shape) == len(layout.order)):
        assert end.result
        dense = remade(end.result, order=layout.order)
        new = replace(dense, strides=tuple(stride * layout.step for stride in dense.strides))
        uses = [Use(r, i) for r in _readers(end, own) for i in range(len(r.call.arrays))]
        for use in (u for u in uses if u.node.maker(u.position) is end):
            if form := relayout.restrided(use.form, end.result, new):
                changed.setdefault(use.node, {})[use.position] = form
    return relayout.changes(changed)


def _readers(node: Node, own: set[Node]) -> list[Node]:
    """Return the other ops that compute on a result, or on a view of it."""
    views = [reader for reader in node.readers if reader.call.effect is Effect.VIEW]
    readers = (reader for each in (node, *views) for reader in each.readers)
    return [
        r for r in readers if r not in own and r.call.effect is Effect.COMPUTE and r.is_described
    ]
