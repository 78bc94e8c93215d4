"""Gives one order of axes to a group of arrays that meet, and finds what it does to every use."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from ndprof.graph.buffers import Buffer, Buffers, Use
from ndprof.graph.flow import Node
from ndprof.model.calls import Argument, Array, Call, Effect, Family, Items
from ndprof.ops.access import Access, access_of
from ndprof.ops.forms import CACHE_LINE, axis_order, remade
from ndprof.ops.layout import Walk, disagree_on_order, is_packed, moving_axes, walk
from ndprof.ops.selection import select
from ndprof.ops.table import OpClass
from ndprof.penalties import blas, copies, layouts
from ndprof.rules.hints.hint import CACHE_BYTES, as_forms, by_site, share_of_call
from ndprof.rules.saving import Change

#: The new form of each array.
Plan = Mapping[Buffer, Array]

#: A change of more arrays than this is no advice that anyone could follow.
_MOST_BUFFERS = 60
#: Besides ufuncs, the ops whose result takes the order of their operands.
_KEEP_ORDER = frozenset({"array", "asarray", "astype", "clip", "round", "where"})
#: Typical costs: of an element that comes from a cache line of its own, of one that is copied,
#: and of starting an inner loop in a reduction and in any other op.
_MISS_NS, _COPY_NS, _REDUCTION_START_NS, _LOOP_START_NS = 4, 1.5, 12, 4
#: What it takes to copy an element into another order.
CONVERSION_NS = 3


def plan_for(buffers: Buffers, seed: Use, order: Sequence[int]) -> Plan | None:
    """Return the arrays to change so that one operand has an order, and all that it meets agree."""
    first = buffers.of(seed)
    start = _stored_for(first.form, walked(seed), order)
    if start is None or start.strides == first.form.strides:
        return None
    plan, pending = {first: start}, [first]
    while pending:
        buffer = pending.pop()
        if len(plan) > _MOST_BUFFERS or not buffer.is_complete:
            return None
        for node in dict.fromkeys([*buffer.makers, *(use.node for use in buffer.uses)]):
            members = list(_members(buffers, node))
            leads = [restrided(view, b.form, plan[b]) for b, view in members if b is buffer]
            lead = max(filter(None, leads), key=lambda view: len(moving_axes(view)), default=None)
            for other, view in members:
                if not lead or other in plan or not disagree_on_order([lead, view]):
                    continue
                if form := _stored_for(other.form, view, _broadcast_order(lead, view)):
                    plan[other] = form
                    pending.append(other)
    return plan


def changed_operands(plan: Plan) -> dict[Node, dict[int, Array]] | None:
    """Return the new forms in each op's `Call.arrays`. None if a view would cease to be one."""
    changed: defaultdict[Node, dict[int, Array]] = defaultdict(dict)
    for buffer, new in plan.items():
        old = buffer.form
        for use in buffer.uses:
            if use.node.call.effect is Effect.COMPUTE or use.node.name in ("ravel", "reshape"):
                if (form := restrided(use.form, old, new)) is None:
                    return None
                changed[use.node][use.position] = form
    return changed


def with_followers(buffers: Buffers, plan: Plan) -> Plan:
    """Add the results that take the new order from their operands."""
    forms, pending = dict(plan), list(plan)
    while pending and len(forms) < _MOST_BUFFERS:
        for node in dict.fromkeys(use.node for use in pending.pop().uses):
            is_new = node.call.destination is None and keeps_order(node) and node.access.in_step
            if not (node.result and is_new):
                continue
            *operands, (result, _) = _members(buffers, node)
            views = (restrided(v, b.form, forms.get(b, b.form)) or v for b, v in operands)
            orders = {axis_order(view) for view in views if view.shape == node.result.shape}
            if result not in forms and len(orders) == 1 and result.form.shape == node.result.shape:
                forms[result] = remade(result.form, order=orders.pop())
                pending.append(result)
    return forms


def changes(changed: Mapping[Node, Mapping[int, Array]], least_ns: float = 0) -> Iterator[Change]:
    """Yield what to time for new forms of operands, where `least_ns` or more is at stake."""
    for node, nodes in by_site(changed):
        old_ns, new_ns = layout_ns(node.access), layout_ns(with_forms(node, changed[node]))
        if node.name in ("ravel", "reshape") and not old_ns:
            new_ns = CONVERSION_NS * node.call.arrays[0].size  # it has been a view so far
        at_stake_ns = sum(max(each.steady_ns, each.count * new_ns) for each in nodes)
        if at_stake_ns >= least_ns and node.is_described:
            change = as_forms(node, changed[node], share_of_call(node, old_ns - new_ns))
            yield change._replace(nodes=nodes)


def conversion_ns(makers: Iterable[Node]) -> float:
    """Estimate what it takes to copy all the results of some ops into another order."""
    return sum(CONVERSION_NS * maker.count * maker.result.size for maker in makers if maker.result)


def keeps_order(node: Node) -> bool:
    """Whether an op lays its result out as its operands lie, so that it needs no change itself."""
    call = node.call
    is_ufunc = call.op.family is Family.UFUNC and not call.op.core_signature
    is_like = any(node.result and each.shape == node.result.shape for each in call.arrays)
    return (is_ufunc or node.name in _KEEP_ORDER) and is_like and "order" not in call.names


def restrided(view: Array, old: Array, new: Array) -> Array | None:
    """Return a view of an array as it is once the array is stored another way."""
    axes = _base_axes(view, old)
    if axes is None:
        return None
    strides = list(view.strides)
    for axis, base in axes.items():
        strides[axis] = view.strides[axis] // old.strides[base] * new.strides[base]
    return replace(view, strides=tuple(strides))


def with_forms(node: Node, forms: Mapping[int, Array]) -> Access:
    """Return how an op goes through memory once some of its arrays have other forms."""
    arrays = iter([forms.get(i, array) for i, array in enumerate(node.call.arrays)])

    def swapped(argument: Argument) -> Argument:
        if isinstance(argument, Items):
            return replace(argument, items=tuple(map(swapped, argument.items)))
        return next(arrays) if isinstance(argument, Array) else argument

    call: Call = replace(node.call, arguments=tuple(map(swapped, node.call.arguments)))
    if node.result and (keeps_order(node) or call.destination is not None):
        whole = [array for array in call.arrays if array.shape == node.result.shape]
        result = remade(node.result, order=axis_order(whole[0])) if whole else node.result
        call = replace(call, result=result)
    return access_of(call, node.flow.context.matmul_packs)


def layout_ns(access: Access) -> float:
    """Estimate what a call pays for how its operands lie."""
    size = max((array.size for array in access.in_step or access.operands), default=0)
    is_cold = any(max(a.nbytes, a.owner_nbytes) > CACHE_BYTES for a in access.call.arrays)
    paid_ns: float = _MISS_NS * sum(map(_lines_wasted, access.operands))
    if is_cold and layouts.has_mixed_order(access):
        paid_ns += _MISS_NS * size
    # A sum or a maximum goes through memory in order whatever its axis is.
    gathers = access.along and walk(*access.along) is not Walk.CONTIGUOUS
    if is_cold and gathers and access.op_class is not OpClass.ACCUMULATION:
        paid_ns += _MISS_NS * _moved(access)
    if length := layouts.inner_loop_length(access):
        paid_ns += size / length * (_REDUCTION_START_NS if access.along else _LOOP_START_NS)
    is_flattened = copies.has_hidden_copy(access) and not all(
        is_packed(a, "C") for a in access.operands
    )
    if is_flattened or blas.copies_for_blas(access) or blas.misses_blas(access):
        paid_ns += _COPY_NS * size
    return paid_ns


def _moved(access: Access) -> float:
    """Return how many elements the op takes along its axes. An index picks only some."""
    call, size = access.call, access.along[0].size if access.along else 0
    if call.op.family is not Family.INDEX:
        return size
    return call.result.size if isinstance(call.result, Array) else size / 10


def _lines_wasted(array: Array) -> int:
    """Return how many more cache lines are fetched than the elements would fill."""
    step = min((abs(array.strides[axis]) for axis in moving_axes(array)), default=0)
    return array.size * max(min(step, CACHE_LINE) - array.itemsize, 0) // CACHE_LINE


def walked(use: Use) -> Array:
    """Return the part of an operand that the op goes through: for `a[key] = b`, that is a view."""
    call = use.node.call
    if call.op.family is Family.INDEX and use.position == 0 and call.arguments[1:]:
        selection = select(use.form, call.arguments[1])
        return selection.view if selection else use.form
    return use.form


def _members(buffers: Buffers, node: Node) -> Iterator[tuple[Buffer, Array]]:
    """Yield the arrays that an op walks in step, each with the view of it that is walked."""
    if node.access.in_step and not node.call.op.device:
        for use in (Use(node, position) for position in range(len(node.call.arrays))):
            yield buffers.of(use), walked(use)
        if node.result and node.call.destination is None and keeps_order(node):
            yield buffers.of(node), node.result


def _broadcast_order(lead: Array, other: Array) -> list[int]:
    """Return the order of `lead` in terms of the axes of an array that it is broadcast with."""
    extra = len(other.shape) - len(lead.shape)
    return [*range(extra), *(axis + extra for axis in axis_order(lead) if axis + extra >= 0)]


def _stored_for(whole: Array, view: Array, order: Sequence[int]) -> Array | None:
    """Return an array stored so that a view of it has an order, and is one block if it can be."""
    axes = _base_axes(view, whole)
    if axes is None or len(moving_axes(whole)) < 2:
        return None
    inner = list(dict.fromkeys(axes[axis] for axis in order if axis in axes))
    return remade(whole, order=[*(a for a in axis_order(whole) if a not in inner), *inner])


def _base_axes(view: Array, whole: Array) -> dict[int, int] | None:
    """Return the axis of an array along which each axis of a view of it moves."""
    axes = {}
    for axis in moving_axes(view):
        stride = abs(view.strides[axis])
        below = [base for base in moving_axes(whole) if abs(whole.strides[base]) <= stride]
        if not below or view.itemsize != whole.itemsize:
            return None
        step, rest = divmod(stride, abs(whole.strides[below[-1]]))
        if rest or step * (view.shape[axis] - 1) >= whole.shape[below[-1]]:
            return None
        axes[axis] = below[-1]
    return axes
