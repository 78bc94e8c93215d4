"""Numbers that scale a large array, where they could scale a small one."""

import ast
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.statements.formula import size
from ndprof.rules.templates import guarded, rewritten

#: A result is small if the operand has at least this many times its elements.
_RATIO = 4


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
    # A sum of nothing is 0 whatever the scale, which may then be `1 / 0`.
    is_finite = match.literal("s") not in (NotImplemented, 0) or "mean" in template
    yield rewritten(match, guarded(template, "" if is_finite else "a.size"), saving=0.5)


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
    traps=[
        example("return np.sum(a / len(a)), np.sum(a * (1 / a.sum()))", a="array(n)"),
    ],
)
