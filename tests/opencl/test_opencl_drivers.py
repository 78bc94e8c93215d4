"""The figures stay true where drivers differ: in refusals, clocks, mappings and queues."""

import json

import numpy as np
import pytest
from opencl_device import SOURCE, context, has_shared_memory, queue, record, spin, twice

# isort: split
import pyopencl as cl
import pyopencl.array as cla

from ndprof import OpProfiler, PenaltyCause, load
from ndprof.graph.kernels import kernels
from ndprof.model.device import Command

HOST = np.arange(1, 65, dtype="f4")
LONG = np.int32(20_000_000)
OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
MAP = cl.map_flags


@pytest.fixture
def x():
    return cla.to_device(queue, HOST)


def new_kernel():
    """Return a kernel whose program is released."""
    return cl.Kernel(cl.Program(context, SOURCE).build(), "twice")


def test_a_kernel_that_outlives_its_program_stays_with_its_build(x):
    profile = record(lambda: new_kernel()(queue, x.shape, None, x.data))
    (kernel,) = kernels(profile.commands)
    assert (kernel.name, kernel.builds, kernel.launches.commands) == ("twice", 1, 1)
    assert not profile.data.notes


def test_a_kernel_from_before_the_profile_is_counted_without_its_program(x):
    kernel = new_kernel()
    profile = record(lambda: kernel(queue, x.shape, None, x.data))
    assert profile.op_counts["kernel.twice"] == profile.device.completed_launches == 1


def test_a_queue_that_outlives_its_context_is_counted():
    own = cl.Context(context.devices)
    earlier, buffer = cl.CommandQueue(own), cl.Buffer(own, cl.mem_flags.READ_WRITE, HOST.nbytes)
    del own
    profile = record(lambda: cl.enqueue_copy(earlier, buffer, HOST))
    assert profile.device.bytes_to_device == HOST.nbytes
    assert profile.device.devices == (queue.device.name.strip(),)


def test_a_driver_that_refuses_every_question_loses_no_command(run_program):
    printed = run_program(f"""
        import numpy as np, pyopencl as cl
        context = cl.create_some_context(interactive=False)
        queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 256)
        kernel = cl.Program(context, {SOURCE!r}).build().twice
        kernel(queue, (64,), None, buffer)

        def refuse(subject, question):
            raise cl.LogicError("clGetInfo failed")

        cl.Kernel.get_info = cl.CommandQueue.get_info = cl.Event.get_info = refuse
        import ndprof
        with ndprof.OpProfiler() as run:
            for _ in range(40):
                kernel(queue, (64,), None, buffer)
            cl.enqueue_copy(queue, np.empty(64, "f4"), buffer)
        print(run.profile.device.launches, run.profile.device.bytes_to_host)
    """)
    assert printed.split() == ["40", "256"]


def test_each_queue_is_recorded_with_its_order_and_its_context(x, tmp_path):
    other = cl.Context(context.devices)
    queues = [queue, cl.CommandQueue(context, properties=OUT_OF_ORDER), cl.CommandQueue(other)]
    record(lambda: [cla.to_device(each, HOST) for each in queues]).with_replay(0).save(
        tmp_path / "run.ndprof"
    )
    commands = load(tmp_path / "run.ndprof").commands
    first, second, third = sorted(
        commands.work(commands.of(Command.UPLOAD)).queues, key=lambda each: each.number
    )
    assert (first.in_order, second.in_order, third.in_order) == (True, False, True)
    assert first.context == second.context != third.context
    assert first.device == third.device


@pytest.mark.parametrize(
    ("flags", "uploaded", "mapped"),
    [
        (MAP.WRITE_INVALIDATE_REGION, 256, 0),
        (MAP.WRITE, 256, 0),
        (MAP.READ, 0, 256),
        (MAP.READ | MAP.WRITE, 0, 256),
    ],
)
def test_a_mapping_for_writing_is_an_upload(x, flags, uploaded, mapped):
    def work():
        for _ in range(20):
            x.map_to_host(flags=flags).base.release()
            twice(queue, x.shape, None, x.data)

    profile = record(work)
    device = profile.device
    assert (device.bytes_to_device, device.bytes_mapped) == (20 * uploaded, 20 * mapped)
    assert (device.transfers, device.bytes_to_host) == (20, 0)
    assert profile.penalty_tree(PenaltyCause.READ_BACK).events == (20 if mapped else 0)


def seconds_of(*events):
    return sum(event.profile.end - event.profile.start for event in events) / 1e9


def test_a_mapping_takes_the_time_of_its_unmapping_too(x):
    with OpProfiler() as run:
        host, mapping = cl.enqueue_map_buffer(queue, x.data, MAP.WRITE, 0, x.shape, x.dtype)
        unmapping = host.base.release()
        queue.finish()
    assert run.profile.device.transfer_seconds == pytest.approx(seconds_of(mapping, unmapping))


@pytest.mark.skipif(not has_shared_memory, reason="needs shared virtual memory")
def test_so_does_a_mapping_of_shared_memory():
    shared = cl.SVM(cl.csvm_empty(context, 64, "f4"))
    with OpProfiler() as run:
        mapping = shared.map(queue, flags=MAP.WRITE)
        unmapping = mapping.release()
        queue.finish()
    device = run.profile.device
    assert device.transfer_seconds == pytest.approx(seconds_of(mapping.event, unmapping))
    assert (device.transfers, device.bytes_to_device) == (1, 256)


def test_a_dropped_mapping_is_unmapped_once_and_followed(x):
    def fail():
        x.map_to_host(flags=MAP.WRITE)[64] = 1

    with OpProfiler(events=True) as run:
        x.map_to_host(flags=MAP.WRITE)[:] = 7
        with pytest.raises(IndexError):
            fail()
        queue.finish()
    on_queue = [event for event in run.profile.data.events if event.lane.name == "QUEUE"]
    assert (run.profile.device.transfers, len(on_queue)) == (2, 4)
    assert x.data.map_count == 0
    assert (x.get() == 7).all()


def test_a_migration_is_a_transfer_in_its_direction(x):
    flags = cl.mem_migration_flags

    def work():
        cl.enqueue_migrate_mem_objects(queue, [x.data, x.copy().data])
        cl.enqueue_migrate_mem_objects(queue, [x.data], flags.HOST)
        cl.enqueue_migrate_mem_objects(queue, [x.data], flags=flags.CONTENT_UNDEFINED)

    profile = record(work)
    assert profile.op_counts["enqueue_migrate"] == profile.device.transfers == 3
    assert (profile.device.bytes_to_device, profile.device.bytes_to_host) == (512, 256)


@pytest.mark.parametrize("properties", [0, OUT_OF_ORDER])
def test_waiting_behind_other_commands_is_no_part_of_a_build(x, properties):
    timed = properties | cl.command_queue_properties.PROFILING_ENABLE
    first = cl.CommandQueue(context, properties=timed)
    second = first if properties else cl.CommandQueue(context, properties=timed)
    units = (4 * queue.device.max_compute_units,)
    with OpProfiler() as run:
        ahead = spin(first, units, (1,), x.copy().data, np.int32(LONG // 4))
        first.flush()
        behind = twice(second, x.shape, None, x.data)
        cl.wait_for_events([ahead, behind])
    (kernel,) = [each for each in kernels(run.profile.commands) if each.name == "twice"]
    assert kernel.launches.startup_ns <= max(behind.profile.start - ahead.profile.end, 0)


CLOCKED = """
    import json, time, numpy as np, pyopencl as cl
    in_ns = cl.Event.get_profiling_info
    cl.Event.get_profiling_info = lambda event, stamp: int(in_ns(event, stamp) / {tick_ns})
    import ndprof
    context = cl.create_some_context(interactive=False)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
    spin = cl.Program(context, {source!r}).build().spin
    with ndprof.OpProfiler() as run:
        queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        events = []
        for _ in range(10):
            events.append(spin(queue, (1,), None, buffer, np.int32(100_000)))
            queue.finish()
            time.sleep(0.03)
    stamps = cl.profiling_info
    true_ns = sum(in_ns(event, stamps.END) - in_ns(event, stamps.START) for event in events)
    print(json.dumps([run.profile.device.kernel_seconds * 1e9 / true_ns, run.profile.data.notes]))
"""


@pytest.mark.parametrize(("tick_ns", "tolerance"), [(1, 0.01), (125 / 3, 0.1), (0.25, 0.1)])
def test_a_clock_that_gives_ticks_is_scaled_to_the_hosts(run_program, tick_ns, tolerance):
    ratio, notes = json.loads(run_program(CLOCKED.format(tick_ns=tick_ns, source=SOURCE)))
    assert ratio == pytest.approx(1, rel=tolerance)
    assert ["disagrees with the host's" in note for note in notes] == [True][: tick_ns != 1]


def test_a_mapping_that_discards_and_has_no_stamps_takes_the_time_of_its_unmapping(run_program):
    printed = run_program("""
        import numpy as np, pyopencl as cl
        stamp_of = cl.Event.get_profiling_info
        cl.Event.get_profiling_info = lambda event, stamp: (
            0 if event.command_type == cl.command_type.MAP_BUFFER else stamp_of(event, stamp)
        )
        import ndprof
        context = cl.create_some_context(interactive=False)
        buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4096)
        for flags in (cl.map_flags.WRITE_INVALIDATE_REGION, cl.map_flags.WRITE):
            with ndprof.OpProfiler() as run:
                queue = cl.CommandQueue(context)
                host, _ = cl.enqueue_map_buffer(queue, buffer, flags, 0, 4096, np.uint8)
                host.base.release()
                queue.finish()
            print(run.profile.device.transfer_seconds is not None)
    """)
    assert printed.split() == ["True", "False"]
