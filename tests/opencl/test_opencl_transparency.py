"""A pyopencl program behaves as it does alone."""

import textwrap

import pytest
from opencl_device import cl

PROGRAM = """
import copy, gc, inspect, pickle, sys, traceback, warnings, weakref
{before}
import numpy as np, pyopencl as cl, pyopencl.array as cla
from pyopencl.array import to_device
from pyopencl.clmath import sin
{after}

def attempt(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            print(action())
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            print(type(error), str(error)[:60], [(f.name, f.lineno) for f in frames])
    print([(w.category.__name__, w.filename, w.lineno) for w in caught])

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
host = np.arange(64, dtype="f4")
x = to_device(queue, host)
attempt(lambda: sin(2 - x * 3).get().tobytes().hex())

flags = cl.command_queue_properties
for properties in (None, 0, flags.PROFILING_ENABLE, flags.OUT_OF_ORDER_EXEC_MODE_ENABLE, 1 << 20,
                   [cl.queue_properties.PROPERTIES, 0], "text"):
    def described():
        made = cl.CommandQueue(context, None, properties)
        event = cl.enqueue_marker(made)
        event.wait()
        print(made.properties, made.properties_array, event.command_queue.properties)
        return event.profile.end > 0
    attempt(described)

source = "__kernel void twice(__global float *x) {{ x[get_global_id(0)] *= 2; }}"
program = cl.Program(context, source).build()
attempt(lambda: (program.twice, program.twice) and None)
attempt(lambda: program.thrice)
attempt(lambda: cl.Program(context, source).num_devices)
attempt(lambda: cl.Kernel(program, "twice")(queue, (1,), None))
attempt(lambda: cl.Kernel(program, "twice")(None, (1,), None, x.data))
attempt(lambda: cl.enqueue_nd_range_kernel(queue, None, (1,), None))
attempt(lambda: x + x[:3])
attempt(lambda: x[64])
attempt(lambda: x[::2] * 2)
attempt(lambda: x + "text")
attempt(lambda: x.reshape())
attempt(lambda: bool(x[1]))
attempt(lambda: cla.empty(queue, -1, "f4"))
attempt(lambda: (cla.empty(queue, 0, "f4") * 2).get())
attempt(lambda: cl.Buffer(context, cl.mem_flags.READ_WRITE, 0))
attempt(lambda: cl.enqueue_copy(queue, np.empty(99, "f4"), x.data))
attempt(lambda: cl.enqueue_copy(queue, host.copy(), x.data, device_offset=0) and None)
with cl.CommandQueue(context) as closed:
    y = x.with_queue(closed)
attempt(lambda: y.get()[1])
attempt(lambda: closed.properties)

# The death of a transfer's event is what makes its data arrive.
large = to_device(queue, np.ones(4_000_000, "f4"))
target = np.zeros(4_000_000, "f4")
cl.enqueue_copy(queue, target, large.data, is_blocking=False)
print(target[-1], sys.getrefcount(target))

gc.disable()
y = x * 2
print(sys.getrefcount(y), sys.getrefcount(y.base_data), sorted(vars(y)), vars(y.base_data))
dead = weakref.ref(y)
del y
print(dead())

released = x * 2
queue.finish()
released.base_data.release()
print(released[1:].shape)

for function in (to_device, sin, cla.Array.get, cla.Array.__add__, cl.Program.build):
    print(inspect.isfunction(function), list(inspect.signature(function).parameters),
          function.__module__, function.__qualname__, function.__doc__)
    print(copy.copy(function) is function)
print(pickle.loads(pickle.dumps(to_device)) is to_device, {{exec: 1}}[exec])
{end}
"""
ENABLE = "import ndprof; ndprof.OpProfiler.enable()"
CHECK = """
profile = ndprof.OpProfiler.snapshot()
assert profile.op_counts["sin"] == 1 and profile.op_counts["to_device"] == 2, profile.op_counts
assert not profile.data.notes, profile.data.notes
"""


@pytest.mark.parametrize("when", ["before", "after"])
def test_values_errors_warnings_and_lifetimes_are_the_same(run_program, when):
    blanks = {"before": "", "after": "", "end": ""}
    alone = run_program(PROGRAM.format(**blanks))
    assert run_program(PROGRAM.format(**{**blanks, when: ENABLE, "end": CHECK})) == alone
    assert "PROFILING_INFO_NOT_AVAILABLE" in alone
    assert ("RepeatedKernelRetrieval" in alone) == hasattr(cl, "RepeatedKernelRetrieval")


def test_pyopencl_is_not_imported_for_a_program_that_does_not(run_program):
    printed = run_program("""
        import io, sys, ndprof, ndprof.testing, numpy as np
        ndprof.OpProfiler.enable()
        np.ones((500, 500)) + np.ones((500, 500), order="F")
        ndprof.print_dashboard(file=io.StringIO(), show="all")
        print([name for name in sys.modules if "opencl." in name or "pyopencl" in name])
        print(ndprof.OpProfiler.snapshot().device.launches)
    """)
    assert printed.split() == ["[]", "0"]


def test_a_saved_profile_is_reported_without_pyopencl(run_program):
    run_program("""
        import ndprof, numpy as np, pyopencl as cl, pyopencl.array as cla
        with ndprof.OpProfiler() as run:
            context = cl.create_some_context(interactive=False)
            queue = cl.CommandQueue(context)
            (cla.to_device(queue, np.ones(8, "f4")) * 2).get()
        run.profile.with_replay(0).save("run.ndprof")
    """)
    printed = run_program("""
        import sys, ndprof
        sys.modules["pyopencl"] = sys.modules["numpy"] = None
        ndprof.print_dashboard(ndprof.load("run.ndprof"), show="all")
    """)
    assert "OpenCL: 1 launch" in printed


def test_a_forked_child_leaves_the_parents_commands_alone(run_program):
    printed = run_program(
        textwrap.dedent("""
        import os, ndprof, numpy as np, pyopencl as cl
        ndprof.OpProfiler.enable()
        context = cl.create_some_context(interactive=False)
        queue, gate = cl.CommandQueue(context), cl.UserEvent(context)
        buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 8)
        cl.enqueue_fill(queue, buffer, np.uint8(0), 8, wait_for=[gate])
        if not os.fork():
            print(ndprof.OpProfiler.snapshot().total_ops, flush=True)
            os._exit(0)
        os.wait()
        gate.set_status(0)
        queue.finish()
        print(ndprof.OpProfiler.snapshot().op_counts["enqueue_fill"])
    """),
        "-Wignore",
    )
    assert printed.split() == ["0", "1"]
