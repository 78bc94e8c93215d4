"""Matrices that are indexed with an array along one axis and with a number along the other."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.expressions.gathers import is_index, is_integer, is_mask
from ndprof.rules.expressions.sizes import LARGE, often, size
from ndprof.rules.patterns import Match, ran_plainly
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.source.aliases import Overlap, origins, overlap
from ndprof.source.draft import Draft
from ndprof.source.effects import is_pure
from ndprof.source.module import Module
from ndprof.source.values import is_new_array


class Picks(NamedTuple):
    module: Module
    statement: ast.stmt
    #: Each has the matrix `a`, the array `i` and the number `j`. Its pattern is the new code.
    matches: list[Match]


def _find(site: Site) -> Iterator[Picks]:
    module, node = site
    if isinstance(node, ast.Assign | ast.AugAssign | ast.Expr | ast.Return):
        found = [match for each in ast.walk(node) for match in _picks(module, each)]
        outer = [
            match
            for match in found
            if not any(module.file.is_within(match.node, m.node) for m in found if m is not match)
        ]
        yield from [Picks(module, node, outer)] if outer else ()


def _picks(module: Module, node: ast.AST) -> Iterator[Match]:
    match node:
        case ast.Subscript(a, ast.Tuple([first, second])) if ran_plainly(module, node):
            for template, i, j in ("a[:, j][i]", first, second), ("a[j][i]", second, first):
                match = Match(module, node, template, {"a": a, "i": i, "j": j}, (node,))
                is_array = is_mask(match, "i", 1) or is_index(match, "i")
                is_pick = match.is_array("a", 2) and is_array and is_integer(match, "j")
                if is_pick and is_pure(module, i) and is_pure(module, j) and _suits_a_vector(match):
                    yield match


def _suits_a_vector(match: Match) -> bool:
    """Through a mask, a vector takes no value with more axes, and none that overlaps it."""
    module = match.module
    if isinstance(getattr(match.node, "ctx", None), ast.Load):
        return True
    if not _is_index_apart(match):
        return False
    match module.file.parent(match.node):
        case ast.AugAssign():
            return True
        case ast.Assign(value=value):
            kind = module.seen.type(value)
            is_vector = bool(kind and kind.ndim == 1) and is_new_array(module, value)
            return is_vector or module.seen.is_number(value)
    return False


def _is_index_apart(match: Match) -> bool:
    """A vector's loop reads the index as it stores, so `a[a[k], j] = True` would change its own."""
    module, index = match.module, match["i"]
    if match.dtype("i") != match.dtype("a") or is_new_array(module, index):
        return True
    return overlap(origins(module, index), origins(module, match["a"])) is Overlap.NEVER


def _take_the_line_first(found: Picks) -> Iterator[Rewrite]:
    draft, nodes = Draft(found.module, found.statement), [each.node for each in found.matches]
    for each in found.matches:
        draft.replace(each.node, draft.fill(each.pattern, each.bindings))
    site = max(nodes, key=found.module.seen.own_nanoseconds)
    yield Rewrite(draft, site, saving=0.3, affected=nodes)


_TABLE = {"a": "array(n, m)", "i": "indices(k, below=n)", "keep": "mask(n)"}

COLUMN_BEFORE_INDEX = SourceRule(
    name="column-before-index",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`a[i, j]` with an array `i` and a number `j` goes through NumPy's general "
    "iterator. Taking the column or the row first leaves a vector, for which there is a fast loop.",
    example=example("return a[i, 0] + a[keep, -1].sum()", **_TABLE),
    pattern=_find,
    pays=lambda found: any(often(each) or size(each, "i") >= LARGE for each in found.matches),
    replacement=_take_the_line_first,
    more_examples=[
        example("a[keep, 0] = a[keep, -1] * 2\na[i, 0] += 1\na[keep, -1] = 0", **_TABLE),
        example("return a.T[0, i]", **_TABLE),
    ],
    traps=[
        example("a[keep, 0] = a[: keep.sum(), 0]", **_TABLE),
        example("a[keep, 0] = a[keep, :1].T + 1", **_TABLE),
        example("return a[i, 0]", a="array(n, m, 2)", i="indices(k, below=n)"),
        example("a[a[0], -1] = True", a="mask(n, n)"),
        example("return a[i, True]", **_TABLE),
        example("return a[keep, 0]", a="array(n, m, 2)", keep="mask(n, m)"),
    ],
)
