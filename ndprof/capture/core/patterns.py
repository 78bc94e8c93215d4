"""Turns the arguments of a settled row into a list of checks, for `shortcuts` to go through.

Whatever passes them has the row's signature. The reverse need not hold: a call that fails them, or
a row that has none, takes the long way.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.string import memcpy
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.native import ArrayFields, Flag, Obj, Objs, Size
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.patterns import (
    ARRAY,
    MAX_ARRAYS,
    MAX_AXES,
    MAX_CHECKS,
    NO_MORE,
    SEQUENCE,
    SETTING,
    SLICE,
    Check,
    Checks,
    Extent,
    Found,
    Pattern,
    PatternRecord,
    add_operand,
    hash_keywords,
)
from cython.cimports.ndprof.capture.core.rows import BUCKETED, DROPPED, ELEMENT, EXACT, Row
from cython.cimports.ndprof.capture.core.signature import (
    BY_SHAPE,
    SMALL,
    Arguments,
    Selection,
    hash_value,
    is_array,
    is_hashed_by_value,
    next_axis,
    select,
    shown_items,
)
from cython.cimports.ndprof.capture.core.state import session


def learn_pattern(row: Row, arguments: Arguments) -> None:
    """Give a row the pattern of these arguments, if they are of the plain kinds."""
    row.lacks_pattern = False
    if row.has_side_effects or row.on_device or row.detail == DROPPED:
        return
    draft = cython.declare(PatternRecord)
    draft.count, draft.positional, draft.check_count = arguments.count, arguments.positional, 0
    found = cython.declare(Found)
    found.count = found.relations = 0
    for position in range(arguments.count):
        if not add_checks(cython.address(draft), cython.address(found), row, arguments, position):
            return
    draft.keywords, draft.relations = hash_keywords(arguments), found.relations
    is_element: Flag = row.effect == ELEMENT and row.site.operation.indexes and found.count == 1
    draft.is_element = is_element and (
        arguments.count == 2 or shown_items(arguments.values[2], 0) < 0
    )
    draft.skips_parts = has_fixed_parts(row)
    unused: Size = (MAX_CHECKS - draft.check_count) * cython.sizeof(Check)
    row.pattern = row.epoch.reserve(cython.sizeof(PatternRecord) - unused)
    if row.pattern:
        memcpy(row.pattern, cython.address(draft), cython.sizeof(PatternRecord) - unused)


def add_checks(
    pattern: Pattern, found: cython.pointer[Found], row: Row, arguments: Arguments, position: Size
) -> Flag:
    """Add the checks for one argument, and for its items. Return False if there can be none."""
    operation: Operation = row.site.operation
    value: Obj = arguments.values[position]
    is_index: Flag = operation.indexes and position == 1
    by_value: Flag = is_hashed_by_value(operation, arguments, position)
    bucketed: Flag = row.detail == BUCKETED
    items: Objs = cython.address(value)
    count: Size = shown_items(value, 0)
    if count >= 0:
        check: Checks = new_check(pattern, value, SEQUENCE)
        if not check or count < c.Py_SIZE(value):
            return False
        check.count, items = count, c.PySequence_Fast_ITEMS(value)
        is_index &= c.PyTuple_Check(value)
    else:
        count = 1

    axis: Size = 0
    for index in range(count):
        item: Obj = items[index]
        check = new_check(pattern, item, SETTING if by_value and item != c.Py_None else NO_MORE)
        if not check or shown_items(item, 0) >= 0:
            return False
        if is_array(item):
            if not describe_array(check, found, item, bucketed):
                return False
        elif is_index and c.PySlice_Check(item):
            if not describe_slice(check, arguments.values[0], axis, item, bucketed):
                return False
        elif check.kind == SETTING:
            check.word = hash_value(1, item, BY_SHAPE)
        if is_index:
            axis = next_axis(arguments.values[0], axis, items + index, count - index)
    return True


def new_check(pattern: Pattern, value: Obj, kind: cython.int) -> Checks:
    if pattern.check_count == MAX_CHECKS:
        return cython.NULL
    check: Checks = pattern.checks + pattern.check_count
    check.type, check.kind = c.Py_TYPE(value), kind
    pattern.check_count += 1
    return check


def describe_array(check: Checks, found: cython.pointer[Found], array: Obj, bucketed: Flag) -> Flag:
    fields = cython.cast(ArrayFields, array)
    if check.type != session.array_type or fields.descr.type_num >= c.NPY_OBJECT:
        return False
    if fields.nd > MAX_AXES or found.count == MAX_ARRAYS or not add_operand(found, array):
        return False
    check.kind, check.count, check.flags = ARRAY, fields.nd, fields.flags & c.NPY_ARRAY_ALIGNED
    check.word = c.word_at(cython.address(fields.descr.kind))
    for axis in range(fields.nd):
        # The bucket of an array with more axes depends on how they relate.
        varies: Flag = bucketed and fields.nd == 1
        check.extents[axis] = extent_around(fields.dimensions[axis], fields.strides[axis], varies)
    return True


def describe_slice(check: Checks, array: Obj, axis: Size, item: Obj, bucketed: Flag) -> Flag:
    chosen: Selection = select(array, axis, item)
    check.kind, check.count, check.flags = SLICE, axis, chosen.length == chosen.extent
    check.extents[0] = extent_around(chosen.length, chosen.step, bucketed)
    return chosen.length >= 0


def extent_around(length: Size, stride: Size, bucketed: Flag) -> Extent:
    if not bucketed or length <= SMALL:
        return Extent(shortest=length, leeway=0, stride=stride)
    power: Size = cython.cast(Size, 1) << (c.bit_length(length) - 1)
    shortest: Size = max(power, SMALL + 1)
    return Extent(shortest=shortest, leeway=2 * power - 1 - shortest, stride=stride)


def has_fixed_parts(row: Row) -> Flag:
    """Whether NumPy makes the same calls, once each, in every call of the row."""
    if not (row.site.operation.has_fixed_steps and row.detail == EXACT):
        return False
    part: Obj = row.next_part
    while part and cython.cast(Row, part).watch.calls == row.watch.calls:
        part = cython.cast(Row, part).next_part
    return not part
