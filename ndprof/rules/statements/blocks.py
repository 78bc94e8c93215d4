"""Formulas on arrays so large that every temporary goes out to memory and back."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.ops.layout import moving_axes
from ndprof.rules.conditions import where
from ndprof.rules.naming import name_of
from ndprof.rules.rule import Benchmark, Rewrite, Site, SourceRule, example
from ndprof.rules.statements.formula import Formula, is_outermost, ops_in, size
from ndprof.source.draft import Draft, Filling
from ndprof.source.effects import is_path, is_pure
from ndprof.source.module import Module
from ndprof.source.temporaries import runs_first
from ndprof.text.wording import dtype_name

#: A few temporaries of this many elements fit in the cache that a core has to itself.
_BLOCK_ELEMENTS = 16_384
#: Below this, the whole array does as well.
_LEAST_BYTES = 2_000_000
#: With fewer ops, the copy into the result takes what the blocks save.
_FEWEST_OPS = 3


class Whole(NamedTuple):
    module: Module
    node: ast.expr
    #: The ops that work at the full size. Smaller ones are computed once, as operands.
    ops: list[ast.expr]


def _find(site: Site) -> Iterator[Whole]:
    module, node = site
    if isinstance(node, ast.expr) and is_outermost(module, node) and runs_first(module, node):
        ops = ops_in(module, node, lambda op: size(module, op) == size(module, node))
        if len(ops) >= _FEWEST_OPS and module.seen.type(node):
            yield Whole(module, node, ops)


def _pays(found: Whole) -> bool:
    array = max(found.module.seen.arrays(found.node), key=lambda each: each.nbytes)
    has_short_rows = array.size <= 8 * _BLOCK_ELEMENTS * array.shape[0]
    return array.nbytes >= _LEAST_BYTES and moving_axes(array)[-1] == 0 and has_short_rows


def _in_blocks(found: Whole) -> Iterator[Rewrite]:
    module, node = found.module, found.node
    seen, statement = module.seen, module.file.statement(node)
    formula = Formula(module, found.ops)
    old = formula.text(node)
    arrays = [
        n for n, operand in formula.operands.items() if min(t.ndim for t in seen.types(operand))
    ]
    result = max(seen.arrays(node), key=lambda array: array.size)
    rows = max(1, _BLOCK_ELEMENTS * result.shape[0] // max(result.size, 1))
    dtype = "" if result.dtype == "<f8" else f", dtype={_dtype(result.dtype)}"
    wholes = ", ".join(f"{name}_all" for name in arrays)
    spread = (
        f"{wholes} = np.broadcast_arrays({', '.join(arrays)})"
        if arrays[1:]
        else f"{wholes} = {arrays[0]}"
    )
    block = formula.text(node, lambda name: f"{name}_all[rows]" if name in arrays else name)
    lines = [
        spread,
        f"result = np.empty({arrays[0]}_all.shape{dtype})",
        f"for start in range(0, len(result), {rows}):",
        f"    rows = slice(start, start + {rows})",
        f"    result[rows] = {block}",
    ]
    benchmark = Benchmark(old, "\n".join([*lines, "result"]), formula.operands)

    draft = Draft(module, statement)
    fillings: dict[str, Filling] = {**formula.operands}
    fillings |= {name: draft.fresh(name, f"block_{name}") for name in ("result", "start", "rows")}
    for name, operand in formula.operands.items():
        if name in arrays:
            fillings[f"{name}_all"] = draft.fresh(f"{name_of(operand)}_all")
        elif not is_path(operand) and any(isinstance(each, ast.Call) for each in ast.walk(operand)):
            fillings[name] = draft.fresh("factor")
            draft.insert_before(statement, draft.fill("a = b", {"a": fillings[name], "b": operand}))
    if len(arrays) == 1 and is_path(only := formula.operands[arrays[0]]):
        fillings[f"{arrays[0]}_all"], lines = only, lines[1:]
    draft.insert_before(statement, draft.fill("\n".join(lines), fillings))
    draft.replace(node, draft.text(fillings["result"]))
    site = max(found.ops, key=seen.own_nanoseconds)
    yield Rewrite(draft, site, saving=0.3, affected=found.ops, benchmark=benchmark)


def _dtype(dtype: str) -> str:
    return "bool" if dtype == "|b1" else f"np.{dtype_name(dtype)}"


CACHE_BLOCKS = SourceRule(
    name="cache-blocks",
    cause=PenaltyCause.TEMPORARIES,
    explanation="Each op of a long formula writes an array that is too large for the processor's "
    "cache, and the next reads it back. Working on a few rows at a time keeps the data in the "
    "cache.",
    example=example("return 0.5 * (a - b) ** 2 + a * b", a="array(n, m)", b="array(n, m)"),
    pattern=_find,
    conditions=[
        where(
            "the operands have no side effects",
            lambda found: is_pure(found.module, found.node),
            example("return (np.random.rand(4) - np.random.rand(4)) * 2 + 1"),
        )
    ],
    pays=_pays,
    replacement=_in_blocks,
    more_examples=[
        example("a[1:-1] = (a[2:] + a[:-2] - 2 * a[1:-1]) / np.sqrt(2)\nreturn a", a="array(n, m)"),
        example("return (a * a - a) / 2 > 1", a="array(n)"),
    ],
)
