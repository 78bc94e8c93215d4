"""Separates a loop's temporaries from the values that they leave for the code after it."""

import ast

from ndprof.rules.loops.nests.nest import (
    Assign,
    If,
    Loop,
    Nest,
    Statement,
    always_assigns,
    blocks_of,
    bound_by,
    bound_in,
    live_before,
    nodes_in,
    read_by,
    walk,
)
from ndprof.rules.loops.nests.syntax import name


def separate_exports(nest: Nest) -> None:
    """Give each such temporary a new variable, and assign the old one from that once a pass."""
    for loop in [each for each in walk([nest.loop]) if isinstance(each, Loop)]:
        live: dict[Statement, set[str]] = {}
        live_before([nest.loop], nest.outputs, live)
        _start_counter(nest, loop, live[loop])
        exported = live[loop] - live_before(loop.body, set())
        for variable in filter(exported.__contains__, bound_in(loop.body)):
            inside = list(walk(loop.body))
            uses = sum(bound_by(each) == variable or variable in read_by(each) for each in inside)
            block = _innermost_block(loop.body, variable)
            if uses > 1 and always_assigns(block, variable) and not loop.running:
                temporary = nest.fresh(variable)
                for node in nodes_in(loop.body):
                    if isinstance(node, ast.Name) and node.id == variable:
                        node.id = temporary
                block.append(Assign(name(variable), name(temporary)))


def _innermost_block(block: list[Statement], variable: str) -> list[Statement]:
    holders = [each for each in block if variable in bound_in([each])]
    inner = [b for each in holders for b in blocks_of(each) if variable in bound_in(b)]
    return _innermost_block(inner[0], variable) if len(holders) == len(inner) == 1 else block


def _start_counter(nest: Nest, loop: Loop, live: set[str]) -> None:
    """The counter of a loop that breaks is often read after it, and is set if there was a pass."""
    match loop.body:
        case [If(body=[Assign(ast.Name(id=counter), ast.Name(id=value)), *_])] if loop.running:
            if value == loop.variable and counter in live:
                for block in (b for each in walk([nest.loop]) for b in blocks_of(each)):
                    if loop in block:
                        block.insert(block.index(loop), Assign(name(counter), loop.start))
                        loop.must_run = True
                        return
