from ndprof.capture.core.native cimport Address, Flag, Frame, Pointer, Size, i64, u64
from ndprof.capture.core.state cimport Thread
from ndprof.capture.lines.system cimport Counters, PythonThread

cdef enum:
    TICK_WORDS = 65536  # threads whose frames do not fit are left out
    MAX_FRAMES = 2048  # the outer frames of a deeper stack are left out
    MAX_THREADS = 4096
    PAGE = 4096  # no system's pages are smaller, so all of one is mapped or none of it
    ATTEMPTS = 5  # to copy a stack that changes while it is read

# One thread at one moment. Copies of its frames follow it, the innermost first.
ctypedef struct Sample:
    Size depth
    Size op_caller, compiled_caller  # the positions of the frames that made these calls, or -1
    u64 compiled_callee
    u64 scope_key
    Flag working, is_main, in_hook, muted
ctypedef Sample* Samples

# One look at all threads, which stands for the time since the last. Its samples follow it.
ctypedef struct Tick:
    Size size  # in bytes, with the samples
    i64 start_ns, end_ns
    Size looks  # more than 1 where nothing moved in between
    Counters used
ctypedef Tick* Ticks

ctypedef struct ThreadClock:
    u64 python_id
    i64 cpu_ns

cdef Thread* known_threads
cdef Flag main_may_run

cdef Flag look(Ticks tick) noexcept nogil
cdef Flag add_threads(Ticks tick, Flag idle_too) noexcept nogil
cdef Flag is_on_a_core(PythonThread* python, i64 elapsed_ns) noexcept nogil
cdef Flag copy_stack(Samples sample, Address python, Thread state, Size room) noexcept nogil
cdef Flag copy_by_page(Pointer to, Address source, Size size) noexcept nogil
cdef Frame frames_of(Samples sample) noexcept nogil
cdef Samples after(Samples sample) noexcept nogil
cdef Samples end_of(Ticks tick) noexcept nogil
