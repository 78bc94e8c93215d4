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
