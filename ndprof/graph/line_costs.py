"""The wall time that the user's expressions take outside ops: the interpreter's, and libraries'."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from ndprof.graph.context import Context
from ndprof.model.record import NOWHERE
from ndprof.model.wall import WallClock, user_stacks

#: Without line times, only this much of the time after a call is taken to be the interpreter's.
_LONGEST_GAP_NS = 2000


class LineCosts:
    """An expression is known by the stack that ends in it, so each of its callers counts apart."""

    def __init__(self, context: Context, wall: WallClock) -> None:
        self._context = context
        self._wall = wall
        self._user_stacks = user_stacks(context.data)

    def stack_of(self, row: int) -> int:
        """Return the user's expression that led to a row, or else the row's own stack."""
        stack = self._context.data.rows[row].stack
        return stack if self._user_stacks[stack] == NOWHERE else self._user_stacks[stack]

    def shares(self, stacks: Iterable[int], share: float) -> dict[int, tuple[float, float]]:
        """Return the `lines` of a fix that saves one share of all the time of some expressions.

        There are none where sampling found less time than the ops are known to have taken.
        """
        times = {stack: self.outside_ops[stack] for stack in stacks if stack in self.outside_ops}
        return (
            {stack: (ns, share) for stack, ns in times.items()} if sum(times.values()) > 0 else {}
        )

    def shares_up_to(self, stacks: Iterable[int], most_ns: float) -> dict[int, tuple[float, float]]:
        """Return the same for a fix that saves all of it, but no more than so much."""
        whole = self.shares(stacks, 1)
        return self.shares(whole, min(most_ns / max(sum(ns for ns, _ in whole.values()), 1), 1))

    @cached_property
    def outside_ops(self) -> Mapping[int, float]:
        """The nanoseconds of each expression. Lines are sampled, so one alone may be negative."""
        data, wall = self._context.data, self._wall
        times: defaultdict[int, float] = defaultdict(float)
        for line in data.lines:
            if line.stack != NOWHERE:
                times[line.stack] += wall.of_lines(line.working_ns, line.stack)
        for index in self._context.ops:
            row = data.rows[index]
            if data.lines and self._user_stacks[row.stack] != NOWHERE:
                outside_ns = -row.timing.total_ns
            else:
                outside_ns = min(row.gap_ns, row.count * _LONGEST_GAP_NS)
            times[self.stack_of(index)] += wall.of_row(index, outside_ns)
        return dict(times)
