"""Notices a function that is called again with the same inputs, whatever the size of its ops.

The first op that a function makes stands for its calls, unless that op is in a loop. One
instruction can make many ops, as `list(a)` does, so the function's second expression has to run
before the first counts again.
"""

from __future__ import annotations

from opcode import opmap

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.native import (
    Address,
    Flag,
    Frame,
    Obj,
    Pointer,
    Size,
    mix,
    u64,
)
from cython.cimports.ndprof.capture.core.repeats import hash_input, recall
from cython.cimports.ndprof.capture.core.reruns import PATIENCE, recent
from cython.cimports.ndprof.capture.core.rows import RERUNS, Epoch, Row, Site, count_link
from cython.cimports.ndprof.capture.core.stacks import frame_argument
from cython.cimports.ndprof.capture.core.table import put, slot_for

BACKWARD_JUMPS = frozenset([number for name, number in opmap.items() if "JUMP_BACKWARD" in name])
EXTENDED_ARG = opmap["EXTENDED_ARG"]


def watch_if_first(site: Site, frame: Frame, epoch: Epoch) -> None:
    """Let a new site stand for the calls of its function, if it is its first or its second."""
    if site.node is None or site.node.parent is None or not c.frame_is_real(frame):
        return
    code = cython.cast(cython.pointer[c.PyCodeObject], c.frame_code(frame))
    if not code.co_flags & c.CO_OPTIMIZED or c.frame_is_generator(frame):
        return
    key: u64 = mix(mix(1, site.node.parent.id), site.node.place.code.id) | 1
    first = cython.cast(Obj, slot_for(epoch.firsts, key).value)
    if not first:
        put(cython.address(epoch.firsts), key, cython.cast(Pointer, site))
        site.patience, site.awaits_call = PATIENCE, True
    elif not cython.cast(Site, first).has_second and cython.cast(Site, first).node is not site.node:
        site.first, site.patience = cython.cast(Site, first), PATIENCE
        site.first.has_second = True


def note_entry(row: Row, frame: Frame) -> None:
    """Look at the inputs of the function in `frame`, if this op begins a call of it."""
    site: Site = row.site
    if site.first is not None:
        site.first.awaits_call, site.patience = True, site.first.patience
        return
    if not site.awaits_call:
        site.patience = max(site.patience - 1, 0)
        return
    site.awaits_call = False
    fingerprint: u64 = hash_inputs(site.id, frame)
    if not fingerprint:
        site.patience = 0
    elif not recall(recent, fingerprint, row.id):
        site.patience -= 1
    elif site.is_outside_loops or not is_in_loop(frame):
        site.patience, site.is_outside_loops = PATIENCE, True
        count_link(row, row.id, RERUNS)
    else:
        site.patience = 0


def hash_inputs(state: u64, frame: Frame) -> u64:
    """Hash a function's arguments, its closure and the globals that it names, or give 0."""
    code = cython.cast(cython.pointer[c.PyCodeObject], c.frame_code(frame))
    count: Size = code.co_argcount + code.co_kwonlyargcount
    count += (code.co_flags & c.CO_VARARGS != 0) + (code.co_flags & c.CO_VARKEYWORDS != 0)
    for position in range(count):
        state = hash_input(state, frame_argument(frame, position), 0, True)
    closure: Obj = c.PyFunction_GET_CLOSURE(c.frame_function(frame))
    for index in range(c.Py_SIZE(closure) if state and closure else 0):
        state = hash_outer(state, c.PyCell_GET(c.tuple_items(closure)[index]))
    for index in range(c.Py_SIZE(code.co_names) if state else 0):
        name: Obj = c.tuple_items(code.co_names)[index]
        state = hash_outer(state, c.PyDict_GetItem(frame.f_globals, name))
    return state


def hash_outer(state: u64, value: Obj) -> u64:
    """Hash a global or a cell. Modules and functions are taken to stay as they are."""
    if not (state and value):
        return state
    if c.PyModule_Check(value) or c.PyCallable_Check(value):
        return mix(state, cython.cast(Address, value))
    return hash_input(state, value, 0, True)


def is_in_loop(frame: Frame) -> Flag:
    """Whether a later instruction jumps back to the running one, or to one before it."""
    bytecode: bytes = cython.cast(object, c.frame_code(frame)).co_code
    here: Size = c.frame_offset(frame)
    distance: Size = 0
    for offset in range(here, len(bytecode), 2):
        distance = distance << 8 | bytecode[offset + 1]
        if bytecode[offset] in BACKWARD_JUMPS and offset - 2 * distance <= here:
            return True
        if bytecode[offset] != EXTENDED_ARG:
            distance = 0
    return False
