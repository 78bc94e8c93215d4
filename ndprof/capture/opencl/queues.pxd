cimport cython

from ndprof.capture.core.native cimport Flag, Obj, Size, i64
from ndprof.capture.core.rows cimport Row
from ndprof.capture.opencl.clocks cimport DeviceClock

cdef enum:
    BATCH = 16  # commands between two looks at a queue
    SUBMIT_NS = 3000  # what it may take to hand a command to a free device
    MAX_IN_FLIGHT = 65536
    MAX_AHEAD = 64  # of an out-of-order queue's commands, those that a first launch may be behind

cdef object EXECUTION_STATUS, QUEUED, SUBMITTED, STARTED, ENDED, read_info, read_time


@cython.final
cdef class Work:
    cdef i64 commands, completed, timed, nbytes
    cdef i64 run_ns, delay_ns, startup_ns, wait_ns, idle_ns
    cdef i64 allocations, reused, freed, lent
    cdef Flag discards
    cdef tuple queues
    cdef object latest_queue
    cdef DeviceClock clock

    cdef void note_queue(self, Track track) except *
    cdef i64 ns(self, i64 ticks) noexcept


@cython.final
cdef class Flight:
    cdef object event
    cdef Row row
    cdef i64 before_ns, after_ns
    cdef Flag blocking, unmaps
    cdef list ahead
    cdef Work emptied_by
    cdef i64 waited_ns


@cython.final
cdef class Track:
    cdef readonly object queue
    cdef readonly str device
    cdef readonly Flag profiled
    cdef public object requested
    cdef DeviceClock clock
    cdef object flights
    cdef i64 last_end, clock_offset
    cdef Work emptied_by
    cdef i64 waited_ns

    cdef Flight depart(self, object event, Row row, i64 before_ns, i64 after_ns)
    cdef void follow(self, Flight flight) except *
    cdef void follow_unmapping(self, object event, Row row) except *
    cdef list commands_ahead(self)
    cdef void poll(self) except *
    cdef void sweep(self) except *
    cdef i64 land(self, Flight flight) except -1
    cdef void log(self, Flight flight, i64 started, i64 ended) except *

cdef dict busy, clocks, clock_notes
cdef Size in_flight, followed

cdef Size status_of(object event) except? -2
cdef i64 last_end_of(list events, i64 otherwise) except -1
cdef Work work_of(Row row)
cdef void note_wait(Work work, i64 waited_ns) except *
