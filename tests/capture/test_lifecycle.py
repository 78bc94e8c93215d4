"""Enabling, disabling, resetting and nesting, in any order."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ndprof import OpProfiler, print_dashboard

A = np.ones(3)


@given(st.lists(st.sampled_from(["enable", "disable", "reset", "enter", "exit", "op", "op"])))
def test_any_order_agrees_with_a_simple_model(steps):
    OpProfiler.disable()
    OpProfiler.reset()
    enabled, total, blocks = False, 0, {}
    for step in [*steps, *["exit"] * steps.count("enter")]:
        if step == "op":
            A + A
            total += enabled
            blocks = {block: count + 1 for block, count in blocks.items()}
        elif step == "enter":
            blocks[OpProfiler().__enter__()] = 0
        elif step == "exit" and blocks:
            oldest = next(iter(blocks))  # as blocks in different threads may end
            oldest.__exit__()
            assert oldest.profile.total_ops == blocks.pop(oldest)
        elif step != "exit":
            getattr(OpProfiler, step)()
            enabled = {"enable": True, "disable": False}.get(step, enabled)
            total *= step != "reset"
    assert OpProfiler.is_enabled() == enabled
    assert OpProfiler.snapshot().total_ops == total


def test_a_block_takes_nothing_from_the_enclosing_profile():
    OpProfiler.enable()
    b = A + A
    with OpProfiler() as run:
        b *= 2
    b.sum()
    whole = OpProfiler.snapshot()
    assert (dict(run.profile.op_counts), dict(run.profile.op_pairs)) == ({"multiply": 1}, {})
    assert dict(whole.op_pairs) == {("add", "multiply"): 1, ("multiply", "sum"): 1}
    assert dict(whole.inplace_chains) == {("add", "multiply"): 1}


@pytest.mark.parametrize("interruption", [["reset"], ["disable", "enable"]])
def test_no_pair_spans_a_reset_or_a_pause(interruption):
    OpProfiler.enable()
    b = A + A
    for step in interruption:
        getattr(OpProfiler, step)()
    b *= 2
    profile = OpProfiler.snapshot()
    assert (dict(profile.op_pairs), dict(profile.inplace_chains)) == ({}, {})


def test_a_snapshot_does_not_change():
    OpProfiler.enable()
    A + A
    profile = OpProfiler.snapshot()
    A + A
    assert profile.total_ops == 1


def test_the_profilers_own_work_is_not_recorded(tmp_path):
    tall = np.ones((300_000, 2))
    OpProfiler.enable()
    tall.sum(axis=1)
    print_dashboard(file=io.StringIO())
    OpProfiler.snapshot().findings()
    OpProfiler.snapshot().save(tmp_path / "run.ndprof")
    assert dict(OpProfiler.snapshot().op_counts) == {"sum": 1}


@pytest.mark.parametrize("step", ["reset", "disable", "snapshot"])
def test_the_profiler_can_be_driven_from_inside_an_op(step):
    def callback(row):
        getattr(OpProfiler, step)()
        OpProfiler.enable()
        return np.ones(1).sum()

    OpProfiler.enable()
    assert np.apply_along_axis(callback, 1, np.zeros((3, 2))).tolist() == [1, 1, 1]
    assert np.vectorize(callback)(A).tolist() == [1, 1, 1]
    OpProfiler.reset()
    A + A
    assert dict(OpProfiler.snapshot().op_counts) == {"add": 1}


def test_a_bad_option_is_named():
    with pytest.raises(TypeError, match="time_all"):
        OpProfiler.enable(time_all=True)
    assert not OpProfiler.is_enabled()
