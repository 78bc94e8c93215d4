cimport cython

from ndprof.capture.core.native cimport Flag, Native, Obj, Objs, Pointer, Size, u64
from ndprof.capture.core.operations cimport Operation
from ndprof.capture.core.signature cimport Arguments
from ndprof.capture.opencl.queues cimport Track

# The parameters that the hooks read, in the order of `READ` in entries.py.
cdef enum:
    QUEUE, KERNEL, SELF, FLAGS, SIZE, POOL, HOSTBUF, BLOCKING, ALLOW_EMPTY, REGION
    PROGRAM, OPTIONS, NAME, SOURCE, DESTINATION, SHARED, MIGRATED, READ_COUNT


@cython.final
cdef class Entry:
    cdef Native original
    cdef object function
    cdef readonly object op
    cdef object command
    cdef tuple shown
    cdef str destination
    cdef dict positions, operations
    cdef Size at[READ_COUNT]
    cdef Operation latest
    cdef object latest_device, latest_kernel, latest_command
    cdef frozenset hidden_names
    cdef u64 hidden
    cdef Flag reflected, in_place, constructs, launches
    cdef public object before, after
    cdef public Flag always

    cdef Flag takes(self, Size parameter) noexcept
    cdef Operation operation(self, str device, object kernel, object command)


@cython.final
cdef class Invocation:
    cdef Entry entry
    cdef Objs values
    cdef Size positional
    cdef Pointer flagged_count
    cdef Obj keywords
    cdef Operation operation
    cdef object command
    cdef Track track

    cdef Obj forward(self) noexcept
    cdef object given(self, Size parameter, object default=*)
    cdef tuple unpacked(self)
    cdef void show(self, Arguments arguments) except *
