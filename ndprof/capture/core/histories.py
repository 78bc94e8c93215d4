"""What is known of each live array, by its address, in a bounded amount of memory.

When `MAX_HISTORIES` arrays are alive, the smallest half or more is forgotten. Those are then only
counted by size, so that their deaths still give their bytes back.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdlib import calloc, free
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.describe import nbytes_of
from cython.cimports.ndprof.capture.core.histories import (
    CHAINS_PER_HISTORY,
    MAX_HISTORIES,
    ArrayHistory,
    Chain,
    Crowd,
    Crowds,
    History,
    chain_of,
    end_history,
    followed,
    history_of,
)
from cython.cimports.ndprof.capture.core.native import ArrayFields, Flag, Obj, Size, i64
from cython.cimports.ndprof.capture.core.rows import Epoch, Row, hold
from cython.cimports.ndprof.capture.core.signature import is_array
from cython.cimports.ndprof.capture.core.state import session
from cython.cimports.ndprof.capture.core.table import clear, put, slot_for

clear(cython.address(followed.crowds_by_size))
BATCH = cython.declare(Size, 64)
FIRST_CHAINS = cython.declare(Size, 1024)


def restock() -> None:
    """Provide spare histories, unless memory has run out."""
    if followed.made < MAX_HISTORIES:
        if CHAINS_PER_HISTORY * followed.made > cython.cast(Size, followed.mask):
            rechain(2 * (followed.mask + 1))
        batch = cython.cast(History, calloc(BATCH, cython.sizeof(ArrayHistory)))
        for index in range(BATCH if batch else 0):
            batch[index].next, followed.spare = followed.spare, batch + index
            followed.made += 1
        return
    if session.epoch is not None:
        cython.cast(Epoch, session.epoch).caps_reached.add("arrays")
    # Views come first: they hold no bytes.
    nbytes: i64 = 0
    while count_up_to(nbytes) < MAX_HISTORIES // 2:
        nbytes = 16 * nbytes + 16
    forget_up_to(nbytes)


def rechain(count: Size) -> Flag:
    """Spread the histories over so many chains, if there is the memory."""
    chains = cython.cast(Chain, calloc(count, cython.sizeof(History)))
    if not chains:
        return False
    old_chains: Chain = followed.chains
    old_count: Size = followed.mask + 1 if old_chains else 0
    followed.chains, followed.mask = chains, count - 1
    for index in range(old_count):
        while old_chains[index]:
            history: History = old_chains[index]
            chain: Chain = chain_of(history.array)
            old_chains[index], history.next, chain[0] = history.next, chain[0], history
    free(old_chains)
    return True


def count_up_to(nbytes: i64) -> Size:
    count: Size = 0
    for index in range(followed.mask + 1):
        history: History = followed.chains[index]
        while history:
            count += not history.maker or history.nbytes <= nbytes
            history = history.next
    return count


def forget_up_to(nbytes: i64) -> None:
    for index in range(followed.mask + 1):
        link: Chain = followed.chains + index
        while link[0]:
            history: History = link[0]
            if history.maker and history.nbytes > nbytes:
                link = cython.address(history.next)
                continue
            if history.maker and history.nbytes:
                join_crowd(history)
            end_history(link)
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
    """Take a dying array that has no maker for a forgotten one, if its size is that of one."""
    history: History = history_of(array)
    if history and history.maker:
        return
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


if not rechain(FIRST_CHAINS):
    raise MemoryError
