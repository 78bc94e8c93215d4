"""Finds the row of any call, runs the call, and counts it."""

# mypy: disable-error-code="untyped-decorator"
# Cython's decorators have no types, and only they can make a function of this file inline.

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core import lineage
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.clock import op_clock_ns
from cython.cimports.ndprof.capture.core.composite import CompositeCall, attached_to, read_arguments
from cython.cimports.ndprof.capture.core.histories import followed, history_of
from cython.cimports.ndprof.capture.core.intercept import (
    Pending,
    count_call,
    forward,
    forward_on_lap,
    is_unseen_part,
    look_at_callers,
    no_op,
    output_of,
)
from cython.cimports.ndprof.capture.core.lineage import (
    Inputs,
    count_small_result,
    note_inputs,
)
from cython.cimports.ndprof.capture.core.lookup import (
    composite_at,
    find_site,
    is_small,
    row_for,
    site_key,
)
from cython.cimports.ndprof.capture.core.native import Flag, Frame, Obj, Size, i64, u64
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.outcome import (
    Lap,
    close_gap,
    count_parts,
    end_lap,
    note_lap,
    note_sequence,
    note_surprise,
    notify,
    settle_effect,
    start_timing,
)
from cython.cimports.ndprof.capture.core.repeats import fingerprint_of, note_computation
from cython.cimports.ndprof.capture.core.rows import (
    COMPOSITE,
    COMPUTE,
    ELEMENT,
    IGNORED,
    PROGRAM,
    UNKNOWN,
    Row,
    Site,
)
from cython.cimports.ndprof.capture.core.signature import (
    MAX_ARGUMENTS,
    ArgumentList,
    Arguments,
    OperandList,
    Operands,
    sign,
)
from cython.cimports.ndprof.capture.core.stacks import (
    comes_from_pyopencl,
    outer_function,
    past_numpy,
)
from cython.cimports.ndprof.capture.core.state import (
    Active,
    Thread,
    running_thread,
    session,
)


def intercept(operation: Operation, call: Pending) -> Obj:
    """Run a call that may be inside another op, or observed, or not to be counted."""
    python = c.python_thread()
    thread: Thread = session.thread
    if c.unlikely(python.id != session.thread_id):
        thread = running_thread()
    frame: Frame = c.frame_of(python)
    if is_unseen_part(thread, frame) or thread.muted or session.epoch is None:
        return call.original(call.a, call.b, call.c, call.d)
    thread.in_hook = True
    if thread.active.row and not operation.on_device and is_skipped_part(call, frame, thread):
        return let_through(call, thread)
    entered_ns: i64 = 0
    if thread.active.timed or thread.gap_row:
        entered_ns = op_clock_ns()
        close_gap(thread, entered_ns)
    nested: Flag = False
    arguments: Arguments = cython.address(call.arguments)
    key: u64 = site_key(operation, arguments, frame, thread, cython.address(nested))
    site: Obj = find_site(key, operation, frame, thread, nested)
    return intercept_at(site, key, operation, call, thread, nested, entered_ns)


def intercept_at(
    site: Obj,
    key: u64,
    operation: Operation,
    call: Pending,
    thread: Thread,
    nested: Flag,
    entered_ns: i64,
) -> Obj:
    """Go on with a call whose site has been looked up, and leave the hook."""
    if c.unlikely(not site or cython.cast(Site, site).author == IGNORED):
        for position in range(call.arguments.count):  # no op, but a reader all the same
            lineage.note_read(call.arguments.values[position])
        return let_through(call, thread)
    result: Obj
    if cython.cast(Site, site).author == COMPOSITE:
        result = intercept_in_composite(cython.cast(Site, site), operation, call, thread, nested)
        thread.in_hook = False
        return result
    frame: Frame = c.frame_of(c.python_thread())
    operands = cython.declare(OperandList)
    signed: Operands = cython.address(operands)
    row: Obj = find_row(site, operation, cython.address(call.arguments), signed)
    if c.unlikely(not row):
        return let_through(call, thread)
    look_at_callers(site, row, frame, key - nested)

    outer: Active = no_op()
    if nested:
        outer = thread.active
    c.Py_INCREF(row)  # so that it outlives a reset during the call
    result = record(cython.cast(Row, row), call, signed, thread, frame, outer, entered_ns)
    c.Py_DECREF(row)
    thread.in_hook = False
    return result


def let_through(call: Pending, thread: Thread) -> Obj:
    thread.in_hook = False
    return call.original(call.a, call.b, call.c, call.d)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def find_row(site: Obj, operation: Operation, arguments: Arguments, operands: Operands) -> Obj:
    operands.grain = cython.cast(Site, site).grain
    sign(operation, arguments, operands)
    found: Obj = cython.cast(Site, site).latest_row
    if c.unlikely(not found or cython.cast(Row, found).signature != operands.hash):
        found = row_for(cython.cast(Site, site), arguments, operands)
    return found


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def record(
    row: Row,
    call: Pending,
    operands: Operands,
    thread: Thread,
    frame: Frame,
    outer: Active,
    entered_ns: i64,
) -> Obj:
    """Run and count a call. `outer` is the op that it is inside."""
    internal: Flag = row.internal
    counted_row: Obj = outer.counted_row if internal else cython.cast(Obj, row)
    timed: Flag = outer.timed if internal else wants_timing(row, outer.timed)
    inputs = Inputs(destination_written=0, second_written=0)
    if not internal:
        session.serial += 1
        inputs = note_inputs(row, operands)
    arguments: Arguments = cython.address(call.arguments)
    # Before the call, which may overwrite an operand.
    fingerprint: u64 = fingerprint_of(row, arguments) if row.patience else 0
    allocated_before: i64 = thread.allocated
    births_before: u64 = followed.births
    skips_parts: Flag = row.skips_parts and session.is_sampling and not (timed or outer.row)

    thread.active.row, thread.active.counted_row = cython.cast(Obj, row), counted_row
    thread.active.caller, thread.active.timed = frame, timed
    thread.active.skips_parts = skips_parts
    lap = cython.declare(Lap)
    result: Obj = forward_on_lap(row, call, thread, cython.address(lap), timed)
    leave(thread, cython.cast(Obj, row), frame, outer)

    allocated: i64 = thread.allocated - allocated_before
    if not internal:
        thread.allocated = allocated_before  # an op that called back does not claim them
    # If the call failed, its exception is set, so only plain C may run from here on.
    output: Obj = output_of(call, result)
    if c.unlikely(output == c.Py_NotImplemented and row.on_device):
        return result  # Python goes on to ask the other operand
    if c.unlikely(not count_call(row, output, allocated)):
        return result
    if skips_parts:
        count_parts(row)
    if output:
        destination: Obj = operands.arrays[row.destination] if row.destination >= 0 else cython.NULL
        computed: Flag = True
        if row.effect != ELEMENT and output != destination:
            computed = lineage.note_result(
                output, cython.cast(Row, counted_row), internal, births_before
            )
        if c.unlikely(row.effect == UNKNOWN):
            settle_effect(row, arguments, operands, output, computed)
        if destination:
            whole: Flag = row.effect == COMPUTE
            lineage.note_write(destination, cython.cast(Row, counted_row), whole, internal)
        if c.unlikely(row.has_side_effects):
            lineage.note_side_effects(row, operands, output, births_before)
        if row.patience:
            note_computation(row, fingerprint, output, destination, births_before)
        if internal:
            thread.latest_internal = cython.cast(Obj, row)
        elif row.effect == COMPUTE:
            note_sequence(row, thread, inputs)

    elapsed_ns: i64 = 0
    if timed:
        elapsed_ns = note_lap(row, thread, cython.address(lap), allocated)
    elif c.unlikely(allocated and row.surprised_at):
        elapsed_ns = note_surprise(row, allocated)
    observed: Flag = row.epoch.observed and not internal and output != cython.NULL
    if c.unlikely(observed) and notify(row, row, arguments, output, elapsed_ns) < 0:
        return fail(call, result)
    if timed:
        end_lap(row, thread, cython.address(lap), elapsed_ns, entered_ns if outer.timed else 0)
    return result


def is_skipped_part(call: Pending, frame: Frame, thread: Thread) -> Flag:
    """Whether the call is to be skipped, as pyopencl's use of NumPy or NumPy's small work."""
    if cython.cast(Row, thread.active.row).on_device:
        return comes_from_pyopencl(frame)
    if not session.is_brief:
        return False
    # A composite learns its effect from the calls that it makes directly.
    if cython.cast(Row, thread.active.row).site.operation.composite:
        return False
    caller: Frame = thread.active.caller
    return is_small(cython.address(call.arguments)) and past_numpy(frame, caller) == caller


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def wants_timing(row: Row, enclosing_timed: Flag) -> Flag:
    if not row.watch.countdown or enclosing_timed or row.epoch.time_every_op:
        return True
    row.watch.countdown -= 1
    return False


def fail(call: Pending, result: Obj) -> Obj:
    """Turn a success into a failure, once an exception has been set."""
    if call.returns_status:
        return cython.cast(Obj, cython.cast(Size, -1))
    c.Py_XDECREF(result)
    return cython.NULL


def leave(thread: Thread, row: Obj, caller: Frame, outer: Active) -> None:
    if thread.active.row == row and thread.active.caller == caller:
        thread.active = outer
    else:  # greenlets ended their ops out of order, so neither is known to be running
        thread.active = no_op()


def intercept_in_composite(
    site: Site, operation: Operation, call: Pending, thread: Thread, nested: Flag
) -> Obj:
    """Run a call as an internal op of the plain Python function of NumPy that made it."""
    frame: Frame = outer_function(c.frame_of(c.python_thread()), site.composite_depth)
    composite: CompositeCall
    known: Obj = attached_to(frame)
    if known:
        composite = cython.cast(CompositeCall, known)
    else:
        named = composite_at(frame) if site.composite.named_by_instance else site.composite
        composite = begin_composite(named, frame, thread)
        if composite is None:
            return forward(call, thread)

    row = cython.cast(Obj, composite.row)
    outer: Active = thread.active
    if not nested:
        outer = no_op()
    allocated_before: i64 = thread.allocated
    thread.active = Active(
        row=row, counted_row=row, caller=frame.previous, timed=composite.timed, skips_parts=False
    )
    thread.latest_internal = cython.NULL
    result: Obj = intercept(operation, call)
    thread.in_hook = True
    leave(thread, row, frame.previous, outer)

    allocated: i64 = thread.allocated - allocated_before
    thread.allocated = allocated_before
    if composite.row.epoch.retired:
        return result
    composite.row.allocated += allocated
    output: Obj = output_of(call, result)
    inner: Row = None
    if output and thread.latest_internal:
        inner = cython.cast(Row, thread.latest_internal)
        count_small_result(history_of(output))
    composite.extend(thread, inner, output, allocated)
    if inner is not None and composite.row.epoch.observed:
        arguments: Arguments = cython.address(call.arguments)
        if notify(inner, composite.row, arguments, output, composite.elapsed_ns) < 0:
            return fail(call, result)
    return result


def begin_composite(operation: Operation, frame: Frame, thread: Thread) -> CompositeCall:
    """Count the call that `frame` is running."""
    composite: CompositeCall = CompositeCall.__new__(CompositeCall)
    # A generator's frame lives on while the program runs, so each of its ops is a call.
    if not c.frame_is_generator(frame):
        composite.attach(frame)
    if session.epoch is None:  # either step may have run a finaliser
        return None

    nested: Flag = False
    values = cython.declare(Obj[MAX_ARGUMENTS])
    arguments = cython.declare(ArgumentList)
    arguments.values = values
    operands = cython.declare(OperandList)
    read_arguments(frame, cython.address(arguments))
    key: u64 = site_key(
        operation, cython.address(arguments), frame.previous, thread, cython.address(nested)
    )
    site: Obj = find_site(key, operation, frame.previous, thread, nested)
    found: Obj = cython.NULL
    if site and cython.cast(Site, site).author == PROGRAM:
        found = find_row(site, operation, cython.address(arguments), cython.address(operands))
    if not found:
        return None
    look_at_callers(site, found, frame.previous, key - nested)

    row: Row = cython.cast(Row, found)
    session.serial += 1
    composite.row, composite.first = row, row.effect == UNKNOWN
    composite.inputs = note_inputs(row, cython.address(operands))
    row.watch.calls += 1
    composite.timed = wants_timing(row, nested and thread.active.timed)
    if composite.timed:
        composite.start(thread, start_timing(row, thread))
    return composite
