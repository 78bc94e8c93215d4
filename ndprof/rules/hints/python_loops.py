"""Python loops over elements or small arrays, each with all the time that it takes."""

import ast
import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from ndprof.graph.flow import Node
from ndprof.model.calls import Effect, Value
from ndprof.model.findings import PenaltyCause
from ndprof.model.record import NOWHERE
from ndprof.model.stacks import Frame
from ndprof.ops.access import elements
from ndprof.ops.table import OpClass
from ndprof.rules.hints import small_calls
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.hint import hint
from ndprof.rules.hints.small_calls import FEWEST_CALLS, GLUE_NS, SIMPLE_NS, Expression
from ndprof.rules.rule import Rule, example
from ndprof.rules.saving import Saving, Stage
from ndprof.source.scopes import Comprehension, Function
from ndprof.text.terminal import printable
from ndprof.text.wording import counted, duration

#: A recursion on shrinking arrays has thousands of rows, each with a few calls.
_MOST_ROWS = 20_000
#: An op that loses less than this share to its own loop goes in blocks, and does so on purpose.
_LEAST_SHARE = 0.25
_BATCH_OR_COMPILE = (
    "Stack the inputs along a new first axis and make each call once. If each pass needs the one"
    " before, compile the loop with Numba or Cython."
)
_WHOLE_ARRAYS = (
    "Work on whole arrays, with slices for neighbours and index arrays for look-ups. If each pass"
    " needs the one before, compile the loop with Numba or Cython."
)
#: For packages whose objects wrap arrays: how to get at those.
_UNWRAPPERS = {"pandas": "`.to_numpy()`", "xarray": "`.values`"}


@hint(
    "loop-over-elements",
    PenaltyCause.SCALAR_ACCESS,
    "Python handles an array one element at a time, in a loop, a built-in such as `sum`, or"
    " `np.vectorize`. An op on the whole array does the same in compiled code.",
    example("total = 0\nfor x in a:\n    total = total * 0.5 + x\nreturn total", a="array(20_000)"),
)
def loop_over_elements(rule: Rule, costs: Costs) -> Iterator[Saving]:
    return (saving for saving in _loops(costs) if saving.rule is rule)


@hint(
    "loop-of-tiny-ops",
    PenaltyCause.TINY_OPS,
    "A loop makes many calls on so little data that calling takes longer than computing. One call"
    " on all the data pays that once.",
    example("return [np.linalg.norm(point) for point in a]", a="array(2000, 3)"),
)
def loop_of_tiny_ops(rule: Rule, costs: Costs) -> Iterator[Saving]:
    return (saving for saving in _loops(costs) if saving.rule is rule)


@hint(
    "library-call-overhead",
    PenaltyCause.TINY_OPS,
    "A library function is called many times, and spends far longer on checking and converting its"
    " arguments than on computing. Give it all the data at once, or work on plain arrays in the "
    "loop.",
    example(
        "return [logsumexp(v) for v in a]", "from scipy.special import logsumexp", a="array(300, 9)"
    ),
)
def library_call_overhead(rule: Rule, costs: Costs) -> Iterator[Saving]:
    return (saving for saving in _loops(costs) if saving.rule is rule)


class Loop(NamedTuple):
    """Something that runs code many times: a loop, a function, or one call that loops inside."""

    key: Hashable
    #: How a sentence names it.
    subject: str
    heading: str = ""


@functools.lru_cache(maxsize=1)
def _loops(costs: Costs) -> list[Saving]:
    nodes = costs.costliest(range(len(costs.data.rows)), _MOST_ROWS)
    inside: defaultdict[Node, list[Node]] = defaultdict(list)
    savings, plain = [], []
    for node in nodes:
        parent = node.row.parent
        outer = costs.flow.node(costs.context.tops[parent]) if parent != NOWHERE else None
        if node.name.endswith("(vectorized)"):
            savings.append(_vectorized(costs.flow.node(costs.context.tops[node.index])))
        elif outer and node.count >= FEWEST_CALLS * outer.count:
            inside[outer].append(node)
        elif not node.row.internal and node.row.stack != NOWHERE:
            plain.append(node)
    # With no array among its arguments, no other call could take an op's data at once.
    within = {op: _inside_op(costs, op, parts) for op, parts in inside.items() if op.call.arrays}
    savings += [each for op, each in within.items() if each.lost_ns >= _LEAST_SHARE * op.steady_ns]
    savings += _LoopFinder(costs, plain).savings()
    return [each._replace(stage=Stage.BATCH, appeal=0.5, divisible=True) for each in savings]


class _LoopFinder:
    """Gives each expression to the outermost loop around it that is mostly small calls."""

    def __init__(self, costs: Costs, nodes: Sequence[Node]) -> None:
        self._costs = costs
        self._data = costs.data
        self._around: dict[int, tuple[Loop, ...]] = {NOWHERE: ()}
        self._expressions = small_calls.expressions(costs, nodes)

    def savings(self) -> Iterator[Saving]:
        members: defaultdict[Loop, list[int]] = defaultdict(list)
        depths: dict[Loop, int] = {}
        frequent = {s for s, each in self._expressions.items() if each.small or each.wrapped}
        stacks = (
            {*self._expressions, *self._costs.lines.outside_ops} - {NOWHERE} if frequent else ()
        )
        for stack in sorted(stacks):
            loops = self._loops_around(stack)
            chain = [*dict.fromkeys(loops or [self._function(stack)])]
            own = (
                [Loop(stack, "This call")]
                if stack in frequent and self._loops_inside(stack)
                else []
            )
            for loop in (*chain, *own):
                members[loop].append(stack)
            if stack in frequent:  # a loop with no small calls of its own is only around them
                for depth, loop in enumerate((chain[-1], *own), len(chain)):
                    depths[loop] = min(depth, depths.get(loop, depth))
        taken: set[int] = set()
        for loop in sorted(depths, key=depths.__getitem__):
            free = [stack for stack in members[loop] if stack not in taken]
            if saving := self._saving(loop, free):
                taken.update(free)
                yield saving

    def _loops_inside(self, stack: int) -> bool:
        """Whether the small calls are made by a library or a built-in, whatever is around that."""
        expression = self._expressions[stack]
        return bool(expression.wrapped) or any(
            node.row.stack != stack or node.call.op.target.endswith("__iter__")
            for node in expression.small
        )

    def _loops_around(self, stack: int) -> tuple[Loop, ...]:
        """Return the loops of all the frames of a stack, outermost first."""
        pending = []
        while stack not in self._around:
            pending.append(stack)
            stack = self._data.stacks[stack].parent
        loops = self._around[stack]
        for stack in reversed(pending):
            loops = self._around[stack] = loops + self._loops_at(stack)
        return loops

    def _loops_at(self, stack: int) -> tuple[Loop, ...]:
        frame = self._frame(stack)
        if not (found := self._costs.names.syntax(frame)):
            return ()
        module, node = found
        loops = []
        for outer in (node, *module.file.ancestors(node)):
            if isinstance(outer, Function | ast.Lambda):
                break
            if isinstance(outer, ast.For | ast.While | Comprehension):
                where = self._costs.names.line(Frame(frame.filename, outer.lineno, frame.function))
                loops.append(
                    Loop(outer, f"The loop at {where}", module.file.lines[outer.lineno - 1])
                )
        return tuple(reversed(loops))

    def _function(self, stack: int) -> Loop:
        """With no loop in sight, as in a recursion or a callback, the function stands for one."""
        frame = self._frame(stack)
        name = "The program" if frame.function == "<module>" else f"`{printable(frame.function)}`"
        return Loop((frame.filename, frame.first_lineno), name)

    def _frame(self, stack: int) -> Frame:
        return self._data.frames[self._data.stacks[stack].frame]

    def _saving(self, loop: Loop, stacks: Sequence[int]) -> Saving | None:
        found = [self._expressions[stack] for stack in stacks if stack in self._expressions]
        working = [each for each in found if each.wrapped or any(map(_works, each.small))]
        lines = self._line_shares(stacks, found)
        lost = {each: each.lost_ns + _lost_ns(lines, each.stack) for each in working}
        # Small ops that only steer large ones cannot be batched, and views alone are no work.
        if not working or 2 * sum(lost.values()) < sum(each.large_ns for each in found):
            return None
        by_line: defaultdict[tuple[str, int], float] = defaultdict(float)
        for each in found:
            by_line[self._line(each)] += each.lost_ns + _lost_ns(lines, each.stack)
        lead = max(working, key=lambda each: (by_line[self._line(each)], lost[each]))
        rows = {row: share for each in found for row, share in each.rows.items()}
        saving = _worded(self._costs, loop.subject, lead, lost)
        return saving._replace(rows=rows, lines=lines, root=loop.key, heading=loop.heading)

    def _line(self, expression: Expression) -> tuple[str, int]:
        frame = self._frame(expression.stack)
        return frame.filename, frame.lineno

    def _line_shares(
        self, stacks: Sequence[int], found: Sequence[Expression]
    ) -> dict[int, tuple[float, float]]:
        """Return the time outside ops, as far as the small calls explain it."""
        lines = self._costs.lines
        shares: dict[int, tuple[float, float]] = {}
        mixed = {each.stack: each for each in found if each.is_opaque or each.large_ns}
        for stack, each in mixed.items():
            shares |= lines.shares_up_to([stack], each.glue_ns)
        plain = [stack for stack in stacks if stack not in mixed]
        return shares | lines.shares_up_to(plain, sum(each.glue_ns for each in found))


def _lost_ns(lines: dict[int, tuple[float, float]], stack: int) -> float:
    spent, share = lines.get(stack, (0, 0))
    return spent * share


def _works(node: Node) -> bool:
    return node.call.effect in (Effect.COMPUTE, Effect.ELEMENT)


def _worded(costs: Costs, subject: str, lead: Expression, lost: dict[Expression, float]) -> Saving:
    """Return a loop's saving, as yet without its times. `lead` is its costliest expression."""
    if lead.wrapped:
        advice = _on_wrapper(costs, subject, lead, len(lost) > 1)
        calls = lead.wrapper_calls
        return Saving(library_call_overhead, None, {}, advice, stack=lead.stack, calls=calls)
    nodes = [node for each in lost for node in each.small if _works(node)]
    site = max(filter(_works, lead.small), key=lambda node: node.steady_ns)
    singles = [node for node in nodes if node.call.effect is Effect.ELEMENT]
    on_scalars = [node for node in nodes if elements(node.call) <= 1 or node in singles]
    scalar_ns = sum(node.steady_ns + node.row.gap_ns for node in on_scalars)
    if singles and 2 * scalar_ns >= sum(node.steady_ns + node.row.gap_ns for node in nodes):
        rule, count = loop_over_elements, counted(sum(node.count for node in singles), "element")
        advice = f"{subject} handles {count} one at a time. {_WHOLE_ARRAYS}"
        advice = _on_iteration(costs, site, count) or advice
    else:
        rule, count = loop_of_tiny_ops, counted(sum(node.count for node in nodes), "call")
        advice = (
            f"{subject} makes {count} on so little data that calling takes longer than computing."
            f" {_BATCH_OR_COMPILE}{_on_site(site)}"
        )
    calls = sum(node.count for node in lead.small if node.name == site.name)
    return Saving(rule, site, {}, advice + _on_subclass(costs, site), calls=calls)


def with_obstacle(advice: str, obstacle: str) -> str:
    """Put why a loop cannot be batched in the place of the advice to batch it."""
    return advice.replace(_WHOLE_ARRAYS, obstacle).replace(_BATCH_OR_COMPILE, obstacle)


def _on_wrapper(costs: Costs, subject: str, lead: Expression, has_others: bool) -> str:
    call = max(lead.wrapped, key=lambda each: each.total_ns)
    calls, name = lead.wrapper_calls, printable(call.name)
    each_ns = sum(each.working_ns for each in lead.wrapped) / calls
    cure = "Give it all the data at once, or call something thinner that does the same."
    if unwrapper := _UNWRAPPERS.get(name.partition(".")[0]):
        cure = f"Take {unwrapper} of the objects before the loop, and work on the arrays."
    return (
        f"This call of `{name}` costs {duration(each_ns)} around"
        f" {duration(min(lead.work_ns / calls, each_ns))} of work, {calls:,} times. {cure}"
        + (f" {subject} loses time in its other small calls too." if has_others else "")
    )


def _on_iteration(costs: Costs, site: Node, count: str) -> str:
    """Return the advice for elements that no loop of the user's asks for."""
    frame = costs.context.site(site.index)
    if site.row.parent != NOWHERE and frame and frame.function == "__getitem__":
        outer = costs.flow.node(site.row.parent)
        sequences = [a for a in outer.call.arguments if isinstance(a, Value) and a.value is None]
        name = f"a `{printable(sequences[-1].type_name)}`" if sequences else "an object"
        return (
            f"NumPy reads {name} through `__getitem__`: {count}, one at a time. Pass the array"
            " inside it, or give its class an `__array__` method."
        )
    _, node = costs.names.syntax(frame) or (None, None)
    if isinstance(node, ast.Call) and site.call.op.target.endswith("__iter__"):
        return (
            f"{costs.names.op(site)} takes {count} out of the array, one at a time. Use an op on"
            " the whole array, such as its method `sum` or `max`, or go over its `tolist()`."
        )
    return ""


def _on_site(site: Node) -> str:
    if site.name == "einsum" and site.setting("optimize"):
        return " Failing that, drop `optimize`, which plans the contraction again on every call."
    if not site.call.arrays and site.access.op_class is not OpClass.RANDOM:
        return " On plain numbers and short lists, `math` and the built-ins are much faster."
    return ""


def _on_subclass(costs: Costs, site: Node) -> str:
    for position, array in enumerate(site.call.arrays):
        if array.subclass:
            return (
                f" Much of the time goes to the `{array.subclass.rpartition('.')[2]}` class of"
                f" {costs.names.array(site, position)}: take a plain array before the loop."
            )
    return ""


def _inside_op(costs: Costs, op: Node, nodes: Sequence[Node]) -> Saving:
    """The op's own time covers its parts and the interpreter, but not a callback's ops."""
    rows = dict(small_calls.small_shares(costs, (node for node in nodes if not node.row.internal)))
    indices = {node.index for node in nodes}
    body = small_calls.small_shares(costs, (n for n in nodes if n.row.parent not in indices))
    # Whatever else the op does, such as writing a file, stays.
    overhead_ns = sum(
        costs.flow.node(row).count * GLUE_NS + (0 if row in rows else spent * share)
        for row, (spent, share) in body.items()
    )
    rows[op.index] = _less_its_work(op, overhead_ns)
    # The time between a callback's ops is hard to tell from the op's own, but lines have it all.
    stacks = costs.project.places.below([op.row.stack]) if costs.data.lines else ()
    inner = max(nodes, key=lambda node: node.count)
    lines = costs.lines.shares_up_to(stacks, inner.count * GLUE_NS)
    is_read = not inner.row.internal and inner.call.effect is Effect.ELEMENT
    if is_read and (advice := _on_iteration(costs, inner, counted(inner.count, "element"))):
        return Saving(loop_over_elements, op, rows, advice, lines=lines)
    advice = (
        f"Inside, `{op.name}` loops over the slices in Python. Use an op that takes the whole array"
        " at once, as the plain form of a `nan` function does on data without NaNs."
    )
    if op.name in ("apply_along_axis", "apply_over_axes"):
        advice = (
            f"`{op.name}` is a Python loop that calls the function once for each slice. Write the"
            " function for the whole array, with an axis for each of its reductions."
        )
    return Saving(loop_of_tiny_ops, op, rows, advice, lines=lines)


def _vectorized(op: Node) -> Saving:
    advice = (
        "This calls a Python function once for each element. Write that function with array ops:"
        " `where` for a branch, and ufuncs for the arithmetic."
    )
    rows = {op.index: _less_its_work(op, op.steady_ns)}
    return Saving(loop_over_elements, op, rows, advice)


def _less_its_work(op: Node, overhead_ns: float) -> tuple[float, float]:
    spent = max(op.steady_ns, 1)
    work_ns = op.count * elements(op.call) * SIMPLE_NS
    return float(spent), max(min(overhead_ns, spent - work_ns) / spent, 0)
