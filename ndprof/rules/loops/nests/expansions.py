"""Expressions that have no batching rule, written out in terms of those that have."""

import ast

from ndprof.rules.loops.nests.lowerer import Lowerer
from ndprof.rules.loops.nests.syntax import filled, name
from ndprof.rules.patterns import literal
from ndprof.source.types import Type

_VECTOR = Type("numpy.ndarray", "<f8", 1)
#: In terms of the deviations of two vectors from their means.
_STATISTICS = {
    "numpy.corrcoef": "_3(_0 @ _1 / _2(_0 @ _0) / _2(_1 @ _1), -1, 1)",
    "numpy.cov": "_4(_0 @ _1, max(len(_0) - 1, 0))",
}
_MOST_CHOICES = 8


def expanded(lowering: Lowerer, node: ast.expr) -> ast.expr | None:
    """Return the lowered form of `np.corrcoef(a, b)[0, 1]`, `x in (1, 2)` and the like."""
    module = lowering.frame.module
    match node:
        case ast.Subscript(ast.Call(function, [_, _] as pair, []), index) if (
            (formula := _STATISTICS.get(module.scopes.qualified(function) or ""))
            and literal(index) in ((0, 1), (1, 0))
            and all(module.seen.type(each) == _VECTOR for each in pair)
        ):
            vectors = [lowering.keep(lowering.expression(each), "sample") for each in pair]
            parts = [lowering.keep(filled("_0 - _0.mean()", v), "deviations") for v in vectors]
            return filled(
                formula, *parts, *(name(f"numpy.{f}") for f in ("sqrt", "clip", "divide"))
            )
        case ast.Compare(
            left, [ast.In() | ast.NotIn() as op], [ast.Tuple(items) | ast.List(items)]
        ) if 0 < len(items) <= _MOST_CHOICES and all(
            type(literal(each)) in (int, float) for each in items
        ):
            value = lowering.keep(lowering.expression(left), "value")
            test = " or ".join(f"_0 == {literal(each)!r}" for each in items)
            return filled(f"bool({test})" if isinstance(op, ast.In) else f"not ({test})", value)
    return None
