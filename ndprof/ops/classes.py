"""The class of a call, from the facts about its op and from its operands."""

import functools
import re

from ndprof.model.calls import Argument, Array, Call, Effect, Family, Items, Op
from ndprof.model.device import Command
from ndprof.ops.products import einsum_multiplies_matrices
from ndprof.ops.table import FACTS, UFUNC_METHODS, OpClass, facts_of

ELEMENTWISE_CLASSES = frozenset(
    {OpClass.SCALAR, OpClass.TRANSFORM, OpClass.PAIRWISE, OpClass.BROADCAST}
)

_BY_EFFECT = {
    Effect.VIEW: OpClass.VIEW,
    Effect.ELEMENT: OpClass.INDEXING,
    Effect.INSPECT: OpClass.INSPECT,
}
_BY_NAMESPACE = {
    "linalg": OpClass.LAPACK,
    "fft": OpClass.FFT,
    "random": OpClass.RANDOM,
    "char": OpClass.PAIRWISE,
    "strings": OpClass.PAIRWISE,
    "blas": OpClass.BLAS,
    "lapack": OpClass.LAPACK,
}
#: Ops whose plain name would mislead, or says nothing, by how their path ends.
_BY_TARGET = {
    r"scimath(_impl)?\.\w+": OpClass.PAIRWISE,
    r"\.matrix\.__[ri]?(mul|pow)__": OpClass.BLAS,
    r"UnaryOperation\.__call__": OpClass.TRANSFORM,
    r"(BinaryOperation|extrema_operation)\.__call__": OpClass.PAIRWISE,
    r"nd_grid\.__getitem__": OpClass.CREATION,
    r"AxisConcatenator\.__getitem__": OpClass.COPY,
}
_BY_COMMAND = {
    Command.LAUNCH: OpClass.GRID,
    Command.UPLOAD: OpClass.TRANSFER,
    Command.DOWNLOAD: OpClass.TRANSFER,
    Command.MAP: OpClass.TRANSFER,
    Command.COPY: OpClass.COPY,
    Command.FILL: OpClass.CREATION,
    Command.ALLOCATE: OpClass.CREATION,
    Command.BUILD: OpClass.BUILD,
    Command.FETCH: OpClass.BUILD,
    Command.WAIT: OpClass.WAIT,
}
#: The ops of pyopencl that NumPy lacks, or has with another meaning.
_ON_DEVICE = {
    name: op_class
    for op_class, names in {
        OpClass.TRANSFER: "get get_async map_to_host set to_device",
        OpClass.PAIRWISE: "ElementwiseKernel mul_add",
        OpClass.TRANSFORM: "imag real reverse",
        OpClass.ACCUMULATION: "ReductionKernel ScanKernel subset_dot subset_max subset_min",
        OpClass.INDEXING: "copy_if multi_put multi_take multi_take_put partition remove_if",
        OpClass.SORT: "BitonicSort KeyValueSorter RadixSort",
    }.items()
    for name in names.split()
}
#: The generalised ufuncs behind `numpy.linalg` and `numpy.fft`, by how their names start.
_LAPACK_KERNELS = ("cholesky", "det", "eig", "inv", "lstsq", "qr", "slogdet", "solve", "svd")
_FFT_KERNELS = ("fft", "ifft", "irfft", "rfft")
_SETTINGS = frozenset({"out", "where", "dtype", "casting", "order", "subok", "mode", "equal_nan"})


def op_class(call: Call) -> OpClass:
    op = call.op
    if op.command or op.kernel:
        return _BY_COMMAND[op.command or Command.LAUNCH]
    if call.effect is not Effect.COMPUTE and op.family not in (Family.RANDOM, Family.FORTRAN):
        return _BY_EFFECT[call.effect]
    found = _class_of_op(op)
    if found is OpClass.PAIRWISE:
        if op.name == "where" and len(call.arguments) == 1:
            return OpClass.INDEX_ACCUMULATION
        return _elementwise_class(call)
    if facts_of(op.name).converts and call.arguments and not call.arrays:
        return OpClass.CREATION
    return OpClass.BLAS if found is OpClass.META and einsum_multiplies_matrices(call) else found


@functools.lru_cache(maxsize=4096)
def _class_of_op(op: Op) -> OpClass:
    if op.device and op.name in _ON_DEVICE:
        return _ON_DEVICE[op.name]
    name = op.name.removeprefix("ma.")
    *namespaces, last = name.split(".")
    match op.family:
        case Family.RANDOM:
            return OpClass.RANDOM
        case Family.INDEX:
            return OpClass.INDEXING
        case Family.UFUNC_METHOD:
            return UFUNC_METHODS.get(last, UFUNC_METHODS["reduce"]).op_class
        case Family.UFUNC if not op.core_signature:
            return OpClass.PAIRWISE
        case Family.UFUNC if last.startswith(_LAPACK_KERNELS):
            return OpClass.LAPACK
        case Family.UFUNC if last.startswith(_FFT_KERNELS):
            return OpClass.FFT
    for ending, found in _BY_TARGET.items():
        if re.search(ending + "$", op.target):
            return found
    by_namespace = _BY_NAMESPACE.get(namespaces[-1]) if namespaces else None
    return FACTS[name].op_class if name in FACTS else by_namespace or facts_of(last).op_class


def _elementwise_class(call: Call) -> OpClass:
    inputs = call.arguments[: call.op.inputs] or [
        argument
        for argument, name in zip(call.arguments, call.names, strict=False)
        if name not in _SETTINGS
    ]
    if (call.op.inputs or len(inputs)) == 1:
        return OpClass.TRANSFORM
    shapes = [shape for argument in inputs if (shape := _shape(argument))]
    if inputs and len(shapes) < 2:
        return OpClass.SCALAR
    return OpClass.BROADCAST if len(set(shapes)) > 1 else OpClass.PAIRWISE


def _shape(argument: Argument) -> tuple[int, ...]:
    if isinstance(argument, Items):
        return (argument.length, *(_shape(argument.items[0]) if argument.items else ()))
    return argument.shape if isinstance(argument, Array) else ()
