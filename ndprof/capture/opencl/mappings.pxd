from ndprof.capture.core.native cimport Obj, Size
from ndprof.capture.core.rows cimport Row
from ndprof.capture.opencl.queues cimport Track

cdef extern from "Python.h":
    void Py_SET_REFCNT(Obj, Size)
    void PyErr_Fetch(Obj*, Obj*, Obj*)
    void PyErr_Restore(Obj, Obj, Obj)

cdef dict of_buffers, of_shared
cdef object MemoryMap

cdef void note_mapping(object result, object shared, Row row, Track track) except *
cdef void release_dying(Obj dying) noexcept
