"""Choices between values that take more passes, or more branches, than they need."""

from collections.abc import Iterator
from itertools import permutations

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import kinds
from ndprof.rules.expressions.sizes import LARGE, large
from ndprof.rules.expressions.spelling import is_native
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import guarded, rewritten, variants

#: For each way to choose with `where`: the extreme that it takes, and which operand a NaN gives.
_CHOICES = {
    f"np.where({left} {sign}{equal} {right}, {chosen}, {other})": (
        "max" if (sign == ">") == (chosen == left) else "min",
        other,
    )
    for left, right in ("xy", "yx")
    for sign in "<>"
    for equal in ("", "=")
    for chosen, other in ("xy", "yx")
}


def _as_extreme(match: Match) -> Iterator[Rewrite]:
    extreme, on_nan = _CHOICES[match.pattern]
    is_exact = match.result.kind != "f" or match.literal("y") is not NotImplemented
    function = f"f{extreme}" if match.result.kind == "f" and on_nan == "y" else f"{extreme}imum"
    if is_exact or match.module.seen.is_number(match["y"]):
        template = guarded(f"np.{function}(x, y)", "" if is_exact else "not np.isnan(y)")
        yield rewritten(match, template, saving=0.6)
    else:
        yield rewritten(match, f"np.{function}(x, y)", saving=0.6, assumption="`{y}` holds no NaN")


WHERE_AS_EXTREME = SourceRule(
    name="where-as-extreme",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`where` picks the larger or the smaller of two values through a mask. `maximum`, "
    "`minimum`, `fmax` and `fmin` do that in one quicker pass, with no mask.",
    example=example("return np.where(x > 0, x, 0)", x="array(n)"),
    pattern=code(*_CHOICES).where(
        lambda match: (
            match.is_array("x")
            and match.result.kind in "iuf"
            and match.result.dtype == match.dtype("x")
            and (
                match.result.kind == "f"
                or match.dtype("y") == match.dtype("x")
                or match.literal("y") == 0
            )
        )
    ),
    pays=large("x"),
    replacement=_as_extreme,
    more_examples=[
        example("return np.where(x < y, x, y), np.where(y <= x, y, x)", x="array(n)", y="number()"),
        example("return np.where(x < 1, 1, x), np.where(2 < x, 2, x)", x="array(n)"),
        example("return np.where(x >= y, x, y)", x="array(n, dtype='i4')", y="x[::-1]"),
    ],
)


NAN_TO_NUM_WITHOUT_INFINITIES = SourceRule(
    name="nan-to-num-without-infinities",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`nan_to_num` makes several passes to find and replace each kind of infinity. "
    "Checking first lets a quicker call run when there is none.",
    example=example("return np.nan_to_num(x)", x="array(n)"),
    pattern=code("np.nan_to_num(x, nan=value)", value="0.0").where(
        lambda match: (
            match.is_array("x")
            and is_native(match.dtype("x"))
            and isinstance(match.literal("value"), int | float)
        )
    ),
    conditions=[kinds("fc", "x")],
    pays=large("x"),
    replacement=lambda match: variants(
        match,
        [guarded("np.where(np.isnan(x), value, x)", "not np.isinf(x).any()")]
        if match.result.kind != "c"
        else [],
        saving=0.5,
    ),
)


def _select_of(count: int) -> str:
    masks, choices = (", ".join(f"{name}{k}" for k in range(count)) for name in "mx")
    return f"np.select([{masks}], [{choices}], default=default)"


def _by_wheres(match: Match) -> Iterator[Rewrite]:
    template = "default"
    for k in reversed(range(len(match.bindings) // 2)):
        template = f"np.where(m{k}, x{k}, {template})"
    yield rewritten(match, template, saving=0)


def _chooses_numbers(match: Match) -> bool:
    """Whether the conditions are masks, and no two choices meet in another dtype than all do."""
    masks = [name for name in match.bindings if name.startswith("m")]
    choices = {match.dtype(name) for name in match.bindings if name not in masks}
    is_plain = match.result.dtype in ("<f8", "<i8") and choices <= {"<f8", "<i8"}
    return is_plain and all(match.is_array(n) and match.dtype(n) == "|b1" for n in masks)


SELECT_AS_WHERE = SourceRule(
    name="select-as-where",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`select` broadcasts all its arguments in Python, and fills the result once for "
    "each. For a few conditions, nested calls of `where` are quicker.",
    example=example("return np.select([x < 1, x < 2], [x, 2 * x])", x="array(n)"),
    pattern=code(*map(_select_of, range(1, 5)), default="0").where(_chooses_numbers),
    replacement=_by_wheres,
)

_CLIPS = [
    f"np.{outer}({', '.join(operands)})"
    for outer, last, inner, first in (
        ("minimum", "high", "maximum", "low"),
        ("maximum", "low", "minimum", "high"),
    )
    for call in (f"np.{inner}(x, {first})", f"np.{inner}({first}, x)")
    for operands in permutations((call, last))
]


def _has_two_limits(match: Match) -> bool:
    are_numbers = all(match.module.seen.is_number(match[name]) for name in ("low", "high"))
    return are_numbers and match.is_array("x") and match.dtype("x") == match.result.dtype


def _as_clip(match: Match) -> Iterator[Rewrite]:
    test = "low <= high" if match.names[0] == "maximum" else ""
    yield rewritten(match, guarded("np.clip(x, low, high)", test), saving=0.5)


EXTREMES_AS_CLIP = SourceRule(
    name="extremes-as-clip",
    cause=PenaltyCause.TEMPORARIES,
    explanation="`minimum` and `maximum` each take a pass to keep an array between two numbers. "
    "`clip` takes one, with a quicker loop.",
    example=example(
        "return np.maximum(low, np.minimum(x, high))", x="array(n)", low="number()", high="number()"
    ),
    pattern=code(*_CLIPS).where(lambda match: _has_two_limits(match) and match.result.kind == "f"),
    pays=large("x", 2 * LARGE),
    replacement=_as_clip,
    more_examples=[example("return np.minimum(np.maximum(x, 1), 2.5)", x="array(n, m)")],
)
