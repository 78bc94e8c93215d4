cimport cython

from ndprof.capture.core.native cimport Flag, Frame, Obj, Pointer, Size, i64
from ndprof.capture.lines.ledger cimport Callee, Ledger, Tally
from ndprof.capture.lines.probe cimport Samples, Ticks

cdef enum:
    ENOUGH_LOOKS = 400  # for an error of 5%
    LOOKS_FOR_A_TURN = 32  # enough to last until the log is next read


@cython.final
cdef class Whereabouts:
    cdef Tally tally
    cdef Callee callee
    cdef Size part
    cdef Flag importing, working, is_main, in_users_code

cdef Flag is_users_module(Obj code) except -1
cdef int visit(Pointer unused) noexcept
cdef void drain() noexcept
cdef void before_death(Obj code) noexcept
cdef void charge_tick(Ledger ledger, Ticks tick) except *
cdef Whereabouts chosen_waiter(list threads)
cdef Size rank_as_waiter(Whereabouts place) noexcept
cdef void charge(Ledger ledger, Whereabouts place, Ticks tick, Size sharers) except *
cdef Whereabouts locate(Ledger ledger, Samples sample)
cdef Size first_sound_frame(Frame frames, Size depth) except -1
cdef Tally tally_of(Ledger ledger, Frame frame, Samples sample)
cdef Callee callee_of(Ledger ledger, Tally tally, Frame entry)
cdef void check_globals(Frame frame) noexcept
