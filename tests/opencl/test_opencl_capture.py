"""What is recorded of a pyopencl program."""

import json
import re
import threading
import time
from itertools import pairwise

import numpy as np
import pytest
from opencl_device import (
    SOURCE,
    context,
    device_name,
    has_shared_memory,
    is_pocl,
    queue,
    record,
    spin,
    twice,
)

# isort: split
import pyopencl as cl
import pyopencl.array as cla
import pyopencl.tools
from pyopencl import clmath, clrandom
from pyopencl.elementwise import ElementwiseKernel

from ndprof import OpProfiler, load, print_dashboard, section
from ndprof.graph.kernels import kernels
from ndprof.model.device import Command
from ndprof.model.merge import merge
from ndprof.profile import Profile
from ndprof.reports.exports import ExportOptions, chrome
from ndprof.summaries.overhead import site_overheads

HOST = np.arange(1, 65, dtype="f4")
READ_WRITE = cl.mem_flags.READ_WRITE
LONG = np.int32(20_000_000)


@pytest.fixture
def x():
    return cla.to_device(queue, HOST)


def expressions(profile, name):
    rows = next(group.rows for group in profile.by_op if group.key == name)
    return {profile.sources.expression(profile.context.site(row)) for row in rows}


@pytest.mark.parametrize(
    "code",
    [
        "a + b",
        "a + 2",
        "2 - a",
        "3 * a",
        "a / 4",
        "-a",
        "a.__iadd__(b)",
        "math.sin(a)",
        "xp.sum(a)",
        "a.copy()",
        "a.reshape(8, 8).T",
        "a[2:9]",
        "a[3]",
        "xp.zeros_like(a)",
    ],
)
def test_an_op_has_the_name_and_the_class_of_numpys(code, x):
    on_host = {"a": HOST.copy(), "b": HOST.copy(), "xp": np, "math": np}
    on_device = {"a": x, "b": x.copy(), "xp": cla, "math": clmath}
    with OpProfiler() as host:
        eval(code, on_host)
    with OpProfiler() as device:
        eval(code, on_device)
    assert device.profile.op_counts == host.profile.op_counts
    assert device.profile.class_counts == host.profile.class_counts
    assert {call.op.device for call in device.profile.data.calls} == {device_name}


def test_ops_are_found_at_their_expression_with_no_frame_of_pyopencl(x):
    def work():
        clmath.sin(x * 2)
        cl.enqueue_copy(queue, HOST.copy(), x.data)

    profile = record(work)
    assert expressions(profile, "multiply") == {"x * 2"}
    assert expressions(profile, "sin") == {"clmath.sin(x * 2)"}
    assert expressions(profile, "enqueue_copy") == {"cl.enqueue_copy(queue, HOST.copy(), x.data)"}
    assert "pyopencl" not in {frame.library for frame in profile.data.frames}


def test_generated_and_raw_kernels(x):
    halve = ElementwiseKernel(context, "float *x", "x[i] /= 2", "halve")

    def work():
        halve(x)
        clrandom.rand(queue, 8, "f4")
        twice(queue, x.shape, None, x.data)
        twice.set_args(x.data)
        cl.enqueue_nd_range_kernel(queue, twice, x.shape, None)
        twice(queue, (0,), None, x.data, allow_empty_ndrange=True)

    profile = record(work)
    assert profile.op_counts == {
        "ElementwiseKernel": 1,
        "random.rand": 1,
        "kernel.twice": 3,
        "finish": 1,
    }
    assert profile.class_counts == {"TransformOp": 1, "RandomOp": 1, "GridOp": 3, "WaitOp": 1}
    assert profile.device.launches == profile.device.completed_launches == 4
    assert profile.device.kernel_seconds > 0


def test_an_operator_that_declines_is_no_op(x):
    assert record(lambda: x == object()).op_counts == {"finish": 1}


def test_transfers_have_a_direction_and_a_size(x):
    square = np.zeros((8, 8), "f4")

    def work():
        cla.to_device(queue, HOST)
        buffer = cl.Buffer(context, READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=HOST[:10])
        cl.enqueue_copy(queue, buffer, bytes(12), is_blocking=False).wait()
        x[:5].get()
        x.get_async()[1].wait()
        origins = {"buffer_origin": (0, 0), "host_origin": (0, 0), "region": (8, 3)}
        cl.enqueue_copy(queue, square, x.data, buffer_pitches=(32,), host_pitches=(32,), **origins)
        x.map_to_host().base.release()
        x.copy()

    device = record(work).device
    assert device.bytes_to_device == 256 + 40 + 12
    assert device.bytes_to_host == 20 + 256 + 24
    assert (device.bytes_mapped, device.transfers, device.launches) == (256, 7, 0)
    assert device.transfer_seconds > 0


@pytest.mark.skipif(not has_shared_memory, reason="needs images and shared virtual memory")
def test_images_and_shared_memory():
    pixels = np.ones((4, 6), "f4")

    def work():
        image = cl.image_from_array(context, pixels, 1)
        cl.enqueue_copy(queue, pixels, image, origin=(0, 0), region=(3, 4))
        shared = cl.SVM(cl.csvm_empty(context, 64, "f4"))
        cl.enqueue_copy(queue, shared, HOST)
        cl.enqueue_copy(queue, np.empty_like(HOST), shared)

    profile = record(work)
    assert (profile.device.bytes_to_device, profile.device.bytes_to_host) == (96 + 256, 48 + 256)
    assert not profile.data.notes


def test_allocations_and_pool_use(x):
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))

    def work():
        for _ in range(5):
            cla.empty(queue, 100, "f4", allocator=pool)
            cl.Buffer(context, READ_WRITE, 100)

    device = record(work).device
    assert (device.allocations, device.pool_hits) == (1 + 5, 4)


def test_builds_are_set_against_run_time(x):
    def work():
        built = cl.Program(context, SOURCE).build()
        assert not hasattr(built, "thrice")
        built.twice(queue, x.shape, None, x.data)

    profile = record(work)
    assert profile.op_counts == {"build": 1, "Kernel": 1, "kernel.twice": 1, "finish": 1}
    (kernel,) = kernels(profile.commands)
    assert (kernel.name, kernel.builds, kernel.launches.commands) == ("twice", 1, 1)
    assert kernel.build_ns >= profile.device.build_seconds * 1e9 > 0
    assert kernel.run_ns == pytest.approx(profile.device.kernel_seconds * 1e9)


def test_a_blocking_read_is_not_blamed_for_the_kernel_before_it(x):
    target = np.empty_like(HOST)
    with OpProfiler() as run:
        kernel = spin(queue, (1,), None, x.data, LONG).profile
        started = time.perf_counter_ns()
        read = cl.enqueue_copy(queue, target, x.data).profile
        elapsed_ns = time.perf_counter_ns() - started
    device = run.profile.device
    assert device.kernel_seconds == (kernel.end - kernel.start) / 1e9
    assert device.transfer_seconds == (read.end - read.start) / 1e9
    # The device's clock may run a little faster than the host's, and a brief delay is no wait.
    assert device.wait_seconds * 1e9 >= 0.99 * (kernel.end - read.queued) - 3000
    blamed = next(group for group in run.profile.by_op if group.key == "enqueue_copy")
    assert blamed.total_ns + device.wait_seconds * 1e9 <= elapsed_ns


def test_the_device_is_idle_from_its_last_kernel_to_the_next(x):
    with OpProfiler() as run:
        first = spin(queue, (1,), None, x.data, LONG).profile
        queue.finish()
        second = twice(queue, x.shape, None, x.data).profile
        queue.finish()
    commands = run.profile.commands
    wait, last_wait = (commands.work([row]) for row in commands.of(Command.WAIT))
    assert wait.idle_ns == min(second.queued - first.end, wait.wait_ns) > 0
    assert last_wait.idle_ns == 0


def test_a_librarys_work_is_shown_at_the_users_line(run_program, tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/library.py").write_text("def double(x):\n    return x * 2\n")
    printed = run_program("""
        import sys, ndprof, numpy as np, pyopencl as cl, pyopencl.array as cla
        sys.path.append("site-packages")
        import library
        with ndprof.OpProfiler() as run:
            context = cl.create_some_context(interactive=False)
            queue = cl.CommandQueue(context)
            first = library.double(cla.to_device(queue, np.ones(8, "f4")))
            library.double(first).get()
        ndprof.print_dashboard(run.profile.with_replay(0), show="device", width=200)
    """)
    assert sorted(re.findall(r"multiply in library  program.py:(\d+)", printed)) == ["8", "9"]
    assert "axpb (float32)  program.py:8" in printed


def test_device_ops_are_not_given_numpys_fixed_cost(x):
    profile = record(lambda: (x * 2, HOST + 1))
    assert [site.op for site in site_overheads(profile.with_replay(0))] == ["add"]


def test_a_queue_made_while_profiling_is_timed(x):
    with OpProfiler() as run:
        new = cl.CommandQueue(context)
        twice(new, x.shape, None, x.data).wait()
    assert run.profile.device.kernel_seconds > 0


def test_an_earlier_queue_is_counted_and_its_time_is_unknown(x, capsys):
    earlier = cl.CommandQueue(context)
    with OpProfiler() as run:
        (x.with_queue(earlier) * 2).get()
    device = run.profile.device
    assert (device.launches, device.completed_launches, device.bytes_to_host) == (1, 1, 256)
    assert device.kernel_seconds is device.transfer_seconds is device.queue_delay_seconds is None

    print_dashboard(run.profile.with_replay(0), show="device", width=200)
    assert "1 launch, time unknown" in capsys.readouterr().out


def test_a_timed_queue_does_not_make_the_idle_time_of_another_known(x, capsys):
    earlier = cl.CommandQueue(context)
    with OpProfiler() as run:
        x.get()
        for _ in range(2):
            twice(earlier, x.shape, None, x.data)
            earlier.finish()
    print_dashboard(run.profile.with_replay(0), show="device", width=200)
    assert re.search(r"unknown  finish .* earlier.finish", capsys.readouterr().out)


def test_nothing_waits_for_a_command_that_has_not_run(x):
    gate = cl.UserEvent(context)
    try:
        with OpProfiler() as run:
            for _ in range(40):
                twice(queue, x.shape, None, x.data, wait_for=[gate])
        device = run.profile.device
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
        queue.finish()
    assert (device.launches, device.completed_launches, device.kernel_seconds) == (40, 0, None)


def test_times_arrive_after_the_profiler_is_disabled(x):
    gate = cl.UserEvent(context)
    OpProfiler.enable()
    twice(queue, x.shape, None, x.data, wait_for=[gate])
    OpProfiler.disable()
    gate.set_status(cl.command_execution_status.COMPLETE)
    queue.finish()
    assert OpProfiler.snapshot().device.kernel_seconds > 0


def test_host_and_device_ops_share_pairs_and_chains(x):
    def work():
        y = cla.to_device(queue, HOST + 1)
        y *= 2
        z = x + y
        np.sqrt(z.get())

    profile = record(work)
    names = ["add", "to_device", "multiply", "add", "get", "sqrt"]
    assert profile.op_pairs == dict.fromkeys(pairwise(names), 1)
    assert profile.inplace_chains == {("to_device", "multiply"): 1}
    assert profile.inverted_chains == {("multiply", "add"): 1}


def test_threads_with_a_queue_each():
    def launch(kernel):
        own = cl.CommandQueue(context)
        buffer = cl.Buffer(context, READ_WRITE, 256)
        for _ in range(300):
            kernel(own, (64,), None, buffer)
        own.finish()

    threads = [threading.Thread(target=launch, args=[twice.clone()]) for _ in range(4)]
    with OpProfiler(events=True) as run:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert (run.profile.device.launches, run.profile.device.untimed_launches) == (1200, 0)

    trace = json.loads(chrome.export(run.profile, ExportOptions()))["traceEvents"]
    tracks = {e["tid"] for e in trace if e["ph"] == "M" and device_name in e["args"]["name"]}
    on_queues = [event for event in trace if event.get("cat") == "launch"]
    assert len(tracks) == 4
    assert {event["tid"] for event in on_queues} == tracks
    assert len([event for event in on_queues if event["ph"] != "e"]) == 1200


def test_sections_files_and_merging(x, tmp_path):
    def work():
        with section("inner"):
            (x * 2).get()
        x * 3

    profile = record(work, warm=True).with_replay(0)
    profile.save(tmp_path / "run.ndprof")
    loaded = load(tmp_path / "run.ndprof")
    assert loaded.device == profile.device
    assert (loaded.only("inner").device.launches, loaded.device.launches) == (1, 2)
    doubled = Profile(merge([loaded.data, loaded.data])).device
    assert (doubled.launches, doubled.bytes_to_host) == (4, 512)
    assert doubled.kernel_seconds == pytest.approx(2 * loaded.device.kernel_seconds)


def test_totals_stay_exact_when_a_site_has_endless_shapes():
    sizes = range(1, 400)
    profile = record(lambda: [cla.to_device(queue, np.zeros(size, "u1")) for size in sizes])
    assert profile.device.bytes_to_device == sum(sizes)
    assert len(profile.data.rows) < len(sizes)


@pytest.mark.skipif(not is_pocl, reason="compares with PoCL's own trace")
def test_counts_on_pocl_equal_those_of_its_trace(run_program, tmp_path):
    printed = run_program("""
        import os
        os.environ.update(POCL_TRACING="text", POCL_TRACING_OPT="trace.txt")
        from ndprof import OpProfiler
        OpProfiler.enable()
        import numpy as np, pyopencl as cl, pyopencl.array as cla
        context = cl.create_some_context(interactive=False)
        queue = cl.CommandQueue(context)
        for size in (10, 300_000):
            x = cla.to_device(queue, np.ones(size, "f4"))
            for _ in range(20):
                x = x * 2 + x
                x[3] = 1
                x[3].get()
            cla.sum(x).get()
            cla.concatenate([x, cla.zeros_like(x)]).copy().get()
        queue.finish()
        profile = OpProfiler.snapshot()
        print(profile.device.launches, profile.device.transfers)
    """)
    trace = (tmp_path / "trace.txt").read_text()
    done = [
        len(re.findall(f"{kind} . complete", trace))
        for kind in ("ndrange_kernel", "(read|write)_buffer")
    ]
    assert list(map(int, printed.split())) == done
    assert min(done) > 40
