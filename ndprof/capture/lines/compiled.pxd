cimport cython

from ndprof.capture.core.native cimport Flag, Native, Obj, Objs, Pointer, Size
from ndprof.capture.core.signature cimport Arguments
from ndprof.capture.lines.ledger cimport Callee, Form


@cython.final
cdef class Target:
    cdef Native original
    cdef str module, qualname
    cdef Flag can_be_bypassed

cdef void hook_function(object function, str module, str qualname) except *
cdef void hook_type(object kind) except *
cdef Obj on_vectorcall(Pointer a, Pointer b, Pointer c, Pointer d) noexcept
cdef Obj on_call(Pointer a, Pointer b, Pointer c, Pointer d) noexcept
cdef Obj call_with_tuple(Pointer a, Pointer b, Pointer c, Pointer d) noexcept
cdef Obj call_compiled(Obj target, Arguments arguments, Pointer a, Pointer b, Pointer c, Pointer d) noexcept
cdef Flag is_users_call() noexcept
cdef Callee count_compiled_call(Target target, Obj function, Arguments arguments)
