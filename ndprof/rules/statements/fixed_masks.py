"""Masks that stay as they are, and whose true elements a loop looks for in every pass."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.naming import name_of
from ndprof.rules.patterns import ran_plainly
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.repetition import Repetition
from ndprof.source.draft import Draft
from ndprof.source.edits import Edit
from ndprof.source.effects import effects, is_path
from ndprof.source.module import Module
from ndprof.source.operands import index_items
from ndprof.source.switches import is_at_hand, is_switched
from ndprof.source.values import runs

#: What the index arrays are called, by the mask's rank.
_AXES = {1: ["indices"], 2: ["rows", "columns"], 3: ["planes", "rows", "columns"]}
#: One search before the loop costs about what it saves on this many uses.
_FEWEST_USES = 4


class FixedMask(NamedTuple):
    loop: Repetition
    rank: int
    #: Each mention of the mask, and the indexing in which it stands.
    uses: dict[ast.expr, ast.Subscript]

    @property
    def mask(self) -> ast.expr:
        return next(iter(self.uses))

    @property
    def is_left_alone(self) -> bool:
        return self.loop.leaves_alone(effects(self.loop.module, self.mask)) is not None

    @property
    def can_precede(self) -> bool:
        module, loop = self.loop.module, self.loop
        is_reached = not all(is_switched(module, use, loop.node) for use in self.uses)
        return is_reached and is_at_hand(module, self.mask, loop.statement)


def _find(site: Site) -> Iterator[FixedMask]:
    if (loop := Repetition.at(*site)) is None:
        return
    module, scope = site.module, site.module.scopes.frame(loop.statement)
    alike: defaultdict[tuple[str, int], dict[ast.expr, ast.Subscript]] = defaultdict(dict)
    for node in (each for part in loop.parts for each in ast.walk(part)):
        if isinstance(node, ast.Subscript) and module.scopes.scope(node) is scope:
            for mask, rank in _searched_masks(module, node):
                alike[ast.dump(mask), rank][mask] = node
    for (_, rank), uses in alike.items():
        found = FixedMask(loop, rank, uses)
        wider = loop.outer and found._replace(loop=loop.outer)
        if found.can_precede and not (wider and wider.can_precede and wider.is_left_alone):
            yield found


def _searched_masks(module: Module, indexing: ast.Subscript) -> Iterator[tuple[ast.expr, int]]:
    """Yield the masks that NumPy turns into indices here: all but one that covers every axis."""
    array = module.seen.type(indexing.value)
    if array and array.is_array and ran_plainly(module, indexing):
        for item in filter(is_path, index_items(indexing.slice)):
            mask = module.seen.type(item)
            if mask and mask.is_array and mask.kind == "b" and mask.ndim in _AXES:
                yield from [(item, mask.ndim)] if mask.ndim < array.ndim else ()


def _search_once(found: FixedMask) -> Iterator[Rewrite]:
    loop, module = found.loop, found.loop.module
    draft, stem = Draft(module, loop.statement), name_of(found.mask).removesuffix("_mask")
    names = ", ".join(draft.fresh(f"{stem}_{axis}") for axis in _AXES[found.rank])
    search = "np.nonzero(mask)" if found.rank > 1 else "np.flatnonzero(mask)"
    draft.insert_before(loop.statement, f"{names} = {draft.fill(search, {'mask': found.mask})}")
    file = module.file
    draft.edits += [Edit(file.start(use), file.end(use), names) for use in found.uses]
    indexings = list(found.uses.values())
    yield Rewrite(
        draft,
        max(indexings, key=module.seen.own_nanoseconds),
        saving=0.4,
        affected=indexings,
        advice=f"`{ast.unparse(found.mask)}` does not change in the loop, but each indexing "
        "searches it for its true elements. List their indices once.",
        disjoint=loop.leaves_alone(effects(module, found.mask)) or frozenset(),
    )


def _is_bare(found: FixedMask) -> bool:
    """Several names can take its place only where it has no brackets of its own."""
    file = found.loop.module.file
    before = (file.between(file.end(at.value), file.start(use)) for use, at in found.uses.items())
    return not any(text.rstrip().endswith("(") for text in before)


_FIELD = {"f": "array(k, n, m)", "wall": "mask(n, m)"}

FIXED_MASK = SourceRule(
    name="fixed-mask",
    cause=PenaltyCause.REPEATED_OP,
    explanation="A mask that covers only some axes is turned into indices by every indexing. Where "
    "a loop never changes it, as with an obstacle in a flow, `nonzero` can do that once before.",
    example=example(
        "for i in range(len(f)):\n    f[i, wall] = f[-1, wall] + i\nreturn f", **_FIELD
    ),
    pattern=lambda site: filter(_is_bare, _find(site)),
    conditions=[
        where(
            "nothing in the loop can change the mask",
            lambda found: found.is_left_alone,
            example("for i in range(len(f)):\n    f[i, wall] = i\n    wall[0] ^= True", **_FIELD),
        )
    ],
    pays=lambda found: (
        sum(runs(found.loop.module, each) for each in found.uses.values())
        >= _FEWEST_USES * found.loop.entries
    ),
    replacement=_search_once,
    more_examples=[
        example("for _ in range(3):\n    a[keep] += 1", a="array(n, m)", keep="mask(n)"),
        example("for _ in range(3):\n    f[wall, :] *= 2", f="array(n, m, k)", wall="mask(n, m)"),
    ],
    traps=[
        example("for i in range(len(f)):\n    f[i, (wall)] = i", **_FIELD),
        example("for i in range(len(f)):\n    f[i, wall] = i\n    wall = ~wall", **_FIELD),
        example(
            "for i in range(len(f)):\n    if wall is not None:\n        f[i, wall] = i",
            f="array(k, n, m)",
            wall="mask(n, m) if n > 2 else None",
        ),
    ],
)
