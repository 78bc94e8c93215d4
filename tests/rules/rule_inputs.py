"""Makes the inputs of a rule's example, from ordinary to awkward."""

import numpy as np

DTYPES = ["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]


class Inputs:
    """The same settings give the same values, so that old and new code can each have their own."""

    def __init__(self, seed, sizes, values="plain", dtype=None, layout="C", aliased=False):
        self.random = np.random.default_rng(seed)
        self.sizes = dict(zip("nmk", sizes, strict=True))
        self.values = values
        self.dtype = dtype
        self.layout = layout
        self.forced = None

    def make(self, expressions):
        makers = ("array", "number", "mask", "indices", "invertible", "as_dtype")
        names = {"np": np, **self.sizes, **{name: getattr(self, name) for name in makers}}
        for name, expression in expressions.items():
            names[name] = eval(expression, names)
        return [names[name] for name in expressions]

    def as_dtype(self, dtype, make):
        self.forced = dtype
        made = make()
        self.forced = None
        return made

    def array(self, *shape, dtype="f8"):
        dtype = np.dtype(self.forced or self.dtype or dtype)
        values = self._values(shape, dtype)
        if dtype.kind == "c":
            values.imag = self._values(shape, np.dtype(f"f{dtype.itemsize // 2}"))
        if self.layout == "F":
            return values.copy(order="F")
        if self.layout == "strided" and shape:
            return np.repeat(values, 2, axis=-1)[..., ::2]
        return values

    def number(self, dtype=float):
        if self.forced or dtype not in (bool, int, float, complex):
            return self._values((), np.dtype(self.forced or dtype))[()]
        return dtype(self._values((), np.dtype("i1" if dtype is int else dtype)))

    def mask(self, *shape):
        share = {"ties": 0.0, "extreme": 1.0}.get(self.values, 0.5)
        return np.asarray(self.random.random(shape) < share)

    def indices(self, *shape, below):
        lowest = -below if self.values in ("signed", "extreme") else 0
        drawn = self.random.integers(lowest, below, shape) if below else np.zeros(shape, np.intp)
        return np.asarray(drawn).astype(self.forced or np.intp)

    def invertible(self, *shape):
        size = shape[-1]
        matrix = self.random.uniform(-1, 1, (*shape, size)) + (size + 2) * np.eye(size)
        return (matrix * (self.values != "ties")).astype(self.forced or self.dtype or "f8")

    def _values(self, shape, dtype):
        random = self.random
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
        special = {"nan": [np.nan], "extreme": [np.inf, -np.inf, 0.0, -0.0]}.get(self.values)
        if special:
            values = np.where(random.random(shape) < 0.3, random.choice(special, shape), values)
        return values.astype(dtype)
