"""Times steps on a device, in a context of its own and on synthetic arrays."""

import functools
import operator
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.clmath
import pyopencl.elementwise
import pyopencl.tools

from ndprof.replay.device.steps import ALLOCATE, DOWNLOAD, UPLOAD, Step
from ndprof.replay.runner import OutOfBudgetError, silenced

#: A build cannot be cut short, so one starts only with this much time left. A kernel that the
#: program has run comes from the driver's cache, or from pyopencl's.
_CACHED_BUILD_NS, _NEW_BUILD_NS = 150_000_000, 1_000_000_000
#: The share of its time that a measurement may wait for a busy device.
_PATIENCE = 0.25
_BURST_NS = 4_000_000
_MOST_RUNS = 25
#: Operands, results and the host's copies of them.
_ARRAYS_ALIVE = 8

_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "negative": operator.neg,
    "absolute": operator.abs,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


@functools.cache
def _queue_on(name: str) -> Any:
    """pyopencl keeps a context for good once it has built for it, so there is one for a device."""
    devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    device = next(device for device in devices if device.name.strip() == name)
    return cl.CommandQueue(cl.Context([device]))


_built: set[tuple[str, object]] = set()


class Lab:
    """Starts nothing that is expected to end after the deadline."""

    def __init__(self, device: str, deadline: float, nbytes: int) -> None:
        self._device, self._deadline, self._nbytes = device, deadline, nbytes
        self._queue = _queue_on(device)
        self._wait_until_free()

    def host_ns(self, steps: Sequence[Step], size: int) -> float:
        """Time the steps in NumPy, which has no transfers to make."""
        computing = [step for step in steps if step.name not in (UPLOAD, DOWNLOAD)]
        arrays = self._host_arrays(steps, size)
        calls = [(getattr(np, step.name), _inputs(step, arrays)) for step in computing]
        return self._time(calls)

    def device_ns(
        self, steps: Sequence[Step], size: int, *, pooled: bool = False, novel: bool = False
    ) -> float:
        """Time the steps on the device. `novel` if the program has not run them as they are."""
        queue = self._queue
        pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue)) if pooled else None
        on_host = self._host_arrays(steps, size)
        arrays = {dtype: cl.array.to_device(queue, a, pool) for dtype, a in on_host.items()}
        calls: list[tuple[Callable[..., Any], Sequence[Any]]] = []
        for step in steps:
            if step.name == UPLOAD:
                calls.append((cl.array.to_device, (queue, on_host[step.dtype], pool)))
            elif step.name == DOWNLOAD:
                calls.append((arrays[step.dtype].get, ()))
            elif step.name == ALLOCATE:
                calls.append((cl.array.zeros_like, (arrays[step.dtype],)))
            else:
                calls.append((_device_function(step.name), _inputs(step, arrays)))
                self._build(step, novel, *calls[-1])
        return self._time([*calls, (queue.finish, ())])

    def fused_ns(self, parameters: str, formula: str, dtype: str, size: int) -> float:
        """Time one elementwise kernel, whose first parameter is its new result."""
        host = self._host_arrays([Step("", dtype)], size)[dtype]
        inputs = [
            cl.array.to_device(self._queue, host) if "*" in parameter else host.dtype.type(2)
            for parameter in parameters.split(",")[1:]
        ]
        like = next(each for each in inputs if isinstance(each, cl.array.Array))
        kernel = _fused_kernel(self._device, parameters, formula)

        def run() -> None:
            kernel(cl.array.empty_like(like), *inputs)

        self._build((parameters, formula), True, run, ())
        return self._time([(run, ()), (self._queue.finish, ())])

    def _left(self) -> float:
        return self._deadline - time.perf_counter_ns()

    def _wait_until_free(self) -> None:
        """A kernel that the program has left running would spoil the times, or never end."""
        buffer = cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, 1)
        event = cl.enqueue_fill(self._queue, buffer, np.zeros(1, np.uint8), 1)
        self._queue.flush()
        give_up = time.perf_counter_ns() + _PATIENCE * self._left()
        while event.command_execution_status > 0:
            if time.perf_counter_ns() > give_up:
                raise OutOfBudgetError
            time.sleep(0.0005)

    def _host_arrays(self, steps: Sequence[Step], size: int) -> dict[str, Any]:
        dtypes = {step.dtype for step in steps}
        nbytes = size * sum(np.dtype(dtype).itemsize for dtype in dtypes)
        if _ARRAYS_ALIVE * nbytes > self._nbytes or self._left() < 20 * nbytes:
            raise OutOfBudgetError
        # In every function's domain, and whole numbers become 1.
        values = np.linspace(0.1, 0.9, 251)
        return {d: np.resize((values + (d[1] != "f")).astype(d), size) for d in dtypes}

    def _build(
        self, key: object, novel: bool, function: Callable[..., Any], inputs: Sequence[Any]
    ) -> None:
        if (self._device, key) not in _built:
            if self._left() < (_NEW_BUILD_NS if novel else _CACHED_BUILD_NS):
                raise OutOfBudgetError
            with silenced():
                function(*inputs)
            self._queue.finish()
            _built.add((self._device, key))

    def _time(self, calls: Sequence[tuple[Callable[..., Any], Sequence[Any]]]) -> float:
        """Return the median time of a few passes, after one to warm up."""
        times: list[int] = []
        with silenced():
            while len(times) < 4 or (len(times) < _MOST_RUNS and sum(times[1:]) < _BURST_NS):
                if self._left() < min(times[1:], default=0):
                    raise OutOfBudgetError
                started = time.perf_counter_ns()
                for function, inputs in calls:
                    function(*inputs)
                times.append(time.perf_counter_ns() - started)
        return max(statistics.median_low(times[1:]), 1)


@functools.lru_cache(maxsize=64)
def _fused_kernel(device: str, parameters: str, formula: str) -> Any:
    return cl.elementwise.ElementwiseKernel(_queue_on(device).context, parameters, formula)


def _inputs(step: Step, arrays: dict[str, Any]) -> list[Any]:
    scalar = np.dtype(step.dtype).type(2)
    return [arrays[step.dtype] if is_array else scalar for is_array in step.arrays]


def _device_function(name: str) -> Any:
    in_clmath = getattr(cl.clmath, name.replace("arc", "a"), None)
    return _OPERATORS.get(name) or in_clmath or getattr(cl.array, name)
