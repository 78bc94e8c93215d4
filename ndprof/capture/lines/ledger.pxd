cimport cython

from ndprof.capture.core.native cimport Flag, Frame, Obj, Size, i64, u64
from ndprof.capture.core.operations cimport Operation
from ndprof.capture.core.stacks cimport Node
from ndprof.capture.core.table cimport Table
from ndprof.capture.lines.system cimport Counters

cdef enum:
    MAX_TALLIES = 100000  # beyond these, new stacks and new callees have no place of their own
    MAX_CALLEES = 100000
    MAX_SPANS = 1024  # beyond these, neighbouring spans of work are joined

# The parts of a line's time, in the order of the fields of `LineTime`.
cdef enum:
    IN_OPS, IN_LIBRARY, IN_INTERPRETER, IN_WAIT, IN_HOOKS, PARTS


@cython.final
cdef class Tally:
    cdef u64 id
    cdef Node node
    cdef object scope
    cdef i64 ns[PARTS]
    cdef i64 page_faults, looks, thread_ns
    cdef i64 first_ns, last_ns  # the stretch in which it worked, or 0


@cython.final
cdef class Form:
    cdef i64 calls, timed_ns
    cdef i64 ns[PARTS]
    cdef object arguments, result  # packed, or None
    cdef tuple names


@cython.final
cdef class Callee:
    cdef u64 id
    cdef u64 identity  # of the function, whatever called it
    cdef i64 looks
    cdef Tally tally
    cdef str module, qualname
    cdef Operation operation  # None until a call has been seen
    cdef i64 chance_calls  # counted only because a sample fell on them
    cdef u64 latest_signature
    cdef Obj latest_locals
    cdef Form latest
    cdef dict forms


@cython.final
cdef class Ledger:
    cdef Table cache
    cdef dict scopes, tallies, callees
    cdef Size node_count
    cdef i64 import_ns, placed_ns
    cdef Counters used
    cdef list busy_spans, import_spans
    cdef readonly Flag overflowed

    cdef Tally cached_tally(self, u64 key)
    cdef Tally add_tally(self, u64 key, Frame frame, u64 scope_key)
    cdef Callee callee(self, Tally tally, u64 identity)

cdef void add_span(list edges, i64 start_ns, i64 end_ns) except *
cdef u64 stack_key(Frame frame, u64 scope_key) noexcept
cdef Ledger current_ledger()
