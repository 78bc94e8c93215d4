cimport cython

from ndprof.capture.core.native cimport i64

cdef enum:
    SLACK_NS = 10000  # for coarse clocks, and for drivers that convert the host's time to their own
    WRONG_FACTOR = 2  # a clock is doubted from here; below it, late stamps could be the reason


@cython.final
cdef class DeviceClock:
    cdef readonly double rate
    cdef double slowest, fastest
    cdef i64 stamp, before_ns, after_ns

    cdef void compare(self, i64 stamp, i64 before_ns, i64 after_ns) noexcept
    cdef void narrow(self, double fastest, double slowest) noexcept
    cdef i64 ns(self, i64 ticks) noexcept
