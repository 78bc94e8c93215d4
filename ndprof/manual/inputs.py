"""Makes the inputs of a rule's example, from ordinary to awkward."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

#: Positive values; both signs; few distinct ones; some NaN; infinities and the limits of integers;
#: doubles whose squares underflow. With the last two, some axes have length 1, or are longer than
#: the example says.
Values = Literal["plain", "signed", "ties", "nan", "extreme", "tiny", "broadcast", "longer"]
UNLIKE_SHAPES = ("broadcast", "longer")
_SPECIAL = {"nan": [np.nan], "extreme": [np.inf, -np.inf, 0.0, -0.0]}
_TINY = 1e-170
_MAKERS = ("array", "number", "mask", "indices", "invertible", "as_dtype")


@dataclass
class Inputs:
    """The same settings give the same values, so that old and new code can each have their own."""

    seed: int = 0
    #: The lengths `n`, `m` and `k`.
    sizes: tuple[int, int, int] = (5, 4, 3)
    values: Values = "plain"
    #: Takes the place of each array's own.
    dtype: str | None = None
    #: A file gives arrays whose dtype names its byte order, and fields that are not aligned.
    layout: Literal["C", "F", "strided", "reversed", "loaded", "field"] = "C"

    def __post_init__(self) -> None:
        self._random = np.random.default_rng(self.seed)
        self._forced: str | None = None

    def make(self, expressions: Mapping[str, str]) -> list[Any]:
        names: dict[str, Any] = {name: getattr(self, name) for name in _MAKERS}
        names |= {"np": np, **dict(zip("nmk", self.sizes, strict=True))}
        for name, expression in expressions.items():
            names[name] = eval(expression, names)
        return [names[name] for name in expressions]

    def as_dtype(self, dtype: str, make: Callable[[], Any]) -> Any:
        self._forced = dtype
        made = make()
        self._forced = None
        return made

    def array(self, *shape: int, dtype: str = "f8") -> NDArray[Any]:
        chosen = np.dtype(self._forced or self.dtype or dtype)
        shape = self._varied(shape)
        values = self._values(shape, chosen)
        if chosen.kind == "c":
            values.imag = self._values(shape, values.real.dtype)
        return self._laid_out(values) if shape else values

    def number(self, dtype: Any = float) -> Any:
        if self._forced or dtype not in (bool, int, float, complex):
            return self._values((), np.dtype(self._forced or dtype))[()]
        return dtype(self._values((), np.dtype("i1" if dtype is int else dtype)))

    def mask(self, *shape: int) -> NDArray[Any]:
        share = {"ties": 0.0, "extreme": 1.0}.get(self.values, 0.5)
        return np.asarray(self._random.random(self._varied(shape)) < share)

    def indices(self, *shape: int, below: int) -> NDArray[Any]:
        lowest = -below if self.values in ("signed", "extreme") else 0
        drawn = self._random.integers(lowest, below, shape)
        return np.asarray(drawn).astype(self._forced or np.intp)

    def invertible(self, *shape: int) -> NDArray[Any]:
        """Among ties it is singular, so that the error is tested too."""
        size = shape[-1]
        matrix = self._random.uniform(-1, 1, (*shape, size)) + (size + 2) * np.eye(size)
        return np.asarray(matrix * (self.values != "ties"), self._forced or self.dtype)

    def _laid_out(self, values: NDArray[Any]) -> NDArray[Any]:
        match self.layout:
            case "F":
                return values.copy(order="F")
            case "strided":
                return np.repeat(values, 2, axis=-1)[..., ::2]
            case "reversed":
                return np.flip(np.flip(values).copy())
            case "loaded":
                return values.view(values.dtype.newbyteorder("little"))
            case "field":
                records = np.zeros(values.shape, [("flag", "u1"), ("value", values.dtype)])
                records["value"] = values
                return records["value"]
        return values

    def _varied(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.values not in UNLIKE_SHAPES:
            return shape
        others = [1 if self.values == "broadcast" else n + 1 for n in shape]
        return tuple(np.where(self._random.random(len(shape)) < 0.3, others, shape).tolist())

    def _values(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        random = self._random
        if dtype.kind == "b":
            return np.asarray(random.random(shape) < 0.5)
        if self.values == "ties":
            return np.asarray(random.integers(0, 3, shape)).astype(dtype)
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            ranges = {"plain": (1, 9), "extreme": (limits.min, limits.max)}
            low, high = ranges.get(self.values, (max(-9, limits.min), 9))
            return np.asarray(random.integers(low, high, shape, dtype, endpoint=True))
        values = np.asarray(random.uniform(0.5 if self.values == "plain" else -4, 4, shape))
        if special := _SPECIAL.get(self.values):
            values = np.where(random.random(shape) < 0.3, random.choice(special, shape), values)
        is_scaled = self.values == "tiny" and np.finfo(dtype).bits == 64
        return np.asarray(values * _TINY if is_scaled else values).astype(dtype)
