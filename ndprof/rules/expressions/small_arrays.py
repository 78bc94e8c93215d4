"""Functions that make or join small arrays, and spend most of their time on their arguments."""

import ast
from collections.abc import Iterator

from ndprof.model.calls import Items
from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.expressions.gathers import is_integer
from ndprof.rules.expressions.sizes import LARGE, is_c_ordered, often, result_size
from ndprof.rules.expressions.spelling import at_axis, axes_of, dtype_code, is_native, length
from ndprof.rules.patterns import Match, code, ran_plainly
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.templates import guarded, rewritten, variants
from ndprof.source.operands import index_items
from ndprof.source.types import Type, type_of

#: Up to so many elements, filling or copying takes no longer than the function's own steps.
_SMALL = 4 * LARGE


def _is_small_and_often(match: Match) -> bool:
    return often(match) and result_size(match) <= _SMALL


def _holds_numbers(match: Match) -> bool:
    return match.is_array("a") and is_native(match.dtype("a")) and match.dtype("a")[1] in "biufc"


def _from_shape(match: Match) -> Iterator[Rewrite]:
    dtype = "" if match.dtype("a") == "<f8" else f", {dtype_code(match.dtype('a'))}"
    test = "a.flags.c_contiguous" if match.ndim("a") > 1 else ""  # the result has the order of `a`
    yield rewritten(match, guarded(f"np.zeros(a.shape{dtype})", test), saving=0.6)


SMALL_ZEROS_LIKE = SourceRule(
    name="small-zeros-like",
    cause=PenaltyCause.TINY_OPS,
    explanation="`zeros_like` makes two arrays and copies one into the other. For a small array, "
    "`zeros` with its shape is several times quicker.",
    example=example("return np.zeros_like(a)", a="array(n, m)"),
    pattern=code("np.zeros_like(a)").where(_holds_numbers),
    pays=lambda match: _is_small_and_often(match) and is_c_ordered(match, "a"),
    replacement=_from_shape,
    traps=[example("b = np.zeros_like(a)\nb.ravel()[:1] = 1\nreturn b", a="array(n, m)")],
)


def _piece_types(match: Match) -> set[Type]:
    """Return the types of the pieces, if the run saw every one."""
    forms = match.module.seen.forms(match["pieces"])
    lists = [each for each in forms if isinstance(each, Items) and len(each.items) == each.length]
    return {type_of(item) for each in lists for item in each.items} if lists == [*forms] else set()


def _joining_axis(match: Match) -> int | None:
    """Return the axis along which the pieces go together as they are, if there is one."""
    types = _piece_types(match)
    ranks = {each.ndim if each.is_array else 0 for each in types}
    if len(ranks) != 1 or not isinstance(match["pieces"], ast.List | ast.Tuple):
        return None
    name, rank = match.names[0], ranks.pop()
    if rank > 1:
        return 0 if name == "vstack" else 1
    return 0 if (name, rank) == ("hstack", 1) else None


SMALL_JOIN = SourceRule(
    name="small-join",
    cause=PenaltyCause.TINY_OPS,
    explanation="`hstack`, `vstack` and `column_stack` go through their pieces in Python to give "
    "each enough axes. Where they have those already, `concatenate` gives the same.",
    example=example("return np.hstack((a, b))", a="array(n, m)", b="array(n, k)"),
    pattern=code(*(f"np.{name}(pieces)" for name in ("hstack", "vstack", "column_stack"))).where(
        lambda match: _joining_axis(match) is not None
    ),
    pays=_is_small_and_often,
    replacement=lambda match: variants(
        match,
        [f"np.concatenate(pieces{', axis=1' if _joining_axis(match) else ''})"],
        saving=0.5,
    ),
    more_examples=[
        example(
            "return np.vstack([a, a]), np.column_stack((a, a)), np.hstack([v, v, v])",
            a="array(n, m)",
            v="array(k)",
        )
    ],
)


def _single_axis(match: Match) -> int | None:
    axes = axes_of(match.literal("axis"), match.ndim("a"))
    return axes[0] if len(axes) == 1 and not isinstance(match.literal("axis"), tuple) else None


def _around_the_gap(match: Match) -> Iterator[Rewrite]:
    axis = _single_axis(match) or 0
    halves = f"(a{at_axis(axis, ':i')}, a{at_axis(axis, 'i + 1:')})"
    joined = f"np.concatenate({halves}{f', axis={axis}' if axis else ''})"
    yield rewritten(match, guarded(joined, f"0 <= i < {length('a', axis)}"), saving=0.5)


SMALL_DELETE = SourceRule(
    name="small-delete",
    cause=PenaltyCause.TINY_OPS,
    explanation="On a small array, `delete` spends most of its time finding out what kind of index "
    "it was given. For one position, joining the slices on both sides gives the same.",
    example=example("return np.delete(a, i, 0)", a="array(n, m)", i="number(int) // 2"),
    pattern=code("np.delete(a, i, axis=axis)", axis="None").where(
        lambda match: (
            _holds_numbers(match) and is_integer(match, "i") and _single_axis(match) is not None
        )
    ),
    pays=lambda match: _is_small_and_often(match) and is_c_ordered(match, "a"),
    replacement=_around_the_gap,
    more_examples=[example("return np.delete(a, 1, axis=-1), np.delete(a[0], 0)", a="array(n, m)")],
)


def _with_new_axis(match: Match) -> Iterator[Rewrite]:
    for axis in axes_of(match.literal("axis"), match.ndim("a") + 1):
        yield rewritten(match, f"a{at_axis(axis, None)}", saving=0.9)


NEW_AXIS_BY_INDEX = SourceRule(
    name="new-axis-by-index",
    cause=PenaltyCause.TINY_OPS,
    explanation="`expand_dims` works out a shape in Python. An index of `None` gives the same view "
    "in a twentieth of the time.",
    example=example("return np.expand_dims(a, 1)", a="array(n, m)"),
    pattern=code("np.expand_dims(a, axis=axis)").where(
        lambda match: match.is_array("a") and type(match.literal("axis")) is int
    ),
    pays=often,
    replacement=_with_new_axis,
    more_examples=[example("return np.expand_dims(a, -1), np.expand_dims(a, 0)", a="array(n)")],
)


def _listed_pieces(site: Site) -> Iterator[Match]:
    """Find `np.r_[...]` of vectors and floats."""
    module, node = site
    if isinstance(node, ast.Subscript) and module.scopes.qualified(node.value) == "numpy.r_":
        bindings = {f"piece{k}": piece for k, piece in enumerate(index_items(node.slice))}
        if ran_plainly(module, node):
            yield Match(module, node, "", bindings, (node,))


def _are_doubles(match: Match) -> bool:
    types = [match.type(name) for name in match.bindings]
    is_plain = all(t and (t.is_number or (t.is_array and t.ndim == 1)) for t in types)
    are_fixed = all(
        match.dtype(n) == "<f8" or type(match.literal(n)) is int for n in match.bindings
    )
    return is_plain and are_fixed and match.result.dtype == "<f8"


def _concatenated(match: Match) -> Iterator[Rewrite]:
    pieces = ", ".join(name if match.is_array(name) else f"[{name}]" for name in match.bindings)
    yield rewritten(match, f"np.concatenate([{pieces}])", saving=0.7, benchmark=None)


SMALL_JOIN_BY_INDEX = SourceRule(
    name="small-join-by-index",
    cause=PenaltyCause.TINY_OPS,
    explanation="`np.r_` examines and converts each piece in Python. For short vectors and "
    "numbers, `concatenate` gives the same.",
    example=example("return np.r_[0, a, x]", a="array(n)", x="number()"),
    pattern=_listed_pieces,
    conditions=[
        where(
            "the pieces are float64 vectors and numbers",
            _are_doubles,
            example("return np.r_[0.5, a]", a="array(n, dtype='f4')"),
        )
    ],
    pays=_is_small_and_often,
    replacement=_concatenated,
    traps=[example("return np.r_['r', a, a], np.r_[0:3, a]", a="array(n)")],
)
