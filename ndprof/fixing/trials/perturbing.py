"""Changes arrays in place, since a run's own values may be a fixed point or have no ties."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ndprof.fixing.trials.snapshot import is_mapped

#: Each element is scaled by up to this share, and shifted by about this share of a typical one.
_SCALED, _SHIFTED = 0.25, 0.1
#: One element in so many takes the value of another.
_TIE_SPACING = 8


def shake(values: Iterable[Any]) -> bool:
    """Give floats other values, with ties among them. Return whether there were any."""

    def change(array: Any, random: np.random.Generator) -> None:
        typical = np.abs(array[np.isfinite(array)]).mean() or 1
        array *= 1 + _SCALED * random.uniform(-1, 1, array.shape)
        array += _SHIFTED * typical * random.standard_normal(array.shape)
        sources, targets = random.integers(array.size, size=(2, array.size // _TIE_SPACING))
        array.flat[targets] = array.flat[sources]

    return _change_each(values, change)


def spoil(values: Iterable[Any]) -> bool:
    """Put a NaN in each array of floats."""

    def change(array: Any, random: np.random.Generator) -> None:
        array.flat[random.integers(array.size)] = np.nan

    return _change_each(values, change)


def nudge(values: Iterable[Any]) -> bool:
    """Move floats by about a rounding error, to show how much a result depends on one."""

    def change(array: Any, random: np.random.Generator) -> None:
        signs = random.choice(np.array([-1, 1], array.real.dtype), array.shape)
        array *= 1 + 2 * np.finfo(array.dtype).eps * signs

    return _change_each(values, change)


def _change_each(values: Iterable[Any], change: Callable[[Any, np.random.Generator], None]) -> bool:
    random = np.random.default_rng(0)
    arrays = list(_float_arrays(values))
    with np.errstate(all="ignore"):
        for array in arrays:
            change(array, random)
    return bool(arrays)


def _float_arrays(values: Iterable[Any]) -> Iterator[Any]:
    """Yield the arrays among some values, their items and their attributes."""
    found = {}
    for value in values:
        items = (
            value if isinstance(value, list | tuple) else getattr(value, "__dict__", {}).values()
        )
        found.update({id(each): each for each in (value, *items) if type(each) is np.ndarray})
    for array in found.values():
        if (
            array.dtype.kind in "fc"
            and array.size
            and array.flags.writeable
            and not is_mapped(array)
        ):
            yield array
