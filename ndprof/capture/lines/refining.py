"""Finishes the sampled times with what the rows know exactly."""

from collections import Counter

from msgspec.structs import replace

from ndprof.model.calls import Family
from ndprof.model.data import ProfileData
from ndprof.model.lines import LibraryCall, LineTime
from ndprof.model.record import NOWHERE
from ndprof.model.wall import stacks_in_imports, user_stacks

#: A stack and a scope.
Key = tuple[int, int]


def refined(data: ProfileData) -> ProfileData:
    """Put the measured time of a line's ops in the place of the sampled time.

    Samples leave a chance error, and miss a short line or library call altogether.
    """
    own_ns, inside_ns = _op_times(data)
    lines: dict[Key, list[LineTime]] = {key: [] for key in own_ns}
    for line in data.lines:
        lines.setdefault((line.stack, line.scope), []).append(line)
    overall = _wall_share(list(data.lines), 1.0)

    def finished(key: Key, sampled: list[LineTime]) -> list[LineTime]:
        if key not in own_ns:
            return sampled
        ops_ns = round(own_ns[key] * _wall_share(sampled, overall))
        others = [_without_ops(line) for line in sampled]
        return [*others, LineTime(*key, ops_ns, thread_ns=own_ns[key])]

    def at_least_its_ops(call: LibraryCall) -> LibraryCall:
        if call.total_ns or (call.stack, call.scope) in lines:
            return call
        return replace(call, total_ns=round(inside_ns.pop((call.stack, call.scope), 0) * overall))

    return replace(
        data,
        lines=tuple(line for key, sampled in lines.items() for line in finished(key, sampled)),
        library_calls=tuple(map(at_least_its_ops, data.library_calls)),
    )


def _wall_share(lines: list[LineTime], default: float) -> float:
    thread_ns = sum(line.thread_ns for line in lines)
    return sum(line.total_ns for line in lines) / thread_ns if thread_ns else default


def _without_ops(line: LineTime) -> LineTime:
    changed = replace(line, ops_ns=0)
    return replace(changed, thread_ns=line.thread_ns * changed.total_ns // max(line.total_ns, 1))


def _op_times(data: ProfileData) -> tuple[Counter[Key], Counter[Key]]:
    """Return the time of the ops that each line made itself, and of those in its library calls."""
    owners = user_stacks(data)
    # The time of an op that calls back includes that of other lines.
    unfit = {NOWHERE} | {data.stacks[line.stack].parent for line in data.lines if line.stack >= 0}
    # And that of a compiled library function includes its ops, which have the line's own stack.
    unfit |= {call.stack for call in data.library_calls}
    importing = stacks_in_imports(data)
    unfit |= {owners[stack] for stack in unfit}
    own_ns, inside_ns = Counter[Key](), Counter[Key]()
    for row in data.rows:
        op, owner = data.calls[row.call].op, owners[row.stack]
        if row.internal or importing[row.stack]:
            continue
        # These are timed by sample, from their first op to their last, or without their waits.
        if row.timing.sampled or op.family is Family.COMPOSITE or op.device:
            unfit.add(row.stack)
        (own_ns if owner == row.stack else inside_ns)[owner, row.scope] += row.timing.total_ns
    return Counter({key: ns for key, ns in own_ns.items() if key[0] not in unfit}), inside_ns
