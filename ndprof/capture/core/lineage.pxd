from ndprof.capture.core.histories cimport History, history_of
from ndprof.capture.core.native cimport Flag, Obj, Size, u64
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

cdef u64 births

cdef Inputs note_inputs(Row row, Operands operands) noexcept
cdef void note_read(Obj array) noexcept
cdef void note_look(Obj array) noexcept
cdef void note_handed_over(Arguments arguments) noexcept
cdef void expose(Obj array) noexcept
cdef void note_write(Obj array, Row row, Flag whole, Flag internal) noexcept
cdef Flag note_result(Obj result, Row row, Flag internal, u64 births_before) noexcept
cdef Flag note_results(Obj result, Row row, Flag internal, u64 births_before) noexcept
cdef void note_side_effects(Row row, Operands operands, Obj output, u64 births_before) noexcept
cdef History note_birth(Obj array, History history) noexcept
cdef Flag note_device_result(Obj result, Row row, u64 births_before) noexcept
cdef void count_small_result(History history) noexcept
cdef void note_death(Obj array) noexcept


cdef inline void note_input(Row row, Obj array, Size position, Inputs* inputs) noexcept:
    # Links the producer of an operand to the row.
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
