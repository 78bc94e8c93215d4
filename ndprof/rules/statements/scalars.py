"""Numbers that scale a large array, where they could scale a small one."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.formula import Formula, ops_in, size
from ndprof.rules.templates import rewritten
from ndprof.source.effects import is_pure
from ndprof.source.module import Module
from ndprof.source.rounding import is_cut
from ndprof.source.shapes import elementwise_operands

#: A factor is small if the product has at least this many times its elements.
_RATIO = 4


class Factor(NamedTuple):
    node: ast.expr
    divides: bool


class Product(NamedTuple):
    module: Module
    node: ast.expr
    ops: list[ast.expr]
    large: list[Factor]
    small: list[Factor]
    is_negated: bool


def _is_product(node: ast.AST | None) -> bool:
    return isinstance(getattr(node, "op", None), ast.Mult | ast.Div | ast.USub) and isinstance(
        node, ast.expr
    )


def _find(site: Site) -> Iterator[Product]:
    module, node = site
    parent = module.file.parent(node)
    if not (isinstance(node, ast.expr) and _is_product(node)):
        return
    if parent and _is_product(parent) and elementwise_operands(module, parent):
        return
    ops = ops_in(module, node, lambda op: _is_product(op) and not _is_divisor(module, op))
    factors = [
        Factor(operand, _is_divisor(module, operand))
        for op in ops
        for operand in elementwise_operands(module, op)
        if operand not in ops
    ]
    factors.sort(key=lambda factor: (factor.node.lineno, factor.node.col_offset))
    whole = size(module, node)
    small = [factor for factor in factors if size(module, factor.node) * _RATIO <= whole]
    large = [factor for factor in factors if factor not in small]
    passes = sum(size(module, op) * _RATIO > whole for op in ops)
    if small and len(large) < passes and any(not factor.divides for factor in large):
        signs = sum(isinstance(op, ast.UnaryOp) for op in ops)
        yield Product(module, node, ops, large, small, bool(signs % 2))


def _is_divisor(module: Module, node: ast.expr) -> bool:
    parent = module.file.parent(node)
    return isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Div) and node is parent.right


def _has_one_precision(found: Product) -> bool:
    """The small factors must neither wrap around nor round more coarsely among themselves."""
    seen = found.module.seen
    dtypes = {each.dtype for op in found.ops for each in seen.types(op)}
    if len(dtypes) != 1 or not dtypes <= {"<f4", "<f8"}:
        return False
    types = [each for factor in found.small for each in seen.types(factor.node)]
    return all(each.is_python_number or each.dtype in dtypes for each in types) and any(
        each.dtype in dtypes for factor in found.large for each in seen.types(factor.node)
    )


def _divides_as_before(found: Product) -> bool:
    """Python raises where a number is divided by zero, and NumPy does not."""
    seen = found.module.seen
    is_numpy = False
    for node, divides in sorted(found.small, key=lambda factor: factor.divides):
        is_numpy |= not any(each.is_python_number for each in seen.types(node))
        if divides and not (is_numpy or (isinstance(node, ast.Constant) and node.value)):
            return False
    return True


def _fold(found: Product) -> Iterator[Rewrite]:
    formula = Formula(found.module, found.ops)
    match = formula.match(found.node)

    def joined(factors: list[Factor]) -> str:
        ordered = sorted(factors, key=lambda factor: factor.divides)
        text = "".join(f" {'/' if d else '*'} {formula.text(node)}" for node, d in ordered)
        return f"1{text}" if ordered[0].divides else text[3:]

    scale = ("-" if found.is_negated else "") + joined(found.small)
    scale = f"({scale})" if " " in scale else scale
    saving = 0.7 * (1 - len(found.large) / len(found.ops))
    yield rewritten(match, f"{scale} * {joined(found.large)}", saving=saving)


_SCALED = {"a": "array(n, m)", "dt": "number()", "mass": "number()"}

FOLD_SCALARS = SourceRule(
    name="fold-scalars",
    cause=PenaltyCause.TEMPORARIES,
    explanation="An array is multiplied or divided by one number after another, and each takes a "
    "pass over it. Combining the numbers first leaves one pass.",
    example=example("return -a * dt * mass / 2", **_SCALED),
    pattern=_find,
    conditions=[
        where(
            "all steps are in one of float32 and float64",
            _has_one_precision,
            example("return a * 100 * 2 / 4", a="array(n, m, dtype='i1')"),
        ),
        where(
            "no Python number that could be zero becomes the divisor of another",
            _divides_as_before,
            example("return a * dt / mass", **_SCALED),
        ),
        where(
            "the product is not cut to whole numbers or bins, where the last digit would decide",
            lambda found: not is_cut(found.module, found.node),
            example("cells = a / 49 * 2\nreturn cells.astype(int)", a="np.full(9, 49.0)"),
        ),
        where(
            "the factors have no effects",
            lambda found: is_pure(found.module, found.node),
            example(
                "return a * 2 * a.size * bump(a)",
                "def bump(a):\n    a += 1\n    return 2.0",
                a="array(n, m)",
            ),
        ),
    ],
    pays=lambda found: size(found.module, found.node) >= 1000,
    replacement=_fold,
    reorders=True,
    more_examples=[example("return a * np.exp(dt) / np.cosh(mass) * a", **_SCALED)],
)


#: Each op that is linear in `a`, with the scaling of `a` in the braces.
_LINEAR = (
    "{} @ b",
    "b @ {}",
    "np.dot({}, b)",
    "np.dot(b, {})",
    "np.sum({}, axis=axis)",
    "np.mean({}, axis=axis)",
)
_SCALED_LAST = {
    op.format(f"({scaling.format('a')})"): ast.unparse(
        ast.parse(scaling.format(f"({op.format('a')})"))
    )
    for op in _LINEAR
    for scaling in ("s * {}", "{} / s")
}


def _stays_in_double(match: Match) -> bool:
    arrays = [match.arrays(name) for name in "ab" if name in match.bindings]
    ops = [op for op in match.ops if isinstance(op, ast.expr)]
    dtypes = {each.dtype for op in ops for each in match.module.seen.types(op)}
    return all(arrays) and dtypes | {a.dtype for each in arrays for a in each} <= {"<f8", "<c16"}


def _result_size(match: Match) -> int:
    return size(match.module, match.node) if isinstance(match.node, ast.expr) else 1


def _scale_last(match: Match) -> Iterator[Rewrite]:
    template = _SCALED_LAST[match.pattern]
    if match.literal("axis") is None:
        template = template.replace(", axis=axis", "")
    yield rewritten(match, template, saving=0.5)


SCALE_THE_RESULT = SourceRule(
    name="scale-the-result",
    cause=PenaltyCause.TEMPORARIES,
    explanation="A large array is scaled by a number, and then a product or a sum makes a small "
    "one of it. Scaling the small one gives the same.",
    example=example("return alpha * a @ x", alpha="number()", a="array(n, m)", x="array(m)"),
    pattern=code(*_SCALED_LAST, axis="None").where(lambda m: m.module.seen.is_number(m["s"])),
    conditions=[
        where(
            "the arrays are float64 or complex128",
            _stays_in_double,
            example("return 2.0 * a @ x", a="array(n, m, dtype='i1')", x="array(m, dtype='i1')"),
        )
    ],
    pays=lambda match: size(match.module, match["a"]) >= _RATIO * _result_size(match),
    replacement=_scale_last,
    reorders=True,
    more_examples=[example("return (a / 3).sum(axis=1), np.mean(a * 2)", a="array(n, m)")],
)
