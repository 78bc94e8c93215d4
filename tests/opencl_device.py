"""A real OpenCL device for tests. Importing this skips the test module where there is none."""

import subprocess
import sys

import pytest

from ndprof import OpProfiler

# Some drivers list a device that cannot build, or crash in the attempt.
PROBE = """
import numpy as np, pyopencl as cl, pyopencl.array
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
assert (cl.array.to_device(queue, np.ones(8, "f4")) * 2).get()[0] == 2
"""

_probe = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True, timeout=300)
if _probe.returncode:
    pytest.skip(
        "needs an OpenCL device: `pip install pyopencl mako`, and a driver such as Debian's"
        f" `apt install pocl-opencl-icd` ({(_probe.stderr.strip() or 'crashed').splitlines()[-1]})",
        allow_module_level=True,
    )

import pyopencl as cl  # noqa: E402
import pyopencl.characterize  # noqa: E402

SOURCE = """
__kernel void twice(__global float *x) { x[get_global_id(0)] *= 2; }
__kernel void spin(__global float *x, int rounds) {
    float value = x[0];
    for (int round = 0; round < rounds; round++) value = value * 0.5f + 1;
    x[0] = value;
}
"""

# One context for all tests, because pyopencl builds its kernels once for each.
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
program = cl.Program(context, SOURCE).build()
twice, spin = cl.Kernel(program, "twice"), cl.Kernel(program, "spin")
device_name = queue.device.name.strip()
has_shared_memory = cl.characterize.has_coarse_grain_buffer_svm(queue.device)
is_pocl = queue.device.platform.name == "Portable Computing Language"


def record(function, *, warm=False, **options):
    """Return the profile of a call and of the wait for its commands. `warm` builds first."""
    if warm:
        function()
        queue.finish()
    with OpProfiler(**options) as run:
        function()
        queue.finish()
    return run.profile
