"""Counts the user's calls of compiled functions of libraries, such as OpenCV's and numba's."""

from __future__ import annotations

from types import BuiltinFunctionType, MethodDescriptorType, ModuleType
from typing import Any

import cython
from cython.cimports.ndprof.capture.core import native
from cython.cimports.ndprof.capture.core.describe import describe_result
from cython.cimports.ndprof.capture.core.hooks import append, append_keywords, vector, vectorcall_of
from cython.cimports.ndprof.capture.core.lineage import note_handed_over
from cython.cimports.ndprof.capture.core.native import (
    Address,
    Flag,
    Frame,
    Native,
    Obj,
    Objs,
    Pointer,
    Pointers,
    Size,
    i64,
    u64,
)
from cython.cimports.ndprof.capture.core.observers import in_main_interpreter
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.patch import definition_of, replace_slot
from cython.cimports.ndprof.capture.core.signature import MAX_ARGUMENTS, ArgumentList, Arguments
from cython.cimports.ndprof.capture.core.state import Thread, running_thread, session
from cython.cimports.ndprof.capture.core.table import Table, clear, put, slot_for
from cython.cimports.ndprof.capture.lines import system
from cython.cimports.ndprof.capture.lines.authors import LIBRARY, USER, author_of, author_of_file
from cython.cimports.ndprof.capture.lines.calls import callee_at, count_form
from cython.cimports.ndprof.capture.lines.ledger import Callee, Form, current_ledger

from ndprof.capture.lines.authors import library_of
from ndprof.capture.lines.calls import LIBRARY_FUNCTION

#: Types whose instances are functions with names of their own, by module.
FUNCTION_TYPES = {"numba._dispatcher": "Dispatcher", "uarray._uarray": "_Function"}
EXTENSIONS = (".so", ".pyd")
CYTHON_FUNCTIONS = ("cython_function_or_method", "fused_cython_function")

#: By the address of a function or of a type. A new function overwrites the entry of a dead one.
targets = cython.declare(Table)
clear(cython.address(targets))
kept: list[Target] = []


@cython.no_gc
@cython.cclass
class Target:
    """A hooked function. One with no name stands for a type, whose instances have theirs."""

    original: Native
    module: str
    qualname: str
    can_be_bypassed: Flag


def hook_extension(module: ModuleType) -> None:
    """Hook the functions and methods of a compiled module, unless its calls are ops or builtins."""
    members = vars(module)
    filename, name = members.get("__file__"), members.get("__name__")
    if type(filename) is not str or type(name) is not str or not filename.endswith(EXTENSIONS):
        return
    if library_of(filename) == "stdlib" or author_of_file(filename) not in (USER, LIBRARY):
        return
    if FUNCTION_TYPES.get(name) in members:
        hook_type(members[FUNCTION_TYPES[name]])
    for key, member in list(members.items()):
        if issubclass(type(member), type):
            if getattr(member, "__module__", None) == name:
                for method, function in list(vars(member).items()):
                    hook_function(function, name, f"{key}.{method}")
        # It may have imported a builtin from anywhere.
        elif type(member) is not BuiltinFunctionType or member.__module__ in (name, None):
            hook_function(member, name, key)


def hook_function(function: Any, module: str, qualname: str) -> None:
    if type(function).__name__ == "instancemethod":  # pybind11's
        function = function.__func__
    builtin: Flag = type(function) is BuiltinFunctionType or type(function) is MethodDescriptorType
    address = cython.cast(Obj, function)
    if not (builtin or type(function).__name__ in CYTHON_FUNCTIONS):
        return
    if not native.Py_TYPE(address).tp_vectorcall_offset or qualname.endswith(".__new__"):
        return
    slot: Pointers = vectorcall_of(address)
    if slot[0] == cython.cast(Pointer, on_vectorcall):
        return
    if not (slot[0] or builtin):
        return  # Cython's `tp_call` would find the hook in that slot, and call it again
    target: Target = Target()
    target.module, target.qualname = module, qualname
    target.original = cython.cast(Native, slot[0]) if slot[0] else call_with_tuple
    # In a hot loop, the interpreter comes to call the others straight through their C pointer.
    target.can_be_bypassed = builtin and not definition_of(function).ml_flags & native.METH_VARARGS
    kept.append(target)
    put(cython.address(targets), cython.cast(Address, address), cython.cast(Pointer, target))
    slot[0] = cython.cast(Pointer, on_vectorcall)


def hook_type(kind: Any) -> None:
    address = cython.cast(Address, cython.cast(Obj, kind))
    if not slot_for(targets, address).value:
        target: Target = Target()
        kept.append(target)
        put(cython.address(targets), address, cython.cast(Pointer, target))
        original = cython.cast(Pointers, cython.address(target.original))
        replace_slot(kind, "tp_call", cython.cast(Pointer, on_call), original)


def on_vectorcall(a: Pointer, b: Pointer, c: Pointer, d: Pointer) -> Obj:
    target = cython.cast(Obj, slot_for(targets, cython.cast(Address, a)).value)
    if session.epoch is None:
        return cython.cast(Target, target).original(a, b, c, d)
    count: Size = native.PyVectorcall_NARGS(cython.cast(Address, c))
    arguments: ArgumentList = vector(cython.cast(Objs, b), count, cython.cast(Obj, d))
    return call_compiled(target, cython.address(arguments), a, b, c, d)


def on_call(a: Pointer, b: Pointer, c: Pointer, d: Pointer) -> Obj:
    kind = native.Py_TYPE(cython.cast(Obj, a))
    while not slot_for(targets, cython.cast(Address, kind)).value:
        kind = system.base_of(kind)
    target = cython.cast(Obj, slot_for(targets, cython.cast(Address, kind)).value)
    if session.epoch is None:
        return cython.cast(Target, target).original(a, b, c, d)
    values = cython.declare(Obj[MAX_ARGUMENTS])
    names = cython.declare(Obj[MAX_ARGUMENTS])
    arguments = cython.declare(ArgumentList)
    arguments.values, arguments.names = values, names
    given = cython.cast(Obj, b)
    items: Objs = native.PySequence_Fast_ITEMS(given)
    append(cython.address(arguments), vector(items, native.Py_SIZE(given), cython.NULL))
    if c:
        append_keywords(cython.address(arguments), cython.cast(Obj, c))
    # `append` left room for a receiver.
    arguments.values += 1
    arguments.count -= 1
    arguments.positional -= 1
    return call_compiled(target, cython.address(arguments), a, b, c, d)


def call_with_tuple(a: Pointer, b: Pointer, c: Pointer, d: Pointer) -> Obj:
    """Stand in for the vectorcall that a function with a tuple of arguments does not have."""
    count: Size = native.PyVectorcall_NARGS(cython.cast(Address, c))
    values = cython.cast(Objs, b)
    positional = tuple([cython.cast(object, values[at]) for at in range(count)])
    keywords: dict[str, object] = {}
    for name in cython.cast(tuple, d) if d else ():
        keywords[name] = cython.cast(object, values[count + len(keywords)])
    call = cython.cast(Native, native.Py_TYPE(cython.cast(Obj, a)).tp_call)
    named = cython.cast(Pointer, keywords) if keywords else cython.NULL
    return call(a, cython.cast(Pointer, positional), named, cython.NULL)


def call_compiled(
    target: Obj, arguments: Arguments, a: Pointer, b: Pointer, c: Pointer, d: Pointer
) -> Obj:
    """Run a hooked call, and count it if the user's code made it."""
    original: Native = cython.cast(Target, target).original
    if in_main_interpreter():
        note_handed_over(arguments)
    if not is_users_call():
        return original(a, b, c, d)
    thread: Thread = running_thread()
    thread.in_hook = True
    callee: Callee | None = None
    collecting: Flag = native.PyGC_Disable()
    try:  # noqa: SIM105  (contextlib would run Python code)
        callee = count_compiled_call(cython.cast(Target, target), cython.cast(Obj, a), arguments)
    except Exception:  # a failure to count must not fail the call
        pass
    if collecting:
        native.PyGC_Enable()
    thread.in_hook = False
    if callee is None:
        return original(a, b, c, d)

    form: Form = callee.latest
    outer_callee: u64 = thread.compiled_callee
    outer_caller: Frame = thread.compiled_caller
    thread.compiled_callee = callee.id
    thread.compiled_caller = native.frame_of(native.python_thread())
    started_ns: i64 = native.clock_ns() if form.calls == 1 else 0
    result: Obj = original(a, b, c, d)
    thread.compiled_callee, thread.compiled_caller = outer_callee, outer_caller
    if started_ns:
        form.timed_ns = native.clock_ns() - started_ns
        if result and session.array_type:
            form.result = describe_result(result, False)
    return result


def is_users_call() -> Flag:
    """Whether the user's code is calling, and not compiled code that it called."""
    if not in_main_interpreter():
        return False
    thread: Thread = running_thread()
    frame: Frame = native.frame_of(native.python_thread())
    if thread.muted or not frame or not native.frame_is_real(frame):
        return False
    if thread.compiled_callee and thread.compiled_caller == frame:
        return False
    if thread.active.row and thread.active.caller == frame:
        return False
    return author_of(native.frame_code(frame)) == USER


def count_compiled_call(target: Target, function: Obj, arguments: Arguments) -> Callee | None:
    caller: Frame = native.frame_of(native.python_thread())
    callee: Callee | None = callee_at(current_ledger(), caller, cython.cast(Address, function))
    if callee is None:
        return None
    if callee.operation is None:
        callee.operation = Operation(LIBRARY_FUNCTION, ())
        callee.module, callee.qualname = target.module, target.qualname
        if target.qualname is None:
            named: Any = cython.cast(object, function)
            callee.module = str(named.__module__)
            callee.qualname = str(getattr(named, "__qualname__", type(named).__name__))
    count_form(callee, arguments)
    callee.chance_calls += target.can_be_bypassed
    return callee
