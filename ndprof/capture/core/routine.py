"""The short way through the core, for a call that is like an earlier one.

Such a call is known at a *glance*: a quick hash of up to three arguments. It takes a layout as it
is, where the signature classifies it, and anything but an array or an index by its type. `glances`
files a row under one only where that is enough. All other calls go on to `intercept`.
"""

# mypy: disable-error-code="untyped-decorator"
# Cython's decorators have no types, and only they can make a function of this file inline.

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core import lineage
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.clock import op_clock_ns
from cython.cimports.ndprof.capture.core.glances import row_by_glance
from cython.cimports.ndprof.capture.core.histories import (
    History,
    followed,
    history_of,
    note_change,
    take_history,
)
from cython.cimports.ndprof.capture.core.intercept import (
    Pending,
    PendingCall,
    count_call,
    forward,
    forward_on_lap,
    intercept,
    intercept_at,
    look_at_callers,
    no_op,
    output_of,
)
from cython.cimports.ndprof.capture.core.lineage import (
    Inputs,
    count_small_result,
    note_birth,
    note_input,
    note_maker,
    note_writer,
)
from cython.cimports.ndprof.capture.core.lookup import find_site, site_key
from cython.cimports.ndprof.capture.core.native import (
    Address,
    ArrayFields,
    Flag,
    Frame,
    Native,
    Obj,
    Objs,
    Size,
    fold,
    i64,
    u64,
)
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.outcome import (
    Lap,
    close_gap,
    count_parts,
    end_lap,
    note_lap,
    note_sequence,
    note_surprise,
)
from cython.cimports.ndprof.capture.core.repeats import fingerprint_of, note_computation
from cython.cimports.ndprof.capture.core.routine import Glance, Glances
from cython.cimports.ndprof.capture.core.rows import COMPUTE, ELEMENT, Row, Site
from cython.cimports.ndprof.capture.core.signature import (
    BY_BUCKET,
    BY_SHAPE,
    Arguments,
    coarsened,
    dtype_word,
    hash_layout,
    hash_selection,
    hash_type,
    hash_value,
    is_scalar,
    owner_of,
    plain_owner_of,
    select,
)
from cython.cimports.ndprof.capture.core.state import Thread, session


def run_call(operation: Operation, call: Pending) -> Obj:
    """Run a hooked call, and return what it returns."""
    return run(operation, call, False)


def run_indexing(array: Obj, index: Obj, value: Obj, original: Native, operation: Operation) -> Obj:
    """Do the same for `array[index]`, or with a value for `array[index] = value`."""
    values = cython.declare(Obj[3])
    values[0], values[1], values[2] = array, index, value
    call = cython.declare(PendingCall)
    call.original, call.a, call.b, call.c, call.d = original, array, index, value, cython.NULL
    call.returns_status = value != cython.NULL
    call.arguments.count = call.arguments.positional = 2 + call.returns_status
    call.arguments.values = values
    return run(operation, cython.address(call), True)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def run(operation: Operation, call: Pending, indexes: Flag) -> Obj:
    python = c.python_thread()
    thread: Thread = session.thread
    if c.unlikely(python.id != session.thread_id or not session.is_sampling):
        return intercept(operation, call)
    if c.unlikely(cython.cast(Address, thread.active.row) | thread.muted != 0):
        return intercept(operation, call)
    thread.in_hook = True
    if c.unlikely(thread.gap_row != cython.NULL):
        close_gap(thread, op_clock_ns())
    frame: Frame = c.frame_of(python)
    arguments: Arguments = cython.address(call.arguments)
    key: u64 = site_key(operation, arguments, frame, thread, cython.NULL)
    site: Obj = find_site(key, operation, frame, thread, False)
    row: Obj = cython.cast(Site, site).latest_row if site else cython.NULL
    if c.unlikely(not (row and cython.cast(Site, site).glances)):
        return intercept_at(site, key, operation, call, thread, False, 0)

    glance = cython.declare(Glance)
    seen: Glances = cython.address(glance)
    take_glance(seen, operation, arguments, cython.cast(Site, site).grain, indexes)
    if c.unlikely(glance.hash != cython.cast(Row, row).glance):
        row = row_by_glance(cython.cast(Site, site), glance.hash, arguments)
        if not row:
            return intercept_at(site, key, operation, call, thread, False, 0)
    look_at_callers(site, row, frame, key)
    c.Py_INCREF(row)  # so that it outlives a reset during the call
    thread.active.row = thread.active.counted_row = row
    thread.active.caller = frame
    timed: Flag = not cython.cast(Row, row).watch.countdown
    cython.cast(Row, row).watch.countdown -= not timed
    session.serial += 1
    result: Obj
    if indexes and cython.cast(Row, row).effect == ELEMENT and not (timed or glance.second):
        result = record_element(cython.cast(Row, row), call, glance.first, thread)
    else:
        result = record(cython.cast(Row, row), call, seen, thread, timed)
    thread.in_hook = False
    c.Py_DECREF(row)
    return result


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def take_glance(
    glance: Glances,
    operation: Operation,
    arguments: Arguments,
    grain: cython.int,
    indexes: Flag,
) -> cython.void:
    count: Size = arguments.count
    values: Objs = arguments.values
    glance.hash, glance.grain = fold(grain, 2 * count + 2), grain
    glance.first = glance.second = glance.third = cython.NULL
    settings: u64 = 0 if indexes else operation.hashed_values
    if not indexes and c.unlikely(count != arguments.positional):
        settings |= ~cython.cast(u64, 0) << arguments.positional
        for keyword in range(count - arguments.positional):
            glance.hash = fold(glance.hash, c.text_hash(arguments.names[keyword]))
    if indexes or count > 0:
        add_argument(glance, values[0], settings & 1)
    if indexes and c.Py_TYPE(values[1]) != session.array_type:
        add_index(glance, values[0], values[1])
    elif indexes or count > 1:
        add_argument(glance, values[1], settings & 2)
    if count > 2:
        add_argument(glance, values[2], settings & 4)
    if glance.second:
        add_overlaps(glance)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def add_argument(glance: Glances, value: Obj, is_setting: Flag) -> cython.void:
    if c.unlikely(c.Py_TYPE(value) != session.array_type):
        glance.hash = hash_type(glance.hash, value)
        if c.unlikely(is_setting):
            glance.hash = hash_value(glance.hash, value, glance.grain)
        return
    array = cython.cast(ArrayFields, value)
    state: u64 = fold(glance.hash, dtype_word(array.descr) + array.flags)
    orders: cython.int = c.NPY_ARRAY_C_CONTIGUOUS | c.NPY_ARRAY_F_CONTIGUOUS
    if c.likely(array.nd == 1):
        length: Size = array.dimensions[0]
        state = fold(state, length if glance.grain == BY_SHAPE else coarsened(length, BY_BUCKET))
        glance.hash = fold(state, array.strides[0])
    elif array.nd == 2 and array.flags & orders == c.NPY_ARRAY_C_CONTIGUOUS:  # the strides follow
        glance.hash = fold(fold(state, array.dimensions[0]), array.dimensions[1])
    else:
        glance.hash = hash_layout(state, array)
    if not glance.first:
        glance.first = value
    elif not glance.second:
        glance.second = value
    else:
        glance.third = value


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def add_index(glance: Glances, array: Obj, index: Obj) -> cython.void:
    if not c.PyTuple_CheckExact(index):
        add_item(glance, array, 0, index)
        return
    glance.hash = hash_type(glance.hash + c.Py_SIZE(index), index)
    axis: Size = 0
    for position in range(c.Py_SIZE(index)):
        add_item(glance, array, axis, c.tuple_items(index)[position])
        axis += c.tuple_items(index)[position] != c.Py_None


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def add_item(glance: Glances, array: Obj, axis: Size, item: Obj) -> cython.void:
    if c.PySlice_Check(item):
        glance.hash = hash_selection(glance.hash, select(array, axis, item), glance.grain)
    else:
        glance.hash = hash_type(glance.hash, item)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def add_overlaps(glance: Glances) -> cython.void:
    first: Obj = plain_owner_of(glance.first)
    second: Obj = plain_owner_of(glance.second)
    if c.unlikely(not (first and second)):
        glance.hash = 1  # which is never filed
    if first == second:
        glance.hash = fold(glance.hash, 1 + (glance.first == glance.second))
    if glance.third:
        third: Obj = plain_owner_of(glance.third)
        if c.unlikely(not third):
            glance.hash = 1
        glance.hash = fold(glance.hash, (third == first) + 2 * (glance.third == glance.first))
        glance.hash = fold(glance.hash, (third == second) + 2 * (glance.third == glance.second))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def record_element(row: Row, call: Pending, array: Obj, thread: Thread) -> Obj:
    """Run and count `a[i, j]` or `a[i, j] = x`, which make no array and are in no chain."""
    note_input(row, array, 0)
    result: Obj = forward(call, thread)
    thread.active = no_op()
    if count_call(row, output_of(call, result), 0) and call.returns_status:
        note_change(owner_of(array))
    return result


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def record(row: Row, call: Pending, glance: Glances, thread: Thread, timed: Flag) -> Obj:
    """Do what `intercept` does, for a call that is in no other op and that no one observes."""
    # By an operand's position plus one, which makes room for -1.
    arrays = cython.declare(Obj[4])
    written = cython.declare(u64[4])
    arrays[0], written[0] = cython.NULL, 0
    if c.likely(glance.first != cython.NULL):
        arrays[1], written[1] = glance.first, note_input(row, glance.first, 0)
    if glance.second:
        arrays[2], written[2] = glance.second, note_input(row, glance.second, 1)
    if glance.third:
        arrays[3], written[3] = glance.third, note_input(row, glance.third, 2)
    fingerprint: u64 = 0
    if c.unlikely(row.patience):
        fingerprint = fingerprint_of(row, cython.address(call.arguments))
    allocated_before: i64 = thread.allocated
    births_before: u64 = followed.births
    skips_parts: Flag = row.skips_parts and not timed
    thread.active.timed, thread.active.skips_parts = timed, skips_parts
    lap = cython.declare(Lap)
    result: Obj = forward_on_lap(row, call, thread, cython.address(lap), timed)
    thread.active = no_op()
    allocated: i64 = thread.allocated - allocated_before
    thread.allocated = allocated_before
    output: Obj = output_of(call, result)
    if c.unlikely(not count_call(row, output, allocated)):
        return result
    if c.unlikely(skips_parts):
        count_parts(row)
    elapsed_ns: i64 = 0
    if c.unlikely(timed):
        elapsed_ns = note_lap(row, thread, cython.address(lap), allocated)
    elif c.unlikely(row.surprised_at) and allocated:
        note_surprise(row, allocated)
    if c.likely(output != cython.NULL):
        destination: Obj = arrays[row.destination + 1]
        if c.likely(output != destination and row.effect != ELEMENT):
            note_result(output, row, births_before)
        if destination:
            note_write(destination, row)
        if c.unlikely(row.patience):
            note_computation(row, fingerprint, output, destination, births_before)
        if c.likely(row.effect == COMPUTE):
            inputs = Inputs(written[row.destination + 1], written[row.second + 1])
            note_sequence(row, thread, inputs)
    if c.unlikely(timed):
        end_lap(row, thread, cython.address(lap), elapsed_ns, 0)
    return result


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def note_result(result: Obj, row: Row, births_before: u64) -> cython.void:
    """Take the usual results without a call: a number, a new array, or a view of an older one."""
    if c.unlikely(c.Py_TYPE(result) != session.array_type):
        if c.unlikely(not is_scalar(result)):
            lineage.note_result(result, row, False, births_before)
        return
    fields = cython.cast(ArrayFields, result)
    if c.unlikely(
        c.Py_REFCNT(result) != 1
        or followed.births != births_before
        or (
            c.Py_REFCNT(fields.base) == 1 if fields.base else not fields.flags & c.NPY_ARRAY_OWNDATA
        )
        or not followed.spare
        or history_of(result) != cython.NULL
    ):
        lineage.note_result(result, row, False, births_before)
        return
    history: History = note_birth(result, take_history(result))
    note_writer(history, row, False)
    if c.likely(not fields.base):
        note_maker(history, result, row)
        count_small_result(history)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def note_write(array: Obj, row: Row) -> cython.void:
    """Take a write to a plain array or to a view of one without a call."""
    owner: Obj = plain_owner_of(array)
    history: History = history_of(array)
    if c.unlikely(not (owner and history)):
        lineage.note_write(array, row, row.effect == COMPUTE, False)
        return
    note_change(owner)
    if row.effect == COMPUTE:
        note_writer(history, row, False)
