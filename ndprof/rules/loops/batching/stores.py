"""Batches the writes of a loop: stores, scatters, and updates that many passes add to."""

import ast
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from ndprof.rules.loops.batching import bounds
from ndprof.rules.loops.batching.batch import Batch, RetryError
from ndprof.rules.loops.batching.bounds import COUNT, Bounds
from ndprof.rules.loops.batching.contraction import summed
from ndprof.rules.loops.batching.dependence import may_repeat
from ndprof.rules.loops.batching.elementwise import apply, as_array, coerced
from ndprof.rules.loops.batching.errors import check_range
from ndprof.rules.loops.batching.indexing import GATHER, Located, load, locate, record
from ndprof.rules.loops.batching.operators import binary, extreme
from ndprof.rules.loops.batching.values import (
    BOOL,
    FLOAT,
    INT,
    Axis,
    DType,
    Place,
    Value,
    arranged,
    as_in_the_loop,
    cast,
    probe,
    spelled,
)
from ndprof.rules.loops.nests.nest import SequentialError, UnbatchableError
from ndprof.rules.loops.nests.polynomials import Polynomial
from ndprof.source.aliases import is_private, origins

#: The ufunc that combines the values of many passes, for each update whose order does not matter.
UFUNCS = {
    "+": "add",
    "-": "add",
    "*": "multiply",
    "&": "bitwise_and",
    "|": "bitwise_or",
    "^": "bitwise_xor",
    "max": "maximum",
    "min": "minimum",
}
#: An element of `ufunc.at` with several indices costs about so many additions.
_UNBUFFERED = 30


def store(batch: Batch, place: Place, value: Value, text: str) -> None:
    """Where several passes write to one element, the last one wins."""
    note_write(batch, place, text)
    if value.is_mixed and value.kind in "fc" and value.dtype not in (FLOAT, place.array.dtype):
        raise UnbatchableError("it stores a value that has another precision in some passes")
    for item in value.items or ():  # each is converted on its own
        _fitted(batch, batch.current(as_array(batch, item)), place.array.dtype)
    value = _fitted(batch, batch.current(as_array(batch, value)), place.array.dtype)
    is_typed_by_it = place.array.code in batch.nest.initial and not batch.nest.has_own_dtype
    if is_typed_by_it and batch.exposed(value).dtype != place.array.dtype:
        raise UnbatchableError("the type of its first result decides that of the others")
    located = locate(batch, place, text, writes=True)
    access = record(batch, place, text, writes=True)
    levels = [level for axis in located.axes for level in axis.levels]
    if located.gathered[1:] and may_repeat(access, levels, batch.facts):
        _put_in_order(batch, located, value, text)
        return
    missing = [axis for axis in batch.axes if axis not in located.axes]
    batch.needs_passes.update(missing)
    if value.place and value.place.array.code == place.array.code and value.is_overwritten:
        value = batch.keep(value)  # NumPy does not notice every overlap
    put(batch, located, one_pass(value, missing))


def _put_in_order(batch: Batch, located: Located, value: Value, text: str) -> None:
    """Only with indices along one axis does NumPy promise that the last value stays."""
    count, axes = len(batch.axes), batch.axes
    is_leading = located.labels[:count] == located.gathered == list(axes)
    if not is_leading or ":" in located.parts[: len(located.parts) - len(located.shape)]:
        raise SequentialError(f"several passes may write to {text}")
    batch.require_passes()
    leading = len(located.parts) - len(located.shape)
    index = f"np.broadcast_arrays({', '.join(located.parts[:leading])})"
    index = f"*map(np.ravel, {index})" if leading > 1 else f"({located.parts[0]}).ravel()"
    value = batch.keep(batch.spread(value, axes))
    flat = Axis(Polynomial.of(0), ())
    lengths = [" * ".join(map(batch.length, axes)), *batch.own_lengths(value)]
    value = value.recoded(f"{value.code}.reshape({', '.join(lengths)})", axes=(flat,))
    parts = [index + ("," if leading == len(located.parts) > 1 else ""), *located.parts[leading:]]
    batch.spend(index, axes, located.shape, GATHER)
    put(
        batch,
        Located(located.array, parts, [flat, *located.labels[count:]], located.shape, [flat]),
        value,
    )


def update(
    batch: Batch, place: Place, how: str, value: Value, text: str, *, is_reversed: bool
) -> None:
    """Combine a value with what a place holds. `is_reversed` puts the value first."""
    note_write(batch, place, text)
    located = locate(batch, place, text, writes=True)
    value = batch.current(as_array(batch, value))
    start = len(batch.accesses)
    old = load(batch, place, text)
    access = record(batch, place, text, writes=True)
    levels = [level for axis in located.axes for level in axis.levels]
    repeats = bool(located.gathered) and may_repeat(access, levels, batch.facts)
    missing = [axis for axis in batch.axes if axis not in located.axes]
    has_arrays = any(isinstance(each, Value) and each.shape for each in place.indices)
    kinds = ["bifc".index(each.kind.replace("u", "i")) for each in (old, value)]
    commutes = how in UFUNCS and not has_arrays and kinds[1] <= kinds[0]
    if commutes and (repeats or missing or how in ("+", "-")):
        for each in batch.accesses[start:]:
            each.combines = UFUNCS[how]
    if repeats or missing:
        if not commutes:
            raise SequentialError(f"each pass changes {text}, as the pass before may have")
        value = reduced(batch, how, old, value, missing, is_reversed=is_reversed)
    combine(
        batch, located, old, how, value, repeats=repeats, is_reversed=is_reversed and not missing
    )


def combine(
    batch: Batch,
    located: Located,
    old: Value,
    how: str,
    value: Value,
    *,
    repeats: bool,
    is_reversed: bool = False,
) -> None:
    new = combination(batch, how, *((value, old) if is_reversed else (old, value)))
    if repeats:
        if how in ("max", "min") and value.kind == "f":
            value = _without_nan(batch, how, value, is_reversed=is_reversed)
        _scatter(batch, located, old, how, value, new)
    elif how in ("max", "min") or new.dtype != old.dtype:
        put(batch, located, _fitted(batch, new, old.dtype))
    else:
        template = f"{{0}} {how} {{1}}"
        if value.axes and not value.shape:
            _, value = coerced(batch, template, template, [old, batch.exact(value)])
        put(batch, located, value, how)


def combination(batch: Batch, how: str, first: Value, second: Value) -> Value:
    return (extreme if how in ("max", "min") else binary)(batch, how, first, second)


def put(batch: Batch, located: Located, value: Value, operator: str = "") -> None:
    if value.rank > len(located.shape):
        raise UnbatchableError("it stores a value that has more axes than its place")
    # With no pass selected, its shape may not fit, or the array be read-only.
    may_fail = value.shape or is_given(batch, located.array)
    batch.needs_passes.update(batch.selections if may_fail else ())
    is_bare = operator and not located.subscript and located.array.isidentifier()
    target = located.array if is_bare else located.target
    code = f"{target} {operator}= {_laid_out(batch, value, located.labels)}"
    batch.emit(code)
    cost = GATHER * (1 + bool(operator)) if located.gathered else 1
    batch.spend(code, located.axes, located.shape, cost)
    batch.views.append((located.array, batch.step(located.axes, value.shape), True))


def is_given(batch: Batch, array: str) -> bool:
    """Whether an array may come from outside the function."""
    found = array in batch.arrays and batch.nest.origins.get(batch.arrays[array])
    return bool(found and not all(map(is_private, origins(*found))))


def _laid_out(batch: Batch, value: Value, labels: Sequence[Hashable]) -> str:
    """An outer product is made in the order of its place, which a transposed one would not be."""
    is_turned = [each for each in labels if each in value.labels] != value.labels
    factors = [(batch.current(each), own) for each, own in value.factors]
    is_plain = all(
        each.dtype == value.dtype and all(isinstance(label, int) for label in own)
        for each, own in factors
    )
    if not (is_turned and is_plain and len(factors) == 2):
        return arranged(value.code, value.labels, labels)
    code = " * ".join(arranged(each.code, [*each.axes, *own], labels) for each, own in factors)
    batch.spend(code, value.axes, value.shape, 1, allocates=True)
    return code


def one_pass(value: Value, axes: Sequence[Axis], position: str = "-1") -> Value:
    """Return the value of one pass along some axes, by default of the last."""
    index = ", ".join(position if axis in axes else ":" for axis in value.axes).rstrip(":, ")
    if not index:
        return value
    kept = tuple(axis for axis in value.axes if axis not in axes)
    return as_in_the_loop(value.recoded(f"({value.code})[{index}]", axes=kept, is_shared=True))


def reduced(
    batch: Batch, how: str, old: Value, value: Value, axes: Iterable[Axis], *, is_reversed: bool
) -> Value:
    """Return the one value whose update does what those of all passes along some axes do."""
    axes = list(axes)
    if how in ("max", "min") and value.kind == "f" and is_reversed:
        batch.assume(f"the values that the loop gives to `{how}` hold no NaN")
    if not axes:
        return value
    dtype = value.dtype if how in ("max", "min") else running_type(batch, how, old, value)
    value = batch.exact(value)
    if value.is_weak and value.kind == "i":  # the result goes through `int`
        batch.confirm_guesses(value)
    if how in ("+", "-"):
        result = _summed(batch, value, axes, dtype)
        limit = bounds.combined("*", value.bounds, COUNT)
    else:
        result = _by_ufunc(batch, how, value, axes, dtype)
        limit = Bounds() if how == "*" else bounds.combined(how, value.bounds, value.bounds)
    if not value.is_weak or dtype not in (BOOL, INT, FLOAT, np.dtype(complex)):
        return replace(result, is_weak=False)
    result = replace(result, is_weak=True, bounds=limit)
    batch.exact(replace(result, axes=tuple(axes)))
    return as_in_the_loop(result)


def _by_ufunc(
    batch: Batch, how: str, value: Value, axes: Sequence[Axis], dtype: DType | None
) -> Value:
    value = batch.spread(value, batch.ordered([*axes, *value.axes]))
    positions = tuple(n for n, axis in enumerate(value.axes) if axis in axes)
    setting = f"axis={positions if positions[1:] else positions[0]}" if value.labels[1:] else ""
    if how not in ("max", "min"):
        code = f"np.{UFUNCS[how]}.reduce({value.code}, dtype={spelled(dtype)}, {setting})"
    elif value.kind == "f":  # the built-in passes over a NaN
        code = f"np.f{how}.reduce({value.code}, {setting})"
    else:
        code = f"({value.code}).{how}({setting})"
    batch.needs_passes.update(axes if how in ("max", "min") else ())
    batch.spend(code, value.axes, value.shape, 2)
    kept = tuple(axis for axis in value.axes if axis not in axes)
    return value.recoded(code, dtype=dtype, axes=kept, is_shared=False, is_overwritten=False)


def _summed(batch: Batch, value: Value, axes: Sequence[Axis], dtype: DType | None) -> Value:
    """A value that is the same along an axis is multiplied by the length of that."""
    lacking = [axis for axis in axes if axis not in value.axes]
    if value.kind == "b" and dtype == INT and set(value.labels) == set(axes):
        return Value(f"np.int64(np.count_nonzero({value.code}))", INT)
    if lacking and (value.dtype != dtype or dtype not in (INT, FLOAT)):
        value, lacking = batch.spread(value, batch.ordered([*axes, *value.axes])), []
    if len(lacking) < len(axes):
        value = summed(batch, value, set(axes) - set(lacking), dtype)
    if lacking:
        batch.confirm_operands([value], beside_pythons=True)
    if value.kind == "f":  # no times an infinity is NaN
        batch.needs_passes.update(lacking)
    factors = list(map(batch.length, lacking))
    is_count = factors and value.literal == 1 and value.kind == "i"
    code = " * ".join(factors if is_count else [*factors, f"({value.code})"])
    return value.recoded(code, is_shared=False, is_overwritten=False)


def running_type(batch: Batch, how: str, old: Value, value: Value) -> DType | None:
    """Return the type in which the loop's total runs, and so wraps or rounds."""
    start = (
        "0" if old.guesses and value.dtype in (INT, np.dtype(float), np.dtype(complex)) else None
    )
    if old.guesses and not start:
        batch.confirm_guesses(old)
    sample = f"({start or old.sample()} {how} {value.sample()})"
    dtype = probe(f"{sample} {how} {value.sample()}").dtype
    if value.is_weak and old.kind in "iu" and not old.is_weak and value.kind == "i":
        if value.axes:
            check_range(batch, value, dtype)
        return dtype
    if how == "*" and value.is_weak and value.kind == "i" and old.kind in "fc" and not old.guesses:
        return FLOAT  # a float takes each factor in turn, and their product may not fit
    # Python's numbers are added up as they are, and the total is cast when it goes to its place.
    return value.dtype if value.is_weak and value.kind != "b" else dtype


def _without_nan(batch: Batch, how: str, value: Value, *, is_reversed: bool) -> Value:
    """The built-in passes over a NaN that comes second, and `np.maximum.at` would store it."""
    if is_reversed:
        batch.assume(f"the values that the loop gives to `{how}` hold no NaN")
        return value
    return apply(batch, f"np.f{how}({{0}}, {'-' if how == 'max' else ''}np.inf)", [value])


def _scatter(
    batch: Batch, located: Located, old: Value, how: str, value: Value, new: Value
) -> None:
    if new.dtype != old.dtype and old.kind in "biu":
        raise SequentialError("it adds numbers to an array of a narrower type")
    if value.is_weak and old.kind in "iu" and value.axes:
        check_range(batch, batch.exact(value), old.dtype)
    # `ufunc.at` is slow on values of another type, and may misread those that it must broadcast.
    if value.axes or value.shape:
        value = batch.spread(cast(value, old.dtype), located.axes)
    elif value.dtype != old.dtype:
        value = cast(value, old.dtype)
    index = f"np.s_[{located.subscript}]"
    if not any(isinstance(node, ast.Slice) for node in _outer_indices(index)):
        index = f"({located.subscript})"
    ufunc = "subtract" if how == "-" else UFUNCS[how]
    values = arranged(value.code, value.labels, located.labels)
    if len(located.parts) == 1 and is_given(batch, located.array):  # `at` would write all the same
        is_read_only = Value(f"not {located.array}.flags.writeable")
        batch.check(is_read_only, "ValueError('assignment destination is read-only')")
    code = f"np.{ufunc}.at({located.array}, {index}, {values})"
    batch.emit(code)
    cost = GATHER if len(located.parts) == 1 else _UNBUFFERED
    batch.spend(code, located.axes, located.shape, cost)


def _outer_indices(code: str) -> list[ast.expr]:
    subscript = ast.parse(code, mode="eval").body
    assert isinstance(subscript, ast.Subscript)
    return getattr(subscript.slice, "elts", [subscript.slice])


def _fitted(batch: Batch, value: Value, dtype: DType | None) -> Value:
    """An array takes any cast from another array, but refuses a single number that does not fit."""
    assert dtype is not None
    if value.kind == "c" and dtype.kind != "c":
        raise UnbatchableError("it stores complex numbers in a real array")
    value = value.as_float if value.as_float and dtype.kind in "fc" else value
    if value.axes and not value.shape and dtype.kind in "iu" and value.dtype != dtype:
        value = batch.keep(value)
        check_range(batch, value, dtype)
        return value if value.bounds.clips and dtype.itemsize < 8 else batch.exact(value)
    return batch.exact(value)


def note_write(batch: Batch, place: Place, text: str) -> None:
    array = place.array
    if not array.levels and (array.code not in batch.arrays or array.is_volatile):
        raise UnbatchableError(f"it writes to {text}, which may be a view of another array")
    if not array.levels and array.code not in batch.lessons.written:
        batch.lessons.written.add(array.code)
        raise RetryError
