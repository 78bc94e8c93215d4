"""Adds profiles up. Neither the order nor the grouping of the parts changes the result."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from ndprof.aggregators.timing import merge_timings
from ndprof.model.calls import Call
from ndprof.model.data import ProfileData, Source
from ndprof.model.device import total_work
from ndprof.model.ending import Ending, add_endings
from ndprof.model.environment import Environment
from ndprof.model.lines import LibraryCall, LineTime, Usage
from ndprof.model.merge_findings import FindingTotals
from ndprof.model.record import NOWHERE, Record, tree_depths
from ndprof.model.rows import Event, Link, Row, Scope, SectionTimes
from ndprof.model.spans import Overlap, Span, hull
from ndprof.model.stacks import Frame, StackNode

Key = TypeVar("Key", bound=Hashable)
Counted = TypeVar("Counted", bound=Record)
Rules = Mapping[str, Callable[[Any], object]]

# How the figures of two records with one key combine. Each rule must be associative and
# commutative. A new field of a row goes here, or among the traits that tell rows apart.
ROW_RULES: Rules = {
    "timing": merge_timings,
    "first_ns": sum,
    "first_calls": sum,
    "allocated_bytes": sum,
    "peak_bytes": max,
    "gap_ns": sum,
    "unread": sum,
    "waited_ns": sum,
    "work": total_work,
}
LINK_RULES: Rules = dict.fromkeys(("count", "last_uses", "only_uses"), sum)
SECTION_RULES: Rules = dict.fromkeys(set(SectionTimes.__struct_fields__) - {"name"}, sum)
LINE_RULES: Rules = {
    **dict.fromkeys(set(LineTime.__struct_fields__) - {"stack", "scope"}, sum),
    "window": hull,
}
LIBRARY_RULES: Rules = {
    **dict.fromkeys(("calls", "total_ns", "overhead_ns", "waiting_ns"), sum),
    "exact": all,
}
LIBRARY_TRAITS = ("name", "arguments", "names", "result")
USAGE_RULES: Rules = {"user_ns": sum, "system_ns": sum, "page_faults": sum, "page_bytes": max}

SOURCES_DIFFER = "Some source is not shown: the merged profiles do not all hold the same text."


def merge(parts: Iterable[ProfileData]) -> ProfileData:
    """Return the sum of `parts`, which are read one at a time."""
    merger = Merger()
    for part in parts:
        merger.add(part)
    return merger.result()


class Merger:
    """A running sum. Adding a part costs its own size, whatever has been added before."""

    def __init__(self) -> None:
        self._frames: _Numbering[Frame] = _Numbering()
        self._calls: _Numbering[Call] = _Numbering()
        self._scopes: _Numbering[Scope] = _Numbering()
        # Keys hold no enums, or the program's garbage collector would go through them all.
        #: `(parent, frame)`, and `(parent, stack, call, scope, traits)`.
        self._stacks: _Numbering[tuple[int, int]] = _Numbering()
        self._row_keys: _Numbering[tuple[int, int, int, int, object]] = _Numbering()
        self._rows: _Totals[int, Row] = _Totals(ROW_RULES)
        self._links: _Totals[tuple[int, ...], Link] = _Totals(LINK_RULES)
        self._sections: _Totals[str, SectionTimes] = _Totals(SECTION_RULES)
        #: Both by `(stack, scope, ...)`.
        self._lines: _Totals[tuple[Any, ...], LineTime] = _Totals(LINE_RULES)
        self._library_calls: _Totals[tuple[Any, ...], LibraryCall] = _Totals(LIBRARY_RULES)
        self._usage: _Totals[None, Usage] = _Totals(USAGE_RULES)
        self._usage.add(None, Usage())
        self._busy_spans: list[Span] = []
        self._import_spans: list[Span] = []
        self._priced_span_ns = 0
        self._events: list[Event] = []
        self._findings = FindingTotals()
        self._sources = _AgreedSources()
        self._peak_bytes = 0
        self._held: Counter[int] = Counter()
        self._fixed_costs: dict[str, int] = {}
        self._notes: set[str] = set()
        self._environments: set[Environment] = set()
        self._endings: list[Ending] = []
        self._directories: set[str] = set()
        self._wall_ns = self._process_ns = self._processes = self._import_ns = 0

    def add(self, part: ProfileData) -> None:
        stacks = self._add_stacks(part)
        scopes = [self._scopes[scope] for scope in part.scopes]
        rows = self._add_rows(part, stacks, scopes)
        for line in part.lines:
            self._lines.add((stacks[line.stack], scopes[line.scope]), line)
        traits = attrgetter(*LIBRARY_TRAITS)
        for call in part.library_calls:
            self._library_calls.add((stacks[call.stack], scopes[call.scope], traits(call)), call)
        for link in part.links:
            key = (rows[link.source], rows[link.target], int(link.relation), link.operand)
            self._links.add(key, link)
        for section in part.sections:
            self._sections.add(section.name, section)
        self._events += (replace(event, row=rows[event.row]) for event in part.events)
        self._add_held_bytes(part, rows)
        self._findings.add(part, rows)
        self._sources.add(part)
        for name, cost in part.fixed_costs:
            self._fixed_costs[name] = min(cost, self._fixed_costs.get(name, cost))
        self._notes.update(part.notes)
        self._environments.update(part.environments)
        self._endings += part.endings
        self._directories.add(part.directory)
        self._wall_ns = max(self._wall_ns, part.wall_ns)
        self._process_ns += part.process_ns
        self._processes += part.processes
        self._import_ns += part.import_ns
        self._usage.add(None, part.usage)
        self._busy_spans += part.busy_spans
        self._import_spans += part.import_spans
        self._priced_span_ns += part.priced_span_ns or Overlap(part.busy_spans).covered_ns

    def _add_stacks(self, part: ProfileData) -> list[int]:
        """Return the number of each stack. A last item maps `NOWHERE`, which is -1, to itself."""
        frames = [self._frames[frame] for frame in part.frames]
        stacks = [NOWHERE] * (len(part.stacks) + 1)
        for index, node in enumerate(part.stacks):
            stacks[index] = self._stacks[stacks[node.parent], frames[node.frame]]
        return stacks

    def _add_rows(self, part: ProfileData, stacks: list[int], scopes: list[int]) -> list[int]:
        """Return the number of each row, and `NOWHERE` last."""
        calls = [self._calls[call] for call in part.calls]
        rows = [NOWHERE] * (len(part.rows) + 1)
        for index, row in enumerate(part.rows):
            traits = row.internal, int(row.detail)
            rows[index] = number = self._row_keys[
                rows[row.parent], stacks[row.stack], calls[row.call], scopes[row.scope], traits
            ]
            self._rows.add(number, row)
        return rows

    def _add_held_bytes(self, part: ProfileData, rows: Sequence[int]) -> None:
        """Keep the holders of the highest peak: the parts' peaks did not happen at one time."""
        peak_bytes = max((row.peak_bytes for row in part.rows), default=0)
        if peak_bytes > self._peak_bytes:
            self._peak_bytes = peak_bytes
            self._held.clear()
        if peak_bytes == self._peak_bytes:
            held: Counter[int] = Counter()
            for number, row in zip(rows, part.rows, strict=False):
                if row.held_bytes:
                    held[number] += row.held_bytes
            for number, size in held.items():
                self._held[number] = max(size, self._held[number])

    def result(self) -> ProfileData:
        """Return the sum so far, with every table in an order that its contents decide."""
        sorted_frames = sorted(self._frames)
        sorted_calls = sorted(self._calls, key=repr)
        sorted_scopes = sorted(self._scopes)
        frames = self._frames.places(sorted_frames)
        calls = self._calls.places(sorted_calls)
        scopes = self._scopes.places(sorted_scopes)
        nodes, stacks = _sort_tree([(parent, frames[frame]) for parent, frame in self._stacks])
        row_keys, rows = _sort_tree(
            [
                (parent, stacks[stack], calls[call], scopes[scope], traits)
                for parent, stack, call, scope, traits in self._row_keys
            ]
        )
        links = [
            replace(self._links.total(key), source=rows[key[0]], target=rows[key[1]])
            for key in self._links.firsts
        ]

        def renumbered(totals: _Totals[tuple[Any, ...], Counted]) -> list[Counted]:
            return [
                replace(totals.total(key), stack=stacks[key[0]], scope=scopes[key[1]])
                for key in totals.firsts
            ]

        findings = self._findings.result(rows)
        return ProfileData(
            directory=min(self._directories - {""}, default=""),
            frames=tuple(sorted_frames),
            stacks=tuple(StackNode(parent, frame) for parent, frame, _ in nodes),
            calls=tuple(sorted_calls),
            scopes=tuple(sorted_scopes),
            rows=tuple(
                replace(
                    self._rows.total(number),
                    parent=parent,
                    stack=stack,
                    call=call,
                    scope=scope,
                    held_bytes=self._held.get(number, 0),
                )
                for parent, stack, call, scope, _, number in row_keys
            ),
            links=tuple(sorted(links)),
            sections=tuple(map(self._sections.total, sorted(self._sections.firsts))),
            events=tuple(sorted(replace(event, row=rows[event.row]) for event in self._events)),
            sources=self._sources.result(),
            findings=findings,
            fixed_costs=tuple(sorted(self._fixed_costs.items())),
            wall_ns=self._wall_ns,
            process_ns=self._process_ns,
            processes=self._processes,
            notes=tuple(sorted(self._notes | self._sources.notes())),
            environments=tuple(sorted(self._environments)),
            endings=add_endings(self._endings),
            lines=tuple(sorted(renumbered(self._lines), key=attrgetter("stack", "scope"))),
            library_calls=tuple(sorted(renumbered(self._library_calls), key=repr)),
            import_ns=self._import_ns,
            usage=self._usage.total(None),
            busy_spans=tuple(sorted(self._busy_spans)),
            import_spans=tuple(sorted(self._import_spans)),
            priced_span_ns=0 if findings is None else self._priced_span_ns,
        )


class _Numbering(dict[Key, int]):
    """Numbers each key the first time that it is looked up."""

    def __missing__(self, key: Key) -> int:
        number = self[key] = len(self)
        return number

    def places(self, ordered: Iterable[Key]) -> list[int]:
        """Return, for each number, the place of its key in `ordered`."""
        places = [0] * len(self)
        for place, key in enumerate(ordered):
            places[self[key]] = place
        return places


class _Totals(Generic[Key, Counted]):
    """Records grouped by key. They are combined in batches, which is faster than in pairs."""

    BATCH = 32

    def __init__(self, rules: Rules) -> None:
        self._rules = [(field, attrgetter(field), rule) for field, rule in rules.items()]
        # Most keys come once, and a list for each would keep the garbage collector busy.
        self.firsts: dict[Key, Counted] = {}
        self._others: defaultdict[Key, list[Counted]] = defaultdict(list)

    def add(self, key: Key, record: Counted) -> None:
        if key not in self.firsts:
            self.firsts[key] = record
            return
        others = self._others[key]
        others.append(record)
        if len(others) == self.BATCH:
            self.firsts[key] = self.total(key)
            others.clear()

    def total(self, key: Key) -> Counted:
        if key not in self._others:
            return self.firsts[key]
        group = [self.firsts[key], *self._others[key]]
        figures = {field: rule(map(read, group)) for field, read, rule in self._rules}
        return replace(group[0], **figures)


def _sort_tree(nodes: Sequence[tuple[Any, ...]]) -> tuple[list[tuple[Any, ...]], list[int]]:
    """Sort `(parent, *key)` by depth, then by parent and key.

    Return them as `(parent's place, *key, old index)`, and the place of each old index.
    """
    levels: defaultdict[int, list[int]] = defaultdict(list)
    for index, depth in enumerate(tree_depths([node[0] for node in nodes])[:-1]):
        levels[depth].append(index)
    ordered: list[tuple[Any, ...]] = []
    places = [NOWHERE] * (len(nodes) + 1)
    for level in levels.values():
        for node in sorted([(places[nodes[old][0]], *nodes[old][1:], old) for old in level]):
            places[node[-1]] = len(ordered)
            ordered.append(node)
    return ordered, places


class _AgreedSources:
    """The text of each file that every part with a frame in it holds, and holds alike."""

    def __init__(self) -> None:
        self._lines: defaultdict[str, dict[int, str]] = defaultdict(dict)
        self._digests: defaultdict[str, set[str]] = defaultdict(set)
        self._doubted: set[str] = set()

    def add(self, part: ProfileData) -> None:
        sources = {source.filename: source.lines for source in part.sources}
        for source in part.sources:
            self._digests[source.filename].add(source.digest)
        for filename in {frame.filename for frame in part.frames}:
            if filename not in sources:
                self._doubted.add(filename)
                continue
            known = self._lines[filename]
            if any(known.setdefault(number, text) != text for number, text in sources[filename]):
                self._doubted.add(filename)

    def result(self) -> tuple[Source, ...]:
        return tuple(
            Source(filename, tuple(sorted(self._lines[filename].items())), self._digest(filename))
            for filename in sorted(self._lines.keys() - self._doubted)
        )

    def _digest(self, filename: str) -> str:
        digest, *others = self._digests[filename]
        return "" if others else digest

    def notes(self) -> set[str]:
        return set() if self._doubted.isdisjoint(self._lines) else {SOURCES_DIFFER}
