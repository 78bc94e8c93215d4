"""Everything that is derived from a profile's tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType

from msgspec.structs import replace

from ndprof.aggregators.counts import Counts
from ndprof.graph.context import Context
from ndprof.graph.device_commands import Commands
from ndprof.model.data import ProfileData
from ndprof.model.findings import Finding, PenaltyCause
from ndprof.model.rows import Relation
from ndprof.ops.products import gemm_order
from ndprof.ops.table import OpClass
from ndprof.penalties.counts import Penalties
from ndprof.pricing.budget import LEAST_LOSS_NS, ReplayBudget
from ndprof.summaries.device.totals import DeviceTotals, device_totals
from ndprof.summaries.groups import Group, OpSite, Site, group_rows
from ndprof.summaries.lines import LibraryCalls, TimeAccount
from ndprof.summaries.long_ops import LongOp, find_long_ops
from ndprof.summaries.remains import Remainder, what_remains
from ndprof.summaries.sections import SectionSummary, summarise_sections
from ndprof.summaries.trees import CallSiteTree

#: A run this short, without its imports, is not worth the rules' loading unless its ops took time.
_TRIVIAL_RUN_NS = 5_000_000
_BLAS = OpClass.BLAS.value
_BLAS_MARKS = {PenaltyCause.BLAS_COPY: "[COPY] ", PenaltyCause.BLAS_FALLBACK: "[FALLBACK] "}


class Analysis:
    """Each member is worked out when it is first read. Rows are indices into `data.rows`."""

    def __init__(self, data: ProfileData, replay: ReplayBudget | None = None) -> None:
        self.data = data
        #: What pricing may spend on replaying ops, or None for estimates only.
        self.replay = replay
        self.context = Context(data)
        self.penalties = Penalties(self.context, _idiom_rows)
        self.sources = self.context.sources
        self.commands = Commands(self.context)
        self.account = TimeAccount(data)
        self._trees: dict[PenaltyCause, CallSiteTree] = {}

    @cached_property
    def by_op(self) -> Sequence[Group[str]]:
        """The ops by name, the most time first."""
        return group_rows(self.context, self.context.ops, self._op_names.__getitem__)

    @cached_property
    def by_class(self) -> Sequence[Group[str]]:
        return group_rows(self.context, self.context.ops, self._class_names.__getitem__)

    @cached_property
    def by_site(self) -> Sequence[Site]:
        """The ops by the expression that made them, whatever called it."""
        return group_rows(self.context, self.context.ops, self.context.sites.__getitem__)

    @cached_property
    def by_op_site(self) -> Sequence[OpSite]:
        """The same, with each op of an expression apart."""
        keys = list(zip(self.context.sites, self._op_names, strict=True))
        return group_rows(self.context, self.context.ops, keys.__getitem__)

    @property
    def total_ops(self) -> int:
        return sum(group.count for group in self.by_op)

    @cached_property
    def op_ns(self) -> int:
        """The time in ops, added up over threads and processes."""
        return sum(group.total_ns for group in self.by_op)

    @cached_property
    def sampled(self) -> bool:
        """Whether `op_ns` is partly an estimate."""
        return any(group.sampled for group in self.by_op)

    @property
    def run_ns(self) -> int:
        """What shares of the run refer to: its wall time, without imports and the profiler."""
        return self.account.clock.run_ns

    @cached_property
    def line_seconds(self) -> Mapping[tuple[str, int], float]:
        """The wall time by `(filename, lineno)` of the innermost line of the user's files."""
        lines = sorted(self.account.lines, key=lambda line: -line.seconds)
        return MappingProxyType({(it.frame.filename, it.frame.lineno): it.seconds for it in lines})

    @property
    def import_seconds(self) -> float:
        """The time spent importing, which is in no line."""
        return self.data.import_ns / 1e9

    @cached_property
    def library_calls(self) -> Mapping[str, LibraryCalls]:
        """What the user's lines called, by public name, the most time first. These are not ops."""
        return MappingProxyType({calls.name: calls for calls in self.account.library_calls})

    @property
    def page_faults(self) -> int:
        """How many pages the system had to map as they were first touched, imports left out."""
        return self.data.usage.page_faults

    @cached_property
    def remains(self) -> Sequence[Remainder]:
        """The user's large lines for which no finding has a fix."""
        return what_remains(self.data, self.account, self.findings())

    @cached_property
    def allocated_bytes(self) -> int:
        return sum(map(self.context.columns.allocated_bytes.__getitem__, self.context.ops))

    @cached_property
    def peak_bytes(self) -> int:
        """The most memory that the results of ops held at one time."""
        return max((row.peak_bytes for row in self.data.rows), default=0)

    @cached_property
    def op_counts(self) -> Counts[str]:
        return Counts((group.key, group.count) for group in self.by_op)

    @cached_property
    def class_counts(self) -> Counts[str]:
        return Counts((group.key, group.count) for group in self.by_class)

    @cached_property
    def op_pairs(self) -> Counts[tuple[str, str]]:
        """`(previous, next)` within one thread."""
        return self._pairs(Relation.FOLLOWS, self._op_names)

    @cached_property
    def class_pairs(self) -> Counts[tuple[str, str]]:
        return self._pairs(Relation.FOLLOWS, self._class_names)

    @cached_property
    def inplace_chains(self) -> Counts[tuple[str, str]]:
        """`(previous, next)` where `next` overwrites the output of `previous` in place."""
        return self._pairs(Relation.OVERWRITES, self._op_names)

    @cached_property
    def inplace_class_chains(self) -> Counts[tuple[str, str]]:
        return self._pairs(Relation.OVERWRITES, self._class_names)

    @cached_property
    def inverted_chains(self) -> Counts[tuple[str, str]]:
        """`(previous, next)` where the output of `previous` is the second operand of `next`."""
        return self._pairs(Relation.INVERTS, self._op_names)

    @cached_property
    def gemm_orders(self) -> Counts[str]:
        """Matrix products, also those inside other ops, by the orders of A, B and the result."""
        orders = [gemm_order(call) for call in self.data.calls]
        rows = self.data.rows
        return Counts(
            (orders[row.call], row.count)
            for row in map(rows.__getitem__, self.context.rows_with(orders))
            if not (row.internal and orders[rows[row.parent].call])
        )

    @cached_property
    def device(self) -> DeviceTotals:
        """The totals of the OpenCL work; all 0 for a program that did none."""
        return device_totals(self.commands)

    def long_ops(self, threshold_ns: float = 100_000) -> list[LongOp]:
        """Return each op and expression with a call over the threshold, the longest first."""
        return find_long_ops(self.context, threshold_ns)

    @cached_property
    def sections(self) -> Mapping[str, SectionSummary]:
        return MappingProxyType(summarise_sections(self.data))

    @cached_property
    def call_tree(self) -> CallSiteTree:
        """The tree of all ops."""
        return self.tree_of(self.context.ops)

    @cached_property
    def blas_tree(self) -> CallSiteTree:
        """The tree of the ops that are or hold a product, with copies and fallbacks marked."""
        context = self.context
        marked = {mark: self.penalties.events(cause) for cause, mark in _BLAS_MARKS.items()}
        tops = zip(context.tops, self._class_names, strict=True)
        rows = {top for top, name in tops if name == _BLAS}

        def marks(row: int) -> str:
            return "".join(mark for mark, events in marked.items() if row in events)

        calls = {row: self.data.rows[row].count for row in sorted(rows.union(*marked.values()))}
        return CallSiteTree(context, self.sources, calls, marks)

    def penalty_tree(self, cause: PenaltyCause) -> CallSiteTree:
        """Return the tree of every op that has the cause, whatever it cost."""
        cause = PenaltyCause(cause)
        if cause not in self._trees:
            events = self.penalties.events(cause)
            self._trees[cause] = CallSiteTree(self.context, self.sources, events)
        return self._trees[cause]

    def tree_of(self, rows: Sequence[int]) -> CallSiteTree:
        """Return the tree of all the calls of some ops, such as a group's."""
        counts = self.context.columns.counts
        return CallSiteTree(self.context, self.sources, {row: counts[row] for row in rows})

    @cached_property
    def priced(self) -> ProfileData:
        """The data with its findings and fixed costs filled in."""
        if self.data.findings is not None:
            return self.data
        is_trivial = self.op_ns < LEAST_LOSS_NS and self.run_ns < _TRIVIAL_RUN_NS
        if is_trivial and not self.context.on_device:
            return replace(self.data, findings=())
        if self.replay:
            from ndprof.pricing.child import price_in_child

            return price_in_child(self.data, self.replay)
        from ndprof.pricing.findings import price

        return price(self.data, None)

    def findings(self) -> list[Finding]:
        """Return the penalties that cost time here, each with a fix, the largest loss first."""
        return list(self.priced.findings or ())

    def op_name(self, row: int) -> str:
        return self._op_names[row]

    def class_name(self, row: int) -> str:
        return self._class_names[row]

    @cached_property
    def _op_names(self) -> list[str]:
        names = [call.op.name for call in self.data.calls]
        return [names[call] for call in self.context.columns.calls]

    @cached_property
    def _class_names(self) -> list[str]:
        names = [access.op_class.value for access in self.context.accesses]
        return [names[call] for call in self.context.columns.calls]

    def _pairs(self, relation: Relation, names: Sequence[str]) -> Counts[tuple[str, str]]:
        internal = self.context.columns.internal
        return Counts(
            ((names[link.source], names[link.target]), link.count)
            for link in self.context.links[relation]
            if not (internal[link.source] or internal[link.target])
        )


def _idiom_rows(context: Context) -> Iterable[int]:
    from ndprof.rules.search import idiom_rows  # few callers need the rules

    return idiom_rows(context)
