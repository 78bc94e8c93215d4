"""Whole arrays that are computed although only a part of them is taken."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.formula import Formula, ops_behind, size
from ndprof.rules.templates import rewritten
from ndprof.source.effects import is_pure
from ndprof.source.failures import is_integer_power
from ndprof.source.module import Module
from ndprof.source.shapes import elementwise_operands


class Selection(NamedTuple):
    module: Module
    node: ast.Subscript
    #: The ops that make what is indexed, and the temporaries through which they reach it.
    ops: list[ast.expr]
    temporaries: dict[ast.expr, ast.Assign]


def _find(site: Site) -> Iterator[Selection]:
    module, node = site
    if not (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)):
        return

    def at_full_size(op: ast.expr) -> list[ast.expr]:
        """Smaller ops are left as operands, and so are those that may raise for any element."""
        is_full = size(module, op) == size(module, node.value)
        return (
            elementwise_operands(module, op) if is_full and not is_integer_power(module, op) else []
        )

    if module.seen.arrays(node.value) and is_pure(module, node):
        found = Selection(module, node, *ops_behind(module, node.value, node, at_full_size))
        yield from [found] if found.ops else ()


def _keeps_its_type(found: Selection) -> bool:
    """Arithmetic on scalars warns of an overflow, and in NumPy 1 it promotes otherwise."""
    seen = found.module.seen
    if all(each.ndim for each in seen.types(found.node)):
        return bool(seen.types(found.node))
    operands = (each for op in found.ops for each in elementwise_operands(found.module, op))
    return all(t.is_python_number or t.dtype == "<f8" for o in operands for t in seen.types(o))


def _select_first(found: Selection) -> Iterator[Rewrite]:
    module, whole = found.module, found.node.value
    values = {name: assignment.value for name, assignment in found.temporaries.items()}
    formula = Formula(module, found.ops, values)
    match = formula.match(whole)
    lines, wholes = formula.broadcast()
    lines.append(formula.text(whole, lambda n: f"{wholes[n]}[index]" if n in wholes else n))
    match = replace(
        match,
        node=found.node,
        pattern=f"({match.pattern})[index]",
        bindings={**match.bindings, "index": found.node.slice},
        ops=(*match.ops, found.node),
        absorbed=tuple(found.temporaries.values()),
    )
    saving = 0.9 * (1 - size(module, found.node) / size(module, whole))
    yield rewritten(match, "\n".join(lines), saving=saving)


SELECT_FIRST = SourceRule(
    name="select-first",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Elementwise ops run on a whole array, and then a small part of the result is "
    "taken. Taking that part of the operands first gives the same.",
    example=example(
        "cleaned = image - background\nreturn cleaned[1:3, :2]",
        image="array(n, m)",
        background="number()",
    ),
    pattern=_find,
    conditions=[
        where(
            "the part is an array, or the arithmetic is in float64",
            _keeps_its_type,
            example("return (a * a)[0]", a="array(n, dtype='i1')"),
        ),
    ],
    pays=lambda found: 2 * size(found.module, found.node) <= size(found.module, found.node.value),
    replacement=_select_first,
    more_examples=[
        example("return np.exp(-a * a)[rows]", a="array(n, m)", rows="indices(k, below=n)"),
        example("c = a - b\nd = c / 2\nreturn d[::2, 1:]", a="array(n, m)", b="array(m)"),
        example("return np.where(a > 1, a, 0)[:2], np.sin(a)[-1]", a="array(n)"),
    ],
    traps=[
        example("b = a * 2\na += 1\nreturn b[:2]", a="array(n)"),
        example("return (a**b)[:1]", a="array(n, dtype='i8')", b="array(n, dtype='i8')"),
    ],
)
