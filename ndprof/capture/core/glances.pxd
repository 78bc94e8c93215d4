from ndprof.capture.core.native cimport Flag, Obj, u64
from ndprof.capture.core.operations cimport Operation
from ndprof.capture.core.rows cimport Site
from ndprof.capture.core.signature cimport Arguments, Operands

cdef enum:
    MAX_GLANCED = 3  # arguments

cdef Obj row_by_glance(Site site, u64 glance, Arguments arguments) noexcept
cdef Obj routine_row(Site site, Arguments arguments) noexcept
cdef Flag is_seen_whole(Operation operation, Arguments arguments, Operands operands) noexcept
cdef Flag is_plain_index(Obj index) noexcept
