"""Results that are made as a new array, only to be copied into a part of another."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.patterns import operation
from ndprof.rules.rule import Benchmark, Rewrite, Site, SourceRule, example
from ndprof.rules.statements.formula import Formula
from ndprof.source.draft import Draft
from ndprof.source.effects import is_pure
from ndprof.source.failures import is_integer_power
from ndprof.source.module import Module
from ndprof.source.operands import index_items
from ndprof.source.shapes import elementwise_operands

#: A smaller copy costs less than the longer code is worth.
_LEAST_BYTES = 64_000


class Store(NamedTuple):
    module: Module
    statement: ast.Assign
    target: ast.Subscript
    ufunc: str


def _find(site: Site) -> Iterator[Store]:
    module, node = site
    match node:
        case ast.Assign(targets=[ast.Subscript() as target], value=value):
            found = operation(module, value)
            is_ufunc = found and found.name != "where" and elementwise_operands(module, value)
            if found and is_ufunc and is_pure(module, value) and is_pure(module, target.value):
                yield Store(module, node, target, found.name)


def _items(found: Store) -> list[ast.expr]:
    index = found.target.slice
    return index_items(index)


def _positions(found: Store) -> list[ast.expr]:
    """Return the parts of the index that each drop an axis."""
    types = {item: found.module.seen.types(item) for item in _items(found)}
    return [
        i for i, each in types.items() if each and all(t.is_number and t.kind in "iu" for t in each)
    ]


def _is_a_view(found: Store) -> bool:
    ranges = (item for item in _items(found) if item not in _positions(found))
    return all(isinstance(item, ast.Slice) or getattr(item, "value", 0) is ... for item in ranges)


def _has_the_same_type(found: Store) -> bool:
    seen = found.module.seen
    result, whole = seen.type(found.statement.value), seen.type(found.target.value)
    return whole is not None and result == whole._replace(ndim=whole.ndim - len(_positions(found)))


def _write_directly(found: Store) -> Iterator[Rewrite]:
    module, value = found.module, found.statement.value
    formula = Formula(module, [value])
    old = formula.text(value)
    operands = ", ".join(map(formula.text, elementwise_operands(module, value)))
    line = f"np.{found.ufunc}({operands}, out=target)"
    draft = Draft(module, found.statement)
    draft.replace(found.statement, draft.fill(line, {**formula.operands, "target": found.target}))
    named = {**formula.operands, "target": value}
    benchmark = Benchmark(f"target[...] = {old}\ntarget", line, named)
    yield Rewrite(draft, value, 0.3, affected=[value, found.target], benchmark=benchmark)


_PAIR = {"a": "array(n, m)", "b": "array(n, m)"}

WRITE_INTO_TARGET = SourceRule(
    name="write-into-target",
    cause=PenaltyCause.TEMPORARIES,
    explanation="An elementwise op makes a new array, which is then copied into a slice. With "
    "`out`, the op writes there itself. NumPy takes care of any overlap.",
    example=example("a[1:] = np.minimum(a[:-1], b[1:])\nreturn a", **_PAIR),
    pattern=_find,
    conditions=[
        where(
            "the index has only slices and integers",
            _is_a_view,
            example("a[[0]] = b[:1] * 2\nreturn a", **_PAIR),
        ),
        where(
            "the result has the dtype and the rank of the part that takes it",
            _has_the_same_type,
            example("a[:] = b * 2\nreturn a", a="array(n, m, dtype='i8')", b="array(n, m)"),
        ),
        where(
            "the op cannot raise halfway, as a negative power of integers does",
            lambda found: not is_integer_power(found.module, found.statement.value),
            example(
                "try:\n    a[:] = a ** (a - 1)\nexcept ValueError:\n    pass",
                a="array(n, m, dtype='i8')",
            ),
        ),
    ],
    pays=lambda found: any(
        array.nbytes >= _LEAST_BYTES for array in found.module.seen.arrays(found.statement.value)
    ),
    replacement=_write_directly,
    comes_last=True,
    more_examples=[
        example("for j in range(2):\n    a[:, j] = a[:, 1] * b[:, j]", **_PAIR),
        example("b[1:-1] = 0.5 * (a[:-2] + a[2:])\nreturn b", **_PAIR),
    ],
)
