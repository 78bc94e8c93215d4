"""Counts the user's calls of Python functions of libraries.

Any hook on a function's entry would slow all Python code, or change when arguments are freed. So
a call is noticed while it runs: at its first array op, or else when a sample falls on it. Its frame
then gets the empty dictionary that `locals()` would give it, to mark it as counted.
"""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.composite import read_arguments
from cython.cimports.ndprof.capture.core.describe import describe_arguments, name_arguments
from cython.cimports.ndprof.capture.core.native import Address, Flag, Frame, Obj, mix, u64
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.rows import Site
from cython.cimports.ndprof.capture.core.sections import publish_scope
from cython.cimports.ndprof.capture.core.signature import (
    BY_BUCKET,
    BY_SHAPE,
    MAX_ARGUMENTS,
    ArgumentList,
    Arguments,
    OperandList,
    sign,
)
from cython.cimports.ndprof.capture.core.stacks import (
    frame_argument,
    functions_between,
    outer_function,
)
from cython.cimports.ndprof.capture.core.state import Thread, running_thread, session
from cython.cimports.ndprof.capture.lines.authors import entry_of
from cython.cimports.ndprof.capture.lines.calls import EXACT_FORMS, MAX_FORMS
from cython.cimports.ndprof.capture.lines.ledger import (
    Callee,
    Form,
    Ledger,
    Tally,
    current_ledger,
    stack_key,
)

from ndprof.model.calls import Family, Op

LIBRARY_FUNCTION = Op("library function", Family.FUNCTION)

#: The latest call that was noticed by chance, and its mark. An op may yet vouch for it.
chance_callee = cython.declare(Callee, None)
chance_mark = cython.declare(Obj, cython.NULL)
#: The library call that forked this process, as a pool does. It goes on in the parent.
inherited_call = cython.declare(u64, 0)


def disown_running_call() -> None:
    """Keep a forked worker's time off the line of its parent that started it."""
    global inherited_call
    caller: Frame = cython.NULL
    frame: Frame = c.frame_of(c.python_thread())
    entry: Frame = entry_of(frame, cython.address(caller))
    inherited_call = mix(identity_of(entry), c.frame_instruction(caller)) if entry else 0


def is_inherited(entry: Frame, caller: Frame) -> Flag:
    return inherited_call == mix(identity_of(entry), c.frame_instruction(caller))


def notice_op(site: Site, frame: Frame, key: u64) -> None:
    """Notice the call that an op is a part of. An odd `key` stands for the whole stack."""
    if key == site.entry_key and key & 1:
        mark: Obj = outer_function(frame, site.entry_depth).f_locals
        if mark and mark != chance_mark and is_mark(mark):
            return
    caller: Frame = cython.NULL
    entry: Frame = entry_of(frame, cython.address(caller))
    if entry:
        site.entry_key, site.entry_depth = key, functions_between(frame, entry)
        notice_entry(entry, caller, False)
    site.in_library = site.entry_key != 0


def is_mark(namespace: Obj) -> Flag:
    return c.PyDict_CheckExact(namespace) and not c.PyDict_GET_SIZE(namespace)


def notice_by_chance(frame: Frame) -> None:
    caller: Frame = cython.NULL
    entry: Frame = entry_of(frame, cython.address(caller))
    if entry:
        notice_entry(entry, caller, True)


def notice_entry(entry: Frame, caller: Frame, by_chance: Flag) -> None:
    """Count the library call that `entry` is running, unless it has been counted."""
    global chance_mark
    if entry.f_locals == chance_mark and chance_mark and not by_chance:
        chance_callee.chance_calls -= 1
        chance_mark = cython.NULL
    if entry.f_locals and is_mark(entry.f_locals):
        return
    thread: Thread = running_thread()
    if (thread.compiled_callee and thread.compiled_caller == caller) or is_inherited(entry, caller):
        return
    collecting: Flag = c.PyGC_Disable()
    try:
        count_call(entry, caller, by_chance)
    finally:
        if collecting:
            c.PyGC_Enable()


def count_call(entry: Frame, caller: Frame, by_chance: Flag) -> None:
    global chance_callee, chance_mark
    callee: Callee | None = callee_at(current_ledger(), caller, identity_of(entry))
    if callee is None or (entry.f_locals and entry.f_locals == callee.latest_locals):
        return
    if entry.f_locals:  # the function made it itself, and the next call's may get the same address
        callee.chance_calls += 1
    else:
        mark: dict[str, object] = {}
        entry.f_locals = cython.cast(Obj, mark)
        c.Py_INCREF(entry.f_locals)
        if by_chance:
            chance_callee, chance_mark = callee, entry.f_locals
            callee.chance_calls += 1
        elif entry.f_locals == chance_mark:
            chance_mark = cython.NULL
    callee.latest_locals = entry.f_locals

    if callee.operation is None:
        name_callee(callee, entry)
    values = cython.declare(Obj[MAX_ARGUMENTS])
    arguments = cython.declare(ArgumentList)
    arguments.values = values
    read_arguments(entry, cython.address(arguments))
    count_form(callee, cython.address(arguments))


def identity_of(entry: Frame) -> u64:
    """Decorated functions share their code, and a new closure may get the address of an old one."""
    code, function = c.frame_code(entry), c.frame_function(entry)
    return mix(cython.cast(Address, code), cython.cast(Address, function))


def callee_at(ledger: Ledger | None, caller: Frame, identity: u64) -> Callee | None:
    if ledger is None:
        return None
    if session.open_sections:  # another task may have been the last to enter or leave one
        publish_scope()
    scope_key: u64 = running_thread().scope_key | 1
    key: u64 = stack_key(caller, scope_key)
    tally: Tally | None = ledger.cached_tally(key)
    if tally is None:
        tally = ledger.add_tally(key, caller, scope_key)
    return ledger.callee(tally, identity)


def name_callee(callee: Callee, entry: Frame) -> None:
    """Name a method for the class of its object, since it may be defined in a private base."""
    function: Any = cython.cast(object, c.frame_function(entry))
    code: Any = cython.cast(object, c.frame_code(entry))
    callee.operation = Operation(LIBRARY_FUNCTION, code.co_varnames[: code.co_argcount])
    module, qualname = function.__module__, function.__qualname__
    owner, _, name = qualname.rpartition(".")
    receiver: Any = cython.cast(object, frame_argument(entry, 0)) if code.co_nlocals else None
    if not code.co_argcount and type(receiver) is tuple and receiver:  # a wrapper's `*args`
        receiver = receiver[0]
    kind: Any = type(receiver)
    if owner and any(base.__qualname__ == owner for base in type.mro(kind)):
        if kind.__module__ == "pandas.core.indexing":  # the object behind `s.iloc[i]`
            kind, name = type(receiver.obj), f"{receiver.name}.{name}"
        if str(kind.__module__).partition(".")[0] == str(module).partition(".")[0]:
            module, qualname = kind.__module__, f"{kind.__qualname__}.{name}"
    callee.module, callee.qualname = str(module), str(qualname)


def count_form(callee: Callee, arguments: Arguments) -> Form:
    """Count a call under the form of its arguments."""
    operands = cython.declare(OperandList)
    operands.hash, operands.grain = 1, BY_BUCKET if len(callee.forms) >= EXACT_FORMS else BY_SHAPE
    if session.array_type:  # only NumPy can tell what is an array
        sign(callee.operation, arguments, cython.address(operands))
    if operands.hash != callee.latest_signature:
        callee.latest_signature = operands.hash
        form: Form | None = callee.forms.get(operands.hash)
        if form is None and len(callee.forms) < MAX_FORMS:
            # The first takes over the samples that came before any call was noticed.
            form = callee.forms[operands.hash] = Form() if callee.forms else callee.latest
            if session.array_type:
                form.arguments = describe_arguments(callee.operation, arguments)
                form.names = name_arguments(callee.operation, arguments)
        callee.latest = form or callee.latest
    callee.latest.calls += 1
    return callee.latest
