"""`roll` copies the whole array each time, and takes long to begin."""

import ast
from collections.abc import Iterator
from itertools import product

from ndprof.model.calls import Effect
from ndprof.model.findings import PenaltyCause
from ndprof.rules.expressions.formulas import ends_of, formula, steps_of
from ndprof.rules.expressions.gathers import is_integer
from ndprof.rules.expressions.sizes import SMALL, large, often, size
from ndprof.rules.expressions.spelling import at_axis, axes_of, is_native
from ndprof.rules.patterns import Match, code, is_same_value
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.templates import calling, rewritten, written_as
from ndprof.source.effects import is_pure
from ndprof.source.module import Module
from ndprof.source.shapes import elementwise_operands

#: A wider margin would cost much memory on a small array.
_WIDEST_MARGIN = 8

_NESTED = code("np.roll(np.roll(a, i, axis=first), j, axis=second)")
_ANY_ROLL = code("np.roll(a, shift, axis=axis)").where(lambda match: not match.absorbed)


def _double_rolls(site: Site) -> Iterator[Match]:
    for match in (*_NESTED(site), *_stored_twice(site)):
        is_whole = all(match.dtype(name)[1:2] == "i" and not match.ndim(name) for name in "ij")
        has_axes = all(isinstance(match.literal(name), int) for name in ("first", "second"))
        yield from [match] if match.is_array("a") and is_whole and has_axes else ()


def _stored_twice(site: Site) -> Iterator[Match]:
    """Find the second of two statements that each roll a view and write it back."""
    module, node = site
    if not isinstance(node, ast.Assign):
        return
    block = module.file.block(node)
    for before in block[: block.index(node)][-1:]:
        for one, two in product(_stored(module, before), _stored(module, node)):
            if is_same_value(module, one["a"], two["a"]) and isinstance(before, ast.Assign):
                names = {"a": two["a"], "i": one["shift"], "first": one["axis"]}
                names |= {"j": two["shift"], "second": two["axis"]}
                yield Match(module, two.node, "", names, (two.node, one.node), (before,))


def _stored(module: Module, statement: ast.AST) -> Iterator[Match]:
    """Yield the roll of `a[i] = np.roll(a[i], ...)`, if no element decides what is rolled."""
    match statement:
        case ast.Assign(targets=[ast.Subscript() as target], value=value):
            for roll in _ANY_ROLL(Site(module, value)):
                index = [*ast.walk(target.slice), *ast.walk(roll["shift"])]
                names = (each for each in index if isinstance(each, ast.Name))
                is_plain = not any(
                    isinstance(n, ast.Attribute | ast.Call | ast.List) for n in index
                )
                is_view = all(each.effect is Effect.VIEW for each in module.seen.calls(roll["a"]))
                is_fixed = is_plain and is_view and all(map(module.seen.is_number, names))
                yield from [roll] if is_fixed and ast.unparse(target) == roll.text("a") else ()


ROLL_OF_ROLL = SourceRule(
    name="roll-of-roll",
    cause=PenaltyCause.TEMPORARIES,
    explanation="An array is rolled along one axis and then along another, which copies it twice. "
    "One `roll` takes both shifts.",
    example=example("return np.roll(np.roll(a, 1, axis=0), -1, axis=1)", a="array(n, m)"),
    pattern=_double_rolls,
    replacement=written_as("np.roll(a, (i, j), axis=(first, second))", saving=0.3),
    more_examples=[
        example(
            """
            for k in range(2):
                a[..., k] = np.roll(a[..., k], k, axis=1)
                a[..., k] = np.roll(a[..., k], -1, axis=0)
            """,
            a="array(n, m, 2)",
        )
    ],
    traps=[
        example(
            """
            for k in np.zeros((1, 2), int):
                a[k] = np.roll(a[k], 1, axis=1)
                a[k] = np.roll(a[k], 1, axis=0)
            a[:] = np.roll(a[:], 1, axis=0)
            a[:] = np.roll(a[:], int(a[0, 0] > 2), axis=1)
            """,
            a="array(n, m)",
        )
    ],
)

_BY_CONCATENATING = '''
def _roll(a, shift, axis):
    """Return np.roll(a, shift, axis), without the work that several axes need."""
    cut, before = -int(shift) % (a.shape[axis] or 1), (slice(None),) * (axis % a.ndim)
    return np.concatenate((a[(*before, slice(cut, None))], a[(*before, slice(cut))]), axis)
'''
#: Beyond so many elements, the copy takes nearly all of a `roll`'s time.
_MOST_ELEMENTS = 100_000


def _has_one_axis(match: Match) -> bool:
    if match.literal("axis") is NotImplemented:
        return is_integer(match, "axis")
    return len(axes_of(match.literal("axis"), match.ndim("a"))) == 1


def _by_concatenating(match: Match) -> Iterator[Rewrite]:
    axes, shift = axes_of(match.literal("axis"), match.ndim("a")), match.literal("k")
    saving = 0.7 if size(match, "a") <= SMALL else 0.3
    if axes and shift in (1, -1):
        cut, axis = "1" if shift == -1 else "-1", axes[0]
        halves = f"a{at_axis(axis, f'{cut}:')}, a{at_axis(axis, f':{cut}')}"
        joined = f"np.concatenate(({halves}){f', axis={axis}' if axis else ''})"
        yield rewritten(match, joined, saving=saving)
    else:
        arguments = f"a, k, {axes[0] if axes else 'axis'}"
        yield calling(match, _BY_CONCATENATING, arguments, saving=saving)


SMALL_ROLL = SourceRule(
    name="small-roll",
    cause=PenaltyCause.TINY_OPS,
    explanation="Unless its array is large, `roll` spends much of its time working out its slices. "
    "`concatenate` of the two parts gives the same.",
    example=example("return np.roll(a, 1)", a="array(n)"),
    pattern=code("np.roll(a, k, axis=axis)", axis="None").where(
        lambda match: (
            match.is_array("a")
            and is_native(match.dtype("a"))
            and is_integer(match, "k")
            and _has_one_axis(match)
        )
    ),
    pays=lambda match: size(match, "a") <= _MOST_ELEMENTS and often(match),
    replacement=_by_concatenating,
    more_examples=[
        example("return np.roll(a, -k, 1), np.roll(a, -1, -1)", a="array(n, m)", k="k"),
        example("return np.roll(a, 2, axis=axis)", a="array(n, m)", axis="n % 4 - 2"),
    ],
)

_ROLL = code("np.roll(a, shift, axis=axis)", axis="None").where(
    lambda match: (
        match.is_array("a")
        and isinstance(shift := match.literal("shift"), int)
        and 0 < abs(shift) <= _WIDEST_MARGIN
        and len(axes_of(match.literal("axis"), match.ndim("a"))) == 1
        and not match.absorbed
    )
)


def _rolls_in(site: Site) -> list[Match]:
    """Return the rolls of one array at the ends of an elementwise expression."""
    assert isinstance(site.node, ast.expr)
    ends = ends_of(site.module, site.node)
    rolls = [roll for end in ends for roll in _ROLL(Site(site.module, end))]
    return [roll for roll in rolls if is_same_value(site.module, roll["a"], rolls[0]["a"])]


def _stencils(site: Site) -> Iterator[Match]:
    module, node = site
    if not isinstance(node, ast.expr) or not elementwise_operands(module, node):
        return
    if node in elementwise_operands(module, module.file.parent(node) or node):
        return
    rolls = _rolls_in(site)
    if len(rolls) > 1 and is_pure(module, node):
        rolled = [roll.node for roll in rolls]
        others = {f"x{k}": end for k, end in enumerate(ends_of(module, node)) if end not in rolled}
        ops = (*rolled, *steps_of(module, node))
        yield Match(module, node, "", {"a": rolls[0]["a"], **others}, ops)


def _on_padded_copy(match: Match) -> Iterator[Rewrite]:
    assert isinstance(match.node, ast.expr)
    rolls, ndim = _rolls_in(Site(match.module, match.node)), match.ndim("a")
    shifts = [ast.literal_eval(roll["shift"]) for roll in rolls]
    axes = [axes_of(roll.literal("axis"), ndim)[0] for roll in rolls]
    width = max(map(abs, shifts))
    texts = {node: name for name, node in match.bindings.items() if name != "a"}
    for roll, shift, along in zip(rolls, shifts, axes, strict=True):
        assert isinstance(roll.node, ast.expr)
        moves = (shift if axis == along else 0 for axis in range(ndim))
        parts = [f"{width - move or ''}:{-(width + move) or ''}" for move in moves]
        key = ", ".join(part if axis in axes else ":" for axis, part in enumerate(parts))
        texts[roll.node] = f"padded[{key}]"
    margins = [(width, width) if axis in axes else (0, 0) for axis in range(ndim)]
    margin = width if len({*margins}) == 1 else margins
    padding = f'padded = np.pad(a, {margin}, mode="wrap" if a.size else "constant")'
    yield rewritten(match, f"{padding}\n{formula(match.module, match.node, texts)}", saving=0)


STENCIL_OF_ROLLS = SourceRule(
    name="stencil-of-rolls",
    cause=PenaltyCause.TEMPORARIES,
    explanation="Each `roll` of a stencil copies the whole array. "
    "Slices of one padded copy give every neighbour.",
    example=example("return np.roll(a, 1) + np.roll(a, -1) - 2 * a", a="array(n)"),
    pattern=_stencils,
    pays=large("a"),
    replacement=_on_padded_copy,
    more_examples=[
        example(
            "return np.roll(a, 2, 0) * np.roll(a, -1, axis=-1) - np.roll(a, 2, 0)",
            a="array(n, m, k)",
        )
    ],
)
