"""One layout for each group of arrays that meet, priced over all their uses."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted_pricing import (
    MS,
    by_order,
    findings,
    recorded,
    recorded_file,
    results_before_and_after,
)

from ndprof import PenaltyCause
from ndprof.model.calls import Array
from ndprof.rules.hints.relayout import restrided

A = np.random.default_rng(0).random((100, 100))


def form_of(array):
    return Array(array.dtype.str, array.itemsize, array.shape, array.strides)


@settings(max_examples=100)
@given(
    st.tuples(*[st.sampled_from([1, slice(None), slice(1, 4), slice(None, None, -2)])] * 3),
    st.permutations(range(3)),
    st.booleans(),
)
def test_a_view_gets_the_strides_that_it_has_on_the_reordered_array(key, order, transposed):
    old = np.ones((5, 6, 7))
    new = np.ascontiguousarray(old.transpose(order)).transpose(np.argsort(order))
    before, after = (np.asarray(each[key].T if transposed else each[key]) for each in (old, new))
    assert restrided(form_of(before), form_of(old), form_of(new)) == form_of(after)


def mixed():
    b = np.ones((100, 100))
    return [A + b.T for _ in range(1)]


def test_a_finding_has_a_price_a_fix_and_an_origin():
    (finding,) = findings(recorded(mixed, add=4 * MS), by_order)
    assert (finding.rule, finding.measured, finding.calls) == ("mixed-order", True, 1)
    assert (finding.lost_seconds, finding.speedup) == pytest.approx((0.003, 4))
    first = mixed.__code__.co_firstlineno
    assert finding.stack[-1].lineno == first + 2
    assert [(op, frame.lineno - first) for op, frame in finding.origins] == [("ones", 1)]


def test_a_layouts_finding_counts_the_calls_on_every_line():
    def program():
        b = np.ones((100, 100)).T
        first = [A + b for _ in range(2)]
        return first, [b + A for _ in range(3)]

    found = findings(recorded(program, add=4 * MS), by_order)
    assert [each.calls for each in found if each.rule == "mixed-order"] == [5]


def test_an_order_that_gains_nothing_has_no_finding():
    assert findings(recorded(mixed, add=4 * MS), lambda *_: 4 * MS) == []


def test_a_replay_far_quicker_than_the_op_does_not_explain_it():
    assert findings(recorded(mixed, add=100 * MS), by_order) == []


def test_one_array_behind_several_ops_is_one_finding():
    def program():
        f = np.ones((100, 100), order="F")
        doubled = f * 2
        return A + f, A - doubled

    (finding,) = findings(recorded(program, add=5 * MS, subtract=4 * MS), by_order)
    assert finding.lost_seconds == pytest.approx(0.75 * 0.009)
    assert (finding.call.op.name, finding.calls, len(finding.also_at)) == ("add", 1, 1)


def by_step(*operands):
    """Each operand whose elements are not neighbours along its last axis costs 3 ms."""
    arrays = [each for each in operands if isinstance(each, np.ndarray) and each.ndim]
    return MS + 3 * MS * sum(each.strides[-1] != each.itemsize for each in arrays)


def test_arrays_that_meet_get_one_order_and_one_patch(tmp_path):
    source = """
        a, b = np.ones((30, 40, 9)), np.zeros((30, 40, 9))
        for i in range(9):
            b[:, :, i] = np.exp(a[:, :, i])
        a += b
        result = a
    """
    (finding,) = findings(recorded_file(source, tmp_path, exp=4 * MS), by_step)
    before, after = results_before_and_after(finding.patch, tmp_path)
    assert finding.safety == "assumes"
    assert after.transpose(2, 0, 1).flags.c_contiguous
    assert (tmp_path / "program.py").read_text().count(".transpose(1, 2, 0)") == 2
    np.testing.assert_array_equal(before, after)


@pytest.mark.parametrize(
    ("writes", "write_ms", "expected"), [(1, 1, 1), (50, 1, 0), (1, 4, 1), (1, 7, 0)]
)
def test_columns_are_not_made_contiguous_at_the_cost_of_the_rows(writes, write_ms, expected):
    """The columns gain 30 ms, and the rows lose three times what they take. A near tie is noise."""

    def cost(array, *_):
        is_slow = array.strides != (8,) if array.ndim == 1 else array.flags.f_contiguous
        return 4 * MS if is_slow else MS

    def program():
        table = np.ones((300, 100))
        for row in range(writes):
            table[[row, row + 1], 1:] = row
        return [np.exp(table[:, column]) for column in range(10)]

    data = recorded(program, exp=4 * MS, setitem=write_ms * MS)
    assert len(findings(data, cost)) == expected


@pytest.mark.parametrize(
    "maker",
    [
        "np.ones((90, 100), order='F')",
        "np.ones((90, 100), 'f8', order='F',)",
        "np.asfortranarray(rng.random((90, 100)))",
        "rng.random((100, 90)).T",
        "np.full((100, 90), 2.0).T",
        "rng.random((100, 90)).copy().T",
        "np.arange(9000.0).reshape(100, 90).T",
    ],
)
def test_the_patch_of_a_maker_keeps_the_values(maker, tmp_path):
    source = f"""
        rng = np.random.default_rng(0)
        f = {maker}
        c = eval("np.zeros((90, 100))")
        result = [c + f, f.strides]
    """
    (finding,) = findings(recorded_file(source, tmp_path, add=4 * MS), by_order)
    (before, old), (after, new) = results_before_and_after(finding.patch, tmp_path)
    assert (old, new) == ((8, 720), (800, 8))
    np.testing.assert_array_equal(before, after)


def test_a_helper_that_makes_other_arrays_too_is_not_patched(tmp_path):
    source = """
        def make():
            return np.ones((100, 100))
        a, b = make(), make()
        result = a + b.T
    """
    (finding,) = findings(recorded_file(source, tmp_path, add=4 * MS), by_order)
    assert (finding.safety, finding.patch) == ("hint", "")


def test_without_source_an_operand_is_known_by_its_form():
    data = recorded(lambda: eval("np.exp(v)", {"np": np, "v": A.ravel()[::2]}), exp=4 * MS)
    (finding,) = findings(data, by_step)
    assert finding.cause is PenaltyCause.STRIDED
    assert "the float64[5000] strided operand of `exp`" in finding.advice
