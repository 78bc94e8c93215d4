from ndprof.capture.core.native cimport (
    Flag, Frame, Obj, Size, frame_instruction, likely, mix, u64, unlikely
)
from ndprof.capture.core.operations cimport Operation
from ndprof.capture.core.rows cimport Epoch, Row, Site
from ndprof.capture.core.sections cimport current_scope_key
from ndprof.capture.core.signature cimport Arguments, Operands
from ndprof.capture.core.stacks cimport MAX_DEPTH, Node, hash_stack
from ndprof.capture.core.state cimport Thread, session

cdef enum:
    EXACT_ROWS_PER_SITE = 32
    MAX_ROWS_PER_SITE = 1024
    MAX_ROWS = 250000
    GLANCES_PER_ROW = 4  # a site that needs more has layouts that seldom come back
    MAX_NODES = 1000000
    SMALL_ARRAY = 1024  # elements
    ON_SMALL_ARRAYS = 2  # a bit of a site's key, in a brief epoch

cdef Obj site_for(u64 key, Operation operation, Frame frame, Thread thread, Flag nested) noexcept
cdef Obj cache_site(u64 key, Operation operation, Frame frame, Thread thread, Flag nested) noexcept
cdef Site site_at(Epoch epoch, Operation operation, Frame frame, Thread thread, Flag nested, Flag is_short)
cdef Node short_node_of(Frame frame, Size* created)
cdef Size device_author(Operation operation, Thread thread, Flag nested) except -1
cdef Site new_site(Epoch epoch, u64 key, Operation operation, Size author)
cdef Site stackless_site(Epoch epoch, Operation operation)
cdef Flag is_full(Epoch epoch) except -1
cdef Obj known_row(Site site, u64 signature) noexcept
cdef void make_latest(Site site, Obj row) noexcept
cdef Obj row_for(Site site, Arguments arguments, Operands operands) noexcept
cdef Obj row_for_new_form(Site site, Arguments arguments, Operands operands) noexcept
cdef Obj add_row(Epoch epoch, Site site, Arguments arguments, Operands operands) except? NULL
cdef Flag has_new_types(Epoch epoch, Site site, Arguments arguments) except -1
cdef void describe_row(Row row, Arguments arguments) except *
cdef Operation composite_at(Frame frame)
cdef Flag is_small(Arguments arguments) noexcept


cdef inline u64 site_key(
    Operation operation, Arguments arguments, Frame frame, Thread thread, Flag* nested
) noexcept:
    # Hashes the instruction pointers of the stack, up to the enclosing op if there is one.
    # `nested` is told whether there is, and may be NULL where there cannot be.
    cdef u64 key = session.salt + operation.key
    cdef Size depth = MAX_DEPTH
    if not nested or not thread.active.row:
        key = hash_stack(key, frame)
    else:
        while frame != thread.active.caller and frame and depth:
            key, frame, depth = mix(key, frame_instruction(frame)), frame.previous, depth - 1
        # The active op is on another greenlet's stack unless the walk met its caller.
        if frame == thread.active.caller:
            nested[0] = True
            key = mix(key, (<Row>thread.active.row).id)
    if likely(not session.open_sections | session.is_brief):
        return key | 1
    if session.open_sections:
        key = mix(key, current_scope_key())
    if session.is_brief:
        key = (key & ~<u64>ON_SMALL_ARRAYS) + (ON_SMALL_ARRAYS if is_small(arguments) else 0)
    return key | 1


cdef inline Obj find_site(u64 key, Operation operation, Frame frame, Thread thread, Flag nested) noexcept:
    # Ops come in the same order each time round a loop. Guessing the site, and only checking the
    # key, lets the processor go on while it is still walking the stack.
    cdef Obj found = session.latest_site
    if unlikely(not found or (<Site>found).next_key != key):
        found = site_for(key, operation, frame, thread, nested)
    else:
        found = (<Site>found).next_site
    session.latest_site = found
    return found
