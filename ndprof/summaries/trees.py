"""Call-site trees: the stacks that lead to a set of ops."""

import heapq
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

from ndprof.aggregators.stack_tree import Node, StackTree
from ndprof.graph.branches import ROOT
from ndprof.graph.context import Context
from ndprof.text.sources import Sources
from ndprof.text.tree_text import TreeKey, draw_tree
from ndprof.text.wording import counted, describe_call, duration


class _Totals(NamedTuple):
    """By the branch at which the ops were made."""

    calls: dict[int, int]
    time_ns: dict[int, int]
    sampled: set[int]


class CallSiteTree:
    """Frames from the outermost in, with the calls that each expression made as its leaves."""

    def __init__(
        self,
        context: Context,
        sources: Sources,
        calls_by_row: Mapping[int, int],
        marks: Callable[[int], str] = lambda row: "",
    ) -> None:
        self._context = context
        self._sources = sources
        #: How many calls of each row the tree holds.
        self.rows = calls_by_row
        self._marks = marks

    @property
    def events(self) -> int:
        """How many ops the tree holds."""
        return sum(self.rows.values())

    @property
    def unique_branches(self) -> int:
        """How many distinct stacks lead to them."""
        return len(self._totals.calls)

    @cached_property
    def root(self) -> Node[TreeKey]:
        """The whole tree. Children are keyed by `Frame`, and leaves by a description of a call."""
        return self._pruned(None)

    def headline(self) -> str:
        """Return `12 events, 2 unique branches, 4.10 ms`."""
        branches = counted(self.unique_branches, "unique branch", "unique branches")
        time = duration(sum(self._totals.time_ns.values()), bool(self._totals.sampled))
        return f"{counted(self.events, 'event')}, {branches}, {time}"

    def lines(self, *, width: int = 100, limit: int | None = 20, fold: bool = True) -> list[str]:
        """Draw the `limit` costliest branches. `fold` hides frames that only pass a call on."""
        left_out = 0 if limit is None else max(self.unique_branches - limit, 0)
        return draw_tree(self._pruned(limit), self._sources, width, limit, fold, left_out)

    def render(self, *, width: int = 100, limit: int | None = 20, fold: bool = True) -> str:
        """Return the headline and the drawing as one text."""
        if not self.rows:
            return "no events"
        return "\n".join([self.headline(), *self.lines(width=width, limit=limit, fold=fold)])

    def __repr__(self) -> str:
        return f"<CallSiteTree: {self.headline()}>"

    @cached_property
    def _totals(self) -> _Totals:
        rows, branch_of = self._context.data.rows, self._context.branches.of_stack
        calls_at, time_at, sampled = totals = _Totals({}, {}, set())
        for index, calls in self.rows.items():
            row = rows[index]
            timing, branch = row.timing, branch_of[row.stack]
            calls_at[branch] = calls_at.get(branch, 0) + calls
            time_at[branch] = time_at.get(branch, 0) + timing.share_ns(calls)
            if timing.timed < timing.count or calls < timing.count:
                sampled.add(branch)
        return totals

    def _pruned(self, limit: int | None) -> Node[TreeKey]:
        """Build the costliest branches. The others count at the last node that they share."""
        rows, branches = self._context.data.rows, self._context.branches
        calls_at, time_at, sampled = self._totals
        most = len(time_at) if limit is None else limit
        chosen = set(heapq.nlargest(most, time_at, key=time_at.__getitem__))
        tree: StackTree[TreeKey] = StackTree()
        nodes = {ROOT: tree.descend(())}
        for branch in branches.with_ancestors(chosen):
            nodes[branch] = tree.descend([branches.frame(branch)], nodes[branches.parent(branch)])
        nearest = branches.nearest(nodes)
        for branch, calls in calls_at.items():
            if branch not in chosen:
                tree.add(nodes[nearest[branch]], calls, time_at[branch], branch in sampled)
        for index, calls in self.rows.items():
            if (branch := branches.of_stack[rows[index].stack]) in chosen:
                timing = rows[index].timing
                call = describe_call(self._context.call(index), rows[index].detail)
                leaf = tree.descend([self._marks(index) + call], nodes[branch])
                tree.add(
                    leaf, calls, timing.share_ns(calls), timing.sampled or calls < timing.count
                )
        return tree.root
