"""The functions that stand in for NumPy's. They unpack each calling convention for `run_call`."""

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core import native
from cython.cimports.ndprof.capture.core.hooks import Convention, Receiver, thunk_hooks
from cython.cimports.ndprof.capture.core.intercept import PendingCall, is_unseen_part
from cython.cimports.ndprof.capture.core.lineage import note_handed_over
from cython.cimports.ndprof.capture.core.native import (
    THUNK_COUNT,
    Address,
    Flag,
    Frame,
    Native,
    Obj,
    Objs,
    Pointer,
    Pointers,
    Size,
)
from cython.cimports.ndprof.capture.core.operations import Operation, for_dispatcher, for_ufunc
from cython.cimports.ndprof.capture.core.routine import run_call, run_indexing
from cython.cimports.ndprof.capture.core.signature import MAX_ARGUMENTS, ArgumentList, Arguments
from cython.cimports.ndprof.capture.core.stacks import past_numpy
from cython.cimports.ndprof.capture.core.state import session
from cython.cimports.ndprof.capture.core.table import Table, clear, put, slot_for

from ndprof.errors import UnsupportedError
from ndprof.model.calls import Family, Op

__all__ = ["HANDS_OVER", "Convention", "Hook", "Receiver"]

thunk_count = 0
by_original = cython.declare(Table)
clear(cython.address(by_original))
by_thunk = cython.declare(Table)
clear(cython.address(by_thunk))
#: Ufuncs, dispatchers and Fortran routines. A new one overwrites the entry of a dead one.
by_object = cython.declare(Table)
clear(cython.address(by_object))
kept: dict[object, Hook] = {}
SOME_POSITION = 0
hands_over = cython.declare(Operation, Operation(Op("", Family.FUNCTION), ()))
HANDS_OVER = hands_over


@cython.no_gc
@cython.cclass
class Hook:
    """How to call one C function. With no `operation`, the object called says what is counted.

    A function whose operation is `HANDS_OVER` is no op, but gives away its arguments' addresses.
    """

    original: Native

    def __init__(
        self,
        operation: Operation | None,
        convention: Convention,
        receiver: Receiver,
        returns_status: Flag = False,
        ufunc_method: Size = -1,
    ) -> None:
        self.operation, self.convention, self.receiver = operation, convention, receiver
        self.returns_status, self.ufunc_method = returns_status, ufunc_method
        #: How many arguments an array's slot or getter has, which come in no tuple; else 0.
        on_array = receiver == Receiver.ARRAY and operation is not hands_over
        self.plain_count = 1 + convention if on_array and convention <= Convention.TWO else 0
        self.indexes = self.plain_count and operation is not None and operation.indexes
        self.is_vector_method = on_array and convention == Convention.VECTOR_AND_NAMES


def thunk_for(original: Pointer, hook: Hook) -> Native:
    """Return the stand-in for a C function. One function gets one, so methods stay equal."""
    global thunk_count
    if original_of(original):
        return cython.cast(Native, original)
    known: Pointer = slot_for(by_original, cython.cast(Address, original)).value
    if known:
        return cython.cast(Native, known)
    if thunk_count == THUNK_COUNT:
        raise UnsupportedError("this NumPy has more C functions than ndprof can hook")
    hook.original = cython.cast(Native, original)
    kept[thunk_count] = hook
    thunk_hooks[thunk_count] = cython.cast(Obj, hook)
    native.thunk_target = on_thunk
    thunk: Native = native.thunk(thunk_count)
    thunk_count += 1
    put(cython.address(by_original), cython.cast(Address, original), cython.cast(Pointer, thunk))
    disguise(cython.cast(Pointer, thunk), original)
    return thunk


def disguise(stand_in: Pointer, original: Pointer) -> None:
    """Make a builtin that points to `stand_in` hash as it did."""
    put(cython.address(by_thunk), cython.cast(Address, stand_in), original)


def original_of(function: Pointer) -> Pointer:
    """Return the function that a thunk stands in for, or NULL if it is no thunk."""
    return slot_for(by_thunk, cython.cast(Address, function)).value


def adopt(callable: Obj, operation: Operation, original: Pointer) -> None:
    """Say what a call of this object counts as. The object is not kept alive."""
    hook: Hook = Hook(operation, Convention.VECTOR_AND_NAMES, Receiver.NO_OPERAND)
    hook.original = cython.cast(Native, original)
    # A dispatcher is named at its first call, so each needs a hook of its own.
    subject = operation if operation is not None else cython.cast(Address, callable)
    hook = kept.setdefault((subject, cython.cast(Address, original)), hook)
    hook.operation = operation
    put(cython.address(by_object), cython.cast(Address, callable), cython.cast(Pointer, hook))


def adopt_ufunc(ufunc: Obj) -> None:
    slot: Pointers = vectorcall_of(ufunc)
    if slot[0] and slot[0] != cython.cast(Pointer, on_vectorcall):
        adopt(ufunc, for_ufunc(cython.cast(object, ufunc)), slot[0])
        slot[0] = cython.cast(Pointer, on_vectorcall)


def adopt_dispatcher(dispatcher: Obj) -> None:
    slot: Pointers = vectorcall_of(dispatcher)
    if slot[0] != cython.cast(Pointer, on_vectorcall):
        adopt(dispatcher, None, slot[0])
        slot[0] = cython.cast(Pointer, on_vectorcall)


def vectorcall_of(callable: Obj) -> Pointers:
    offset: Size = native.Py_TYPE(callable).tp_vectorcall_offset
    return cython.cast(Pointers, cython.cast(cython.p_char, callable) + offset)


def on_vectorcall(a: Pointer, b: Pointer, c: Pointer, d: Pointer) -> Obj:
    hook: Pointer = slot_for(by_object, cython.cast(Address, a)).value
    original: Native = cython.cast(Hook, hook).original
    if native.unlikely(session.epoch is None):
        return original(a, b, c, d)
    operation = cython.cast(Obj, cython.cast(Hook, hook).operation)
    if native.unlikely(operation == native.Py_None):
        return on_first_vectorcall(a, b, c, d)
    call = cython.declare(PendingCall)
    call.original, call.a, call.b, call.c, call.d = original, a, b, c, d
    call.returns_status = False
    count: Size = native.PyVectorcall_NARGS(cython.cast(Address, c))
    call.arguments.count = call.arguments.positional = count
    call.arguments.values = cython.cast(Objs, b)
    if d or count >= MAX_ARGUMENTS:
        add_keywords(cython.address(call.arguments), cython.cast(Obj, d))
    return run_call(cython.cast(Operation, operation), cython.address(call))


def on_first_vectorcall(a: Pointer, b: Pointer, c: Pointer, d: Pointer) -> Obj:
    """Name a dispatcher, and go on."""
    hook: Hook = cython.cast(Hook, slot_for(by_object, cython.cast(Address, a)).value)
    hook.operation = for_dispatcher(cython.cast(object, cython.cast(Obj, a)))
    return on_vectorcall(a, b, c, d)


def on_thunk(a: Pointer, b: Pointer, c: Pointer, d: Pointer, number: cython.int) -> Obj:
    hook: Obj = thunk_hooks[number]
    if session.epoch is None:
        return cython.cast(Hook, hook).original(a, b, c, d)
    count: Size = cython.cast(Hook, hook).plain_count
    if cython.cast(Hook, hook).indexes and (count == 2 or c):
        return run_indexing(
            cython.cast(Obj, a),
            cython.cast(Obj, b),
            cython.cast(Obj, c) if count == 3 else cython.NULL,
            cython.cast(Hook, hook).original,
            cython.cast(Operation, cython.cast(Obj, cython.cast(Hook, hook).operation)),
        )
    # `self` and the other arguments, side by side.
    values = cython.declare(Obj[3])
    values[0], values[1], values[2] = cython.cast(Obj, a), cython.cast(Obj, b), cython.cast(Obj, c)
    if not count:
        if c or d or not cython.cast(Hook, hook).is_vector_method:
            return unpack_unless_part(cython.cast(Hook, hook), a, b, c, d)
        count = 1
    if not values[count - 1]:
        return cython.cast(Hook, hook).original(a, b, c, d)  # a deletion, which NumPy refuses
    call = cython.declare(PendingCall)
    call.original, call.a, call.b, call.c, call.d = cython.cast(Hook, hook).original, a, b, c, d
    call.returns_status = cython.cast(Hook, hook).returns_status
    call.arguments.count = call.arguments.positional = count
    call.arguments.values = values
    operation = cython.cast(Obj, cython.cast(Hook, hook).operation)
    return run_call(cython.cast(Operation, operation), cython.address(call))


def unpack_unless_part(hook: Hook, a: Pointer, b: Pointer, c: Pointer, d: Pointer) -> Obj:
    python = native.python_thread()
    if python.id == session.thread_id and is_unseen_part(session.thread, native.frame_of(python)):
        return hook.original(a, b, c, d)
    return unpack_call(hook, a, b, c, d)


def unpack_call(hook: Hook, a: Pointer, b: Pointer, c: Pointer, d: Pointer) -> Obj:
    operation = cython.cast(Obj, hook.operation)
    if operation == native.Py_None:
        operation = operation_of(cython.cast(Obj, a))
        if not operation:
            return hook.original(a, b, c, d)
        if hook.receiver == Receiver.UFUNC:
            operation = cython.cast(
                Obj, cython.cast(Operation, operation).methods[hook.ufunc_method]
            )

    values = cython.declare(Obj[MAX_ARGUMENTS])
    names = cython.declare(Obj[MAX_ARGUMENTS])
    values[0], values[1], values[2] = cython.cast(Obj, a), cython.cast(Obj, b), cython.cast(Obj, c)
    call = cython.declare(PendingCall)
    call.original, call.a, call.b, call.c, call.d = hook.original, a, b, c, d
    call.returns_status = hook.returns_status
    arguments: Arguments = cython.address(call.arguments)
    arguments.values, arguments.names = values, names

    convention: Convention = hook.convention
    if convention <= Convention.TWO:
        arguments.count = arguments.positional = 1 + cython.cast(Size, convention)
        if not values[arguments.count - 1] and convention != Convention.NOTHING:
            return hook.original(a, b, c, d)  # a deletion, which NumPy refuses
    elif convention == Convention.POSITION:
        arguments.count = arguments.positional = 2
        values[1] = cython.cast(Obj, SOME_POSITION)
    elif convention in (Convention.TUPLE, Convention.TUPLE_AND_DICT):
        given: Obj = values[1]
        append(
            arguments,
            vector(native.PySequence_Fast_ITEMS(given), native.Py_SIZE(given), cython.NULL),
        )
        if convention == Convention.TUPLE_AND_DICT and c:
            append_keywords(arguments, cython.cast(Obj, c))
    else:
        keywords = cython.cast(Obj, d if convention == Convention.VECTOR_AND_NAMES else cython.NULL)
        others: ArgumentList = vector(cython.cast(Objs, b), cython.cast(Size, c), keywords)
        if hook.receiver == Receiver.UFUNC:  # with up to seven arguments, which need no copy
            call.arguments = others
            return run_call(cython.cast(Operation, operation), cython.address(call))
        append(arguments, others)

    if hook.receiver == Receiver.FLAT_ITERATOR:
        values[0] = cython.cast(Obj, cython.cast(cython.pointer[native.PyArrayIterObject], a).ao)
    elif hook.receiver != Receiver.ARRAY:
        arguments.values += 1
        arguments.count -= 1
        arguments.positional -= 1
    if operation != cython.cast(Obj, hands_over):
        return run_call(cython.cast(Operation, operation), cython.address(call))
    # NumPy's own `nditer`, as in `broadcast_to`, writes nothing.
    frame: Frame = native.frame_of(native.python_thread())
    if hook.receiver == Receiver.ARRAY or past_numpy(frame, cython.NULL) == frame:
        note_handed_over(arguments)
    return hook.original(a, b, c, d)


def operation_of(callable: Obj) -> Obj:
    hook: Pointer = slot_for(by_object, cython.cast(Address, callable)).value
    return cython.cast(Obj, cython.cast(Hook, hook).operation) if hook else cython.NULL


def vector(values: Objs, positional: Size, keywords: Obj) -> ArgumentList:
    """Read the vectorcall convention."""
    arguments = ArgumentList(count=positional, positional=positional, values=values, names=values)
    add_keywords(cython.address(arguments), keywords)
    return arguments


def add_keywords(arguments: Arguments, names: Obj) -> None:
    """Count in the named values of a vector, and leave out what is beyond `MAX_ARGUMENTS`."""
    count: Size = arguments.count
    if names:
        arguments.names = native.tuple_items(names)
        for index in range(native.Py_SIZE(names)):
            if not native.PyUnicode_CheckExact(arguments.names[index]):
                break  # a subclass of str could hash in Python
            count += 1
    arguments.count = min(count, MAX_ARGUMENTS - 1)
    arguments.positional = min(arguments.positional, arguments.count)


def append(arguments: Arguments, others: ArgumentList) -> None:
    """Put the other arguments after `self`."""
    for index in range(others.count):
        arguments.values[1 + index] = others.values[index]
    for index in range(others.count - others.positional):
        arguments.names[index] = others.names[index]
    arguments.count, arguments.positional = 1 + others.count, 1 + others.positional


def append_keywords(arguments: Arguments, keywords: Obj) -> None:
    cursor: Size = 0
    while arguments.count < MAX_ARGUMENTS:
        name: Objs = arguments.names + (arguments.count - arguments.positional)
        value: Objs = arguments.values + arguments.count
        if not native.PyDict_Next(keywords, cython.address(cursor), name, value):
            break
        arguments.count += native.PyUnicode_CheckExact(name[0])
