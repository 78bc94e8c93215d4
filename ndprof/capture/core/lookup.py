"""Finds or makes the site and the row of a call that the hot path's caches did not know.

Memory is bounded here, and no bound changes a count. A site with too many shapes buckets them;
an epoch with too many rows counts new ones without their stack; and a stackless site with too
many buckets counts new ones without their arguments.
"""

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core import stacks
from cython.cimports.ndprof.capture.core.describe import (
    describe_arguments,
    elements_of,
    name_arguments,
)
from cython.cimports.ndprof.capture.core.lookup import (
    EXACT_ROWS_PER_SITE,
    GLANCES_PER_ROW,
    MAX_NODES,
    MAX_ROWS,
    MAX_ROWS_PER_SITE,
    ON_SMALL_ARRAYS,
    SMALL_ARRAY,
)
from cython.cimports.ndprof.capture.core.native import Flag, Frame, Obj, Pointer, Size, mix, u64
from cython.cimports.ndprof.capture.core.operations import Operation, for_composite
from cython.cimports.ndprof.capture.core.outcome import FEW_BYTES
from cython.cimports.ndprof.capture.core.repeats import PATIENCE
from cython.cimports.ndprof.capture.core.reruns import watch_if_first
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
    new_row,
)
from cython.cimports.ndprof.capture.core.sections import current_scope_key, current_visit, scope_of
from cython.cimports.ndprof.capture.core.signature import (
    BY_BUCKET,
    BY_SHAPE,
    BY_TYPE,
    Arguments,
    OperandList,
    Operands,
    is_array,
    operand_at,
    sign,
)
from cython.cimports.ndprof.capture.core.stacks import (
    MAX_DEPTH,
    Node,
    Origin,
    code_of,
    frame_argument,
    functions_between,
    is_too_deep,
    node_of,
    node_within,
    origin_of,
)
from cython.cimports.ndprof.capture.core.state import Thread, session
from cython.cimports.ndprof.capture.core.table import put, slot_for, wipe
from cython.cimports.ndprof.capture.lines.authors import (
    IMPORTER,
    USER,
    author_of,
)

NO_SCOPE = scope_of(None)


def site_for(key: u64, operation: Operation, frame: Frame, thread: Thread, nested: Flag) -> Obj:
    """Return the site of a key, and expect it after the latest site from now on."""
    found = cython.cast(Obj, slot_for(cython.cast(Epoch, session.epoch).site_cache, key).value)
    found = found or cache_site(key, operation, frame, thread, nested)
    if found and session.latest_site:
        cython.cast(Site, session.latest_site).next_key = key
        cython.cast(Site, session.latest_site).next_site = found
    return found


def cache_site(key: u64, operation: Operation, frame: Frame, thread: Thread, nested: Flag) -> Obj:
    """Return the site that `key` stands for from now on."""
    epoch: Epoch = session.epoch
    # A collection would run the program's finalisers, and their ops, halfway through this.
    collecting: Flag = c.PyGC_Disable()
    try:
        is_short: Flag = epoch.is_brief and key & ON_SMALL_ARRAYS
        site: Site = site_at(epoch, operation, frame, thread, nested, is_short)
    finally:
        if collecting:
            c.PyGC_Enable()
    if epoch.site_cache.used > 4 * len(epoch.sites) + 4096:
        wipe(cython.address(epoch.site_cache))  # most keys are of dead code, or of a recursion
    put(cython.address(epoch.site_cache), key, cython.cast(Obj, site))
    return cython.cast(Obj, site)


def site_at(
    epoch: Epoch, operation: Operation, frame: Frame, thread: Thread, nested: Flag, is_short: Flag
) -> Site:
    """Return the site of a call made from `frame`; `nested` if within the thread's active op."""
    origin: Origin = origin_of(frame, thread.active.caller, nested)
    author: Size = PROGRAM
    composite: Operation | None = None
    depth: Size = 0
    if operation.on_device:
        author = device_author(operation, thread, nested)
        if author == INTERNAL:
            frame = thread.active.caller
            origin = origin_of(frame, cython.NULL, False)
        for _ in range(origin.pyopencl_frames):
            frame = frame.previous
    node: Node | None
    created = cython.address(epoch.node_count)
    enclosing: Site | None = cython.cast(Row, thread.active.row).site if nested else None
    if operation.on_device or (enclosing is not None and enclosing.operation.on_device):
        node = node_of(frame, created)
    elif enclosing is not None and enclosing.node is not None:
        node = node_within(enclosing.node, frame, thread.active.caller, created)
    else:
        node = short_node_of(frame, created) if is_short else node_of(frame, created)
    if operation.on_device:
        pass
    elif origin.ignored or (node is not None and node.hides_ops):
        author = IGNORED
    elif origin.only_numpy:
        author = IGNORED if is_full(epoch) else INTERNAL
    elif origin.pyopencl_frames:
        author = IGNORED
    elif origin.numpy_frames:
        outermost: Frame = frame
        for _ in range(origin.numpy_frames - 1):
            outermost = outermost.previous
        composite, depth = composite_at(outermost), functions_between(frame, outermost)
        author = IGNORED if composite is None else COMPOSITE
    if author == PROGRAM and is_full(epoch):
        return stackless_site(epoch, operation)

    key: u64 = mix(operation.key, author)
    parent_row: u64 = cython.cast(Row, thread.active.row).id if nested else 0
    if composite is not None:
        key = mix(mix(key, composite.key), depth)
    elif author != IGNORED:
        key = mix(mix(key, node.id if node is not None else 0), parent_row)
        key = mix(key, current_scope_key() if session.open_sections else 1)
    known: Pointer = slot_for(epoch.sites_by_key, key | 1).value
    if known:
        return cython.cast(Site, known)

    if is_too_deep(frame):
        epoch.caps_reached.add("depth")
    site: Site = new_site(epoch, key | 1, operation, author)
    if author == COMPOSITE:
        site.composite, site.composite_depth = composite, depth
    elif author != IGNORED:
        site.node, site.parent_row = node, parent_row
        site.scope = scope_of(current_visit()) if session.open_sections else NO_SCOPE
    if author == PROGRAM:
        site.in_library = True  # until its first call has looked
        watch_if_first(site, frame, epoch)
    return site


def short_node_of(frame: Frame, created: cython.pointer[Size]) -> Node | None:
    """Return the node for `frame` and the user's innermost one, unless another frame matters."""
    users: Frame = cython.NULL
    walker: Frame = frame
    for _ in range(MAX_DEPTH):
        if not walker or c.frame_code(walker) == stacks.test_runner:
            break
        if c.frame_is_real(walker):
            author: Size = author_of(c.frame_code(walker))
            if author == IMPORTER or code_of(walker).hides_ops:
                return node_of(frame, created)
            if author == USER and not users:
                users = walker
        walker = walker.previous
    if not frame:
        return None
    outer = node_within(None, users, users.previous, created) if users and users != frame else None
    return node_within(outer, frame, frame.previous, created)


def device_author(operation: Operation, thread: Thread, nested: Flag) -> Size:
    """Inside an op of pyopencl only the commands get rows. No cap stops those: they hold totals."""
    if not (nested and cython.cast(Row, thread.active.row).on_device):
        return PROGRAM
    return IGNORED if operation.op.command is None else INTERNAL


def new_site(epoch: Epoch, key: u64, operation: Operation, author: Size) -> Site:
    site: Site = Site.__new__(Site)
    site.id, site.operation, site.author = key, operation, author
    site.glances = 0 if operation.on_device else GLANCES_PER_ROW
    epoch.sites.append(site)
    put(cython.address(epoch.sites_by_key), key, cython.cast(Pointer, site))
    return site


def stackless_site(epoch: Epoch, operation: Operation) -> Site:
    known: Pointer = slot_for(epoch.sites_by_key, operation.key | 1).value
    if known:
        return cython.cast(Site, known)
    site: Site = new_site(epoch, operation.key | 1, operation, PROGRAM)
    site.grain, site.scope = BY_BUCKET, NO_SCOPE
    return site


def is_full(epoch: Epoch) -> Flag:
    if len(epoch.rows) < MAX_ROWS and epoch.node_count < MAX_NODES:
        return False
    epoch.caps_reached.add("rows")
    return True


def row_for(site: Site, arguments: Arguments, operands: Operands) -> Obj:
    """Return the row for signed operands, or NULL if the call is to go unrecorded."""
    row: Obj = known_row(site, operands.hash) or row_for_new_form(site, arguments, operands)
    make_latest(site, row)
    return row


def known_row(site: Site, signature: u64) -> Obj:
    key: u64 = mix(site.id, signature) | 1
    return cython.cast(Obj, slot_for(cython.cast(Epoch, session.epoch).rows_by_key, key).value)


def make_latest(site: Site, row: Obj) -> None:
    if row and not cython.cast(Row, row).called_before:
        epoch: Epoch = session.epoch
        cython.cast(Row, row).called_before, epoch.latest_called = epoch.latest_called, row
    # A full site's calls may go to another's row, which could not take itself off this one.
    site.latest_row = row if row and cython.cast(Row, row).site is site else cython.NULL


def row_for_new_form(site: Site, arguments: Arguments, operands: Operands) -> Obj:
    collecting: Flag = c.PyGC_Disable()
    try:
        return add_row(session.epoch, site, arguments, operands)
    finally:
        if collecting:
            c.PyGC_Enable()


def add_row(epoch: Epoch, site: Site, arguments: Arguments, operands: Operands) -> Obj:
    if site.row_count == EXACT_ROWS_PER_SITE and site.grain == BY_SHAPE:
        site.grain = operands.grain = BY_BUCKET
        sign(site.operation, arguments, operands)
        return row_for(site, arguments, operands)

    key: u64 = mix(site.id, operands.hash) | 1
    detail: Size = EXACT if site.grain == BY_SHAPE else BUCKETED
    stackless: Flag = site.id == site.operation.key | 1
    crowded: Flag = site.row_count >= MAX_ROWS_PER_SITE
    if (crowded and not has_new_types(epoch, site, arguments)) or (
        not stackless and is_full(epoch)
    ):
        epoch.caps_reached.add("rows")
        if site.author == INTERNAL and not site.operation.on_device:
            return cython.NULL
        if not (stackless or site.author == INTERNAL):
            operands.grain = BY_BUCKET
            sign(site.operation, arguments, operands)
            return row_for(stackless_site(epoch, site.operation), arguments, operands)
        key, detail = site.id, DROPPED
        if slot_for(epoch.rows_by_key, key).value:
            return cython.cast(Obj, slot_for(epoch.rows_by_key, key).value)

    row: Row = new_row(epoch, site)
    row.internal, row.detail, row.usual_bytes = site.author == INTERNAL, detail, FEW_BYTES
    row.signature = operands.hash
    row.has_side_effects = site.operation.returns_outputs
    row.names, row.destination, row.second = (), -1, -1
    if detail != DROPPED:
        describe_row(row, arguments)
    site.row_count += 1
    if site.glances:
        site.glances += GLANCES_PER_ROW
    epoch.rows.append(row)
    put(cython.address(epoch.rows_by_key), key, cython.cast(Pointer, row))
    return cython.cast(Obj, row)


def has_new_types(epoch: Epoch, site: Site, arguments: Arguments) -> Flag:
    """Whether a site that is full must take one more row, since the rules rely on its types."""
    operands = cython.declare(OperandList)
    operands.grain = BY_TYPE
    sign(site.operation, arguments, cython.address(operands))
    key: u64 = mix(site.id, operands.hash) | 1
    if site.row_count >= 2 * MAX_ROWS_PER_SITE or slot_for(epoch.firsts, key).value:
        return False
    put(cython.address(epoch.firsts), key, cython.cast(Pointer, site))
    return True


def describe_row(row: Row, arguments: Arguments) -> None:
    operation: Operation = row.site.operation
    row.arguments = describe_arguments(operation, arguments)
    row.names = name_arguments(operation, arguments)
    row.keywords = arguments.count - arguments.positional
    written: Size = operation.destination if operation.destination < arguments.positional else -1
    for position in range(arguments.positional, arguments.count):
        if row.names[position] == "out":
            written = position
    if written >= 0:
        row.destination = operand_at(operation, arguments, written)
    second: Size = operation.second_operand
    if second < arguments.positional and second != operation.destination:
        row.second = operand_at(operation, arguments, second)
    # What NumPy's own code computes matters only where it is the result, as in `np.eye`.
    if row.internal:
        enclosing: Row = cython.cast(Row, session.thread.active.counted_row)
        enclosing.part_rows += 1
        if enclosing.epoch is row.epoch:
            row.next_part, enclosing.next_part = enclosing.next_part, cython.cast(Obj, row)
        if not enclosing.site.operation.composite:
            return
    row.patience = PATIENCE if operation.is_pure else 0


def is_small(arguments: Arguments) -> Flag:
    for position in range(arguments.count):
        value: Obj = arguments.values[position]
        if is_array(value) and elements_of(value) >= SMALL_ARRAY:
            return False
    return True


def composite_at(frame: Frame) -> Operation:
    """Return the operation of the NumPy function running in `frame`, if it is an op."""
    code = cython.cast(object, c.frame_code(frame))
    if not code.co_flags & c.CO_OPTIMIZED:
        return None
    function = cython.cast(object, c.frame_function(frame))
    first: Obj = frame_argument(frame, 0) if code.co_argcount else c.Py_None
    return for_composite(function, cython.cast(object, first))
