from ndprof.capture.core.native cimport Flag, Size, i64, u64

cdef enum:
    TINY_NS = 20000
    PROOF_CALLS = 64
    NEW_ROW_CALLS = 3  # the proof that a new row of a proven site needs
    FIRST_INTERVAL = 16  # the mean number of calls between samples, once there is proof
    SAMPLES_PER_DOUBLING = 16  # so that one sample stands for a sixteenth of the calls at most
    MOST_DOUBLINGS = 4
    BRIEF_NS = 1000  # a longer call hardly feels the clock, and gets four times the samples
    MOST_CREDIT = 128
    MOST_DEBT = 1024
    SLOW_PENALTY = 16
    OCTAVE = 8  # buckets

ctypedef unsigned long long* Counts

ctypedef struct Stopwatch:
    i64 calls
    i64 countdown  # calls to let pass before the next timed one
    i64 covered  # calls whose time is in `total_ns`
    i64 timed
    i64 total_ns, min_ns, max_ns, first_ns, last_tiny_ns
    i64 gap_ns, gaps
    i64 credit
    Flag times_all
    Counts buckets
    Size first_bucket, bucket_count
ctypedef Stopwatch* Watch

cdef void add_sample(Watch watch, i64 elapsed, i64 site_samples) noexcept
cdef Flag widen_histogram(Watch watch, Size one, Size other) noexcept
cdef i64 total_of(Watch watch) noexcept
cdef object timing_of(Watch watch)
