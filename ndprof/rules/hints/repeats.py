"""Ops and whole functions that run again on inputs that have not changed, or for nothing."""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import dropwhile

from ndprof.graph.flow import Node
from ndprof.model.calls import Effect, Family, arrays_in
from ndprof.model.findings import PenaltyCause
from ndprof.model.record import NOWHERE
from ndprof.model.rows import Relation
from ndprof.ops.forms import span
from ndprof.ops.table import OpClass, Purity, facts_of
from ndprof.penalties import repetition
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.hint import hint
from ndprof.rules.rule import Rule, example
from ndprof.rules.saving import Saving, Stage, shares_of
from ndprof.text.terminal import printable
from ndprof.text.wording import counted

_NEEDS_COPY = " The program writes into the result, so give each use a copy of it."
#: A slow copy, into fresh memory, so that a doubtful gain is not reported.
_COPY_NS_PER_BYTE = 0.25
_LEAST_SAVING = 0.3
#: So many ops after a repeated one are searched for an operand that changes.
_FARTHEST_READER = 3
_APPEAL = 0.6


def stage_of_repeat(nodes: Sequence[Node]) -> Stage:
    """Return when the fix for some repeated ops is counted.

    Where nothing that follows changes either, the whole job is being repeated, perhaps to time it,
    and what each call could gain is the more useful thing to know. The same goes for a library.
    """
    repeated = set(nodes)
    readers = (reader for node in nodes for reader in node.readers if reader not in repeated)
    sites = (node.flow.context.site(node.index) for node in nodes)
    is_users = any(site and not site.library for site in sites)
    return Stage.HOIST if is_users and any(_varies(r, repeated) for r in readers) else Stage.DROP


def _varies(reader: Node, invariant: Set[Node], depth: int = 0) -> bool:
    """Whether an op, or one that it feeds, also takes something that changes from call to call."""
    for position, array in enumerate(reader.call.arrays):
        producer = reader.array_producer(position)
        if producer not in invariant and position != reader.call.destination:
            is_fresh = producer is not None and producer.count > 1
            if is_fresh or array.owner_nbytes >= 4 * span(array):
                return True
    if reader.call.op.family is Family.INDEX or reader.name in ("searchsorted", "interp"):
        return True  # a table that is looked things up in
    later = {*invariant, reader}
    onward = (each for each in reader.readers if each not in later)
    return depth < _FARTHEST_READER and any(_varies(each, later, depth + 1) for each in onward)


@hint(
    "repeated-op",
    PenaltyCause.REPEATED_OP,
    "An op runs again on inputs that have not changed, and so do the ops that depend on it alone."
    " Keep its result.",
    example("return [np.linalg.inv(a) @ v for v in b]", a="invertible(60)", b="array(9, 60)"),
)
def repeated_op(rule: Rule, costs: Costs) -> Iterator[Saving]:
    repeats = repetition.repeated_ops(costs.flow)
    seen: set[int] = set()
    for row in sorted(node.index for node in costs.costliest(repeats)):
        if row in seen:
            continue
        nodes = _chain(costs.flow.node(row), repeats)
        seen.update(node.index for node in nodes)
        site = max(nodes, key=lambda node: node.steady_ns)
        shares = {node: repeats[node.index] / max(node.count, 1) for node in nodes}
        repeated_ns = max(sum(node.steady_ns * share for node, share in shares.items()), 1)
        copied = sum(_nbytes(node) * repeats[node.index] for node in _overwritten(nodes))
        saved = 1 - copied * _COPY_NS_PER_BYTE / repeated_ns
        if saved >= _LEAST_SAVING and not (copied and site.access.op_class is OpClass.COPY):
            yield Saving(
                rule,
                site,
                {node.index: (float(node.steady_ns), saved * shares[node]) for node in nodes},
                _advice(costs, site, repeats[site.index]) + (_NEEDS_COPY if copied else ""),
                stage=stage_of_repeat(nodes),
                appeal=_APPEAL,
                divisible=True,
                calls=repeats[site.index],
            )


def _advice(costs: Costs, node: Node, repeats: int) -> str:
    context, twin, op = costs.context, _twin(node), costs.names.op(node)
    earlier = context.site(twin.index)
    if earlier != context.site(node.index):
        where = costs.names.line(earlier)
        return f"{where} has already computed {op} from the same inputs. Keep that result."
    if twin.row.stack != node.row.stack:
        stacks = zip(context.stack(twin.index), context.stack(node.index), strict=False)
        where = costs.names.line(
            next((theirs for theirs, ours in stacks if theirs != ours), earlier)
        )
        return f"The call at {where} has already computed {op} from the same inputs. Keep that."
    if repeats < 0.9 * (node.count - 1):
        return (
            f"In {repeats:,} of {node.count:,} calls, {op} had the inputs of an earlier one. Keep"
            " each result for as long as its inputs stay the same, as by moving it out of an inner"
            " loop."
        )
    return f"The inputs of {op} never changed. Compute it once, outside the loop."


def _twin(node: Node) -> Node:
    """Return the op that it most often repeats, which in a loop is itself."""
    links = node.flow.context.links_into(node.index, Relation.REPEATS)
    return node.flow.node(max(links, key=lambda link: link.count).source)


def _chain(start: Node, repeats: Mapping[int, int]) -> list[Node]:
    """Return the repeated ops that feed each other, also through views, about as often."""
    found, chain = {start}, [start]
    for node in chain:
        views = [reader for reader in node.readers if reader.call.effect is Effect.VIEW]
        readers = (reader for each in (node, *views) for reader in each.readers)
        for other in (*map(node.maker, range(len(node.call.arrays))), *readers):
            if other is None or other in found or other.index not in repeats:
                continue
            fewer, more = sorted(repeats[each.index] for each in (start, other))
            if 2 * fewer >= more:
                found.add(other)
                chain.append(other)
    return chain


def _overwritten(chain: Sequence[Node]) -> list[Node]:
    """Return the ops whose results the program writes into, and so cannot share."""
    kept = {*chain, *map(_twin, chain)}
    return [n for n in chain if _is_overwritten(n, kept) or _is_overwritten(_twin(n), kept)]


def _is_overwritten(node: Node, kept: Set[Node]) -> bool:
    for reader in node.readers:
        if reader.call.effect is Effect.VIEW and not reader.is_only_read():
            return True
        if reader.overwrites(node) and reader not in kept and not _is_within(node, reader):
            return True
    return False


def _is_within(inner: Node, outer: Node) -> bool:
    """NumPy writes over an operator's unnamed operand, but would leave a kept one alone."""
    a, b = (node.flow.context.site(node.index) for node in (inner, outer))
    if a is None or b is None or a.filename != b.filename or outer.call.keywords:
        return False
    starts_within = (b.lineno, b.colno) <= (a.lineno, a.colno)
    return starts_within and (a.end_lineno, a.end_colno) <= (b.end_lineno, b.end_colno)


def _nbytes(node: Node) -> int:
    written = node.call.destination
    arrays = arrays_in([node.call.result]) if written is None else [node.call.arrays[written]]
    return sum(array.nbytes for array in arrays)


@hint(
    "repeated-function",
    PenaltyCause.REPEATED_OP,
    "A function is called again with the same arguments, and its globals have not changed. Keep its"
    " result.",
    example(
        "return [kernel(a, 2) @ v for v in b]",
        "def kernel(a, width):\n    return np.exp(-np.abs(a) / width)",
        a="array(200, 200)",
        b="array(9, 200)",
    ),
)
def repeated_function(rule: Rule, costs: Costs) -> Iterator[Saving]:
    data, places = costs.data, costs.project.places
    reruns: dict[tuple[int, str, int], list[int]] = {}
    for link in costs.context.links[Relation.RERUNS]:
        row = data.rows[link.target]
        frame = costs.context.site(link.target)
        is_step = costs.context.call(link.target).op.target.endswith("__iter__")
        if frame and not (frame.library or is_step) and data.stacks[row.stack].parent != NOWHERE:
            key = data.stacks[row.stack].parent, frame.filename, frame.first_lineno
            reruns.setdefault(key, [0, link.target])[0] += link.count
    for (caller, filename, lineno), (again, first) in reruns.items():
        frames = ((stack, data.frames[data.stacks[stack].frame]) for stack in places.calls(caller))
        stacks = places.below(
            s for s, f in frames if (f.filename, f.first_lineno) == (filename, lineno)
        )
        nodes = [costs.flow.node(row) for stack in stacks for row in places.rows.get(stack, ())]
        if not nodes or any(map(_has_effects, nodes)):
            continue
        calls = max(sum(node.count for node in costs.flow.node(first).siblings), again + 1)
        function = printable(data.frames[data.stacks[data.rows[first].stack].frame].function)
        yield Saving(
            rule,
            None,
            shares_of(nodes, again / calls),
            f"Of {counted(calls, 'call')} of `{function}`, {again:,} had the arguments of an"
            " earlier one. Call it once for each, and keep the result.",
            lines=costs.lines.shares(stacks, again / calls),
            stack=caller,
            caveat="That holds if it changes nothing else, and nothing writes into its result.",
            stage=stage_of_repeat(nodes),
            appeal=_APPEAL * 1.1,  # one change at the call, where the ops would need several
            calls=again,
        )


def _has_effects(node: Node) -> bool:
    is_opaque = facts_of(node.meaning).purity is Purity.OPAQUE
    return is_opaque and node.call.op.family not in (Family.UFUNC, Family.FORTRAN)


@hint(
    "unused-result",
    PenaltyCause.UNUSED_RESULT,
    "A result is freed before anything has read it. Compute it only where it is needed.",
    example("residual = np.exp(a)\nreturn a.sum()", a="array(200_000)"),
)
def unused_result(rule: Rule, costs: Costs) -> Iterator[Saving]:
    calls = repetition.unused_results(costs.flow)
    for node in costs.costliest(calls):
        unread = calls[node.index]
        if unread and not _may_be_needed(node, unread):
            how_often = f" in {unread:,} of {node.count:,} calls" if unread < node.count else ""
            yield Saving(
                rule,
                node,
                shares_of(_with_its_inputs(node), unread / node.count),
                f"Nothing read the result of {costs.names.op(node)}{how_often}. Compute it only"
                " where it is needed.",
                stage=Stage.DROP,
                appeal=_APPEAL,
                divisible=True,
                calls=unread,
            )


def _may_be_needed(node: Node, unread: int) -> bool:
    """Whether it is a checkpoint of which only the last is read, or a library's callback made it.

    Compiled solvers read what a callback returns without any op.
    """
    if node.access.op_class is OpClass.COPY and unread < node.count:
        return True
    stack = node.flow.context.stack(node.index)
    callers = list(dropwhile(lambda frame: frame.library, stack))[:-1]
    is_called_back = any(frame.library not in ("", "stdlib", "numpy") for frame in callers)
    return is_called_back and not stack[-1].library


def _with_its_inputs(last: Node) -> list[Node]:
    """Add the ops of the same line whose results exist only to feed it."""
    nodes, sites = [last], last.flow.context.sites
    for node in nodes:
        for position in range(len(node.call.arguments)):
            step = node.temporary(position)
            if not step or step in nodes or step.access.op_class is OpClass.RANDOM:
                continue
            lines = {
                site and (site.filename, site.lineno)
                for site in (sites[step.index], sites[last.index])
            }
            if len(lines) == 1 and step.is_freed_after(node):
                nodes.append(step)
    return nodes
