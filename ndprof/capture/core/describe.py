"""Describes a call's arguments as packed model records. Runs once for each new row.

It walks them exactly as `signature` does, so that operand positions agree. As objects, the records
would be slow to make, set off the program's garbage collector, and add to the reference counts of
its small integers.
"""

from __future__ import annotations

from typing import Any

import cython
import msgspec
from cython.cimports.libc.string import strlen
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.describe import VALUE_BYTES, nbytes_of
from cython.cimports.ndprof.capture.core.device_arrays import LayoutCopy, as_array
from cython.cimports.ndprof.capture.core.native import (
    ArrayFields,
    Flag,
    Obj,
    Objs,
    Pointer,
    Size,
    Type,
    u64,
)
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.packing import (
    NUMBER_BYTES,
    Bytes,
    Message,
    put_array,
    put_flag,
    put_integer,
    put_natural,
    put_packed,
    put_real,
    put_text,
)
from cython.cimports.ndprof.capture.core.signature import (
    LARGEST_CHOICE,
    MAX_OPERANDS,
    Arguments,
    OperandList,
    Selection,
    is_array,
    is_hashed_by_value,
    is_integer,
    is_simple_fraction,
    next_axis,
    owner_of,
    select,
    shares_memory,
    shown_items,
)
from cython.cimports.ndprof.capture.core.state import session
from cython.cimports.ndprof.capture.core.table import Table, clear, put, slot_for

from ndprof.capture import settings

MAX_FIELDS = 256
MAX_SUBSCRIPTS = 128
SUBSCRIPT_SIGNS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ,.-> ")

CHOICE = cython.declare(cython.int, settings.CHOICE)
SIZE = cython.declare(cython.int, settings.SIZE)
SEVERAL = cython.declare(cython.int, settings.SEVERAL)
DTYPE = cython.declare(cython.int, settings.DTYPE)
SUBSCRIPTS = cython.declare(cython.int, settings.SUBSCRIPTS)

pack = msgspec.msgpack.Encoder().encode
NOTHING = cython.declare(bytes, pack(None))
#: What `describe_dtype` gave for each dtype of numbers.
numbers = cython.declare(Table)
clear(cython.address(numbers))
# One description is made at a time, since making it runs no Python code.
out = cython.declare(Message, Message())
#: The arrays described so far, and their owners.
seen = cython.declare(OperandList)


def describe_arguments(operation: Operation, arguments: Arguments) -> Any:
    begin(operation.on_device)
    out.end = put_array(out.room_for(VALUE_BYTES), arguments.count)
    for position in range(arguments.count):
        value: Obj = arguments.values[position]
        if position == 1 and operation.indexes:
            add_index(arguments.values[0], value)
        elif is_array(value) or not is_hashed_by_value(operation, arguments, position):
            add(value, 0, 0)
        else:
            add(value, operation.settings.get(name_at(operation, arguments, position), 0), 0)
    return out.packed()


def describe_result(result: Obj, on_device: Flag) -> Any:
    begin(on_device)
    add(result, 0, 0)
    return out.packed()


def begin(on_device: Flag) -> None:
    out.end, seen.count, seen.on_device = out.start, 0, on_device


def add(value: Obj, setting: cython.int, depth: Size) -> cython.int:
    """Pack an `Argument`, with its fields in the order of `model.calls`.

    `setting` is the parameter's kind, or 0 if its value may be data.
    """
    if is_array(value):
        return add_array(value, value, owner_of(value))
    layout = cython.declare(LayoutCopy)
    stand_in: Obj = as_array(value, cython.address(layout)) if seen.on_device else cython.NULL
    if stand_in:
        return add_array(value, stand_in, layout.memory)
    shown: Size = shown_items(value, depth)
    if shown >= 0:
        begin_items(value, shown)
        items: Objs = c.PySequence_Fast_ITEMS(value)
        for position in range(shown):
            add(items[position], setting if setting & SEVERAL else 0, depth + 1)
        return 0
    name: cython.p_const_char = c.Py_TYPE(value).tp_name
    at: Bytes = put_text(put_array(out.room_for(VALUE_BYTES + strlen(name)), 3), b"value")
    if c.PyType_IsSubtype(c.Py_TYPE(value), session.dtype_type):
        out.end = put_text(at, b"dtype")
        return add_packed(describe_dtype(value)[0] if setting & DTYPE else NOTHING)
    out.end = put_text(at, name)
    return add_setting(value, setting) if setting else add_packed(NOTHING)


def add_index(array: Obj, index: Obj) -> cython.int:
    layout = cython.declare(LayoutCopy)
    if seen.on_device:
        array = as_array(array, cython.address(layout))
    if not array:
        return add(index, 0, 0)
    several: Flag = c.PyTuple_Check(index)
    count: Size = c.Py_SIZE(index) if several else 1
    items: Objs = c.PySequence_Fast_ITEMS(index) if several else cython.address(index)
    if several:
        begin_items(index, count)
    axis: Size = 0
    for position in range(count):
        if c.PySlice_Check(items[position]):
            chosen: Selection = select(array, axis, items[position])
            at: Bytes = put_text(put_array(out.room_for(VALUE_BYTES), 3), b"slice")
            out.end = put_integer(put_natural(at, chosen.length), chosen.step)
        else:
            add(items[position], 0, several)
        axis = next_axis(array, axis, items + position, count - position)
    return 0


def begin_items(sequence: Obj, shown: Size) -> cython.int:
    at: Bytes = put_text(put_array(out.room_for(VALUE_BYTES), 4), b"items")
    at = put_text(at, b"tuple") if c.PyTuple_Check(sequence) else put_text(at, b"list")
    out.end = put_array(put_integer(at, c.Py_SIZE(sequence)), shown)
    return 0


def add_array(array: Obj, fields_holder: Obj, owner: Obj) -> cython.int:
    """`fields_holder` is the ndarray itself, or the stand-in for an array on a device."""
    # Read from the struct: a subclass may compute any attribute in Python.
    fields = cython.cast(ArrayFields, fields_holder)
    on_device: Flag = fields_holder != array
    code: bytes
    members: bytes
    code, members = describe_dtype(cython.cast(Obj, fields.descr))
    name: cython.p_const_char = c.Py_TYPE(array).tp_name
    size: Size = VALUE_BYTES + len(code) + len(members) + strlen(name)
    at: Bytes = out.room_for(size + 2 * NUMBER_BYTES * fields.nd)
    at = put_packed(put_text(put_array(at, 13), b"array"), code)
    at = put_array(put_integer(at, c.item_size(fields.descr, session.numpy2)), fields.nd)
    for axis in range(fields.nd):
        at = put_integer(at, fields.dimensions[axis])
    at = put_array(at, fields.nd)
    for axis in range(fields.nd):
        at = put_integer(at, fields.strides[axis])
    at = put_flag(at, fields.flags & c.NPY_ARRAY_ALIGNED)
    at = put_relatives(put_integer(at, 0 if on_device else nbytes_of(owner)), array, owner)
    at = put_text(at, b"") if c.Py_TYPE(array) == session.array_type else put_text(at, name)
    out.end = put_flag(put_flag(put_packed(at, members), on_device), on_device and array == owner)
    return 0


def put_relatives(at: Bytes, array: Obj, owner: Obj) -> Bytes:
    """Write `same_as` and `shares_with`."""
    count: Size = seen.count
    same: Size = 0
    while same < count and seen.arrays[same] != array:
        same += 1
    sharing: Size = 0
    while sharing < count and not shares_memory(seen.owners[sharing], owner):
        sharing += 1
    if count < MAX_OPERANDS:
        seen.arrays[count], seen.owners[count], seen.count = array, owner, count + 1
    at = put_natural(at, same if same < count else -1)
    return put_natural(at, sharing if sharing < count else -1)


def add_setting(value: Obj, setting: cython.int) -> cython.int:
    """Add the value if it is of the parameter's kind, and otherwise None."""
    at: Bytes = out.room_for(VALUE_BYTES)
    if c.PyUnicode_CheckExact(value):
        if is_kept_text(cython.cast(str, value), setting):
            return add_packed(pack(cython.cast(object, value)))
    elif setting & DTYPE and c.PyType_Check(value):
        name: cython.p_const_char = cython.cast(Type, value).tp_name
        at = out.room_for(VALUE_BYTES + strlen(name))
        out.end = put_text(at, name)
        return 0
    elif setting & CHOICE and c.PyBool_Check(value):
        out.end = put_flag(at, cython.cast(object, value) is True)
    elif setting & CHOICE and is_integer(value):
        number: Size = c.PyNumber_AsSsize_t(value, cython.NULL)
        if -LARGEST_CHOICE <= number <= LARGEST_CHOICE or setting & SIZE == SIZE:
            out.end = put_integer(at, number)
    elif setting & CHOICE and c.PyFloat_Check(value):  # noqa: SIM102
        if is_simple_fraction(c.PyFloat_AS_DOUBLE(value)):
            out.end = put_real(at, c.PyFloat_AS_DOUBLE(value))
    return add_packed(NOTHING) if out.end == at else 0


def add_packed(packed: bytes) -> cython.int:
    out.end = put_packed(out.room_for(len(packed)), packed)
    return 0


def name_arguments(operation: Operation, arguments: Arguments) -> tuple[str, ...]:
    names: tuple[str, ...] = operation.leading_parameters(arguments.positional)
    for position in range(arguments.positional, arguments.count):
        names += (name_at(operation, arguments, position),)
    return names


def name_at(operation: Operation, arguments: Arguments, position: Size) -> str:
    if position < arguments.positional:
        return operation.parameter(position)  # type: ignore[no-any-return]
    given = cython.cast(str, arguments.names[position - arguments.positional])
    return operation.keyword(given)  # type: ignore[no-any-return]


def is_kept_text(text: str, setting: cython.int) -> Flag:
    if setting & DTYPE:
        return text.lstrip("<>=|").rstrip("0123456789") in settings.DTYPE_NAMES
    if setting & SUBSCRIPTS:
        return len(text) <= MAX_SUBSCRIPTS and SUBSCRIPT_SIGNS.issuperset(text)
    return text in settings.WORDS


def describe_dtype(address: Obj) -> tuple[bytes, bytes]:
    """Return its code and its fields, both packed. NumPy formats the code anew each time."""
    descr = cython.cast(cython.pointer[c.PyArray_Descr], address)
    is_number: Flag = 0 <= descr.type_num < c.NPY_OBJECT
    fields: Obj = c.record_fields(descr, session.numpy2) if is_number else cython.NULL
    is_number &= not fields or fields == c.Py_None
    key: u64 = descr.type_num << 8 | descr.byteorder
    if is_number and slot_for(numbers, key).value:
        return cython.cast(tuple, slot_for(numbers, key).value)  # type: ignore[no-any-return]
    # A collection would run the program's finalisers, and their ops, halfway through a description.
    collecting: Flag = c.PyGC_Disable()
    try:
        described = pack_dtype(cython.cast(object, address), descr.type_num < c.NPY_NTYPES_LEGACY)
    finally:
        if collecting:
            c.PyGC_Enable()
    if is_number:
        c.Py_INCREF(cython.cast(Obj, described))
        put(cython.address(numbers), key, cython.cast(Pointer, described))
    return described


def pack_dtype(dtype: Any, has_letter: Flag) -> tuple[bytes, bytes]:
    itemsize: Size = dtype.itemsize  # formatting a Python number would run signal handlers
    # The `str` of a dtype with no letter code, such as StringDType, is made in Python.
    code = dtype.str if has_letter else f"|{dtype.kind}{itemsize}"
    members = [dtype.fields[name] for name in (dtype.names or ())[:MAX_FIELDS]]
    return pack(code), pack([(member[0].str, member[1]) for member in members])


def selects_element(operation: Operation, arguments: Arguments) -> Flag:
    """Whether the call reads or writes exactly one element."""
    if not operation.indexes:
        name: str = operation.name
        if name in ("flat.getitem", "flat.setitem"):
            return arguments.count < 2 or is_integer(arguments.values[1])
        return name in ("item", "itemset")
    index: Obj = arguments.values[1]
    several: Flag = c.PyTuple_Check(index)
    items: Objs = c.PySequence_Fast_ITEMS(index) if several else cython.address(index)
    count: Size = c.Py_SIZE(index) if several else 1
    for position in range(count):
        if not is_integer(items[position]):
            return False
    array: Obj = arguments.values[0]
    layout = cython.declare(LayoutCopy)
    if operation.on_device:
        array = as_array(array, cython.address(layout))
    return array != cython.NULL and count == cython.cast(ArrayFields, array).nd
