cimport cython

from ndprof.capture.core.native cimport Flag, Frame, Obj, Size, Type, i64, u64

cdef enum:
    THREAD_SLOTS = 1024

# The op that a thread is inside. It holds values, and no pointer into the C stack, which
# greenlets move.
ctypedef struct Active:
    Obj row  # NULL outside any op
    Obj counted_row  # the op of the program that `row` is, or is internal to
    Frame caller
    Flag timed
    Flag skips_parts  # whether its internal calls are counted without being seen

ctypedef struct ThreadState:
    Active active
    Size muted
    i64 allocated
    i64 excluded_ns  # time that an enclosing op must not claim
    u64 previous_row  # the id and serial number of the last computing op
    u64 previous_serial
    Obj latest_internal  # the row of the internal op that has just succeeded
    Flag gave_command  # whether the running op of pyopencl has reached the driver
    Obj gap_row  # the row that waits to learn when the next op starts
    i64 gap_start
    i64 stalled_ns, stall_known_at  # how far its processor time lags the clock, and as of when
    # The sampler reads these from its own thread.
    u64 python_id  # of the thread's PyThreadState
    Flag in_hook  # whether the profiler's own code is running, and not the op
    u64 scope_key  # of the open sections; 0 or 1 for none
    u64 compiled_callee  # the id of the compiled library function that is running, or 0
    Frame compiled_caller
ctypedef ThreadState* Thread


@cython.final
cdef class Session:
    cdef public object epoch
    cdef Flag is_sampling  # whether it is on, and need neither time nor show every op
    cdef Flag is_brief  # as its epoch does
    cdef u64 thread_id  # the latest thread to make an op, whose state is quicker to reach here
    cdef Thread thread
    cdef Obj latest_site  # in the current epoch, or NULL
    cdef u64 serial
    cdef u64 resumed_serial
    cdef u64 salt
    cdef Size open_sections
    cdef Type array_type
    cdef Flag numpy2
    cdef Type dtype_type
    cdef Type integer_type, number_type, double_type
    cdef u64 last_id
    cdef u64 random
    cdef i64 paused_at
    cdef i64 paused_ns
    cdef Thread threads[THREAD_SLOTS]  # by `python_id`, for the sampler; entries may be stale

    cdef u64 new_id(self) noexcept
    cpdef i64 recorded_ns(self) noexcept

cdef Session session
cdef Thread current_thread() noexcept
cdef Thread running_thread() noexcept
