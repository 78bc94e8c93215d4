"""The rows' figures, a list for each."""

from collections.abc import Sequence
from functools import cached_property

from ndprof.aggregators.timing import Timing
from ndprof.model.rows import Row


class Columns:
    """Rows lie scattered in memory, so a figure that is read again and again is gathered once."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows

    @cached_property
    def calls(self) -> Sequence[int]:
        return [row.call for row in self._rows]

    @cached_property
    def internal(self) -> Sequence[bool]:
        return [row.internal for row in self._rows]

    @cached_property
    def timings(self) -> Sequence[Timing]:
        return [row.timing for row in self._rows]

    @cached_property
    def counts(self) -> Sequence[int]:
        return [timing.count for timing in self.timings]

    @cached_property
    def times_ns(self) -> Sequence[int]:
        return [timing.total_ns for timing in self.timings]

    @cached_property
    def sampled(self) -> Sequence[bool]:
        return [timing.sampled for timing in self.timings]

    @cached_property
    def allocated_bytes(self) -> Sequence[int]:
        return [row.allocated_bytes for row in self._rows]

    @cached_property
    def held_bytes(self) -> Sequence[int]:
        return [row.held_bytes for row in self._rows]
