"""A map from 64-bit keys, other than 0, to pointers. It owns nothing that its values point to.

`clear` makes a zeroed table ready for use. Look a key up with `slot_for(table, key).value`.
Setting a value to NULL erases it.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdlib import calloc, free
from cython.cimports.libc.string import memset
from cython.cimports.ndprof.capture.core.native import Pointer, Size, u64
from cython.cimports.ndprof.capture.core.table import Slot, Slots, Table, TableRef, slot_for

#: Below this, a table's memory matters less than the time that it takes to move.
SMALL_CAPACITY = cython.declare(Size, 4096)


def put(table: TableRef, key: u64, value: Pointer) -> None:
    slot: Slots = slot_for(table[0], key)
    if slot.key != key:
        if 2 * cython.cast(u64, table.used) > table.mask:
            live: Size = 0
            for index in range(table.mask + 1):
                live += table.slots[index].value != cython.NULL
            rebuild(table, live)
            slot = slot_for(table[0], key)
        slot.key = key
        table.used += 1
    slot.value = value


def clear(table: TableRef) -> None:
    rebuild(table, 0)


def wipe(table: TableRef) -> None:
    """Empty a table that will soon be as full again."""
    memset(table.slots, 0, (table.mask + 1) * cython.sizeof(Slot))
    table.used = 0


def release(table: TableRef) -> None:
    free(table.slots)


def rebuild(table: TableRef, room: Size) -> None:
    """Move to a table that `room` entries fill a third of at most. With no room, move nothing."""
    capacity: Size = 64
    while capacity < 3 * room:
        capacity *= 4 if capacity < SMALL_CAPACITY else 2
    slots = cython.cast(Slots, calloc(capacity, cython.sizeof(Slot)))
    if not slots:
        raise MemoryError
    fresh = Table(slots=slots, mask=capacity - 1, used=0)
    for index in range(table.mask + 1 if room else 0):
        if table.slots[index].value:
            slot_for(fresh, table.slots[index].key)[0] = table.slots[index]
            fresh.used += 1
    release(table)
    table[0] = fresh
