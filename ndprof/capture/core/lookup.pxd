from ndprof.capture.core.native cimport Flag, Frame, Obj, Size, u64
from ndprof.capture.core.operations cimport Operation
from ndprof.capture.core.rows cimport Epoch, Row, Site
from ndprof.capture.core.signature cimport Arguments, Operands
from ndprof.capture.core.state cimport Thread, session
from ndprof.capture.core.table cimport slot_for

cdef enum:
    EXACT_ROWS_PER_SITE = 32
    MAX_ROWS_PER_SITE = 1024
    MAX_ROWS = 250000
    MAX_NODES = 1000000

cdef Obj cache_site(u64 key, Operation operation, Frame frame, Thread thread, Flag nested) noexcept
cdef Site site_at(Epoch epoch, Operation operation, Frame frame, Thread thread, Flag nested)
cdef Size device_author(Operation operation, Thread thread, Flag nested) except -1
cdef Site new_site(Epoch epoch, u64 key, Operation operation, Size author)
cdef Site stackless_site(Epoch epoch, Operation operation)
cdef Flag is_full(Epoch epoch) except -1
cdef Obj row_for(Epoch epoch, Site site, Arguments arguments, Operands operands) noexcept
cdef Obj add_row(Epoch epoch, Site site, Arguments arguments, Operands operands) except? NULL
cdef Flag has_new_types(Epoch epoch, Site site, Arguments arguments) except -1
cdef void describe_row(Row row, Arguments arguments) except *
cdef Operation composite_at(Frame frame)


cdef inline Obj known_site(u64 key) noexcept:
    # Ops come in the same order each time round a loop. Guessing the site, and only checking the
    # key, lets the processor go on while it is still walking the stack.
    cdef Obj previous = session.latest_site
    key |= 1
    if previous and (<Site>previous).next_key == key:
        return (<Site>previous).next_site
    cdef Obj found = <Obj>slot_for((<Epoch>session.epoch).site_cache, key).value
    if previous and found:
        (<Site>previous).next_key, (<Site>previous).next_site = key, found
    return found
