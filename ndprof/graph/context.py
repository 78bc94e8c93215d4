"""The tables of a profile, indexed for the questions that rules ask."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress

from ndprof.graph.branches import Branches
from ndprof.graph.columns import Columns
from ndprof.model.calls import Call
from ndprof.model.data import ProfileData
from ndprof.model.record import NOWHERE
from ndprof.model.rows import Link, Relation
from ndprof.model.stacks import Frame
from ndprof.ops.access import Access, access_of
from ndprof.ops.products import matmul_packs
from ndprof.text.sources import Sources


class Context:
    """Rows are given and returned by their index in `data.rows`."""

    def __init__(self, data: ProfileData) -> None:
        self.data = data
        self.columns = Columns(data.rows)
        self.sources = Sources(data)
        self._links_by_target: dict[Relation, defaultdict[int, list[Link]]] = {}

    @cached_property
    def accesses(self) -> Sequence[Access]:
        """One for each of `data.calls`."""
        return [access_of(call, self.matmul_packs) for call in self.data.calls]

    @cached_property
    def matmul_packs(self) -> bool:
        return matmul_packs(self.data.environments)

    @cached_property
    def ops(self) -> Sequence[int]:
        """The rows that are ops of the program, and not NumPy's own work inside one."""
        return [row for row, internal in enumerate(self.columns.internal) if not internal]

    @cached_property
    def on_device(self) -> frozenset[int]:
        """The rows that are pyopencl's."""
        return frozenset(self.rows_with([call.op.device for call in self.data.calls]))

    @cached_property
    def tops(self) -> Sequence[int]:
        """For each row, the op of the program that it is, or is a part of."""
        rows = self.data.rows
        tops = list(range(len(rows)))
        for part in compress(range(len(rows)), self.columns.internal):
            if (parent := rows[part].parent) != NOWHERE:
                tops[part] = tops[parent]
        return tops

    @cached_property
    def sites(self) -> Sequence[Frame | None]:
        frames = self.data.frames
        innermost = [*(frames[node.frame] for node in self.data.stacks), None]  # last: NOWHERE
        return [innermost[row.stack] for row in self.data.rows]

    @cached_property
    def branches(self) -> Branches:
        return Branches(self.data)

    @cached_property
    def links(self) -> Mapping[Relation, Sequence[Link]]:
        links: dict[Relation, list[Link]] = {relation: [] for relation in Relation}
        for link in self.data.links:
            links[link.relation].append(link)
        return links

    def rows_with(self, chosen: Sequence[object]) -> list[int]:
        """Return the rows of some calls. `chosen` is true or false for each of `data.calls`."""
        if not any(chosen):
            return []
        return [row for row, call in enumerate(self.columns.calls) if chosen[call]]

    def call(self, row: int) -> Call:
        return self.data.calls[self.data.rows[row].call]

    def access(self, row: int) -> Access:
        return self.accesses[self.data.rows[row].call]

    def site(self, row: int) -> Frame | None:
        """Return the expression that made the row's calls, if its stack was kept."""
        return self.sites[row]

    def stack(self, row: int) -> tuple[Frame, ...]:
        return self.data.stack(self.data.rows[row].stack)

    def children(self, row: int) -> Sequence[int]:
        """Return the rows made directly during this one: internal ones and those of callbacks."""
        return self._children.get(row, ())

    def parts(self, row: int) -> Iterator[int]:
        """Yield the internal rows below this one, at any depth."""
        pending = [row]
        while pending:
            found = [c for c in self.children(pending.pop()) if self.data.rows[c].internal]
            yield from found
            pending += found

    def links_into(self, row: int, relation: Relation) -> Sequence[Link]:
        if relation not in self._links_by_target:
            by_target = self._links_by_target[relation] = defaultdict(list)
            for link in self.links[relation]:
                by_target[link.target].append(link)
        return self._links_by_target[relation].get(row, ())

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        children = defaultdict(list)
        for index, row in enumerate(self.data.rows):
            if row.parent != NOWHERE:
                children[row.parent].append(index)
        return children
