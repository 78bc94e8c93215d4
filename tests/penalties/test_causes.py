"""Each cause holds for a slow way to compute something, and not for a quick one."""

import runpy

import numpy as np
import pytest
from msgspec.structs import replace
from set_times import with_times

from ndprof import OpProfiler, PenaltyCause
from ndprof.penalties.counts import CALL_RULES, ROW_RULES
from ndprof.profile import Profile

OPERANDS = """
import numpy as np
rng = np.random.default_rng(0)
a, b = rng.random((2, 300, 300))
f, swapped, boxed = np.asfortranarray(a), a.astype(a.dtype.newbyteorder()), a.astype(object)
movie, points = rng.random((40, 40, 9)), rng.random((500, 3))
frames, left = np.ascontiguousarray(movie.transpose(2, 0, 1)), a[:, :20].copy()
by_row, links = np.ascontiguousarray(movie.transpose(1, 0, 2)), rng.integers(0, 2, (50, 50))
picks = rng.integers(0, 300, 500)
listed, covariance = picks.tolist(), np.cov(a[:50])
precision = np.linalg.inv(covariance)

def grown():
    stream = np.empty(0)
    for row in a:
        stream = np.append(stream, row)
    return stream
"""
PAIRS = {
    "STRIDED": ("[movie[:, :, t].max() for t in range(9)]", "[each.max() for each in frames]"),
    "NON_CONTIGUOUS": ("a[:, :20] * 2", "left * 2"),
    "MIXED_ORDER": ("f + b", "a + b"),
    "AXIS_STRIDED": ("a.argmax(axis=0)", "f.argmax(axis=0)"),
    "AXIS_NON_CONTIGUOUS": ("movie.max(axis=(0, 2))", "by_row.max(axis=(1, 2))"),
    "SHORT_INNER_LOOP": ("movie.max(axis=-1)", "frames.max(axis=0)"),
    "MISALIGNED": ("swapped @ b[0]", "a @ b[0]"),
    "BLAS_COPY": ("np.dot(a[::-1], b[0])", "np.dot(a, b[0])[::-1]"),
    "BLAS_FALLBACK": ("links @ links", "links.astype(float) @ links.astype(float)"),
    "HIDDEN_CAST": ("a[0][listed]", "a[0][picks]"),
    "HIDDEN_COPY": ("a.flatten() @ b.flatten()", "a.ravel() @ b.ravel()"),
    "OBJECT_DTYPE": ("boxed * 1.2", "a * 1.2"),
    "TEMPORARIES": ("(a * b).sum(axis=1)", "np.einsum('ij,ij->i', a, b)"),
    "GROWING_ARRAY": ("grown()", "np.concatenate(list(a))"),
    "REPEATED_OP": (
        "[np.linalg.inv(covariance) @ x for x in b[:9, :50]]",
        "[precision @ x for x in b[:9, :50]]",
    ),
    "UNUSED_RESULT": ("[a - b, a.sum()][1]", "a.sum()"),
    "SLOW_IDIOM": ("np.trace(a @ b)", "np.einsum('ij,ji->', a, b)"),
    "SCALAR_ACCESS": ("sum(a[0] > 0.5)", "np.count_nonzero(a[0] > 0.5)"),
    "TINY_OPS": ("[np.linalg.norm(p) for p in points]", "np.linalg.norm(points, axis=1)"),
}


def profiled(expression, path):
    path.write_text(f"{OPERANDS}\ndef compute():\n    return {expression}\n")
    compute = runpy.run_path(str(path))["compute"]
    with OpProfiler() as run:
        result = compute()
    return run.profile, np.array(result, float)


@pytest.mark.parametrize("name", PAIRS)
def test_the_slow_way_has_the_cause_and_the_quick_way_has_not(name, tmp_path):
    slow, expected = profiled(PAIRS[name][0], tmp_path / "slow.py")
    quick, actual = profiled(PAIRS[name][1], tmp_path / "quick.py")
    assert slow.penalty_tree(PenaltyCause[name]).events > 0
    assert quick.penalty_tree(PenaltyCause[name]).events == 0
    np.testing.assert_allclose(actual, expected)


def test_every_cause_of_the_host_has_a_pair():
    assert set(PAIRS) == {cause.name for cause in [*CALL_RULES, *ROW_RULES]} | {"SLOW_IDIOM"}


def test_no_count_depends_on_which_row_took_longest(tmp_path):
    expression = "[((a @ b)[:n].max(), (a[:n] * b[:n]).sum(), a[:n] ** 3) for n in (8, 8, 8, 290)]"
    expression = f"[(x, y, z.sum()) for x, y, z in {expression}]"
    data = with_times(profiled(expression, tmp_path / "program.py")[0].data)

    def counts(slowest):
        rows = list(data.rows)
        rows[slowest] = replace(rows[slowest], timing=replace(rows[slowest].timing, total_ns=10**9))
        profile = Profile(replace(data, rows=tuple(rows)))
        return tuple(profile.penalty_tree(cause).events for cause in PenaltyCause)

    assert len({counts(row) for row in range(len(data.rows))}) == 1
