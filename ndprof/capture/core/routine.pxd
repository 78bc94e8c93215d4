from ndprof.capture.core.intercept cimport Pending
from ndprof.capture.core.native cimport Native, Obj, u64
from ndprof.capture.core.operations cimport Operation

ctypedef struct Glance:
    u64 hash
    int grain
    Obj first, second, third  # the arrays among the arguments, and then NULL
ctypedef Glance* Glances

cdef Obj run_call(Operation operation, Pending call) noexcept
cdef Obj run_indexing(Obj array, Obj index, Obj value, Native original, Operation operation) noexcept
