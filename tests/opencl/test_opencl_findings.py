"""Each cause on a device is found where it holds, and not once it is fixed."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opencl_device import SOURCE, context, program, queue, record, twice
from opencl_times import with_fixed_times

# isort: split
import pyopencl as cl
import pyopencl.array as cla
import pyopencl.tools
from pyopencl import clmath

from ndprof import PenaltyCause
from ndprof.pricing.budget import ReplayBudget
from ndprof.pricing.findings import price
from ndprof.profile import Profile
from ndprof.replay.device.timer import DeviceTimer
from ndprof.rules.registry import rule_named

HOST = np.linspace(1, 2, 1000, dtype="f4")
PASSES = 200
POOL = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))


def upload(values=HOST, **options):
    return cla.to_device(queue, values, **options)


def small_work():
    for step in range(PASSES):
        (upload(HOST + step) * 2).get()


def round_trips():
    x = upload()
    for _ in range(PASSES):
        x = upload(np.sqrt(x.get()))


def read_backs():
    x = upload()
    for _ in range(PASSES):
        x *= 1
        x.get()


def same_uploads():
    for _ in range(PASSES):
        upload()


def changed_uploads():
    values = HOST.copy()
    for step in range(PASSES):
        values[500] = step
        upload(values)


def waits():
    x = upload()
    for _ in range(20):
        twice(queue, x.shape, None, x.data)
        queue.finish()


def rebuilds():
    x = upload()
    for _ in range(3):
        cl.Program(context, SOURCE).build().twice(queue, x.shape, None, x.data)


def other_builds():
    for number in range(2):
        cl.Program(context, SOURCE).build([f"-DUNUSED={number}"])


def fetches():
    x = upload()
    for _ in range(30):
        cl.Kernel(program, "twice")(queue, x.shape, None, x.data)


def launches():
    x = upload()
    for _ in range(PASSES):
        twice(queue, x.shape, None, x.data)


def element_reads():
    x = upload()
    for index in range(PASSES):
        x[index].get()


def element_writes():
    x = upload()
    for index in range(PASSES):
        x[index] = 1


def chain(allocator=None):
    x = upload(allocator=allocator)
    for _ in range(PASSES):
        clmath.sin(x * 2 + x) - x


def shared_intermediate():
    x = upload()
    for _ in range(PASSES):
        y = x * 2
        kept = y + x, y - x
    return kept


def priced(function, **times):
    return with_fixed_times(record(function, warm=True), **times)


def replayed_here(profile):
    """Replay in this process, where a test can stand in for the device's times."""
    return Profile(price(profile.data, ReplayBudget(60)))


def found(profile, cause):
    return [finding for finding in profile.findings() if finding.cause is cause]


def expression(profile, finding):
    return profile.sources.expression(finding.stack[-1])


@pytest.mark.parametrize(
    ("cause", "faulty", "at", "sound"),
    [
        ("small_device_work", small_work, "upload(HOST + step) * 2", launches),
        ("round_trip", round_trips, "x.get()", small_work),
        ("read_back", read_backs, "x.get()", small_work),
        ("repeated_upload", same_uploads, "cla.to_device(queue, values", changed_uploads),
        ("idle_device", waits, "queue.finish()", launches),
        ("rebuilt_program", rebuilds, "cl.Program(context, SOURCE).build()", other_builds),
        ("refetched_kernel", fetches, 'cl.Kernel(program, "twice")', rebuilds),
        ("scalar_access", element_reads, "x[index].get()", read_backs),
        ("scalar_access", element_writes, "x[index]", launches),
        ("unfused_chain", chain, "clmath.sin(x * 2 + x) - x", shared_intermediate),
        ("unrepaid_build", other_builds, "cl.Program(context, SOURCE).build(", launches),
    ],
)
def test_a_cause_is_found_at_its_expression_and_only_there(cause, faulty, at, sound):
    cause = PenaltyCause(cause)
    profile = priced(faulty)
    (finding,) = found(profile, cause)
    assert expression(profile, finding).startswith(at)
    assert finding.lost_seconds > 0
    assert finding.speedup > 1
    assert (rule_named(finding.rule).cause, finding.safety, finding.patch) == (cause, "hint", "")
    assert profile.penalty_tree(cause).events > 0
    assert sum(each.lost_seconds for each in profile.findings()) <= profile.run_ns / 1e9

    profile = priced(sound)
    assert not found(profile, cause)
    assert profile.penalty_tree(cause).events == 0


def test_allocation_without_a_pool():
    cause = PenaltyCause.UNPOOLED_ALLOCATION
    assert record(chain).penalty_tree(cause).events == 4 * PASSES
    assert record(lambda: chain(POOL)).penalty_tree(cause).events == 0
    kept = []
    assert not record(lambda: kept.extend(upload() for _ in range(20))).penalty_tree(cause).events


@pytest.mark.parametrize(("saved_ns", "findings"), [(0, 0), (30_000, 1)])
def test_a_pool_is_advised_only_where_it_is_faster(monkeypatch, saved_ns, findings):
    def device_ns(timer, steps, size, pooled=False):
        return len(steps) * (50_000 - saved_ns * pooled)

    monkeypatch.setattr(DeviceTimer, "device_ns", device_ns)
    x = upload()
    profile = replayed_here(priced(lambda: [(x * 2).shape for _ in range(PASSES)]))
    advised = found(profile, PenaltyCause.UNPOOLED_ALLOCATION)
    assert [each.lost_seconds for each in advised] == findings * [pytest.approx(PASSES * 30e-6)]


def test_a_view_is_no_step_of_a_round_trip():
    def work():
        x = upload()
        for _ in range(PASSES):
            x = upload(x.get()[:])

    (finding,) = found(priced(work), PenaltyCause.ROUND_TRIP)
    assert "Leave it on the device" in finding.advice


@pytest.mark.parametrize(("kernel_ns", "findings"), [(2000, 1), (60_000_000, 0)])
def test_each_dtype_has_a_build_to_repay(kernel_ns, findings):
    def work():
        fresh = cl.Context(context.devices)
        own = cl.CommandQueue(fresh)
        for dtype in ("f4", "i4"):
            cla.to_device(own, HOST.astype(dtype)) * 2
        own.finish()

    profile = with_fixed_times(record(work), kernel_ns)
    unrepaid = found(profile, PenaltyCause.UNREPAID_BUILD)
    assert len(unrepaid) == findings
    for advice in (finding.advice for finding in unrepaid):
        assert "`axpb (float32)`, built in 50.2 ms and run for 2.00 us" in advice
        assert "`axpb (int32)`" in advice
        assert "each mix of dtypes" in advice


def test_fetching_a_kernel_again_is_no_part_of_its_build():
    def work():
        built = cl.Program(context, SOURCE).build()
        for _ in range(30):
            cl.Kernel(built, "twice")

    (finding,) = found(priced(work), PenaltyCause.UNREPAID_BUILD)
    assert "`twice`, built in 50.2 ms" in finding.advice


def test_a_kernel_that_never_ran_is_better_not_built():
    profile = priced(lambda: cl.Program(context, SOURCE).build().twice)
    (finding,) = found(profile, PenaltyCause.UNREPAID_BUILD)
    assert finding.advice.endswith("never run. Build a kernel only when it is first needed.")
    assert "host" not in finding.caveat


def test_the_break_even_size_is_measured():
    profile = priced(small_work).with_replay(60, megabytes=20)
    (finding,) = found(profile, PenaltyCause.SMALL_DEVICE_WORK)
    assert finding.measured
    assert re.search(r"(breaks even at about|every size tried, up to) [\d,]+ ", finding.advice)


def test_the_break_even_size_is_where_the_times_cross(monkeypatch):
    monkeypatch.setattr(DeviceTimer, "host_ns", lambda timer, steps, size: size)
    monkeypatch.setattr(DeviceTimer, "device_ns", lambda timer, steps, size, **options: 50_000)
    profile = replayed_here(priced(small_work))
    (finding,) = found(profile, PenaltyCause.SMALL_DEVICE_WORK)
    assert "breaks even at about 50,000 elements" in finding.advice


@pytest.mark.parametrize(("slowdown", "findings"), [(2, 0), (16, 1)])
def test_float64_is_blamed_only_on_a_device_that_is_slow_at_it(monkeypatch, slowdown, findings):
    def device_ns(timer, steps, size, **options):
        return 1000 * (slowdown if steps[0].dtype == "<f8" else 1)

    monkeypatch.setattr(DeviceTimer, "device_ns", device_ns)
    x = upload(np.linspace(0, 1, 1000))
    profile = priced(lambda: [clmath.sin(x) for _ in range(3)], kernel_ns=10_000_000)
    assert len(found(replayed_here(profile), PenaltyCause.DEVICE_FLOAT64)) == findings
    assert not found(profile.with_replay(0), PenaltyCause.DEVICE_FLOAT64)


def test_measuring_leaves_no_ops_in_a_running_profiler():
    profile = record(small_work, warm=True).with_replay(60, megabytes=1)
    assert record(profile.findings).op_counts == {"finish": 1}


LAYOUT_OPS = [
    "a + b",
    "a.T + b.T",
    "a.__iadd__(b)",
    "a * 2",
    "a > 5",
    "a.astype('f8')",
    "a.copy()",
    "xp.maximum(a, b)",
    "xp.sum(a)",
    "xp.take(a, indices)",
    "xp.dot(a, b) if xp is not np else np.sum(a * b)",
]


@settings(max_examples=120)
@given(
    st.sampled_from(LAYOUT_OPS),
    st.sampled_from([(3, 4), (4, 4), (1, 12), (2, 3, 2)]),
    st.sampled_from("CF"),
    st.sampled_from("CF"),
)
def test_a_wrong_result_is_reported_exactly_when_the_values_are_wrong(code, shape, first, second):
    values = np.arange(np.prod(shape), dtype="f4").reshape(shape)
    hosts = {"a": values.copy(first), "b": (values**2).copy(second)}
    hosts["indices"] = np.arange(values.size, dtype="i4")
    names = {name: upload(array) for name, array in hosts.items()} | {"xp": cla, "np": np}
    results = []
    profile = record(lambda: results.append(eval(code, names))).with_replay(0)
    is_right = np.array_equal(results[0].get(), eval(code, {**hosts, "xp": np, "np": np}))
    assert [each.wrong_result for each in profile.findings()].count(True) == (not is_right)


def test_a_wrong_result_stands_above_any_loss():
    x = upload(np.ones((4, 4), "f4"))

    def work():
        rebuilds()
        x + x.T
        x.T.get(ary=np.empty((4, 4), "f4"))

    profile = priced(work)
    first, second, third, *_ = profile.findings()
    assert {expression(profile, first), expression(profile, second)} == {
        "x + x.T",
        'x.T.get(ary=np.empty((4, 4), "f4"))',
    }
    assert (first.cause, first.wrong_result) == (PenaltyCause.MIXED_ORDER, True)
    assert third.lost_seconds > 0
