"""The checks on a decoded profile that types cannot express, so that reports need make none."""

import math
from collections.abc import Iterable, Sequence

from ndprof.model.calls import Argument, Array, Call, Items
from ndprof.model.data import ProfileData
from ndprof.model.findings import Finding
from ndprof.model.record import NOWHERE, tree_depths
from ndprof.model.rows import Detail, Relation, Row

#: Frames in a stack, and rows inside each other.
MAX_DEPTH = 10_000
#: Lists inside lists in an argument, and the axes of an array: NumPy's own limit for both.
MAX_DIMENSIONS = 64
#: The bucket of 2**64 ns.
_LAST_BUCKET = 512
_MAX_SECONDS = 2**64 / 1e9


class InvalidProfileError(ValueError):
    """The tables of a profile contradict each other."""


def validate(data: ProfileData) -> None:
    """Raise unless every index is in range, no chain is a cycle, and every number is possible."""
    rows = data.rows
    _check_indices("a stack's frame", [node.frame for node in data.stacks], data.frames)
    _check_indices("a row's call", [row.call for row in rows], data.calls)
    _check_indices("a row's stack", [row.stack for row in rows], data.stacks)
    _check_indices("a row's scope", [row.scope for row in rows], data.scopes)
    _check_indices("a link's source", [link.source for link in data.links], rows)
    _check_indices("a link's target", [link.target for link in data.links], rows)
    _check_indices("an event's row", [event.row for event in data.events], rows)
    for what, records in (("line", data.lines), ("library call", data.library_calls)):
        _check_indices(f"a {what}'s stack", [record.stack for record in records], data.stacks)
        _check_indices(f"a {what}'s scope", [record.scope for record in records], data.scopes)
    for called in data.library_calls:
        _check_arguments((*called.arguments, called.result), [], MAX_DIMENSIONS)
    windows = (line.window for line in data.lines if line.window)
    if any(start > end for start, end in (*data.busy_spans, *data.import_spans, *windows)):
        raise InvalidProfileError("a span of time ends before it starts")
    _check_tree("stack", [node.parent for node in data.stacks])
    _check_tree("row", [row.parent for row in rows])
    _check_rows(rows)
    operands = [_check_call(call) for call in data.calls]
    feeds = Relation.FEEDS  # looking a member up takes as long as the rest of the loop
    for link in data.links:
        if link.relation is feeds:
            target = rows[link.target]
            if link.operand >= operands[target.call] and target.detail is not Detail.DROPPED:
                raise InvalidProfileError("a link names an operand that its row does not have")
    if len({section.name for section in data.sections}) < len(data.sections):
        raise InvalidProfileError("two sections have one name")
    for finding in data.findings or ():
        _check_finding(finding, rows)


def _check_indices(what: str, indices: Iterable[int], table: Sequence[object]) -> None:
    if (highest := max(indices, default=NOWHERE)) >= len(table):
        raise InvalidProfileError(f"{what} is number {highest} in a table of {len(table)}")


def _check_tree(what: str, parents: Sequence[int]) -> None:
    for index, parent in enumerate(parents):
        if parent >= index:
            raise InvalidProfileError(f"{what} {index} does not come after its parent")
    if max(tree_depths(parents)) > MAX_DEPTH:
        raise InvalidProfileError(f"a {what} is more than {MAX_DEPTH:,} deep")


def _check_rows(rows: Sequence[Row]) -> None:
    for index, row in enumerate(rows):
        timing = row.timing
        if row.internal and row.parent == NOWHERE:
            raise InvalidProfileError(f"row {index} is internal and has no parent")
        if timing.count < 0 or timing.timed < 0 or timing.total_ns < 0:
            raise InvalidProfileError(f"row {index} has a negative count or time")
        if not 0 <= timing.min_ns <= timing.max_ns:
            raise InvalidProfileError(f"row {index} has an impossible shortest call")
        if (work := row.work) and not work.timed <= work.completed <= work.commands:
            raise InvalidProfileError(f"row {index} has more finished commands than commands")
        for bucket, calls in timing.buckets:
            if calls < 0 or not 0 <= bucket <= _LAST_BUCKET:
                raise InvalidProfileError(f"row {index} has an impossible histogram")


def _check_call(call: Call) -> int:
    """Return how many array operands the call has."""
    arrays: list[Array] = []
    _check_arguments(call.arguments, arrays, MAX_DIMENSIONS)
    operands = len(arrays)
    _check_arguments((call.result,), arrays, MAX_DIMENSIONS)
    if len(call.names) > len(call.arguments) or call.keywords > len(call.arguments):
        raise InvalidProfileError("a call names more arguments than it has")
    if call.destination is not None and call.destination >= operands:
        raise InvalidProfileError("a call overwrites an operand that it does not have")
    return operands


def _check_arguments(arguments: Iterable[Argument | None], seen: list[Array], room: int) -> None:
    for argument in arguments:
        if isinstance(argument, Array):
            shape = argument.shape
            if not len(shape) == len(argument.strides) <= MAX_DIMENSIONS:
                raise InvalidProfileError("an array's shape and strides are impossible")
            if math.prod(filter(None, shape)) >= 2**63:
                raise InvalidProfileError("an array is impossibly large")
            for earlier in (argument.same_as, argument.shares_with):
                if earlier is not None and earlier >= len(seen):
                    raise InvalidProfileError("an array refers to an operand that is not before it")
            seen.append(argument)
        elif isinstance(argument, Items):
            if not room:
                raise InvalidProfileError("an argument is nested too deeply")
            _check_arguments(argument.items, seen, room - 1)


def _check_finding(finding: Finding, rows: Sequence[Row]) -> None:
    # Written so that a NaN fails each test.
    losses = [finding.lost_seconds, *(lost for _, lost in finding.row_losses)]
    if not (
        all(0 <= lost <= _MAX_SECONDS for lost in losses)
        and finding.speedup > 0
        and finding.calls >= 0
        and (finding.relative_error or 0) >= 0
    ):
        raise InvalidProfileError("a finding has an impossible figure")
    if not all(0 <= row < len(rows) for row, _ in finding.row_losses):
        raise InvalidProfileError("a finding names a row that does not exist")
    if finding.call is not None:
        _check_call(finding.call)
