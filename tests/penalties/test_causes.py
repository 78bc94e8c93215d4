"""Each cause's rule, and the fixes that it offers. Nothing here depends on how long an op takes."""

import ast
import functools
import itertools
import re
import textwrap
from pathlib import Path

import numpy as np
import pytest
from set_times import with_times

from ndprof import OpProfiler, PenaltyCause
from ndprof.analysis import causes
from ndprof.analysis.fixes.contests import Contest, Entry
from ndprof.model.calls import Effect
from ndprof.pricing.replay.clock import Clock
from ndprof.pricing.replay.runner import Runner
from ndprof.summaries.analysis import Analysis

PAGE = (Path(__file__).parents[2] / "docs" / "causes.md").read_text(encoding="utf-8")
PRELUDE = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
EXAMPLES = dict(re.findall(r"^### ([A-Z_]+)\n.*?```python\n(.*?)```", PAGE, re.DOTALL | re.M))


def profiled(function):
    with OpProfiler() as run:
        result = function()
    return run.profile, result


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_manuals_examples_have_their_cause_and_lose_it(name):
    scope = {}
    exec(PRELUDE + EXAMPLES[name], scope)
    (slow, expected), (fast, actual) = profiled(scope["slow"]), profiled(scope["fast"])
    assert slow.penalty_tree(PenaltyCause[name]).events > 0
    assert fast.penalty_tree(PenaltyCause[name]).events == 0
    np.testing.assert_allclose(np.array(actual, float), np.array(expected, float))


def test_the_manual_has_every_cause_of_the_host():
    assert set(EXAMPLES) == {cause.name for cause in [*causes.CALL_RULES, *causes.ROW_RULES]}


class SteadyClock(Clock):
    """Every call takes the same time, so that only values decide which fixes survive."""

    def now(self):
        return 0

    def time(self, function, *arguments):
        function(*arguments)
        return 10**7


def claims_of(profile, estimates):
    """Return each fix that gives the same values in replay, or that may be listed without it."""
    found, analysis = [], Analysis(with_times(profile.data))
    for node in map(analysis.penalties.flow.node, analysis.context.ops):
        for cause, fix in causes.fixes(node) if node.call.effect is Effect.COMPUTE else ():
            contest = Contest(fix.script)
            contest.enter(Entry(cause, node, fix._replace(guess=0.5)))
            trial = contest.trial()._replace(call_ns=1000)
            if (estimates and fix.guess) or (
                fix.script.replayable
                and Runner(trial, SteadyClock(), 1e12, 10**8).verdict().outcomes
            ):
                found += contest.estimated_claims()
    return found


OPERANDS = """
import numpy as np
rng = np.random.default_rng(0)
a, b = rng.random((64, 64)), rng.random((64, 64))
v, w, long = rng.random(64), rng.random(64), rng.random(60_000)
big, wide = rng.random((750, 750)), rng.random((750, 750))
f, points, cube = np.asfortranarray(a), rng.random((500, 3)), rng.random((12, 12, 12))
ints, index = rng.integers(0, 9, (64, 64)), rng.integers(0, 64, 200)
labels = rng.integers(0, 10, 60_000)
mask, single, z = a > 0.5, a.astype("f4"), a + 1j
records, pairs = np.ones(200, "f4,i4"), ints.reshape(-1, 2)
masked, matrix = np.ma.masked_greater(a, 0.8), a.view(np.matrix)
pixels, counts = (a * 256).astype("u1"), (a * 9000).astype("i4")
"""
EXPONENTS = (3, 4, 5, 6, 7, 8, 13, 32, -1, -2, -6, 0.25, 1.5, -2.5, 4.5, 1 / 3)
FIXES = [
    ("a + f", 'MIXED_ORDER: .* Make `f` with `order="C"` from the start'),
    ("big + wide.T * 2", 'MIXED_ORDER: .* Make `big` with `order="F"`'),
    ("a + b.T", 'MIXED_ORDER: .* Make `b` with `order="F"`'),
    ("big + big.T", "MIXED_ORDER: .* in blocks"),
    ("np.ascontiguousarray(big.T)", "MIXED_ORDER: .* in blocks"),
    ("np.exp(long[::2])", "STRIDED: .* Keep `long\\[::2\\]` contiguous"),
    ("a[:, 3] = v", "STRIDED: .* Make `a` with .order=.F"),
    ("f[index]", "AXIS_STRIDED: .* Make `f` with .order=.C"),
    ("np.sort(cube, axis=1)", "AXIS_STRIDED: .* order \\(0, 2, 1\\)"),
    ("big.argmax(axis=0)", "AXIS_STRIDED: .*big == big.max"),
    ("big.cumsum(axis=0)", "AXIS_STRIDED: .* combine whole rows"),
    ("points.max(axis=1, keepdims=True)", "SHORT_INNER_LOOP: .*reduce\\(np.maximum, points.T\\)"),
    ("points.mean(axis=0)", 'SHORT_INNER_LOOP: .*einsum\\("ij->j", points\\) / points.shape'),
    ("points.min(axis=0)", "SHORT_INNER_LOOP: .*for column in points.T"),
    ("np.ptp(points, axis=1)", "SHORT_INNER_LOOP: .*np.minimum, planes"),
    ("points.argmin(axis=1)", "SHORT_INNER_LOOP: .*later &= p != best"),
    ("points -= v[:3]", "SHORT_INNER_LOOP: .*for k in range"),
    ("np.linalg.norm(points, axis=1)", "SHORT_INNER_LOOP: .*np.sqrt\\(np.einsum"),
    ("x = a.astype('>f8'); x * 2", "MISALIGNED: `x` is byte-swapped"),
    ("x = np.zeros(99, 'i8,i4')['f0']; x.sum()", "MISALIGNED: `x` is misaligned"),
    ("np.dot(a[::-1], v)", "BLAS_COPY: .* Keep `a\\[::-1\\]` contiguous"),
    ("np.dot(a[:, :32], b[:32])", "BLAS_COPY: .*`a\\[:, :32\\] @ b\\[:32\\]`"),
    ("ints @ ints", "BLAS_FALLBACK: .*ints.astype\\(np.float64\\)"),
    ("np.dot(ints, ints.T)", "BLAS_FALLBACK: .*ints.T.astype"),
    ("np.eye(750)[index]", "SLOW_IDIOM: .*put_along_axis"),
    ("np.dot(cube[..., :3], [0.2, 0.7, 0.1])", "BLAS_FALLBACK: .*tensordot"),
    ("np.sort(points[:, :2].copy())", "SHORT_INNER_LOOP: .*np.minimum\\(p\\[i\\], p"),
    ("np.average(a, 0, v)", "TEMPORARIES: .*tensordot\\(a, v, \\(0, 0\\)\\) / v.sum"),
    ("np.average(a, weights=b)", "TEMPORARIES: .*vdot"),
    ("a[a > 0.7] = 0.7", "SLOW_IDIOM: .*`np.minimum\\(a, 0.7, out=a\\)`"),
    ("a[np.where(mask)]", "SLOW_IDIOM: .*`a\\[mask\\]`"),
    ("a[mask.nonzero()] = 2", "SLOW_IDIOM: .*`a\\[mask\\] = 2`"),
    ("np.nan_to_num(a)", "SLOW_IDIOM: .*np.isnan"),
    ("np.kron(a[:8, :4], b[:5, :16]) @ v", "SLOW_IDIOM: The Kronecker"),
    ("for row in b: a += np.outer(row, v)", "SLOW_IDIOM: A sum of outer products"),
    ("np.intersect1d(labels, index)", "SLOW_IDIOM: .*assume_unique"),
    ("np.union1d(labels, index)", "SLOW_IDIOM: .*plain sort"),
    ("np.isin(labels, index << 40)", "SLOW_IDIOM: .*searchsorted"),
    ("f[f > 0.5]", "MIXED_ORDER: .* Make `f` and `.` with .order=.C"),
    ("f.argmax()", "HIDDEN_COPY: `argmax` first copies"),
    ("f.tobytes()", "HIDDEN_COPY: `tobytes` first copies"),
    ("x = np.broadcast_to(v, (9, 64)); [x.ravel() for _ in 'ab']", "HIDDEN_COPY: `x` repeats"),
    ("points[:] = (0.1, 0.2, 0.3)", "SHORT_INNER_LOOP: .*out\\[..., k\\] = v"),
    ("points[:, ::-1].copy()", "SHORT_INNER_LOOP: .*for k in range"),
    ("points.cumsum(axis=1)", "SHORT_INNER_LOOP: .*np.add\\(out\\[k - 1"),
    ("a.sum(where=mask)", "SLOW_IDIOM: .*`\\(a \\* mask\\).sum\\(\\)`"),
    ("np.add(a, 1, out=b, where=mask)", "SLOW_IDIOM: .*putmask\\(b, mask, np.add\\(a, 1\\)"),
    ("np.sort(np.zeros(99, 'i8,f8'))", "SLOW_IDIOM: Records are compared"),
    ("mask @ mask", "BLAS_FALLBACK: .*astype\\(bool\\)"),
    ("np.dot(cube, cube)", "BLAS_FALLBACK: .*tensordot\\(cube, cube, axes=\\(-1, -2\\)\\)"),
    ("np.einsum('ij,jk', a, b)", "BLAS_FALLBACK: .*optimize=True"),
    ("z.real @ v", "BLAS_FALLBACK: .* Keep `z.real` contiguous"),
    ("s = np.float64(2); np.exp(single * s)", "HIDDEN_CAST: .*`float\\(s\\)`"),
    ("single @ v", "HIDDEN_CAST: `v` promotes float32"),
    ("a @ z", "HIDDEN_CAST: .*z.real"),
    ("x = a.astype('f2'); x * x", "HIDDEN_CAST: float16"),
    ("np.add.at(v, index, 1)", "HIDDEN_CAST: .*np.asarray\\(1, v.dtype\\)"),
    ("keep = index.tolist(); v[keep]", "HIDDEN_CAST: `keep` is a list"),
    ("mask.mean()", "HIDDEN_CAST: .*`np.count_nonzero\\(mask\\) / mask.size`"),
    ("np.arange(99, dtype='i4').searchsorted(7)", "HIDDEN_CAST: The keys"),
    ("a.astype(float).max()", "HIDDEN_COPY: .*copy=False"),
    ("np.array(a).max()", "HIDDEN_COPY: .*`np.asarray\\(a\\)`"),
    ("f.ravel().sum()", 'HIDDEN_COPY: .*order="K"'),
    ("f.reshape(32, 128)", "HIDDEN_COPY: .* Make `f` with .order=.C"),
    ("f.take(index, axis=0)", "HIDDEN_COPY: .*`f\\[index\\]`"),
    ("np.max([a, b], axis=0)", "HIDDEN_COPY: .*`np.maximum\\(a, b\\)`"),
    ("np.mean(list(cube) * 2, axis=0)", "HIDDEN_COPY: .*out=t"),
    ("np.nanmean(a)", "HIDDEN_COPY: .*np.mean\\(a\\)"),
    ("np.tensordot(cube, cube, ([1, 0], [1, 0]))", "HIDDEN_COPY: .*axes=\\(\\(0, 1\\), \\(0, 1"),
    ("long[1:] += long[:-1]", "HIDDEN_COPY: The output overlaps"),
    ("x = a.astype(object); x * 2.5", "OBJECT_DTYPE: .* make `x` with a numeric dtype"),
    ("t = long * 2; t = t + long", "TEMPORARIES: .*`np.add\\(t, long, out=t\\)`"),
    ("for _ in range(3): np.exp(long)", "TEMPORARIES: .* before the loop"),
    ("np.exp(big - wide).sum(axis=1)", "TEMPORARIES: .*np.exp\\(big\\[s\\] - wide\\[s\\]\\)"),
    ("np.sqrt(np.exp(big * 2))", "TEMPORARIES: .*assign to `out\\[s\\]`"),
    ("np.mean(a * v, axis=1)", "TEMPORARIES: .*`a @ v / \\(a.shape\\[1\\]\\)`"),
    ("(a**2).sum()", "TEMPORARIES: .*`np.vdot\\(a, a\\)`"),
    ("b[mask] = a[mask] * 2 + b[mask]", "TEMPORARIES: .*np.putmask\\(b, mask, \\(a \\* 2\\) \\+ b"),
    ("a - np.tile(v, (64, 1))", "TEMPORARIES: .*`a - v`"),
    ("np.roll(a, 1, 0) + np.roll(a, -1, 1)", "TEMPORARIES: .*np.pad"),
    ("np.diag(a @ b)", 'SLOW_IDIOM: .*einsum\\("ij,ji->i", a, b\\)'),
    ("(a @ b).sum(axis=0)", "SLOW_IDIOM: .*`a.sum\\(axis=0\\) @ b`"),
    ("(a @ b)[:3]", "SLOW_IDIOM: .*`a\\[:3\\] @ b`"),
    ("a @ b @ f @ v", "SLOW_IDIOM: .*`a @ \\(b @ \\(f @ v\\)\\)`"),
    ("np.diag(v) @ a", "SLOW_IDIOM: .*`v\\[:, None\\] \\* a`"),
    ("b @ np.linalg.inv(a)", "SLOW_IDIOM: .*`np.linalg.solve\\(a.T, b.T\\).T`"),
    ("np.linalg.pinv(points) @ long[:500]", "SLOW_IDIOM: .*lstsq"),
    ("np.outer(v, w) @ v", "SLOW_IDIOM: .*outer\\(v, w @ v\\)"),
    ("cube @ a[:12, :12].copy()", "SLOW_IDIOM: .*tensordot"),
    ("np.linalg.svd(points)", "SLOW_IDIOM: .*full_matrices=False"),
    ("np.convolve(long, long[:300], 'same')", "SLOW_IDIOM: .*irfft"),
    ("np.correlate(long, long[:300])", "SLOW_IDIOM: .*irfft"),
    ("((points[:99, None] - points) ** 2).sum(-1)", "SLOW_IDIOM: .*cdist"),
    *((f"np.power(a, {n!r})", "SLOW_IDIOM: .* `pow`") for n in EXPONENTS),
    ("10.0 ** a", "SLOW_IDIOM: .*np.exp"),
    ("np.abs(z) ** 2", "SLOW_IDIOM: .*z.real"),
    ("np.hypot(a, b)", "SLOW_IDIOM: .*np.sqrt"),
    ("ints % 7", "SLOW_IDIOM: .*`ints - ints // 7 \\* 7`"),
    ("np.where(a < b, b, a)", "SLOW_IDIOM: .*`np.maximum\\(a, b\\)`"),
    ("np.polyval(v[:4], big)", "SLOW_IDIOM: .*y \\*= big"),
    ("x, y = np.meshgrid(v, w); np.sin(x)", "SLOW_IDIOM: .*sparse=True"),
    ("np.lib.stride_tricks.sliding_window_view(long, 50).mean(1)", "SLOW_IDIOM: .*cumsum"),
    ("a[:, index]", "SLOW_IDIOM: .*`a.take\\(index, axis=1\\)`"),
    ("a[index, index]", "SLOW_IDIOM: .*a.take"),
    ("a[index][:, index[:5]]", "SLOW_IDIOM: .*np.ix_"),
    ("a[mask].mean()", "SLOW_IDIOM: .*\\(a \\* mask\\).sum"),
    ("a[mask] = 0", "SLOW_IDIOM: .*putmask"),
    ("long[np.arange(500)]", "SLOW_IDIOM: .* slice"),
    ("np.add.at(ints, (index, index), 1)", "SLOW_IDIOM: .*ints.reshape\\(-1\\)"),
    ("np.add.at(points, index, points[:200].copy())", "SLOW_IDIOM: .*for k in"),
    ("np.zeros(99, 'f4,f4').copy()", "SLOW_IDIOM: .*view\\(.V8.\\)"),
    ("np.stack(list(points))", "SLOW_IDIOM: .*np.array"),
    ("np.argwhere(ints)", "SLOW_IDIOM: .*np.divmod"),
    ("for row in mask: len(np.where(row)[0])", "SLOW_IDIOM: .*count_nonzero\\(row\\)"),
    ("np.argsort(long)[::-1][:5]", "SLOW_IDIOM: .* 5 of 60,000 .*argpartition"),
    ("np.sort(long, kind='stable')", "SLOW_IDIOM: .*`np.sort\\(long\\)`"),
    ("np.unique(labels, return_counts=True)", "SLOW_IDIOM: .*bincount"),
    ("np.unique(ints[:, :2].copy(), axis=0)", "SLOW_IDIOM: .*ravel_multi_index"),
    ("np.sort(long).searchsorted(long)", "SLOW_IDIOM: .*argsort"),
    ("np.histogram(long, np.linspace(0, 1, 11))", "SLOW_IDIOM: .*range="),
    ("for q in (1, 5, 9): np.percentile(long, q)", "SLOW_IDIOM: .* all of them"),
    ("for k in range(10): long[labels == k].mean()", "SLOW_IDIOM: .*bincount"),
    ("np.vdot(f, f)", "BLAS_COPY: `vdot` copies"),
    ("np.linalg.matrix_power(ints % 2, 3)", "BLAS_FALLBACK: .* as float64 from the start"),
    ("np.partition(big, 375, axis=0)", "AXIS_STRIDED: .* Make `big` with .order=.F"),
    ("np.partition(big, -1, axis=0)", "AXIS_STRIDED: .* Make `big` with .order=.F"),
    ("big.T.reshape(75, 7500)", "HIDDEN_COPY: .* Make `big` with .order=.F"),
    ("np.ascontiguousarray(np.ones((300, 512)).T)", "MIXED_ORDER: .* 64 bytes of padding"),
    ("np.dstack([a, b, a])", "SHORT_INNER_LOOP: .*np.moveaxis\\(np.stack"),
    ("mask.astype(int).sum()", "TEMPORARIES: .*`np.count_nonzero\\(mask\\)`"),
    ("single.astype(float).mean(0)", "TEMPORARIES: .*`single.mean\\(0, dtype=np.float64\\)`"),
    ("ints.astype(float) / 3", "TEMPORARIES: .*`np.divide\\(ints, 3, dtype=np.float64\\)`"),
    ("(a[:, :, None] * b).sum(1)", "TEMPORARIES: .*optimize=True"),
    ("np.abs(big - wide).max()", "TEMPORARIES: .* take `np.max` over"),
    ("np.sum(np.abs(z) ** 2)", "SLOW_IDIOM: .*`np.vdot\\(z, z\\).real`"),
    ("np.add.at(a, (index, index), long[:200])", "SLOW_IDIOM: .*a \\+= np.bincount"),
    ("np.add.at(ints, (index, index), 2)", "SLOW_IDIOM: .*ints \\+= np.bincount"),
    ("np.argsort(a)[:, 0]", "SLOW_IDIOM: .*`argmin` or `argmax`"),
    ("np.argsort(long, kind='stable')", "SLOW_IDIOM: .*`np.argsort\\(long\\)`"),
    ("np.digitize(long, np.linspace(0, 1, 9))", "SLOW_IDIOM: The edges are evenly spaced"),
    ("np.arange(9.0).searchsorted(long)", "SLOW_IDIOM: .*np.ceil"),
    ("np.histogram2d(long, long[::-1], (7, 9))", "SLOW_IDIOM: .*bincount"),
    ("np.where(long > 0.5)[0][0]", "SLOW_IDIOM: .*argmax"),
    ("a + 0.1 * np.eye(64)", "SLOW_IDIOM: .*out.flat.* \\+= 0.1"),
    ("for row in b: a = np.roll(a, -1, 0); a[-1] = row", "SLOW_IDIOM: .* wraps around"),
    ("np.linalg.svd(a)[1].max()", "SLOW_IDIOM: .*compute_uv=False"),
    ("np.linalg.eigh(a)[0].max()", "SLOW_IDIOM: .*eigvalsh"),
    ("np.linalg.eig(a.T @ a)", "SLOW_IDIOM: .*np.linalg.eigh"),
    ("for row in b: np.linalg.solve(a, row)", "SLOW_IDIOM: Each call factorises `a` again"),
    ("for row in b: np.linalg.lstsq(a, row, rcond=None)", "SLOW_IDIOM: Each call factorises"),
    ("np.abs(np.fft.fft(a))[:, :32]", "SLOW_IDIOM: .*`np.fft.rfft\\(a\\)`"),
    ("a **= 3", "SLOW_IDIOM: .*`a\\[...\\] = a \\* a \\* a`"),
    ("np.float_power(ints, 3)", "SLOW_IDIOM: .*ints.astype\\(np.float64\\)"),
    ("np.hypot(a, b, out=b)", "SLOW_IDIOM: .*`b\\[...\\] = np.sqrt"),
    ("np.dot(cube, a[:12, :12], out=np.empty_like(cube))", "BLAS_FALLBACK: .*\\] = cube @"),
    ("np.einsum('ij,jk', ints, ints)", "BLAS_FALLBACK: .*float64\\), optimize=True"),
    ("np.einsum('ij,ij->', a, f)", 'MIXED_ORDER: .* Make `f` with `order="C"`'),
    ("np.einsum('ij,ji->', a, b)", 'MIXED_ORDER: .* Make `b` with `order="F"`'),
    ("np.take(a, index, axis=-1)", "AXIS_STRIDED: .*order=.F.* Then write `a\\[:, index\\]`"),
    ("np.maximum.accumulate(big)", "AXIS_STRIDED: .*np.maximum\\(out\\[k - 1"),
    ("np.add.reduce(a * b)", 'TEMPORARIES: .*"ij,ij->j"'),
    ("np.sum(a * b, 1, dtype=float, keepdims=False)", 'TEMPORARIES: .*"ij,ij->i"'),
    ("np.maximum.reduce([a, b])", "HIDDEN_COPY: .*`np.maximum\\(a, b\\)`"),
    ("np.minimum.reduce(points, 1)", "SHORT_INNER_LOOP: .*reduce\\(np.minimum"),
    ("pairs.astype('u1').prod(-1)", "SHORT_INNER_LOOP: .*partial\\(np.multiply, dtype=np.uint"),
    ("pairs.argmax(1)", "SHORT_INNER_LOOP: .*q > p"),
    ("labels.reshape(6, -1).argmax(0)", "SHORT_INNER_LOOP: .*later &= p != best"),
    ("np.median(points, axis=1)", "SHORT_INNER_LOOP: .*np.mean\\(p\\[1:2\\]"),
    ("np.median(long.reshape(4, -1), axis=0)", "SHORT_INNER_LOOP: .*np.mean\\(p\\[1:3\\]"),
    ("np.trace(cube @ cube, 0, -2, -1)", 'SLOW_IDIOM: .*"...ij,...ji->..."'),
    ("np.inner(a, b).diagonal(0)", 'SLOW_IDIOM: .*"ij,ji->i", a, b.T'),
    ("np.tensordot(a, b, 1).mean()", "SLOW_IDIOM: .*`a.mean\\(axis=0\\) @ b.mean\\(axis=1\\)`"),
    ("points[..., index, :]", "SLOW_IDIOM: .*`points.take\\(index, axis=0\\)`"),
    ("cube[cube[..., 0] > 0.5]", "SLOW_IDIOM: .*cube.reshape.*compress"),
    ("np.add.at(cube, index % 12, 1.0)", "SLOW_IDIOM: .*np.arange\\(cube.size\\)"),
    ("np.maximum.at(a, (index, 3), long[:200])", "SLOW_IDIOM: .*np.broadcast_to"),
    ("records[index]", 'SLOW_IDIOM: .*`records.view\\("V8"\\)\\[index\\].view'),
    ("records[:100] = records[100:]", "SLOW_IDIOM: Records are copied"),
    ("np.concatenate([records, records], axis=0)", "SLOW_IDIOM: Records are copied"),
    ("np.unique(pairs, True, True, True, axis=0)", "SLOW_IDIOM: .*ravel_multi_index"),
    ("np.unique(pairs.T / 2, True, True, True, axis=1)", "SLOW_IDIOM: .*lexsort"),
    ("np.unique(labels, return_inverse=True)", "SLOW_IDIOM: .*bincount"),
    ("keep = index.tolist(); a[keep, keep]", "HIDDEN_CAST: .*`keep` is a list"),
    ("x = a.astype('f2'); x.clip(0.2, 0.8)", "HIDDEN_CAST: float16"),
    ("(ints.astype('u1') / 9).astype('f4')", "HIDDEN_CAST: .*dtype=np.float32"),
    ("t = long * 2; t = np.clip(t, 0.2, 0.8)", "TEMPORARIES: .*out=t"),
    ("cube.T @ cube[..., :1].copy()", "BLAS_FALLBACK: .* Make `cube` with .order=.F"),
    ("np.einsum('ni,nj->nij', a, b).sum(0)", 'SLOW_IDIOM: .*"ni,nj->ij"'),
    ("(a @ b)[index, index[::-1]]", "SLOW_IDIOM: .*einsum.*a\\[index\\], b.T\\["),
    ("mask.sum(axis=0)", "HIDDEN_CAST: .*mask.sum\\(axis=0, dtype=np.uint16\\)"),
    ("labels.astype('i1').mean()", "HIDDEN_CAST: .*dtype=np.int32\\) / a.size"),
    ("t = long * 2; t += 1; t = np.exp(t)", "TEMPORARIES: .*`np.exp\\(t, out=t\\)`"),
    ("b[a > 0.5] = a[a > 0.5] * 2", "TEMPORARIES: The mask gathers"),
    ("counts @ counts", "BLAS_FALLBACK: .* while the sums fit in int32"),
    ("x = a.astype('g'); x @ x", "BLAS_FALLBACK: .* gives up the extra precision"),
    ("single * ints", "HIDDEN_CAST: `ints` promotes .* about 7 digits"),
    ("for row in mask: a += np.outer(row, row)", "SLOW_IDIOM: A sum .* as float64"),
    ("np.add.at(single[0], index, long[:200])", "HIDDEN_CAST: .*np.asarray"),
    ("np.power(a, 1 / 3)", "SLOW_IDIOM: .*cbrt.* negative number then has a real root"),
    ("np.power(2.5, b)", "SLOW_IDIOM: .*np.exp.* positive base"),
    ("np.convolve(long, long[:300])", "SLOW_IDIOM: .*irfft.* spreads to every"),
    ("np.sort(long)[0]", "SLOW_IDIOM: .*`min` or `max`.* NaN"),
    ("np.lib.stride_tricks.sliding_window_view(long, 50).sum(1)", "SLOW_IDIOM: .* every later sum"),
    ("np.lib.stride_tricks.sliding_window_view(single[0], 9).sum(1)", "SLOW_IDIOM: .*dtype=float"),
    ("np.abs(big - wide).min()", "TEMPORARIES: .* take `np.min` over"),
    ("v[np.arange(63, -1, -1)]", "SLOW_IDIOM: .* neither bound is negative"),
    ("x, y = np.meshgrid(v, w); np.exp(y)", "SLOW_IDIOM: .* needs the full shape"),
    ("np.histogram(long, np.arange(0, 1.05, 0.1))", "SLOW_IDIOM: .* within rounding of an edge"),
    ("np.linalg.eigvals(a.T @ a)", "SLOW_IDIOM: .*`. (Here .*)?The values then come"),
    ("x = a.astype(float); y = b * 2; y += 1; x @ y", "HIDDEN_COPY: .*copy=False"),
    ("np.argsort(pixels)", 'SLOW_IDIOM: .*`np.argsort\\(pixels, kind="stable"\\)`'),
]
UNSAFE = [
    ("np.ones(70_000, 'u2').sum()", "uint32"),
    ("(ints / 9).astype('f4')", "dtype=np.float32"),
    ("np.trace(a @ b, 1)", "diagonal"),
    ("np.trace(cube @ cube)", "diagonal"),
    ("np.einsum('ij,ji->', a, f)", "MIXED_ORDER"),
    ("np.einsum('ij,ji->', a, a)", "MIXED_ORDER"),
    ("a.take(index, axis=0)", "AXIS_STRIDED"),
    ("x = np.ones(99, 'f4,f4,f4')[['f0', 'f2']]; x[:40] = x[40:80]", "Records"),
    ("x = a.astype(float); x += 1", "copy=False"),
    ("x = a.flatten(); x[:5][:] = 0", "ravel"),
    ("old = a.copy(); a *= 2; (old - a).max()", "Nothing changes this copy"),
    ("p = a @ b; np.trace(p); p.max()", "einsum"),
    ("t = long * 2; u = t + long; t.max()", "out=t"),
    ("np.where(a < b, a, f)", "np.minimum"),
    ("a @ (b @ v)", "multiplications"),
    ("np.sort(long)[::100]", "partition"),
    ("(mask * mask).sum()", "vdot"),
    ("f.ravel() @ a.ravel()", 'order="K"'),
    ("big[1:-1, 1:-1] - big[1:-1, 2:]", "contiguous"),
    ("for _ in range(3): big[1:, 1:] - big[1:, :-1]", "contiguous"),
    ("for _ in range(9): np.percentile(long, 50)", "all of them"),
    ("for _ in range(9): np.linalg.solve(a, v)", "factorises"),
    ("np.linalg.eigh(a)[1].max()", "eigvalsh"),
    ("np.linalg.eig(a)", "eigh"),
    ("np.fft.fft(a)[:, 1:]", "rfft"),
    ("a[a > 0.7] = 0.2", "np.minimum"),
    ("a[b > 0.7] = 0.7", "np.minimum"),
    ("for row in b: a += np.outer(row, a @ v)", "sum of outer"),
    ("a[mask.nonzero()]", "contiguous"),
    ("np.argsort(a)[0]", "partition"),
    ("a.astype(int).sum()", "dtype="),
    ("np.digitize(long, np.sort(v))", "evenly"),
    ("np.average(masked, weights=b)", "vdot"),
    ("np.ma.masked_greater(points, 0.8).max(axis=1)", "functools"),
    ("np.diag(v) @ matrix", "only scales"),
    ("np.multiply(matrix, matrix).sum(axis=1)", "einsum"),
    ("np.exp(big.T)", "out=big.T"),
    ("np.exp(big.reshape(-1))", "not used afterwards"),
    ("t = big.T; t += 1; t = np.exp(t)", "not used afterwards"),
    ("data = long.tobytes(); np.exp(np.frombuffer(data))", "not used afterwards"),
    ("x = np.exp(big.T) * 2; np.sqrt(x.T)", "sqrt(x.T, out"),
    ("other = mask[::-1].copy(); b[mask] = a[other]", "The mask gathers"),
    ("b[a > 0.5] = a[a[::-1] > 0.5]", "The mask gathers"),
    ("points[:, 1:] = points[:, :2]", "for k in range"),
    ("points /= points[:, 1:2]", "for k in range"),
    ("a[:, :16].copy()[index][:16, 3]", "drops most"),
    ("(a @ b)[a > 0.9]", "is dropped"),
    ("(a @ b)[:, pairs[:4]]", "is dropped"),
    ("(a @ b)[None, :3]", "is dropped"),
    ("a[index][:, pairs[:4]]", "drops most"),
    ("f.take((1, 2), axis=0)", "`f[("),
    ("row = mask[0]; f.take(row, axis=0)", "`f[row]`"),
    ("np.bincount(ints.T.ravel(), weights=a.ravel())", 'order="K"'),
    ("np.unique(ints.T.ravel(), return_index=True)", 'order="K"'),
    ("np.median(f.flatten(), overwrite_input=True)", 'order="K"'),
    ("x = f.flatten(); x.sort()", 'order="K"'),
    ("np.array(a, ndmin=3).max(2)", "asarray"),
    ("np.histogram(v, weights=w)", "Given edges"),
    ("(mask @ mask).sum()", "summing a factor"),
    ("np.trace(mask @ mask)", "its diagonal"),
    ("np.trace(counts @ counts)", "its diagonal"),
    ("a @ counts @ counts[0]", "multiplications"),
    ("np.outer(v, pixels[0]) @ pixels[1]", "outer product is made"),
    ("np.einsum('ij,jk->ik', counts, counts).sum(0)", "only to be summed"),
    ("np.einsum('ij,jk,kl->il', counts, counts, a)", "optimize=True"),
    ("t = labels + 1_700_000_000; np.mean(t * t)", "to be summed"),
    ("np.hypot(pixels, pixels.T)", "np.sqrt"),
    ("np.add.at(ints[0], index, long[:200] - 0.5)", "np.asarray"),
    ("np.maximum.at(pixels[0], index, index * 100)", "np.asarray"),
    ("ints[ints < 2.5] = 2.5", "np.maximum"),
    ("np.arange(99, dtype='i4').searchsorted(2.5)", "The keys"),
    ("points.astype('f2').mean(axis=1)", "/ a.shape"),
    ("np.mean([v.astype('f2')] * 50, axis=0)", "first copied"),
    ("x = (long * 250 - 125).astype('i1'); np.histogram2d(x, x[::-1], 5)", "bincount"),
    ("(-1.0) ** ints", "np.exp"),
    ("np.linalg.eigvals(a[:, 1:] @ a[:, :-1].T)", "eigvalsh"),
    ("np.where(ints < counts, ints, counts)", "NaN"),
    ("pairs.argmax(1)", "NaN"),
    ("np.diff(points, axis=0)", "for column in"),
    ("np.nancumsum(points, axis=0)", "for column in"),
    ("points.sum(axis=1, dtype='f4')", "einsum"),
    ("pairs.astype('m8[s]').sum(axis=1)", "Write"),
    ("(v[:, None] * w).sum(1)", "@ w"),
    ("np.tile(v, (64, 1)) * 2", "broadcasting"),
    ("np.diag(a @ b[:, :16])", "its diagonal"),
    ("np.outer(v[:, None], w) @ w", "outer product is made"),
    ("x = np.c_[long, long]\nfor k in range(10): x[labels == k].sum()", "bincount"),
    ("((points[:99, None] - points) * v[:3]).sum(-1)", "cdist"),
    ("np.sum([[a, b], [b, a]], axis=0)", "first copied"),
    ("z ** (1 / 3)", "cbrt"),
    ("s, t = a.astype('U4'), b.astype('U4'); np.where(s < t, s, t)", "np.minimum"),
    ("np.unique(pairs[:0], axis=0)", "Write"),
    ("np.fft.fftshift(big.T)", "in blocks"),
    ("np.roll(big.T, 1)", "in blocks"),
    ("(pixels @ pixels).sum()", "summing a factor"),
    ("(a @ b)[(0, 1), (1, 0)]", "is dropped"),
    ("b @ np.linalg.pinv(a.tolist())", "lstsq"),
    ("np.fft.fft(v[:, None])[:2]", "rfft"),
    ("np.unique(pairs, axis=1)", "ravel_multi_index"),
    ("np.digitize(long, np.linspace(0, 1, 1))", "evenly"),
    ("np.linalg.norm(a[:, None] - v[:, None], axis=-1)", "cdist"),
    ("old = np.array(a); a *= 2; (old - a).max()", "asarray"),
    ("old = a.astype(float); a[1:] = b[1:]; (old - a).max()", "copy=False"),
    ("x = a + b; old = x.flatten(); x[:5] += 1; old.max()", "ravel"),
    ("e = np.linspace(0, 1, 9); e[0] = -np.inf; np.digitize(long, e)", "evenly"),
    ("e = np.linspace(0, 1, 9); e[3] = 0.3; np.histogram(long, e)", "Given edges"),
    ("np.dot(b=b, a=a).diagonal().sum()", "einsum"),
    ("kept = []\nfor _ in range(5): a += 1; kept += [a.flatten()]\nnp.mean(kept)", "ravel"),
    ("old = long\nfor _ in range(5): new = np.sqrt(long); new @ old; old = new", "once, before"),
    ("import copy; copy.deepcopy(long).sum()", "only read"),
    ("i = np.arange(50_000); i[7] = 0; long[i]", "arange"),
    ("x, y = np.meshgrid(v, w); x[3, 3] = 0; np.sin(x)", "sparse"),
    ("s = a + a.T; s[0, 1] = s[0, 2] = 500; np.linalg.eigvals(s)", "eigvalsh"),
    ("s = a + a.T; s[0, 1] = s[0, 2] = 500; np.linalg.eigvals(s / 2)", "eigvalsh"),
]
if np.__version__ >= "2":  # where a scalar promotes, and a vector is solved for with a stack
    UNSAFE += [
        ("np.polyval(v[:4], big.astype('f4'))", "zeros_like"),
        (
            "stack = rng.random((4, 64, 64))\nfor row in b: np.linalg.solve(stack, row)",
            "factorises",
        ),
    ]


def advice_for(statement, tmp_path, setup="", estimates=False):
    """The statement runs from a file, so that its source is known."""
    path = tmp_path / "program.py"
    block = f"with OpProfiler() as run:\n{textwrap.indent(statement, '    ')}\n"
    path.write_text(f"{OPERANDS}{setup}\n{block}")
    scope = {"OpProfiler": OpProfiler}
    exec(compile(path.read_text(), str(path), "exec"), scope)
    claims = claims_of(scope["run"].profile, estimates)
    return "\n".join(f"{claim.cause.name}: {claim.advice} {claim.caveat}" for claim in claims)


@pytest.mark.parametrize(("statement", "advice"), FIXES, ids=[each for each, _ in FIXES])
def test_a_fix_is_offered_and_gives_the_same_values(statement, advice, tmp_path):
    if "np.float64(2)" in statement and np.__version__ < "2":
        pytest.skip("needs NumPy 2, which promotes by a scalar")
    offered = advice_for(statement, tmp_path)
    assert re.search(f"^{advice}", offered, re.MULTILINE), offered
    assert not re.search(r"\b_t?\d", offered)


@pytest.mark.parametrize(("statement", "advice"), UNSAFE, ids=[each for each, _ in UNSAFE])
def test_a_fix_that_would_change_the_program_is_not_offered(statement, advice, tmp_path):
    assert advice not in advice_for(statement, tmp_path, estimates=True)


def steps_of(advice, offered):
    """Return the lines of code that the first fix with these words tells the user to write."""
    line = next(line for line in offered.splitlines() if advice in line)
    return re.findall("`(.*?)`", re.search(r"Write (`.*?`)\.( |$)", line)[1])


#: Names and values that replay never has, a statement, and a part of the advice to follow.
FOLLOWED = [
    ("y, c = big, v[:4]", "result = np.polyval(c, y)", "polyval"),
    ("t = list(cube) * 2", "result = np.mean(t, axis=0)", "first copied"),
    ("n = labels", "result = np.unique(n)", "bincount"),
    ("p = a", "result = np.roll(p, 1, 0) + np.roll(p, -1, 1) - p", "np.pad"),
    ("x = ints", "result = np.float_power(x, 3)", "`pow`"),
    ("out, k = points, v[:3]", "result = out * k", "in range"),
    ("", "b[mask] = a[mask] * 2", "np.where"),
    ("", "ints[mask] = a[mask] * 9", "np.where"),
    ("", "np.add(a, 1, out=b, where=mask)", "np.where"),
    ("", "a -= np.tile(v, (64, 1))", "broadcasting"),
    ("", "a += np.roll(a, 1, 0) + np.roll(a, -1, 1)", "np.pad"),
    ("", "a += 0.1 * np.eye(64)", "the diagonal"),
    ("", "result = single + 0.1 * np.eye(64)", "the diagonal"),
    ("", "result = ints + np.eye(64)", "the diagonal"),
    ("tall = b[:, :16].copy()", "result = (a @ tall)[:16]", "is dropped"),
    ("c = [1, 5, 9]", "result = a[index][:, c]", "drops most"),
    ("i, j = [1, 5, 9], [2, 2, 0]", "result = (a @ b)[i, j]", "is dropped"),
    ("i, o = index - 64, np.empty(200)", "result = v.take(i, out=o)", "fills a buffer"),
    ("x = labels.astype('u1')", "result = np.unique(x)", "bincount"),
    ("x = pairs.astype('i4')", "result = np.unique(x, axis=0)", "ravel_multi_index"),
    ("", "result = np.diag(counts @ counts)", "its diagonal"),
    ("", "result = (counts @ counts).sum(0)", "summing a factor"),
    ("x = counts[0].copy()", "result = a @ b @ x", "multiplications"),
    ("x = pixels[0].copy()", "np.add.at(x, index, 1)", "np.asarray"),
    (
        "long[9], e = np.nan, np.linspace(0, 1, 9)",
        "e = np.linspace(0, 1, 9); result = np.digitize(long, e)",
        "evenly",
    ),
    (
        "long[9], e = np.nan, np.linspace(0, 1, 9)",
        "e = np.linspace(0, 1, 9); result = e.searchsorted(long)",
        "evenly",
    ),
    (
        "x = np.c_[points, points.sum(1) + 1e-13 * long[:500]]",
        "result = np.linalg.pinv(x) @ long[-500:]",
        "lstsq",
    ),
    ("", "result = np.nan_to_num(a, posinf=None)", "np.isnan"),
]


@pytest.mark.parametrize(("setup", "statement", "advice"), FOLLOWED, ids=[f[1] for f in FOLLOWED])
def test_following_the_advice_leaves_the_program_as_it_was(setup, statement, advice, tmp_path):
    *steps, last = steps_of(advice, advice_for(statement, tmp_path, setup))
    before, after = ({"functools": functools, "itertools": itertools} for _ in range(2))
    exec(f"{OPERANDS}{setup}\n{statement}", before)
    exec(OPERANDS + setup, after)
    # A name that is bound anew would leave other references to its array behind.
    arrays = {name: value for name, value in after.items() if isinstance(value, np.ndarray)}
    is_value = isinstance(ast.parse(last).body[0], ast.Expr)
    exec("\n".join([*steps, f"result = {last}" if is_value else last]), after)
    if "result" in before:
        arrays["result"] = after["result" if is_value else steps[0].split()[0]]
    for name, actual in arrays.items():
        assert after.get(name, actual) is actual, name
        assert actual.dtype == before[name].dtype, name
        assert actual.shape == before[name].shape, name
        if actual.dtype.names is None:
            np.testing.assert_allclose(actual, before[name], rtol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("np.unique(labels)", "hash table"),
        ("np.unique(pairs, axis=0)", "lexsort"),
        ("np.setdiff1d(labels, index)", "plain sort"),
    ],
)
def test_a_fix_for_distinct_values_suits_a_later_call_on_none(statement, advice, tmp_path):
    *steps, last = steps_of(advice, advice_for(statement, tmp_path))
    scope = {}
    exec("\n".join([OPERANDS, "labels, pairs = labels[:0], pairs[:0]", *steps]), scope)
    assert eval(last, scope).size == 0
