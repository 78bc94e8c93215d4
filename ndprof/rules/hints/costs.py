"""A profile as the hints see it: where enough time goes for a finding."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

from ndprof.graph.buffers import Buffers
from ndprof.graph.flow import Flow, Node
from ndprof.graph.line_costs import LineCosts
from ndprof.model.calls import Effect
from ndprof.model.wall import WallClock
from ndprof.ops.access import Access
from ndprof.rules.hints.names import Names
from ndprof.source.module import Project

#: Only so many rows are looked at closely, so that a huge profile is priced quickly.
_MOST_ROWS = 1000
#: Below this, a call is nearly all fixed cost, and no other layout or dtype will show.
_LEAST_CALL_NS = 2000
#: Many ops can pay for one root cause, so each counts from this share of the smallest loss.
_LEAST_PART = 1 / 50


class Costs:
    def __init__(self, project: Project, least_ns: float) -> None:
        self.project = project
        self.context = context = project.context
        self.data = context.data
        #: The smallest loss that is worth a finding.
        self.least_ns = least_ns
        self.flow = Flow(context)
        self.wall = WallClock(self.data)
        self.lines = LineCosts(context, self.wall)
        self.names = Names(project)
        self.buffers = Buffers(self.flow, lambda use: self.names.label(*use))
        #: What a call of each op costs on next to no data, as far as that was measured.
        self.fixed_costs: Mapping[str, int] = dict(self.data.fixed_costs)

    def costliest(self, rows: Iterable[int], limit: int = _MOST_ROWS) -> list[Node]:
        """Return those of NumPy's rows that took the most time, with the interpreter's after."""
        on_device, all_rows, is_import = (
            self.context.on_device,
            self.data.rows,
            self.wall.is_library_import,
        )
        on_host = (row for row in rows if not (row in on_device or is_import(all_rows[row].stack)))
        return list(map(self.flow.node, heapq.nlargest(limit, on_host, self._spent.__getitem__)))

    @cached_property
    def computing(self) -> list[Node]:
        """The program's ops that compute something and took any time, the costliest first."""
        context = self.context
        rows = (row for row in context.ops if context.call(row).effect is Effect.COMPUTE)
        least_ns = _LEAST_PART * self.least_ns
        return [n for n in self.costliest(rows) if n.is_described and n.steady_ns >= least_ns]

    @cached_property
    def ops(self) -> list[Node]:
        """Those of them whose calls are long enough for a fix to each call to show."""
        return [node for node in self.computing if node.call_ns >= _LEAST_CALL_NS and node.count]

    def ops_where(self, holds: Callable[[Access], object]) -> Iterator[Node]:
        return (node for node in self.ops if holds(node.access))

    def ops_named(self, *meanings: str) -> Iterator[Node]:
        """Yield the ops of some names that succeeded, however they were spelled."""
        return (n for n in self.ops if n.meaning in meanings and n.call.arguments and n.call.result)

    @cached_property
    def _spent(self) -> list[int]:
        return [row.timing.total_ns + row.gap_ns for row in self.data.rows]
