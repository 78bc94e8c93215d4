"""Tells which operation a call of pyopencl is, and adds what a command did to its row."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.describe import nbytes_of
from cython.cimports.ndprof.capture.core.device_arrays import is_device_array
from cython.cimports.ndprof.capture.core.native import Address, Flag, Obj, Pointer, Size, Type, i64
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.repeats import note_upload_of
from cython.cimports.ndprof.capture.core.rows import WAITING, Row
from cython.cimports.ndprof.capture.core.signature import is_array
from cython.cimports.ndprof.capture.core.state import Thread, current_thread
from cython.cimports.ndprof.capture.core.table import Table, clear, put, slot_for
from cython.cimports.ndprof.capture.opencl import entries as read
from cython.cimports.ndprof.capture.opencl.accounts import (
    COMMAND_TYPE,
    COPY_HOST_PTR,
    KERNEL_COMMAND,
    MAP_DISCARDS,
    MAP_READ,
    MAP_WRITES,
    MIGRATE_TO_HOST,
    USE_HOST_PTR,
)
from cython.cimports.ndprof.capture.opencl.entries import Invocation
from cython.cimports.ndprof.capture.opencl.mappings import note_mapping
from cython.cimports.ndprof.capture.opencl.queues import Flight, Track, Work, note_wait, work_of

from ndprof.capture.opencl import extension, sizes, subjects
from ndprof.model.device import ANY_DEVICE, Command

# Looking a member up on an enum class runs Python code.
LAUNCH, UPLOAD, DOWNLOAD = Command.LAUNCH, Command.UPLOAD, Command.DOWNLOAD
MAP, COPY = Command.MAP, Command.COPY
ALLOCATE, BUILD, FETCH, WAIT = Command.ALLOCATE, Command.BUILD, Command.FETCH, Command.WAIT
NO_KERNEL = ("", "")

cl = extension()
Event = cython.declare(object, cl.Event)
CommandQueue = cython.declare(object, cl.CommandQueue)

#: By the address of a live object: a queue's track, a kernel's name and digest, and the sums of
#: the row that allocated a buffer.
known = cython.declare(Table)
clear(cython.address(known))


def known_of(subject: object) -> Any:
    found: Pointer = slot_for(known, cython.cast(Address, cython.cast(Obj, subject))).value
    return cython.cast(object, found) if found else None


def remember(subject: object, fact: object) -> None:
    put(
        cython.address(known),
        cython.cast(Address, cython.cast(Obj, subject)),
        cython.cast(Obj, fact),
    )
    c.Py_INCREF(cython.cast(Obj, fact))


def is_queue(value: object) -> Flag:
    kind = cython.cast(Type, cython.cast(Obj, CommandQueue))
    return c.PyType_IsSubtype(c.Py_TYPE(cython.cast(Obj, value)), kind)


def track_of(queue: Any) -> Track:
    track: Track | None = known_of(queue)
    if track is None:
        track = subjects.track_for(queue)
        remember(queue, track)
    return track


def forget(dead: Obj) -> None:
    slot = slot_for(known, cython.cast(Address, dead))
    fact = cython.cast(Obj, slot.value)
    if fact:
        slot.value = cython.NULL
        if type(cython.cast(object, fact)) is Work:
            cython.cast(Work, fact).freed += 1
        c.Py_XDECREF(fact)


def choose_operation(call: Invocation, thread: Thread) -> Operation:
    """It raises for arguments that pyopencl will refuse too."""
    command, kernel = call.entry.command, NO_KERNEL
    flags: i64 = 0 if command is None else call.given(read.FLAGS) or 0
    device: str = device_of(call, thread)
    if call.entry.launches:
        launched = call.given(read.KERNEL)
        kernel = known_of(launched)
        if type(kernel) is not tuple:
            if not isinstance(launched, cl.Kernel):
                raise TypeError("not a kernel")
            kernel = subjects.kernel_of(launched)
            remember(launched, kernel)
    elif command is ALLOCATE:
        if call.entry.takes(read.HOSTBUF) and flags & COPY_HOST_PTR:
            command = UPLOAD
    elif command is MAP:
        if flags & MAP_WRITES and not flags & MAP_READ:
            command = UPLOAD
    elif call.entry.takes(read.MIGRATED):
        command = DOWNLOAD if flags & MIGRATE_TO_HOST else UPLOAD
    elif command is COPY and call.entry.takes(read.BLOCKING):
        command = sizes.shared_copy_direction(call.given(read.SOURCE), call.given(read.DESTINATION))
    elif command is FETCH:
        kernel = str(call.given(read.NAME)), subjects.program_digest(call.given(read.PROGRAM))
    elif command is BUILD:
        device = subjects.program_device(call.given(read.PROGRAM))
        kernel = "", subjects.build_digest(call.given(read.PROGRAM), call.given(read.OPTIONS))
    call.command = command
    return call.entry.operation(device, kernel, command)


def device_of(call: Invocation, thread: Thread) -> str:
    """Go by the queue that was passed, or an operand's; else by the op that the call is inside."""
    queue = call.given(read.QUEUE)
    if call.entry.command is None:
        for position in range(call.entry.constructs, call.positional):
            if queue is not None:
                break
            value = cython.cast(object, call.values[position])
            if (type(value) is list or type(value) is tuple) and value:
                value = value[0]
            if is_device_array(cython.cast(Obj, value)):
                queue = getattr(value, "queue", None)
            elif is_queue(value):
                queue = value
    if is_queue(queue):
        call.track = track_of(queue)
        return call.track.device  # type: ignore[no-any-return]
    if thread.active.row and cython.cast(Row, thread.active.row).on_device:
        return cython.cast(Row, thread.active.row).site.operation.op.device  # type: ignore[no-any-return]
    return ANY_DEVICE


def look_before(call: Invocation) -> Size:
    """Return a pool's stock of buffers, or whether a queue that keeps no times is busy."""
    if call.entry.command is ALLOCATE:
        pool = call.given(read.POOL)
        return pool.held_blocks if pool is not None else 0
    track: Track | None = call.track
    if track is None or track.profiled or not call.entry.takes(read.BLOCKING):
        return 0
    track.poll()
    return len(track.flights) > 0


def account(
    call: Invocation, row: Row, result: Any, found: Size, before_ns: i64, after_ns: i64
) -> None:
    """Take in a command that the driver has accepted. `found` is from `look_before`."""
    command = call.command
    if command is LAUNCH and call.given(read.ALLOW_EMPTY):  # noqa: SIM102
        if subjects.ask(result, COMMAND_TYPE, KERNEL_COMMAND) != KERNEL_COMMAND:
            return
    work: Work = work_of(row)
    work.commands += 1
    if call.track is not None:
        work.note_queue(call.track)
    waited_ns: i64 = 0
    if command is WAIT:
        waited_ns = after_ns - before_ns
        note_wait(work, waited_ns)
    elif command is BUILD:
        subjects.note_built(result, call.operation.op.program)
    elif call.entry.command is ALLOCATE:
        account_allocation(call, work, call.given(read.SELF, result), found)
    elif command is FETCH:  # a driver may not name the program later, once that is released
        remember(call.given(read.SELF), (call.operation.op.kernel, call.operation.op.program))
    else:
        event = result[1] if type(result) is tuple else result
        waited_ns = account_queued(call, row, event, found, before_ns, after_ns)
        if call.entry.command is MAP:
            note_mapping(result, call.given(read.SHARED), row, call.track)
            work.discards |= bool(call.given(read.FLAGS) & MAP_DISCARDS)
        hostbuf = call.given(read.HOSTBUF)
        host = cython.cast(Obj, hostbuf)
        if is_array(host) and not call.entry.takes(read.REGION):
            work.nbytes += nbytes_of(host)
        elif command is not LAUNCH:
            arguments, keywords = call.unpacked()
            work.nbytes += sizes.moved(arguments, keywords, call.entry.positions, result)
    if command is UPLOAD:
        note_upload(call, row)

    if waited_ns and (row.internal or command is not WAIT):
        # The op is not to blame for the commands before it.
        current_thread().excluded_ns += waited_ns
        if row.epoch.event_limit:
            thread_id = c.PyThread_get_thread_ident()
            row.epoch.log_at(row.id, before_ns, waited_ns, WAITING, thread_id)


def account_allocation(call: Invocation, work: Work, made: Any, stock: Size) -> None:
    """Nothing is `made` for a size of 0. `stock` is what the pool, if any, held before."""
    uploads: Flag = call.command is UPLOAD
    nbytes: i64 = made.size if uploads else call.given(read.SIZE) or sizes.held(made)
    work.nbytes += nbytes
    work.completed += uploads
    if call.entry.takes(read.HOSTBUF):
        work.lent += bool(call.given(read.FLAGS) & USE_HOST_PTR)
    else:
        work.lent += sizes.is_shared(made)
    pool = call.given(read.POOL)
    if stock and pool.held_blocks == stock - 1:
        work.reused += 1
    elif made is not None:
        work.allocations += 1
        if pool is None:
            remember(made, work)


def account_queued(
    call: Invocation, row: Row, event: Any, was_busy: Flag, before_ns: i64, after_ns: i64
) -> i64:
    """Follow a command that went into a queue. Return how long the host waited for others."""
    track: Track = call.track
    work: Work = work_of(row)
    if call.entry.takes(read.BLOCKING) and call.given(read.BLOCKING, True):
        busy: Flag = len(track.flights) > 0
        track.poll()
        flight: Flight = track.depart(event, row, before_ns, after_ns)
        flight.blocking = True
        held_ns: i64 = track.land(flight)
        # Without the device's times there is no telling the wait from the copy.
        waited_ns: i64 = after_ns - before_ns if was_busy else min(held_ns, after_ns - before_ns)
        note_wait(work, waited_ns)
        if busy and not track.flights:
            track.emptied_by, track.waited_ns = work, waited_ns
        return waited_ns

    if type(event) is not Event:
        # Its death waits for a transfer, and the program may count on that.
        event = Event.from_int_ptr(event.int_ptr)
    flight = track.depart(event, row, before_ns, after_ns)
    work.lent += call.entry.takes(read.BLOCKING) and call.command is not COPY
    if work.commands == 1 and call.entry.command is LAUNCH:
        flight.ahead = track.commands_ahead()
    track.follow(flight)
    return 0


def note_upload(call: Invocation, row: Row) -> None:
    """Link an upload to an earlier one of the same array, if that looks unchanged."""
    source = call.given(read.HOSTBUF)
    address: Obj = cython.cast(Obj, source)
    if is_array(address) and not call.entry.takes(read.REGION):
        note_upload_of(address, row)
