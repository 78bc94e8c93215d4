"""What each stack spent outside array ops, for the views that show whole stacks."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.model.data import ProfileData
from ndprof.model.record import NOWHERE
from ndprof.model.wall import stacks_in_imports, user_stacks

IMPORTS, WAITING = "(imports)", "(waiting)"


class Work(NamedTuple):
    stack: int
    #: A library function, or a kind of work in brackets.
    name: str
    #: Added up over processes. Sampling error can take it below 0.
    ns: int
    calls: int = 0


def other_work(data: ProfileData) -> Iterator[Work]:
    """Yield what the lines took beyond their ops, which have stacks of their own."""
    yield Work(NOWHERE, IMPORTS, data.import_ns)
    owners, importing = user_stacks(data), stacks_in_imports(data)
    in_library = Counter[int]()
    for line in data.lines:
        yield Work(line.stack, "(interpreter)", line.interpreter_ns)
        yield Work(line.stack, WAITING, line.waiting_ns)
        in_library[line.stack] += line.library_ns
    for row in data.rows:
        if not (row.internal or importing[row.stack] or owners[row.stack] == row.stack):
            in_library[owners[row.stack]] -= row.timing.total_ns
    called = Counter[int]()
    for call in data.library_calls:
        called[call.stack] += call.working_ns
    for call in data.library_calls:
        own_ns = in_library[call.stack] * call.working_ns // max(called[call.stack], 1)
        yield Work(call.stack, call.name, own_ns, call.calls)
    for stack, library_ns in in_library.items():
        if not called[stack]:
            yield Work(stack, "(libraries)", library_ns)
