"""Points CPython's function pointers at the hooks.

Nothing is ever put back. Libraries such as numba copy these pointers, and a thread may be inside
a hook at any time, so a hook has to work for good; while the profiler is off it only forwards.
"""

from __future__ import annotations

from types import (
    BuiltinFunctionType,
    GetSetDescriptorType,
    MethodDescriptorType,
    WrapperDescriptorType,
)
from typing import Any

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.hooks import Convention, Hook, Receiver, adopt, thunk_for
from cython.cimports.ndprof.capture.core.native import Obj, Pointer, Pointers, PyMethodDef, Type
from cython.cimports.ndprof.capture.core.operations import Operation

from ndprof.errors import UnsupportedError

CONVENTIONS = {
    c.METH_NOARGS: Convention.NOTHING,
    c.METH_O: Convention.ONE,
    c.METH_VARARGS: Convention.TUPLE,
    c.METH_VARARGS | c.METH_KEYWORDS: Convention.TUPLE_AND_DICT,
    c.METH_FASTCALL: Convention.VECTOR,
    c.METH_FASTCALL | c.METH_KEYWORDS: Convention.VECTOR_AND_NAMES,
}


def hook_function(
    function: object, operation: Operation | None, receiver: Receiver, ufunc_method: cython.int = -1
) -> None:
    """Hook a builtin function, a method of a C type, or a function compiled by Cython."""
    definition = definition_of(function)
    convention = CONVENTIONS.get(definition.ml_flags & ~(c.METH_COEXIST | c.METH_STATIC))
    if convention is None:
        raise UnsupportedError(f"ndprof does not know how {function!r} takes its arguments")
    hook: Hook = Hook(operation, convention, receiver, False, ufunc_method)
    definition.ml_meth = cython.cast(Pointer, thunk_for(definition.ml_meth, hook))


def hook_attribute(descriptor: object, getter: Hook | None, setter: Hook | None) -> None:
    definition = attribute_of(descriptor)
    if getter is not None:
        definition.get = cython.cast(Pointer, thunk_for(definition.get, getter))
    if definition.set and setter is not None:
        definition.set = cython.cast(Pointer, thunk_for(definition.set, setter))


def hook_slot(kind: type, slot: str, hook: Hook) -> None:
    place: Pointers = slot_of(kind, slot)
    if place and place[0]:
        replace_slot(kind, slot, cython.cast(Pointer, thunk_for(place[0], hook)), cython.NULL)


def hook_routine(routine: object, operation: Operation) -> None:
    """Hook one of the objects by which f2py offers a Fortran routine."""
    adopt(cython.cast(Obj, routine), operation, cython.NULL)
    hook_slot(type(routine), "tp_call", Hook(None, Convention.TUPLE_AND_DICT, Receiver.NO_OPERAND))


def attribute_of(descriptor: object) -> cython.pointer[c.PyGetSetDef]:
    if type(descriptor) is not GetSetDescriptorType:
        raise UnsupportedError(f"ndprof expected {descriptor!r} to be a C-level attribute")
    address = cython.cast(Obj, descriptor)
    return cython.cast(cython.pointer[c.PyGetSetDescrObject], address).d_getset


def definition_of(function: object) -> cython.pointer[PyMethodDef]:
    address = cython.cast(Obj, function)
    if type(function) is MethodDescriptorType:
        return cython.cast(cython.pointer[c.PyMethodDescrObject], address).d_method
    builtin = cython.cast(cython.pointer[c.PyCFunctionObject], address)
    # Cython's functions begin like a builtin whose `self` is the function.
    from_cython = type(function).__name__ == "cython_function_or_method"
    if isinstance(function, BuiltinFunctionType) or (from_cython and builtin.m_self == address):
        return builtin.m_ml
    raise UnsupportedError(f"ndprof does not know how to hook {function!r}")


def slot_of(kind: object, slot: str) -> Pointers:
    fields = cython.cast(Type, cython.cast(Obj, kind))
    if slot == "tp_call":
        return cython.cast(Pointers, cython.address(fields.tp_call))
    if slot == "tp_dealloc":
        return cython.cast(Pointers, cython.address(fields.tp_dealloc))
    if slot == "tp_hash":
        return cython.cast(Pointers, cython.address(fields.tp_hash))
    if slot == "tp_init":
        return cython.cast(Pointers, cython.address(fields.tp_init))
    if slot == "tp_iternext":
        return cython.cast(Pointers, cython.address(fields.tp_iternext))
    if slot == "tp_new":
        return cython.cast(Pointers, cython.address(fields.tp_new))
    if slot == "mp_length" and fields.tp_as_mapping != cython.NULL:
        return cython.cast(Pointers, cython.address(fields.tp_as_mapping.mp_length))
    if slot == "sq_length" and fields.tp_as_sequence != cython.NULL:
        return cython.cast(Pointers, cython.address(fields.tp_as_sequence.sq_length))
    if slot == "mp_subscript" and fields.tp_as_mapping != cython.NULL:
        return cython.cast(Pointers, cython.address(fields.tp_as_mapping.mp_subscript))
    if slot == "mp_ass_subscript" and fields.tp_as_mapping != cython.NULL:
        return cython.cast(Pointers, cython.address(fields.tp_as_mapping.mp_ass_subscript))
    if slot == "sq_item" and fields.tp_as_sequence != cython.NULL:
        return cython.cast(Pointers, cython.address(fields.tp_as_sequence.sq_item))
    if slot == "sq_contains" and fields.tp_as_sequence != cython.NULL:
        return cython.cast(Pointers, cython.address(fields.tp_as_sequence.sq_contains))
    if slot == "bf_getbuffer" and fields.tp_as_buffer != cython.NULL:
        return cython.cast(Pointers, cython.address(fields.tp_as_buffer.bf_getbuffer))
    return cython.NULL


def replace_slot(kind: Any, slot: str, replacement: Pointer, original: Pointers) -> None:
    """Replace a type's function wherever it was copied to, and first store it in `original`."""
    replaced: Pointer = slot_of(kind, slot)[0]
    if replaced == replacement:
        return
    if original:
        original[0] = replaced
    # Later subclasses take their slots from these wrappers; earlier ones have their own copies.
    for member in kind.__dict__.values():
        if type(member) is WrapperDescriptorType:
            wrapper = cython.cast(cython.pointer[c.PyWrapperDescrObject], cython.cast(Obj, member))
            if wrapper.d_wrapped == replaced:
                wrapper.d_wrapped = replacement
    family = [kind]
    for member in family:
        place: Pointers = slot_of(member, slot)
        if place and place[0] == replaced:
            place[0] = replacement
            if slot == "tp_init":  # or calling the type would go round it
                cython.cast(Type, cython.cast(Obj, member)).tp_vectorcall = cython.NULL
        family.extend(type.__subclasses__(member))
