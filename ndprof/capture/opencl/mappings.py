"""Follows a mapping to its unmapping, which is where a discrete GPU pays for what was written.

The two make one transfer, in the row of the call that mapped.
"""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.native import Address, Obj
from cython.cimports.ndprof.capture.core.rows import Row
from cython.cimports.ndprof.capture.opencl import mappings as here
from cython.cimports.ndprof.capture.opencl.queues import Track

from ndprof.capture.opencl import extension, subjects

MemoryMap = extension().MemoryMap
#: The row and the queue of each open mapping: by the address of its `MemoryMap`, or of the memory.
of_buffers: dict[int, tuple[Row, Track]] = {}
of_shared: dict[int, tuple[Row, Track]] = {}


def note_mapping(result: Any, shared: Any, row: Row, track: Track) -> None:
    """`result` is what the call returned, and `shared` is the shared memory that it was given."""
    if shared is None:
        mapping = result[0].base
        of_buffers[cython.cast(Address, cython.cast(Obj, mapping))] = row, track
    else:
        of_shared[shared.svm_ptr] = row, track


def after_release(arguments: tuple[Any, ...], keywords: dict[str, Any], event: Any) -> Any:
    mapping = arguments[0]
    opened = of_buffers.pop(cython.cast(Address, cython.cast(Obj, mapping)), None)
    _follow(opened, arguments[1] if arguments[1:] else keywords.get("queue"), event)
    return event


def after_shared_unmap(arguments: tuple[Any, ...], keywords: dict[str, Any], event: Any) -> Any:
    queue, shared = arguments[:2]
    _follow(of_shared.pop(shared.svm_ptr, None), queue, event)
    return event


def _follow(opened: tuple[Row, Track] | None, queue: Any, event: Any) -> None:
    if opened is not None:
        track: Track = opened[1] if queue is None else subjects.track_for(queue)
        track.follow_unmapping(event, opened[0])


def release_dying(dying: Obj) -> None:
    """Unmap as a `MemoryMap`'s destructor is about to, but by the call that gives an event."""
    if c.Py_TYPE(dying) != cython.cast(c.Type, cython.cast(Obj, MemoryMap)):
        return
    kind = cython.declare(Obj)
    error = cython.declare(Obj)
    traceback = cython.declare(Obj)
    # As Python does around a `__del__`.
    here.PyErr_Fetch(cython.address(kind), cython.address(error), cython.address(traceback))
    here.Py_SET_REFCNT(dying, 1)
    try:
        if cython.cast(Address, dying) in of_buffers:
            MemoryMap.release(cython.cast(object, dying))
    except Exception:  # the destructor tries again, and has the last word
        of_buffers.pop(cython.cast(Address, dying), None)
    here.Py_SET_REFCNT(dying, 0)
    here.PyErr_Restore(kind, error, traceback)
