"""The hot path: counts an untimed call of a settled row, and sends any other to `intercept`.

It guesses the row, and only checks the arguments against that row's pattern. What it then records
is what `intercept.record` would.
"""

# mypy: disable-error-code="untyped-decorator"
# Cython's decorators have no types, and only they can make a function of this file inline.

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core import lineage
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.histories import note_change
from cython.cimports.ndprof.capture.core.intercept import (
    Pending,
    forward,
    intercept,
    no_op,
    output_of,
)
from cython.cimports.ndprof.capture.core.lineage import Inputs, note_input
from cython.cimports.ndprof.capture.core.lookup import known_site
from cython.cimports.ndprof.capture.core.native import (
    ArrayFields,
    Flag,
    Frame,
    Obj,
    Objs,
    Size,
    i64,
    mix,
    u64,
)
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.outcome import note_sequence, note_surprise
from cython.cimports.ndprof.capture.core.patterns import (
    ARRAY,
    NO_MORE,
    SEQUENCE,
    SLICE,
    Checks,
    Extent,
    Found,
    Pattern,
    add_operand,
    hash_keywords,
)
from cython.cimports.ndprof.capture.core.repeats import fingerprint_of, note_computation
from cython.cimports.ndprof.capture.core.reruns import note_entry
from cython.cimports.ndprof.capture.core.rows import COMPUTE, ELEMENT, Row, Site
from cython.cimports.ndprof.capture.core.sections import current_scope_key
from cython.cimports.ndprof.capture.core.signature import (
    BY_SHAPE,
    Arguments,
    Selection,
    hash_value,
    owner_of,
    select,
)
from cython.cimports.ndprof.capture.core.stacks import hash_stack, past_numpy
from cython.cimports.ndprof.capture.core.state import Thread, session
from cython.cimports.ndprof.capture.lines.calls import notice_call


def take_call(operation: Operation, call: Pending) -> Obj:
    """Run a hooked call, and return what it returns."""
    python = c.python_thread()
    thread: Thread = session.thread
    if python.id != session.thread_id or not session.takes_shortcuts or thread.muted:
        return intercept(operation, call)
    frame: Frame = c.frame_of(python)
    if thread.active.row or thread.gap_row:
        caller: Frame = thread.active.caller
        if thread.active.skips_parts and past_numpy(frame, caller) == caller:
            return call.original(call.a, call.b, call.c, call.d)
        return intercept(operation, call)

    thread.in_hook = True
    key: u64 = hash_stack(session.salt + operation.key, frame)
    site: Obj = known_site(mix(key, current_scope_key()) if session.open_sections else key)
    if not (site and cython.cast(Site, site).latest_row):
        return intercept(operation, call)
    row: Obj = cython.cast(Site, site).latest_row
    found = cython.declare(Found)
    is_element: Flag = element_fits(cython.cast(Row, row), cython.address(call.arguments))
    if not is_element:
        row = fitting_row(
            cython.cast(Site, site), cython.address(call.arguments), cython.address(found)
        )
    if not (row and cython.cast(Row, row).watch.countdown):
        return intercept(operation, call)

    c.Py_INCREF(row)  # so that it outlives a reset during the call
    cython.cast(Row, row).watch.countdown -= 1
    session.latest_site = site
    if cython.cast(Site, site).in_library:
        notice_call(frame, False)
    if cython.cast(Site, site).patience:
        note_entry(cython.cast(Row, row), frame)
    session.serial += 1
    thread.active.row = thread.active.counted_row = row
    thread.active.caller = frame
    result: Obj
    if is_element:
        result = record_element(cython.cast(Row, row), call, thread)
    else:
        result = record(cython.cast(Row, row), call, cython.address(found), thread)
    c.Py_DECREF(row)
    thread.in_hook = False
    return result


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def element_fits(row: Row, arguments: Arguments) -> Flag:
    """Do quickly for `a[i, j]` and `a[i, j] = x`, which take 30 ns, what `fits` would do."""
    pattern = cython.cast(Pattern, row.pattern)
    if not (pattern and pattern.is_element):
        return False
    array, index = arguments.values[0], arguments.values[1]
    if c.Py_TYPE(array) != pattern.checks[0].type or c.Py_TYPE(index) != pattern.checks[1].type:
        return False
    if pattern.checks[1].kind == SEQUENCE:
        if c.Py_SIZE(index) != pattern.checks[1].count:
            return False
        for axis in range(c.Py_SIZE(index)):
            if c.Py_TYPE(c.tuple_items(index)[axis]) != pattern.checks[2 + axis].type:
                return False
    last: Obj = arguments.values[arguments.count - 1]
    if arguments.count == 3 and c.Py_TYPE(last) != pattern.checks[pattern.check_count - 1].type:
        return False
    return array_fits(pattern.checks, cython.cast(ArrayFields, array))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def record_element(row: Row, call: Pending, thread: Thread) -> Obj:
    array: Obj = call.arguments.values[0]
    inputs = cython.declare(Inputs)
    note_input(row, array, 0, cython.address(inputs))
    result: Obj = forward(call, thread)
    thread.active = no_op()
    if output_of(call, result):
        row.watch.calls += 1
        if row.destination == 0:
            note_change(owner_of(array))
    return result


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def fitting_row(site: Site, arguments: Arguments, found: cython.pointer[Found]) -> Obj:
    """Try the site's latest row, and then the one that came after that one last time."""
    row: Obj = site.latest_row
    for _ in range(2):
        if not (row and cython.cast(Row, row).pattern):
            break
        if fits(cython.cast(Pattern, cython.cast(Row, row).pattern), arguments, found):
            site.latest_row = row
            return row
        row = cython.cast(Row, row).successor
    return cython.NULL


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def fits(pattern: Pattern, arguments: Arguments, found: cython.pointer[Found]) -> Flag:
    if arguments.count != pattern.count or arguments.positional != pattern.positional:
        return False
    found.count = found.relations = 0
    values: Objs = arguments.values
    # The items of a sequence come between two arguments.
    items: Objs = cython.NULL
    items_left: Size = 0
    check: Checks = pattern.checks
    end: Checks = check + pattern.check_count
    while check != end:
        value: Obj
        if items_left:
            value, items, items_left = items[0], items + 1, items_left - 1
        else:
            value, values = values[0], values + 1
        if c.Py_TYPE(value) != check.type:
            return False
        if check.kind == NO_MORE:
            pass
        elif check.kind == ARRAY:
            if not (
                array_fits(check, cython.cast(ArrayFields, value)) and add_operand(found, value)
            ):
                return False
        elif check.kind == SEQUENCE:
            items, items_left = c.PySequence_Fast_ITEMS(value), check.count
            if c.Py_SIZE(value) != items_left:
                return False
        elif check.kind == SLICE:
            if not slice_fits(check, arguments.values[0], value):
                return False
        elif hash_value(1, value, BY_SHAPE) != check.word:
            return False
        check += 1
    return found.relations == pattern.relations and hash_keywords(arguments) == pattern.keywords


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def array_fits(check: Checks, array: ArrayFields) -> Flag:
    if array.nd != check.count or array.flags & c.NPY_ARRAY_ALIGNED != check.flags:
        return False
    for axis in range(check.count):
        if not is_within(check.extents + axis, array.dimensions[axis], array.strides[axis]):
            return False
    return c.word_at(cython.address(array.descr.kind)) == check.word


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def slice_fits(check: Checks, array: Obj, item: Obj) -> Flag:
    chosen: Selection = select(array, check.count, item)
    is_whole: Flag = chosen.length == chosen.extent
    return is_within(check.extents, chosen.length, chosen.step) and is_whole == check.flags


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_within(extent: cython.pointer[Extent], length: Size, stride: Size) -> Flag:
    return cython.cast(u64, length - extent.shortest) <= extent.leeway and stride == extent.stride


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def record(row: Row, call: Pending, found: cython.pointer[Found], thread: Thread) -> Obj:
    inputs = Inputs(destination_written=0, second_written=0)
    for position in range(found.count):
        note_input(row, found.arrays[position], position, cython.address(inputs))
    fingerprint: u64 = fingerprint_of(row, cython.address(call.arguments)) if row.patience else 0
    allocated_before: i64 = thread.allocated
    births_before: u64 = lineage.births
    skips_parts: Flag = cython.cast(Pattern, row.pattern).skips_parts
    thread.active.skips_parts = skips_parts
    result: Obj = forward(call, thread)
    thread.active = no_op()

    allocated: i64 = thread.allocated - allocated_before
    thread.allocated = allocated_before
    output: Obj = output_of(call, result)
    if row.epoch.retired or (not output and row.site.operation.quiet_failure):
        return result
    row.watch.calls += 1
    if allocated:
        row.allocated += allocated
        if row.surprised_at:
            note_surprise(row, allocated)
    if skips_parts:
        count_parts(row)
    if not output:
        return result

    destination: Obj = found.arrays[row.destination] if row.destination >= 0 else cython.NULL
    if row.effect != ELEMENT and output != destination:
        lineage.note_result(output, row, False, births_before)
    if destination:
        lineage.note_write(destination, row, row.effect == COMPUTE, False)
    if row.effect == COMPUTE:
        if row.patience:
            note_computation(row, fingerprint, output, destination, births_before)
        note_sequence(row, thread, inputs)
    return result


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def count_parts(row: Row) -> cython.void:
    """Count the calls that NumPy made inside, which were let through unseen."""
    part: Obj = row.next_part
    while part:
        if cython.cast(Row, part).allocated:
            usual: i64 = cython.cast(Row, part).allocated // cython.cast(Row, part).watch.calls
            cython.cast(Row, part).allocated += usual
        cython.cast(Row, part).watch.calls += 1
        part = cython.cast(Row, part).next_part
