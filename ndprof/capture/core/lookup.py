"""Finds or makes the site and the row of a call that the hot path's caches did not know.

Memory is bounded here, and no bound changes a count. A site with too many shapes buckets them;
an epoch with too many rows counts new ones without their stack; and a stackless site with too
many buckets counts new ones without their arguments.
"""

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.describe import describe_arguments, name_arguments
from cython.cimports.ndprof.capture.core.lookup import (
    EXACT_ROWS_PER_SITE,
    MAX_NODES,
    MAX_ROWS,
    MAX_ROWS_PER_SITE,
)
from cython.cimports.ndprof.capture.core.native import Flag, Frame, Obj, Pointer, Size, mix, u64
from cython.cimports.ndprof.capture.core.operations import Operation, for_composite
from cython.cimports.ndprof.capture.core.rows import (
    BUCKETED,
    COMPOSITE,
    DROPPED,
    EXACT,
    IGNORED,
    INTERNAL,
    PROGRAM,
    Epoch,
    Row,
    Site,
)
from cython.cimports.ndprof.capture.core.sections import current_scope_key, current_visit, scope_of
from cython.cimports.ndprof.capture.core.signature import (
    Arguments,
    Operands,
    destination_of,
    operand_at,
    sign,
)
from cython.cimports.ndprof.capture.core.stacks import Origin, node_of, origin_of
from cython.cimports.ndprof.capture.core.state import Thread, session
from cython.cimports.ndprof.capture.core.table import clear, put, slot_for
from cython.cimports.ndprof.capture.lines.authors import is_in_library_call


def cache_site(key: u64, operation: Operation, frame: Frame, thread: Thread, nested: Flag) -> Obj:
    """Return the site that `key` stands for from now on."""
    epoch: Epoch = session.epoch
    # A collection would run the program's finalisers, and their ops, halfway through this.
    collecting: Flag = c.PyGC_Disable()
    try:
        site: Site = site_at(epoch, operation, frame, thread, nested)
    finally:
        if collecting:
            c.PyGC_Enable()
    if epoch.site_cache.used > 4 * len(epoch.sites) + 4096:
        clear(cython.address(epoch.site_cache))  # most keys are of code that has died
    put(cython.address(epoch.site_cache), key, cython.cast(Obj, site))
    return cython.cast(Obj, site)


def site_at(epoch: Epoch, operation: Operation, frame: Frame, thread: Thread, nested: Flag) -> Site:
    """Return the site of a call made from `frame`; `nested` if within the thread's active op."""
    origin: Origin = origin_of(frame, thread.active.caller, nested)
    site: Site = Site.__new__(Site)
    site.operation, site.author = operation, PROGRAM
    if origin.too_deep:
        epoch.caps_reached.add("depth")

    if operation.on_device:
        site.author = device_author(operation, thread, nested)
        if site.author == INTERNAL:
            frame = thread.active.caller
            origin = origin_of(frame, cython.NULL, False)
        elif site.author == PROGRAM and is_full(epoch):
            return stackless_site(epoch, operation)
        for _ in range(origin.pyopencl_frames):
            frame = frame.previous
    elif origin.ignored or (origin.only_numpy and is_full(epoch)):
        site.author = IGNORED
    elif origin.only_numpy:
        site.author = INTERNAL
    elif origin.pyopencl_frames:
        site.author = IGNORED
    elif origin.numpy_frames:
        for _ in range(origin.numpy_frames - 1):
            frame = frame.previous
        site.author, site.composite_depth = COMPOSITE, origin.numpy_frames
        site.composite = composite_at(frame)
        if site.composite is None:
            site.author = IGNORED
    elif is_full(epoch):
        return stackless_site(epoch, operation)

    key: u64 = mix(operation.key, site.author)
    if site.author == COMPOSITE:
        key = mix(mix(key, site.composite.key), site.composite_depth)
    elif site.author != IGNORED:
        site.node = node_of(frame, cython.address(epoch.node_count))
        site.in_library = site.author == PROGRAM and is_in_library_call(frame)
        site.parent_row = cython.cast(Row, thread.active.row).id if nested else 0
        site.scope = scope_of(current_visit())
        key = mix(mix(key, site.node.id if site.node is not None else 0), site.parent_row)
        key = mix(key, current_scope_key())
    site.id = key | 1
    return intern_site(epoch, site)


def device_author(operation: Operation, thread: Thread, nested: Flag) -> Size:
    """Inside an op of pyopencl only the commands get rows. No cap stops those: they hold totals."""
    if not (nested and cython.cast(Row, thread.active.row).on_device):
        return PROGRAM
    return IGNORED if operation.op.command is None else INTERNAL


def intern_site(epoch: Epoch, site: Site) -> Site:
    known: Pointer = slot_for(epoch.sites_by_key, site.id).value
    if known:
        return cython.cast(Site, known)
    epoch.sites.append(site)
    put(cython.address(epoch.sites_by_key), site.id, cython.cast(Pointer, site))
    return site


def stackless_site(epoch: Epoch, operation: Operation) -> Site:
    site: Site = Site.__new__(Site)
    site.operation, site.author, site.bucketed = operation, PROGRAM, True
    site.id, site.scope = operation.key | 1, scope_of(None)
    return intern_site(epoch, site)


def is_full(epoch: Epoch) -> Flag:
    if len(epoch.rows) < MAX_ROWS and epoch.node_count < MAX_NODES:
        return False
    epoch.caps_reached.add("rows")
    return True


def row_for(epoch: Epoch, site: Site, arguments: Arguments, operands: Operands) -> Obj:
    """Return the row for signed operands, or NULL if the call is to go unrecorded."""
    row = cython.cast(Obj, slot_for(epoch.rows_by_key, mix(site.id, operands.hash) | 1).value)
    if not row:
        collecting: Flag = c.PyGC_Disable()
        try:
            row = add_row(epoch, site, arguments, operands)
        finally:
            if collecting:
                c.PyGC_Enable()
    site.latest_signature, site.latest_row = operands.hash, row
    return row


def add_row(epoch: Epoch, site: Site, arguments: Arguments, operands: Operands) -> Obj:
    if site.row_count == EXACT_ROWS_PER_SITE and not site.bucketed:
        site.bucketed = operands.bucketed = True
        sign(site.operation, arguments, operands)
        return row_for(epoch, site, arguments, operands)

    key: u64 = mix(site.id, operands.hash) | 1
    detail: Size = BUCKETED if site.bucketed else EXACT
    stackless: Flag = site.id == site.operation.key | 1
    if site.row_count >= MAX_ROWS_PER_SITE or (not stackless and is_full(epoch)):
        epoch.caps_reached.add("rows")
        if site.author == INTERNAL and not site.operation.on_device:
            return cython.NULL
        if not (stackless or site.author == INTERNAL):
            operands.bucketed = True
            sign(site.operation, arguments, operands)
            return row_for(epoch, stackless_site(epoch, site.operation), arguments, operands)
        key, detail = site.id, DROPPED
        if slot_for(epoch.rows_by_key, key).value:
            return cython.cast(Obj, slot_for(epoch.rows_by_key, key).value)

    row: Row = Row(epoch, site)
    row.internal, row.detail = site.author == INTERNAL, detail
    row.names, row.destination, row.second = (), -1, -1
    if detail != DROPPED:
        row.arguments = describe_arguments(site.operation, arguments)
        names = name_arguments(site.operation, arguments)
        row.names = epoch.namings.setdefault(names, names)
        row.keywords = arguments.count - arguments.positional
        row.destination = destination_of(site.operation, arguments)
        second: Size = site.operation.second_operand
        if second < arguments.positional and second != site.operation.destination:
            row.second = operand_at(site.operation, arguments, second)
    site.row_count += 1
    epoch.rows.append(row)
    put(cython.address(epoch.rows_by_key), key, cython.cast(Pointer, row))
    return cython.cast(Obj, row)


def composite_at(frame: Frame) -> Operation:
    """Return the operation of the NumPy function running in `frame`, if it is an op."""
    code = cython.cast(object, c.frame_code(frame))
    if not code.co_flags & c.CO_OPTIMIZED:
        return None
    function = cython.cast(object, c.frame_function(frame))
    first: Obj = frame_argument(frame, 0) if code.co_argcount else c.Py_None
    return for_composite(function, cython.cast(object, first))


def frame_argument(frame: Frame, position: Size) -> Obj:
    """Return what a running function's parameter holds now, or None if it was deleted."""
    value: Obj = c.frame_local(frame, position)
    if value and c.PyCell_Check(value):
        value = c.PyCell_GET(value)
    return value if value else c.Py_None
