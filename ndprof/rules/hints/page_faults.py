"""Memory that the allocator gives back to the system, and that the program then faults in again."""

import os
from collections.abc import Iterator, Sequence

from ndprof.graph.flow import Node
from ndprof.model.findings import PenaltyCause
from ndprof.model.record import NOWHERE
from ndprof.model.rows import Detail
from ndprof.ops.allocator import LARGEST_KEPT_BYTES, SMALLEST_RETURNED_BYTES, allocator_settings
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.hint import hint
from ndprof.rules.rule import Rule, example
from ndprof.rules.saving import Saving, Stage
from ndprof.text.wording import byte_size, counted, duration

#: Several smaller blocks together also reach the size at which memory is given back.
_SMALLEST_BYTES = SMALLEST_RETURNED_BYTES // 4
_FEWEST_CALLS = 5
#: NumPy asks for huge pages from this size on, and then one fault can map this much.
_HUGE_FROM_BYTES, _HUGE_PAGE_BYTES = 4 * 2**20, 2 * 2**20
#: What faulting in a byte costs typically, and at most.
_TYPICAL_NS_PER_BYTE, _MOST_NS_PER_BYTE = 0.25, 1.0
#: Below this share of the run, a setting for the whole process is not worth its memory.
_LEAST_SHARE = 0.1
#: Faults that this run did not have are worth a question from this long.
_LEAST_QUESTION_NS = 5_000_000
#: An op has to compute for some of its time.
_LARGEST_SHARE = 0.85
_MOVING = "If only one op reuses its memory, the faults move to the next."
#: Such a block lies on the heap, where one small block above it can keep it from being given back.
_BY_CHANCE = " With arrays this small, the profiler itself can cause them: time the program alone."


@hint(
    "page-faults",
    PenaltyCause.PAGE_FAULTS,
    "The allocator gives freed arrays back to the system, which must map and clear the pages again"
    " for the next ones. With glibc, two environment variables make it keep them.",
    example(
        "for k in range(50):\n    b, c, d = a * k, a + k, a - k\n    total = (b * c * d).sum()\n"
        "    del b, c, d\nreturn total",
        a="array(100_000)",
    ),
)
def page_faults(rule: Rule, costs: Costs) -> Iterator[Saving]:
    settings = allocator_settings()
    rows = costs.data.rows
    allocating = (row for row in costs.context.ops if rows[row].allocated_bytes >= _SMALLEST_BYTES)
    nodes = [n for n in costs.costliest(allocating) if n.allocated >= _SMALLEST_BYTES]
    nodes = [n for n in nodes if sum(each.count for each in n.siblings[:50]) >= _FEWEST_CALLS]
    if not nodes or (settings and settings.keys() <= os.environ.keys()):
        return
    cure = "Allocate the arrays of the loop once and reuse them all, as with `out`."
    if settings:
        words = " ".join(f"{name}={value}" for name, value in settings.items())
        cure = f"Run the program with `{words}`, which makes glibc keep freed memory."
    site = max(nodes, key=lambda node: node.row.allocated_bytes)
    least_ns = _LEAST_SHARE * costs.wall.run_ns
    if costs.wall.of_row(site.index, fault_ns := _measured_ns(costs, nodes)) >= least_ns:
        advice = (
            f"Freed arrays go back to the system, and their memory is faulted in again:"
            f" {counted(costs.data.usage.page_faults, 'page fault')} in all. {cure} {_MOVING}"
        )
        if site.allocated < SMALLEST_RETURNED_BYTES:
            advice += _BY_CHANCE
        yield from _savings(Saving(rule, site, {}, advice, root=rule), costs, nodes, fault_ns)
        return
    at_risk = _bytes_at_risk(costs, nodes)
    if settings and at_risk * _TYPICAL_NS_PER_BYTE >= max(least_ns, _LEAST_QUESTION_NS):
        advice = (
            f"The program frees and allocates {byte_size(at_risk)} in a pattern that makes glibc"
            " give it back each time. This run had few page faults, but a profiler can hide them:"
            f" alone, they could take {duration(at_risk * _TYPICAL_NS_PER_BYTE)}."
            f" Time it both ways. {cure}"
        )
        yield Saving(rule, site, {}, advice, root=rule, stage=Stage.LAST, is_question=True)


def _peak_bytes(costs: Costs) -> int:
    return max(row.peak_bytes for row in costs.data.rows)


def _measured_ns(costs: Costs, nodes: Sequence[Node]) -> float:
    """Return the kernel's time for memory that the program had had before."""
    usage = costs.data.usage
    churned = sum(node.row.allocated_bytes for node in nodes)
    huge = sum(n.row.allocated_bytes for n in nodes if n.allocated >= _HUGE_FROM_BYTES)
    peak = _peak_bytes(costs) * max(costs.data.processes, 1)
    mapped = usage.page_faults * usage.page_bytes + min(huge, usage.page_faults * _HUGE_PAGE_BYTES)
    again = min(mapped - peak, churned)
    if again <= peak:
        return 0
    return min(usage.system_ns * again / (again + peak), again * _MOST_NS_PER_BYTE)


def _savings(
    saving: Saving, costs: Costs, nodes: Sequence[Node], fault_ns: float
) -> Iterator[Saving]:
    """The faults on a very large block go when its op does, so its other fixes count first."""
    churned = sum(node.row.allocated_bytes for node in nodes)
    for stage, is_kept in ((Stage.ALLOCATOR, True), (Stage.LAST, False)):
        rows, beyond_ns = {}, 0.0
        for node in nodes:
            if (node.allocated <= LARGEST_KEPT_BYTES) == is_kept:
                own_ns = fault_ns * node.row.allocated_bytes / churned
                share = min(own_ns / max(node.steady_ns, 1), _LARGEST_SHARE)
                rows[node.index] = float(node.steady_ns), share
                beyond_ns += costs.wall.of_row(node.index, own_ns - share * node.steady_ns)
        # The rest fell on the ops that first wrote the memory, and on freeing it.
        lines = {NOWHERE: (beyond_ns, 1.0)} if is_kept else {}
        yield saving._replace(rows=rows, lines=lines, stage=stage, divisible=True)


def _bytes_at_risk(costs: Costs, nodes: Sequence[Node]) -> float:
    """Return what would be faulted in again if only the program's arrays set the heap's limits.

    glibc gives memory back once twice its largest block so far lies free at the top of the heap.
    """
    steady = (n for n in nodes if n.row.detail is Detail.EXACT and n.count >= _FEWEST_CALLS)
    kept = [node for node in steady if node.allocated <= LARGEST_KEPT_BYTES]
    if not kept:
        return 0
    freed = (
        r
        for r in costs.data.rows
        if r.count and r.allocated_bytes > r.held_bytes and not r.internal
    )
    largest = max(
        (n for r in freed if (n := r.allocated_bytes // r.count) <= LARGEST_KEPT_BYTES), default=0
    )
    least_held = min(node.row.peak_bytes - node.allocated for node in kept)
    swing = max(node.row.peak_bytes for node in kept) - least_held
    if swing < max(2 * largest, SMALLEST_RETURNED_BYTES):
        return 0
    # Within a pass, some blocks are reused before the heap shrinks.
    return sum(node.row.allocated_bytes for node in kept) / 2
