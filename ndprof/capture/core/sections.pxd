cimport cython

from ndprof.capture.core.native cimport Flag, Size, i64, u64
from ndprof.capture.core.rows cimport Epoch

cdef enum:
    MAX_NAMES = 10000


@cython.final
cdef class Span:
    cdef Size open
    cdef i64 since, closed_ns

    cdef void change(self, Size by, i64 now) noexcept
    cdef i64 total(self, i64 now) noexcept


@cython.final
cdef class Totals:
    cdef u64 id
    cdef str name
    cdef i64 calls, recursive_calls, first_start, first_ns
    cdef i64 summed_ns  # of the ended calls that were not recursive
    cdef i64 warmup_calls, warmup_ns  # likewise without recursive ones
    cdef Span any_call, innermost


@cython.final
cdef class Visit:
    cdef u64 scope_key, key_version
    cdef u64 opener
    cdef Visit outer
    cdef Totals totals
    cdef Epoch epoch
    cdef Flag warming, first, repeats_outer, closed
    cdef Size open_inside
    cdef i64 start

    cdef Flag recursive(self) noexcept
    cdef void count_inside(self, Size by, i64 now) noexcept


cdef class Section:
    cdef readonly str name
    cdef readonly i64 warmup
    cdef Visit latest

cdef object innermost_visit

cdef Visit current_visit()
cdef u64 current_scope_key() noexcept
cdef void publish_scope() except *
cdef Totals totals_for(Epoch epoch, str name)
cdef object scope_of(Visit visit)
cdef object times_of(Totals totals)
