"""The assertion, the budgets and the comparison for device code, and their example."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from opencl_device import SOURCE, context, device_name, queue, record, twice

# isort: split
import pyopencl as cl
import pyopencl.array as cla

from ndprof import OpProfiler
from ndprof.testing import assert_ran_on_device, assert_within_budget, compare_host_and_device

HOST = np.arange(1, 1001, dtype="f4")


def doubled(values, on=queue):
    return cla.to_device(on, values) * 2


def failure(assertion, *arguments, **keywords):
    with pytest.raises(AssertionError) as caught:
        assertion(*arguments, **keywords)
    return str(caught.value)


def test_a_completed_kernel_passes_on_the_device_that_ran_it():
    profile = record(lambda: doubled(HOST))
    assert_ran_on_device(profile)
    assert_ran_on_device(profile, device_name[:6].upper())
    assert f"they ran on {device_name}" in failure(assert_ran_on_device, profile, "abacus")


def test_the_failure_says_what_ran_instead_and_where():
    with OpProfiler() as run:
        np.sqrt(cla.to_device(queue, HOST).get())
    message = failure(assert_ran_on_device, run)
    assert "NumPy ran sqrt on the host, and pyopencl ran only " in message
    assert "test_opencl_testing.py" in message
    assert "np.sqrt(cla.to_device(queue, HOST).get())" in message
    assert "no array op ran at all" in failure(assert_ran_on_device, record(lambda: None))


def test_a_kernel_that_has_not_run_does_not_count():
    x, gate = cla.to_device(queue, HOST), cl.UserEvent(context)
    with OpProfiler() as run:
        twice(queue, x.shape, None, x.data, wait_for=[gate])
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert "1 kernel was launched, but none had finished" in failure(assert_ran_on_device, run)


@pytest.mark.parametrize(
    ("key", "amount"),
    [("launches", 2), ("transfers", 2), ("transferred", 8000), ("builds", 1), ("kernel_twice", 1)],
)
def test_budgets(key, amount):
    def work():
        x = doubled(HOST)
        cl.Program(context, SOURCE).build().twice(queue, x.shape, None, x.data)
        x.get()

    profile = record(work, warm=True)
    assert_within_budget(profile, **{key: amount}, enqueue_copy=0)
    assert "in work" in failure(assert_within_budget, profile, **{key: amount - 1})


@pytest.mark.parametrize("timed", [True, False])
def test_a_comparison_has_both_times_the_transfers_and_the_error(timed):
    def on_host(values):
        values *= 2.002
        return values

    on = queue if timed else cl.CommandQueue(context)
    before = HOST.copy()
    comparison = compare_host_and_device(on_host, lambda values: doubled(values, on), HOST)
    assert comparison.relative_error == pytest.approx(0.001, rel=0.01)
    assert (comparison.launches, comparison.transferred_bytes) == (1, 8000)
    assert comparison.host_seconds > 0
    assert comparison.device_seconds >= comparison.transfer_seconds > 0
    assert comparison.transfer_estimated == ("~" in str(comparison)) == (not timed)
    assert "to transfer 8.00 kB; relative error 1.0e-03" in str(comparison)
    np.testing.assert_array_equal(HOST, before)


def test_the_cholesky_example(pytester):
    shutil.copytree(Path(__file__).parents[2] / "examples/cholesky", pytester.path / "example")
    pytester.runpytest_subprocess("example").assert_outcomes(passed=4)
