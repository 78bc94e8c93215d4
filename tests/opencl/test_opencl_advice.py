"""Following the advice for a device leaves the results as they were."""

import functools
import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from opencl_device import context, is_pocl, queue, record, twice
from opencl_times import with_fixed_times

# isort: split
import pyopencl as cl
import pyopencl.array as cla
from pyopencl import clmath
from pyopencl.elementwise import ElementwiseKernel

from ndprof import PenaltyCause
from ndprof.graph.device_graph import DeviceGraph
from ndprof.model.device import identify
from ndprof.penalties.device.launches import chains
from ndprof.pricing.budget import ReplayBudget
from ndprof.pricing.findings import price
from ndprof.replay.device import fused
from ndprof.replay.device.timer import DeviceTimer
from ndprof.rules.device.fusion import fuse

HOST = np.linspace(1, 2, 1000, dtype="f4")
PASSES = 20
TIMED = cl.command_queue_properties.PROFILING_ENABLE
OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
elsewhere = cl.Context(context.devices)


def launch_and_wait(*queues, also=lambda x: None):
    x = cla.to_device(queues[0], HOST)
    for _ in range(PASSES):
        for each in queues:
            twice(each, x.shape, None, x.data)
            cl.Buffer(context, cl.mem_flags.READ_WRITE, 8)
            x.with_queue(each).copy()
            also(x)
            each.finish()


def new_queue(properties=0, within=context):
    return cl.CommandQueue(within, properties=TIMED | properties)


def beside_another_context():
    launch_and_wait(queue)
    cla.to_device(new_queue(within=elsewhere), HOST)


def with_shared_memory():
    cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR, hostbuf=HOST.copy())
    launch_and_wait(queue)


@pytest.mark.parametrize(
    ("work", "spares_waits", "takes_a_pool"),
    [
        (lambda: launch_and_wait(queue), True, True),
        (beside_another_context, True, True),
        (lambda: launch_and_wait(queue, new_queue()), False, False),
        (lambda: launch_and_wait(*(new_queue() for _ in range(12))), False, False),
        (lambda: launch_and_wait(new_queue(OUT_OF_ORDER)), False, False),
        (lambda: launch_and_wait(queue, also=lambda x: x.get_async()), False, True),
        (with_shared_memory, False, True),
    ],
    ids=["one", "contexts", "two", "many", "out of order", "non-blocking", "shared"],
)
def test_advice_that_rests_on_order_needs_one_in_order_queue(work, spares_waits, takes_a_pool):
    profile = with_fixed_times(record(work, warm=True))
    rules = {finding.rule for finding in profile.findings()}
    assert ("wait-in-loop" in rules) == spares_waits
    assert bool(profile.penalty_tree(PenaltyCause.IDLE_DEVICE).events) == spares_waits
    assert bool(profile.penalty_tree(PenaltyCause.UNPOOLED_ALLOCATION).events) == takes_a_pool
    assert takes_a_pool or "unpooled-allocation" not in rules


def kernel_for(code, **names):
    """Return the kernel that is advised for an expression in a loop."""
    loop = compile(f"for _ in range({PASSES}):\n    {code}", "loop", "exec")
    profile = record(lambda: exec(loop, {"cla": cla, "clmath": clmath, **names}))
    (chain,) = chains(DeviceGraph(profile.penalties.flow))
    return fuse(chain)


def run_kernel(kernel, *inputs):
    launch = eval(kernel.code, {"ElementwiseKernel": ElementwiseKernel, "context": context})
    launch(result := cla.empty_like(inputs[0]), *inputs)
    return result.get()


AWKWARD = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.1, 3e38, -3e38, 1e-30], "f4")


@pytest.mark.parametrize(
    ("code", "scalars"),
    [
        ("cla.maximum(x * two + two, two)", (2, 2, 2)),
        ("cla.minimum(x + y, x)", ()),
        ("two / -x", (2,)),
        ("two / (x * -two)", (-2, 2)),
        ("x * y - y", ()),
        ("clmath.sqrt(x / two) ** two", (2, 2)),
    ],
)
def test_the_advised_kernel_gives_what_pyopencl_gives(code, scalars):
    x, y = (cla.to_device(queue, grid.ravel()) for grid in np.meshgrid(AWKWARD, AWKWARD))
    names = {"x": x, "y": y, "two": np.float32(2)}
    kernel = kernel_for(code, **names)
    arrays = [names[name] for name in code.replace("maximum", "") if name in "xy"]
    given = {fused.Kind.ARRAY: iter(arrays), fused.Kind.SCALAR: iter(scalars)}
    inputs = [next(given[operand.kind]) for operand in kernel.inputs]
    expected = eval(code, {"cla": cla, "clmath": clmath, **names}).get()
    np.testing.assert_allclose(run_kernel(kernel, *inputs), expected, rtol=1e-6)


def test_slices_of_one_array_are_separate_inputs_and_the_whole_is_one():
    def inputs(code):
        made_once = "u = u if _ else cla.to_device(queue, host); "
        return [each.name for each in kernel_for(made_once + code, queue=queue, host=HOST).inputs]

    assert inputs("(u[1:] - u[:-1]) * u[1:]") == ["x0", "x1", "x2"]
    assert inputs("(u - 1) * u") == ["x0", "c0"]


def expressions(leaves):
    unary = st.sampled_from(["-({})", "abs({})", "clmath.exp({})", "clmath.floor({})"])
    binary = st.sampled_from(
        ["({}) + ({})", "({}) - ({})", "({}) * ({})", "({}) / ({})", "maximum({}, {})"]
    )
    scalars = st.sampled_from(["two", "total"])
    return st.one_of(
        st.builds(str.format, unary, leaves),
        st.builds(str.format, binary, leaves, leaves | scalars),
        st.builds(str.format, binary, st.just("two"), leaves),
    )


def timer():
    return DeviceTimer(identify(queue.device), deadline=float("inf"), nbytes=10**9)


@settings(max_examples=6)
@given(expressions(expressions(st.just("x") | expressions(st.just("x")))))
@example("x / total - x * x")
def test_a_kernel_for_any_chain_passes_replays_own_check(code):
    x = cla.to_device(queue, HOST)
    total = cla.to_device(queue, np.array(3, "f4"))
    maximum = functools.partial(cla.maximum, queue=queue)
    assert timer().agrees(kernel_for(code, x=x, two=np.float32(2), total=total, maximum=maximum))


def test_a_kernel_that_fails_that_check_is_not_shown(monkeypatch):
    x = cla.to_device(queue, HOST)
    code = "cla.maximum(x + x, x)"
    work = lambda: [cla.maximum(x + x, x).shape for _ in range(200)]  # noqa: E731
    data = with_fixed_times(record(work, warm=True)).data

    def advice(budget):
        (finding,) = [each for each in price(data, budget).findings if each.rule == "unfused-chain"]
        return finding.advice

    assert kernel_for(code, x=x).code in advice(None)
    monkeypatch.setitem(fused.FORMULAS, "maximum", "fmax({0}, {1})")
    assert "make `ElementwiseKernel` once" in advice(ReplayBudget(60))


@pytest.mark.skipif(not is_pocl, reason="needs a driver that can list one device twice")
def test_on_pocl_identical_devices_are_kept_apart_and_replay_opens_the_one_at_work(run_program):
    printed = run_program("""
        import json, os
        os.environ["POCL_DEVICES"] = "pthread pthread pthread"
        import numpy as np, pyopencl as cl, pyopencl.array as cla
        from ndprof import OpProfiler
        from ndprof.pricing.budget import ReplayBudget
        from ndprof.pricing.findings import price

        devices = cl.create_some_context(interactive=False).devices[0].platform.get_devices()
        contexts = [cl.Context([device]) for device in devices[:2]]
        with OpProfiler() as run:
            first, second = map(cl.CommandQueue, contexts)
            cla.to_device(first, np.ones(8, "f4"))
            x = cla.zeros(second, 500_000, "f4")
            for k in range(30):
                x * k
            second.finish()

        opened, real = [], cl.Context
        cl.Context = lambda given: opened.extend(map(devices.index, given)) or real(given)
        price(run.profile.data, ReplayBudget(30))
        print(json.dumps([devices[0].name.strip(), run.profile.device.devices, opened]))
    """)
    name, used, opened = json.loads(printed)
    assert used == [name, f"{name} #2"]
    assert opened == [1]
