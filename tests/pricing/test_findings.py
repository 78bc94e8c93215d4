"""Findings from real recordings. Their times are set by hand, and replay reads a scripted clock."""

import contextlib
import pickle
import warnings

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace
from scripted_pricing import (
    MS,
    ScriptedClock,
    by_order,
    findings,
    recorded,
    recorded_file,
    results_before_and_after,
)
from set_times import with_times

from ndprof import PenaltyCause
from ndprof.model.calls import Call
from ndprof.model.lines import LineTime
from ndprof.model.rows import Detail
from ndprof.pricing.budget import ReplayBudget
from ndprof.pricing.findings import price
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.overhead import site_overheads

rng = np.random.default_rng(0)
A, B = rng.random((100, 100)), rng.random((100, 100))


def test_a_list_that_several_ops_convert_is_one_finding():
    values = A.ravel().tolist()
    data = recorded(lambda: (np.mean(values), np.max(values)), mean=4 * MS, max=4 * MS)
    (finding,) = findings(data, lambda operand: 4 * MS if isinstance(operand, list) else MS)
    assert (finding.cause, len(finding.also_at)) == (PenaltyCause.HIDDEN_CAST, 1)
    assert finding.lost_seconds == pytest.approx(0.006)


def test_objects_are_priced_with_the_time_that_freeing_them_takes():
    def cost(operand):
        return 3 * MS if isinstance(operand, list) else 4 * MS if operand.dtype == object else MS

    boxed = A.astype(object)
    data = replace(recorded(lambda: -boxed, negative=4 * MS), wall_ns=7 * MS)
    (finding,) = findings(data, cost)
    assert (finding.lost_seconds, finding.speedup) == pytest.approx((0.006, 7))


@pytest.mark.parametrize("grow", [np.append, lambda a, b: np.r_[a, b], lambda *p: np.hstack(p)])
def test_a_grown_array_is_one_finding_over_all_its_sizes(grow):
    def program():
        stream = np.empty(0)
        for row in A:
            stream = grow(stream, row)
        return stream

    (finding,) = findings(recorded(program, append=MS, r_=MS, hstack=MS))
    assert (finding.cause, finding.calls) == (PenaltyCause.GROWING_ARRAY, 100)


def test_a_window_of_constant_size_is_not_grown():
    def program():
        window = np.zeros(50)
        for value in range(20):
            window = np.append(window[1:], value)

    assert Analysis(recorded(program)).penalty_tree(PenaltyCause.GROWING_ARRAY).events == 0


def test_an_invariant_is_hoisted_with_what_depends_on_it_alone():
    def program():
        return [np.linalg.inv(np.exp(A)) @ row for row in B[:10]]

    first, *rest = findings(recorded(program, exp=MS, **{"linalg.inv": 3 * MS}))
    assert (first.cause, first.call.op.name) == (PenaltyCause.REPEATED_OP, "linalg.inv")
    assert first.calls == 9
    assert first.lost_seconds == pytest.approx(first.calls * 0.004)
    assert sum(finding.lost_seconds for finding in rest) <= (10 - first.calls) * 0.004


def test_a_rewrite_that_gains_as_much_as_hoisting_comes_first():
    def program():
        f = np.asfortranarray(A)
        return [f.reshape(50, 200) @ row for row in B.reshape(50, 200)[:10]]

    def first_cause(fixed_ns):
        def cost(array, *_):
            return fixed_ns if array.flags.c_contiguous else 4 * MS

        return findings(recorded(program, reshape=4 * MS), cost)[0].cause

    assert first_cause(fixed_ns=MS // 100) is PenaltyCause.HIDDEN_COPY
    assert first_cause(fixed_ns=2 * MS) is PenaltyCause.REPEATED_OP


def test_an_op_whose_inputs_change_now_and_then_cannot_leave_the_loop():
    (finding,) = findings(recorded(lambda: [np.sin(x) for x in (A, A, B, B)], sin=MS))
    assert finding.calls == 2
    assert finding.advice.startswith("In 2 of 4 calls, `np.sin(x)` had")


def test_a_repeat_from_another_caller_names_that_caller():
    def peak():
        return A.max()

    def program():
        first = peak()
        return first, peak()

    (finding,) = findings(recorded(program, max=MS))
    assert f"py:{program.__code__.co_firstlineno + 1} has already computed" in finding.advice


def test_an_op_on_a_repeated_result_is_lost_only_if_it_repeats_too():
    def lost(second):
        def program():
            return np.sin(A * B), second(A * B)

        (finding,) = findings(recorded(program, multiply=MS, sin=10 * MS, cos=10 * MS))
        return finding.call.op.name, finding.lost_seconds

    assert lost(np.cos) == ("multiply", pytest.approx(0.001))
    assert lost(np.sin) == ("sin", pytest.approx(0.011))


def test_a_repeated_result_that_is_written_into_needs_a_copy():
    def program():
        totals = []
        for cut in range(50):
            clipped = np.exp(A)
            clipped[cut, 0] = 0
            totals.append(clipped.sum())
        return totals

    (finding,) = findings(recorded(program, exp=100_000))
    assert "a copy of it" in finding.advice
    assert finding.lost_seconds == pytest.approx(49 * (100_000 - A.nbytes / 4) / 1e9)
    assert findings(recorded(program, exp=A.nbytes // 4)) == []


def test_a_temporary_that_numpy_reuses_needs_no_copy():
    large = np.ones(100_000)

    def program():
        return [(np.exp(large) * step).max() for step in np.arange(5.0).tolist()]

    (finding,) = findings(recorded(program, exp=MS))
    assert finding.lost_seconds == pytest.approx(0.004)


def test_an_invariant_expression_is_one_finding_across_numbers_and_reused_temporaries():
    x, y = rng.random((2, 200, 200))

    def program():
        return [(np.cos(0.001 * (x**2 + y**2)) * step).max() for step in range(1, 11)]

    data = recorded(program, square=MS, add=MS, cos=5 * MS)
    (finding,) = (f for f in findings(data) if f.cause is PenaltyCause.REPEATED_OP)
    assert (finding.call.op.name, finding.calls) == ("cos", 9)
    assert finding.lost_seconds == pytest.approx(9 * 0.008, rel=0.01)


def test_ops_that_differ_after_a_repeated_one_are_no_repeats():
    def program():
        x, y = np.meshgrid(A[0], A[0])
        rolled = [np.roll(np.roll(A, i, 0), j, 1) for i in (1, 2) for j in (1, 2, 3)]
        return rolled, np.sin(x), np.sin(y), [A.copy() for _ in range(3)]

    assert Analysis(recorded(program)).penalty_tree(PenaltyCause.REPEATED_OP).events == 4


def keep_the_best():
    for _ in range(5):
        best = np.array(A)
    return best.sum()


def solve_with_a_callback():
    from scipy.integrate import odeint

    return odeint(lambda y, t: np.sin(y), A[0], [0, 1])


@pytest.mark.parametrize(
    "program",
    [
        lambda: pickle.dumps(np.sin(A), protocol=4),
        lambda: np.testing.assert_allclose(np.sin(A), np.sin(A)),
        lambda: bool(np.sin(A[:1, :1])),
        keep_the_best,
        solve_with_a_callback,
    ],
)
def test_a_result_that_is_read_by_no_op_is_not_unused(program):
    found = findings(recorded(program, sin=MS, array=MS))
    assert PenaltyCause.UNUSED_RESULT not in [finding.cause for finding in found]


def test_a_promotion_is_priced_as_far_as_it_spreads():
    if np.__version__ < "2":
        pytest.skip("needs NumPy 2, which promotes by a scalar")
    single = A.astype("f4")

    def program():
        scores = single / np.sqrt(64)
        weights = np.exp(scores - scores.max(1, keepdims=True))
        return weights @ single, weights @ B

    (finding,) = findings(recorded(program, exp=10 * MS, matmul=10 * MS))[:1]
    assert (finding.cause, finding.call.op.name) == (PenaltyCause.HIDDEN_CAST, "divide")
    assert finding.lost_seconds == pytest.approx(0.4 * 0.020, rel=0.01)


def test_a_promotion_that_is_carried_through_a_loop_stands_at_its_scalar(tmp_path):
    if np.__version__ < "2":
        pytest.skip("needs NumPy 2, which promotes by a scalar")
    source = """
        x, w = np.ones((2, 50, 50), "f4")
        for layer in range(3):
            x = x + (x / np.sqrt(8)) @ w
        result = x @ w
    """
    (finding,) = findings(recorded_file(source, tmp_path, add=MS, matmul=10 * MS))
    assert (finding.call.op.name, finding.safety) == ("divide", "assumes")
    before, after = results_before_and_after(finding.patch, tmp_path)
    assert (before.dtype, after.dtype) == ("f8", "f4")


@pytest.mark.parametrize(("first", "count"), [("data * 1", 1), ("data", 0)])
def test_an_operand_holds_the_result_only_if_no_caller_keeps_it(first, count, tmp_path):
    class InPlaceIsQuick(ScriptedClock):
        def time(self, function, *arguments):
            return MS if function(*arguments) is arguments[0] else 4 * MS

    source = f"""
        def squash(x):
            return np.tanh(x)
        data = np.ones(50_000)
        result = [squash({first})] + [squash(data * k) for k in range(2, 9)]
    """
    data = recorded_file(source, tmp_path, tanh=4 * MS)
    assert len(findings(data, InPlaceIsQuick(None), ["operand-could-hold-result"])) == count


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("c = a.astype(float); result = c.max()", 1),
        ("c = a.astype(float); c[:9] = 0; result = c.max()", 0),
        ("c = a.astype(float); a[1:] += 1; result = (c - a).max()", 0),
        ("result = [(a.__iadd__(1), a.flatten()) for _ in range(3)]; result[0][1].max()", 0),
    ],
)
def test_a_copy_is_needless_only_if_neither_array_is_written(body, count, tmp_path):
    data = recorded_file(f"a = np.ones(1000)\n{body}", tmp_path, astype=MS, flatten=MS)
    assert len(findings(data, only=["copy-only-read"])) == count


def test_the_loss_of_threads_is_the_wall_time_that_they_would_save():
    data = recorded(lambda: np.exp(A) is None, exp=80 * MS)
    line = LineTime(data.rows[0].stack, 0, ops_ns=10 * MS, thread_ns=80 * MS)
    (finding,) = findings(replace(data, lines=(line,), wall_ns=100 * MS, process_ns=100 * MS))
    assert finding.lost_seconds == pytest.approx(0.01)


def test_a_copy_that_is_written_into_cannot_be_kept():
    def program():
        copies = [A.copy() for _ in range(5)]
        for row, copy in enumerate(copies):
            copy[row] = 0
        return copies

    assert findings(recorded(program, copy=MS)) == []


def test_a_small_sample_from_a_shuffled_population_is_an_estimate():
    def program():
        return np.random.RandomState(0).choice(10_000, 5, replace=False)

    (finding,) = findings(recorded(program, **{"random.choice": 10 * MS}), by_order)
    assert (finding.cause, finding.measured) == (PenaltyCause.SLOW_IDIOM, False)
    assert "default_rng" in finding.advice


ODD_DTYPES = ["M8[s]", "m8[ms]", "U3", "S2", "V8", "f4,i2", [("v", "f8", 2)], "O", "g", "G", ">i2"]
ODD_DTYPES += ["T"] * (np.__version__ >= "2")
ANY_OPS = """
x + y; x * 2.5; x == y; x < f; x @ y; x.dot(f); np.vdot(x, y); np.einsum("ij,jk", x, y); x ** 3
np.where(f > 0, x, f); x.clip(y, y); x[0].searchsorted(y[0]); x[0].searchsorted(1.5); x.sum(0)
np.sort(x, 0); np.unique(x); x.astype(float).sum(); f.astype(x.dtype).max(); x.T.ravel()
x[::2] * y[::2]; x[[x[0].argsort(), x[1].argsort()]] = x[0, 0]
x[:, :3].max(1); np.add.at(x, (f.astype(int), f.astype(int)), 1); np.nonzero(x); x[f > 0]; x.copy()
np.max([x, y], axis=0); abs(x) ** 2; np.linalg.norm(x, axis=1); np.dstack([x, y]); x % 3
"""


def on_any_ops(dtype):
    scope = {
        "np": np,
        "x": np.ones((70, 70), dtype),
        "y": np.ones((70, 70), dtype).T,
        "f": A[:70, :70],
    }

    def program():
        for statement in ANY_OPS.strip().replace("\n", "; ").split("; "):
            with contextlib.suppress(Exception), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                exec(statement, scope)

    data = recorded(program)
    return with_times(data, **{call.op.name: 4 * MS for call in data.calls})


def assert_mixed_order_is_counted_and_priced(data):
    events = {cause: Analysis(data).penalty_tree(cause).events for cause in PenaltyCause}
    assert events[PenaltyCause.MIXED_ORDER]
    for found in (findings(data), findings(data, by_order)):
        assert 0 < sum(finding.lost_seconds for finding in found) <= data.wall_ns / 1e9


@pytest.mark.parametrize("dtype", ODD_DTYPES, ids=str)
def test_ops_on_any_dtype_are_judged(dtype):
    assert_mixed_order_is_counted_and_priced(on_any_ops(dtype))


@pytest.mark.parametrize("name", ["", "f", "<f", "<f3", "<i99", "bfloat16", "<V2", "Quad('sleef')"])
def test_a_dtype_from_another_library_or_a_file_is_judged(name):
    data = on_any_ops("f4")
    text = msgspec.json.encode(data.calls).replace(b'"<f4"', msgspec.json.encode(name))
    calls = msgspec.json.decode(text, type=tuple[Call, ...])
    assert_mixed_order_is_counted_and_priced(replace(data, calls=calls))


@pytest.mark.parametrize(
    ("op", "program"),
    [
        ("tensordot", lambda: np.tensordot(A[:9, :9].T, B[0], ((), ()))),
        ("add.reduceat", lambda: np.add.reduceat(np.array(1.0), [0])),
    ],
)
def test_an_op_on_no_axes_is_judged(op, program):
    def often():
        for _ in range(100):
            with contextlib.suppress(TypeError):
                program()

    data = recorded(often, **{op: MS})
    assert sum(finding.lost_seconds for finding in findings(data, by_order)) <= data.wall_ns / 1e9


@pytest.mark.parametrize("op", ["getitem", "sum", "square", "max"])
def test_an_op_whose_arguments_were_not_kept_gets_no_fix(op):
    def program():
        for row in A[:100].astype(int):
            (A @ B)[row][:, row], (abs(A) ** 2).sum(), np.linalg.eigh(A[:9, :9])[0].max()

    data = recorded(program)
    calls = [replace(c, arguments=(), names=()) if c.op.name == op else c for c in data.calls]
    rows = [r if calls[r.call].arguments else replace(r, detail=Detail.DROPPED) for r in data.rows]
    data = replace(data, calls=tuple(calls), rows=tuple(rows))
    found = findings(with_times(data, **{call.op.name: MS for call in calls}), by_order)
    rewritten = {f.call.op.name for f in found if f.measured}
    assert found
    assert op not in rewritten


@pytest.mark.parametrize(
    ("versions", "cause"),
    [
        (["1.26.4"], PenaltyCause.BLAS_FALLBACK),
        (["2.2.6"], PenaltyCause.BLAS_FALLBACK),
        (["2.3.0rc1"], PenaltyCause.BLAS_COPY),
        (["2.10.0", ""], PenaltyCause.BLAS_COPY),
        (["2.4.6", "2.0.2"], PenaltyCause.BLAS_FALLBACK),
    ],
)
@pytest.mark.parametrize("program", [lambda: A[:, ::2] @ B[:50], lambda: A @ B[::-1]])
def test_a_matrix_that_blas_cannot_read_is_judged_by_the_recorded_numpy(program, versions, cause):
    data = recorded(program)
    environments = tuple(replace(data.environments[0], numpy=version) for version in versions)
    analysis = Analysis(replace(data, environments=environments))
    both = (PenaltyCause.BLAS_COPY, PenaltyCause.BLAS_FALLBACK)
    assert [each for each in both if analysis.penalty_tree(each).events] == [cause]


def test_losses_never_add_up_to_more_than_the_run():
    def program():
        f = np.asfortranarray(B)
        for _ in range(10):
            A + f

    data = recorded(program, add=4 * MS)
    found = findings(data, by_order)
    assert found[0].cause is PenaltyCause.MIXED_ORDER
    assert "after the fix for mixed C/F order" in found[1].caveat
    assert sum(finding.lost_seconds for finding in found) <= data.wall_ns / 1e9
    threaded = findings(replace(data, wall_ns=MS, process_ns=MS), by_order)
    assert sum(finding.lost_seconds for finding in threaded) == pytest.approx(0.001)


def test_an_unused_result_takes_its_temporaries_with_it():
    def program():
        np.multiply(np.exp(np.ones(1000)), 3)

    (finding,) = findings(recorded(program, ones=MS, exp=2 * MS, multiply=MS))
    assert finding.cause is PenaltyCause.UNUSED_RESULT
    assert finding.lost_seconds == pytest.approx(0.004)


def test_a_result_that_numpy_reads_later_is_not_unused():
    def program():
        return np.var(A, axis=0).max(), A - np.nanmedian(A, axis=0)

    assert Analysis(recorded(program)).penalty_tree(PenaltyCause.UNUSED_RESULT).events == 0


def test_overhead_splits_a_site_into_first_fixed_and_useful_time():
    data = recorded(lambda: [np.exp(A[: 1 + i % 2]) for i in range(400)], exp=10_000)
    rows = [
        replace(r, first_ns=r.first_ns + 199 * 1000) if r.count == 200 else r for r in data.rows
    ]
    priced = price(data, ReplayBudget(), ScriptedClock(lambda *_: 600))
    site = site_overheads(Analysis(priced))[0]
    assert (site.op, site.calls, site.signatures, site.measured) == ("exp", 400, 2, True)
    assert (site.first_ns, site.fixed_ns, site.work_ns) == (0, 400 * 600, 400 * 9400)
    cold = site_overheads(Analysis(replace(priced, rows=tuple(rows))))[0]
    assert (cold.first_ns, cold.total_ns) == (400_000, site.total_ns)
    assert not site_overheads(Analysis(data))[0].measured
