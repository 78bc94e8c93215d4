from ndprof.capture.core.native cimport Flag, Pointer, Size, i64, u64
from ndprof.capture.lines.probe cimport Ticks
from ndprof.capture.lines.system cimport Counters, Lock

cdef enum:
    LOG_WORDS = 131072  # twice the largest tick
    BACKLOG_BYTES = 262144  # with this much unread, the sampler stops waiting for the main thread

    # The pause between two looks, as a multiple of the processor time that one takes.
    STEADY_PAUSE = 100
    LEAST_STEADY_PAUSE = 55  # where that would be longer than `LONG_PAUSE_NS`
    LONG_PAUSE_NS = 2000000  # a longer one could put a line of 50 ms out by a tenth
    EARLY_PAUSE = 32  # at the start, so that a short run has samples too
    EARLY_LOOKS = 64
    EAGER_PAUSE = 8  # while lines with few samples take turns
    # Early and eager looks are paid from a stock of credit, to which each steady look adds 1.
    EAGER_PRICE = 3
    MOST_CREDIT = 6000

    COST_MEMORY = 16  # how many looks their cost is averaged over
    WAKING_NS = 100000  # the most processor time that waking for a look may take
    SHORTEST_PAUSE_US = 100
    VISIT_PAUSE_NS = 1000000  # the least time between two requests to the main thread
    LINGER_NS = 100000000  # how long the thread waits for another recording before it ends
    EXIT_POLL_US = 20

# Both need the GIL, but the sampler passes them around without it.
ctypedef int (*Visit)(Pointer) noexcept nogil
ctypedef void (*Drain)() noexcept nogil

# What the two sides share. `lock` guards it, and is never held while waiting for the GIL.
ctypedef struct Shared:
    Lock lock
    Lock stop_signal, never  # both held, so that waiting for one is a sleep
    Flag recording, alive, visit_requested, failed
    unsigned long native_id
    u64 changes  # counts the events that spoil a look in progress
    Size early_looks, eager_looks, credit  # how many are wanted, and what there is to pay for them
    i64 since_ns  # when the time began that no tick stands for yet
    Counters counters  # as they were then
    char* log
    Size logged, latest  # in bytes: the end of the ticks, and the start of the last
    Pointer visit  # for the main thread: counts its call, and empties the log
    Pointer drain

cdef Shared shared

cdef Lock held_lock() noexcept
cdef void restart_clock(Flag recording) noexcept
cdef void start_if_needed() noexcept
cdef void spoil_look() noexcept
cdef Size take_log(char* to) noexcept
cdef void run(Pointer unused) noexcept nogil
cdef Flag goes_on(Flag stopped) noexcept nogil
cdef i64 next_pause(i64 cost_ns) noexcept nogil
cdef void take_tick(Ticks tick) noexcept nogil
cdef void log_tick(Ticks tick) noexcept nogil
cdef void add_counters(Counters* total, Counters more, i64 sign) noexcept nogil
cdef void ask_for_reader() noexcept nogil
cdef void lock() noexcept nogil
cdef void unlock() noexcept nogil
