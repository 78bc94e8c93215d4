"""Writes the sample of the current file format: python tests/samples/write_sample.py

Run it once for each new format. A released sample is never written again.
"""

import contextlib
import time
from pathlib import Path

import msgspec
import numpy as np
import scipy.ndimage

from ndprof import OpProfiler, section
from ndprof.model import storage
from ndprof.model.data import ProfileData

HERE = Path(__file__).resolve().parent


def work():
    a = np.ones((1024, 1024))
    b = np.ones((1024, 1024), order="F")
    for _ in range(3):
        with section("step"):
            c = a + b
            c *= 2
            with section("reduce"):
                np.linalg.norm(c[::2] @ a[:, :4])
    np.concatenate([c[0], c[1]], axis=0).astype("float32")
    np.trace(a @ c)
    scipy.ndimage.uniform_filter(c, 5)
    time.sleep(0.2)
    return np.apply_along_axis(lambda row: row[0], 1, c[:5])


def without_folders(value):
    """Leave out where this checkout and NumPy are installed."""
    if isinstance(value, str):
        packages = Path(np.__file__).parent.parent
        return value.replace(f"{packages}/", "site-packages/").replace(f"{HERE}/", "")
    if isinstance(value, list | tuple):
        return [without_folders(item) for item in value]
    if isinstance(value, dict):
        return {key: without_folders(item) for key, item in value.items()}
    return value


if __name__ == "__main__":
    with contextlib.chdir(HERE), OpProfiler(events=True) as run:
        work()
    tables = without_folders(msgspec.to_builtins(run.profile.priced) | {"directory": ""})
    storage.save(msgspec.convert(tables, ProfileData), HERE / f"format-{storage.FORMAT}.ndprof")
