from ndprof.capture.core.native cimport Flag, Obj, Size, i64
from ndprof.capture.core.operations cimport Operation
from ndprof.capture.core.rows cimport Row
from ndprof.capture.core.state cimport Thread
from ndprof.capture.opencl.entries cimport Invocation
from ndprof.capture.opencl.queues cimport Track, Work

# Numbers that the OpenCL standard fixes.
cdef enum:
    USE_HOST_PTR = 8
    COPY_HOST_PTR = 32
    MAP_READ = 1
    MAP_DISCARDS = 4
    MAP_WRITES = 6
    MIGRATE_TO_HOST = 1
    COMMAND_TYPE = 0x11D1
    KERNEL_COMMAND = 0x11F0

cdef object LAUNCH, UPLOAD, DOWNLOAD, MAP, COPY, ALLOCATE, BUILD, FETCH, WAIT, NO_KERNEL

cdef object known_of(object subject)
cdef void remember(object subject, object fact) except *
cdef Flag is_queue(object value) noexcept
cpdef Track track_of(object queue)
cdef void forget(Obj dead) noexcept
cdef Operation choose_operation(Invocation call, Thread thread)
cdef str device_of(Invocation call, Thread thread)
cdef Size look_before(Invocation call) except -1
cdef void account(Invocation call, Row row, object result, Size found, i64 before_ns, i64 after_ns) except *
cdef void account_allocation(Invocation call, Work work, object made, Size stock) except *
cdef i64 account_queued(Invocation call, Row row, object event, Flag was_busy, i64 before_ns, i64 after_ns) except -1
cdef void note_upload(Invocation call, Row row) except *
