cimport cython

from ndprof.capture.core.native cimport (
    Flag, Frame, Obj, Size, fold, frame_code, frame_instruction, likely, u64, unlikely
)

cdef enum:
    MAX_DEPTH = 1024
    MAX_INTERNED = 200000


@cython.final
cdef class Code:
    cdef u64 id
    cdef Flag in_numpy
    cdef Flag hides_ops
    cdef Flag in_pyopencl
    cdef Flag tests_numpy
    cdef Flag ends_stack
    cdef Flag transparent
    cdef Flag in_ndprof
    cdef readonly str filename
    cdef readonly str function
    cdef readonly int first_lineno
    cdef readonly object fingerprint
    cdef readonly double seen_at


@cython.final
cdef class Place:
    cdef u64 id
    cdef readonly Code code
    cdef readonly int lineno, end_lineno, colno, end_colno


@cython.final
cdef class Node:
    cdef u64 id
    cdef readonly Node parent
    cdef readonly Place place
    cdef Flag is_first  # whether no outer frame runs the same code
    cdef Flag hides_ops  # whether any frame's code does


# Who made the call at the top of a stack.
ctypedef struct Origin:
    Size numpy_frames  # how many frames, from the innermost, are NumPy's own
    Flag only_numpy  # whether those reach all the way to the enclosing op
    Size pyopencl_frames  # how many frames it takes to get past pyopencl's, if those come next
    Flag ignored  # whether it comes from an assertion of numpy.testing

cdef dict interned
cdef Obj test_runner  # the code through which pytest calls a test, or NULL

cpdef object fingerprint(object code)
cdef Code code_of(Frame frame)
cdef Place place_of(Frame frame)
cdef Origin origin_of(Frame frame, Frame enclosing, Flag nested) except *
cdef Frame past_numpy(Frame frame, Frame limit) noexcept
cdef Flag comes_from_pyopencl(Frame frame) noexcept
cdef Node node_of(Frame frame, Size* created)
cdef void bound_caches() except *
cdef Node node_from(Frame frame, Size* created)
cdef Node node_within(Node outer, Frame frame, Frame caller, Size* created)
cdef Node step(Node outer, Frame frame, Size* created)
cdef Node child_of(Node parent, Place place, Size* created)
cdef Size functions_between(Frame frame, Frame outer) noexcept
cdef Frame outer_function(Frame frame, Size count) noexcept
cdef Flag is_too_deep(Frame frame) noexcept
cdef Obj frame_argument(Frame frame, Size position) noexcept
cdef void forget_code(Obj code) noexcept


cdef inline u64 hash_stack(u64 key, Frame frame) noexcept:
    # Hashes the instruction pointers, but not those of a function that is calling itself. Every op
    # does this, so a frame gets one multiplication.
    cdef Obj callee = NULL, last = test_runner
    for _ in range(MAX_DEPTH):
        if not frame or unlikely(frame_code(frame) == last):
            break
        if likely(frame_code(frame) != callee):
            key = fold(key, frame_instruction(frame))
        callee, frame = frame_code(frame), frame.previous
    return key
