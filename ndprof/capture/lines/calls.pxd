from ndprof.capture.core.native cimport Flag, Frame, Obj, u64
from ndprof.capture.core.rows cimport Site
from ndprof.capture.core.signature cimport Arguments
from ndprof.capture.lines.ledger cimport Callee, Form, Ledger

cdef enum:
    EXACT_FORMS = 16  # then shapes are bucketed
    MAX_FORMS = 64  # then new forms count as the latest

cdef Flag is_inherited(Frame entry, Frame caller) noexcept
cdef void notice_op(Site site, Frame frame, u64 key) noexcept
cdef Flag is_mark(Obj namespace) noexcept
cdef void notice_by_chance(Frame frame) noexcept
cdef void notice_entry(Frame entry, Frame caller, Flag by_chance) noexcept
cdef void count_call(Frame entry, Frame caller, Flag by_chance) except *
cdef u64 identity_of(Frame entry) noexcept
cdef Callee callee_at(Ledger ledger, Frame caller, u64 identity)
cdef void name_callee(Callee callee, Frame entry) except *
cdef Form count_form(Callee callee, Arguments arguments)
