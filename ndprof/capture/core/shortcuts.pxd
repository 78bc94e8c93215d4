from ndprof.capture.core.intercept cimport Pending
from ndprof.capture.core.native cimport Obj
from ndprof.capture.core.operations cimport Operation

cdef Obj take_call(Operation operation, Pending call) noexcept
