"""Arrays whose memory goes back to the system when they are freed, only to be mapped again."""

from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.ops.allocator import LARGEST_KEPT_BYTES, SMALLEST_RETURNED_BYTES, has_glibc
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.statements.script_start import Start, starts

#: As float64, this is about the largest block to which glibc adapts its limits.
_BLOCK_LENGTH = 4_000_000
_LINES = f"""
# After it has freed a block this large, glibc keeps freed memory: far fewer page faults.
np.empty({_BLOCK_LENGTH:_})"""
#: Faulting in less than this takes a few milliseconds.
_LEAST_CHURN_BYTES = 50e6


def _is_script_with_churn(found: Start) -> bool:
    module = found.module
    if not (found.is_script and has_glibc()) or f"empty({_BLOCK_LENGTH:_})" in module.file.text:
        return False
    rows = module.seen.context.data.rows
    kept = (row for row in rows if row.allocated_bytes <= LARGEST_KEPT_BYTES * row.count)
    # Several smaller blocks together also reach the size at which memory is given back.
    large = (row for row in kept if 4 * row.allocated_bytes >= SMALLEST_RETURNED_BYTES * row.count)
    return sum(row.allocated_bytes for row in large) >= _LEAST_CHURN_BYTES


def _free_a_block(found: Start) -> Iterator[Rewrite]:
    # No region gets faster by itself, and a profiler hides the faults: whole runs must tell.
    yield Rewrite(found.draft_with(_LINES), found.costliest, saving=0)


KEEP_FREED_MEMORY = SourceRule(
    name="keep-freed-memory",
    cause=PenaltyCause.PAGE_FAULTS,
    explanation="glibc gives freed arrays back to the system, which must map and clear the pages "
    "again for the next ones. It stops that for arrays up to the size of the largest block that it "
    "has seen freed, so one block of 32 MB, which is never touched, ends those faults. The process "
    "then keeps up to 64 MB more. The line goes only into the script that is run, and only where "
    "it saves a fifth of the time.",
    example=example("return (a * a + 2 * a).sum()", a="array(n, m)"),
    pattern=starts,
    pays=_is_script_with_churn,
    replacement=_free_a_block,
)
