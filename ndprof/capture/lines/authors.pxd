from ndprof.capture.core.native cimport Frame, Obj, Size
from ndprof.capture.core.table cimport Table, slot_for

# Whose a code object is.
cdef enum:
    UNSEEN, USER, LIBRARY
    ARRAYS  # NumPy's or pyopencl's, whose calls are ops
    IMPORTER
    PROFILER
    GLUE  # generated code and decorators, which belong to whoever called them

cdef Table authors

cdef Frame entry_of(Frame frame, Frame* caller) except? NULL
cdef Size learn_author(Obj code) except -1
cdef Size author_of_file(str filename) except -1


cdef inline Size known_author(Obj code) noexcept:
    return <Size>slot_for(authors, <size_t>code).value


cdef inline Size author_of(Obj code) except -1:
    return known_author(code) or learn_author(code)
