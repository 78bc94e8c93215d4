"""The rows, library calls and line times of a profile, by their place in a file."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from ndprof.graph.context import Context
from ndprof.model.lines import LibraryCall

#: First line, its column, last line, and the column after the end, as `ast` counts them.
Span = tuple[int, int, int, int]


class Places:
    """Indexes the whole profile once. Stacks are given by their index in `data.stacks`."""

    def __init__(self, context: Context) -> None:
        self.context = context
        data = context.data
        self.stacks: defaultdict[str, defaultdict[Span, list[int]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._children: defaultdict[int, list[int]] = defaultdict(list)
        for index, node in enumerate(data.stacks):
            frame = data.frames[node.frame]
            span = frame.lineno, frame.colno, frame.end_lineno, frame.end_colno
            self.stacks[frame.filename][span].append(index)
            self._children[node.parent].append(index)
        self.rows: defaultdict[int, list[int]] = defaultdict(list)
        for row in context.ops:
            if data.rows[row].count:
                self.rows[data.rows[row].stack].append(row)
        self.library_calls: defaultdict[int, list[LibraryCall]] = defaultdict(list)
        for call in data.library_calls:
            self.library_calls[call.stack].append(call)

    def calls(self, stack: int) -> Sequence[int]:
        """Return the stacks that are one frame longer than this one."""
        return self._children.get(stack, ())

    def below(self, stacks: Iterable[int]) -> set[int]:
        """Return the stacks, and all that continue them."""
        found, pending = set(), list(stacks)
        while pending:
            if (stack := pending.pop()) not in found:
                found.add(stack)
                pending += self._children.get(stack, ())
        return found

    def nanoseconds_below(self, stacks: Iterable[int]) -> int:
        """Line times are sampled and may miss a short line, and rows miss all but ops."""
        given = set(stacks)
        outermost = [stack for stack in given if given.isdisjoint(self._callers(stack))]
        return max(sum(totals[stack] for stack in outermost) for totals in self._totals_below)

    def _callers(self, stack: int) -> Iterator[int]:
        nodes = self.context.data.stacks
        while (stack := nodes[stack].parent) >= 0:
            yield stack

    @cached_property
    def _totals_below(self) -> tuple[Counter[int], Counter[int]]:
        """The time of ops, and that of lines, in each stack and all that continue it."""
        data = self.context.data
        in_ops, in_lines = Counter[int](), Counter[int]()
        for stack, rows in self.rows.items():
            in_ops[stack] = sum(data.rows[row].timing.total_ns for row in rows)
        for line in data.lines:
            in_lines[line.stack] += line.working_ns
        for stack in reversed(range(len(data.stacks))):  # each comes after its caller
            for totals in in_ops, in_lines:
                totals[data.stacks[stack].parent] += totals[stack]
        return in_ops, in_lines


class FilePlaces:
    """The part of the index that one file has."""

    def __init__(self, places: Places, filename: str) -> None:
        self.context = places.context
        self._places = places
        self._stacks: Mapping[Span, list[int]] = places.stacks.get(filename, {})

    @property
    def spans(self) -> Iterable[Span]:
        return self._stacks.keys()

    def rows_at(self, span: Span) -> Iterator[int]:
        return (row for stack in self._stacks[span] for row in self._places.rows.get(stack, ()))

    def library_calls_at(self, span: Span) -> Iterator[LibraryCall]:
        calls = self._places.library_calls
        return (call for stack in self._stacks[span] for call in calls.get(stack, ()))

    def stacks_under(self, spans: Iterable[Span]) -> set[int]:
        return self._places.below(stack for span in spans for stack in self._stacks[span])

    def rows_under(self, spans: Sequence[Span]) -> list[int]:
        rows = self._places.rows
        return sorted(row for stack in self.stacks_under(spans) for row in rows.get(stack, ()))

    def nanoseconds_under(self, spans: Iterable[Span]) -> int:
        return self._places.nanoseconds_below(
            stack for span in spans for stack in self._stacks[span]
        )
