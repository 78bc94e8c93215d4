"""The functions that stand in for pyopencl's.

Each callable stays the object that it was, with another vectorcall pointer. So names that were
imported earlier lead here too, and no frame is added.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import Any

import cython
from cython.cimports.ndprof.capture.core import native
from cython.cimports.ndprof.capture.core.describe import nbytes_of
from cython.cimports.ndprof.capture.core.histories import history_of
from cython.cimports.ndprof.capture.core.hooks import disguise, vectorcall_of
from cython.cimports.ndprof.capture.core.intercept import PendingCall, intercept
from cython.cimports.ndprof.capture.core.lineage import note_birth, note_death
from cython.cimports.ndprof.capture.core.native import (
    Address,
    Flag,
    Native,
    Obj,
    Objs,
    Pointer,
    Pointers,
    Size,
    i64,
)
from cython.cimports.ndprof.capture.core.observers import Destructor, in_main_interpreter
from cython.cimports.ndprof.capture.core.patch import definition_of, replace_slot
from cython.cimports.ndprof.capture.core.rows import Epoch, Row
from cython.cimports.ndprof.capture.core.signature import MAX_ARGUMENTS, is_array
from cython.cimports.ndprof.capture.core.state import Thread, current_thread, session
from cython.cimports.ndprof.capture.core.table import Table, clear, put, slot_for
from cython.cimports.ndprof.capture.opencl.accounts import (
    account,
    choose_operation,
    forget,
    look_before,
)
from cython.cimports.ndprof.capture.opencl.entries import Entry, Invocation
from cython.cimports.ndprof.capture.opencl.mappings import release_dying

entries = cython.declare(Table)
clear(cython.address(entries))
kept = cython.declare(list, [])
instance_dealloc = cython.declare(Pointer, cython.NULL)
builtin_exec = cython.declare(Pointer, cython.NULL)
module_listener = cython.declare(object, None)


def hook(function: object, entry: Entry) -> None:
    """Hook a Python function or one of nanobind's, unless it is hooked already."""
    address = cython.cast(Obj, function)
    if slot_for(entries, cython.cast(Address, address)).value:
        return
    place: Pointers = vectorcall_of(address)
    entry.function, entry.original = function, cython.cast(Native, place[0])
    kept.append(entry)
    put(cython.address(entries), cython.cast(Address, address), cython.cast(Pointer, entry))
    if type(function) is FunctionType:
        native.divert_function(address, on_call)
    else:
        place[0] = cython.cast(Pointer, on_call)


def watch_deaths(kind: object) -> None:
    """All of nanobind's types share one destructor."""
    at = cython.declare(Pointers, cython.address(instance_dealloc))
    replace_slot(kind, "tp_dealloc", cython.cast(Pointer, on_dealloc), at)


def watch_modules(listener: Callable[[dict[str, Any]], None]) -> None:
    """Call `listener` with the namespace of each of pyopencl's modules, once it has run."""
    global module_listener, builtin_exec
    module_listener = listener
    if not builtin_exec and isinstance(builtins.exec, BuiltinFunctionType):
        definition = definition_of(builtins.exec)
        builtin_exec, definition.ml_meth = definition.ml_meth, cython.cast(Pointer, on_exec)
        disguise(definition.ml_meth, builtin_exec)


def on_call(a: Pointer, b: Pointer, c: Pointer, d: Pointer) -> Obj:
    entry: Entry = cython.cast(Entry, slot_for(entries, cython.cast(Address, a)).value)
    thread: Thread = current_thread()
    if (thread.muted and not entry.always) or (session.epoch is None and entry.op is not None):
        return entry.original(a, b, c, d)
    active: Obj = thread.active.row
    if entry.op is not None and entry.command is None:  # noqa: SIM102
        if active and cython.cast(Row, active).on_device:
            return entry.original(a, b, c, d)  # a step of another op

    call: Invocation = Invocation.__new__(Invocation)
    call.entry, call.values, call.flagged_count = entry, cython.cast(Objs, b), c
    call.positional = cython.cast(Address, c) & 0xFFFFFFF  # nanobind adds flags of its own
    call.keywords = cython.cast(Obj, d)
    return interpose(call, thread) if entry.op is None else count(call, thread)


def count(call: Invocation, thread: Thread) -> Obj:
    values = cython.declare(Obj[MAX_ARGUMENTS])
    names = cython.declare(Obj[MAX_ARGUMENTS])
    pending = cython.declare(PendingCall)
    pending.original, pending.a, pending.returns_status = run, cython.cast(Pointer, call), False
    pending.arguments.values, pending.arguments.names = values, names
    thread.muted += 1
    try:
        call.operation = choose_operation(call, thread)
        call.show(cython.address(pending.arguments))
    except Exception:
        call.operation = None  # pyopencl will find fault with the arguments itself
    except BaseException as interruption:
        return raised(interruption)
    finally:
        thread.muted -= 1
    if call.operation is None:
        forwarded: Obj = call.forward()
        if forwarded and session.epoch is not None:
            cython.cast(Epoch, session.epoch).caps_reached.add("device")
        return forwarded

    result: Obj = intercept(call.operation, cython.address(pending))
    if result and call.entry.constructs:
        native.Py_XDECREF(result)
        result = native.Py_None
        native.Py_INCREF(result)
    return result


def run(invocation: Pointer, b: Pointer, c: Pointer, d: Pointer) -> Obj:
    """Make the call, from inside `intercept`. A constructor gives its object as the result."""
    call: Invocation = cython.cast(Invocation, invocation)
    thread: Thread = current_thread()
    if not thread.active.row or session.epoch is None:
        return call.forward()
    row: Row = cython.cast(Row, thread.active.row)
    if row.site.operation.key != call.operation.key:
        return call.forward()

    is_command: Flag = call.entry.command is not None
    found: Size = 0
    thread.gave_command = False
    try:
        found = look_before(call) if is_command else 0
    except Exception:
        row.epoch.caps_reached.add("device")
    allocated_before: i64 = thread.allocated
    before_ns: i64 = native.clock_ns() if is_command else 0
    result: Obj = call.forward()
    if not result:
        return result
    if call.entry.constructs and call.positional:
        native.Py_XDECREF(result)
        result = call.values[0]
        native.Py_INCREF(result)
    if not is_command:
        # Its event still refers to a download, so the count of references does not show it is new.
        if is_array(result) and thread.allocated - allocated_before >= nbytes_of(result) > 0:
            note_birth(result, history_of(result))
        return result

    after_ns: i64 = native.clock_ns()
    thread.gave_command = True
    thread.muted += 1
    try:
        account(call, row, cython.cast(object, result), found, before_ns, after_ns)
    except Exception:
        row.epoch.caps_reached.add("device")
    except BaseException as interruption:
        native.Py_XDECREF(result)
        return raised(interruption)
    finally:
        thread.muted -= 1
    thread.excluded_ns += native.clock_ns() - after_ns
    return result


def interpose(call: Invocation, thread: Thread) -> Obj:
    """Run a call that is not counted. Whatever goes wrong with it, pyopencl has the last word."""
    result: Obj = cython.NULL
    if call.entry.before is not None:
        thread.muted += 1
        try:
            changed = call.entry.before(*call.unpacked())
            if changed is not None:
                made = call.entry.function(*changed[0], **changed[1])
                result = cython.cast(Obj, made)
                native.Py_INCREF(result)
        except Exception:
            result = cython.NULL
        except BaseException as interruption:
            return raised(interruption)
        finally:
            thread.muted -= 1
    result = result or call.forward()
    if not result:
        return result

    answer = cython.cast(object, result)
    native.Py_XDECREF(result)
    thread.muted += 1
    try:
        answer = call.entry.after(*call.unpacked(), answer)
    except Exception:
        if session.epoch is not None:
            cython.cast(Epoch, session.epoch).caps_reached.add("device")
    except BaseException as interruption:
        return raised(interruption)
    finally:
        thread.muted -= 1
    if isinstance(answer, BaseException):
        return raised(answer)
    native.Py_INCREF(cython.cast(Obj, answer))
    return cython.cast(Obj, answer)


def raised(error: object) -> Obj:
    native.PyErr_SetObject(type(error), error)
    return cython.NULL


def on_dealloc(dying: Obj) -> None:
    release_dying(dying)
    cython.cast(Destructor, instance_dealloc)(dying)
    note_death(dying)
    forget(dying)


def on_exec(a: Pointer, b: Pointer, c: Pointer, d: Pointer) -> Obj:
    result: Obj = cython.cast(Native, builtin_exec)(a, b, c, d)
    if not (result and cython.cast(Size, c) == 2 and in_main_interpreter()):
        return result
    namespace = cython.cast(object, cython.cast(Objs, b)[1])
    name = namespace.get("__name__") if type(namespace) is dict else None
    if type(name) is not str or not name.startswith("pyopencl"):
        return result
    native.Py_XDECREF(result)
    return native.call_unwrapped(module_listener, (namespace,))
