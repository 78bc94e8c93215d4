"""Whether a fix gives the same values, and lays them out in the same way."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ndprof.model.calls import Array
from ndprof.ops.forms import axis_order
from ndprof.ops.layout import moving_axes
from ndprof.replay.trial import Layout


def tolerance(dtypes: Iterable[str]) -> float:
    """Return the relative error that rounding explains: half the digits of the coarsest float."""
    floats = [np.dtype(dtype) for dtype in dtypes if dtype[1] in "fc"]
    return float(max(float(np.finfo(dtype).eps) for dtype in (*floats, np.dtype(float))) ** 0.5)


def relative_error(expected: Any, actual: Any) -> float:
    """Return the largest difference over the largest expected value; infinite if unlike."""
    if isinstance(expected, tuple):
        if not isinstance(actual, tuple) or len(actual) != len(expected):
            return np.inf
        return max(map(relative_error, expected, actual), default=0.0)
    expected, actual = (_unboxed(np.asarray(each)) for each in (expected, actual))
    if expected.shape != actual.shape:
        return np.inf
    if not (expected.dtype.kind in "fc" and actual.dtype.kind in "fc"):
        return 0.0 if np.array_equal(expected, actual) else np.inf
    finite = np.isfinite(expected)
    # A wider dtype may stay finite where the recorded one overflowed, but never the reverse.
    if not np.isfinite(actual[finite]).all():
        return np.inf
    wide = np.result_type(expected, actual, float)
    expected, actual = expected[finite].astype(wide), actual[finite].astype(wide)
    difference = np.abs(expected - actual).max(initial=0)
    return float(difference and difference / np.abs(expected).max())


def layout_of(result: Any) -> Layout | None:
    if not isinstance(result, np.ndarray) or not result.itemsize:
        return None
    form = Array(result.dtype.str, result.itemsize, result.shape, result.strides)
    steps = (abs(form.strides[axis]) // form.itemsize for axis in moving_axes(form))
    return Layout(axis_order(form), next(steps, 1))


def _unboxed(array: Any) -> Any:
    return np.array(array.tolist()) if array.dtype == object else array
