from ndprof.capture.core.hooks cimport Hook, Receiver
from ndprof.capture.core.native cimport Pointer, Pointers, PyGetSetDef, PyMethodDef
from ndprof.capture.core.operations cimport Operation

cdef PyGetSetDef* attribute_of(object descriptor) except NULL
cdef PyMethodDef* definition_of(object function) except NULL
cdef Pointers slot_of(object kind, str slot) except? NULL
cdef void replace_slot(object kind, str slot, Pointer replacement, Pointers original) except *
