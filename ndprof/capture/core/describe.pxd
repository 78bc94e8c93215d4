from ndprof.capture.core.native cimport ArrayFields, Flag, Obj, Size, item_size
from ndprof.capture.core.operations cimport Operation
from ndprof.capture.core.packing cimport Bytes
from ndprof.capture.core.signature cimport Arguments
from ndprof.capture.core.state cimport session

cdef enum:
    # What any value takes at most, apart from its names, its axes and its items.
    VALUE_BYTES = 128

cdef void begin(Flag on_device) noexcept
cdef int add(Obj value, int setting, Size depth) except -1
cdef int add_index(Obj array, Obj index) except -1
cdef int begin_items(Obj sequence, Size shown) except -1
cdef int add_array(Obj array, Obj fields_holder, Obj owner) except -1
cdef Bytes put_relatives(Bytes at, Obj array, Obj owner) noexcept
cdef int add_setting(Obj value, int setting) except -1
cdef int add_packed(bytes packed) except -1
cdef object describe_arguments(Operation operation, Arguments arguments)
cdef object describe_result(Obj result, Flag on_device)
cdef tuple name_arguments(Operation operation, Arguments arguments)
cdef str name_at(Operation operation, Arguments arguments, Size position)
cdef Flag is_kept_text(str text, int setting) except -1
cdef tuple describe_dtype(Obj address)
cdef tuple pack_dtype(object dtype, Flag has_letter)
cdef Flag selects_element(Operation operation, Arguments arguments) except -1


cdef inline Size elements_of(Obj array) noexcept:
    cdef Size count = 1
    for axis in range((<ArrayFields>array).nd):
        count *= (<ArrayFields>array).dimensions[axis]
    return count


cdef inline Size nbytes_of(Obj array) noexcept:
    return elements_of(array) * item_size((<ArrayFields>array).descr, session.numpy2)
