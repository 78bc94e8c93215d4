"""Replay makes faithful operands, keeps to its budget, and leaves the program's state alone."""

import io
import itertools
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ndprof import NdprofError, OpProfiler
from ndprof.model.calls import Array
from ndprof.ops.forms import axis_order, dense
from ndprof.ops.layout import walk
from ndprof.pricing.budget import ReplayBudget
from ndprof.replay.clock import Clock
from ndprof.replay.operands import Operands
from ndprof.replay.scaling import shrunk
from ndprof.replay.script import Script
from ndprof.replay.session import Session
from ndprof.replay.trial import Operand, Trial, Variant


def form_of(array):
    return Array(array.dtype.str, array.itemsize, array.shape, array.strides, array.flags.aligned)


def trial_of(form, code="_0 + 1", *variants, call_ns=1e6):
    variants = [Variant(variant, is_equal=True) for variant in variants or ["1 + _0"]]
    return Trial(code, {"_0": Operand(form)}, variants, call_ns, form.nbytes, [form])


@st.composite
def views(draw):
    dtype = np.dtype(draw(st.sampled_from(["f8", ">f4", "i2", "?", "c16", "O", "U3", "M8[s]"])))
    shape = draw(st.lists(st.integers(1, 40), min_size=1, max_size=3))
    array = np.zeros(shape, dtype)
    if dtype.kind != "O" and draw(st.booleans()):
        array = np.ndarray(shape, dtype, np.zeros(array.nbytes + 1, "u1"), offset=1)
    steps = tuple(slice(None, None, draw(st.sampled_from([1, 2, -1, -3]))) for _ in shape)
    return array[steps].transpose(draw(st.permutations(range(len(shape)))))


@settings(max_examples=60)
@given(views())
def test_a_synthetic_operand_has_the_recorded_form(view):
    trial = trial_of(form_of(view))
    ((operand,),) = Operands(trial).of(Variant(trial.code))
    assert form_of(operand) == form_of(view)


@settings(max_examples=60)
@given(
    st.integers(2, 7), st.integers(0, 1), st.sampled_from([1, 2, -1]), st.permutations([0, 1, 2])
)
def test_shrinking_keeps_the_kind_of_layout(short, margin, step, order):
    form = form_of(np.empty((256, 128, short + margin), "f4")[::step, :, :short].transpose(order))
    small = shrunk(trial_of(form), 32).operands["_0"].form
    assert max(small.shape) <= 32
    assert short in small.shape
    assert (walk(small), axis_order(small)) == (walk(form), axis_order(form))


def test_calls_on_views_of_a_large_array_each_get_a_fresh_part():
    row = Array("<f8", 8, (1000,), (8,), owner_nbytes=80_000)
    (turns,) = Operands(trial_of(row)._replace(calls=50)).of(Variant(""))
    assert len(turns) == 10
    assert not any(np.shares_memory(a, b) for a, b in itertools.pairwise(turns))


def test_index_arrays_and_masks_select_what_was_recorded():
    table, rows = np.zeros((50, 4000)), np.zeros(3000, int)
    mask = np.arange(200_000).reshape(50, 4000) < 20_000
    with OpProfiler() as run:
        table[mask], table[rows, rows]
    keys = []
    for node in map(run.profile.penalties.flow.node, run.profile.context.ops):
        trial = Trial("", Script(node).operands, [], 1, 0, [])
        keys += [turns[0] for turns in Operands(trial).of(Variant(""))[1:]]
    assert keys[0].mean() == pytest.approx(0.1, abs=0.01)
    assert keys[1].max() == 49


VECTOR = dense((1000,), "<f8", 8, (0,))


def test_a_fix_that_gives_other_values_is_dropped():
    trial = trial_of(VECTOR, "_0 * 2", "_0 + _0", "_0 * 2.001", "(_0 * 2)[1:]", "_0.nonsense")
    timings = Session(2, 10**9, CountingClock(1)).timings(trial, 1)
    assert [variant.code for variant in timings.outcomes] == ["_0 + _0"]


class CountingClock(Clock):
    """A call takes so many nanoseconds for each element of its operand."""

    def __init__(self, each_ns):
        self.each_ns, self.elapsed = each_ns, 0

    def now(self):
        return self.elapsed

    def time(self, function, *arguments):
        function(*arguments)
        self.elapsed += (ns := round(arguments[0].size * self.each_ns))
        return ns


def test_an_op_of_30_seconds_and_10_gigabytes_is_scaled_to_the_budget():
    huge = dense((35_000, 35_000), "<f8", 8, (0, 1))
    clock = CountingClock(30e9 / huge.size)
    tracemalloc.start()
    try:
        session = Session(0.5, 40_000_000, clock)
        timings = session.timings(trial_of(huge, call_ns=30e9), 1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert timings.scale < 0.001
    assert clock.elapsed <= 0.5e9
    assert peak <= 40e6


def test_a_fix_is_not_judged_by_its_first_call_alone():
    class ColdStart(CountingClock):
        is_warm = False

        def time(self, function, *arguments):
            if "negative" not in function.__code__.co_names:
                return 100_000_000
            if arguments[0].size < large.size or self.is_warm:
                return 10_000_000
            self.is_warm = True
            return 600_000_000

    large = dense((100_000,), "<f8", 8, (0,))
    trial = trial_of(large, "_0 * -1", "np.negative(_0)", call_ns=1e8)
    (outcome,) = Session(2, 10**9, ColdStart(1)).timings(trial, 1).outcomes.values()
    assert outcome.ns == 10_000_000


def test_a_fix_that_replaces_many_passes_is_timed_for_one():
    class BatchIsLonger(CountingClock):
        def time(self, function, *arguments):
            return 10**7 if "negative" in function.__code__.co_names else 10**6

    batch = Variant("np.negative(_0)", passes=100)
    trial = trial_of(VECTOR, "_0 * -1")._replace(variants=[batch])
    assert Session(2, 10**9, BatchIsLonger(1)).timings(trial, 1).outcomes[batch].ns == 10**5


def test_a_sort_in_place_never_meets_what_it_has_sorted():
    class Watching(CountingClock):
        def time(self, function, *arguments):
            were_sorted.append(bool(np.all(np.diff(arguments[0]) >= 0)))
            return super().time(function, *arguments)

    values, were_sorted = np.ones(1000), []
    with OpProfiler() as run:
        values.sort()
    script = Script(run.profile.penalties.flow.node(0))
    trial = Trial(script.code, script.operands, [Variant("np.sort(_0)")], 1000, 0, [])
    assert Session(2, 10**9, Watching(1)).timings(trial, 1).outcomes
    assert not any(were_sorted)


def test_once_the_time_is_spent_nothing_more_runs():
    clock = CountingClock(1000)
    session = Session(0.1, 10**9, clock)
    timingss = [session.timings(trial_of(VECTOR), 1) for _ in range(40)]
    assert (timingss[0] is not None, timingss[-1]) == (True, None)
    assert clock.elapsed <= 0.1e9


@pytest.mark.parametrize("amount", [0, -1, float("nan"), float("inf"), "2", True, None])
@pytest.mark.parametrize("unit", ["seconds", "megabytes"])
def test_a_budget_must_be_a_positive_amount(unit, amount):
    with pytest.raises(NdprofError, match=f"positive, finite number of {unit}"):
        ReplayBudget(**{unit: amount})


def test_a_failing_replay_gives_no_timings_and_no_error():
    session = Session(2, 10**9, CountingClock(1))
    assert session.timings(trial_of(VECTOR, "_0 @ _0[1:]"), 1) is None


def test_ctrl_c_ends_replay_and_nothing_else():
    class Interrupting(CountingClock):
        def time(self, function, *arguments):
            raise KeyboardInterrupt

    session = Session(2, 10**9, Interrupting(1))
    assert (session.timings(trial_of(VECTOR), 1), session.interrupted) == (None, True)


def test_replay_leaves_warnings_error_handling_and_random_state_alone():
    np.random.seed(1)
    expected = np.random.random()
    np.random.seed(1)
    noisy = "(_0 / 0 + 1j).astype(float)"
    with warnings.catch_warnings(), np.errstate(all="raise"):
        warnings.simplefilter("error")
        filters = list(warnings.filters)
        timings = Session(2, 10**9, CountingClock(1)).timings(
            trial_of(VECTOR, noisy, f"+{noisy}"), 1
        )
        assert (warnings.filters, np.geterr()["divide"]) == (filters, "raise")
    assert timings.outcomes
    assert np.random.random() == expected


def test_only_pure_ops_on_plain_arrays_are_replayable(tmp_path):
    a = np.ones((4, 4))
    masked = np.ma.masked_array(a)
    with OpProfiler() as run:
        np.save(tmp_path / "a.npy", a), a.tofile(tmp_path / "a"), np.random.shuffle(a)
        np.apply_along_axis(len, 0, a), np.frompyfunc(abs, 1, 1)(a), np.add(masked, 1)
        np.sort(a.T)
    profile = run.profile
    nodes = map(profile.penalties.flow.node, profile.context.ops)
    assert [node.name for node in nodes if Script(node).replayable] == ["transpose", "sort"]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_when_replay_is_long_and_is_erased(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    with Session(2, 10**9, CountingClock(1)) as session:
        session.announce(trial_of(VECTOR), "1 of 2")
        assert not stream.getvalue()
        session.announce(trial_of(VECTOR, call_ns=1e9), "2 of 2")
    assert ("2 of 2" in stream.getvalue()) == is_terminal
    assert not stream.getvalue().rstrip("\r").rpartition("\r")[2].strip()


def test_a_trivial_program_replays_nothing(run_program):
    program = """
        import sys
        import numpy as np
        from ndprof import OpProfiler
        with OpProfiler() as run:
            np.ones(3).sum()
        print(run.profile.findings(), "ndprof.replay.runner" in sys.modules)
    """
    assert run_program(program) == "[] False\n"
