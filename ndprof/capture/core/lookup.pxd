from ndprof.capture.core.native cimport Flag, Frame, Obj, Size, u64
from ndprof.capture.core.operations cimport Operation
from ndprof.capture.core.rows cimport Epoch, Row, Site
from ndprof.capture.core.signature cimport Arguments, Operands
from ndprof.capture.core.stacks cimport Node
from ndprof.capture.core.state cimport Thread

cdef enum:
    EXACT_ROWS_PER_SITE = 32
    MAX_ROWS_PER_SITE = 1024
    MAX_ROWS = 250000
    MAX_NODES = 1000000
    ON_SMALL_ARRAYS = 2  # a bit of a site's key, in a brief epoch

cdef Obj site_for(u64 key, Operation operation, Frame frame, Thread thread, Flag nested) noexcept
cdef Obj cache_site(u64 key, Operation operation, Frame frame, Thread thread, Flag nested) noexcept
cdef Site site_at(Epoch epoch, Operation operation, Frame frame, Thread thread, Flag nested, Flag is_short)
cdef Node short_node_of(Frame frame, Size* created)
cdef Size device_author(Operation operation, Thread thread, Flag nested) except -1
cdef Site new_site(Epoch epoch, u64 key, Operation operation, Size author)
cdef Site stackless_site(Epoch epoch, Operation operation)
cdef Flag is_full(Epoch epoch) except -1
cdef Obj row_for(Site site, Arguments arguments, Operands operands) noexcept
cdef Obj row_for_new_form(Site site, Arguments arguments, Operands operands) noexcept
cdef Obj add_row(Epoch epoch, Site site, Arguments arguments, Operands operands) except? NULL
cdef Flag has_new_types(Epoch epoch, Site site, Arguments arguments) except -1
cdef void describe_row(Row row, Arguments arguments) except *
cdef Operation composite_at(Frame frame)
