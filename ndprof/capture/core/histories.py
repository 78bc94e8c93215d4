"""What is known of each live array, by its address, in a bounded amount of memory.

When `MAX_HISTORIES` arrays are alive, the smallest half or more is forgotten. Those are then only
counted by size, so that their deaths still give their bytes back.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdlib import calloc
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.describe import nbytes_of
from cython.cimports.ndprof.capture.core.histories import (
    MAX_HISTORIES,
    ArrayHistory,
    Crowd,
    Crowds,
    History,
    followed,
)
from cython.cimports.ndprof.capture.core.native import Address, ArrayFields, Obj, Size, i64
from cython.cimports.ndprof.capture.core.rows import Epoch, Row, hold
from cython.cimports.ndprof.capture.core.signature import is_array
from cython.cimports.ndprof.capture.core.state import session
from cython.cimports.ndprof.capture.core.table import clear, put, slot_for

clear(cython.address(followed.by_address))
clear(cython.address(followed.crowds_by_size))
BATCH = cython.declare(Size, 64)


def restock() -> None:
    """Provide spare histories, unless memory has run out."""
    if followed.made < MAX_HISTORIES:
        batch = cython.cast(History, calloc(BATCH, cython.sizeof(ArrayHistory)))
        for index in range(BATCH if batch else 0):
            batch[index].next_spare, followed.spare = followed.spare, batch + index
            followed.made += 1
        return
    if session.epoch is not None:
        cython.cast(Epoch, session.epoch).caps_reached.add("arrays")
    # Views come first: they hold no bytes.
    nbytes: i64 = 0
    while count_up_to(nbytes) < MAX_HISTORIES // 2:
        nbytes = 16 * nbytes + 16
    forget_up_to(nbytes)


def count_up_to(nbytes: i64) -> Size:
    count: Size = 0
    for index in range(followed.by_address.mask + 1):
        history = cython.cast(History, followed.by_address.slots[index].value)
        count += history != cython.NULL and (not history.maker or history.nbytes <= nbytes)
    return count


def forget_up_to(nbytes: i64) -> None:
    for index in range(followed.by_address.mask + 1):
        history = cython.cast(History, followed.by_address.slots[index].value)
        if history and (not history.maker or history.nbytes <= nbytes):
            if history.maker and history.nbytes:
                join_crowd(history)
            followed.by_address.slots[index].value = cython.NULL
            history.next_spare, followed.spare = followed.spare, history
            c.Py_XDECREF(history.maker)


def join_crowd(history: History) -> None:
    crowd = cython.cast(Crowds, slot_for(followed.crowds_by_size, history.nbytes).value)
    if not crowd:
        crowd = cython.cast(Crowds, calloc(1, cython.sizeof(Crowd)))
        if not crowd:
            raise MemoryError
        put(cython.address(followed.crowds_by_size), history.nbytes, crowd)
    if not crowd.count:
        crowd.holder = history.maker
        c.Py_INCREF(crowd.holder)
    hold(cython.cast(Row, history.maker), -history.nbytes)
    hold(cython.cast(Row, crowd.holder), history.nbytes)
    crowd.count += 1
    followed.forgotten += 1


def leave_crowd(array: Obj) -> None:
    """Take a dying array that has no history for a forgotten one, if its size is that of one."""
    if not (is_array(array) and cython.cast(ArrayFields, array).flags & c.NPY_ARRAY_OWNDATA):
        return
    nbytes: i64 = nbytes_of(array)
    crowd = cython.cast(Crowds, slot_for(followed.crowds_by_size, nbytes).value)
    if crowd and crowd.count:
        hold(cython.cast(Row, crowd.holder), -nbytes)
        crowd.count -= 1
        followed.forgotten -= 1
        if not crowd.count:
            c.Py_XDECREF(crowd.holder)


def enter_history(array: Obj, history: History) -> None:
    put(cython.address(followed.by_address), cython.cast(Address, array), history)
