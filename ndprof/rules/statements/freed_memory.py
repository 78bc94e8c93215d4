"""Arrays whose memory goes back to the system when they are freed, only to be mapped again."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.ops.allocator import LARGEST_KEPT_BYTES, SMALLEST_RETURNED_BYTES, has_glibc
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.source.draft import Draft
from ndprof.source.module import Module, remembered

#: As float64, this is about the largest block to which glibc adapts its limits.
_BLOCK_LENGTH = 4_000_000
_LINES = f"""
# After it has freed a block this large, glibc keeps freed memory: far fewer page faults.
np.empty({_BLOCK_LENGTH:_})"""
#: Faulting in less than this takes a few milliseconds.
_LEAST_CHURN_BYTES = 50e6


class Churn(NamedTuple):
    module: Module
    #: The bytes that each expression has allocated in blocks which glibc could keep.
    allocated: dict[ast.expr, int]


@remembered
def _churn(module: Module, tree: ast.AST) -> Churn:
    rows, allocated = module.seen.context.data.rows, {}
    for node in (each for each in module.seen.active if isinstance(each, ast.expr)):
        if own := [rows[row] for row in module.seen.rows(node)]:
            kept = (r for r in own if r.allocated_bytes <= LARGEST_KEPT_BYTES * r.count)
            # Several smaller blocks together also reach the size at which memory is given back.
            large = (r for r in kept if 4 * r.allocated_bytes >= SMALLEST_RETURNED_BYTES * r.count)
            allocated[node] = sum(row.allocated_bytes for row in large)
    return Churn(module, dict(sorted(allocated.items(), key=lambda item: -item[1])))


def _find(site: Site) -> Iterator[Churn]:
    """Find a file's churn at the expression that allocates most."""
    found = _churn(site.module, site.module.file.tree)
    if site.node is next(iter(found.allocated), None):
        is_done = f"empty({_BLOCK_LENGTH:_})\n" in site.module.file.text.replace("\r", "")
        yield from () if is_done else [found]


def _free_a_block(found: Churn) -> Iterator[Rewrite]:
    module, site = found.module, next(iter(found.allocated))
    earlier = [each for each in module.file.tree.body if each.lineno < site.lineno]
    if imports := [each for each in earlier if isinstance(each, ast.Import | ast.ImportFrom)]:
        draft = Draft(module, module.file.tree.body[earlier.index(imports[-1]) + 1])
        draft.insert_after(imports[-1], "\n" + draft.fill(_LINES))
        # No region gets faster by itself, and a profiler hides the faults: whole runs must tell.
        yield Rewrite(draft, site, saving=0, affected=list(found.allocated))


KEEP_FREED_MEMORY = SourceRule(
    name="keep-freed-memory",
    cause=PenaltyCause.PAGE_FAULTS,
    explanation="glibc gives freed arrays back to the system, which must map and clear the pages "
    "again for the next ones. But it keeps arrays that are smaller than the largest block that it "
    "has seen freed. So making and freeing one array of 32 MB, which is never touched, ends those "
    "page faults. The process then keeps up to 64 MB more. Other allocators are not affected.",
    example=example("return (a * a + 2 * a).sum()", a="array(n, m)"),
    pattern=_find,
    pays=lambda found: has_glibc() and sum(found.allocated.values()) >= _LEAST_CHURN_BYTES,
    replacement=_free_a_block,
)
