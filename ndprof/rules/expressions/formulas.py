"""Reads a tree of elementwise ops as a formula over the operands at its ends."""

import ast
from collections.abc import Iterator, Mapping

from ndprof.rules.patterns import Match
from ndprof.rules.templates import as_written
from ndprof.source.module import Module
from ndprof.source.shapes import elementwise_operands


def steps_of(module: Module, node: ast.expr) -> Iterator[ast.expr]:
    """Yield the elementwise ops of an expression, outermost first."""
    if operands := elementwise_operands(module, node):
        yield node
        for operand in operands:
            yield from steps_of(module, operand)


def ends_of(module: Module, node: ast.expr) -> list[ast.expr]:
    """Return the operands that no elementwise op of the expression made, from left to right."""
    operands = elementwise_operands(module, node)
    return [end for operand in operands for end in ends_of(module, operand)] or [node]


def formula(module: Module, node: ast.expr, texts: Mapping[ast.expr, str]) -> str:
    """Return an expression as a template, with other code in the place of its ends."""
    return as_written(Match(module, node, bindings={text: end for end, text in texts.items()}))
