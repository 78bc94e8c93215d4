/* What Cython cannot say: interpreter frames, clocks, thread-locals and a table of thunks. */
#ifndef NDPROF_NATIVE_H
#define NDPROF_NATIVE_H

#include <Python.h>
#include <stddef.h>
#include <stdint.h>

#if PY_VERSION_HEX < 0x030B0000 || PY_VERSION_HEX >= 0x03100000 || defined(PYPY_VERSION)
#error "ndprof reads the interpreter frames of CPython 3.11 to 3.15, and knows no others."
#endif
#ifdef Py_GIL_DISABLED
#error "ndprof relies on the GIL: install it in a CPython build that is not free-threaded."
#endif

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/ndarraytypes.h>

/* NumPy 2 moved a dtype's members. Reading both layouts lets one build serve 1.26 and 2.x. */
#define member_of(descr, numpy2, name) \
    ((numpy2) ? ((_PyArray_LegacyDescr *)(descr))->name : ((PyArray_DescrProto *)(descr))->name)
#define item_size(descr, numpy2) member_of(descr, numpy2, elsize)
#define record_fields(descr, numpy2) member_of(descr, numpy2, fields)
#define time_unit(descr, numpy2) \
    (((PyArray_DatetimeDTypeMetaData *)member_of(descr, numpy2, c_metadata))->meta)

#define Py_BUILD_CORE 1
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#define frame_local(frame, i) PyStackRef_AsPyObjectBorrow((frame)->localsplus[i])
#define frame_function(frame) PyStackRef_AsPyObjectBorrow((frame)->f_funcobj)
#define frame_is_real(frame) ((frame)->owner < FRAME_OWNED_BY_INTERPRETER && frame_started(frame))
#else
#include <internal/pycore_frame.h>
#define frame_local(frame, i) ((frame)->localsplus[i])
#if PY_VERSION_HEX >= 0x030C0000
#define frame_function(frame) ((frame)->f_funcobj)
#define frame_is_real(frame) ((frame)->owner != FRAME_OWNED_BY_CSTACK && frame_started(frame))
#else
#define frame_function(frame) ((PyObject *)(frame)->f_func)
#define frame_is_real(frame) frame_started(frame)
#endif
#endif
#undef Py_BUILD_CORE

#define frame_started(frame) (!_PyFrame_IsIncomplete(frame))
#define frame_is_generator(frame) ((frame)->owner == FRAME_OWNED_BY_GENERATOR)
#define frame_offset(frame) (_PyInterpreterFrame_LASTI(frame) * (int)sizeof(_Py_CODEUNIT))

#if PY_VERSION_HEX >= 0x030D0000
#define python_thread() PyThreadState_GetUnchecked()
#define frame_of(thread) ((thread)->current_frame)
#define frame_code(frame) ((PyObject *)_PyFrame_GetCode(frame))
#define frame_instruction(frame) ((uintptr_t)(frame)->instr_ptr)
static inline int64_t clock_ns(void) { PyTime_t now; PyTime_PerfCounterRaw(&now); return now; }
#else
#define python_thread() _PyThreadState_UncheckedGet()
#define frame_of(thread) ((thread)->cframe->current_frame)
#define frame_code(frame) ((PyObject *)(frame)->f_code)
#define frame_instruction(frame) ((uintptr_t)(frame)->prev_instr)
#define clock_ns() _PyTime_GetPerfCounter()
#endif

/* The commonest arguments are read without a call. */
static inline uint64_t word_at(const void *place) { uint64_t w; memcpy(&w, place, 8); return w; }
#define tuple_items(o) (((PyTupleObject *)(o))->ob_item)
#define text_hash(o) (((PyASCIIObject *)(o))->hash != -1 ? ((PyASCIIObject *)(o))->hash : PyObject_Hash(o))
#if PY_VERSION_HEX >= 0x030C0000
#define is_small_int(o) (PyLong_CheckExact(o) && PyUnstable_Long_IsCompact((PyLongObject *)(o)))
#define small_int(o) PyUnstable_Long_CompactValue((PyLongObject *)(o))
#else
#define is_small_int(o) (PyLong_CheckExact(o) && (size_t)(Py_SIZE(o) + 1) < 3)
#define small_int(o) (Py_SIZE(o) * (Py_ssize_t)((PyLongObject *)(o))->ob_digit[0])
#endif

#ifdef _MSC_VER
#include <intrin.h>
#define THREAD_LOCAL __declspec(thread)
static inline int bit_length(uint64_t n) { unsigned long top; _BitScanReverse64(&top, n); return top + 1; }
#else
#define THREAD_LOCAL _Thread_local
#define bit_length(n) (64 - __builtin_clzll(n))
#endif

#if defined(__x86_64__) && defined(__linux__)
#define cycles() __builtin_ia32_rdtsc()
#else
#define cycles() 0
#endif

#ifdef _WIN32
/* Windows counts a thread's time in steps of 16 ms, so there a thread never seems to wait. */
#define own_cpu_ns() clock_ns()
#else
static inline int64_t own_cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
#endif

/* Zeroed words for each thread. Every module that calls this gets words of its own. */
#define THREAD_WORDS 32
static inline void *thread_words(void) {
    static THREAD_LOCAL uint64_t words[THREAD_WORDS];
    return words;
}

/* Every hooked C function takes at most four pointer-sized arguments and returns a pointer or an
   int. The x86-64 and Arm conventions pass those in the same registers, so one type serves all. */
typedef PyObject *(*Native)(void *, void *, void *, void *);

/* Send every call of a Python function, by whatever name, through `hook`. */
#if PY_VERSION_HEX >= 0x030C0000
#define divert_function(function, hook) \
    (PyFunction_SetVectorcall((PyFunctionObject *)(function), (vectorcallfunc)(hook)), 0)
#else
/* 3.11 runs a function without a look at its vectorcall pointer, unless it is of a subtype. */
static inline PyObject *pickle_by_name(PyObject *function, PyObject *unused) {
    return PyObject_GetAttrString(function, "__qualname__");
}
static inline int divert_function(PyObject *function, Native hook) {
    static PyMethodDef methods[] = {{"__reduce__", pickle_by_name, METH_NOARGS}, {NULL}};
    static PyTypeObject subtype = {PyVarObject_HEAD_INIT(NULL, 0) "function"};
    if (!subtype.tp_base) {
        subtype.tp_base = &PyFunction_Type;
        subtype.tp_methods = methods;
        subtype.tp_members = PyFunction_Type.tp_members; /* or its own __doc__ would hide theirs */
        if (PyType_Ready(&subtype) < 0) return -1;
    }
    Py_SET_TYPE(function, &subtype);
    ((PyFunctionObject *)function)->func_version = 0;
    ((PyFunctionObject *)function)->vectorcall = (vectorcallfunc)hook;
    return 0;
}
#endif

/* A C function has no closure, so each hooked pointer needs a function of its own that knows its
   number. A module that calls `thunk` gets THUNK_COUNT of them, numbered in octal. */
#define THUNK_COUNT 512
static PyObject *(*thunk_target)(void *, void *, void *, void *, int);
#define EIGHT(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7)
#define SIXTY_FOUR(f, n) EIGHT(f, n##0) EIGHT(f, n##1) EIGHT(f, n##2) EIGHT(f, n##3) \
                         EIGHT(f, n##4) EIGHT(f, n##5) EIGHT(f, n##6) EIGHT(f, n##7)
#define EACH_THUNK(f) SIXTY_FOUR(f, 00) SIXTY_FOUR(f, 01) SIXTY_FOUR(f, 02) SIXTY_FOUR(f, 03) \
                      SIXTY_FOUR(f, 04) SIXTY_FOUR(f, 05) SIXTY_FOUR(f, 06) SIXTY_FOUR(f, 07)
#define THUNK(n) static inline PyObject *thunk_##n(void *a, void *b, void *c, void *d) \
    { return thunk_target(a, b, c, d, n); }
#define THUNK_NAME(n) thunk_##n,
EACH_THUNK(THUNK)
static inline Native thunk(int number) {
    static const Native thunks[THUNK_COUNT] = {EACH_THUNK(THUNK_NAME)};
    return thunks[number];
}

#endif
