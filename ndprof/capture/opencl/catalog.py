"""pyopencl's callables: which are ops, under which names, and which reach the driver."""

from typing import NamedTuple

from ndprof.capture.catalog import COMPARISONS
from ndprof.model.calls import Family
from ndprof.model.device import MIGRATION, Command


class Function(NamedTuple):
    """An op that pyopencl writes in Python."""

    name: str
    family: Family
    #: How many of the operands are inputs, for an op that NumPy has as a ufunc.
    inputs: int = 0
    #: The parameter that it overwrites, unless that is `out`.
    destination: str = ""
    #: `reflected` or `in place` for an operator, `constructor` for an `__init__`.
    form: str = ""


class Native(NamedTuple):
    """A compiled function. In `parameters`, the name of one that rows leave out starts with `-`."""

    name: str
    command: Command | None
    parameters: str
    destination: str = ""
    form: str = ""


#: Parameters of the Python functions that say where and when an op runs, and not what it does.
PLUMBING = frozenset(
    "allocator array_queue async_ cache_dir cq devices queue return_event wait_for".split()  # noqa: SIM905
)

_OPERATORS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "pow": "power",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}
_UNARY = {"__neg__": "negative", "__abs__": "absolute", "__invert__": "invert", "conj": "conjugate"}
_UNARY_MATH = """
    acos acosh acospi asin asinh asinpi atan atanh atanpi cbrt ceil cos cosh cospi erf erfc exp exp2
    exp10 expm1 fabs floor frexp hankel_01 ilogb lgamma log log2 log10 log1p logb modf nan rint
    round sin sinh sinpi sqrt tan tanh tanpi tgamma trunc
"""
_BINARY_MATH = "atan2 atan2pi bessel_jn bessel_yn fmod ldexp"


def _same_names(
    names: str, family: Family, owner: str = "", inputs: int = 0
) -> dict[str, Function]:
    return {owner + name: Function(name, family, inputs) for name in names.split()}


def _math(names: str, inputs: int) -> dict[str, Function]:
    """OpenCL's `acos` is NumPy's `arccos`."""
    return {
        name: Function("arc" + name[1:] if name[0] == "a" else name, Family.UFUNC, inputs)
        for name in names.split()
    }


def _operators() -> dict[str, Function]:
    """Forward forms come first: pyopencl uses some of them as the reflected form too."""
    forms = {"": "", "r": "reflected", "i": "in place"}
    binary = {
        f"Array.__{prefix}{member}__": Function(name, Family.UFUNC, 2, form=form)
        for prefix, form in forms.items()
        for member, name in (_OPERATORS if prefix else _OPERATORS | COMPARISONS).items()
    }
    return binary | {
        f"Array.{key}": Function(name, Family.UFUNC, 1) for key, name in _UNARY.items()
    }


def _random(name: str, destination: str = "") -> Function:
    return Function(f"random.{name}", Family.RANDOM, destination=destination)


def _called(*classes: str) -> dict[str, Function]:
    return {f"{name}.__call__": Function(name.lstrip("_"), Family.OPENCL) for name in classes}


#: By module, then by the path within it. A path that a release lacks is passed over.
FUNCTIONS: dict[str, dict[str, Function]] = {
    "pyopencl": {},
    "pyopencl.array": {
        **_operators(),
        **_same_names(
            "all any astype copy get imag mul_add ravel real reshape reverse squeeze transpose view"
            " with_queue get_async map_to_host",
            Family.METHOD,
            "Array.",
        ),
        **_same_names(
            "all any arange as_strided concatenate cumsum diff dot empty_like hstack max min"
            " multi_put multi_take multi_take_put reshape stack subset_dot subset_max subset_min"
            " sum take to_device transpose vdot zeros zeros_like",
            Family.FUNCTION,
        ),
        **_same_names("logical_and logical_or maximum minimum", Family.UFUNC, inputs=2),
        "logical_not": Function("logical_not", Family.UFUNC, 1),
        "if_positive": Function("where", Family.FUNCTION),
        "Array.T": Function("transpose", Family.ATTRIBUTE),
        "Array.__bool__": Function("get", Family.METHOD),
        "Array.__init__": Function("empty", Family.FUNCTION, form="constructor"),
        "Array.__getitem__": Function("getitem", Family.INDEX),
        "Array.__setitem__": Function("setitem", Family.INDEX),
        "Array.setitem": Function("setitem", Family.INDEX),
        "Array.fill": Function("fill", Family.METHOD, destination="self"),
        "Array.set": Function("set", Family.METHOD, destination="self"),
    },
    "pyopencl.clmath": _math(_UNARY_MATH, 1) | _math(_BINARY_MATH, 2),
    "pyopencl.clrandom": {
        "rand": _random("rand"),
        "fill_rand": _random("rand", "result"),
        "Random123GeneratorBase.uniform": _random("uniform"),
        "Random123GeneratorBase.fill_uniform": _random("uniform", "ary"),
        "Random123GeneratorBase.normal": _random("normal"),
        "Random123GeneratorBase.fill_normal": _random("normal", "ary"),
    },
    "pyopencl.elementwise": _called("ElementwiseKernel"),
    "pyopencl.reduction": _called("ReductionKernel"),
    "pyopencl.scan": dict.fromkeys(
        _called("GenericScanKernel", "GenericDebugScanKernel", "_LegacyScanKernelBase"),
        Function("ScanKernel", Family.OPENCL),
    ),
    "pyopencl.algorithm": {
        **_same_names("copy_if partition remove_if unique", Family.FUNCTION),
        **_called("KeyValueSorter", "ListOfListsBuilder", "RadixSort"),
    },
    "pyopencl.bitonic_sort": _called("BitonicSort"),
}

#: Functions of the top-level module. They hold pyopencl's own cache, which is part of a build.
BUILDERS = {
    "Program.build": Native("build", Command.BUILD, "-program -options -devices -cache_dir"),
    "link_program": Native("link_program", Command.BUILD, "-context -program -options -devices"),
}

_WHEN = "-wait_for -is_blocking"
_RECT = f"-queue mem hostbuf -buffer_origin -host_origin -region -pitches -host_pitches {_WHEN}"
_PITCHED = f"-queue mem -origin -region hostbuf -row_pitch -slice_pitch {_WHEN}"
_MAPPED = f"shape dtype -order -strides {_WHEN}"
_REGION = "-src_origin -dst_origin -region"
_POOL = Native("allocate", Command.ALLOCATE, "-pool size")
_ALLOCATOR = Native("allocate", Command.ALLOCATE, "-allocator size")
_MIGRATION = Native(MIGRATION, Command.UPLOAD, "-queue mem_objects -flags -wait_for")


def _copy(command: Command, parameters: str, destination: str) -> Native:
    return Native("enqueue_copy", command, parameters, destination)


def _allocation(name: str, parameters: str) -> Native:
    return Native(name, Command.ALLOCATE, f"-self -context {parameters}", form="constructor")


#: By the path within the extension module.
NATIVES = {
    "Kernel.__call__": Native("", None, "-kernel -queue global_size local_size"),
    "enqueue_nd_range_kernel": Native(
        "",
        Command.LAUNCH,
        "-queue -kernel global_work_size local_work_size -global_work_offset -wait_for -g_times_l"
        " -allow_empty_ndrange",
    ),
    "Kernel.__init__": Native("Kernel", Command.FETCH, "-self -program -name"),
    "_enqueue_read_buffer": _copy(
        Command.DOWNLOAD, f"-queue mem hostbuf -src_offset {_WHEN}", "hostbuf"
    ),
    "_enqueue_write_buffer": _copy(
        Command.UPLOAD, f"-queue mem hostbuf -dst_offset {_WHEN}", "mem"
    ),
    "_enqueue_read_buffer_rect": _copy(Command.DOWNLOAD, _RECT, "hostbuf"),
    "_enqueue_write_buffer_rect": _copy(Command.UPLOAD, _RECT, "mem"),
    "_enqueue_read_image": _copy(Command.DOWNLOAD, _PITCHED, "hostbuf"),
    "_enqueue_write_image": _copy(Command.UPLOAD, _PITCHED, "mem"),
    "_enqueue_copy_buffer": _copy(
        Command.COPY, "-queue src dst -byte_count -src_offset -dst_offset -wait_for", "dst"
    ),
    "_enqueue_copy_buffer_rect": _copy(
        Command.COPY, f"-queue src dst {_REGION} -src_pitches -dst_pitches -wait_for", "dst"
    ),
    "_enqueue_copy_image": _copy(Command.COPY, f"-queue src dest {_REGION} -wait_for", "dest"),
    "_enqueue_copy_image_to_buffer": _copy(
        Command.COPY, "-queue src dest -origin -region -offset -wait_for", "dest"
    ),
    "_enqueue_copy_buffer_to_image": _copy(
        Command.COPY, "-queue src dest -offset -origin -region -wait_for", "dest"
    ),
    "_enqueue_svm_memcpy": _copy(
        Command.COPY, "-queue -is_blocking dst src -wait_for -byte_count", "dst"
    ),
    "_enqueue_fill_buffer": Native(
        "enqueue_fill", Command.FILL, "-queue mem pattern -offset size -wait_for", "mem"
    ),
    "enqueue_fill_image": Native(
        "enqueue_fill", Command.FILL, "-queue mem -color -origin -region -wait_for", "mem"
    ),
    "_enqueue_svm_memfill": Native(
        "enqueue_fill", Command.FILL, "-queue dst pattern -byte_count -wait_for", "dst"
    ),
    "enqueue_map_buffer": Native(
        "enqueue_map_buffer", Command.MAP, f"-queue buf -flags -offset {_MAPPED}"
    ),
    "enqueue_map_image": Native(
        "enqueue_map_image", Command.MAP, f"-queue img -flags -origin -region {_MAPPED}"
    ),
    "_enqueue_svm_map": Native("map", Command.MAP, "-queue -is_blocking -flags svm -wait_for size"),
    "enqueue_migrate_mem_objects": _MIGRATION,
    "_enqueue_svm_migrate_mem": _MIGRATION,
    "Buffer.__init__": _allocation("Buffer", "-flags size hostbuf"),
    "Image._custom_init": _allocation("Image", "-flags -format -shape -pitches -hostbuf"),
    "SVMAllocation.__init__": _allocation("SVMAllocation", "size -alignment -flags -queue"),
    "AllocatorBase.__call__": _ALLOCATOR,
    "SVMAllocator.__call__": _ALLOCATOR,
    "MemoryPool.__call__": _POOL,
    "MemoryPool.allocate": _POOL,
    "SVMPool.__call__": _POOL,
    "CommandQueue.finish": Native("finish", Command.WAIT, "-queue"),
    "Event.wait": Native("wait", Command.WAIT, "-event"),
    "wait_for_events": Native("wait_for_events", Command.WAIT, "-events"),
}
