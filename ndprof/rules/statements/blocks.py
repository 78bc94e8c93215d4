"""Formulas on arrays so large that every temporary goes out to memory and back."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ndprof.model.calls import Array
from ndprof.model.findings import PenaltyCause
from ndprof.ops.layout import moving_axes
from ndprof.rules.expressions.spelling import dtype_code, reduced_axes
from ndprof.rules.naming import names_for
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.formula import Formula, is_outermost, ops_behind, size
from ndprof.rules.templates import rewritten
from ndprof.source.module import Module
from ndprof.source.shapes import elementwise_operands

#: A few temporaries of this many elements fit in the cache that a core has to itself.
BLOCK_ELEMENTS = 16_384
#: Below this, the whole array does as well.
LEAST_BYTES = 2_000_000
#: With fewer ops, the copy into the result takes what the blocks save.
_FEWEST_OPS = 3
#: A formula with more named steps would no longer read as one line.
_MOST_TEMPORARIES = 3
#: Over all elements, these give the same when they are applied to the results of blocks.
COMBINING = ("all", "any", "max", "min", "sum")
REDUCTION = code(
    *(
        f"np.{name}(a, axis=axis, keepdims=keepdims)"
        for name in (*COMBINING, "argmax", "argmin", "linalg.norm", "mean", "prod", "std", "var")
    ),
    axis="None",
    keepdims="False",
).where(lambda match: reduced_axes(match) and match.dtype("a") != "<f2")


class Whole(NamedTuple):
    module: Module
    node: ast.expr
    #: The ops that work at the full size. Smaller ones are computed once, as operands.
    ops: list[ast.expr]
    temporaries: dict[ast.expr, ast.Assign]
    #: What `node` is, if it is not itself the last of those ops.
    reduction: Match | None

    @property
    def largest(self) -> Array:
        return max(self.module.seen.arrays(self.ops[0]), key=lambda each: each.size)


def _find(site: Site) -> Iterator[Whole]:
    module, node = site
    reduction = next(filter(_goes_by_rows, REDUCTION(site)), None)
    if not isinstance(node, ast.expr) or not (reduction or is_outermost(module, node)):
        return
    value = reduction["a"] if reduction else node

    def at_full_size(op: ast.expr) -> list[ast.expr]:
        return elementwise_operands(module, op) if size(module, op) == size(module, value) else []

    ops, temporaries = ops_behind(module, value, node, at_full_size)
    has_enough = len(ops) >= (1 if reduction else _FEWEST_OPS)
    if has_enough and len(temporaries) <= _MOST_TEMPORARIES and module.seen.type(value):
        yield Whole(module, node, ops, temporaries, reduction)


def _goes_by_rows(reduction: Match) -> bool:
    is_total = reduction.literal("axis") is None and not reduction.literal("keepdims")
    return 0 not in reduced_axes(reduction) or (is_total and reduction.names[0] in COMBINING)


def _pays(found: Whole) -> bool:
    array = found.largest
    has_short_rows = array.size <= 8 * BLOCK_ELEMENTS * array.shape[0]
    return array.nbytes >= LEAST_BYTES and moving_axes(array)[-1] == 0 and has_short_rows


def _in_blocks(found: Whole) -> Iterator[Rewrite]:
    module, reduction, largest = found.module, found.reduction, found.largest
    values = {name: assignment.value for name, assignment in found.temporaries.items()}
    formula = Formula(module, found.ops, values)
    value = reduction["a"] if reduction else found.node
    match = replace(
        formula.match(value),
        node=found.node,
        ops=(*(reduction.ops if reduction else ()), *found.ops),
        absorbed=tuple(found.temporaries.values()),
    )
    lines, wholes = formula.broadcast()
    block = formula.text(value, lambda name: f"{wholes[name]}[rows]" if name in wholes else name)
    first, step = next(iter(wholes.values())), str(BLOCK_ELEMENTS)
    if largest.shape[1:]:
        lines.append(f"height = max(1, {step} * len({first}) // max(1, {first}.size))")
        step = "height"
    if reduction:
        lines += [
            f"blocks = [slice(k, k + {step}) for k in range(0, len({first}) or 1, {step})]",
            _reduced(reduction, block),
        ]
    else:
        result = names_for(module, value)[0]
        dtype = "" if largest.dtype == "<f8" else f", dtype={dtype_code(largest.dtype)}"
        lines += [
            f"{result} = np.empty({first}.shape{dtype})",
            f"for start in range(0, len({result}), {step}):",
            f"    rows = slice(start, start + {step})",
            f"    {result}[rows] = {block}",
            result,
        ]
    yield rewritten(match, "\n".join(lines), saving=0.3)


def _reduced(reduction: Match, block: str) -> str:
    """Return the template that reduces each of the `blocks`, and joins the results."""
    function = f"np.{reduction.names[0]}"
    if reduction.literal("axis") is None:
        return f"{function}([{function}({block}) for rows in blocks])"
    settings = (f"{n}={reduction.text(n)}" for n in ("axis", "keepdims") if reduction.is_given(n))
    return f"np.concatenate([{function}({block}, {', '.join(settings)}) for rows in blocks])"


CACHE_BLOCKS = SourceRule(
    name="cache-blocks",
    cause=PenaltyCause.TEMPORARIES,
    explanation="Each op of a formula writes an array that is too large for the processor's cache, "
    "and the next op or a reduction reads it back. Working on a few rows at a time keeps them "
    "there, and an array that is only reduced is never made whole.",
    example=example("return 0.5 * (a - b) ** 2 + a * b", a="array(n, m)", b="array(n, m)"),
    pattern=_find,
    pays=_pays,
    replacement=_in_blocks,
    comes_last=True,
    reorders=True,
    more_examples=[
        example("a[1:-1] = (a[2:] + a[:-2] - 2 * a[1:-1]) / np.sqrt(2)\nreturn a", a="array(n, m)"),
        example("return (a * a - a) / 2 > 1", a="array(n)"),
        example("return np.exp(-np.random.rand(len(a)) ** 2) + 1", a="array(n)"),
        example(
            "gaps = a[:, None] - b\nreturn np.abs(gaps).max(axis=-1), (a * 2).sum(), (b > 1).any()",
            a="array(n, k)",
            b="array(m, k)",
        ),
        example("return np.argmin(a**2, 1, keepdims=True), np.min(a - 1)", a="array(n, m)"),
    ],
    traps=[
        example("return (a * 2).sum(0), np.mean(a * 2), np.argmax(-a)", a="array(9000, 4)"),
        example("return np.linalg.vector_norm(a * 2, axis=(1, 2, 3))", a="array(n, 2, 3, m)"),
        example("return (np.random.rand(4) - np.random.rand(4)) * 2 + 1"),
        example(
            "return a * 2 + raised(a) + 1", "def raised(a):\n    a += 1\n    return a", a="array(n)"
        ),
    ],
)
