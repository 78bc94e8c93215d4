from ndprof.capture.core.histories cimport History, begin_history, followed, history_of
from ndprof.capture.core.native cimport Flag, Obj, Size, u64, unlikely
from ndprof.capture.core.rows cimport FEEDS, Row, count_link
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
        note_input(row, operands.arrays[position], position, &inputs)
    if unlikely(operands.long_list != NULL):
        note_list_read(operands.long_list)
    return inputs


cdef inline void note_input(Row row, Obj array, Size position, Inputs* inputs) noexcept:
    cdef History history = history_of(array)
    if not history or not history.writer:
        return
    if position == row.destination:
        inputs.destination_written = history.written
    elif position == row.second:
        inputs.second_written = history.written
    link = count_link(row, history.writer, FEEDS + position)
    if history.last_read != session.serial:
        history.last_read, history.last_link = session.serial, link
        history.reads += 1


cdef inline History note_birth(Obj array, History history) noexcept:
    history = history or begin_history(array)
    if history:
        followed.births += 1
        history.birth, history.reads = followed.births, 1
    return history


cdef inline void count_small_result(History history) noexcept:
    # Adds an op's result to its bytes, if the allocator's hook took that block for scratch.
    if history and history.maker:
        (<Row>history.maker).allocated += history.uncounted
        history.uncounted = 0
