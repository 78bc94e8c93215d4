"""Hooks that count no op. They watch memory, deaths, and the arrival of things to hook."""

from __future__ import annotations

import _imp
from collections.abc import Callable, Iterable
from types import BuiltinFunctionType, CodeType, ModuleType
from typing import Any

import cython
from cython.cimports.ndprof.capture.core import native, observers
from cython.cimports.ndprof.capture.core.clock import op_clock_ns
from cython.cimports.ndprof.capture.core.histories import chain_of, followed
from cython.cimports.ndprof.capture.core.hooks import (
    adopt_dispatcher,
    adopt_ufunc,
    disguise,
    original_of,
)
from cython.cimports.ndprof.capture.core.lineage import (
    SCRATCH,
    expose,
    note_death,
    note_look,
    note_read,
)
from cython.cimports.ndprof.capture.core.native import (
    Flag,
    Native,
    Obj,
    Pointer,
    Pointers,
    Size,
    Type,
)
from cython.cimports.ndprof.capture.core.patch import attribute_of, definition_of, replace_slot
from cython.cimports.ndprof.capture.core.rows import Row
from cython.cimports.ndprof.capture.core.stacks import forget_code
from cython.cimports.ndprof.capture.core.state import Thread, current_thread, session
from cython.cimports.ndprof.capture.lines.charging import before_death

from ndprof.capture.catalog import FORM_ATTRIBUTES
from ndprof.errors import UnsupportedError

# The functions that the hooks below stand in for.
array_dealloc = cython.declare(Pointer, cython.NULL)
array_getbuffer = cython.declare(Pointer, cython.NULL)
array_length = cython.declare(Pointer, cython.NULL)
array_reduce = cython.declare(Pointer, cython.NULL)
builtin_hash = cython.declare(Pointer, cython.NULL)
code_dealloc = cython.declare(Pointer, cython.NULL)
dispatcher_new = cython.declare(Pointer, cython.NULL)
exec_dynamic = cython.declare(Pointer, cython.NULL)
frompyfunc = cython.declare(Pointer, cython.NULL)
ufunc_maker = cython.declare(Pointer, cython.NULL)
allocator = cython.declare(native.PyDataMemAllocator)

ufunc_type = cython.declare(Type, cython.NULL)
dispatcher_type = cython.declare(Type, cython.NULL)
import_listener = cython.declare(object, None)


def watch_imports(listener: Callable[[ModuleType], None]) -> None:
    """Call `listener` with each extension module that is loaded from now on."""
    global import_listener, exec_dynamic
    import_listener = listener
    definition = definition_of(_imp.exec_dynamic)
    if not exec_dynamic:
        exec_dynamic, definition.ml_meth = definition.ml_meth, cython.cast(Pointer, on_exec_dynamic)


def watch_code() -> None:
    """Learn of each code object's death, after which its address means something else."""
    at = cython.declare(Pointers, cython.address(code_dealloc))
    replace_slot(CodeType, "tp_dealloc", cython.cast(Pointer, on_code_dealloc), at)


def watch_numpy(core: Any) -> None:
    """Check that NumPy's core extension is of a known layout, and start to watch it."""
    global allocator, ufunc_type, dispatcher_type, ufunc_maker, frompyfunc, array_reduce
    api = cython.cast(
        Pointers, native.PyCapsule_GetPointer(cython.cast(Obj, core._ARRAY_API), cython.NULL)
    )
    abi = cython.cast(observers.VersionGetter, api[observers.ABI_VERSION_SLOT])()
    if abi > native.NPY_ABI_VERSION:
        raise UnsupportedError("this NumPy has a newer C interface than ndprof was built for")
    features = cython.cast(observers.VersionGetter, api[observers.FEATURE_VERSION_SLOT])()
    if features < observers.OLDEST_FEATURE_VERSION:
        raise UnsupportedError("ndprof needs NumPy 1.26 or later")
    if frompyfunc:
        return

    session.numpy2 = abi >> 24 == 2
    session.array_type = cython.cast(Type, cython.cast(Obj, core.ndarray))
    session.dtype_type = cython.cast(Type, cython.cast(Obj, core.dtype))
    integer = core.dtype("i").type.__mro__[2]
    session.integer_type = cython.cast(Type, cython.cast(Obj, integer))
    float64 = core.dtype("d").type
    session.double_type = cython.cast(Type, cython.cast(Obj, float64))
    number = integer.__base__
    session.number_type = cython.cast(Type, cython.cast(Obj, number))
    ufunc_type = native.Py_TYPE(cython.cast(Obj, core.add))
    dispatcher = core._ArrayFunctionDispatcher
    dispatcher_type = cython.cast(Type, cython.cast(Obj, dispatcher))
    if not (ufunc_type.tp_vectorcall_offset and dispatcher_type.tp_vectorcall_offset):
        raise UnsupportedError("this NumPy calls its functions in a way that ndprof does not know")

    at = cython.declare(Pointers, cython.address(array_dealloc))
    replace_slot(core.ndarray, "tp_dealloc", cython.cast(Pointer, on_array_dealloc), at)
    at = cython.address(array_getbuffer)
    replace_slot(core.ndarray, "bf_getbuffer", cython.cast(Pointer, on_getbuffer), at)
    at = cython.address(array_length)
    replace_slot(core.ndarray, "sq_length", cython.cast(Pointer, on_length), at)
    replace_slot(core.ndarray, "mp_length", cython.cast(Pointer, on_length), at)
    for name in FORM_ATTRIBUTES:
        # NumPy's getters and setters have no use for the closure.
        attribute = attribute_of(vars(core.ndarray)[name])
        attribute.closure, attribute.get = attribute.get, cython.cast(Pointer, on_form_attribute)
    at = cython.address(builtin_hash)
    replace_slot(BuiltinFunctionType, "tp_hash", cython.cast(Pointer, on_builtin_hash), at)
    at = cython.address(dispatcher_new)
    replace_slot(dispatcher, "tp_new", cython.cast(Pointer, on_dispatcher_new), at)

    # In place, because a handler set through the API would not reach new threads.
    capsule: Obj = cython.cast(cython.pointer[Obj], api[observers.DEFAULT_HANDLER_SLOT])[0]
    handler = cython.cast(
        cython.pointer[native.PyDataMem_Handler],
        native.PyCapsule_GetPointer(capsule, b"mem_handler"),
    )
    allocator = handler.allocator
    handler.allocator.malloc = on_malloc
    handler.allocator.calloc = on_calloc
    handler.allocator.realloc = on_realloc

    api = cython.cast(
        Pointers, native.PyCapsule_GetPointer(cython.cast(Obj, core._UFUNC_API), cython.NULL)
    )
    ufunc_maker = api[observers.UFUNC_MAKER_SLOT]
    api[observers.UFUNC_MAKER_SLOT] = cython.cast(Pointer, on_make_ufunc)
    api[observers.PLAIN_UFUNC_MAKER_SLOT] = cython.cast(Pointer, on_make_plain_ufunc)
    definition = definition_of(core.ndarray.__reduce_ex__)
    array_reduce, definition.ml_meth = definition.ml_meth, cython.cast(Pointer, on_reduce)
    disguise(definition.ml_meth, array_reduce)
    definition = definition_of(core.frompyfunc)
    frompyfunc, definition.ml_meth = definition.ml_meth, cython.cast(Pointer, on_frompyfunc)
    disguise(definition.ml_meth, frompyfunc)


def adopt_contents(containers: Iterable[object]) -> None:
    """Hook the ufuncs and dispatchers that these objects are, or refer to."""
    # Hooking allocates, and a collection could change a container while it is being walked.
    collecting: Flag = native.PyGC_Disable()
    try:
        for container in containers:
            address = cython.cast(Obj, container)
            adopt_if_callable(address, cython.NULL)
            if native.PyObject_IS_GC(address):
                native.Py_TYPE(address).tp_traverse(address, adopt_if_callable, cython.NULL)
    finally:
        if collecting:
            native.PyGC_Enable()


def adopt_if_callable(candidate: Obj, unused: Pointer) -> cython.int:
    if native.Py_TYPE(candidate) == ufunc_type:
        adopt_ufunc(candidate)
    elif native.Py_TYPE(candidate) == dispatcher_type:
        adopt_dispatcher(candidate)
    return 0


def adopted(made: Obj) -> Obj:
    if made:
        adopt_if_callable(made, cython.NULL)
    return made


def on_dispatcher_new(a: Pointer, b: Pointer, c: Pointer, d: Pointer) -> Obj:
    return adopted(cython.cast(Native, dispatcher_new)(a, b, c, d))


def on_frompyfunc(a: Pointer, b: Pointer, c: Pointer, d: Pointer) -> Obj:
    return adopted(cython.cast(Native, frompyfunc)(a, b, c, d))


def on_make_ufunc(
    loops: Pointer,
    data: Pointer,
    types: Pointer,
    ntypes: cython.int,
    nin: cython.int,
    nout: cython.int,
    identity: cython.int,
    name: Pointer,
    doc: Pointer,
    unused: cython.int,
    signature: Pointer,
) -> Obj:
    """Numba makes ufuncs with this while the program runs, so no import would reveal them."""
    made: Obj = cython.cast(observers.UfuncMaker, ufunc_maker)(
        loops, data, types, ntypes, nin, nout, identity, name, doc, unused, signature
    )
    return adopted(made)


def on_make_plain_ufunc(
    loops: Pointer,
    data: Pointer,
    types: Pointer,
    ntypes: cython.int,
    nin: cython.int,
    nout: cython.int,
    identity: cython.int,
    name: Pointer,
    doc: Pointer,
    unused: cython.int,
) -> Obj:
    """NumPy's own is the other maker with no signature, but does not go through the table."""
    return on_make_ufunc(
        loops, data, types, ntypes, nin, nout, identity, name, doc, unused, cython.NULL
    )


def on_exec_dynamic(a: Pointer, b: Pointer, c: Pointer, d: Pointer) -> Obj:
    result: Obj = cython.cast(Native, exec_dynamic)(a, b, c, d)
    if result and in_main_interpreter():
        answer: Obj = native.call_unwrapped(
            import_listener, (cython.cast(object, cython.cast(Obj, b)),)
        )
        if not answer:
            native.Py_XDECREF(result)
            return cython.NULL
        native.Py_XDECREF(answer)
    return result


def in_main_interpreter() -> Flag:
    """Builtin types are shared with subinterpreters, which may not hold our GIL."""
    return native.PyInterpreterState_Get() == native.PyInterpreterState_Main()


def on_array_dealloc(array: Obj) -> None:
    if native.unlikely(chain_of(array)[0] != cython.NULL or followed.forgotten):
        note_death(array)
    cython.cast(observers.Destructor, array_dealloc)(array)


def on_code_dealloc(code: Obj) -> None:
    if in_main_interpreter():
        before_death(code)
        forget_code(code)
    cython.cast(observers.Destructor, code_dealloc)(code)


def on_getbuffer(array: Obj, view: Pointer, flags: cython.int) -> cython.int:
    # Most consumers do not say whether they will write. pyopencl does.
    thread: Thread = current_thread()
    is_upload: Flag = thread.active.row != cython.NULL and not flags & native.PyBUF_WRITABLE
    is_upload = is_upload and cython.cast(Row, thread.active.row).on_device
    if is_upload or thread.muted or session.epoch is None:
        note_read(array)
    else:
        expose(array)
    return cython.cast(observers.BufferGetter, array_getbuffer)(array, view, flags)


def on_length(array: Obj) -> Size:
    note_look(array)
    return cython.cast(observers.Measurer, array_length)(array)


def on_form_attribute(array: Obj, getter: Pointer) -> Obj:
    note_look(array)
    return cython.cast(Native, getter)(array, cython.NULL, cython.NULL, cython.NULL)


def on_reduce(a: Pointer, b: Pointer, c: Pointer, d: Pointer) -> Obj:
    """Pickling is no op, but it reads the array."""
    note_read(cython.cast(Obj, a))
    return cython.cast(Native, array_reduce)(a, b, c, d)


def on_builtin_hash(function: Obj) -> Size:
    """CPython hashes a builtin by its C pointer. Hash the one that it had before it was hooked."""
    builtin = cython.cast(cython.pointer[native.PyCFunctionObject], function)
    original: Pointer = original_of(builtin.m_ml.ml_meth) if in_main_interpreter() else cython.NULL
    if not original:
        return cython.cast(observers.Measurer, builtin_hash)(function)
    definition: native.PyMethodDef = builtin.m_ml[0]
    copy: native.PyCFunctionObject = builtin[0]
    definition.ml_meth, copy.m_ml = original, cython.address(definition)
    return cython.cast(observers.Measurer, builtin_hash)(cython.cast(Obj, cython.address(copy)))


def on_malloc(context: Pointer, size: cython.size_t) -> Pointer:
    if native.likely(size <= SCRATCH):
        return allocator.malloc(context, size)
    return counted(allocator.malloc(context, size), size)


def on_calloc(context: Pointer, count: cython.size_t, size: cython.size_t) -> Pointer:
    return counted(allocator.calloc(context, count, size), count * size)


def on_realloc(context: Pointer, memory: Pointer, size: cython.size_t) -> Pointer:
    return counted(allocator.realloc(context, memory, size), size)


def counted(memory: Pointer, size: cython.size_t) -> Pointer:
    if memory and size > SCRATCH:
        thread: Thread = current_thread()
        thread.allocated += size
        row: Obj = thread.active.counted_row
        if (
            row
            and not thread.active.timed
            and cython.cast(Size, size) > cython.cast(Row, row).usual_bytes
        ):
            cython.cast(Row, row).surprised_at = cython.cast(Row, row).surprised_at or op_clock_ns()
    return memory
