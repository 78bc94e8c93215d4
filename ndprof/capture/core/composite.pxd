cimport cython

from ndprof.capture.core.lineage cimport Inputs
from ndprof.capture.core.native cimport Flag, Frame, Obj, i64
from ndprof.capture.core.rows cimport Row
from ndprof.capture.core.signature cimport Arguments
from ndprof.capture.core.state cimport Thread


@cython.final
cdef class CompositeCall(dict):
    cdef Row row
    cdef Flag timed, in_sequence, first
    cdef Inputs inputs
    cdef i64 started_ns, excluded_ns, elapsed_ns, stalled_ns, allocated

    cdef void attach(self, Frame frame) except *
    cdef void start(self, Thread thread, i64 started_ns) noexcept
    cdef void extend(self, Thread thread, Row inner, Obj output, i64 allocated) noexcept

cdef Obj attached_to(Frame frame) noexcept
cdef void read_arguments(Frame frame, Arguments arguments) except *
