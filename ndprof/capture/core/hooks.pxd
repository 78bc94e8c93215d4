cimport cython

from ndprof.capture.core.native cimport THUNK_COUNT, Flag, Native, Obj, Objs, Pointer, Size
from ndprof.capture.core.operations cimport Operation
from ndprof.capture.core.signature cimport ArgumentList, Arguments

# How a C function takes its arguments, after `self`.
cpdef enum Convention:
    NOTHING = 0
    ONE = 1  # one object
    TWO = 2
    POSITION  # one C integer
    TUPLE
    TUPLE_AND_DICT
    VECTOR
    VECTOR_AND_NAMES

# What its `self` is.
cpdef enum Receiver:
    NO_OPERAND
    ARRAY
    FLAT_ITERATOR
    UFUNC


@cython.final
cdef class Hook:
    cdef Native original
    cdef Operation operation
    cdef Convention convention
    cdef Receiver receiver
    cdef Flag returns_status, indexes, is_vector_method
    cdef Size ufunc_method, plain_count

cdef Obj thunk_hooks[THUNK_COUNT]
cdef Size thunk_count
cdef dict kept

cdef Native thunk_for(Pointer original, Hook hook) except NULL
cdef void disguise(Pointer stand_in, Pointer original) except *
cdef Pointer original_of(Pointer function) noexcept
cdef void adopt(Obj callable, Operation operation, Pointer original) except *
cdef void adopt_ufunc(Obj ufunc) except *
cdef void adopt_dispatcher(Obj dispatcher) except *
cdef Pointer* vectorcall_of(Obj callable) noexcept
cdef Obj on_thunk(Pointer a, Pointer b, Pointer c, Pointer d, int number) noexcept
cdef Obj unpack_unless_part(Hook hook, Pointer a, Pointer b, Pointer c, Pointer d) noexcept
cdef Obj unpack_call(Hook hook, Pointer a, Pointer b, Pointer c, Pointer d) noexcept
cdef Obj on_vectorcall(Pointer a, Pointer b, Pointer c, Pointer d) noexcept
cdef Obj on_first_vectorcall(Pointer a, Pointer b, Pointer c, Pointer d) noexcept
cdef Obj operation_of(Obj callable) noexcept
cdef ArgumentList vector(Objs values, Size positional, Obj keywords) noexcept
cdef void add_keywords(Arguments arguments, Obj names) noexcept
cdef void append(Arguments arguments, ArgumentList others) noexcept
cdef void append_keywords(Arguments arguments, Obj keywords) noexcept
