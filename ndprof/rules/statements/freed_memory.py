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


class Start(NamedTuple):
    module: Module
    #: The last import before the statement under which the file spends most of its time.
    last_import: ast.stmt
    costliest: ast.stmt


def _find(site: Site) -> Iterator[Start]:
    module, node = site
    body = module.file.tree.body
    if module.file.parent(node) is not module.file.tree or not isinstance(node, ast.stmt):
        return
    imports = [s for s in body[: body.index(node)] if isinstance(s, ast.Import | ast.ImportFrom)]
    is_done = f"empty({_BLOCK_LENGTH:_})" in module.file.text
    if imports and not is_done and node is _costliest(module, module.file.tree):
        yield Start(module, imports[-1], node)


@remembered
def _costliest(module: Module, tree: ast.Module) -> ast.stmt:
    others = (each for each in tree.body if not isinstance(each, ast.Import | ast.ImportFrom))
    # The time in a function is also that of the statement which calls it.
    seen, definitions = module.seen, ast.FunctionDef | ast.ClassDef
    return max(others, key=lambda each: (not isinstance(each, definitions), seen.nanoseconds(each)))


def _is_script_with_churn(found: Start) -> bool:
    """The allocator is the whole process's, so a module that others import must leave it alone."""
    module = found.module
    if module.file.filename not in module.project.scripts or not has_glibc():
        return False
    rows = module.seen.context.data.rows
    kept = (row for row in rows if row.allocated_bytes <= LARGEST_KEPT_BYTES * row.count)
    # Several smaller blocks together also reach the size at which memory is given back.
    large = (row for row in kept if 4 * row.allocated_bytes >= SMALLEST_RETURNED_BYTES * row.count)
    return sum(row.allocated_bytes for row in large) >= _LEAST_CHURN_BYTES


def _free_a_block(found: Start) -> Iterator[Rewrite]:
    body = found.module.file.tree.body
    later = body[body.index(found.last_import) + 1 :]
    draft = Draft(found.module, later[0])
    match found.costliest:
        case ast.If(test, [first, *_]) if ast.unparse(test) == "__name__ == '__main__'":
            draft.insert_before(first, draft.fill(_LINES))
        case _:
            # Not right after the last import, since that of NumPy may be added there.
            steps = (each for each in later if not isinstance(each, ast.FunctionDef | ast.ClassDef))
            if step := next(steps, None):
                draft.insert_before(step, draft.fill(_LINES))
            else:
                draft.insert_after(later[-1], "\n\n" + draft.fill(_LINES))
    # No region gets faster by itself, and a profiler hides the faults: whole runs must tell.
    yield Rewrite(draft, found.costliest, saving=0)


KEEP_FREED_MEMORY = SourceRule(
    name="keep-freed-memory",
    cause=PenaltyCause.PAGE_FAULTS,
    explanation="glibc gives freed arrays back to the system, which must map and clear the pages "
    "again for the next ones. It stops that for arrays up to the size of the largest block that it "
    "has seen freed, so one block of 32 MB, which is never touched, ends those faults. The process "
    "then keeps up to 64 MB more. The line goes only into the script that is run, and only where "
    "it saves a fifth of the time.",
    example=example("return (a * a + 2 * a).sum()", a="array(n, m)"),
    pattern=_find,
    pays=_is_script_with_churn,
    replacement=_free_a_block,
)
