"""An op is run again on inputs that have not changed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set

from ndprof.analysis.fixes.fix import Claim, Stage
from ndprof.analysis.fixes.ledger import Ledger
from ndprof.graph.flow import Flow, Node
from ndprof.model.calls import Effect, Family, arrays_in
from ndprof.model.findings import PenaltyCause
from ndprof.model.rows import Relation
from ndprof.ops.forms import span
from ndprof.ops.table import OpClass

_CAVEAT = "A write that does not go through NumPy, as from compiled code, may have been missed."
_NEEDS_COPY = " The program writes into the result, so give each use a `.copy()` of it."
#: A slow copy, into fresh memory, so that a doubtful gain is not reported.
_COPY_NS_PER_BYTE = 0.25
_LEAST_SAVING = 0.3


def affected(flow: Flow) -> Mapping[int, int]:
    rows = flow.data.rows
    repeats: Counter[int] = Counter()
    for link in flow.context.links[Relation.REPEATS]:
        if not rows[link.target].internal:
            repeats[link.target] += link.count
    return {row: min(calls, rows[row].count) for row, calls in repeats.items()}


def survey(ledger: Ledger) -> Iterator[Claim]:
    flow = ledger.flow
    repeats = affected(flow)
    seen: set[int] = set()
    for row in sorted(node.index for node in ledger.costliest(repeats)):
        if row in seen:
            continue
        nodes = _chain(flow.node(row), repeats)
        seen.update(node.index for node in nodes)
        site = max(nodes, key=lambda node: node.steady_ns)
        shares = {node: repeats[node.index] / node.count for node in nodes}
        repeated_ns = max(sum(node.steady_ns * share for node, share in shares.items()), 1)
        copied = sum(_nbytes(node) * repeats[node.index] for node in _overwritten(nodes))
        saved = 1 - copied * _COPY_NS_PER_BYTE / repeated_ns
        if saved < _LEAST_SAVING or (copied and site.access.op_class is OpClass.COPY):
            continue
        # Where nothing that follows changes either, the whole job is being repeated, perhaps to
        # time it, and what each call could gain is the more useful thing to know.
        is_invariant = any(
            _varies(r, nodes) for node in nodes for r in node.readers if r not in nodes
        )
        yield Claim(
            PenaltyCause.REPEATED_OP,
            site,
            {node.index: (float(node.steady_ns), saved * shares[node]) for node in nodes},
            _advice(site, repeats[site.index]) + _NEEDS_COPY * bool(copied),
            caveat=_CAVEAT,
            stage=Stage.HOIST if is_invariant else Stage.DROP,
            divisible=True,
            calls=repeats[site.index],
        )


def _advice(node: Node, repeats: int) -> str:
    context, twin = node.flow.context, _twin(node)
    earlier = context.site(twin.index)
    if earlier != context.site(node.index):
        where = node.flow.sources.location(earlier, short=True)
        return f"{where} has already computed this from the same inputs. Keep that result."
    if twin.row.stack != node.row.stack:
        stacks = zip(context.stack(twin.index), context.stack(node.index), strict=False)
        caller = next((theirs for theirs, ours in stacks if theirs != ours), earlier)
        where = node.flow.sources.location(caller, short=True)
        return f"The call at {where} has already computed this from the same inputs. Keep that."
    if repeats < 0.9 * (node.count - 1):
        return (
            f"Of {node.count:,} calls, these had the inputs of an earlier one. Keep each result for"
            " as long as its inputs stay the same, as by moving it out of an inner loop."
        )
    return (
        "These calls had the inputs of an earlier one. Compute it once, outside the loop, and keep"
        " the result."
    )


def _twin(node: Node) -> Node:
    """Return the op that it most often repeats, which in a loop is itself."""
    links = node.flow.context.links_into(node.index, Relation.REPEATS)
    return node.flow.node(max(links, key=lambda link: link.count).source)


def _chain(start: Node, repeats: Mapping[int, int]) -> list[Node]:
    """Return the repeated ops that feed each other, also through views, about as often."""
    found, chain = {start}, [start]
    for node in chain:
        makers = map(node.maker, range(len(node.call.arrays)))
        for other in (*makers, *_readers(node)):
            if other is None or other in found or other.index not in repeats:
                continue
            fewer, more = sorted(repeats[each.index] for each in (start, other))
            if 2 * fewer >= more:
                found.add(other)
                chain.append(other)
    return chain


def _readers(node: Node) -> list[Node]:
    views = (reader for reader in node.readers if reader.call.effect is Effect.VIEW)
    return [*node.readers, *(reader for view in views for reader in view.readers)]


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


def _varies(reader: Node, invariant: Sequence[Node], depth: int = 0) -> bool:
    """Whether an op, or one that it feeds, also takes something that changes from call to call."""
    for position, array in enumerate(reader.call.arrays):
        producer = reader.array_producer(position)
        if producer not in invariant and position != reader.call.destination:
            is_fresh = producer is not None and producer.count > 1
            if is_fresh or array.owner_nbytes >= 4 * span(array):
                return True
    if reader.call.op.family is Family.INDEX or reader.name in ("searchsorted", "interp"):
        return True  # a table that is looked things up in
    later = [*invariant, reader]
    return depth < 3 and any(_varies(r, later, depth + 1) for r in reader.readers if r not in later)
