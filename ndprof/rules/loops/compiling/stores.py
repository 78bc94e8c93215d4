"""Writes a value into a part of an array, as if all of it had been computed first."""

import contextlib
from dataclasses import replace

import numpy as np

from ndprof.rules.loops.compiling.elementwise import WIDEST, applied, cast, kind_of, stretched
from ndprof.rules.loops.compiling.guard import UnfusableError, names_in, tidied
from ndprof.rules.loops.compiling.kernel import Access, Index, Kernel, Value
from ndprof.rules.loops.compiling.reductions import selected
from ndprof.rules.loops.nests.polynomials import Polynomial
from ndprof.source.draft import UnwritableError

#: The updates that keep their short form.
_SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}


def store(kernel: Kernel, target: Value, value: Value, op: str = "") -> None:
    """`op` is the ufunc of an update such as `+=`."""
    if not np.can_cast(value.dtype, target.dtype, "same_kind") and not value.is_python:
        raise UnfusableError("a NaN or a large value has no such cast")
    if value.shape and (value.mask and value.mask.identity) != (
        target.mask and target.mask.identity
    ):
        raise UnfusableError("it mixes selections")
    if value.is_python and kind_of(target.dtype) in "iu":
        if kind_of(value.dtype) not in "bi":
            raise UnfusableError("a NaN cannot be stored there")
        value = replace(cast(kernel, value, target.dtype), is_python=False)
    value = replace(stretched(kernel, value, target.shape, target.seen), mask=target.mask)
    with contextlib.suppress(UnfusableError), kernel.attempt():
        _write(kernel, target, value, op)
        return
    _write(kernel, target, kernel.stored(value, kernel.fresh("new")), op)


def _write(kernel: Kernel, target: Value, value: Value, op: str) -> None:
    is_wide = target.dtype == "float64" or (target.dtype in WIDEST and op != "divide")
    is_short = op in _SYMBOLS and is_wide and target.dtype == value.dtype
    value = applied(kernel, op, [target, value]) if op and not is_short else value
    with kernel.loops(target.shape) as index, selected(kernel, target, index):
        code, place = value.at(index), target.at(index)
        kernel.emit(tidied(f"{place} {_SYMBOLS[op] if is_short else ''}= {code}"))
    *reads, write = kernel.accesses
    for read in reads:
        [name], [written] = read.array.arrays, write.array.arrays
        is_clear = _is_unwritten(kernel, read, write, index) if name == written else False
        is_copy = len(index) == 1 and not (op or value.cost or target.mask) and name == written
        if is_copy and not is_clear and _crosses(read, write, index[0]):
            raise UnwritableError("NumPy copies a vector onto one that crosses it in its own order")
        if not is_clear and kernel.may_overlap(name, written):
            raise UnfusableError("it would read what it has written")


def _crosses(read: Access, write: Access, counter: Polynomial) -> bool:
    """Whether two vectors in one array run at different steps, and are no mirror images."""
    steps = (
        [position.slope(atom) for position in each.element for atom in counter.atoms]
        for each in (read, write)
    )
    source, target = steps
    is_backwards = any(step and (step.constant or 0) < 0 for step in source)
    return source != target and not is_backwards and read.element != write.element[::-1]


def _is_unwritten(kernel: Kernel, read: Access, write: Access, index: Index) -> bool:
    """Whether no pass reads an element of the target that an earlier pass has written."""
    counters = [counter for each in index for counter in each.atoms]
    #: By how many passes of each loop the read is ahead of the write.
    leads: dict[str, int] = {}
    for axis, (source, place) in enumerate(zip(read.element, write.element, strict=True)):
        if (distance := (source - place).constant) is None:
            continue
        if moving := names_in(place).intersection(counters):
            slope = place.slope(counter := moving.pop())
            leads[counter] = distance * ((slope and slope.constant) or 0)
        elif distance:  # other rows, unless one of them counts from the end
            kernel.guard.require(write.array.shape[axis] - abs(distance) - 1)
            return True
    for counter in counters:
        if leads.get(counter) != 0:
            return leads.get(counter, -1) > 0
    return True
