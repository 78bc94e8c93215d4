"""Synthetic operands with the recorded dtype, layout, alignment, overlap and coldness."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ndprof.model.calls import Argument, Array, Items, Slice, Value
from ndprof.ops.forms import CACHE_LINE, as_array, kind, scalar_dtype, span
from ndprof.replay.scaling import can_share, pool_bytes
from ndprof.replay.trial import Operand, Trial, Variant
from ndprof.replay.values import Values

_MOST_TURNS = 128
_PYTHON_NUMBERS = ("bool", "int", "float", "complex")


class Operands:
    """Each operand is a sequence of equivalent objects, which successive calls take in turn."""

    def __init__(self, trial: Trial, attempt: int = 0) -> None:
        self._trial = trial
        self._attempt = attempt
        self._memory: dict[str, NDArray[np.uint8]] = {}
        self._remade: dict[tuple[str, Array], Sequence[Any]] = {}
        self._recorded = {
            name: self._make(name, operand, operand.form)
            for name, operand in trial.operands.items()
        }

    def of(self, variant: Variant) -> list[Sequence[Any]]:
        """Return the variant's operands in order. The values of remade ones may differ."""
        remade = dict(variant.remade)
        return [
            self._remake(name, remade[name])[: len(turns)] if name in remade else turns
            for name, turns in self._recorded.items()
        ]

    def converted(self, variant: Variant) -> list[Any]:
        """Return the variant's operands, made from the recorded ones and so of equal values."""
        operands = {name: turns[0] for name, turns in self._recorded.items()}
        for name, form in variant.remade:
            new = _view(np.empty(span(form), np.uint8), form, 0)
            new[...] = operands[name]
            operands[name] = new
        return list(operands.values())

    def _remake(self, name: str, form: Array) -> Sequence[Any]:
        if (name, form) not in self._remade:
            operand = self._trial.operands[name]
            if can_share(operand, form):
                turns: Sequence[Any] = _views(self._memory[name], form)
            else:
                turns = self._make(f"{name} remade", operand._replace(overlaps=""), form)
            self._remade[name, form] = turns
        return self._remade[name, form]

    def _make(self, name: str, operand: Operand, form: Argument) -> Sequence[Any]:
        values = Values(operand.contents, self._attempt, seed=len(self._memory))
        self._memory[name] = np.empty(0, np.uint8)
        if not isinstance(form, Array):
            turns = min(self._trial.calls, _MOST_TURNS) if isinstance(form, Value) else 1
            return _objects(form, values, turns)
        if kind(form) == "O":
            return [_boxed(form, values)]
        if operand.overlaps:
            memory = self._memory[name] = self._memory[operand.overlaps]
            return [_view(memory, form, min(memory.size - span(form), form.itemsize))]
        memory = self._memory[name] = _filled(form, pool_bytes(form, self._trial.calls), values)
        views = _views(memory, form)
        for view in views:
            values.arrange(view)
        return views


def _dtype(form: Array) -> np.dtype[Any]:
    if not form.fields:
        return np.dtype(form.dtype)
    formats, offsets = zip(*form.fields, strict=True)
    if "|O" in formats:
        raise TypeError("records that hold objects cannot be laid over raw memory")
    names = [f"f{number}" for number in range(len(formats))]
    return np.dtype(
        {"names": names, "formats": formats, "offsets": offsets, "itemsize": form.itemsize}
    )


def _filled(form: Array, nbytes: int, values: Values) -> NDArray[np.uint8]:
    """Return memory, misaligned if the operand was, in which every view of this form has values."""
    packs_evenly = not any(step % form.itemsize for step in form.strides)
    shift = int(packs_evenly and not form.aligned)
    if not packs_evenly:
        memory = np.zeros(span(form), np.uint8)
        view = _view(memory, form, 0)
        view[...] = values.draw(view.size, view.dtype).reshape(view.shape)
        return memory
    memory = np.empty(nbytes - nbytes % form.itemsize + shift, np.uint8)[shift:]
    if kind(form) == "V":
        memory[...] = 0
    values.fill(memory.view(_dtype(form)), max(form.size, 1))
    return memory


def _views(memory: NDArray[np.uint8], form: Array) -> list[NDArray[Any]]:
    """Return views that have as few cache lines in common as the memory allows."""
    slack = memory.size - span(form)
    step = span(form) if 0 < span(form) <= slack else CACHE_LINE
    turns = min(slack // step + 1, _MOST_TURNS)
    apart = slack // max(turns - 1, 1) // form.itemsize * form.itemsize
    return [_view(memory, form, turn * apart) for turn in range(turns)]


def _first_offset(form: Array) -> int:
    """Return how far into its memory an array starts, which negative strides run back over."""
    steps = zip(form.shape, form.strides, strict=True)
    return sum(-step * (n - 1) for n, step in steps if step < 0) if form.size else 0


def _view(memory: NDArray[np.uint8], form: Array, offset: int) -> NDArray[Any]:
    if kind(form) == "O":  # pointers cannot be laid over raw memory
        return _strided(np.empty(span(form) // form.itemsize, object), form)
    return np.ndarray(form.shape, _dtype(form), memory, offset + _first_offset(form), form.strides)


def _boxed(form: Array, values: Values) -> NDArray[Any]:
    flat = np.empty(span(form) // form.itemsize, object)
    values.fill(flat, flat.size)
    return _strided(flat, form)


def _strided(flat: NDArray[Any], form: Array) -> NDArray[Any]:
    if any(step % form.itemsize for step in form.strides):
        raise TypeError("a field of objects cannot be laid over an array of objects")
    start = flat[_first_offset(form) // form.itemsize :]
    return np.lib.stride_tricks.as_strided(start, form.shape, form.strides)


def _objects(form: Argument, values: Values, count: int) -> list[Any]:
    """Return so many numbers, slices, lists or tuples."""
    match form:
        case Array():
            return [_view(_filled(form, span(form), values), form, 0) for _ in range(count)]
        case Slice(int(length), step):
            stop = length * step if step > 0 else length * step - 1
            return [slice(None, stop, step)] * count
        case Items(type_name, length, items):
            if (array := as_array(form)) is not None:
                numbers = values.draw(count * array.size, np.dtype(array.dtype))
                lists = numbers.reshape(count, *array.shape).tolist()
            else:
                lists = [_objects(items[0], values, length) for _ in range(count)]
            return [tuple(each) if type_name == "tuple" else each for each in lists]
        case Value("NoneType"):
            return [None] * count
        case Value("dtype" | "type", str(name)):
            return [np.dtype(name.removeprefix("numpy."))] * count
        case Value(type_name, None):
            numbers = values.draw(count, np.dtype(scalar_dtype(form)))
            return list(numbers.tolist() if type_name in _PYTHON_NUMBERS else numbers)
        case Value(_, value):
            return [value] * count
    raise TypeError(f"cannot make {form}")
