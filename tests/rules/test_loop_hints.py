"""A loop's loss stands at the loop with all its time, and a library's at the user's call."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.special import logsumexp
from scripted_pricing import MS, findings, recorded, recorded_file
from set_times import with_times

from ndprof import OpProfiler, PenaltyCause
from ndprof.model.lines import LibraryCall, LineTime
from ndprof.model.wall import user_stacks

A, B = np.random.default_rng(0).random((2, 100, 100))
ELEMENTS = """
    a, out = np.ones(10_000), np.empty(10_000)
    for i in range(10_000):{}
        x = a[i]
        out[i] = x
"""


def test_an_element_loop_is_priced_with_the_time_between_its_ops(tmp_path):
    data = recorded_file(ELEMENTS.format(""), tmp_path, gap_ns=150, getitem=50, setitem=50)
    (finding,) = findings(data)
    assert (finding.rule, finding.calls) == ("loop-over-elements", 10_000)
    assert finding.advice.startswith("The loop at program.py:4 handles 20,000 elements")
    assert finding.lost_seconds == pytest.approx(20_000 * 200e-9, rel=0.02)


@pytest.mark.parametrize(("interpreter_ns", "lost_seconds"), [(9 * MS, 0.01), (900 * MS, 0.101)])
def test_line_times_count_as_far_as_small_calls_explain_them(
    interpreter_ns, lost_seconds, tmp_path
):
    data = recorded_file(ELEMENTS.format(""), tmp_path, getitem=50, setitem=50)
    line = LineTime(data.rows[-1].stack, 0, MS, 0, interpreter_ns, overhead_ns=50 * MS)
    (finding,) = findings(replace(data, lines=(line,), wall_ns=line.total_ns))
    assert finding.lost_seconds == pytest.approx(lost_seconds, rel=0.02)


@pytest.mark.parametrize(("comment", "count"), [("[loop-over-elements]", 0), ("[page-faults]", 1)])
def test_a_comment_on_the_loop_turns_its_hint_off(comment, count, tmp_path):
    source = ELEMENTS.format(f"  # ndprof: ignore{comment}")
    assert len(findings(recorded_file(source, tmp_path, gap_ns=150))) == count


def test_a_loop_takes_in_its_helpers_and_another_loop_stays_apart(tmp_path):
    source = """
        def length(p):
            return np.sqrt(p @ p)
        points = np.arange(1500.0).reshape(500, 3)
        first = [length(p + 1) for p in points]
        second = [np.cos(p) for p in points]
    """
    data = recorded_file(source, tmp_path, **dict.fromkeys(["add", "matmul", "sqrt", "cos"], 2000))
    lost = [finding.lost_seconds for finding in findings(data)]
    assert lost == pytest.approx([0.003, 0.001], rel=0.1)


def test_small_ops_that_steer_large_ones_are_no_loop_to_batch():
    def program():
        return [(A @ B).max() * np.sqrt(float(i)) for i in range(200)]

    causes = [f.cause for f in findings(recorded(program, matmul=100_000, sqrt=5000))]
    assert PenaltyCause.TINY_OPS not in causes


@pytest.mark.parametrize(
    ("program", "op", "cause"),
    [
        (lambda: np.vectorize(abs)(A), "vectorize", PenaltyCause.SCALAR_ACCESS),
        (lambda: np.apply_along_axis(np.sort, 0, A.reshape(10, -1)), "apply_along_axis", None),
    ],
)
def test_a_loop_inside_an_op_is_one_finding_at_that_op(program, op, cause):
    (finding, *_) = findings(recorded(program, **{op: 5 * MS}))
    assert (finding.cause, finding.call.op.name) == (cause or PenaltyCause.TINY_OPS, op)


def test_a_loop_inside_an_op_is_not_blamed_for_its_file(tmp_path):
    data = recorded(lambda: np.savetxt(tmp_path / "a.txt", A), savetxt=10_000 * MS)
    assert sum(finding.lost_seconds for finding in findings(data)) < 0.1


def test_seeding_a_generator_is_no_loop_over_slices():
    data = recorded(lambda: np.random.RandomState(0), **{"random.RandomState": 9 * MS})
    assert findings(data) == []


def test_a_wrapper_that_numpy_reads_as_a_sequence_is_named():
    class Samples:
        def __len__(self):
            return 1000

        def __getitem__(self, index):
            return flat[index]

    flat, out = A.ravel()[:1000], np.empty((2, 1000))
    data = recorded(
        lambda: exec("out[0] = wrapper", {"out": out, "wrapper": Samples()}), setitem=MS
    )
    assert "`Samples`" in findings(data)[0].advice


def test_a_subclass_in_a_loop_is_named():
    masked = np.ma.masked_greater(A[0, :4], 0.5)
    data = recorded(lambda: [masked + k for k in range(200)])
    (finding,) = findings(with_times(data, **{call.op.name: 20_000 for call in data.calls}))
    assert "`MaskedArray` class of `masked`" in finding.advice


def with_library_time(data, each_ns, calls):
    """Charge a time to the one call of SciPy that made the recording's last op."""
    stack = user_stacks(data)[data.rows[-1].stack]
    call = LibraryCall("scipy.special.logsumexp", stack, 0, calls, calls * each_ns)
    line = LineTime(stack, 0, library_ns=call.total_ns)
    return replace(data, lines=(line,), library_calls=(call,), wall_ns=call.total_ns)


def test_a_heavy_wrapper_is_one_finding_at_the_users_call():
    rows = list(A.reshape(-1, 10)[:200])
    data = with_library_time(recorded(lambda: [logsumexp(row) for row in rows]), 90_000, 200)
    (finding,) = findings(data)
    assert (finding.rule, finding.calls) == ("library-call-overhead", 200)
    assert finding.stack[-1].filename == __file__
    assert finding.advice.startswith("This call of `scipy.special.logsumexp` costs 90.0 us around")
    assert finding.lost_seconds == pytest.approx(0.018, rel=0.05)


def test_a_library_that_computes_for_long_is_no_wrapper():
    rows = list(A.reshape(-1, 10)[:200])
    data = with_library_time(recorded(lambda: [logsumexp(row) for row in rows]), 50 * MS, 200)
    assert findings(data) == []


def test_losses_inside_a_library_add_up_at_the_call_and_stay_as_details(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    folder.mkdir()
    (folder / "wasteful.py").write_text(
        "import numpy as np\ndef run(a):\n    np.exp(a)\n    return a.flatten().max()\n"
    )
    monkeypatch.syspath_prepend(folder)
    run = __import__("wasteful").run
    with OpProfiler() as recording:
        run(A)
    (finding,) = findings(with_times(recording.profile.data, exp=3 * MS, flatten=MS))
    assert (finding.stack[-1].filename, finding.safety) == (__file__, "hint")
    assert finding.lost_seconds == pytest.approx(0.004, rel=0.01)
    assert [(inner.cause.name, inner.frame.lineno) for inner in finding.inside] == [
        ("UNUSED_RESULT", 3),
        ("HIDDEN_COPY", 4),
    ]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("u[i] = np.tanh(u[i - 1] @ u[i - 1])", "each pass reads `u[i - 1]`"),
        ("try: u[i] = u[i] * 2\n        except IndexError: pass", "it has `try:"),
    ],
)
def test_a_loop_that_cannot_be_batched_says_why(body, reason, tmp_path):
    source = f"\n    u = np.ones((5000, 3))\n    for i in range(1, 5000):\n        {body}\n"
    data = recorded_file(source, tmp_path, gap_ns=500)
    (finding,) = findings(data, only=("batch-loop", "loop-of-tiny-ops"))
    assert finding.rule == "loop-of-tiny-ops"
    assert f"This loop cannot be batched: {reason}" in finding.advice
    assert "If each pass needs the one before" not in finding.advice


def test_a_loop_that_cannot_be_batched_loses_no_more_than_its_calls_cost(tmp_path):
    source = """
        x = np.ones(2000)
        for i in range(20_000):
            x = np.sin(x)
    """
    (finding,) = findings(recorded_file(source, tmp_path, sin=2000), only=("batch-loop",))
    assert finding.lost_seconds == pytest.approx(20_000 * 0.5e-6, rel=0.1)
