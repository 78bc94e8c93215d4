"""Turns what the source rules propose into savings, with what replay needs to time them."""

import ast
from collections.abc import Sequence

from ndprof.graph.flow import Node
from ndprof.model.calls import Argument, Effect, Items, Slice, Value, arrays_in
from ndprof.model.findings import PenaltyCause, Safety
from ndprof.model.record import NOWHERE
from ndprof.ops.forms import scalar_dtype
from ndprof.ops.layout import is_packed
from ndprof.pricing.storage_changes import packing_changes, reordering_changes
from ndprof.replay.allowed import is_pure_code
from ndprof.replay.contents import Contents, contents_of
from ndprof.replay.trial import Operand, Trial, Variant
from ndprof.rules.candidate import Candidate
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.hint import by_site
from ndprof.rules.hints.repeats import stage_of_repeat
from ndprof.rules.saving import Change, Patch, Saving, Stage

#: A fix that needs a fact, or that has no patch, must gain more to be preferred.
_APPEALS = {Safety.SAFE: 1.0, Safety.ASSUMES: 0.75, Safety.HINT: 0.6}
_LOOPS = (PenaltyCause.SCALAR_ACCESS, PenaltyCause.TINY_OPS)
#: Around calls shorter than this, the interpreter's time counts too.
_SMALL_CALL_NS = 20_000
#: A loop is not batched on a guess if more than this share of it can only get slower.
_MOST_STUCK = 0.3


def saving_of(candidate: Candidate, costs: Costs) -> Saving | None:
    """Return None for a candidate in whose code nothing was recorded."""
    rewrite, seen = candidate.rewrite, candidate.module.seen
    nodes = [costs.flow.node(row) for row in candidate.rows]
    lines = costs.lines.shares(_line_stacks(candidate, nodes), rewrite.saving)
    site, stack = _site(candidate, nodes, costs)
    if (site is None and stack == NOWHERE) or _batches_in_vain(candidate, nodes):
        return None
    if rewrite.packed or rewrite.in_f_order:
        storing = packing_changes if rewrite.packed else reordering_changes
        (changes, cost_ns), lines = storing(candidate, costs), {}
    else:
        new = rewrite.benchmark.new if rewrite.benchmark else ""
        variant = Variant(new, is_equal=not rewrite.assumption)
        outside_ns = sum(spent for spent, _ in lines.values())
        trial = _trial(candidate, nodes, costs)
        changes, cost_ns = [Change(nodes, trial, variant, rewrite.saving, outside_ns)], 0
    if not changes:
        return None
    return Saving(
        candidate.rule,
        site,
        {},
        candidate.advice,
        changes,
        cost_ns=cost_ns,
        lines=lines,
        stack=stack,
        root=candidate,
        stage=_stage(candidate, nodes),
        appeal=_APPEALS[candidate.safety],
        calls=seen.count(rewrite.site),
        patch=_patch(candidate),
        other_cause=candidate.cause,
    )


def _batches_in_vain(candidate: Candidate, nodes: Sequence[Node]) -> bool:
    """Whether much of a loop is large elementwise ops, which a batch only pushes out of cache.

    Products and sums are left out, since batching can make a matrix product of them.
    """
    large = (n for n in nodes if n.is_elementwise and n.call_ns > _SMALL_CALL_NS)
    stuck_ns = sum(n.steady_ns for n in large if n.name not in ("add", "multiply"))
    is_guessed = candidate.cause in _LOOPS and not candidate.rewrite.benchmark
    return is_guessed and stuck_ns > _MOST_STUCK * sum(node.steady_ns for node in nodes)


def _patch(candidate: Candidate) -> Patch:
    if candidate.safety is Safety.HINT:
        return Patch()
    if candidate.module.library:
        return Patch(library_patch=candidate.patch)
    return Patch(candidate.safety, candidate.patch, candidate.assumption)


def _stage(candidate: Candidate, nodes: Sequence[Node]) -> Stage:
    if candidate.cause is PenaltyCause.REPEATED_OP:
        return stage_of_repeat(nodes) if nodes and not candidate.library_calls else Stage.HOIST
    if candidate.cause in _LOOPS and candidate.safety is Safety.HINT:
        return Stage.BATCH
    return Stage.REWRITE


def _line_stacks(candidate: Candidate, nodes: Sequence[Node]) -> set[int]:
    """Return where the fix also changes the time outside ops."""
    rewrite, seen = candidate.rewrite, candidate.module.seen
    calls = sum(node.count for node in nodes)
    is_small = sum(node.steady_ns for node in nodes) <= _SMALL_CALL_NS * calls
    if not (is_small or candidate.library_calls or candidate.cause in _LOOPS):
        return set()
    if not rewrite.affected:
        return seen.stacks_in(rewrite.site)
    return {stack for node in rewrite.affected for stack in seen.stacks_from(node)}


def _site(candidate: Candidate, nodes: Sequence[Node], costs: Costs) -> tuple[Node | None, int]:
    """Return the op at which the finding stands, or else its stack."""
    seen, site = candidate.module.seen, candidate.rewrite.site
    if own := seen.rows(site):
        return max(map(costs.flow.node, own), key=lambda node: node.steady_ns), NOWHERE
    if candidate.rewrite.in_f_order:  # which helps only the ops that skip through memory
        nodes = [n for n in nodes if not all(is_packed(a, "C") for a in n.call.arrays)] or nodes
    calls = seen.library_calls(site) or candidate.library_calls
    if calls and sum(call.total_ns for call in calls) >= sum(n.steady_ns for n in nodes):
        return None, max(calls, key=lambda call: call.total_ns).stack
    if not nodes:
        return None, min(seen.stacks_in(site), default=NOWHERE)
    lines: dict[tuple[str, int] | None, list[Node]] = {}
    for node in nodes:
        frame = costs.context.site(node.index)
        lines.setdefault((frame.filename, frame.lineno) if frame else None, []).append(node)
    on_line = max(lines.values(), key=lambda each: sum(n.steady_ns + n.row.gap_ns for n in each))
    return max(on_line, key=lambda node: node.steady_ns), NOWHERE


def _trial(candidate: Candidate, nodes: Sequence[Node], costs: Costs) -> Trial | None:
    benchmark = candidate.rewrite.benchmark
    if benchmark is None or not all(is_pure_code(code) for code in benchmark[:2]):
        return None
    operands = {name: _operand(candidate, e, costs) for name, e in benchmark.operands.items()}
    known = {name: operand for name, operand in operands.items() if operand}
    if len(known) < len(operands):
        return None
    # An op has several rows where its callers or its shapes vary, and one pass makes one call.
    steps = [node for node, _ in by_site({node: {} for node in nodes}, across_callers=True)]
    made = [n for n in steps if n.call.effect is Effect.COMPUTE and n.call.destination is None]
    passes = max(candidate.module.seen.count(candidate.rewrite.site), 1)
    call_ns: float = sum(node.call_ns for node in steps)
    results = [node.result for node in made if node.result]
    if calls := candidate.library_calls:
        call_ns = max(call_ns, sum(call.working_ns for call in calls) / passes)
        results += arrays_in(call.result for call in calls[:1])
    allocated = sum(node.allocated for node in steps)
    return Trial(benchmark.old, known, (), call_ns, allocated, results, passes)


def _operand(candidate: Candidate, expression: ast.expr, costs: Costs) -> Operand | None:
    """Return the operand of the costliest call that an expression gave its value to."""
    seen = candidate.module.seen
    uses = [(costs.flow.node(o.row), o) for o in seen.operands(expression) if o.row is not None]
    if uses:
        node, (_, path, form) = max(uses, key=lambda use: use[0].steady_ns)
        contents = contents_of(node, path) if path else Contents()
    elif forms := seen.forms(expression):
        form = max(forms, key=lambda each: sum(array.size for array in arrays_in([each])))
        contents = Contents()
    else:
        return None
    return Operand(form, contents) if _can_make(form) else None


def _can_make(form: Argument) -> bool:
    if isinstance(form, Items):
        return all(map(_can_make, form.items))
    if isinstance(form, Value):
        return scalar_dtype(form) is not None or form.value is not None or form == Value("NoneType")
    return form.length is not None if isinstance(form, Slice) else not form.subclass
