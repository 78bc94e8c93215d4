from ndprof.capture.core.native cimport Flag, Frame, Obj, Size, u64
from ndprof.capture.core.repeats cimport SLOTS, Computation
from ndprof.capture.core.rows cimport Epoch, Row, Site

cdef enum:
    PATIENCE = 256  # how many calls in a row may have new inputs before a function is let be

cdef Computation recent[SLOTS]

cdef void watch_if_first(Site site, Frame frame, Epoch epoch) except *
cdef void note_entry(Row row, Frame frame) noexcept
cdef u64 hash_inputs(u64 state, Frame frame) noexcept
cdef u64 hash_outer(u64 state, Obj value) noexcept
cdef Flag is_in_loop(Frame frame) except -1
