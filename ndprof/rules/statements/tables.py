"""Formulas on an array of bytes, which can have only 256 results."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.expressions.sizes import LARGE
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.formula import Formula, cast_operand, ops_behind, size
from ndprof.rules.templates import rewritten
from ndprof.source.failures import is_integer_power
from ndprof.source.module import Module
from ndprof.source.shapes import elementwise_operands

#: A lookup takes about as long as this many cheap ops on floats.
_LOOKUP_OPS = 2


class Tabulated(NamedTuple):
    """Elementwise ops whose operands are numbers and one array of uint8."""

    formula: Formula
    node: ast.expr
    array: str
    temporaries: tuple[ast.Assign, ...]


def _find(site: Site) -> Iterator[Tabulated]:
    module, node = site
    if (found := _tabulated(module, node)) and not _tabulated(module, module.file.parent(node)):
        yield found


def _tabulated(module: Module, node: ast.AST | None) -> Tabulated | None:
    def operands(op: ast.expr) -> list[ast.expr]:
        return elementwise_operands(module, op) or cast_operand(module, op)

    if not (isinstance(node, ast.expr) and operands(node)):
        return None
    ops, temporaries = ops_behind(module, node, node, operands)
    formula = Formula(module, ops, {name: each.value for name, each in temporaries.items()})
    match = formula.match(node)
    match [name for name in match.bindings if not module.seen.is_number(match[name])]:
        case [array] if match.is_array(array) and match.dtype(array) == "|u1":
            return Tabulated(formula, node, array, tuple(temporaries.values()))
    return None


def _pays(found: Tabulated) -> bool:
    module = found.formula.module
    wide = [op for op in found.formula.ops if module.seen.arrays(op)[0].itemsize > 2]
    return len(wide) >= _LOOKUP_OPS and size(module, found.node) >= 4 * LARGE


def _by_table(found: Tabulated) -> Iterator[Rewrite]:
    formula, node, array, temporaries = found
    match = replace(formula.match(node), absorbed=temporaries)
    template = f"""
        levels = np.arange(256, dtype=np.uint8)
        with np.errstate(all="ignore"):
            table = {formula.text(node, lambda name: "levels" if name == array else name)}
        table.take({array})
    """
    yield rewritten(match, template, saving=1 - 1 / len(formula.ops))


TABLE_OF_BYTES = SourceRule(
    name="table-of-bytes",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="A formula is computed for every element of a uint8 array, which holds at most 256 "
    "different values. It can be computed for those once, and looked up.",
    example=example(
        "return (255 * (image / 255) ** gamma).astype(np.uint8)",
        image="array(n, m, dtype='u1')",
        gamma="2.2",
    ),
    pattern=_find,
    conditions=[
        where(
            "no integer is raised to a power, which fails for a negative one",
            lambda found: (
                not any(is_integer_power(found.formula.module, op) for op in found.formula.ops)
            ),
            example("return 2 ** (a.astype(int) - 1)", a="np.maximum(array(n, dtype='u1'), 1)"),
        )
    ],
    pays=_pays,
    replacement=_by_table,
    more_examples=[
        example("x = a.astype('float32') / 255\nreturn np.log(x) * x", a="array(n, dtype='u1')"),
    ],
    traps=[
        example("return a * np.random.rand() + np.random.rand()", a="array(n, dtype='u1')"),
    ],
)
