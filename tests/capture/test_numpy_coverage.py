"""Every public NumPy callable is recorded once, or is listed in the manual with the reason."""

import io
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

from ndprof import OpProfiler

MANUAL = Path(__file__).parents[2] / "docs" / "how-it-works.md"
NAMESPACES = {
    "np": np,
    "np.linalg": np.linalg,
    "np.fft": np.fft,
    "np.random": np.random,
    "ndarray": np.ndarray,
    "Generator": np.random.Generator,
}
SAVED = io.BytesIO()
np.save(SAVED, np.ones(2))


def candidate_arguments():
    """Argument lists of which at least one suits each function. Fresh, as some get overwritten."""
    square, vector, whole = np.eye(3) + 1, np.arange(1.0, 4.0), np.arange(3)
    return [
        *[(square,) * count for count in (1, 2, 3)],
        *[(whole,) * count for count in (1, 2, 3)],
        (3,),
        (3, 3),
        (3, 3, 3),
        (square, 1),
        (vector, 0, 1),
        (square, 0, 1),
        ([square, square],),
        ([1.0, 2.0], float),
        (len, 0, square),
        (np.add, (2, 2)),
        (b"12345678",),
        (io.StringIO("1 2"),),
        (io.StringIO("1 2"), r"\d", [("digit", "i8")]),
        (io.BytesIO(), square),
        (io.BytesIO(SAVED.getvalue()),),
    ]


def unrecorded_names():
    part = MANUAL.read_text(encoding="utf-8").partition("## What is not an op")[2]
    return set(re.findall(r"`([\w.]+)`", part.partition("\n## ")[0]))


def public_functions(prefix):
    namespace = NAMESPACES[prefix]
    for name in dir(namespace):
        member = getattr(namespace, name, None) if not name.startswith("_") else None
        if callable(member) and not isinstance(member, type):
            yield name, member


def counts_of(prefix, function):
    """Call it with each argument list, and return how many ops each call counted as."""
    counts = set()
    for arguments in candidate_arguments():
        if prefix == "Generator":
            arguments = (np.random.default_rng(0), *arguments)
        with OpProfiler() as run:
            try:
                function(*arguments)
            except Exception:
                succeeded = False
            else:
                succeeded = True
        # A call of a hooked function counts even if its arguments are refused.
        if succeeded or run.profile.total_ops:
            counts.add(run.profile.total_ops)
            assert sum(run.profile.class_counts.values()) == run.profile.total_ops
        if 1 in counts:
            break
    return counts


@pytest.mark.parametrize("prefix", NAMESPACES)
def test_each_public_callable_is_one_op_or_is_listed(prefix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    listed, state = unrecorded_names(), np.random.get_state()
    with warnings.catch_warnings(action="ignore"):
        found = {
            name: counts_of(prefix, function)
            for name, function in public_functions(prefix)
            if name not in listed and f"{prefix}.{name}" not in listed
        }
    np.random.set_state(state)
    assert len(found) > 10
    assert {name: counts for name, counts in found.items() if max(counts, default=0) != 1} == {}
