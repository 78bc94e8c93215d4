"""Batches operations on matching elements, in the types that single numbers would compute in."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from ndprof.rules.loops.batching import bounds, partly
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import ANY, Bounds, limits
from ndprof.rules.loops.batching.errors import check_range
from ndprof.rules.loops.batching.values import (
    ANY_REAL,
    FLOAT,
    INT,
    DType,
    Extent,
    Partly,
    Value,
    aligned,
    broadcast_shape,
    cast,
    probe,
    spelled,
)
from ndprof.rules.loops.nests.nest import UnbatchableError, plain

#: A function such as `exp` costs about so many additions.
TRANSCENDENTAL = 8
#: Has the type in which two values are compared.
COMPARED = "{0} + {1} + 0"


def apply(
    batch: Batch,
    template: str,
    values: Sequence[Value],
    *,
    scalar: str = "",
    typed_by: str = "",
    like: str = "",
    cost: float = 1,
    wraps: bool = False,
) -> Value:
    """Return an operation on matching elements. `{0}` in the template is the first value.

    `scalar` is how the loop wrote it, if otherwise. `typed_by` has the type in which it computes,
    where the result has another, and `like` stands in for an operation that is not NumPy's.
    One that `wraps` is right whenever its result fits.
    """
    values = [batch.current(as_array(batch, value)) for value in values]
    axes, shape = batch.common_axes(values), broadcast_shape(values)
    if sum(bool(value.shape) for value in values) > 1:  # on a branch, their shapes may not fit
        batch.needs_passes.update(batch.selections)
    scalar = scalar or template
    result = probe((like or scalar).format(*(value.sample() for value in values)))
    is_python_integer = result.is_weak and result.kind == "i"
    part = _python_part(batch, like or scalar, values)
    if axes:
        batch.confirm_operands(values)
        values = [each.as_float or each for each in values] if result.dtype == FLOAT else values
        values = values if wraps and is_python_integer else list(map(batch.exact, values))
        values = coerced(batch, like or typed_by or template, like or typed_by or scalar, values)
    codes = (aligned(value, axes, len(shape)) for value in values)
    guesses = _guesses(values, result)
    if guesses and result.dtype == FLOAT and not result.is_weak:
        guesses = _loosened(guesses, like or scalar, values)
    floats = (each for each in values if each.kind in "fc" and not each.is_mixed)
    is_settled = result.kind == "b" or any(not v.is_weak or v.dtype == result.dtype for v in floats)
    result = replace(
        result,
        code=(template if axes else scalar).format(*codes),
        shape=shape,
        axes=axes,
        is_mixed=result.is_mixed or (any(value.is_mixed for value in values) and not is_settled),
        partly=part,
        guesses=guesses,
        bounds=ANY if is_python_integer else limits(result.dtype),
        is_volatile=any(value.is_volatile for value in values),
    )
    return batch.count(result, cost)


def _python_part(batch: Batch, template: str, operands: Sequence[Value]) -> Partly | None:
    """Return the passes in which the result is Python's, since all the operands are."""
    if part := partly.common(batch, operands):
        samples = (replace(each, is_weak=True).sample() for each in operands)
        with contextlib.suppress(UnbatchableError):
            return part if probe(template.format(*samples)).is_weak else None
    return None


def _guesses(operands: Sequence[Value], result: Value) -> frozenset[str]:
    """A NumPy float keeps its type beside a Python number, be that an integer or a float."""
    strong = [each for each in operands if not each.is_weak]
    is_decided = any(each.dtype == result.dtype and each.kind in "fc" for each in strong)
    doubtful = [] if result.kind == "b" else strong if is_decided else operands
    return frozenset[str]().union(*(each.guesses for each in doubtful))


def _loosened(guesses: frozenset[str], template: str, operands: Sequence[Value]) -> frozenset[str]:
    """`np.sin` gives a double for an integer too, so that a guess may then be either."""
    samples = ("int(1)" if e.guesses and e.is_weak else e.sample() for e in operands)
    with contextlib.suppress(UnbatchableError):
        is_weak = all(each.is_weak or not each.guesses for each in operands)
        if is_weak and probe(template.format(*samples)).dtype == FLOAT:
            return frozenset(each.removesuffix(ANY_REAL) + ANY_REAL for each in guesses)
    return guesses


def coerced(batch: Batch, template: str, scalar: str, values: Sequence[Value]) -> list[Value]:
    """Return operands with which arrays compute in the type that single numbers did."""
    wanted = probe(scalar.format(*(value.sample() for value in values))).dtype
    is_comparison = template == COMPARED

    def is_right(operands: Sequence[Value]) -> bool:
        try:
            samples = (each.sample(batched=True) for each in operands)
            return probe(template.format(*samples)).dtype == wanted
        except UnbatchableError:
            return False

    if is_right(values) or (is_comparison and wanted is not None and wanted.kind != "f"):
        return list(values)
    for only_weak in (True, False):
        casts = [cast(v, wanted) if v.axes and (v.is_weak or not only_weak) else v for v in values]
        if is_right(casts):
            for old, new in zip(values, casts, strict=True):
                if old is not new and old.is_weak:
                    batch.confirm_guesses(old)
                    check_range(batch, old, wanted)
            return casts
    raise UnbatchableError("arrays would compute in another type than its numbers do")


def as_array(batch: Batch, value: Value) -> Value:
    """Return a number or an array as it is, and a tuple or a list as NumPy would convert it."""
    if value.is_list and value.items is None:
        return replace(value, is_list=False, is_weak=False)
    if value.items and value.varies and (matrix := _filled_in(batch, value)):
        return matrix
    if value.items:
        items = [batch.exact(batch.current(as_array(batch, item))) for item in value.items]
        return stacked(batch, items, -items[0].rank - 1)
    if value.converted:
        return value.converted
    if value.dtype is None:
        raise UnbatchableError(f"`{plain(value.code)}` was not seen to be a number or an array")
    return value


def _filled_in(batch: Batch, rows: Value) -> Value | None:
    """Return a matrix that is written out in numbers as zeros, with a line for each other entry."""
    table = [row.items or () for row in rows.items or ()]
    entries = {(i, j): entry for i, row in enumerate(table) for j, entry in enumerate(row)}
    are_numbers = all(each.dtype is not None and not each.shape for each in entries.values())
    if not (entries and are_numbers and len(set(map(len, table))) == 1):
        return None
    entries = {at: batch.exact(batch.current(entry)) for at, entry in entries.items()}
    axes, variable = batch.common_axes(list(entries.values())), batch.nest.fresh("matrix")
    typed = probe(f"np.array({rows.sample()})")
    shape = Extent.fixed(len(table)), Extent.fixed(len(table[0]))
    lengths = ", ".join([*map(batch.length, axes), *(extent.code for extent in shape)])
    code = f"np.zeros(({lengths}){'' if typed.dtype == FLOAT else f', {spelled(typed.dtype)}'})"
    batch.emit(f"{variable} = {code}")
    for (i, j), entry in entries.items():
        if repr(entry.literal) not in ("0", "0.0"):
            batch.emit(f"{variable}[{':, ' * len(axes)}{i}, {j}] = {aligned(entry, axes, 0)}")
    batch.named.add(variable)
    batch.spend(code, axes, shape, 3, allocates=True)
    return replace(typed, code=variable, shape=shape, axes=axes)


def stacked(batch: Batch, items: Sequence[Value], axis: int) -> Value:
    """Return values of one shape along a new axis, which counts from the right."""
    axes, shape = batch.common_axes(items), list(broadcast_shape(items))
    result = probe(f"np.array([{', '.join(item.sample() for item in items)}])")
    shape.insert(len(shape) + 1 + axis, Extent.fixed(len(items)))
    codes = ", ".join(batch.spread(item, axes).code for item in items)
    is_plain = not axes and axis == -len(shape)
    code = f"np.array([{codes}])" if is_plain else f"np.stack([{codes}], axis={axis})"
    if axes and not items[1:]:
        kept = ", ".join(":" * (len(axes) + len(shape) + axis))
        code = f"({codes})[{kept}, None]{'.copy()' if items[0].is_shared else ''}"
    volatile = any(item.is_volatile for item in items)
    found = replace(result, code=code, shape=tuple(shape), axes=axes, is_volatile=volatile)
    return batch.count(found, 3)


def bounded(value: Value, limit: Bounds) -> Value:
    """Narrow a value's bounds, unless it may have wrapped."""
    fits = value.kind != "c" and (value.is_weak or limit.within(limits(value.dtype)))
    return replace(value, bounds=limit) if fits else value


def join(first: Value, second: Value) -> Value:
    """Return the type that holds either value."""
    if first.dtype is None or second.dtype is None or first.is_list or second.is_list:
        raise UnbatchableError("a variable that it carries along is no number or array")
    # A `np.float64` is a `float`, but a `np.int64` is no `int`.
    is_unlike = first.dtype != second.dtype or (
        first.kind in "bi" and first.is_weak != second.is_weak
    )
    return Value(
        "",
        first.dtype if first.dtype == second.dtype else _common_dtype(first, second),
        broadcast_shape([first, second]),
        is_weak=first.is_weak and second.is_weak,
        is_mixed=first.is_mixed or second.is_mixed or is_unlike,
        guesses=first.guesses | second.guesses,
        bounds=bounds.hull(first.bounds, second.bounds),
        is_volatile=first.is_volatile or second.is_volatile,
    )


def _common_dtype(*values: Value) -> DType | None:
    """A Python number gives way to a NumPy type that can hold it."""
    strong, other = sorted(values, key=lambda each: each.is_weak)
    is_no_wider = "biufc".index(other.kind) <= "biufc".index(strong.kind)
    fits = strong.kind in "fc" or other.bounds.within(limits(strong.dtype))
    if other.is_weak and not strong.is_weak and is_no_wider and fits:
        return strong.dtype
    common = probe(" + ".join(each.sample(batched=True) for each in values)).dtype
    if other.is_weak and other.kind == "i" and strong.kind in "iu" and not fits:
        common = INT
    narrower = (each for each in values if each.kind in "iu" and each.dtype != common)
    if any(each.axes for each in values) and not all(each.is_weak for each in narrower):
        raise UnbatchableError("a value is an integer that can wrap in some passes only")
    return common
