from ndprof.capture.core.native cimport clock_ns, cycles, i64, u64

cdef enum:
    CALIBRATION_NS = 200000  # enough to know the rate to a hundredth of a percent
    READINGS = 16  # of which one is all but sure to be undisturbed

ctypedef struct Reading:
    u64 cycles
    i64 ns

ctypedef struct OpClock:
    double cycle_ns  # 0 where the system's clock is read
    Reading origin
    i64 cost_ns  # what one reading adds to an interval

cdef OpClock op_clock

cdef Reading read_both() noexcept
cdef i64 measure_cost() noexcept


cdef inline i64 op_clock_ns() noexcept:
    if not op_clock.cycle_ns:
        return clock_ns()
    return op_clock.origin.ns + <i64>(<i64>(cycles() - op_clock.origin.cycles) * op_clock.cycle_ns)
