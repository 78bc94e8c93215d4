"""The data of the flame graph, which `flame.js` draws: one tree, and several views of it."""

import heapq
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, TypeVar

from ndprof.graph.branches import ROOT
from ndprof.model.findings import PenaltyCause
from ndprof.reports.figures import share_of_run
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.other_work import IMPORTS, WAITING, other_work
from ndprof.text.terminal import clip, printable
from ndprof.text.wording import byte_size, cause_title, counted, duration

#: A view keeps this many of its largest boxes by each of time, bytes and count.
_BOXES_OF_ALL_OPS = 600
_BOXES_OF_A_PENALTY = 120
_LONGEST_EXPRESSION = 90

Item = TypeVar("Item")


class _Label(NamedTuple):
    kind: str
    name: str
    expression: str = ""
    location: str = ""


#: Its branch and label, its wall time, bytes and count, and whether the time is an estimate.
_Leaf = tuple[int, _Label, int, int, int, bool]


class _Figures(NamedTuple):
    #: Time, bytes and count.
    sizes: tuple[int, int, int]
    words: tuple[str, str, str]


def flame_graph(analysis: Analysis, causes: Sequence[PenaltyCause]) -> dict[str, Any]:
    """Return the views, of `causes` alone if any are given.

    A box is three indices: into its view's boxes, `labels` and `figures`. A view's `totals` give
    the figures of each op and library function, whichever of its boxes were cut.
    """
    graph = _Graph(analysis)
    counts = analysis.context.columns.counts
    ops = [graph.rows[row] for row in analysis.context.ops if counts[row]]
    views = []
    for cause in causes or PenaltyCause:
        events = analysis.penalties.events(cause)
        if events or causes:
            rows = [_part(graph.rows[row], calls) for row, calls in events.items() if calls]
            views.append(graph.view(cause.value, cause_title(cause), rows, _BOXES_OF_A_PENALTY))
    if not causes:
        views.insert(0, graph.all_ops(ops))
    if analysis.data.lines and not causes:
        views.insert(0, graph.whole_run(ops))
    return {
        "labels": list(graph.labels),
        "figures": list(graph.figures),
        "views": views,
        "wholes": (analysis.run_ns, analysis.allocated_bytes, analysis.total_ops),
    }


def _part(row: _Leaf, calls: int) -> _Leaf:
    branch, op, ns, allocated, count, _ = row
    if calls >= count:
        return row
    return branch, op, ns * calls // count, allocated * calls // count, calls, True


class _Graph:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._branches = branches = analysis.context.branches
        self._parents = [branches.parent(branch) for branch in range(max(branches.of_stack) + 1)]
        # What libraries do as they are imported has no share of the run, and goes in one box.
        self._imports = len(self._parents)
        self._parents.append(ROOT)
        clock, columns = analysis.account.clock, analysis.context.columns
        ops = [_Label("op", printable(call.op.name)) for call in analysis.data.calls]
        #: Read once: each view goes over them.
        self.rows: list[_Leaf] = list(
            zip(
                [
                    self._imports if clock.is_library_import(stack) else branches.of_stack[stack]
                    for stack in (row.stack for row in analysis.data.rows)
                ],
                map(ops.__getitem__, columns.calls),
                map(round, clock.row_times),
                columns.allocated_bytes,
                columns.counts,
                columns.sampled,
                strict=True,
            )
        )
        #: Many boxes share theirs, so the page holds each once.
        self.labels: dict[_Label, int] = {}
        self.figures: dict[_Figures, int] = {}

    def all_ops(self, ops: Sequence[_Leaf]) -> dict[str, Any]:
        return self.view("ops", "all ops", ops, _BOXES_OF_ALL_OPS) | {"totals": self._op_totals}

    def whole_run(self, ops: Sequence[_Leaf]) -> dict[str, Any]:
        """Return the view that has the time outside ops too."""
        account, name = self._analysis.account, "the whole run"
        leaves = [*ops, *self._outside_ops()]
        if (rest_ns := self._analysis.run_ns - sum(leaf[2] for leaf in leaves)) > 0:
            leaves.append((ROOT, _Label("outside", "(not sampled)"), rest_ns, 0, 0, True))
        # The ops that a call made are beside its box, and a part of its time all the same.
        called = {
            printable(calls.name): self._figures(round(account.wall_ns(calls)), 0, 0, 1)
            for calls in account.library_calls
        }
        view = self.view("run", name, leaves, _BOXES_OF_ALL_OPS)
        return view | {"name": name, "totals": called | self._op_totals}

    @cached_property
    def _op_totals(self) -> dict[str, int]:
        """As in the table of ops, where the time is added up over threads and imports."""
        return {
            printable(group.key): self._figures(
                round(self._analysis.account.clock.of_rows(group.rows)),
                group.allocated_bytes,
                group.count,
                group.sampled,
                shown_ns=group.total_ns,
            )
            for group in self._analysis.by_op
        }

    def view(self, key: str, name: str, leaves: Sequence[_Leaf], most: int) -> dict[str, Any]:
        """Return the `most` largest boxes by each measure, and one for every op or function."""
        columns = self._branch_totals(leaves)
        by_label = defaultdict(list)
        for leaf in leaves:
            by_label[leaf[1]].append(leaf)
        samples = {max(group, key=operator.itemgetter(2))[:2] for group in by_label.values()}
        reached = [ROOT, *compress(range(1, len(self._parents)), columns[4][1:])]
        # A node is no larger than its parent and comes after it, so it is always cut first.
        needed = self._with_callers([branch for branch, _ in samples])
        branches = needed.union(_largest(reached, columns, most))
        nodes: dict[tuple[int, _Label | None], Sequence[int]] = {
            (branch, None): [column[branch] for column in columns[:4]]
            for branch in sorted(branches)
        }
        for branch, op, *own in [leaf for leaf in leaves if leaf[0] in branches]:
            totals = nodes.get((branch, op), (0, 0, 0, 0))
            nodes[branch, op] = list(map(operator.add, totals, own))
        keys = list(nodes)
        largest = _largest(range(len(keys)), list(zip(*nodes.values(), strict=True)), most)
        kept = {*(keys[index] for index in largest), *samples, *((at, None) for at in needed)}
        places = {node: place for place, node in enumerate(filter(kept.__contains__, keys))}

        boxes: list[tuple[int, int, int]] = []
        for branch, own_label in places:
            parent = places.get((branch if own_label else self._parents[branch], None), -1)
            label = (own_label or self._label(branch)) if boxes else _Label("root", name)
            figures = self._figures(*nodes[branch, own_label])
            boxes.append((parent, _index(self.labels, label), figures))
        is_cut = len(branches) < len(reached) or len(kept) < len(keys)
        note = f"Showing the {len(boxes):,} largest boxes. The others count in their callers."
        return {
            "key": key,
            "name": f"{name} ({columns[2][ROOT]:,})",
            "boxes": boxes,
            "totals": {
                label.name: self._figures(*map(sum, list(zip(*group, strict=True))[2:]))
                for label, group in by_label.items()
                if label.kind == "op"
            },
            "note": note if is_cut else "",
        }

    def _outside_ops(self) -> Iterator[_Leaf]:
        account, branch_of = self._analysis.account, self._branches.of_stack
        times = [
            (stack, name, account.clock.of_lines(ns, stack))
            for stack, name, ns, _ in other_work(self._analysis.data)
            if name not in (IMPORTS, WAITING)
        ]
        times += ((stack, WAITING, split.waiting) for stack, split in account.by_stack.items())
        for stack, name, ns in times:
            if name in self._analysis.library_calls:
                label = _Label("call", printable(name), "outside its ops")
                yield branch_of[stack], label, max(round(ns), 0), 0, 0, True
            elif ns > 0:
                yield branch_of[stack], _Label("outside", name), round(ns), 0, 0, True

    def _with_callers(self, branches: Sequence[int]) -> set[int]:
        own = [branch for branch in branches if branch != self._imports]
        return {ROOT, *branches, *self._branches.with_ancestors(own)}

    def _branch_totals(self, leaves: Sequence[_Leaf]) -> list[list[int]]:
        """Return the time, bytes, count, estimated leaves and all leaves below each branch."""
        parents = self._parents
        times, sizes, counts, estimates, held = columns = [[0] * len(parents) for _ in range(5)]
        for branch, _, ns, allocated, count, estimated in leaves:
            times[branch] += ns
            sizes[branch] += allocated
            counts[branch] += count
            estimates[branch] += estimated
            held[branch] += 1
        for branch in range(len(parents) - 1, ROOT, -1):
            if held[branch]:
                parent = parents[branch]
                for column in columns:
                    column[parent] += column[branch]
        return columns

    def _label(self, branch: int) -> _Label:
        if branch == self._imports:
            return _Label("outside", IMPORTS, "their time is no part of the run")
        frame, sources = self._branches.frame(branch), self._analysis.sources
        return _Label(
            "library" if frame.library else "user",
            printable(frame.function),
            clip(sources.expression(frame), _LONGEST_EXPRESSION),
            sources.location(frame),
        )

    def _figures(
        self, ns: int, allocated: int, calls: int, estimates: int, shown_ns: int = 0
    ) -> int:
        shown = duration(shown_ns or ns, estimates > 0)
        time = f"{shown}, {share_of_run(self._analysis, ns)} of the run"
        words = time, byte_size(allocated), counted(calls, "op")
        return _index(self.figures, _Figures((ns, allocated, calls), words))


def _largest(indices: Sequence[int], columns: Sequence[Sequence[int]], most: int) -> set[int]:
    """Return those that are among the `most` largest by time, bytes or count."""
    tops = (heapq.nlargest(most, indices, key=column.__getitem__) for column in columns[:3])
    return {index for top in tops for index in top}


def _index(table: dict[Item, int], item: Item) -> int:
    return table.setdefault(item, len(table))
