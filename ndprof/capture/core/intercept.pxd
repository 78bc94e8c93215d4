from ndprof.capture.core.composite cimport CompositeCall
from ndprof.capture.core.native cimport Flag, Frame, Native, Obj, Pointer, Py_None, Size
from ndprof.capture.core.operations cimport Operation
from ndprof.capture.core.rows cimport Row, Site
from ndprof.capture.core.signature cimport ArgumentList
from ndprof.capture.core.state cimport Active, Thread

# A call on its way to NumPy: the function with its raw arguments, and the same as objects.
ctypedef struct PendingCall:
    Native original
    Pointer a, b, c, d
    Flag returns_status  # 0, or -1 for an error, in place of an object
    ArgumentList arguments
ctypedef PendingCall* Pending

cdef Obj intercept(Operation operation, Pending call) noexcept
cdef Obj intercept_any(Operation operation, Pending call, Thread thread, Frame frame) noexcept
cdef Flag is_skipped_part(Pending call, Frame frame, Thread thread) noexcept
cdef void leave(Thread thread, Obj row, Frame caller, Active outer) noexcept
cdef Obj fail(Pending call, Obj result) noexcept
cdef Obj intercept_in_composite(Site site, Operation operation, Pending call, Thread thread, Flag nested) noexcept
cdef CompositeCall begin_composite(Operation operation, Frame frame, Thread thread)


cdef inline Active no_op() noexcept:
    return Active(row=NULL, counted_row=NULL, caller=NULL, timed=False, skips_parts=False)


cdef inline Obj forward(Pending call, Thread thread) noexcept:
    thread.in_hook = False
    cdef Obj result = call.original(call.a, call.b, call.c, call.d)
    thread.in_hook = True
    return result


cdef inline Obj output_of(Pending call, Obj result) noexcept:
    # The result as an object: None for a status that means success, NULL for a failure.
    if not call.returns_status:
        return result
    return Py_None if <int><Size>result >= 0 else NULL
