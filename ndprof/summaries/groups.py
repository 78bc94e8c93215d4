"""Ops added up by site, by name, by class or by any other key."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Generic, TypeVar

from ndprof.aggregators.timing import Timing, merge_timings
from ndprof.graph.context import Context
from ndprof.model.stacks import Frame

Key = TypeVar("Key", bound=Hashable, covariant=True)
Figure = TypeVar("Figure")


class Group(Generic[Key]):
    """The rows that share a key."""

    __slots__ = ("_context", "count", "key", "rows", "total_ns")

    def __init__(self, context: Context, key: Key, rows: list[int]) -> None:
        self._context = context
        self.key = key
        #: Indices into `ProfileData.rows`.
        self.rows = rows
        self.count = sum(self._of(context.columns.counts))
        self.total_ns = sum(self._of(context.columns.times_ns))

    @property
    def timing(self) -> Timing:
        return merge_timings(self._of(self._context.columns.timings))

    @property
    def sampled(self) -> bool:
        """Whether `total_ns` is an estimate."""
        return any(self._of(self._context.columns.sampled))

    @property
    def allocated_bytes(self) -> int:
        return sum(self._of(self._context.columns.allocated_bytes))

    @property
    def held_bytes(self) -> int:
        return sum(self._of(self._context.columns.held_bytes))

    @property
    def costliest(self) -> int:
        """The row that took the most time, whose call and stack best stand for the group."""
        return max(self.rows, key=self._context.columns.times_ns.__getitem__)

    @property
    def signatures(self) -> int:
        """How many distinct ops, dtypes and shapes there are; a bucketed row counts as one."""
        calls = map(self._context.call, self.rows)
        return len({(c.op.name, *((a.dtype, a.shape) for a in c.arrays)) for c in calls})

    def _of(self, column: Sequence[Figure]) -> Iterator[Figure]:
        return map(column.__getitem__, self.rows)


#: The ops of one expression, or of no Python frame at all.
Site = Group[Frame | None]
#: One op of an expression. A call into compiled code, for one, can make many.
OpSite = Group[tuple[Frame | None, str]]


def group_rows(
    context: Context, rows: Iterable[int], key: Callable[[int], Key]
) -> list[Group[Key]]:
    """Group rows by `key(row index)`, the most time first."""
    members: defaultdict[Key, list[int]] = defaultdict(list)
    for index in rows:
        members[key(index)].append(index)
    groups = [Group(context, shared, indices) for shared, indices in members.items()]
    return sorted(groups, key=lambda group: (-group.total_ns, -group.count))
