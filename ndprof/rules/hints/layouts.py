"""Arrays that would be better stored with their axes in another order."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from ndprof.graph.buffers import Buffer, Use
from ndprof.graph.flow import Node
from ndprof.model.calls import Array
from ndprof.model.findings import PenaltyCause
from ndprof.ops.access import Access
from ndprof.ops.forms import axis_order
from ndprof.ops.layout import is_packed
from ndprof.ops.table import OpClass, facts_of
from ndprof.penalties import blas, copies, layouts
from ndprof.rules.hints import relayout
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.gaps import packing
from ndprof.rules.hints.hint import HintRule, timed
from ndprof.rules.hints.layout_patches import order_patch
from ndprof.rules.hints.names import listed
from ndprof.rules.hints.relayout import Plan
from ndprof.rules.rule import Example, Rule, example
from ndprof.rules.saving import Saving

#: The costliest ops with a cause start a search each, for their largest operands.
_MOST_SEEDS, _MOST_OPERANDS, _MOST_ORDERS = 40, 3, 3
#: An op that takes, and would take, less than this share of the seed's time is not priced.
_LEAST_SHARE = 0.01
#: These can give their result in any order for the same price.
_FREE_MAKERS = (OpClass.COPY, OpClass.CREATION, OpClass.RANDOM)
#: Changing how data is made asks more than changing one line, and C order is the usual one.
_APPEAL, _PATCH_APPEAL, _UNUSUAL_ORDER = 0.6, 0.7, 0.9
_MOST_NAMED = 4


def _misses_blas(access: Access) -> bool:
    product = access.product
    is_for_layout = product and product.blas_dtype and product.name not in ("dot", "inner")
    return bool(is_for_layout) and blas.misses_blas(access)


def _copies_to_reshape(access: Access) -> bool:
    name = access.call.op.name
    is_flat = name in ("ravel", "reshape", "searchsorted", "take") or name in copies.FLATTEN_FIRST
    return is_flat and copies.has_hidden_copy(access) and not is_packed(access.call.arrays[0], "C")


#: The most telling cause comes first, since an op that has several is named after that.
_CAUSES: dict[PenaltyCause, tuple[Callable[[Access], bool], str]] = {
    PenaltyCause.BLAS_FALLBACK: (
        _misses_blas,
        "BLAS cannot read this layout, so the product runs in a plain loop.",
    ),
    PenaltyCause.BLAS_COPY: (
        blas.copies_for_blas,
        "BLAS cannot read this layout, so every call copies the operand first.",
    ),
    PenaltyCause.HIDDEN_COPY: (
        _copies_to_reshape,
        "The op needs the elements in C order, so every call copies them first.",
    ),
    PenaltyCause.SHORT_INNER_LOOP: (
        layouts.has_short_inner_loop,
        "NumPy starts its inner loop anew for every few elements.",
    ),
    PenaltyCause.AXIS_NON_CONTIGUOUS: (
        layouts.has_non_contiguous_axes,
        "The axes that the op runs along are not one block of memory.",
    ),
    PenaltyCause.AXIS_STRIDED: (
        layouts.has_strided_axis,
        "The op runs along an axis whose elements lie far apart.",
    ),
    PenaltyCause.STRIDED: (
        layouts.is_strided,
        "The op skips through memory, so it wastes most of each cache line and cannot use SIMD.",
    ),
    PenaltyCause.NON_CONTIGUOUS: (
        layouts.is_non_contiguous,
        "The op starts its inner loop again after every gap in an operand.",
    ),
    PenaltyCause.MIXED_ORDER: (
        layouts.has_mixed_order,
        "The operands differ in memory order (C and F), so NumPy jumps through one of them.",
    ),
}
_RULES: dict[PenaltyCause, HintRule] = {}


def _rule(name: str, cause: PenaltyCause, sample: Example) -> HintRule:
    explanation = (
        f"{_CAUSES[cause][1]} Store the array in another memory order, along with the arrays that"
        " it is combined with. Or keep a contiguous copy of the part that is used."
    )
    rule = HintRule(name=name, cause=cause, explanation=explanation, example=sample, finder=_find)
    return _RULES.setdefault(cause, rule)


def _find(rule: Rule, costs: Costs) -> Iterator[Saving]:
    yield from (saving for saving in _reorderings(costs) if saving.rule is rule)
    holds, why = _CAUSES[rule.cause]
    for node in costs.ops:
        if node.has(holds) and _first_cause(node) is rule.cause:
            yield from packing(rule, costs, node, why)


@functools.lru_cache(maxsize=1)
def _reorderings(costs: Costs) -> list[Saving]:
    """Return the savings of all the plans, whichever cause led to each."""
    plans: dict[frozenset[tuple[Buffer, Array]], tuple[Node, Plan]] = {}
    seeds = ((node, cause) for node in costs.ops if (cause := _first_cause(node)))
    for node, cause in itertools.islice(seeds, _MOST_SEEDS):
        for plan in _plans(costs, node, _CAUSES[cause][0]):
            plans.setdefault(frozenset(plan.items()), (node, plan))
    return [saving for seed, plan in plans.values() for saving in _savings(costs, seed, plan)]


def _first_cause(node: Node) -> PenaltyCause | None:
    return next((cause for cause, (holds, _) in _CAUSES.items() if node.has(holds)), None)


def _plans(costs: Costs, node: Node, holds: Callable[[Access], bool]) -> Iterator[Plan]:
    """Yield the plans that rid an op of its cause. What NumPy does inside one cannot be told."""
    uses = [Use(node, position) for position in range(len(node.call.arrays))]
    for use in sorted(uses, key=lambda use: -use.form.size)[:_MOST_OPERANDS]:
        ranked = []
        for order in _orders(relayout.walked(use)):
            plan = relayout.plan_for(costs.buffers, use, order)
            forms = {
                each.position: relayout.restrided(each.form, buffer.form, plan[buffer]) or each.form
                for each in uses
                if plan and (buffer := costs.buffers.of(each)) in plan
            }
            if plan and not holds(access := relayout.with_forms(node, forms)):
                ranked.append((relayout.layout_ns(access), plan))
        yield from (plan for _, plan in sorted(ranked, key=lambda pair: pair[0])[:_MOST_ORDERS])


def _orders(array: Array) -> Iterable[tuple[int, ...]]:
    """Return its own order, C and F order, and its own with each axis made fastest or slowest."""
    now = axis_order(array)
    orders = [now, tuple(sorted(now)), tuple(sorted(now, reverse=True))]
    for axis in now:
        others = [each for each in now if each != axis]
        orders += [(axis, *others), (*others, axis)]
    return dict.fromkeys(orders)


def _savings(costs: Costs, seed: Node, plan: Plan) -> Iterator[Saving]:
    changed = relayout.changed_operands(plan)
    if not changed:
        return
    changes = list(relayout.changes(changed, _LEAST_SHARE * seed.steady_ns))
    # The finding stands at the op that has the most to gain, and is named after that op's cause.
    gains = {c.nodes[0]: c.guess * sum(node.steady_ns for node in c.nodes) for c in changes}
    slow = [seed, *(node for node, gain in gains.items() if gain > 0 and _first_cause(node))]
    seed = max(slow, key=lambda node: max(gains.get(node, 0), node.steady_ns / 2))
    cause = _first_cause(seed)
    assert cause
    rule, (_, why) = _RULES[cause], _CAUSES[cause]
    roots = {buffer: form for buffer, form in plan.items() if not _follows(buffer)} or plan
    makers = [maker for buffer in roots for maker in buffer.makers]
    is_usual = all(axis_order(form) == tuple(sorted(axis_order(form))) for form in roots.values())
    appeal = 1 if is_usual else _UNUSUAL_ORDER
    # A program that asks for a conversion most likely cannot get its data in that order.
    appeal *= 0.5 if facts_of(seed.name).converts else 1
    computed = [m for m in makers if m.access.op_class not in _FREE_MAKERS]
    saving = timed(
        rule,
        seed,
        f"{why} {_instructions(costs, seed, roots)}",
        *changes,
        cost_ns=relayout.conversion_ns(m for m in computed if not relayout.keeps_order(m)),
        origins=tuple(makers[:1]),
        root=frozenset(plan),
        subjects=frozenset(plan),
    )
    yield saving._replace(appeal=appeal * _APPEAL)
    if found := order_patch(costs, roots, _named(costs, seed, roots)):
        patch, converted = found
        cost_ns = relayout.conversion_ns(converted)
        yield saving._replace(patch=patch, cost_ns=cost_ns, appeal=appeal * _PATCH_APPEAL)


def _follows(buffer: Buffer) -> bool:
    """Whether the array gets its order from the operands that it is computed from."""
    return bool(buffer.makers) and all(map(relayout.keeps_order, buffer.makers))


def _instructions(costs: Costs, seed: Node, roots: Plan) -> str:
    orders: dict[tuple[int, ...], dict[Buffer, Array]] = {}
    for buffer, form in roots.items():
        orders.setdefault(axis_order(form), {})[buffer] = form
    steps = (f"{_named(costs, seed, group)} {_in_words(order)}" for order, group in orders.items())
    return f"Store {listed(steps)} from the start."


def _in_words(order: Sequence[int]) -> str:
    if list(order) in (sorted(order), sorted(order, reverse=True)):
        return f"in {'C' if order[0] == 0 else 'F'} order"
    return f"with the axes in the order {tuple(order)}, slowest first,"


def _named(costs: Costs, seed: Node, roots: Plan) -> str:
    names = list(dict.fromkeys(_name(costs, seed, buffer) for buffer in roots))
    more = len(names) - _MOST_NAMED
    return listed([*names[:_MOST_NAMED], *([f"{more} more"] if more > 0 else [])])


def _name(costs: Costs, seed: Node, buffer: Buffer) -> str:
    """Return what the program calls the whole array, as near to the slow op as it does."""
    whole, sites = buffer.form, costs.context.sites

    def distance(use: Use) -> tuple[bool, int]:
        functions = {site and site.function for site in (sites[use.node.index], sites[seed.index])}
        return len(functions) > 1, abs(use.node.index - seed.index)

    uses = [
        u for u in buffer.uses if (u.form.shape, u.form.strides) == (whole.shape, whole.strides)
    ]
    for use in sorted(uses, key=distance):
        if label := costs.names.label(*use):
            return f"`{label}`"
    if buffer.makers:
        maker = buffer.makers[0]
        return f"the result of {costs.names.op(maker)} at {costs.names.place(maker)}"
    return costs.names.array(*(uses or buffer.uses)[0])


BLAS_UNREADABLE = _rule(
    "layout-misses-blas",
    PenaltyCause.BLAS_FALLBACK,
    example(
        "real = z.real\nreturn [real @ v for v in b]", z="array(300, 300) + 1j", b="array(9, 300)"
    ),
)
BLAS_COPIED = _rule(
    "layout-copied-for-blas",
    PenaltyCause.BLAS_COPY,
    example("return [np.dot(a, v) for v in b]", a="array(300, 300)[::-1]", b="array(9, 300)"),
)
RESHAPE_COPIES = _rule(
    "layout-copied-to-flatten",
    PenaltyCause.HIDDEN_COPY,
    example("return a.reshape(-1, 50)", a="array(500, 500).T"),
)
SHORT_ROWS = _rule(
    "short-inner-loop",
    PenaltyCause.SHORT_INNER_LOOP,
    example("return points.max(axis=1)", points="array(50_000, 3)"),
)
SCATTERED_AXES = _rule(
    "non-contiguous-axes",
    PenaltyCause.AXIS_NON_CONTIGUOUS,
    example("return batch.max(axis=(0, 2))", batch="array(200, 30, 20)"),
)
STRIDED_AXIS = _rule(
    "strided-axis",
    PenaltyCause.AXIS_STRIDED,
    example("return a.argmax(axis=0)", a="array(500, 500)"),
)
STRIDED_OPERAND = _rule(
    "strided-operand",
    PenaltyCause.STRIDED,
    example("return [movie[:, :, t].max() for t in range(50)]", movie="array(60, 60, 50)"),
)
GAPPED_OPERAND = _rule(
    "non-contiguous-operand",
    PenaltyCause.NON_CONTIGUOUS,
    example("return [left * k for k in range(9)]", left="array(5000, 64)[:, :20]"),
)
MIXED_ORDER = _rule(
    "mixed-order",
    PenaltyCause.MIXED_ORDER,
    example("return a + b.T", a="array(500, 500)", b="array(500, 500)"),
)
