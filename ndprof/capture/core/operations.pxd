cimport cython

from ndprof.capture.core.native cimport Flag, Size, u64


@cython.final
cdef class Operation:
    cdef readonly u64 key
    cdef readonly object op
    cdef str name
    cdef tuple parameters
    cdef Flag variadic
    cdef frozenset keywords
    cdef dict settings, namings
    cdef u64 hashed_values
    cdef Size destination
    cdef Size second_operand
    cdef Flag composite
    cdef Flag indexes, inspects, resizes, has_fixed_steps
    cdef Flag quiet_failure, is_pure, makes_work_array, is_costly, returns_outputs
    cdef Flag on_device
    cdef Flag named_by_instance
    cdef list methods

    cdef str parameter(self, Size position)
    cdef tuple leading_parameters(self, Size count)
    cdef str keyword(self, str name)

cdef dict settings_of(object op)
cdef Operation for_ufunc(object ufunc)
cdef Operation for_dispatcher(object dispatcher)
cdef Operation for_composite(object function, object first)
cdef str public_name(str module, str name)
cdef tuple positional_parameters(object function)
