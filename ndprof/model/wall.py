"""Converts times that were added up over threads and processes into wall time."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from ndprof.model.data import ProfileData
from ndprof.model.findings import Finding
from ndprof.model.record import NOWHERE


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
        apart_ns = data.import_ns + sum(line.overhead_ns for line in data.lines)
        working_ns = sum(line.working_ns for line in data.lines)
        run_ns = max(data.wall_ns - self.of_lines(apart_ns), self.of_lines(working_ns))
        # A module of the user's may do the real work as it is imported, and its ops have findings.
        imported, owners = self._in_imports, self._user_stacks
        at_import = [index for index, row in enumerate(data.rows) if imported[owners[row.stack]]]
        return round(run_ns + self.of_rows(at_import))

    def of_lines(self, nanoseconds: float) -> float:
        """Return the wall time that work in `LineTime`s or `LibraryCall`s takes.

        That is less than their sum where processes worked at the same time.
        """
        return nanoseconds * self._process_share

    def of_row(self, row: int, nanoseconds: float) -> float:
        """Return the wall time that a part of a row's time takes.

        A row's time is added up over threads, and includes their waits for a core or the GIL.
        """
        frame = self._user_frames[self._data.rows[row].stack]
        return self.of_lines(nanoseconds * self._thread_shares.get(frame, 1.0))

    def of_finding(self, finding: Finding) -> float:
        """Return the wall time of a loss, which is less where it adds up concurrent ranks."""
        data = self._data
        share = min(data.span_ns / data.priced_span_ns, 1) if data.priced_span_ns else 1
        return finding.lost_seconds * 1e9 * share

    def of_rows(self, rows: Iterable[int]) -> float:
        """Return the wall time of the ops among these rows, but for those of libraries' imports."""
        all_rows, imported, owners = self._data.rows, self._in_imports, self._user_stacks
        return sum(
            self.of_row(index, row.timing.total_ns)
            for index in rows
            if not (row := all_rows[index]).internal
            and (imported[owners[row.stack]] or not imported[row.stack])
        )

    @cached_property
    def _in_imports(self) -> list[bool]:
        return stacks_in_imports(self._data)

    @cached_property
    def _user_stacks(self) -> list[int]:
        return user_stacks(self._data)

    @cached_property
    def _process_share(self) -> float:
        data = self._data
        return min(data.span_ns / data.busy_ns, 1.0) if data.busy_ns else 1.0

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


def union_of(spans: Iterable[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    """Return the disjoint spans that cover the same moments, in order."""
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return tuple(joined)
