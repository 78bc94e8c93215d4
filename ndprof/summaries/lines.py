"""The whole run by the user's lines and their library calls, as shares of its wall time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from ndprof.model.data import ProfileData
from ndprof.model.lines import LibraryCall, LineTime
from ndprof.model.record import NOWHERE
from ndprof.model.stacks import Frame
from ndprof.model.wall import WallClock


class Split(NamedTuple):
    """Wall time, in nanoseconds, by what it went on. The profiler's own is not in it."""

    ops: float = 0
    library: float = 0
    interpreter: float = 0
    waiting: float = 0

    @property
    def total(self) -> float:
        return sum(self)


def add_splits(splits: Iterable[Split]) -> Split:
    return Split(*map(sum, zip(*splits, strict=True)))


class LibraryCalls(NamedTuple):
    """The calls of one library function."""

    name: str
    calls: int
    #: Added up over processes, with the ops that the calls made and the time that they waited.
    seconds: float
    #: False where `calls` is a lower bound.
    exact: bool
    #: One for each place and form of arguments, the costliest first.
    forms: tuple[LibraryCall, ...]


class Line(NamedTuple):
    """One line of the user's files, whatever called it."""

    #: It covers the whole line.
    frame: Frame
    #: The part of the run's wall time that the line accounts for.
    split: Split
    #: As recorded: added up over processes, and with the profiler's hooks.
    seconds: float
    page_faults: int
    library_calls: tuple[LibraryCalls, ...]
    #: The indices of the stacks that end on it.
    stacks: frozenset[int]


class TimeAccount:
    """Where the wall time went. Its parts add up to `clock.run_ns`, but for sampling error."""

    def __init__(self, data: ProfileData) -> None:
        self._data = data
        self.clock = WallClock(data)

    @cached_property
    def lines(self) -> Sequence[Line]:
        """The costliest first."""
        records: defaultdict[tuple[str, int], list[LineTime]] = defaultdict(list)
        calls: defaultdict[tuple[str, int], list[LibraryCall]] = defaultdict(list)
        for record in self._data.lines:
            if frame := self.frame_of(record.stack):
                records[frame.filename, frame.lineno].append(record)
        for call in self._data.library_calls:
            if frame := self.frame_of(call.stack):
                calls[frame.filename, frame.lineno].append(call)
        lines = [self._line(found, calls[place]) for place, found in records.items()]
        return sorted(lines, key=lambda line: (-line.split.total, line.frame))

    @cached_property
    def library_calls(self) -> Sequence[LibraryCalls]:
        """The costliest first."""
        return by_name(self._data.library_calls)

    @cached_property
    def outside(self) -> Split:
        """The time in which no thread was in the user's files."""
        records = [record for record in self._data.lines if record.stack == NOWHERE]
        return self._split(records, 0, self._waits_that_count[2])

    @cached_property
    def total(self) -> Split:
        return add_splits([self.outside, *(line.split for line in self.lines)])

    def wall_ns(self, calls: LibraryCalls) -> float:
        """Return the part of the run's wall time that the calls account for."""
        return self.split_of(calls.forms).total

    def split_of(self, forms: Sequence[LibraryCall]) -> Split:
        """Return the wall time in which these calls worked, and that in which they waited."""
        return Split(
            library=sum(self.clock.of_lines(form.working_ns, form.stack) for form in forms),
            waiting=self._waits_that_count[1] * sum(form.waiting_ns for form in forms),
        )

    @cached_property
    def by_stack(self) -> Mapping[int, Split]:
        """The time of the lines, and that outside them, by the index of its stack."""
        records, in_library_ns = defaultdict(list), Counter[int]()
        for record in self._data.lines:
            if record.stack != NOWHERE:
                records[record.stack].append(record)
        for call in self._data.library_calls:
            in_library_ns[call.stack] += call.waiting_ns
        return {NOWHERE: self.outside} | {
            stack: self._split(found, in_library_ns[stack], self._waits_that_count[0])
            for stack, found in records.items()
        }

    def frame_of(self, stack: int) -> Frame | None:
        return None if stack == NOWHERE else self._data.frames[self._data.stacks[stack].frame]

    def _line(self, records: Sequence[LineTime], calls: Sequence[LibraryCall]) -> Line:
        costliest = max(records, key=lambda record: record.total_ns)
        frame = self._data.frames[self._data.stacks[costliest.stack].frame]
        in_library_ns = sum(call.waiting_ns for call in calls)
        return Line(
            frame=replace(frame, end_lineno=frame.lineno, colno=0, end_colno=0),
            split=self._split(records, in_library_ns, self._waits_that_count[0]),
            seconds=sum(record.total_ns for record in records) / 1e9,
            page_faults=sum(record.page_faults for record in records),
            library_calls=by_name(calls),
            stacks=frozenset(record.stack for record in records),
        )

    def _split(self, records: Sequence[LineTime], in_library_ns: int, counted: float) -> Split:
        own_ns = max(sum(record.waiting_ns for record in records) - in_library_ns, 0)
        return Split(
            sum(self.clock.of_lines(record.ops_ns, record.stack) for record in records),
            sum(self.clock.of_lines(record.library_ns, record.stack) for record in records),
            sum(self.clock.of_lines(record.interpreter_ns, record.stack) for record in records),
            own_ns * counted + in_library_ns * self._waits_that_count[1],
        )

    @cached_property
    def _waits_that_count(self) -> list[float]:
        """The share of each kind of wait that held the run up: on lines, in calls, and outside.

        One process waits for another that works, and a pool's workers wait for work. So the wall
        time that no work explains goes first to the kind that is least likely to be such a wait.
        """
        data = self._data
        by_place = Counter[bool]()
        for record in data.lines:
            by_place[record.stack != NOWHERE] += record.waiting_ns
        in_calls_ns = min(sum(call.waiting_ns for call in data.library_calls), by_place[True])
        left_ns = self.clock.run_ns - self.clock.working_ns
        shares = []
        for waited_ns in (by_place[True] - in_calls_ns, in_calls_ns, by_place[False]):
            shares.append(min(max(left_ns, 0) / max(waited_ns, 1), 1) if data.processes > 1 else 1)
            left_ns -= waited_ns
        return shares


def by_name(calls: Iterable[LibraryCall]) -> tuple[LibraryCalls, ...]:
    """Return the calls of each function, the costliest first."""
    named: Mapping[str, list[LibraryCall]] = defaultdict(list)
    for call in sorted(calls, key=lambda call: -call.total_ns):
        named[call.name].append(call)
    groups = [
        LibraryCalls(
            name,
            calls=sum(form.calls for form in forms),
            seconds=sum(form.total_ns for form in forms) / 1e9,
            exact=all(form.exact for form in forms),
            forms=tuple(forms),
        )
        for name, forms in named.items()
    ]
    return tuple(sorted(groups, key=lambda group: (-group.seconds, group.name)))
