# The C functions that may be called without the GIL.

from ndprof.capture.core.native cimport Address, Frame, Obj, Pointer, PyTypeObject, Size, i64, u64


cdef extern from "Python.h" nogil:
    ctypedef struct PythonThread "PyThreadState":
        PythonThread* next
        Pointer interp
        u64 id
        unsigned long native_thread_id
    ctypedef Pointer Lock "PyThread_type_lock"
    ctypedef int GilState "PyGILState_STATE"
    PyTypeObject PyCode_Type, PyDict_Type

    Pointer PyInterpreterState_Main()
    PythonThread* PyInterpreterState_ThreadHead(Pointer)
    unsigned long PyThread_get_thread_native_id()
    Lock PyThread_allocate_lock()
    bint PyThread_acquire_lock(Lock, bint wait)
    bint PyThread_acquire_lock_timed(Lock, long long microseconds, bint interruptible)
    void PyThread_release_lock(Lock)
    GilState PyGILState_Ensure()
    void PyGILState_Release(GilState)


cdef extern from "Python.h":
    void Py_SET_REFCNT(Obj, Size)
    void PyErr_Fetch(Obj*, Obj*, Obj*)
    void PyErr_Restore(Obj, Obj, Obj)


cdef extern from "system.h" nogil:
    ctypedef struct Counters:
        i64 user_ns, system_ns, page_faults

    i64 clock_ns()
    bint copy_memory(Pointer to, Address source, size_t size)
    i64 thread_cpu_ns(unsigned long native_id)
    Counters process_counters()
    bint start_thread(void (*run)(Pointer) noexcept nogil)
    Size page_bytes()

    bint copy_top_frame(Address thread, Frame* frame)
    bint holds_the_gil(PythonThread* copy, Address address)
    bint frame_is_marker(Frame)
    bint is_finalizing()
    bint frame_is_root(Frame)
    Obj frame_executable(Frame)
    bint is_alive(Obj, PyTypeObject*)
    bint call_in_main_thread(int (*function)(Pointer) noexcept)
    PyTypeObject* base_of(PyTypeObject*)
