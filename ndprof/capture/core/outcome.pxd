from ndprof.capture.core.lineage cimport Inputs
from ndprof.capture.core.native cimport Flag, Obj, i64, likely
from ndprof.capture.core.rows cimport FOLLOWS, INVERTS, OVERWRITES, Row, count_link
from ndprof.capture.core.signature cimport Arguments, Operands
from ndprof.capture.core.state cimport Thread, session

cdef enum:
    LONGEST_GAP_NS = 20000  # a longer pause between ops is other work, not loop overhead
    GAP_SPACING = 4  # in timed calls
    STALL_INTERVAL_NS = 100000  # reading a thread's processor time is a system call
    RARE_STALL_INTERVAL_NS = 2000000
    FEW_BYTES = 16384  # no op is slow for filling so many

# The clocks as a timed call began, and when it ended.
ctypedef struct Lap:
    i64 started_ns, stalled_ns, excluded_ns, ended_ns

cdef void settle_effect(Row row, Arguments arguments, Operands operands, Obj result, Flag computed) noexcept
cdef Flag has_plain_operands(Operands operands) noexcept
cdef i64 start_timing(Row row, Thread thread) noexcept
cdef i64 stalled_ns(Thread thread, i64 now) noexcept
cdef void note_time(Row row, i64 started_ns, i64 elapsed_ns, i64 allocated) noexcept
cdef Flag has_regular_parts(Row row) noexcept
cdef void count_parts(Row row) noexcept
cdef i64 note_lap(Row row, Thread thread, Lap* lap, i64 allocated) noexcept
cdef void end_lap(Row row, Thread thread, Lap* lap, i64 elapsed_ns, i64 entered_ns) noexcept
cdef void note_waiting(Row row, Thread thread, i64 stalled_before, i64 now, i64 elapsed_ns) noexcept
cdef i64 note_surprise(Row row, i64 allocated) noexcept
cdef Flag wants_gap(Row row, i64 elapsed_ns) noexcept
cdef void open_gap(Row row, Thread thread, i64 now) noexcept
cdef void close_gap(Thread thread, i64 now) noexcept
cdef int notify(Row row, Row counted, Arguments arguments, Obj output, i64 elapsed_ns) noexcept


cdef inline void note_sequence(Row row, Thread thread, Inputs inputs) noexcept:
    # Links a computing op to the one before it. Here so that the hot path inlines it.
    if likely(thread.previous_serial > session.resumed_serial):
        count_link(row, thread.previous_row, FOLLOWS)
        if inputs.destination_written == thread.previous_serial:
            count_link(row, thread.previous_row, OVERWRITES)
        if inputs.second_written == thread.previous_serial:
            count_link(row, thread.previous_row, INVERTS)
    thread.previous_row, thread.previous_serial = row.id, session.serial
