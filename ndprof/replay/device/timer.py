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

from ndprof.model.device import Device, identify
from ndprof.replay.comparison import tolerance
from ndprof.replay.device.fused import FusedKernel, Kind, Operand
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
#: A fused kernel is checked on this many combinations of awkward values, with each of the scalars.
_CHECKED_ELEMENTS = 4096
_CHECKED_SCALARS = (2, -0.5, np.inf, np.nan)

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
def _open(wanted: Device) -> tuple[Any, Any]:
    """Return a context and a queue on a device. No other platform's devices are even listed.

    pyopencl keeps a context for good once it has built for it, so there is one for a device.
    """
    platforms = [each for each in cl.get_platforms() if each.name == wanted.platform]
    devices = (device for platform in platforms for device in platform.get_devices())
    context = cl.Context([next(device for device in devices if identify(device) == wanted)])
    return context, cl.CommandQueue(context)


_built: set[tuple[Device, object]] = set()


class DeviceTimer:
    """Starts nothing that is expected to end after the deadline."""

    def __init__(self, device: Device, deadline: float, nbytes: int) -> None:
        self._device, self._deadline, self._nbytes = device, deadline, nbytes
        self._context, self._queue = _open(device)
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
                calls.append((_device_function(step.name, queue), _inputs(step, arrays)))
                self._build(step, novel, *calls[-1])
        return self._time([*calls, (queue.finish, ())])

    def fused_ns(self, kernel: FusedKernel, size: int) -> float:
        host = self._host_arrays([Step("", kernel.dtype)], size)[kernel.dtype]
        inputs = [self._operand(operand, host, 2) for operand in kernel.inputs]
        fused = self._fused(kernel, inputs)
        return self._time([(fused, inputs), (self._queue.finish, ())])

    def agrees(self, kernel: FusedKernel) -> bool:
        """Whether a kernel gives what pyopencl's own ops give, on NaN, zeros and extremes too."""
        limits, random = np.finfo(kernel.dtype), np.random.default_rng(0)
        magnitudes = np.array([0, limits.tiny, 0.3, 1, 2, 7.5, limits.max, np.inf], kernel.dtype)
        awkward = np.concatenate([magnitudes, -magnitudes, np.full(1, np.nan, kernel.dtype)])
        for scalar in _CHECKED_SCALARS:
            values = {
                operand: self._operand(operand, random.choice(awkward, _CHECKED_ELEMENTS), scalar)
                for operand in kernel.inputs
            }
            inputs = list(values.values())
            with silenced():
                actual = self._fused(kernel, inputs)(*inputs).get()
                for number, (op, operands) in enumerate(kernel.statements):
                    function = _device_function(op, self._queue)
                    given = [values[each] for each in operands]
                    self._build((op, kernel.dtype, *map(type, given)), False, function, given)
                    values[Operand(Kind.TEMPORARY, number)] = expected = function(*given)
                error = tolerance([kernel.dtype])
                if not np.allclose(actual, expected.get(), error, error, equal_nan=True):
                    return False
        return True

    def _operand(self, operand: Operand, host: Any, scalar: float) -> Any:
        if operand.kind is Kind.SCALAR:
            return host.dtype.type(scalar)
        values = host if operand.kind is Kind.ARRAY else np.array(scalar, host.dtype)
        return cl.array.to_device(self._queue, values)

    def _fused(self, kernel: FusedKernel, inputs: Sequence[Any]) -> Callable[..., Any]:
        """Return the built kernel, as a function that makes its result."""
        launch = _elementwise(self._device, kernel)
        like = next(each for each in inputs if each.shape)

        def fused(*operands: Any) -> Any:
            launch(result := cl.array.empty_like(like), *operands)
            return result

        self._build(kernel, True, fused, inputs)
        return fused

    def _left(self) -> float:
        return self._deadline - time.perf_counter_ns()

    def _wait_until_free(self) -> None:
        """A kernel that the program has left running would spoil the times, or never end."""
        buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, 1)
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
def _elementwise(device: Device, kernel: FusedKernel) -> Any:
    return cl.elementwise.ElementwiseKernel(_open(device)[0], kernel.parameters, kernel.body)


def _inputs(step: Step, arrays: dict[str, Any]) -> list[Any]:
    scalar = np.dtype(step.dtype).type(2)
    return [arrays[step.dtype] if is_array else scalar for is_array in step.arrays]


def _device_function(name: str, queue: Any) -> Any:
    if name in ("maximum", "minimum"):  # which look for the queue in their first operand
        return functools.partial(getattr(cl.array, name), queue=queue)
    in_clmath = getattr(cl.clmath, name.replace("arc", "a"), None)
    return _OPERATORS.get(name) or in_clmath or getattr(cl.array, name)
