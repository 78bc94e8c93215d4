"""The types of what a nest reads from outside itself, by what the run saw."""

import ast
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ndprof.model.calls import Argument, Array, Items
from ndprof.rules.loops.batching.batch import Batch, RetryError
from ndprof.rules.loops.batching.bounds import LONGEST, Bounds, limits
from ndprof.rules.loops.batching.values import ANY_REAL, INT, Extent, Place, Value, constant, whole
from ndprof.rules.loops.nests.nest import UnbatchableError, plain
from ndprof.rules.loops.nests.polynomials import Polynomial
from ndprof.rules.loops.nests.surroundings import dimension
from ndprof.source.definitions import may_be_list, may_be_number
from ndprof.source.types import type_of

_CONSTANTS = {"e": math.e, "inf": math.inf, "pi": math.pi, "tau": math.tau}


class NotAsSeenError(UnbatchableError):
    """A type that was worked out is none of those that the run saw."""


def imported(dotted: str) -> Value:
    module, _, name = dotted.partition(".")
    code = {"builtins": name, "numpy": f"np.{name}"}.get(module, dotted)
    if dotted == "numpy.newaxis":
        return constant(None)
    if module != "builtins" and name in (*_CONSTANTS, "nan"):
        return constant(_CONSTANTS.get(name, math.nan)).recoded(code)
    return Value(code)


def path(batch: Batch, node: ast.expr) -> Value | Place:
    """Return a name, or attributes of one."""
    code = ast.unparse(node)
    value = or_guess(batch, code, batch.surroundings.forms(code))
    known = batch.surroundings
    origin = batch.nest.origins.get(node) if value.shape else None
    if origin and (may_be_list(*origin) or (known.is_operand(code) and may_be_number(*origin))):
        batch.demand(f"type({code}) is np.ndarray")
    is_number = code in known.integers or known.is_arithmetic(code)
    is_object = value.dtype is None or (value.guesses and not is_number)
    if is_object and not known.is_holder(code):
        batch.objects.add(code)
        items = (item for form in known.forms(code) for item in getattr(form, "items", ()))
        batch.holders |= {code} if any(isinstance(each, Array) for each in items) else set()
    if code in known.unproven:
        levels = set(batch.levels[known.unproven[code] :])
        batch.needs_passes.update(axis for axis in batch.axes if levels & set(axis.levels))
    if value.guesses and not is_number and known.is_passed_on(code):  # as a label may be
        batch.demand(f"isinstance({code}, (int, float))")
    elif value.guesses and not batch.surroundings.ran(code):  # it may be an array after all
        if batch.surroundings.is_operand(code):
            batch.demand(f"np.isscalar({code})")
        elif not batch.surroundings.is_holder(code):
            batch.arrays.setdefault(code, node)
    return as_reference(batch, node, value)


def initial(batch: Batch, variable: str) -> Value:
    """Return what a variable that the nest updates holds before that."""
    known = batch.surroundings
    return or_guess(batch, variable, known.initial_forms(variable) or known.forms(variable))


def observed(batch: Batch, node: ast.expr, code: str, *, may_guess: bool = False) -> Value:
    forms = batch.nest.forms_of(node)
    module, original = batch.nest.origins.get(node, (None, None))
    # Had it been an array, it would have left rows, but only if it ran.
    if may_guess and not forms and (not (module and original) or module.seen.ran(original)):
        return or_guess(batch, code, forms)
    return _of_forms(code, forms) or Value(code)


def as_reference(batch: Batch, node: ast.expr, value: Value) -> Value | Place:
    if not value.shape:
        return value
    batch.arrays.setdefault(value.code, node)
    lengths = (str(dimension(value.code, axis)) for axis in range(value.rank))
    shape = (Extent(n, seen.size, True) for n, seen in zip(lengths, value.shape, strict=True))
    return whole(replace(value, shape=tuple(shape), is_shared=True))


def with_sizes(made: Value, maker: str, size: Value) -> Value:
    """Return a new array with the lengths that its maker was given."""
    sizes = size.items or [size] * (made.rank if maker in ("eye", "identity") else 1)
    is_shape = maker in ("empty", "full", "identity", "ones", "zeros") or (
        maker == "eye" and len({e.size for e in made.shape}) == 1
    )
    if maker.endswith("_like") and size.rank == made.rank:
        return replace(made, shape=size.shape)
    are_lengths = not any(each.shape or each.dtype is None for each in sizes)  # and no whole shape
    if not (is_shape and len(sizes) == made.rank and are_lengths):
        return made
    shape = (
        Extent.fixed(each.literal)
        if isinstance(each.literal, int)
        else Extent(each.code, seen.size, maker != "eye")
        for each, seen in zip(sizes, made.shape, strict=True)
    )
    return replace(made, shape=tuple(shape))


def compare_with_run(batch: Batch, node: ast.expr, value: Value) -> None:
    """Give up, or guess anew, where the run never saw the type that was worked out."""
    forms = batch.nest.forms_of(node)
    if value.dtype is None or value.is_list or value.is_mixed or not forms:
        return
    types = {(each.dtype, each.ndim) for each in map(type_of, forms)}
    if (value.dtype.str, value.rank) not in types:
        if value.guesses and (seen := _of_forms("", forms[:1])):
            revise(batch, value, seen)
        if not (batch.doubts and isinstance(node, ast.Name)):
            raise NotAsSeenError(f"the type of {batch.nest.quote(node)} is not understood")


def revise(batch: Batch, value: Value, seen: Value) -> None:
    """Try again with another type for the variables on which a value's type rests."""
    names = {plain(each).removesuffix(ANY_REAL) for each in value.guesses}
    if fresh := names - batch.lessons.revised:
        is_weak = not seen.shape and seen.dtype in (INT, np.dtype(float), np.dtype(complex))
        guess = Value("", seen.dtype, seen.shape, is_weak=is_weak)
        batch.lessons.guesses.update(dict.fromkeys(fresh, guess))
        batch.lessons.revised |= fresh
        raise RetryError


def or_guess(batch: Batch, code: str, forms: Sequence[Argument]) -> Value:
    """Arithmetic on single numbers leaves no rows. What has none is therefore likely a number."""
    value = _of_forms(code, forms)
    if value is None and all(type_of(form).is_number for form in forms):
        is_integer = code in batch.surroundings.integers or batch.proves(Polynomial.of(code))
        guess = batch.lessons.guesses.setdefault(
            plain(code), constant(1 if is_integer else 1.0).recoded("")
        )
        value = replace(guess, code=code, guesses=frozenset({code}), bounds=Bounds())
    if value is None:
        return Value(code, converted=_converted(code, forms))
    if value.is_integer and value.is_weak:
        known, atom = batch.surroundings, Polynomial.of(code)
        is_size = code in known.integers or batch.proves(atom)
        is_bounded = all(batch.proves(atom * sign + LONGEST) for sign in (1, -1))
        is_small = is_bounded or code in known.sizes or known.starts_small(code)
        if isinstance(literal := known.literal(code), int):
            return replace(value, bounds=Bounds(literal, literal), guesses=frozenset())
        premises = frozenset(() if is_small else {f"abs({code}) < 2**31"})
        low = 0 if batch.proves(Polynomial.of(code), always=True) else -LONGEST
        guesses = frozenset() if is_size else value.guesses
        return replace(value, bounds=Bounds(low, LONGEST, premises), guesses=guesses)
    return value


def _converted(code: str, forms: Sequence[Argument]) -> Value | None:
    """Return the array of a short tuple or list, all of whose items were numbers of one type."""
    lists = [form for form in forms if isinstance(form, Items) and len(form.items) == form.length]
    item = _of_forms("", [item for each in lists for item in each.items])
    if not item or item.shape or len(lists) < len(forms):
        return None
    extent = Extent(f"len({code})", max(each.length for each in lists), True)
    return Value(f"np.asarray({code})", item.dtype, (extent,), bounds=item.bounds)


def _of_forms(code: str, forms: Sequence[Argument]) -> Value | None:
    """Return a value of the one type that some forms have, if that is one of numbers."""
    types = set(map(type_of, forms))
    if len({(each.dtype, each.ndim) for each in types}) != 1:
        return None
    if not all(each.is_number or (each.is_array and each.ndim) for each in types):
        return None
    first = next(iter(types))
    if first.kind not in "biufc" or not (dtype := np.dtype(first.dtype)).isnative:
        return None
    shapes = [form.shape for form in forms if isinstance(form, Array)]
    shape = tuple(Extent("", max(lengths)) for lengths in zip(*shapes, strict=True))
    is_weak = all(each.is_python_number for each in types)
    return Value(code, dtype, shape, is_weak=is_weak, bounds=limits(dtype))
