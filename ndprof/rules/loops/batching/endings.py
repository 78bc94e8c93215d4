"""Whether a loop leaves one of Python's numbers in a variable, or one of NumPy's.

They differ in what later code does with a zero: a division by Python's raises.
"""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.held import Solution
from ndprof.rules.loops.batching.partly import part_of
from ndprof.rules.loops.batching.values import Value
from ndprof.rules.loops.nests.nest import plain
from ndprof.source.module import Module

_DIVISIONS = (ast.Div, ast.FloorDiv, ast.Mod)


class Ending(NamedTuple):
    """What the passes do to a variable."""

    #: What they put in its place, or combine it with.
    operands: Sequence[Value]
    #: For where all may leave it alone: code that picks its `{old}` object, or the `{new}` value.
    choice: str = "{new}"


def of_update(how: str, value: Value) -> Ending:
    return Ending([value], f"{how}({{old}}, {{new}})" if how in ("max", "min") else "{new}")


def of_held(solution: Solution) -> Ending:
    passes = solution.is_changed
    choice = f"{{new}} if ({passes.code}).any() else {{old}}" if passes.axes else "{new}"
    return Ending(solution.operands, choice)


def left(batch: Batch, old: Value, last: Value, ending: Ending) -> Value:
    """Return what a variable of the user's holds in the end, given the last pass's number."""
    if last.is_weak or last.shape or old.code not in batch.nest.outputs:
        return last
    mind_zero(batch, old, ending)
    if not part_of(old):
        return last
    return last.recoded(ending.choice.replace("{old}", old.code).replace("{new}", last.code))


def mind_zero(batch: Batch, old: Value, ending: Ending) -> None:
    """A Python zero that the passes themselves give, as `max(0.0, x)` does, is lost in a batch."""
    nest, name = batch.nest, plain(old.code)
    parts = filter(None, map(part_of, ending.operands))
    if old.code in nest.outputs and not all(each.bounds.excludes_zero for each in parts):
        reads = nest.module.scopes.reads(nest.module.scopes.variable(name, nest.statement))
        later = (each for each in reads if not nest.module.file.is_within(each, nest.statement))
        if any(_divides_a_number(nest.module, each) for each in later):
            batch.assume(f"`{name}` does not end as a zero that later code divides by")


def _divides_a_number(module: Module, node: ast.expr) -> bool:
    """Whether a value is a divisor, or arithmetic in one, of something other than an array."""
    match parent := module.file.parent(node):
        case ast.BinOp(dividend, op, divisor) | ast.AugAssign(dividend, op, divisor):
            if divisor is node and isinstance(op, _DIVISIONS):
                return not module.seen.arrays(dividend)
    return isinstance(parent, ast.BinOp | ast.UnaryOp) and _divides_a_number(module, parent)
