"""What the causes that are priced from recorded times have to go by."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from ndprof.analysis.fixes.loops import Loop, python_loops
from ndprof.graph.flow import Flow, Node
from ndprof.model.record import NOWHERE

#: Only so many rows are looked at closely, so that a huge profile is priced quickly.
_MOST_ROWS = 1000
_MOST_LOOP_ROWS = 5000


class Ledger:
    def __init__(self, flow: Flow, least_ns: float) -> None:
        self.flow = flow
        #: The smallest loss that is worth a finding.
        self.least_ns = least_ns
        self.fixed_costs: Mapping[str, int] = dict(flow.data.fixed_costs)

    def costliest(self, rows: Iterable[int], limit: int = _MOST_ROWS) -> list[Node]:
        """Return the rows with the most time, in functions where enough is spent for a finding."""
        spent, least_ns = self._spent, self.least_ns / 2
        on_host = (row for row in rows if row not in self.flow.context.on_device)
        costly = (row for row in on_host if self._function_totals[self._functions[row]] >= least_ns)
        return list(map(self.flow.node, heapq.nlargest(limit, costly, key=spent.__getitem__)))

    @cached_property
    def loops(self) -> list[Loop]:
        nodes = self.costliest(range(len(self.flow.data.rows)), _MOST_LOOP_ROWS)
        return list(python_loops(sorted(nodes, key=lambda node: node.index), self.fixed_costs))

    @cached_property
    def _spent(self) -> list[int]:
        return [row.timing.total_ns + row.gap_ns for row in self.flow.data.rows]

    @cached_property
    def _functions(self) -> list[int]:
        """For each row, a number for the function that made it, or the op that it is a part of."""
        data = self.flow.data
        numbers: dict[tuple[str, int], int] = {}
        frames = [
            numbers.setdefault((f.filename, f.first_lineno), len(numbers)) for f in data.frames
        ]
        functions: list[int] = []
        for row in data.rows:
            if row.parent != NOWHERE:
                functions.append(functions[row.parent])
            else:
                functions.append(
                    NOWHERE if row.stack == NOWHERE else frames[data.stacks[row.stack].frame]
                )
        return functions

    @cached_property
    def _function_totals(self) -> dict[int, int]:
        totals: defaultdict[int, int] = defaultdict(int)
        for function, spent in zip(self._functions, self._spent, strict=True):
            totals[function] += spent
        return totals
