"""The data of the flame graph, which `flame.js` draws: one tree, and a view of it per penalty."""

import heapq
import operator
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple, TypeVar

from ndprof.graph.branches import ROOT
from ndprof.model.findings import PenaltyCause
from ndprof.summaries.analysis import Analysis
from ndprof.text.terminal import clip, printable
from ndprof.text.wording import byte_size, cause_title, counted, duration, percent

#: A view keeps this many of its largest boxes by each of time, bytes and count.
_BOXES_OF_ALL_OPS = 600
_BOXES_OF_A_PENALTY = 120
_LONGEST_EXPRESSION = 90

Item = TypeVar("Item")
#: Its branch, op, time, bytes and count, and whether the time is an estimate.
_Row = tuple[int, str, int, int, int, bool]


class _Label(NamedTuple):
    kind: str
    name: str
    expression: str = ""
    location: str = ""


class _Figures(NamedTuple):
    #: Time, bytes and count.
    sizes: tuple[int, int, int]
    words: tuple[str, str, str]


def flame_graph(analysis: Analysis) -> dict[str, Any]:
    """Return the views. A box is three indices: into its view's boxes, `labels` and `figures`."""
    graph = _Graph(analysis)
    counts = analysis.context.columns.counts
    ops = [graph.rows[row] for row in analysis.context.ops if counts[row]]
    views = [graph.view("all ops", ops, _BOXES_OF_ALL_OPS)]
    for cause in PenaltyCause:
        if events := analysis.penalties.events(cause):
            rows = [_part(graph.rows[row], calls) for row, calls in events.items() if calls]
            views.append(graph.view(cause_title(cause), rows, _BOXES_OF_A_PENALTY))
    return {"labels": list(graph.labels), "figures": list(graph.figures), "views": views}


def _part(row: _Row, calls: int) -> _Row:
    branch, op, ns, allocated, count, _ = row
    if calls >= count:
        return row
    return branch, op, ns * calls // count, allocated * calls // count, calls, True


class _Graph:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._branches = branches = analysis.context.branches
        self._parents = [branches.parent(branch) for branch in range(max(branches.of_stack) + 1)]
        columns = analysis.context.columns
        names = [call.op.name for call in analysis.data.calls]
        #: Read once: each view goes over them.
        self.rows: list[_Row] = list(
            zip(
                [branches.of_stack[row.stack] for row in analysis.data.rows],
                map(names.__getitem__, columns.calls),
                columns.times_ns,
                columns.allocated_bytes,
                columns.counts,
                columns.sampled,
                strict=True,
            )
        )
        #: Many boxes share theirs, so the page holds each once.
        self.labels: dict[_Label, int] = {}
        self.figures: dict[_Figures, int] = {}

    def view(self, name: str, rows: Sequence[_Row], most: int) -> dict[str, Any]:
        """Return the `most` largest boxes by each measure."""
        columns = self._branch_totals(rows)
        reached = [ROOT, *compress(range(1, len(self._parents)), columns[2][1:])]
        # A node is no larger than its parent and comes after it, so it is always cut first.
        branches = _largest(reached, columns, most)
        is_kept = set(branches)
        nodes: dict[tuple[int, str | None], list[int]] = {
            (branch, None): [column[branch] for column in columns] for branch in branches
        }
        for branch, op, *own in [row for row in rows if row[0] in is_kept]:
            totals = nodes.get((branch, op), (0, 0, 0, 0))
            nodes[branch, op] = list(map(operator.add, totals, own))
        keys = list(nodes)
        kept = _largest(range(len(keys)), list(zip(*nodes.values(), strict=True)), most)
        places = {keys[index]: place for place, index in enumerate(kept)}

        boxes: list[tuple[int, int, int]] = []
        for branch, leaf in places:
            parent = places.get((self._parents[branch] if leaf is None else branch, None), -1)
            label = self._label(branch, leaf) if boxes else _Label("root", name)
            figures = self._figures(*nodes[branch, leaf])
            boxes.append((parent, _index(self.labels, label), _index(self.figures, figures)))
        is_cut = len(branches) < len(reached) or len(kept) < len(keys)
        note = f"Showing the {len(boxes):,} largest boxes. The others count in their callers."
        return {"name": f"{name} ({columns[2][ROOT]:,})", "boxes": boxes, "note": note * is_cut}

    def _branch_totals(self, rows: Sequence[_Row]) -> list[list[int]]:
        """Return the time, the bytes, the count and the estimated rows below each branch."""
        parents = self._parents
        times, sizes, counts, estimates = columns = [[0] * len(parents) for _ in range(4)]
        for branch, _, ns, allocated, count, estimated in rows:
            times[branch] += ns
            sizes[branch] += allocated
            counts[branch] += count
            estimates[branch] += estimated
        for branch in range(len(parents) - 1, ROOT, -1):
            if counts[branch]:
                parent = parents[branch]
                times[parent] += times[branch]
                sizes[parent] += sizes[branch]
                counts[parent] += counts[branch]
                estimates[parent] += estimates[branch]
        return columns

    def _label(self, branch: int, op: str | None) -> _Label:
        if op is not None:
            return _Label("op", printable(op))
        frame, sources = self._branches.frame(branch), self._analysis.sources
        return _Label(
            "library" if frame.library else "user",
            printable(frame.function),
            clip(sources.expression(frame), _LONGEST_EXPRESSION),
            sources.location(frame),
        )

    def _figures(self, ns: int, allocated: int, calls: int, estimates: int) -> _Figures:
        time = f"{duration(ns, estimates > 0)}, {percent(ns, self._analysis.run_ns)}"
        return _Figures((ns, allocated, calls), (time, byte_size(allocated), counted(calls, "op")))


def _largest(indices: Sequence[int], columns: Sequence[Sequence[int]], most: int) -> list[int]:
    """Return, in order, those that are among the `most` largest by time, bytes or count."""
    tops = (heapq.nlargest(most, indices, key=column.__getitem__) for column in columns[:3])
    return sorted({index for top in tops for index in top})


def _index(table: dict[Item, int], item: Item) -> int:
    return table.setdefault(item, len(table))
