"""Batches random draws so that they take the same numbers from the stream, in the same order."""

import ast
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile

from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import Bounds
from ndprof.rules.loops.batching.call import Call
from ndprof.rules.loops.batching.values import Extent, Level, Value, aligned, constant
from ndprof.rules.loops.nests.nest import (
    If,
    SequentialError,
    UnbatchableError,
    bound_in,
    is_users,
    names_in,
    nodes_in,
    walk,
)
from ndprof.rules.loops.nests.polynomials import Polynomial

#: The distributions that fill an array as they would give single numbers, with their parameters.
_PARAMETERS = {
    **dict.fromkeys(("rand", "randn", "random", "random_sample"), ()),
    **dict.fromkeys(("standard_exponential", "standard_normal"), ()),
    **dict.fromkeys(("integers", "randint", "uniform"), ("low", "high")),
    **dict.fromkeys(("laplace", "normal"), ("loc", "scale")),
    "beta": ("a", "b"),
    "binomial": ("n", "p"),
    "exponential": ("scale",),
    "gamma": ("shape", "scale"),
    "lognormal": ("mean", "sigma"),
    "poisson": ("lam",),
    "choice": ("a",),
}
#: A draw costs about so many additions.
_DRAW = 10


def draw(batch: Batch, node: ast.Call, call: Call, typed: Value) -> Value:
    """Return one call's numbers. Calls that are alike in a pass share one array."""
    draws = batch.nest.draws
    if call.name.rpartition(".")[2] not in _PARAMETERS or typed.dtype is None:
        raise UnbatchableError(f"{batch.nest.quote(node)} cannot draw for many passes at once")
    staying = list(dropwhile(lambda level: level.is_batched, batch.levels))
    is_in_order = _can_share(batch, draws) and (not staying or _is_regular(batch, node, staying))
    if not is_in_order or (batch.drawn and batch.drawn.axes != batch.axes):
        raise SequentialError("its random draws take turns on one stream")
    batch.drawn = drawn = batch.drawn or _drawn(batch, call, typed, staying)
    positions = [str((Polynomial.of(lv.variable) - lv.start) * lv.sign) for lv in staying]
    positions += [str(draws.index(node))] if draws[1:] else []
    index = f"[{':, ' * len(batch.axes)}{', '.join(positions)}]" if positions else ""
    return replace(drawn, code=drawn.code + index, is_shared=bool(index) or not typed.shape)


def _is_regular(batch: Batch, node: ast.Call, staying: Sequence[Level]) -> bool:
    """Whether the inner loops that stay draw in every pass, so that it can be done before them."""
    loop = batch.nest.loop
    branches = (each for each in walk([loop]) if isinstance(each, If))
    is_always = not any(node in nodes_in([*each.body, *each.orelse]) for each in branches)
    return (
        is_always
        and len(staying) < len(batch.levels)
        and names_in(node).isdisjoint(bound_in([loop]))
        and not any(isinstance(each, ast.Subscript) for each in ast.walk(node))
        and all(
            not level.is_batched
            and level.step.constant == level.sign
            and batch.is_known_at_start(*level.spare.atoms)
            and batch.ensure_around(level, level.spare)
            for level in staying
        )
    )


def _can_share(batch: Batch, draws: Sequence[ast.expr]) -> bool:
    """Whether the calls are alike, and are made in the order in which they are written."""
    if not draws[1:]:
        return True
    originals = [batch.nest.origins[each][1] for each in draws]
    file = batch.nest.module.file
    places = [(each.lineno, each.col_offset) for each in originals]
    if not all(file.is_within(each, batch.nest.statement) for each in originals):
        return False
    settings = (
        node
        for each in draws
        for node in ast.iter_child_nodes(each)
        if node is not getattr(each, "func", None)
    )
    is_fixed = not names_in(*settings)
    blocks = {id(file.block(file.statement(each))) for each in originals}
    is_alike = len({ast.unparse(each) for each in draws}) == len(blocks) == 1
    return is_fixed and is_alike and places == sorted(set(places))


def _drawn(batch: Batch, call: Call, typed: Value, staying: Sequence[Level]) -> Value:
    name, calls = call.name.rpartition(".")[2], len(batch.nest.draws)
    count = call.is_method + len(_PARAMETERS[name])
    positional, keywords = call.arguments[:count], dict(call.keywords)
    sizes = [*call.arguments[count:], *([keywords.pop("size")] if "size" in keywords else [])]
    sizes = [each for size in sizes for each in size.items or [size]]
    is_choice = name == "choice"
    if is_choice:  # with replacement it draws positions, as `integers` does
        population = positional[-1]
        is_replaced = keywords.pop("replace", constant(True)).literal is True
        if not is_replaced or population.varies or population.is_volatile or population.rank != 1:
            raise UnbatchableError(
                "`choice` cannot draw for many passes at once with these settings"
            )
    parameters = [*positional[call.is_method + is_choice :], *keywords.values()]
    fixed = [*sizes, *(parameters if name in ("integers", "randint") else ())]
    is_plain = all(each.kind in "iuf" and not each.shape for each in (*parameters, *sizes))
    is_known = set(keywords) <= set(_PARAMETERS[name]) and len(sizes) == typed.rank
    if not (is_plain and is_known) or any(each.varies for each in fixed):
        raise UnbatchableError(f"`{name}` cannot draw for many passes at once with these settings")

    def written(value: Value) -> str:
        return aligned(batch.current(value), batch.axes, typed.rank) if value.axes else value.code

    batch.require_passes()
    inner = tuple(Extent(str(level.spare + 1), round(level.passes), True) for level in staying)
    lengths = [*map(batch.length, batch.axes), *(each.code for each in inner)]
    lengths += [str(calls)] if calls > 1 else []
    lengths += (size.code for size in sizes)
    arguments, settings = (
        list(map(written, positional)),
        {k: written(v) for k, v in keywords.items()},
    )
    if name in ("rand", "randn"):
        code = call.written([*arguments, *lengths], settings)
    else:
        code = call.written(arguments, settings | {"size": f"({', '.join(lengths)})"})
    if staying and not is_users(
        ", ".join([*arguments, *settings.values(), *(s.code for s in sizes)])
    ):
        raise SequentialError("its random draws take turns on one stream")
    lines = batch.before[staying[0]] if staying else batch.lines
    lines.append(f"{(variable := batch.nest.fresh('draws'))} = {code}")
    shape = tuple(
        Extent(n.code, seen.size, True) for n, seen in zip(sizes, typed.shape, strict=True)
    )
    repeats = math.prod(level.passes for level in staying)
    batch.spend(code, batch.axes, inner + shape, _DRAW * calls / repeats, allocates=True)
    limit = Bounds(0, 1) if name in ("rand", "random", "random_sample") else typed.bounds
    return replace(typed, code=variable, axes=batch.axes, shape=shape, bounds=limit)
