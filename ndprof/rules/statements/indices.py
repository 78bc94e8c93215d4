"""Masks that are searched anew by each of the indexings that use them."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.formula import size
from ndprof.source.draft import Draft
from ndprof.source.effects import Effects, effects, effects_between, leaves_alone
from ndprof.source.module import Module, remembered
from ndprof.source.operands import index_items
from ndprof.source.scopes import Variable
from ndprof.source.temporaries import runs_first

#: On a shorter mask, one more call costs what the searches do.
_FEWEST_ELEMENTS = 1000
_INDEX_BYTES = 8


class Uses(NamedTuple):
    module: Module
    #: Reads of one mask as an index. The first runs whenever any of the others does, and before.
    masks: list[ast.Name]

    def indexing(self, mask: ast.Name) -> ast.Subscript:
        return next(a for a in self.module.file.ancestors(mask) if isinstance(a, ast.Subscript))


def _find(site: Site) -> Iterator[Uses]:
    """Find the uses of a mask at the indexing that took longest."""
    module, node = site
    if isinstance(node, ast.Subscript):
        for name in (each for each in index_items(node.slice) if isinstance(each, ast.Name)):
            for found in _runs_of_uses(module, module.scopes.variable_of(name)):
                costliest = max(map(found.indexing, found.masks), key=module.seen.own_nanoseconds)
                yield from [found] if costliest is node and name in found.masks else ()


@remembered
def _runs_of_uses(module: Module, variable: Variable) -> list[Uses]:
    """Return the uses in groups, during each of which the mask stays as it is."""
    masks = [read for read in module.scopes.reads(variable) if _is_mask_index(module, read)]
    masks.sort(key=lambda read: (read.lineno, read.col_offset))
    runs: list[Uses] = []
    for mask in masks:
        if runs and _is_same_mask(module, runs[-1].masks[0], mask):
            runs[-1].masks.append(mask)
        elif runs_first(module, mask):
            runs.append(Uses(module, [mask]))
    return [run for run in runs if run.masks[1:] and _outweighs_indices(run)]


def _outweighs_indices(found: Uses) -> bool:
    """Whether the old code held as many bytes for an element as an index takes."""
    return any(
        array.itemsize * (2 if isinstance(each.ctx, ast.Load) else 1) >= _INDEX_BYTES
        for each in map(found.indexing, found.masks)
        for array in found.module.seen.arrays(each.value)
    )


def _is_mask_index(module: Module, read: ast.Name) -> bool:
    """Whether it is a vector of booleans that indexes an array, or a mask that selects from one."""
    indexing = module.file.parent(read)
    indexing = module.file.parent(indexing) if isinstance(indexing, ast.Tuple) else indexing
    if not (isinstance(indexing, ast.Subscript) and read in index_items(indexing.slice)):
        return False
    mask, array = module.seen.type(read), module.seen.type(indexing.value)
    if not (mask and array and mask.is_array and array.is_array and mask.kind == "b"):
        return False
    is_read = read is indexing.slice and isinstance(indexing.ctx, ast.Load)
    return mask.ndim == 1 or (is_read and 1 < mask.ndim == array.ndim)


def _is_same_mask(module: Module, first: ast.Name, later: ast.Name) -> bool:
    start, end = module.file.statement(first), module.file.statement(later)
    block = module.file.block(start)
    is_below = any(module.file.is_within(later, each) for each in block[block.index(start) :])
    if not is_below or module.scopes.scope(first) is not module.scopes.scope(later):
        return False
    change = Effects() if runs_first(module, later) else effects(module, module.flow.step(later))
    if start is not end:
        change |= effects(module, module.flow.step(first)) | effects_between(module, first, later)
    return leaves_alone(module, change, effects(module, first)) == frozenset()


def _list_indices(found: Uses) -> Iterator[Rewrite]:
    module, first = found.module, found.masks[0]
    statement = module.file.statement(first)
    draft = Draft(module, statement)
    name = draft.fresh(f"{first.id.removesuffix('_mask').removeprefix('is_')}_indices")
    line = draft.fill("name = np.flatnonzero(mask)", {"name": name, "mask": first})
    draft.insert_before(statement, line)
    indexings = list(map(found.indexing, found.masks))
    for mask, indexing in zip(found.masks, indexings, strict=True):
        if len(module.seen.arrays(mask)[0].shape) == 1:
            draft.replace(mask, name)
        elif not any(module.file.is_within(each, indexing.value) for each in found.masks):
            draft.replace(indexing, draft.fill("a.take(name)", {"a": indexing.value, "name": name}))
    yield Rewrite(
        draft,
        max(indexings, key=module.seen.own_nanoseconds),
        saving=0.5 * (1 - 1 / len(indexings)),
        affected=indexings,
        advice=f"`{first.id}` indexes {len(indexings)} times, and is searched for its true "
        "elements each time. List their indices once.",
    )


_PAIR = {"a": "array(n, m)", "b": "array(n)"}

INDICES_OF_MASK = SourceRule(
    name="indices-of-mask",
    cause=PenaltyCause.REPEATED_OP,
    explanation="Each indexing with a mask searches it for its true elements. Where one mask "
    "serves several, `flatnonzero` can do that once.",
    example=example("keep = b > 1\na[keep, 0] = a[keep, -1] * b[keep]\nreturn b[keep]", **_PAIR),
    pattern=_find,
    pays=lambda found: size(found.module, found.masks[0]) >= _FEWEST_ELEMENTS,
    replacement=_list_indices,
    more_examples=[
        example("hit = a > 1\nreturn a[hit] + (a * 2)[hit]", **_PAIR),
        example("hit = b > 1\nb[hit] += 1\nif len(b) > 2:\n    a[hit] = 0\nreturn hit", **_PAIR),
    ],
    traps=[
        example("hit = b > 1\nc = b[hit]\nhit[:1] = True\nreturn c, b[hit]", **_PAIR),
        example("hit = b > 1\nhit[hit] = b[hit] > 2\nreturn b[hit]", **_PAIR),
        example("hit = b > 1\nc = b[hit]\nfor _ in a:\n    b[hit] += 1\n    hit = ~hit", **_PAIR),
        example("hit = b > 1\nreturn b[hit], hit.fill(True), b[hit]", **_PAIR),
    ],
)
