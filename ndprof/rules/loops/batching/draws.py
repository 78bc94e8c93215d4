"""Batches random draws so that they take the same numbers from the stream, in the same order."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import Bounds, limits
from ndprof.rules.loops.batching.values import Extent, Value, aligned
from ndprof.rules.loops.nests.nest import SequentialError, UnbatchableError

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
}
#: A draw costs about so many additions.
_DRAW = 10


def draw(
    batch: Batch,
    node: ast.Call,
    callee: str,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
    typed: Value,
) -> Value:
    """Return one call's numbers. Calls that are alike in a pass share one array."""
    name, draws = callee.rpartition(".")[2], batch.nest.draws
    if name not in _PARAMETERS or typed.dtype is None:
        raise UnbatchableError(f"{batch.nest.quote(node)} cannot draw for many passes at once")
    if any(not level.is_batched for level in batch.levels) or not _can_share(batch, draws):
        raise SequentialError("its random draws take turns on one stream")
    if batch.drawn is None:
        batch.drawn = _drawn(batch, callee, arguments, keywords, typed, len(draws))
    elif set(batch.drawn.axes) != set(batch.axes) or any(each.varies for each in arguments):
        raise SequentialError("its random draws take turns on one stream")
    index = f"[{':, ' * len(batch.axes)}{draws.index(node)}]" if draws[1:] else ""
    return replace(
        batch.drawn, code=batch.drawn.code + index, is_shared=bool(index) or not typed.shape
    )


def _can_share(batch: Batch, draws: Sequence[ast.Call]) -> bool:
    """Whether the calls are alike, and are made in the order in which they are written."""
    if not draws[1:]:
        return True
    originals = [batch.nest.origins[each][1] for each in draws]
    file = batch.nest.module.file
    places = [(each.lineno, each.col_offset) for each in originals]
    if not all(file.is_within(each, batch.nest.statement) for each in originals):
        return False
    is_fixed = all(
        isinstance(n, ast.Constant | ast.UnaryOp)
        for each in draws
        for n in (*each.args, *(k.value for k in each.keywords))
    )
    blocks = {id(file.block(file.statement(each))) for each in originals}
    is_alike = len({ast.unparse(each) for each in draws}) == len(blocks) == 1
    return is_fixed and is_alike and places == sorted(set(places))


def _drawn(
    batch: Batch,
    callee: str,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
    typed: Value,
    calls: int,
) -> Value:
    name = callee.rpartition(".")[2]
    names = _PARAMETERS[name]
    given = {key: batch.current(each) for key, each in zip(names, arguments, strict=False)}
    given |= {key: batch.current(each) for key, each in keywords.items() if key != "size"}
    sizes = [*arguments[len(names) :], *([keywords["size"]] if "size" in keywords else [])]
    sizes = [each for size in sizes for each in size.items or [size]]
    may_vary = calls == 1 and name not in ("integers", "randint")
    is_plain = all(
        each.kind in "iuf" and not each.shape and (may_vary or not each.varies)
        for each in given.values()
    )
    is_sized = len(sizes) == typed.rank and all(
        each.is_integer and not each.varies for each in sizes
    )
    if not (is_plain and is_sized and set(given) <= set(names)):
        raise UnbatchableError(f"`{name}` cannot draw for many passes at once with these settings")
    batch.require_passes()
    lengths = [
        *map(batch.length, batch.axes),
        *([str(calls)] if calls > 1 else []),
        *(s.code for s in sizes),
    ]
    codes = [aligned(given[key], batch.axes, typed.rank) for key in names[: len(arguments)]]
    codes += (
        f"{key}={aligned(given[key], batch.axes, typed.rank)}" for key in keywords if key != "size"
    )
    codes += lengths if name in ("rand", "randn") else [f"size=({', '.join(lengths)})"]
    variable = batch.nest.fresh("draws")
    batch.emit(f"{variable} = {(code := f'{callee}({chr(44).join(codes)})')}")
    shape = tuple(
        Extent(
            size.code.strip("()") if isinstance(size.literal, int) else size.code, seen.size, True
        )
        for size, seen in zip(sizes, typed.shape, strict=True)
    )
    is_unit = name in ("rand", "random", "random_sample")
    limit = (
        Bounds(0, 1)
        if is_unit
        else Bounds(-(2**31), 2**31)
        if typed.is_weak and typed.kind == "i"
        else limits(typed.dtype)
    )
    result = batch.count(
        replace(typed, code=code, axes=batch.axes, shape=shape, bounds=limit), _DRAW * calls
    )
    return replace(result, code=variable)
