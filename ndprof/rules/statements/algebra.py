"""Formulas that take more passes over their arrays than they need."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause
from ndprof.rules.expressions.spelling import dtype_code
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.formula import Formula, is_outermost, ops_in, size
from ndprof.rules.statements.terms import (
    DIVISION,
    Factor,
    Term,
    Writer,
    bracketed,
    passes,
    simplified,
)
from ndprof.rules.templates import rewritten
from ndprof.source.module import Module
from ndprof.source.rounding import is_cut
from ndprof.source.shapes import elementwise_operands

#: An operand is small if the result has at least this many times its elements.
_RATIO = 4
#: On fewer elements, a pass costs no more than arithmetic on a NumPy scalar.
_FEWEST_ELEMENTS = 1000
#: A few factors of this size leave float32 most of its range.
_MODEST = 1e4
_EXPONENTS = range(2, 9)
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub)


class Form(NamedTuple):
    code: ast.expr
    passes: int


class Simplifier:
    """Finds the cheapest form of each part of a formula."""

    def __init__(self, module: Module, root: ast.expr) -> None:
        self.module, self.root = module, root
        whole = size(module, root)
        self.ops = ops_in(module, root, lambda op: size(module, op) * _RATIO > whole)
        self.formula = Formula(module, self.ops)
        self._whole = whole
        self._best: dict[ast.expr, Form] = {}
        self._open = set(filter(self._can_regroup, self.ops))
        #: The ops whose own arithmetic is better written anew.
        self.regrouped: set[ast.expr] = set()

    def best(self, node: ast.expr) -> Form:
        if node not in self.ops:
            return Form(ast.parse(self.formula.text(node), mode="eval").body, 0)
        if node not in self._best:
            parts = list(map(self.best, elementwise_operands(self.module, node)))
            code = self.formula.applied(node, [part.code for part in parts])
            self._best[node] = Form(code, _own_passes(node) + sum(part.passes for part in parts))
            if node in self._open:
                terms = self._simplified(node)
                if passes(terms) < self._best[node].passes:
                    writer = Writer(dtype_code(self.module.seen.arrays(node)[0].dtype))
                    self._best[node] = Form(writer.sum(terms), passes(terms))
                    self.regrouped.add(node)
        return self._best[node]

    def _can_regroup(self, op: ast.expr) -> bool:
        """In one precision, the scales neither wrap around nor round more coarsely among them."""
        seen = self.module.seen
        dtypes = {each.dtype for each in seen.types(op)}
        types = (t for each in elementwise_operands(self.module, op) for t in seen.types(each))
        is_power = isinstance(op, ast.BinOp) and _exponent(op) and op.left not in self.ops
        return (
            bool(isinstance(getattr(op, "op", None), _ARITHMETIC) or is_power)
            and dtypes in ({"<f4"}, {"<f8"})
            and bool(seen.arrays(op))
            and all(each.is_python_number or each.dtype in dtypes for each in types)
            and not is_cut(self.module, op)
        )

    def _simplified(self, node: ast.expr) -> Sequence[Term]:
        # In single precision, a sum of scales such as `1 - 4 * dt` would bias every step alike.
        is_double = self.module.seen.arrays(node)[0].dtype == "<f8"
        return simplified(self._terms(node), collects=is_double)

    def _terms(self, node: ast.expr) -> Sequence[Term]:
        match node:
            case ast.BinOp(left, ast.Add() | ast.Sub() as op, right) if node in self._open:
                sign = Term(1 if isinstance(op, ast.Add) else -1)
                return [*self._terms(left), sign * self._term(right)]
        return [self._term(node)]

    def _term(self, node: ast.expr) -> Term:
        match node if node in self._open else None:
            case ast.BinOp(left, ast.Mult(), right):
                return self._term(left) * self._term(right)
            case ast.BinOp(left, ast.Div(), right):
                return self._term(left) * self._factor(right, divides=True)
            case ast.BinOp(left, ast.Pow(), _):
                return Term(arrays=self._factor(left).arrays * (_own_passes(node) + 1))
            case ast.BinOp():
                return bracketed(self._simplified(node))
            case ast.UnaryOp(operand=operand):
                return Term(-1) * self._term(operand)
        return self._factor(node)

    def _factor(self, node: ast.expr, *, divides: bool = False) -> Term:
        form, types = self.best(node), self.module.seen.types(node)
        is_python = any(each.is_python_number for each in types)
        factors = (Factor(ast.unparse(form.code), divides, form.passes, is_python),)
        is_small = not any(each.ndim for each in types)
        is_small |= size(self.module, node) * _RATIO <= self._whole
        return Term(scale=factors) if is_small else Term(arrays=factors)


def _exponent(op: ast.expr) -> int:
    """Return that of a power which can be multiplied out, or 0."""
    match op:
        case ast.BinOp(_, ast.Pow(), ast.Constant(int(value))) if value in _EXPONENTS:
            return value
    return 0


def _own_passes(op: ast.expr) -> int:
    return DIVISION if isinstance(getattr(op, "op", None), ast.Div) else max(_exponent(op) - 1, 1)


def _find(site: Site) -> Iterator[Simplifier]:
    module, node = site
    if isinstance(node, ast.expr) and is_outermost(module, node):
        found = Simplifier(module, node)
        if found.best(node).passes < sum(map(_own_passes, found.ops)):
            yield found


def _simplify(found: Simplifier) -> Iterator[Rewrite]:
    module = found.module
    around = [op for op in found.ops if all(module.file.is_within(n, op) for n in found.regrouped)]
    # A formula of several lines is broken into lines anew, and that as a whole.
    node = around[-1] if around[-1].lineno == around[-1].end_lineno else around[0]
    ops = [op for op in found.ops if module.file.is_within(op, node)]
    best = found.best(node)
    saving = 0.7 * (1 - best.passes / sum(map(_own_passes, ops)))
    match = found.formula.match(node)
    is_tight = match.result.dtype == "<f4" and any(
        _may_be_huge(found, op) for op in found.regrouped
    )
    assumption = "no product of the factors leaves the range of float32" if is_tight else ""
    yield rewritten(match, ast.unparse(best.code), saving=saving, assumption=assumption)


def _may_be_huge(found: Simplifier, op: ast.expr) -> bool:
    """Whether a number that scales a formula may be as far from 1 as constants of physics are."""
    module = found.module
    inner = (each for each in found.ops if module.file.is_within(each, op))
    operands = (each for step in inner for each in elementwise_operands(module, step))
    return not all(_is_modest(each) for each in operands if module.seen.is_number(each))


def _is_modest(number: ast.expr) -> bool:
    match number:
        case ast.UnaryOp(operand=operand):
            return _is_modest(operand)
        case ast.Constant(int(value) | float(value)):
            return 1 / _MODEST <= value <= _MODEST
    return False


_SCALED = {"a": "array(n, m)", "b": "array(n, m)", "dt": "number()", "mass": "number()"}

FOLD_SCALARS = SourceRule(
    name="fold-scalars",
    cause=PenaltyCause.TEMPORARIES,
    explanation="Each number that scales an array takes a pass over it, and a division takes "
    "longest. Combining the numbers first, and the terms that share a factor, leaves fewer. Values "
    "that are then cut to whole numbers or bins stay as they are.",
    example=example("return -a * dt * mass / 2 + b / mass", **_SCALED),
    pattern=_find,
    pays=lambda found: size(found.module, found.root) >= _FEWEST_ELEMENTS,
    replacement=_simplify,
    reorders=True,
    more_examples=[
        example("return a * np.exp(dt) / np.cosh(mass) * a", **_SCALED),
        example("return np.exp(-(a**2) / dt**2) * -2 / mass - dt * (a / 3 + b / 7)", **_SCALED),
        example("return 1 + dt * a - 2 * a**2 + a**3, b**4 - 3 * b**2 + b", **_SCALED),
        example("return 1 - a * b - a * np.sin(b) + dt * a / b - dt * b / a", **_SCALED),
        example(
            """
            return (
                a[1:-1, 1:-1]
                + dt * (a[1:-1, 2:] - 2 * a[1:-1, 1:-1] + a[1:-1, :-2])
                + dt * (a[2:, 1:-1] - 2 * a[1:-1, 1:-1] + a[:-2, 1:-1])
            )
            """,
            **_SCALED,
        ),
    ],
    traps=[
        example(
            "return a / b + 2 / b - a / b * b, a / dt - b / dt, (2 * a - 3 * b) / dt", **_SCALED
        ),
        example("return a.sum() * 2 * dt * 3, np.float64(dt) * 2 / mass * a[:1, 0]", **_SCALED),
        example("return a * 100 * 2 / 4", a="array(n, m, dtype='i1')"),
        example("cells = a / 49 * 2\nreturn cells.astype(int)", a="np.full(9, 49.0)"),
        example("return np.arccos(a / a.max()) > 0", a="np.full(9, 49.0)"),
        example("return (a + 1e17 - 1e17) * 3 / dt, 2 * (a - b) + 3 * (b - a) + a", **_SCALED),
        example("return np.uint8(a / 49 * 2), np.array(a / 49 * 4, int)", a="np.full(9, 49.0)"),
        example("return np.clip(a / 49 * 2, 0, 9).T.astype(int)", a="np.full(9, 49.0)"),
        example("b[:] = a / 49 * 2", a="np.full(9, 49.0)", b="np.zeros(9, int)"),
        example(
            "return a * 2 * a.size * bump(a)",
            "def bump(a):\n    a += 1\n    return 2.0",
            a="array(n, m)",
        ),
        example("return a * np.random.rand() * 2 - a * np.random.rand() * 2", a="array(n, m)"),
    ],
)
