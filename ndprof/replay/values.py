"""Synthetic values, from a generator of their own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ndprof.replay.contents import Contents, Pattern

#: Longer operands repeat a block of this prime length, which is far quicker than drawing them.
_BLOCK = 1_048_573
#: The largest integer where the op sets no bound, so that sums and products seldom overflow.
_SMALL_INTEGERS = 11
#: Each repeat of a block of floats is scaled by this, so that a sort finds no ties.
_DRIFT = 1 - 2**-30
_RUN_LENGTH = 512
_SPARSE_DENSITY = 0.001


class Values:
    def __init__(self, contents: Contents, attempt: int, seed: int) -> None:
        self._contents = contents
        self.pattern = contents.patterns[min(attempt, len(contents.patterns) - 1)]
        self._random = np.random.Generator(np.random.SFC64(seed))

    def fill(self, flat: NDArray[Any], period: int) -> None:
        """Fill a vector, which operands of `period` elements are cut from."""
        if flat.dtype.kind == "V":
            for name in flat.dtype.names or ():
                if not flat[name].shape[1:]:
                    self.fill(flat[name], period)
            return
        is_ascending = self.pattern is Pattern.ASCENDING
        block = self.draw(min(flat.size, period if is_ascending else _BLOCK), flat.dtype)
        is_free = not (is_ascending or self._contents.bound or self._contents.density)
        drifts = is_free and flat.dtype == float
        for start in range(0, flat.size, max(block.size, 1)):
            flat[start : start + block.size] = block[: flat.size - start]
            if drifts:
                block *= _DRIFT

    def draw(self, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        if dtype.kind in "US":
            return np.resize(self._numbers(min(count, 10_000), "i", 10**6).astype(dtype), count)
        largest = int(np.iinfo(dtype).max) if dtype.kind in "iu" else 2**62
        return self._numbers(count, dtype.kind, largest).astype(dtype, copy=False)

    def _numbers(self, count: int, kind: str, largest: int) -> NDArray[Any]:
        bound, density = min(self._contents.bound, largest + 1), self._contents.density
        if self.pattern is Pattern.ASCENDING:
            return np.linspace(0, bound or min(count, largest), count, endpoint=False)
        if self.pattern is Pattern.MIDDLE:
            return np.full(count, bound // 2)
        if self.pattern is Pattern.SPARSE:
            density = _SPARSE_DENSITY
        if density is not None or kind == "b":
            run = min(_RUN_LENGTH, count // 16 + 1) if self.pattern is Pattern.CLUSTERED else 1
            draws = self._random.random(count // run + 1) < (0.5 if density is None else density)
            return draws.repeat(run)[:count]
        if bound:
            return self._random.integers(0, bound, count)
        if kind in "iumM":
            return self._random.integers(1, _SMALL_INTEGERS, count)
        lowest = {Pattern.SIGNED: -1, Pattern.NEAR_ONE: 0.9}.get(self.pattern, 0.5)
        if kind == "c":
            return self._random.uniform(lowest, 1, 2 * count).view(complex)
        return self._random.uniform(lowest, 1, count)

    def arrange(self, array: NDArray[Any]) -> None:
        """Give an operand the structure that only its shape defines."""
        if self.pattern is Pattern.INVERTIBLE and array.ndim > 1:
            rows, columns = array.shape[-2:]
            if rows == columns:
                array[...] = array + array.swapaxes(-1, -2).conj()
            diagonal = np.arange(min(rows, columns))
            array[..., diagonal, diagonal] += np.asarray(2 * rows).astype(array.dtype)
        elif self.pattern is Pattern.ASCENDING and array.ndim == 1:
            array[...] = self.draw(array.size, array.dtype)
