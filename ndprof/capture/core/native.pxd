# The C types and functions that the core uses.
#
# `Obj` is a borrowed or hand-counted reference. Cython adds no reference counting to it, which
# NumPy's temporary elision would notice, and no traceback entry when a call returns NULL.

from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t, uintptr_t

ctypedef PyObject* Obj
ctypedef Obj* Objs
ctypedef void* Pointer
ctypedef Pointer* Pointers
ctypedef uintptr_t Address
ctypedef Py_ssize_t Size
ctypedef int64_t i64
ctypedef uint64_t u64
ctypedef bint Flag


cdef extern from "Python.h":
    ctypedef struct PyMappingMethods:
        Pointer mp_length
        Pointer mp_subscript
        Pointer mp_ass_subscript
    ctypedef struct PySequenceMethods:
        Pointer sq_length
        Pointer sq_item
        Pointer sq_contains
    ctypedef struct PyBufferProcs:
        Pointer bf_getbuffer
    ctypedef struct PyTypeObject:
        const char* tp_name
        unsigned long tp_flags
        Size tp_basicsize
        Size tp_vectorcall_offset
        Pointer tp_call, tp_dealloc, tp_hash, tp_init, tp_iternext, tp_new, tp_vectorcall
        int (*tp_traverse)(Obj, int (*)(Obj, Pointer) noexcept, Pointer) noexcept
        PyMappingMethods* tp_as_mapping
        PySequenceMethods* tp_as_sequence
        PyBufferProcs* tp_as_buffer
    ctypedef struct PyMethodDef:
        Pointer ml_meth
        int ml_flags
    ctypedef struct PyGetSetDef:
        Pointer get
        Pointer set
        Pointer closure
    ctypedef struct PyCFunctionObject:
        PyMethodDef* m_ml
        Obj m_self
    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method
    ctypedef struct PyGetSetDescrObject:
        PyGetSetDef* d_getset
    ctypedef struct PyWrapperDescrObject:
        Pointer d_wrapped
    ctypedef struct PyThreadState:
        u64 id
    ctypedef struct PySliceObject:
        Obj start, stop, step
    ctypedef struct PyCodeObject:
        int co_argcount, co_kwonlyargcount, co_flags
        Obj co_names

    enum: METH_VARARGS, METH_KEYWORDS, METH_NOARGS, METH_O, METH_FASTCALL, METH_COEXIST, METH_STATIC
    enum: CO_OPTIMIZED, CO_VARARGS, CO_VARKEYWORDS, Py_TPFLAGS_HEAPTYPE, PyBUF_WRITABLE
    Obj Py_None
    Obj Py_Ellipsis
    Obj Py_NotImplemented

    PyTypeObject* Py_TYPE(Obj)
    void Py_SET_TYPE(Obj, PyTypeObject*)
    Size Py_REFCNT(Obj)
    Size Py_SIZE(Obj)
    void Py_INCREF(Obj)
    void Py_DECREF(Obj)
    void Py_XDECREF(Obj)
    bint PyType_IsSubtype(PyTypeObject*, PyTypeObject*)
    bint PyBool_Check(Obj)
    bint PyCell_Check(Obj)
    bint PyCallable_Check(Obj)
    bint PyComplex_CheckExact(Obj)
    bint PyDict_CheckExact(Obj)
    bint PyFloat_Check(Obj)
    bint PyFloat_CheckExact(Obj)
    bint PyIndex_Check(Obj)
    bint PyObject_IS_GC(Obj)
    bint PyList_CheckExact(Obj)
    bint PyLong_CheckExact(Obj)
    bint PyModule_Check(Obj)
    bint PySlice_Check(Obj)
    bint PyTuple_Check(Obj)
    bint PyTuple_CheckExact(Obj)
    bint PyType_Check(Obj)
    bint PyUnicode_CheckExact(Obj)
    Obj PyCell_GET(Obj)
    double PyFloat_AS_DOUBLE(Obj)
    Size PyNumber_AsSsize_t(Obj, Obj)
    Size PyObject_Hash(Obj)
    Objs PySequence_Fast_ITEMS(Obj)
    Size PyVectorcall_NARGS(size_t)
    Size PyDict_GET_SIZE(Obj)
    Obj PyDict_GetItem(Obj, Obj)
    Obj PyFunction_GET_CLOSURE(Obj)
    bint PyDict_Next(Obj, Size*, Obj*, Obj*)
    int PySlice_Unpack(Obj, Size*, Size*, Size*)
    Size PySlice_AdjustIndices(Size, Size*, Size*, Size)
    Pointer PyCapsule_GetPointer(Obj, const char*) except NULL
    int PyCode_Addr2Location(PyCodeObject*, int, int*, int*, int*, int*)
    int PyContextVar_Get(Obj, Obj, Obj*)
    Pointer PyInterpreterState_Get()
    Pointer PyInterpreterState_Main()
    unsigned long PyThread_get_thread_ident()
    bint PyGC_Disable()
    bint PyGC_Enable()
    void PyErr_Clear()
    void PyErr_SetObject(object kind, object error)
    Obj call_unwrapped "PyObject_CallObject"(object function, object arguments)


cdef extern from "native.h":
    ctypedef struct PyArray_Descr:
        char byteorder
        char kind
        int type_num
    ctypedef struct PyArrayObject_fields:
        char* data
        int nd
        Size* dimensions
        Size* strides
        Obj base
        PyArray_Descr* descr
        int flags
    ctypedef struct PyArray_DatetimeMetaData:
        int base, num
    ctypedef struct PyArrayIterObject:
        Pointer ao
    ctypedef struct PyDataMemAllocator:
        Pointer (*malloc)(Pointer, size_t) noexcept
        Pointer (*calloc)(Pointer, size_t, size_t) noexcept
        Pointer (*realloc)(Pointer, Pointer, size_t) noexcept
    ctypedef struct PyDataMem_Handler:
        PyDataMemAllocator allocator
    enum: NPY_ARRAY_ALIGNED, NPY_ARRAY_OWNDATA, NPY_ABI_VERSION, NPY_NTYPES_LEGACY, NPY_OBJECT
    enum: NPY_ARRAY_C_CONTIGUOUS, NPY_ARRAY_F_CONTIGUOUS, NPY_ARRAY_WRITEABLE
    enum: NPY_DATETIME, NPY_TIMEDELTA, NPY_VOID
    Size item_size(PyArray_Descr*, bint numpy2)
    Obj record_fields(PyArray_Descr*, bint numpy2)  # a dictionary, None or NULL
    PyArray_DatetimeMetaData time_unit(PyArray_Descr*, bint numpy2)

    ctypedef struct InterpreterFrame "_PyInterpreterFrame":
        InterpreterFrame* previous
        Obj f_globals
        Obj f_locals
    PyThreadState* python_thread()
    InterpreterFrame* frame_of(PyThreadState*)
    Address frame_instruction(InterpreterFrame*)
    int frame_offset(InterpreterFrame*)
    Obj frame_code(InterpreterFrame*)
    Obj frame_function(InterpreterFrame*)
    Obj frame_local(InterpreterFrame*, Size)
    bint frame_is_real(InterpreterFrame*)
    bint frame_is_generator(InterpreterFrame*)

    # Cython's own hints, which keep a rare branch out of the way.
    bint likely(bint)
    bint unlikely(bint)
    u64 word_at(const void*)
    Objs tuple_items(Obj)
    Size text_hash(Obj)
    bint is_small_int(Obj)
    Size small_int(Obj)
    int bit_length(u64)  # of a number that is not 0

    i64 clock_ns()
    u64 cycles()  # the processor's counter, or 0
    i64 own_cpu_ns()

    enum: THREAD_WORDS
    Pointer thread_words()

    ctypedef Obj (*Native)(Pointer, Pointer, Pointer, Pointer) noexcept
    enum: THUNK_COUNT
    Obj (*thunk_target)(Pointer, Pointer, Pointer, Pointer, int) noexcept
    Native thunk(int)
    int divert_function(Obj, Native) except -1


ctypedef PyTypeObject* Type
ctypedef PyArrayObject_fields* ArrayFields
ctypedef InterpreterFrame* Frame


cdef inline u64 fold(u64 state, u64 word) noexcept:
    # A quicker step than `mix`, for a few words that differ in their low bits.
    return (state + word) * 0x9E3779B97F4A7C15ULL


cdef inline u64 mix(u64 state, u64 word) noexcept:
    # One step of the hash that stands for a key. Keys are 64 bits wide and are never compared.
    state = fold(0, state ^ word)
    return (state << 29) | (state >> 35)
