cimport cython

from ndprof.capture.core.native cimport ArrayFields, Flag, Obj, Size, item_size
from ndprof.capture.core.operations cimport Operation
from ndprof.capture.core.packing cimport Packer
from ndprof.capture.core.signature cimport Arguments, OperandList
from ndprof.capture.core.state cimport session


@cython.final
cdef class Description:
    cdef Packer out
    cdef Flag on_device
    cdef OperandList seen

    cdef int add(self, Obj value, int setting, Size depth) except -1
    cdef int add_index(self, Obj array, Obj index) except -1
    cdef int begin_items(self, const char* kind, Size length, Size shown) except -1
    cdef int add_array(self, Obj array, Obj fields_holder, Obj owner) except -1
    cdef int add_relatives(self, Obj array, Obj owner) except -1
    cdef int add_setting(self, Obj value, int setting) except -1

cdef Description begin_description(Flag on_device)
cdef object describe_arguments(Operation operation, Arguments arguments)
cdef object describe_result(Obj result, Flag on_device)
cdef tuple name_arguments(Operation operation, Arguments arguments)
cdef str name_at(Operation operation, Arguments arguments, Size position)
cdef Flag is_kept_text(str text, int setting) except -1
cdef tuple describe_dtype(Obj address)
cdef Flag selects_element(Operation operation, Arguments arguments) except -1


cdef inline Size elements_of(Obj array) noexcept:
    cdef Size count = 1
    for axis in range((<ArrayFields>array).nd):
        count *= (<ArrayFields>array).dimensions[axis]
    return count


cdef inline Size nbytes_of(Obj array) noexcept:
    return elements_of(array) * item_size((<ArrayFields>array).descr, session.numpy2)
