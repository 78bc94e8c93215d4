"""Which calls count as repeats, and which results as unused."""

import ctypes
import textwrap

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage

from ndprof import OpProfiler
from ndprof.model.rows import Relation

CALLS = 300


def profile_of(setup, body, calls=CALLS):
    names = {"np": np, "scipy": scipy, "ctypes": ctypes}
    exec(textwrap.dedent(setup), names)
    loop = f"for i in range({calls}):\n{textwrap.indent(textwrap.dedent(body), '    ')}"
    with OpProfiler() as run:
        exec(loop, names)
    return run.profile.data


def linked(data, relation):
    """Return the count for each op at which such links end."""
    counts = {}
    for link in data.links:
        if link.relation is relation:
            name = data.calls[data.rows[link.target].call].op.name
            counts[name] = counts.get(name, 0) + link.count
    return counts


@pytest.mark.parametrize(
    "write",
    [
        "records[i]['value'] = -1",
        "np.divmod(np.full(1000, -i), 1e9, out=(other, a))",
        "np.modf(other, other, a)",
        "for v in np.nditer(a[i : i + 1], op_flags=['readwrite']): v[...] = -1",
        "memoryview(a)[i] = -1",
        "ctypes.memset(a.ctypes.data + 8 * i, 0, 8)",
        "np.lib.stride_tricks.as_strided(a)[i] = -1",
        "scipy.ndimage.uniform_filter1d(other, 3, output=a)",
        "scipy.linalg.blas.daxpy(other, a)",
        "a.byteswap(inplace=True)",
    ],
)
def test_a_write_with_no_op_on_the_array_ends_a_repeat(write):
    setup = "a, other = np.zeros(1000), np.zeros(1000); records = a.view([('value', 'f8')])"
    assert "max" not in linked(profile_of(setup, f"{write}\na.max()"), Relation.REPEATS)


def test_a_write_through_an_address_taken_earlier_shows_in_the_result():
    data = profile_of("a = np.zeros(1000); view = memoryview(a)", "view[i + 1] = 1\na.sum()")
    assert linked(data, Relation.REPEATS) == {}


@pytest.mark.parametrize(
    ("body", "repeats"),
    [
        ("if i % 50 == 0: b += 1\n0.5 * b[1:-1, 1:-1]", {"multiply": CALLS - CALLS // 50}),
        ("b * (i % 3 - 2)", {"multiply": CALLS - 3}),
        ("b * np.float32(i % 2)", {"multiply": CALLS - 2}),
        ("b.ravel()[: 300 + i].max()", {}),
        ("np.linalg.pinv(small)", {"linalg.pinv": CALLS - 1}),
        ("np.linalg.inv(small.T @ small + 0.1 * np.eye(4))", {"linalg.inv": CALLS - 1}),
        ("np.linalg.inv(small + i * np.eye(4))", {}),
        ("np.cov(small)", {"cov": CALLS - 1}),
        ("small + small", {}),
    ],
)
def test_repeats_are_counted_in_full(body, repeats):
    setup = "b, small = np.ones((30, 30)), np.eye(4) + 1"
    assert linked(profile_of(setup, body), Relation.REPEATS) == repeats


FUNCTIONS = """
    scale, weights, log = 2.0, np.ones(3), []
    def table(n, weights=weights):
        made = np.zeros(n)
        for k in range(n):
            made[k] = scale * weights[0]
        return made
    def looping(n):
        for k in range(n):
            weights[0]
    def listing(n):
        return list(weights), weights + n
    def logging(n):
        log.append(np.ones(n) + 1)
"""


@pytest.mark.parametrize(
    ("body", "reruns"),
    [
        ("table(5)", {"zeros": CALLS - 1}),
        ("table(i % 4 + 1)", {"zeros": CALLS - 4}),
        ("table(i)", {}),
        ("scale = i; table(5)", {}),
        ("weights[0] = i; table(5)", {}),
        ("looping(i + 2)", {}),
        ("listing(i)", {}),
        ("logging(3)", {}),
    ],
)
def test_a_function_that_runs_again_with_the_same_inputs(body, reruns):
    assert linked(profile_of(FUNCTIONS, body), Relation.RERUNS) == reruns


@pytest.mark.parametrize(
    ("body", "unread"),
    [
        ("np.sin(a)", 5),
        ("len(np.sin(a))", 0),
        ("np.sin(a).shape", 0),
        ("result = np.sin(a); result.size", 0),
        ("np.sin(a).ctypes.data", 0),
        ("scipy.ndimage._nd_image.find_objects(np.sign(a), 1)", 0),
    ],
)
def test_a_use_that_is_no_op_is_a_use(body, unread):
    data = profile_of("a = np.ones(1000, int)", body, calls=5)
    assert sum(row.unread for row in data.rows) == unread
