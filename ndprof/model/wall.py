"""Converts times that were added up over threads and processes into wall time."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from ndprof.model.data import ProfileData
from ndprof.model.findings import Finding
from ndprof.model.record import NOWHERE
from ndprof.model.spans import Overlap, hull


class WallClock:
    """What a share of the run is a share of, and how much of it a piece of work takes."""

    def __init__(self, data: ProfileData) -> None:
        self._data = data

    @cached_property
    def run_ns(self) -> int:
        """The wall time of the run, without imports and without the profiler's own time."""
        data = self._data
        if not (data.lines or data.import_ns):  # format 1 has only the processes' totals
            ops_ns = sum(row.timing.total_ns for row in data.rows if not row.internal)
            return max(data.process_ns, data.wall_ns, ops_ns)
        run_ns = max(data.wall_ns - self.import_ns - self.overhead_ns, self.working_ns)
        # A module of the user's may do the real work as it is imported, and its ops have findings.
        imported, owners = self._in_imports, self._user_stacks
        at_import = [index for index, row in enumerate(data.rows) if imported[owners[row.stack]]]
        return round(run_ns + self.of_rows(at_import))

    @cached_property
    def import_ns(self) -> int:
        """The wall time in which some process imported, and none did other work."""
        data = self._data
        if data.processes <= 1:
            return data.import_ns
        either = Overlap((*data.busy_spans, *data.import_spans))
        return min(either.covered_ns - self._busy.covered_ns, data.import_ns)

    @cached_property
    def working_ns(self) -> float:
        """The wall time in which the program computed."""
        return sum(self.of_lines(line.working_ns, line.stack) for line in self._data.lines)

    @cached_property
    def overhead_ns(self) -> float:
        """The wall time of the profiler's hooks."""
        return sum(self.of_lines(line.overhead_ns, line.stack) for line in self._data.lines)

    def of_lines(self, nanoseconds: float, stack: int = NOWHERE) -> float:
        """Return the wall time that work in `LineTime`s or `LibraryCall`s takes.

        That is less than their sum where processes worked at the same time: in the stretch when
        the user's expression in `stack` ran, or else over the whole run.
        """
        return nanoseconds * self._process_shares.get(self._user_frames[stack], self._mean_share)

    def of_row(self, row: int, nanoseconds: float) -> float:
        """Return the wall time that a part of a row's time takes.

        A row's time is added up over threads, and includes their waits for a core or the GIL.
        """
        stack = self._data.rows[row].stack
        thread_share = self._thread_shares.get(self._user_frames[stack], 1.0)
        return self.of_lines(nanoseconds * thread_share, stack)

    def of_finding(self, finding: Finding) -> float:
        """Return the wall time of a loss, which is less where it adds up concurrent ranks."""
        priced_ns = self._data.priced_span_ns
        share = min(self._busy.covered_ns / priced_ns, 1) if priced_ns else 1
        return finding.lost_seconds * 1e9 * share

    def of_rows(self, rows: Iterable[int]) -> float:
        """Return the wall time of the ops among these rows, but for those of libraries' imports."""
        return sum(map(self.row_times.__getitem__, rows))

    @cached_property
    def row_times(self) -> list[float]:
        """What each row adds to `of_rows`."""
        return [
            0
            if row.internal or self.is_library_import(row.stack)
            else self.of_row(index, row.timing.total_ns)
            for index, row in enumerate(self._data.rows)
        ]

    def is_library_import(self, stack: int) -> bool:
        """Whether a stack is in the import of a library, whose time is no part of the run."""
        return self._in_imports[stack] and not self._in_imports[self._user_stacks[stack]]

    @cached_property
    def _in_imports(self) -> list[bool]:
        return stacks_in_imports(self._data)

    @cached_property
    def _user_stacks(self) -> list[int]:
        return user_stacks(self._data)

    @cached_property
    def _busy(self) -> Overlap:
        return Overlap(self._data.busy_spans)

    @cached_property
    def _mean_share(self) -> float:
        return self._busy.share()

    @cached_property
    def _process_shares(self) -> dict[int, float]:
        windows = defaultdict(list)
        for line in self._data.lines:
            if line.window and line.stack != NOWHERE:
                windows[self._user_frames[line.stack]].append(line.window)
        return {frame: self._busy.share(hull(spans)) for frame, spans in windows.items()}

    @cached_property
    def _user_frames(self) -> list[int]:
        stacks = self._data.stacks
        return [NOWHERE if at == NOWHERE else stacks[at].frame for at in self._user_stacks]

    @cached_property
    def _thread_shares(self) -> dict[int, float]:
        """For each of the user's expressions, its wall time over the time of its threads."""
        wall, threads = Counter[int](), Counter[int]()
        for line in self._data.lines:
            frame = self._user_frames[line.stack]
            wall[frame] += line.total_ns
            threads[frame] += line.thread_ns
        return {frame: min(wall[frame] / total, 1.0) for frame, total in threads.items() if total}


def user_stacks(data: ProfileData) -> list[int]:
    """Return each stack cut at its innermost frame of the user's. The last item is `NOWHERE`'s."""
    cut = [NOWHERE] * (len(data.stacks) + 1)
    for index, node in enumerate(data.stacks):
        cut[index] = cut[node.parent] if data.frames[node.frame].library else index
    return cut


def stacks_in_imports(data: ProfileData) -> list[bool]:
    """Return whether each stack is inside an import. The last item is `NOWHERE`'s."""
    inside = [False] * (len(data.stacks) + 1)
    for index, node in enumerate(data.stacks):
        is_importer = data.frames[node.frame].filename.startswith("<frozen importlib")
        inside[index] = is_importer or inside[node.parent]
    return inside
