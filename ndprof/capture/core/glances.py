"""Files a row under the glance of one of its calls, if `routine` can count all such calls."""

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.glances import MAX_GLANCED
from cython.cimports.ndprof.capture.core.lookup import known_row, make_latest
from cython.cimports.ndprof.capture.core.native import ArrayFields, Flag, Obj, Objs, mix, u64
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.rows import UNKNOWN, Epoch, Row, Site
from cython.cimports.ndprof.capture.core.signature import (
    Arguments,
    OperandList,
    Operands,
    is_array,
    is_integer,
    plain_owner_of,
    shown_items,
    sign,
)
from cython.cimports.ndprof.capture.core.state import session
from cython.cimports.ndprof.capture.core.table import put, slot_for


def row_by_glance(site: Site, glance: u64, arguments: Arguments) -> Obj:
    """Return the row that a glance stands for, or NULL if the call must go the long way."""
    key: u64 = mix(~site.id, glance) | 1
    rows = cython.address(cython.cast(Epoch, session.epoch).rows_by_key)
    row = cython.cast(Obj, slot_for(rows[0], key).value)
    if not row:
        row = routine_row(site, arguments)
        if not row:
            return cython.NULL
        put(rows, key, row)
        site.glances -= 1
    cython.cast(Row, row).glance = glance
    make_latest(site, row)
    return row


def routine_row(site: Site, arguments: Arguments) -> Obj:
    """Return the row of a call if it can be filed. A site at which one cannot gets no glances."""
    operands = cython.declare(OperandList)
    operands.grain = site.grain
    sign(site.operation, arguments, cython.address(operands))
    row: Obj = known_row(site, operands.hash)
    if not row or cython.cast(Row, row).effect == UNKNOWN:
        return cython.NULL
    is_plain: Flag = is_seen_whole(site.operation, arguments, cython.address(operands))
    if is_plain and not (cython.cast(Row, row).has_side_effects or site.operation.resizes):
        return row
    site.glances = 0
    return cython.NULL


def is_seen_whole(operation: Operation, arguments: Arguments, operands: Operands) -> Flag:
    """Whether a glance sees all that the signature does of these arguments."""
    has_overlaps: Flag = operands.count > 1
    if arguments.count > MAX_GLANCED or (has_overlaps and operands.has_borrower):
        return False
    for position in range(arguments.count):
        value: Obj = arguments.values[position]
        if c.Py_TYPE(value) == session.array_type:
            is_sized: Flag = not 0 <= cython.cast(ArrayFields, value).descr.type_num <= c.NPY_OBJECT
            if is_sized or (has_overlaps and not plain_owner_of(value)):
                return False
        elif position == 1 and operation.indexes:
            if not is_plain_index(value):
                return False
        elif is_array(value) or shown_items(value, 0) >= 0:
            return False
    return True


def is_plain_index(index: Obj) -> Flag:
    """Whether it has no array, and each slice is on the axis that a count of the items gives."""
    several: Flag = c.PyTuple_CheckExact(index)
    items: Objs = c.tuple_items(index) if several else cython.address(index)
    has_ellipsis: Flag = False
    for position in range(c.Py_SIZE(index) if several else 1):
        item: Obj = items[position]
        has_ellipsis |= item == c.Py_Ellipsis
        is_slice: Flag = c.PySlice_Check(item) and not has_ellipsis
        if not (is_slice or is_integer(item) or item in (c.Py_None, c.Py_Ellipsis)):
            return False
    return True
