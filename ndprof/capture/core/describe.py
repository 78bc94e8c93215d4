"""Describes a call's arguments as packed model records. Runs once for each new row.

It walks them exactly as `signature` does, so that operand positions agree. As objects, the records
would be slow to make, set off the program's garbage collector, and add to the reference counts of
its small integers.
"""

from __future__ import annotations

from typing import Any

import cython
import msgspec
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.describe import nbytes_of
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
from cython.cimports.ndprof.capture.core.packing import Packer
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
#: What `describe_dtype` gave for each dtype of numbers.
numbers = cython.declare(Table)
clear(cython.address(numbers))


@cython.no_gc
@cython.freelist(2)
@cython.cclass
class Description:
    """Packs an `Argument` for each value, with its fields in the order of `model.calls`."""

    out: Packer
    on_device: Flag
    #: The arrays described so far, and their owners.
    seen: OperandList

    def add(self, value: Obj, setting: cython.int, depth: Size) -> cython.int:
        """`setting` is the parameter's kind, or 0 if its value may be data."""
        if is_array(value):
            return self.add_array(value, value, owner_of(value))
        layout = cython.declare(LayoutCopy)
        stand_in: Obj = as_array(value, cython.address(layout)) if self.on_device else cython.NULL
        if stand_in:
            return self.add_array(value, stand_in, layout.memory)
        shown: Size = shown_items(value, depth)
        if shown >= 0:
            if c.PyTuple_Check(value):
                self.begin_items(b"tuple", c.Py_SIZE(value), shown)
            else:
                self.begin_items(b"list", c.Py_SIZE(value), shown)
            items: Objs = c.PySequence_Fast_ITEMS(value)
            for position in range(shown):
                self.add(items[position], setting if setting & SEVERAL else 0, depth + 1)
            return 0
        self.out.array(3)
        self.out.text(b"value")
        if c.PyType_IsSubtype(c.Py_TYPE(value), session.dtype_type):
            self.out.text(b"dtype")
            return (
                self.out.splice(describe_dtype(value)[0]) if setting & DTYPE else self.out.nothing()
            )
        self.out.text(c.Py_TYPE(value).tp_name)
        return self.add_setting(value, setting) if setting else self.out.nothing()

    def add_index(self, array: Obj, index: Obj) -> cython.int:
        layout = cython.declare(LayoutCopy)
        if self.on_device:
            array = as_array(array, cython.address(layout))
        if not array:
            return self.add(index, 0, 0)
        several: Flag = c.PyTuple_Check(index)
        count: Size = c.Py_SIZE(index) if several else 1
        items: Objs = c.PySequence_Fast_ITEMS(index) if several else cython.address(index)
        if several:
            self.begin_items(b"tuple", count, count)
        axis: Size = 0
        for position in range(count):
            if c.PySlice_Check(items[position]):
                chosen: Selection = select(array, axis, items[position])
                self.out.array(3)
                self.out.text(b"slice")
                if chosen.length >= 0:
                    self.out.integer(chosen.length)
                else:
                    self.out.nothing()
                self.out.integer(chosen.step)
            else:
                self.add(items[position], 0, several)
            axis = next_axis(array, axis, items + position, count - position)
        return 0

    def begin_items(self, kind: cython.p_const_char, length: Size, shown: Size) -> cython.int:
        self.out.array(4)
        self.out.text(b"items")
        self.out.text(kind)
        self.out.integer(length)
        return self.out.array(shown)

    def add_array(self, array: Obj, fields_holder: Obj, owner: Obj) -> cython.int:
        """`fields_holder` is the ndarray itself, or the stand-in for an array on a device."""
        # Read from the struct: a subclass may compute any attribute in Python.
        fields = cython.cast(ArrayFields, fields_holder)
        on_device: Flag = fields_holder != array
        code, members = describe_dtype(cython.cast(Obj, fields.descr))
        out: Packer = self.out
        out.array(13)
        out.text(b"array")
        out.splice(code)
        out.integer(c.item_size(fields.descr, session.numpy2))
        out.array(fields.nd)
        for axis in range(fields.nd):
            out.integer(fields.dimensions[axis])
        out.array(fields.nd)
        for axis in range(fields.nd):
            out.integer(fields.strides[axis])
        out.flag(fields.flags & c.NPY_ARRAY_ALIGNED)
        out.integer(0 if on_device else nbytes_of(owner))
        self.add_relatives(array, owner)
        if c.Py_TYPE(array) == session.array_type:
            out.text(b"")
        else:
            out.text(c.Py_TYPE(array).tp_name)
        out.splice(members)
        out.flag(on_device)
        return out.flag(on_device and array == owner)

    def add_relatives(self, array: Obj, owner: Obj) -> cython.int:
        """Add `same_as` and `shares_with`."""
        count: Size = self.seen.count
        same: Size = 0
        while same < count and self.seen.arrays[same] != array:
            same += 1
        sharing: Size = 0
        while sharing < count and not shares_memory(self.seen.owners[sharing], owner):
            sharing += 1
        if count < MAX_OPERANDS:
            self.seen.arrays[count], self.seen.owners[count] = array, owner
            self.seen.count += 1
        self.out.integer(same) if same < count else self.out.nothing()
        return self.out.integer(sharing) if sharing < count else self.out.nothing()

    def add_setting(self, value: Obj, setting: cython.int) -> cython.int:
        """Add the value if it is of the parameter's kind, and otherwise None."""
        if c.PyUnicode_CheckExact(value):
            if is_kept_text(cython.cast(str, value), setting):
                return self.out.splice(pack(cython.cast(object, value)))
        elif setting & DTYPE and c.PyType_Check(value):
            return self.out.text(cython.cast(Type, value).tp_name)
        elif setting & CHOICE and c.PyBool_Check(value):
            return self.out.flag(cython.cast(object, value) is True)
        elif setting & CHOICE and is_integer(value):
            number: Size = c.PyNumber_AsSsize_t(value, cython.NULL)
            if -LARGEST_CHOICE <= number <= LARGEST_CHOICE or setting & SIZE == SIZE:
                return self.out.integer(number)
        elif setting & CHOICE and c.PyFloat_Check(value):  # noqa: SIM102
            if is_simple_fraction(c.PyFloat_AS_DOUBLE(value)):
                return self.out.real(c.PyFloat_AS_DOUBLE(value))
        return self.out.nothing()


def begin_description(on_device: Flag) -> Description:
    description: Description = Description.__new__(Description)
    description.out, description.on_device = Packer.__new__(Packer), on_device
    description.seen.count = 0
    return description


def describe_arguments(operation: Operation, arguments: Arguments) -> Any:
    description: Description = begin_description(operation.on_device)
    description.out.array(arguments.count)
    for position in range(arguments.count):
        value: Obj = arguments.values[position]
        if position == 1 and operation.indexes:
            description.add_index(arguments.values[0], value)
        elif is_array(value) or not is_hashed_by_value(operation, arguments, position):
            description.add(value, 0, 0)
        else:
            description.add(
                value, operation.settings.get(name_at(operation, arguments, position), 0), 0
            )
    return description.out.packed()


def describe_result(result: Obj, on_device: Flag) -> Any:
    collecting: Flag = c.PyGC_Disable()
    try:
        description: Description = begin_description(on_device)
        description.add(result, 0, 0)
        return description.out.packed()
    finally:
        if collecting:
            c.PyGC_Enable()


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
    dtype = cython.cast(object, address)
    is_number: Flag = 0 <= descr.type_num < c.NPY_OBJECT
    fields: Obj = c.record_fields(descr, session.numpy2) if is_number else cython.NULL
    is_number &= not fields or fields == c.Py_None
    key: u64 = descr.type_num << 8 | descr.byteorder
    if is_number and slot_for(numbers, key).value:
        return cython.cast(tuple, slot_for(numbers, key).value)  # type: ignore[no-any-return]
    itemsize: Size = dtype.itemsize  # formatting a Python number would run signal handlers
    # The `str` of a dtype with no letter code, such as StringDType, is made in Python.
    code = dtype.str if descr.type_num < c.NPY_NTYPES_LEGACY else f"|{dtype.kind}{itemsize}"
    members = [dtype.fields[name] for name in (dtype.names or ())[:MAX_FIELDS]]
    described = pack(code), pack([(member[0].str, member[1]) for member in members])
    if is_number:
        c.Py_INCREF(cython.cast(Obj, described))
        put(cython.address(numbers), key, cython.cast(Pointer, described))
    return described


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
