"""Calls into pandas, xarray and numba are named and counted."""

import numba
import numpy as np
import pandas as pd
import xarray as xr

from ndprof import OpProfiler


def test_calls_are_named_and_counted():
    @numba.njit
    def total(values):
        return values.sum()

    a = np.ones(50)
    series, labelled = pd.Series(a), xr.DataArray(a)
    with OpProfiler() as run:
        for i in range(50):
            series.iloc[i] = series.mean() + labelled.sum().item() + total(a)
    found = run.profile.library_calls
    for name in (
        "pandas.Series.iloc.__setitem__",
        "pandas.Series.mean",
        "xarray.DataArray.sum",
        f"{__name__}.total",
    ):
        assert (found[name].calls, found[name].exact) == (50, True)
    assert found[f"{__name__}.total"].forms[0].arguments[0].shape == (50,)


def test_a_cython_method_that_takes_star_arguments_runs(box):
    program = """
        import pandas as pd
        frame = pd.DataFrame({"a": [1, 2]})
        frame["day"] = pd.date_range("2001-01-01", periods=2)
        print(frame.shape, frame["day"].array.reshape(1, -1).shape)
    """
    box.write("main.py", program)
    assert box.run("-q", "--no-replay", "main.py") == (0, "(2, 2) (1, 2)\n", "")
