"""Follows each array from the op that made it to its death, by address alone."""

# mypy: disable-error-code="untyped-decorator"
# Cython's decorators have no types, and only they can make a function of this file inline.

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.describe import nbytes_of
from cython.cimports.ndprof.capture.core.device_arrays import memory_of
from cython.cimports.ndprof.capture.core.histories import (
    Chain,
    History,
    begin_history,
    chain_of,
    end_history,
    followed,
    history_of,
    leave_crowd,
    note_change,
)
from cython.cimports.ndprof.capture.core.lineage import (
    count_small_result,
    note_birth,
    note_maker,
    note_writer,
)
from cython.cimports.ndprof.capture.core.native import (
    ArrayFields,
    Flag,
    Obj,
    Objs,
    Size,
    u64,
)
from cython.cimports.ndprof.capture.core.rows import Row, hold
from cython.cimports.ndprof.capture.core.signature import (
    Arguments,
    Operands,
    is_array,
    owner_of,
    shown_items,
)
from cython.cimports.ndprof.capture.core.state import current_thread, session


def note_list_read(arrays: Obj) -> None:
    """Note a read of a long list's items. Only the first is an operand, and gets a link."""
    for index in range(1, c.Py_SIZE(arrays)):
        note_read(c.PySequence_Fast_ITEMS(arrays)[index])


def note_read(array: Obj) -> None:
    """Note a read that gets no link."""
    history: History = history_of(array)
    if history:
        history.reads += 1


def note_look(array: Obj) -> None:
    """Note that an array's length, shape or dtype was read. That is a use, but of no element."""
    history: History = history_of(array)
    if history:
        history.looked_at = True


def note_handed_over(arguments: Arguments) -> None:
    """Note the arrays that compiled code is given, by themselves or in a list or a tuple."""
    for position in range(arguments.count if session.array_type else 0):
        value: Obj = arguments.values[position]
        if is_array(value):
            expose(value)
        elif shown_items(value, 0) > 0 and is_array(c.PySequence_Fast_ITEMS(value)[0]):
            for index in range(c.Py_SIZE(value)):
                if is_array(c.PySequence_Fast_ITEMS(value)[index]):
                    expose(c.PySequence_Fast_ITEMS(value)[index])


def expose(array: Obj) -> None:
    """Note that something has an array's address. It may keep it, and write there at any time."""
    note_read(array)
    if cython.cast(ArrayFields, array).flags & c.NPY_ARRAY_WRITEABLE:
        history: History = history_of(owner_of(array)) or begin_history(owner_of(array))
        if history:
            history.exposed = True


def note_write(array: Obj, row: Row, whole: Flag, internal: Flag) -> None:
    """Note that an array was written to. If as a whole, `row` is now its producer."""
    owner: Obj = array
    if not row.on_device or is_array(array):
        owner = owner_of(array)
    elif array == c.Py_None:  # an empty array has no buffer
        return
    history: History = note_change(owner)
    if not whole:
        return
    # As a part of another op, `resize` is not the row here.
    if (internal or row.site.operation.resizes) and history and history.maker and is_array(owner):
        hold(cython.cast(Row, history.maker), nbytes_of(owner) - history.nbytes)
        history.nbytes = nbytes_of(owner)
    if owner != array or not history:
        history = history_of(array) or begin_history(array)
    if history:
        note_writer(history, row, internal)


def note_result(result: Obj, row: Row, internal: Flag, births_before: u64) -> Flag:
    """Make `row` the producer of the new arrays in a result. Return False if all are views."""
    if c.unlikely(c.Py_TYPE(result) != session.array_type or row.on_device):
        return note_results(result, row, internal, births_before)
    return note_array(result, row, internal, births_before, 1)


def note_results(result: Obj, row: Row, internal: Flag, births_before: u64) -> Flag:
    if row.on_device:
        return note_device_result(result, row, births_before)
    count: Size = 1
    items: Objs = cython.address(result)
    if c.PyTuple_Check(result) or c.PyList_CheckExact(result):
        count, items = c.Py_SIZE(result), c.PySequence_Fast_ITEMS(result)
        if not count or not (c.PyTuple_Check(result) or is_array(items[0])):  # as from `tolist`
            return True
    elif not is_array(result):
        return True
    one_owner: Flag = True  # as the index arrays of `nonzero` have
    for index in range(count):
        one_owner = one_owner and is_array(items[index])
        one_owner = one_owner and owner_of(items[index]) == owner_of(items[0])
    computed: Flag = False
    for index in range(count):
        computed |= not is_array(items[index]) or note_array(
            items[index], row, internal, births_before, count if one_owner else 1
        )
    return computed


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def note_array(array: Obj, row: Row, internal: Flag, births_before: u64, views: Size) -> Flag:
    """Return whether the array's memory is new. An op may also hand back what it was given."""
    made_parts: Flag = followed.births != births_before
    history: History = history_if_new(array, 1, births_before, made_parts)
    if not history:
        return False
    note_writer(history, row, internal)
    # Subclasses make chains of bases, and the owner is new only if each base on the way is.
    owner: Obj = array
    base: Obj = cython.cast(ArrayFields, array).base
    while history and base and is_array(base):
        history = history_if_new(base, views if owner == array else 1, births_before, made_parts)
        owner, base = base, cython.cast(ArrayFields, base).base
    if not (history and cython.cast(ArrayFields, owner).flags & c.NPY_ARRAY_OWNDATA):
        return False
    if not history.maker:
        note_maker(history, owner, row)
    if not internal:
        count_small_result(history)
    return True


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def history_if_new(array: Obj, references: Size, births_before: u64, made_parts: Flag) -> History:
    """An object is new if an internal op has just made it, or if only the result refers to it."""
    is_shared: Flag = c.Py_REFCNT(array) > references
    if is_shared and not made_parts:
        return cython.NULL
    history: History = history_of(array)
    if history and history.birth:
        return history if history.birth > births_before else cython.NULL
    return cython.NULL if is_shared else note_birth(array, history)


def note_side_effects(row: Row, operands: Operands, output: Obj, births_before: u64) -> None:
    """Note a record that can be written through, or operands that came back, as a second `out`."""
    if not row.site.operation.returns_outputs:
        expose(operands.arrays[0])
        return
    several: Flag = c.PyTuple_Check(output)
    items: Objs = c.tuple_items(output) if several else cython.address(output)
    for index in range(c.Py_SIZE(output) if several else 1):
        history: History = (
            history_of(owner_of(items[index])) if is_array(items[index]) else cython.NULL
        )
        if history and history.birth <= births_before:
            note_change(owner_of(items[index]))


def note_device_result(result: Obj, row: Row, births_before: u64) -> Flag:
    """An op of pyopencl wrote what it returns, if it gave the driver anything to do."""
    if not current_thread().gave_command:
        return False
    several: Flag = c.PyTuple_Check(result) or c.PyList_CheckExact(result)
    items: Objs = c.PySequence_Fast_ITEMS(result) if several else cython.address(result)
    for index in range(c.Py_SIZE(result) if several else 1):
        memory: Obj = memory_of(items[index])
        if memory:
            note_write(memory, row, True, False)
        elif is_array(items[index]):
            note_array(items[index], row, False, births_before, 1)
    return True


def note_death(array: Obj) -> None:
    if c.unlikely(followed.forgotten):
        leave_crowd(array)
    link: Chain = chain_of(array)
    while link[0] and c.unlikely(link[0].array != array):
        link = cython.address(link[0].next)
    history: History = link[0]
    if not history:
        return
    end_history(link)
    # The link may be freed with its epoch, but that also advances the serial number.
    if history.last_read == session.serial and history.last_link:
        history.last_link.last_uses += 1
        history.last_link.only_uses += history.reads == 1
    maker: Obj = history.maker
    if maker:
        hold(cython.cast(Row, maker), -history.nbytes)
        if c.unlikely(not (history.reads or history.looked_at)):
            watched: Flag = session.epoch is not None and history.written > session.resumed_serial
            cython.cast(Row, maker).unread += (
                watched and history.writer == cython.cast(Row, maker).id
            )
        c.Py_XDECREF(maker)
