from ndprof.capture.core.describe cimport nbytes_of
from ndprof.capture.core.histories cimport History, begin_history, followed, history_of
from ndprof.capture.core.native cimport Flag, Obj, Py_INCREF, Size, likely, u64, unlikely
from ndprof.capture.core.rows cimport FEEDS, Row, count_link, hold
from ndprof.capture.core.signature cimport Arguments, Operands
from ndprof.capture.core.state cimport session

# NumPy takes blocks up to this size to wrap a scalar and, only once, to fill its caches. So that
# the same op always has the same bytes, such a block counts only if it is a result.
cdef enum:
    SCRATCH = 256

# The serial numbers of the ops that wrote a call's destination and its second operand.
ctypedef struct Inputs:
    u64 destination_written
    u64 second_written

cdef void note_list_read(Obj arrays) noexcept
cdef void note_read(Obj array) noexcept
cdef void note_look(Obj array) noexcept
cdef void note_handed_over(Arguments arguments) noexcept
cdef void expose(Obj array) noexcept
cdef void note_write(Obj array, Row row, Flag whole, Flag internal) noexcept
cdef Flag note_result(Obj result, Row row, Flag internal, u64 births_before) noexcept
cdef Flag note_results(Obj result, Row row, Flag internal, u64 births_before) noexcept
cdef void note_side_effects(Row row, Operands operands, Obj output, u64 births_before) noexcept
cdef Flag note_device_result(Obj result, Row row, u64 births_before) noexcept
cdef void note_death(Obj array) noexcept


cdef inline Inputs note_inputs(Row row, Operands operands) noexcept:
    # Links the producers of a call's operands to its row.
    cdef Inputs inputs = Inputs(destination_written=0, second_written=0)
    for position in range(operands.count):
        written = note_input(row, operands.arrays[position], position)
        if position == row.destination:
            inputs.destination_written = written
        elif position == row.second:
            inputs.second_written = written
    if unlikely(operands.long_list != NULL):
        note_list_read(operands.long_list)
    return inputs


cdef inline u64 note_input(Row row, Obj array, Size position) noexcept:
    # Returns the serial number of the op that wrote the array, or 0.
    cdef History history = history_of(array)
    if unlikely(not history or not history.writer):
        return 0
    link = count_link(row, history.writer, FEEDS + position)
    if likely(history.last_read != session.serial):
        history.last_read, history.last_link = session.serial, link
        history.reads += 1
    return history.written


cdef inline History note_birth(Obj array, History history) noexcept:
    history = history or begin_history(array)
    if history:
        followed.births += 1
        history.birth, history.reads = followed.births, 1
    return history


cdef inline void note_writer(History history, Row row, Flag internal) noexcept:
    history.writer, history.written = row.id, session.serial
    # Reads by NumPy's own code go unseen, so what it makes for itself counts as read.
    history.reads, history.last_read, history.looked_at = internal, 0, False


cdef inline void note_maker(History history, Obj owner, Row row) noexcept:
    cdef Size nbytes = nbytes_of(owner)
    Py_INCREF(<Obj>row)
    hold(row, nbytes)
    history.maker, history.nbytes = <Obj>row, nbytes
    history.uncounted = nbytes if nbytes <= SCRATCH else 0


cdef inline void count_small_result(History history) noexcept:
    # Adds an op's result to its bytes, if the allocator's hook took that block for scratch.
    if history and history.maker:
        (<Row>history.maker).allocated += history.uncounted
        history.uncounted = 0
