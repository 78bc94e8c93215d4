"""Notices a call that redoes a recent one: the same op, on inputs that have not changed.

A call's fingerprint becomes the version of its result, so the ops on a repeated result repeat too.
A fingerprint of 0 means that nothing vouches for an input. Repeats are counted for rows that cost
enough to matter. A cheap row is fingerprinted only while it gives one of those the same result.
"""

# mypy: disable-error-code="untyped-decorator"
# Cython's decorators have no types, and only they can make a function of this file inline.

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.describe import nbytes_of
from cython.cimports.ndprof.capture.core.histories import History, begin_history, history_of
from cython.cimports.ndprof.capture.core.native import (
    Address,
    ArrayFields,
    Flag,
    Obj,
    Objs,
    Size,
    mix,
    u64,
)
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.repeats import (
    MIN_ELEMENTS,
    MIN_PARTS,
    PATIENCE,
    PROBES,
    SLOTS,
    WAYS,
    Computation,
    Computations,
    recent,
)
from cython.cimports.ndprof.capture.core.rows import COMPUTE, EXACT, REPEATS, Row, count_link
from cython.cimports.ndprof.capture.core.signature import (
    BY_SHAPE,
    MAX_NESTING,
    Arguments,
    hash_layout,
    hash_value,
    is_array,
    owner_of,
    shown_items,
)
from cython.cimports.ndprof.capture.core.state import session

HEADER_BYTES = cython.declare(Size, cython.sizeof(c.PyObject))


def judge_repeats(row: Row, elements: Size, operands: Size) -> None:
    """Decide how far to follow a row, whose first call went through so many elements."""
    operation: Operation = row.site.operation
    is_large: Flag = elements >= MIN_ELEMENTS
    is_costly: Flag = operation.is_costly or row.part_rows >= MIN_PARTS
    is_blank: Flag = operation.makes_work_array or not (operands or is_costly)
    if row.effect != COMPUTE or (is_large and is_blank):
        row.patience = 0
    row.may_repeat = row.patience and (is_large or is_costly) and not (row.internal or is_blank)
    row.wanted = row.may_repeat


def fingerprint_of(row: Row, arguments: Arguments) -> u64:
    """Identify what a call is about to compute."""
    fingerprint: u64 = row.signature
    for position in range(arguments.count):
        value: Obj = arguments.values[position]
        if c.Py_TYPE(value) == session.array_type:
            # An exact row's signature has the layout.
            fingerprint = hash_contents(fingerprint, value, row.wanted, row.detail != EXACT)
        elif c.PyFloat_CheckExact(value) or c.Py_TYPE(value) == session.double_type:
            fingerprint = hash_number(fingerprint, value)
        else:
            fingerprint = hash_input(fingerprint, value, 0, row.wanted)
        if not fingerprint:
            break
    return fingerprint


def note_computation(
    row: Row, fingerprint: u64, output: Obj, destination: Obj, births_before: u64
) -> None:
    """Take in a fingerprinted call that has succeeded."""
    if fingerprint and destination:
        history: History = history_of(owner_of(destination))
        if history:
            history.version = fingerprint
            row.wanted |= history.maker != cython.NULL and cython.cast(Row, history.maker).wanted
    elif fingerprint and c.PyTuple_Check(output):
        for index in range(c.Py_SIZE(output)):
            item: Obj = c.tuple_items(output)[index]
            fingerprint = stamp_result(fingerprint, item, births_before, row.may_repeat)
    elif fingerprint:
        fingerprint = stamp_result(fingerprint, output, births_before, row.may_repeat)

    if row.may_repeat:
        count_if_repeat(row, fingerprint)
    else:
        pays: Flag = row.wanted and fingerprint != 0 and fingerprint == row.latest_fingerprint
        row.patience = PATIENCE if pays else row.patience - 1
        row.latest_fingerprint = fingerprint


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def stamp_result(fingerprint: u64, result: Obj, births_before: u64, sampled: Flag) -> u64:
    """Give a new array its version, and return the fingerprint with what the result shows.

    A write to an operand through an address that was taken unseen gives itself away here.
    """
    if not is_array(result):
        return hash_scalar(fingerprint, result) or fingerprint
    owner: Obj = owner_of(result)
    history: History = history_of(owner)
    if history and history.maker and history.birth > births_before:
        fingerprint = hash_sample(fingerprint, owner) if sampled else mix(fingerprint, 1)
        history.version = fingerprint
    return fingerprint


def note_upload_of(array: Obj, row: Row) -> None:
    """Take in a command that has just copied the whole of a contiguous array to a device."""
    fingerprint: u64 = hash_contents(row.site.operation.key, array, False, True)
    count_if_repeat(row, hash_sample(fingerprint, array) if fingerprint else 0)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def count_if_repeat(row: Row, fingerprint: u64) -> cython.void:
    earlier: u64 = recall(recent, fingerprint, row.id) if fingerprint else 0
    if earlier:
        count_link(row, earlier, REPEATS)


def recall(table: Computations, fingerprint: u64, row: u64) -> u64:
    """Remember a row's fingerprint, and return the row that had it last, or 0."""
    # Among a few slots, so that no chance collision hides it. The latest comes first.
    key: u64 = mix(fingerprint, session.resumed_serial)  # what ran before a pause is forgotten
    slots: Computations = table + key % (SLOTS // WAYS) * WAYS
    moved = Computation(fingerprint=key, row=row)
    for way in range(WAYS):
        moved, slots[way] = slots[way], moved
        if c.unlikely(moved.fingerprint == key):
            return moved.row
    return 0


def hash_input(state: u64, value: Obj, depth: Size, wanted: Flag) -> u64:
    """Hash what a value holds. If `wanted`, the row that made an array is to go on vouching."""
    if not state:
        return 0
    if c.Py_TYPE(value) == session.array_type:  # a subclass may have more state, such as a mask
        return hash_contents(state, value, wanted, True)
    if c.is_small_int(value):
        return mix(state, c.small_int(value))
    if value in (c.Py_None, c.Py_Ellipsis) or c.PyBool_Check(value) or c.PyType_Check(value):
        return mix(state, cython.cast(Address, value))
    if c.PyUnicode_CheckExact(value) or c.PyLong_CheckExact(value):
        return mix(state, c.PyObject_Hash(value))
    if c.PySlice_Check(value) and depth < MAX_NESTING:
        parts = cython.cast(cython.pointer[c.PySliceObject], value)
        state = hash_input(state, parts.start, depth + 1, wanted)
        state = hash_input(state, parts.stop, depth + 1, wanted)
        return hash_input(state, parts.step, depth + 1, wanted)
    shown: Size = shown_items(value, depth)
    if shown < 0:
        return hash_scalar(state, value)
    if shown < c.Py_SIZE(value):
        return 0
    items: Objs = c.PySequence_Fast_ITEMS(value)
    for index in range(shown):
        state = hash_input(state, items[index], depth + 1, wanted)
    return mix(state, shown) if state else 0


def hash_scalar(state: u64, value: Obj) -> u64:
    """Hash a float, a complex number, a number of NumPy or a dtype; give 0 for anything else."""
    kind = c.Py_TYPE(value)
    if (
        c.PyFloat_CheckExact(value)
        or c.PyComplex_CheckExact(value)
        or (
            not kind.tp_flags & c.Py_TPFLAGS_HEAPTYPE
            and c.PyType_IsSubtype(kind, session.number_type)
        )
    ):
        return hash_number(mix(state, cython.cast(Address, kind)), value)
    if c.PyType_IsSubtype(kind, session.dtype_type):
        return hash_value(mix(state, cython.cast(Address, kind)), value, BY_SHAPE)
    return 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def hash_number(state: u64, number: Obj) -> u64:
    for offset in range(HEADER_BYTES, c.Py_TYPE(number).tp_basicsize - 7, 8):
        state = mix(state, c.word_at(cython.cast(cython.p_char, number) + offset))
    return state


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def hash_contents(state: u64, array: Obj, wanted: Flag, with_layout: Flag) -> u64:
    """Hash the owner's version and the array's place in it. No element is read."""
    fields = cython.cast(ArrayFields, array)
    owner: Obj = owner_of(array)
    # Objects, and a mapped or borrowed buffer, change unseen.
    if fields.descr.type_num == c.NPY_OBJECT:
        return 0
    if not cython.cast(ArrayFields, owner).flags & c.NPY_ARRAY_OWNDATA:
        return 0
    history: History = history_of(owner) or begin_history(owner)
    if not history or history.exposed:
        return 0
    if wanted and history.maker:
        cython.cast(Row, history.maker).wanted = True
    state = mix(mix(state, history.version), fields.data - cython.cast(ArrayFields, owner).data)
    if not with_layout:
        return state
    return mix(hash_layout(state, fields), fields.descr.type_num)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def hash_sample(state: u64, array: Obj) -> u64:
    """Hash a few words of contiguous memory that an op has just gone through."""
    data: cython.p_char = cython.cast(ArrayFields, array).data
    last: Size = nbytes_of(array) // 8 - 1
    if last < 0:
        return mix(state, 1)
    step: Size = 8 * max(last // (PROBES - 1), 1)
    for probe in range(min(PROBES - 1, last)):
        state = (state << 7 | state >> 57) + c.word_at(data + probe * step)
    return mix(mix(state, 1), c.word_at(data + 8 * last))
