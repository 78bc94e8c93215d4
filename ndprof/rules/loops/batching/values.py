"""A value of the loop's body for all passes at once: its code, its type and its batch axes."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ndprof.rules.loops.batching.bounds import ANY, COUNT, Bounds
from ndprof.rules.loops.nests.nest import UnbatchableError
from ndprof.rules.loops.nests.polynomials import Polynomial

DType = np.dtype[Any]
BOOL, INT, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(float)
#: Follows a guessed variable of which it only matters that it is an integer or a double.
ANY_REAL = " or int"
#: The Python number of each kind.
PYTHON_TYPES = {"b": "bool", "i": "int", "u": "int", "f": "float", "c": "complex"}


class Padding(NamedTuple):
    """Says of an axis that each pass has only a part of it."""

    #: Where that part starts and stops, and the length of the whole.
    shape: tuple[Polynomial, Polynomial, Polynomial]
    #: The positions in the array that the axis covers, and the comparisons that pick a pass's.
    span: tuple[Polynomial, Polynomial]
    tests: tuple[tuple[str, Value], ...]


class Extent(NamedTuple):
    """The length of an axis that a value has within one pass."""

    #: Empty if there is no code for it.
    code: str
    #: As it was in the run.
    size: int
    #: Whether the code gives the length, and not only a limit to it.
    is_exact: bool = False
    padding: Padding | None = None

    @staticmethod
    def fixed(size: int) -> Extent:
        return Extent(str(size), size, True)


ONE = Extent.fixed(1)


@dataclass(eq=False)
class Level:
    """A loop of the nest, batched or not."""

    variable: str
    start: Polynomial
    stop: Polynomial
    step: Polynomial
    is_batched: bool
    #: About how many passes it makes.
    passes: float
    #: Of a loop that is batched, 1 or -1. Of another, 0 if its direction is not known.
    sign: int

    @property
    def facts(self) -> list[Polynomial]:
        ends = Polynomial.of(self.variable) - self.start, self.stop - self.variable - self.sign
        return [end * self.sign for end in ends]

    @property
    def spare(self) -> Polynomial:
        """This is zero or more exactly if there is a pass."""
        return (self.stop - self.start) * self.sign - 1


@dataclass(eq=False)
class Axis:
    """The passes of one loop, or those of several that a condition has selected."""

    length: Polynomial
    levels: tuple[Level, ...]
    #: For a loop, the part of its range that the batch covers.
    first: Polynomial = field(default_factory=lambda: Polynomial.of(0))
    stop: Polynomial = field(default_factory=lambda: Polynomial.of(0))
    #: For a selection, the variable with the positions along each axis that it replaces.
    parents: dict[Axis, str] = field(default_factory=dict)


class Span(NamedTuple):
    """A slice in an index."""

    start: Value | None = None
    stop: Value | None = None
    step: Value | None = None

    @property
    def varies(self) -> bool:
        return any(each.varies for each in self if each)

    @property
    def is_whole(self) -> bool:
        return self.start is self.stop is self.step is None


class Place(NamedTuple):
    """A part of an array, which has not been read yet."""

    #: Its batch axes are indexed by the first indices, and its own axes by the rest.
    array: Value
    indices: tuple[Value | Span, ...]
    #: The positions that a pass had indexed before its last subscript. Unlike `i` in `a[i, :, js]`,
    #: they do not move the axes of index arrays to the front.
    settled: frozenset[int] = frozenset()

    @property
    def rank(self) -> int:
        """How many axes it has in one pass."""
        gathered = max((each.rank for each in self.indices if isinstance(each, Value)), default=0)
        return gathered + sum(isinstance(each, Span) for each in self.indices)


class Factor(NamedTuple):
    """An operand of a product. Each axis of its own has a label."""

    value: Value
    #: A negative number is an axis of the product, and anything else is summed over.
    labels: tuple[Hashable, ...]


class Segments(NamedTuple):
    """Slices of differing lengths, one for each pass."""

    #: All of them, one after another.
    flat: Value
    starts: Value
    sizes: Value


class Group(NamedTuple):
    """Says of a mask that it is `labels == counter`, for a counter from `low` up to `high`."""

    labels: Value
    counter: Value
    low: Polynomial
    high: Polynomial


class Masked(NamedTuple):
    """Arrays of differing sizes, one for each pass, as a part each of arrays of one size."""

    values: Value
    mask: Value
    #: The axes along which the mask varies.
    labels: tuple[int, ...]
    #: Whether what is masked only repeats an element that is not.
    is_repeated: bool


class Partly(NamedTuple):
    """Says of NumPy's numbers that some passes had one of Python's instead."""

    #: The limits of those, and the guesses on which their being Python's rests.
    bounds: Bounds
    guesses: frozenset[str]
    #: What has to be traced for there to be a mask of those passes.
    sources: frozenset[Hashable]
    mask: Value | None


@dataclass(frozen=True, eq=False)
class Value:
    """The array that `code` gives has the batch axes first, and then those of `shape`."""

    code: str
    #: None for anything but a number or an array of numbers.
    dtype: DType | None = None
    shape: tuple[Extent, ...] = ()
    axes: tuple[Axis, ...] = ()
    #: The loop had a Python number, which neither wraps nor widens a dtype, and raises more.
    is_weak: bool = False
    #: The loop had a list of these, or numbers whose type differed from pass to pass.
    is_list: bool = False
    is_mixed: bool = False
    partly: Partly | None = None
    #: A branch's test has ruled out zero.
    is_nonzero: bool = False
    #: The variables whose types were not recorded, and on which `dtype` rests.
    guesses: frozenset[str] = frozenset()
    bounds: Bounds = ANY
    #: It may be another variable's object, or a view of one.
    is_shared: bool = False
    #: Its code may give another value later; the memory that it gives may change as well.
    is_volatile: bool = False
    is_overwritten: bool = False
    literal: object = NotImplemented
    polynomial: Polynomial | None = None
    #: The axis whose positions it counts, from 0.
    ramp: Axis | None = None
    #: Where it was read from, and whether the batch is a view of that as well.
    place: Place | None = None
    is_view: bool = False
    #: For an array that the nest makes and writes to, the loops in whose every pass it is new.
    levels: tuple[Level, ...] = ()
    #: The parts of a product, the signed terms of a sum, and the items of a tuple or a list.
    factors: tuple[Factor, ...] = ()
    terms: tuple[tuple[str, Value], ...] = ()
    items: tuple[Value, ...] | None = None
    #: The attributes that give those items too.
    fields: tuple[str, ...] = ()
    segments: Segments | None = None
    masked: Masked | None = None
    group: Group | None = None
    #: For the `max` of some integers, -1 with each of them, and for their `min`, 1.
    limits: tuple[tuple[int, Polynomial], ...] = ()
    #: For an integer that was made from a float, the same as a float, however large it is.
    as_float: Value | None = None
    #: For a tuple or a list from outside, the array that NumPy makes of it.
    converted: Value | None = None
    #: What is zero or more where it is true, and where it is false.
    if_true: tuple[Polynomial, ...] = ()
    if_false: tuple[Polynomial, ...] = ()

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def kind(self) -> str:
        return "?" if self.dtype is None else self.dtype.kind

    @property
    def padding(self) -> Padding | None:
        return next((extent.padding for extent in self.shape if extent.padding), None)

    @property
    def is_integer(self) -> bool:
        return self.kind in "iu" and not self.shape

    @property
    def varies(self) -> bool:
        return bool(self.axes) or any(item.varies for item in self.items or ())

    @property
    def labels(self) -> list[Hashable]:
        """Its own axes are counted from the right, as broadcasting does."""
        return [*self.axes, *range(-self.rank, 0)]

    @property
    def may_change(self) -> bool:
        """Whether, in one pass, it is a view of something that the loop writes to."""
        return self.is_overwritten or (self.is_volatile and self.is_shared)

    def recoded(self, code: str, **changes: Any) -> Value:
        """Return a value of this type, without what described the old code's structure."""
        cleared = replace(self, ramp=None, place=None, polynomial=None, factors=(), terms=())
        cleared = replace(cleared, limits=(), group=None) if self.limits or self.group else cleared
        if self.partly or self.is_nonzero:
            cleared = replace(cleared, partly=None, is_nonzero=False)
        return replace(
            cleared, code=code, is_view=False, as_float=None, literal=NotImplemented, **changes
        )

    def sample(self, *, batched: bool = False) -> str:
        """Return code for a value of the type that one pass has, or that the batch has."""
        if self.literal is not NotImplemented:
            return f"({self.literal!r})"
        if self.items is not None:
            return f"({''.join(f'{item.sample()},' for item in self.items)})"
        if self.dtype is None:
            return self.code if self.code.startswith(("np.", *PYTHON_TYPES.values())) else "?"
        if self.shape or (batched and self.axes):
            return f"np.ones({(3,) * max(self.rank, 1)}, '{self.dtype.str}')"
        if self.is_weak:
            return f"{PYTHON_TYPES[self.kind]}(1)"
        return f"np.dtype('{self.dtype.str}').type(1)"


def constant(value: object) -> Value:
    found = Value(f"({value!r})", literal=value)
    if not isinstance(value, int | float | complex):
        return found
    dtype = INT if type(value) is int else np.dtype(type(value))
    is_real = not isinstance(value, complex) and not math.isnan(min(value, math.inf))
    return replace(
        found,
        dtype=dtype,
        is_weak=True,
        bounds=Bounds(value.real, value.real) if is_real else ANY,
        polynomial=Polynomial.of(value) if type(value) is int else None,
    )


def integer(polynomial: Polynomial, limit: Bounds = COUNT) -> Value:
    """Return one of Python's integers that is the same in all passes of a batch."""
    return Value(str(polynomial), INT, is_weak=True, bounds=limit, polynomial=polynomial)


def ramp(axis: Axis) -> Value:
    return Value(f"np.arange({axis.length})", INT, axes=(axis,), ramp=axis)


def whole(array: Value) -> Place:
    indices: tuple[Value | Span, ...] = (*map(ramp, array.axes), *[Span()] * array.rank)
    return Place(array, indices, frozenset(range(len(array.axes))))


def spelled(dtype: DType | None) -> str:
    assert dtype is not None
    return {BOOL: "bool", FLOAT: "float"}.get(dtype, f"np.{dtype.type.__name__}")


def cast(value: Value, dtype: DType | None) -> Value:
    if value.dtype == dtype:
        return value
    is_array = value.axes or value.shape
    code = f"({value.code}).astype({spelled(dtype)})"
    if not is_array:
        scalar = {"bool": "np.bool_", "float": "np.float64"}.get(name := spelled(dtype), name)
        code = f"{scalar}({value.code})"
    return value.recoded(code, dtype=dtype, is_shared=False, is_overwritten=False)


def as_in_the_loop(value: Value) -> Value:
    """Return what has become a NumPy scalar as the Python number that it was."""
    if value.axes or value.shape or not value.is_weak:
        return value
    return value.recoded(f"{PYTHON_TYPES[value.kind]}({value.code})")


def arranged(code: str, labels: Sequence[Hashable], wanted: Sequence[Hashable]) -> str:
    """Return code whose axes are in the wanted order, so that it broadcasts against those."""
    order = [labels.index(label) for label in wanted if label in labels]
    code = f"({code})"
    if order != sorted(order):
        is_reversal = order == sorted(order, reverse=True)
        code += ".T" if is_reversal else f".transpose({', '.join(map(str, order))})"
    index = ", ".join(":" if label in labels else "None" for label in wanted)
    index = index[index.find(":") : index.rfind("None") + 4] if order and "None" in index else ""
    return f"{code}[{index}]" if "None" in index else code


def aligned(value: Value, axes: Sequence[Axis], rank: int) -> str:
    return arranged(value.code, value.labels, [*axes, *range(-rank, 0)])


def broadcast_shape(values: Sequence[Value]) -> tuple[Extent, ...]:
    rank = max((value.rank for value in values), default=0)
    columns = ([v.shape[-n] for v in values if v.rank >= n] for n in range(rank, 0, -1))
    return tuple(
        max(column, key=lambda e: (bool(e.padding), e.size > 1, e != ONE, e.is_exact))
        for column in columns
    )


def typed_as(example: object, code: str) -> Value:
    """Return a value of an example's type. Its lengths mean nothing."""
    if isinstance(example, tuple):
        items = (typed_as(item, f"{code}[{n}]") for n, item in enumerate(example))
        return Value(code, items=tuple(items))
    array = np.asarray(example)
    if array.dtype.kind not in "biufc":
        return Value(code)
    is_weak = type(example) in (bool, int, float, complex)
    dtype = INT if type(example) is int else array.dtype
    is_mixed = isinstance(example, np.ndarray) and not array.ndim  # a batch holds no such arrays
    return Value(code, dtype, (Extent("", 2),) * array.ndim, is_weak=is_weak, is_mixed=is_mixed)


@functools.lru_cache(maxsize=4096)
def probe(code: str) -> Value:
    """Run an operation on samples, so that NumPy's own rules give the type of its result."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return typed_as(eval(code, {"np": np, "math": math}), "")
    except Exception:
        raise UnbatchableError("the type of one of its values is not known") from None
