"""Hashes the form of a call's arguments, and collects its array operands. Runs on every op."""

# mypy: disable-error-code="untyped-decorator"
# Cython's decorators have no types, and only they can make a function of this file inline.

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.device_arrays import LayoutCopy, as_array
from cython.cimports.ndprof.capture.core.native import (
    Address,
    ArrayFields,
    Flag,
    Obj,
    Objs,
    Pointer,
    Size,
    fold,
    mix,
    u64,
)
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.signature import (
    BY_BUCKET,
    BY_SHAPE,
    BY_TYPE,
    LARGEST_CHOICE,
    MAX_ITEMS,
    MAX_NESTING,
    MAX_OPERANDS,
    SMALL,
    TWELFTHS,
    ArgumentList,
    Arguments,
    OperandList,
    Operands,
    Selection,
    Span,
    coarsened,
    dtype_word,
    hash_header,
    hash_layout,
    hash_selection,
    hash_type,
    is_array,
    is_scalar,
    owner_of,
    select,
)
from cython.cimports.ndprof.capture.core.state import session
from cython.cimports.ndprof.capture.core.table import Table, clear, put, slot_for

from ndprof.capture import settings

setting_names = cython.declare(Table)
clear(cython.address(setting_names))
for name in settings.NAMES:
    put(cython.address(setting_names), cython.cast(Size, hash(name)), cython.cast(Pointer, name))


def sign(operation: Operation, arguments: Arguments, operands: Operands) -> None:
    """Fill in `operands`, of which the caller has set `grain`."""
    operands.count, operands.long_list = 0, cython.NULL
    operands.on_device, operands.has_borrower, operands.has_list = operation.on_device, False, False
    state: u64 = operation.key
    for position in range(arguments.count):
        value: Obj = arguments.values[position]
        if c.Py_TYPE(value) == session.array_type:
            state = hash_array(state, value, operands)
        elif position == 1 and operation.indexes:
            state = hash_index(state, arguments.values[0], value, operands)
        elif value == c.Py_None or is_plain_data(operation, arguments, position):
            state = hash_type(state, value)
        else:
            by_value: Flag = is_hashed_by_value(operation, arguments, position)
            state = hash_argument(state, value, by_value, 0, operands)
    for keyword in range(arguments.count - arguments.positional):
        state = mix(state, c.text_hash(arguments.names[keyword]))
    operands.hash = hash_overlaps(state, operands) if c.unlikely(operands.has_borrower) else state


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_plain_data(operation: Operation, arguments: Arguments, position: Size) -> Flag:
    """Whether an argument is known by its type alone. False may also mean that it is not clear."""
    if position >= arguments.positional or (operation.hashed_values >> position) & 1:
        return False
    return is_scalar(arguments.values[position]) and not operation.on_device


def is_hashed_by_value(operation: Operation, arguments: Arguments, position: Size) -> Flag:
    if position < arguments.positional:
        return (operation.hashed_values >> position) & 1
    keyword: u64 = c.text_hash(arguments.names[position - arguments.positional])
    return slot_for(setting_names, keyword).value != cython.NULL


def operand_at(operation: Operation, arguments: Arguments, position: Size) -> Size:
    """Return the position, among the array operands, of an argument's first array, or -1."""
    operands = cython.declare(OperandList)
    operands.grain = BY_TYPE
    leading: ArgumentList = arguments[0]
    leading.count = position
    sign(operation, cython.address(leading), cython.address(operands))
    before: Size = operands.count
    leading.count += 1
    sign(operation, cython.address(leading), cython.address(operands))
    return before if operands.count > before else -1


def is_integer(value: Obj) -> Flag:
    """Whether it is an integer whose conversion runs none of the program's code."""
    return c.PyLong_CheckExact(value) or (
        not c.Py_TYPE(value).tp_flags & c.Py_TPFLAGS_HEAPTYPE
        and c.PyType_IsSubtype(c.Py_TYPE(value), session.integer_type)
        and c.PyIndex_Check(value)
    )


def is_simple_fraction(number: cython.double) -> Flag:
    parts: cython.double = TWELFTHS * number
    return abs(number) <= LARGEST_CHOICE and parts == cython.cast(Size, parts)


def shown_items(sequence: Obj, depth: Size) -> Size:
    """Return how many leading items describe a list or a tuple; -1 for any other object."""
    if not (c.PyTuple_Check(sequence) or c.PyList_CheckExact(sequence)):
        return -1
    length: Size = c.Py_SIZE(sequence)
    if depth == MAX_NESTING:
        return 0
    # The rows of a nested list are all alike.
    if length > MAX_ITEMS or (length and c.PyList_CheckExact(c.PySequence_Fast_ITEMS(sequence)[0])):
        return length if length <= MAX_ITEMS and c.PyTuple_Check(sequence) else 1
    return length


def hash_argument(state: u64, value: Obj, by_value: Flag, depth: Size, operands: Operands) -> u64:
    if is_array(value):
        return hash_array(state, value, operands)
    state = hash_type(state, value)
    shown: Size = shown_items(value, depth)
    if shown < 0:
        if operands.on_device:
            state = hash_device_array(state, value, operands)
        return hash_value(state, value, operands.grain) if by_value else state

    operands.has_list |= not c.PyTuple_Check(value)
    length: Size = c.Py_SIZE(value)
    state = mix(state, length if shown == length else coarsened(length, operands.grain))
    before: Size = operands.count
    items: Objs = c.PySequence_Fast_ITEMS(value)
    for index in range(shown):
        state = hash_argument(state, items[index], by_value, depth + 1, operands)
    if shown < length and operands.count > before and not operands.long_list:
        operands.long_list = value
    return state


def hash_value(state: u64, value: Obj, grain: cython.int) -> u64:
    """Hash a setting."""
    if c.is_small_int(value):
        return mix(state, coarsened(c.small_int(value), grain))
    if c.PyBool_Check(value) or c.PyType_Check(value):
        return mix(state, cython.cast(Address, value))
    if c.PyUnicode_CheckExact(value):
        return mix(state, c.text_hash(value))
    if c.PyFloat_Check(value):
        number: cython.double = c.PyFloat_AS_DOUBLE(value)
        simple: Flag = grain != BY_TYPE and is_simple_fraction(number)
        return mix(state, cython.cast(Size, TWELFTHS * number)) if simple else state
    if c.PyType_IsSubtype(c.Py_TYPE(value), session.dtype_type):
        return mix(state, hash_dtype(cython.cast(cython.pointer[c.PyArray_Descr], value)))
    if is_integer(value):
        return mix(state, coarsened(c.PyNumber_AsSsize_t(value, cython.NULL), grain))
    return state


def hash_device_array(state: u64, value: Obj, operands: Operands) -> u64:
    """Take a value as an operand if it is one of pyopencl's arrays. Its buffer stands for it."""
    layout = cython.declare(LayoutCopy)
    stand_in: Obj = as_array(value, cython.address(layout))
    if not stand_in:
        return state
    return hash_operand(state, stand_in, layout.memory, layout.memory, operands)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def hash_index(state: u64, array: Obj, index: Obj, operands: Operands) -> u64:
    """Hash an index by what it selects, so that a sliding window stays one row."""
    layout = cython.declare(LayoutCopy)
    if c.unlikely(operands.on_device):
        array = as_array(array, cython.address(layout))
        if not array:
            return hash_argument(state, index, False, 0, operands)
    several: Flag = c.PyTuple_Check(index)
    count: Size = c.Py_SIZE(index) if several else 1
    items: Objs = c.tuple_items(index) if several else cython.address(index)
    state = fold(state, 2 * count + several)
    axis: Size = 0
    for position in range(count):
        item: Obj = items[position]
        if c.PyLong_CheckExact(item):
            state = hash_type(state, item)
        elif c.PySlice_Check(item):
            state = hash_selection(state, select(array, axis, item), operands.grain)
        elif item == c.Py_None:
            state, axis = hash_type(state, item), axis - 1
        else:
            state = hash_argument(state, item, False, several, operands)
            axis = next_axis(array, axis, items + position, count - position) - 1
        axis += 1
    return state


def next_axis(array: Obj, axis: Size, items: Objs, count: Size) -> Size:
    """Given the last `count` items of an index, and the axis of the first, return the second's."""
    if items[0] != c.Py_Ellipsis:
        return axis + axes_taken(items[0])
    axis = cython.cast(ArrayFields, array).nd
    for later in range(1, count):
        axis -= axes_taken(items[later])
    return axis


def axes_taken(item: Obj) -> Size:
    if item == c.Py_None or c.PyBool_Check(item):
        return 0
    if is_array(item) and cython.cast(ArrayFields, item).descr.kind == ord("b"):
        return cython.cast(ArrayFields, item).nd
    return 1


def resolve(item: Obj, extent: Size) -> Selection:
    """Resolve any slice whose parts can be read without running the program's code."""
    chosen = Selection(length=-1, step=1, extent=extent)
    parts = cython.cast(cython.pointer[c.PySliceObject], item)
    if not (
        (parts.start == c.Py_None or is_integer(parts.start))
        and (parts.stop == c.Py_None or is_integer(parts.stop))
        and (parts.step == c.Py_None or is_integer(parts.step))
    ):
        return chosen
    bounds = cython.declare(Size[3])
    if c.PySlice_Unpack(item, bounds, bounds + 1, bounds + 2) < 0:
        c.PyErr_Clear()  # NumPy will raise it again
        return chosen
    chosen.length = c.PySlice_AdjustIndices(extent, bounds, bounds + 1, bounds[2])
    chosen.step = bounds[2]
    return chosen


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def hash_array(state: u64, array: Obj, operands: Operands) -> u64:
    owner: Obj = owner_of(array)
    if c.unlikely(not cython.cast(ArrayFields, owner).flags & c.NPY_ARRAY_OWNDATA):
        operands.has_borrower = True
    return hash_operand(state, array, array, owner, operands)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def hash_operand(state: u64, array: Obj, operand: Obj, owner: Obj, operands: Operands) -> u64:
    """Hash the fields of `array`, and how `operand` is related to the operands before it."""
    fields = cython.cast(ArrayFields, array)
    state = hash_header(state, array, hash_dtype(fields.descr))
    count: Size = operands.count
    for earlier in range(count):
        if c.unlikely(operands.owners[earlier] == owner):
            state = fold(state, 2 * earlier + (operands.arrays[earlier] == operand))
    if count < MAX_OPERANDS:
        operands.arrays[count], operands.owners[count], operands.count = operand, owner, count + 1
    if operands.grain == BY_SHAPE:
        return hash_layout(state, fields)
    return hash_layout_kind(state, fields) if operands.grain == BY_BUCKET else state


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def hash_dtype(descr: cython.pointer[c.PyArray_Descr]) -> u64:
    word: u64 = dtype_word(descr)
    return hash_sized_dtype(word, descr) if c.unlikely(descr.type_num > c.NPY_OBJECT) else word


def hash_sized_dtype(state: u64, descr: cython.pointer[c.PyArray_Descr]) -> u64:
    """Hash what else tells a dtype from its like: its size, its unit of time, or its fields."""
    state = mix(mix(state, 0), c.item_size(descr, session.numpy2))
    if descr.type_num in (c.NPY_DATETIME, c.NPY_TIMEDELTA):
        unit: c.PyArray_DatetimeMetaData = c.time_unit(descr, session.numpy2)
        return mix(mix(state, unit.base), unit.num)
    fields: Obj = (
        c.record_fields(descr, session.numpy2) if descr.type_num == c.NPY_VOID else cython.NULL
    )
    cursor: Size = 0
    field: Obj = cython.NULL
    while fields and c.PyDict_Next(
        fields, cython.address(cursor), cython.NULL, cython.address(field)
    ):
        dtype_and_offset: Objs = c.tuple_items(field)
        state = hash_value(state, dtype_and_offset[0], BY_SHAPE)
        state = hash_value(state, dtype_and_offset[1], BY_SHAPE)
    return state


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def hash_layout_kind(state: u64, array: ArrayFields) -> u64:
    """Hash the rough size, and every fact that a layout rule reads, so penalties stay exact."""
    # Those of a contiguous array follow from its lengths.
    is_contiguous: Flag = array.flags & c.NPY_ARRAY_C_CONTIGUOUS
    if array.nd == 1:
        state = fold(state, coarsened(array.dimensions[0], BY_BUCKET))
        return state if is_contiguous else fold(state, kind_of_step(array, 0))
    size: Size = 1
    for axis in range(array.nd):
        length: Size = array.dimensions[axis]
        size *= length
        state = fold(state, min(length, 2) + (length > SMALL))
        if is_contiguous or length <= 1:
            continue
        stride: Size = array.strides[axis]
        state = mix(state, kind_of_step(array, axis))
        for other in range(axis):
            if array.dimensions[other] > 1:
                its_stride: Size = array.strides[other]
                inside: Flag = stride * length == its_stride
                outside: Flag = its_stride * array.dimensions[other] == stride
                order: Size = sign_of(magnitude(its_stride) - magnitude(stride))
                state = mix(state, 4 * order + 2 * inside + outside)
    return fold(state, coarsened(size, BY_BUCKET))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def kind_of_step(array: ArrayFields, axis: Size) -> Size:
    stride: Size = array.strides[axis]
    return 2 * sign_of(stride) + (magnitude(stride) == c.item_size(array.descr, session.numpy2))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def sign_of(number: Size) -> Size:
    return (number > 0) - (number < 0)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def magnitude(number: Size) -> Size:
    """Cython's `abs` would make a Python integer."""
    return max(number, -number)


def hash_overlaps(state: u64, operands: Operands) -> u64:
    """Hash the overlaps that no common owner shows, as that of an array and its `as_strided`."""
    for later in range(operands.count):
        for earlier in range(later):
            if operands.owners[earlier] == operands.owners[later]:
                break
            if shares_memory(operands.owners[earlier], operands.owners[later]):
                state = mix(state, later * MAX_OPERANDS + earlier)
                break
    return state


def shares_memory(owner: Obj, other: Obj) -> Flag:
    """Whether two owners are one, or have borrowed memory whose bounds meet."""
    if owner == other or not (is_array(owner) and is_array(other)):
        return owner == other
    first, second = cython.cast(ArrayFields, owner), cython.cast(ArrayFields, other)
    if first.flags & second.flags & c.NPY_ARRAY_OWNDATA:
        return False
    one: Span = span_of(first)
    two: Span = span_of(second)
    return one.start < two.end and two.start < one.end


def span_of(array: ArrayFields) -> Span:
    span = Span(start=array.data, end=array.data + c.item_size(array.descr, session.numpy2))
    for axis in range(array.nd):
        reach: Size = (array.dimensions[axis] - 1) * array.strides[axis]
        span.start += min(reach, 0)
        span.end += max(reach, 0)
    return span
