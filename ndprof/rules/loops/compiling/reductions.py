"""Sums, extremes and products of matrices, as loops that update a running result."""

import contextlib
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ndprof.rules.loops.compiling.elementwise import applied, cast, kind_of
from ndprof.rules.loops.compiling.guard import UnfusableError, tidied
from ndprof.rules.loops.compiling.kernel import ONE, ZERO, Index, Kernel, Value
from ndprof.rules.loops.compiling.views import EVERYTHING, indexed, padded

#: The op that takes in one more element, and what one result and many are called.
STEPS = {
    "sum": ("add", "total", "totals"),
    "mean": ("add", "mean", "means"),
    "prod": ("multiply", "product", "products"),
    "max": ("maximum", "highest", "maxima"),
    "min": ("minimum", "lowest", "minima"),
    "any": ("logical_or", "is_found", "are_found"),
    "all": ("logical_and", "holds", "all_hold"),
}
REDUCTIONS = {*STEPS, "argmax", "argmin", "count_nonzero", "linalg.norm", "std", "var"}
ADDER_NAME = "add_in_any_order"
ADDER = f'''\
def {ADDER_NAME}(total, term):
    """Let Numba reorder the terms of a sum, and nothing else, as NumPy does."""
    return total + term'''
#: A running total is kept in these, since it gathers more error than NumPy's sum by halves.
_WIDER = {"float32": "float64", "complex64": "complex128"}
#: An axis shorter than this is a poor choice for the innermost loop.
_SHORT = 4
#: BLAS is faster for a product of two matrices from this many multiplications on.
_MOST_PRODUCTS = 512


def reduced(kernel: Kernel, how: str, terms: Value, axes: Collection[int], dtype: str) -> Value:
    """Compute a reduction here and now, in the order in which its terms lie."""
    kept = [axis for axis in range(len(terms.shape)) if axis not in axes]
    if terms.mask and (kept or how in ("max", "min")):
        raise UnfusableError("the selection may be empty")
    for axis in axes if how in ("max", "min") else ():
        kernel.guard.require(terms.shape[axis] - 1)
    last = len(terms.shape) - 1
    is_across = last in kept and terms.seen[last] >= _SHORT
    name = kernel.fresh(STEPS[how][2 if kept else 1])
    shape, seen = tuple(terms.shape[a] for a in kept), tuple(terms.seen[a] for a in kept)
    result = Value(dtype=dtype, at=lambda _: name, shape=shape, seen=seen, names=frozenset({name}))
    if kept:
        result = kernel.allocated(name, result, _start(kernel, how, dtype) if is_across else "")
        kernel.totals[result.at] = name
    count = " * ".join(str(terms.shape[axis]) for axis in sorted(axes))
    if is_across:
        with kernel.loops(terms.shape) as index:
            _update(kernel, how, result.at(tuple(index[a] for a in kept)), dtype, terms, index)
        return _divided(kernel, result, count) if how == "mean" else result
    with kernel.loops(shape) as outer:
        running = kernel.fresh(STEPS[how][1]) if kept else name
        wide = _WIDER.get(dtype, dtype) if STEPS[how][0] == "add" else dtype
        kernel.emit(f"{running} = {_start(kernel, how, wide, typed=True)}")
        if is_counted := how == "mean" and terms.mask:
            kernel.emit(f"{(count := kernel.fresh('count'))} = 0")
        total = Value(dtype=wide, at=lambda _: running)
        with kernel.loops([terms.shape[axis] for axis in sorted(axes)]) as inner:
            positions = dict(zip([*kept, *sorted(axes)], outer + inner, strict=True))
            index = tuple(positions[axis] for axis in sorted(positions))
            with selected(kernel, terms, index):
                lengths = (terms.seen[a] for a in axes if index[a] != ZERO)
                _update(
                    kernel,
                    how,
                    running,
                    wide,
                    terms,
                    index,
                    is_long=math.prod(lengths) >= 2 * _SHORT,
                )
                if is_counted:
                    kernel.emit(f"{count} += 1")
        total = _divided(kernel, total, count) if how == "mean" else total
        if (code := cast(kernel, total, dtype).at(())) != result.at(outer):
            kernel.emit(tidied(f"{result.at(outer)} = {code}"))
    return result


def position_of(kernel: Kernel, how: str, terms: Value, axis: int) -> Value:
    """Return `argmax` or `argmin`, which is the first NaN if there is one."""
    if terms.mask or kind_of(terms.dtype) not in "iuf":
        raise UnfusableError("its elements are not plain numbers")
    kernel.guard.require(terms.shape[axis] - 1)
    shape, seen = (each[:axis] + each[axis + 1 :] for each in (terms.shape, terms.seen))
    position, best, term = map(kernel.fresh, ("position", STEPS[how][1], "candidate"))
    result = Value(dtype="int64", at=lambda _: position, shape=shape, seen=seen)  # type: ignore[arg-type]
    if shape:
        result = kernel.allocated(name := kernel.fresh("positions"), result)
        kernel.totals[result.at] = name
    with kernel.loops(result.shape) as outer:
        kernel.emit(f"{position}, {best} = 0, {_start(kernel, how, terms.dtype, typed=True)}")
        with kernel.loops([terms.shape[axis]]) as inner:
            kernel.emit(tidied(f"{term} = {terms.at(outer[:axis] + inner + outer[axis:])}"))
            with _when_better(
                kernel, how, term, best, stops="f" in terms.dtype and inner != (ZERO,)
            ):
                kernel.emit(f"{position}, {best} = {tidied(inner[0])}, {term}")
        if shape:
            kernel.emit(tidied(f"{result.at(outer)} = {position}"))
    return result


def along(
    kernel: Kernel, name: str, terms: Value, axes: Sequence[int], dtype: str, ddof: int
) -> Value:
    """Return what one of `REDUCTIONS` gives."""
    if name in STEPS:
        return reduced(kernel, name, terms, axes, dtype)
    if name in ("argmax", "argmin") and len(axes) == 1:
        return position_of(kernel, name.removeprefix("arg"), terms, axes[0])
    if name == "count_nonzero":
        return reduced(kernel, "sum", cast(kernel, terms, "bool"), axes, dtype)
    if name.startswith("arg") or kind_of(terms.dtype) != "f" or terms.mask:
        raise UnfusableError("it is left to NumPy")
    if name != "linalg.norm":
        mean = with_axes(kernel, reduced(kernel, "mean", terms, axes, dtype), axes)
        terms = applied(kernel, "subtract", [terms, mean])
    squares = applied(kernel, "square", [terms])
    total = reduced(kernel, "sum", squares, axes, dtype)
    if name != "linalg.norm":
        count = math.prod((terms.shape[axis] for axis in axes), start=ONE) - ddof
        kernel.guard.require(count - 1)
        total = _divided(kernel, total, str(count))
    return total if name == "var" else applied(kernel, "sqrt", [total])


def with_axes(kernel: Kernel, result: Value, axes: Collection[int]) -> Value:
    """Return the result of a reduction as `keepdims` gives it."""
    rank = len(result.shape) + len(axes)
    return indexed(kernel, result, [None if a in axes else EVERYTHING for a in range(rank)])


def product(kernel: Kernel, left: Value, right: Value, dtype: str) -> Value:
    """Return `left @ right`, for vectors and matrices."""
    ranks = len(left.shape), len(right.shape)
    is_small = ranks == (2, 2) and np.prod([*left.seen, right.seen[1]]) <= _MOST_PRODUCTS
    is_thin = 1 in (min(ranks), left.seen[0], right.seen[-1])
    if max(ranks) > 2 or not (is_small or is_thin) or left.mask or right.mask:
        raise UnfusableError("BLAS is faster")
    length, other = left.shape[-1], right.shape[0]
    try:
        with kernel.attempt():
            kernel.guard.require_equal(length, other)
    except UnfusableError:
        with kernel.block(f"if {tidied(f'{length} != {other}')}:"):
            kernel.emit(kernel.outside.fill('raise ValueError("the shapes are not aligned")'))
    right = replace(right, shape=(length, *right.shape[1:]), seen=(left.seen[-1], *right.seen[1:]))
    terms = applied(kernel, "multiply", [padded(kernel, left, ranks[1] - 1), right], dtype)
    return reduced(kernel, "any" if dtype == "bool" else "sum", terms, [ranks[0] - 1], dtype)


@contextlib.contextmanager
def selected(kernel: Kernel, value: Value, index: Index) -> Iterator[None]:
    """What is written in this block runs only where the value has an element."""
    test = value.mask and f"if {tidied(value.mask.value.at(index))}:"
    with kernel.block(test) if test else contextlib.nullcontext():
        yield


@contextlib.contextmanager
def _when_better(kernel: Kernel, how: str, term: str, best: str, *, stops: bool) -> Iterator[None]:
    """A NaN is better than any number. To stop at one makes the test a branch, which is quick."""
    with kernel.block(f"if not {term} {'<=' if how == 'max' else '>='} {best}:"):
        yield
        if stops:
            with kernel.block(f"if {kernel.numpy('isnan')}({best}):"):
                kernel.emit("break")


def _divided(kernel: Kernel, total: Value, count: str) -> Value:
    divisor = Value(dtype="int64", at=lambda _: f"({count})", is_python=True)
    return applied(kernel, "divide", [total, divisor], total.dtype)


def _start(kernel: Kernel, how: str, dtype: str, *, typed: bool = False) -> str:
    kind = kind_of(dtype)
    if kind == "b":
        return str(how in ("all", "min"))
    if how == "prod":
        return f"{kernel.dtype(dtype)}(1)"
    if STEPS[how][0] == "add":
        return {"f": "0.0", "c": "0j"}.get(kind, "0") if typed else "0"
    if kind == "f":
        limit = f"{'-' if how == 'max' else ''}{kernel.numpy('inf')}"
    else:
        limit = f"{kernel.numpy('iinfo')}({kernel.dtype(dtype)}).{'min' if how == 'max' else 'max'}"
    return f"{kernel.dtype(dtype)}({limit})" if typed and dtype != "float64" else limit


def _update(
    kernel: Kernel,
    how: str,
    place: str,
    dtype: str,
    terms: Value,
    index: Index,
    *,
    is_long: bool = False,
) -> None:
    """`is_long` is for a single number that an innermost loop of many passes updates."""
    step, code = STEPS[how][0], terms.at(index)
    if how in ("max", "min") and kind_of(dtype) == "f" and is_long:
        kernel.emit(tidied(f"{(term := kernel.fresh('candidate'))} = {code}"))
        with _when_better(kernel, how, term, place, stops=True):
            kernel.emit(f"{place} = {kernel.numpy(step)}({place}, {term})")
    elif step != "add":
        numbers = [Value(dtype=dtype, at=lambda _: place)]
        numbers.append(Value(dtype=terms.dtype, at=lambda _: code))
        kernel.emit(tidied(f"{place} = {applied(kernel, step, numbers, dtype).at(())}"))
    elif kind_of(dtype) in "iu" or not is_long:
        kernel.emit(tidied(f"{place} += {code}"))
    else:
        kernel.emit(tidied(f"{place} = {ADDER_NAME}({place}, {code})"))
