"""Whole arrays that are computed although only a part of them is taken."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.formula import Formula, ops_in, size
from ndprof.rules.templates import rewritten
from ndprof.source.effects import is_pure
from ndprof.source.module import Module
from ndprof.source.shapes import fits_into
from ndprof.source.temporaries import sole_assignment


class Selection(NamedTuple):
    module: Module
    node: ast.Subscript
    #: What is indexed, and the assignment that it comes from if it stands behind a name.
    whole: ast.expr
    assignment: ast.Assign | None
    ops: list[ast.expr]

    @property
    def arrays(self) -> list[ast.expr]:
        formula = Formula(self.module, self.ops)
        formula.text(self.whole)
        return [each for each in formula.operands.values() if not self.module.seen.is_number(each)]


def _find(site: Site) -> Iterator[Selection]:
    module, node = site
    if not (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)):
        return
    assignment = sole_assignment(module, node.value, node) if type(node.value) is ast.Name else None
    whole = assignment.value if assignment else node.value
    results = module.seen.arrays(node)
    if results and all(array.shape for array in results) and is_pure(module, node):
        ops = ops_in(module, whole, lambda op: size(module, op) == size(module, whole))
        yield from [Selection(module, node, whole, assignment, ops)] if ops else ()


def _has_one_shape(found: Selection) -> bool:
    seen = found.module.seen
    shapes = {array.shape for array in seen.arrays(found.whole)}
    return all({array.shape for array in seen.arrays(each)} == shapes for each in found.arrays)


def _select_first(found: Selection) -> Iterator[Rewrite]:
    module = found.module
    formula = Formula(module, found.ops)
    match = formula.match(found.whole)
    arrays = found.arrays
    names = [name for name, operand in formula.operands.items() if operand in arrays]
    template = formula.text(found.whole, lambda name: f"{name}[index]" if name in names else name)
    match = replace(
        match,
        node=found.node,
        pattern=f"({match.pattern})[index]",
        bindings={**match.bindings, "index": found.node.slice},
        ops=(*match.ops, found.node),
        absorbed=(found.assignment,) if found.assignment else (),
    )
    is_proven = all(fits_into(module, a, b) for a in arrays for b in arrays)
    listed = " and ".join(f"`{{{name}}}`" for name in names)
    yield rewritten(
        match,
        template,
        saving=0.9 * (1 - size(module, found.node) / size(module, found.whole)),
        assumption="" if is_proven else f"{listed} have the same shape",
    )


SELECT_FIRST = SourceRule(
    name="select-first",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Elementwise ops run on a whole array, and then a small part of the result is "
    "taken. Taking that part of the operand first gives the same.",
    example=example(
        "cleaned = image - background\nreturn cleaned[1:3, :2]",
        image="array(n, m)",
        background="number()",
    ),
    pattern=_find,
    conditions=[
        where(
            "no operand is broadcast",
            _has_one_shape,
            example("return (a * b)[1:3]", a="array(n, n)", b="array(n)"),
        ),
    ],
    pays=lambda found: 2 * size(found.module, found.node) <= size(found.module, found.whole),
    replacement=_select_first,
    more_examples=[
        example("return np.exp(-a * a)[rows]", a="array(n, m)", rows="indices(k, below=n)"),
        example("return (a + b)[::2]", a="array(n)", b="array(n)"),
    ],
    traps=[example("b = a * 2\na += 1\nreturn b[:2]", a="array(n)")],
)
