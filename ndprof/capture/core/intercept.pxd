from ndprof.capture.core.clock cimport op_clock_ns
from ndprof.capture.core.composite cimport CompositeCall
from ndprof.capture.core.native cimport Flag, Frame, Native, Obj, Pointer, Py_None, Size, i64, likely, u64, unlikely
from ndprof.capture.core.operations cimport Operation
from ndprof.capture.core.outcome cimport Lap, start_timing
from ndprof.capture.core.reruns cimport note_entry
from ndprof.capture.core.rows cimport Row, Site
from ndprof.capture.core.signature cimport ArgumentList
from ndprof.capture.core.stacks cimport past_numpy
from ndprof.capture.core.state cimport Active, Thread
from ndprof.capture.lines.calls cimport notice_op

# A call on its way to NumPy: the function with its raw arguments, and the same as objects.
ctypedef struct PendingCall:
    Native original
    Pointer a, b, c, d
    Flag returns_status  # 0, or -1 for an error, in place of an object
    ArgumentList arguments
ctypedef PendingCall* Pending

cdef Obj intercept(Operation operation, Pending call) noexcept
cdef Obj intercept_at(
    Obj site, u64 key, Operation operation, Pending call, Thread thread, Flag nested, i64 entered_ns
) noexcept
cdef Obj let_through(Pending call, Thread thread) noexcept
cdef Flag is_skipped_part(Pending call, Frame frame, Thread thread) noexcept
cdef void leave(Thread thread, Obj row, Frame caller, Active outer) noexcept
cdef Obj fail(Pending call, Obj result) noexcept
cdef Obj intercept_in_composite(Site site, Operation operation, Pending call, Thread thread, Flag nested) noexcept
cdef CompositeCall begin_composite(Operation operation, Frame frame, Thread thread)


cdef inline Active no_op() noexcept:
    return Active(row=NULL, counted_row=NULL, caller=NULL, timed=False, skips_parts=False)


cdef inline Flag is_unseen_part(Thread thread, Frame frame) noexcept:
    # Whether NumPy makes the call, for an op that counts its parts without seeing them.
    cdef Frame caller = thread.active.caller
    return thread.active.skips_parts and past_numpy(frame, caller) == caller


cdef inline void look_at_callers(Obj site, Obj row, Frame frame, u64 key) noexcept:
    # Notices the library call that an op is a part of, and a function that runs again.
    if unlikely((<Site>site).in_library):
        notice_op(<Site>site, frame, key)
    if unlikely((<Site>site).patience):
        note_entry(<Row>row, frame)


cdef inline Obj forward(Pending call, Thread thread) noexcept:
    thread.in_hook = False
    cdef Obj result = call.original(call.a, call.b, call.c, call.d)
    thread.in_hook = True
    return result


cdef inline Obj forward_on_lap(Row row, Pending call, Thread thread, Lap* lap, Flag timed) noexcept:
    if unlikely(timed):
        lap.excluded_ns = thread.excluded_ns
        lap.started_ns, lap.stalled_ns = start_timing(row, thread), thread.stalled_ns
    cdef Obj result = forward(call, thread)
    if unlikely(timed):
        lap.ended_ns = op_clock_ns()
    return result


cdef inline Obj output_of(Pending call, Obj result) noexcept:
    # The result as an object: None for a status that means success, NULL for a failure.
    if likely(not call.returns_status):
        return result
    return Py_None if <int><Size>result >= 0 else NULL


cdef inline Flag count_call(Row row, Obj output, i64 allocated) noexcept:
    # Counts a call that has ended, unless it was a failed index or its recording is over.
    if unlikely(row.epoch.retired or (not output and row.site.operation.quiet_failure)):
        return False
    row.watch.calls += 1
    row.allocated += allocated
    return True
