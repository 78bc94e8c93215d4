"""Finds the row of any call, runs the call, and counts it. `shortcuts` takes the commonest."""

# mypy: disable-error-code="untyped-decorator"
# Cython's decorators have no types, and only they can make a function of this file inline.

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core import lineage
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.composite import CompositeCall, attached_to, read_arguments
from cython.cimports.ndprof.capture.core.describe import elements_of
from cython.cimports.ndprof.capture.core.histories import history_of
from cython.cimports.ndprof.capture.core.intercept import (
    SMALL_PART,
    Lap,
    Pending,
    forward,
    no_op,
    output_of,
)
from cython.cimports.ndprof.capture.core.lineage import Inputs
from cython.cimports.ndprof.capture.core.lookup import cache_site, composite_at, known_site, row_for
from cython.cimports.ndprof.capture.core.native import Flag, Frame, Obj, Size, i64, mix, u64
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.outcome import (
    close_gap,
    note_sequence,
    note_surprise,
    note_time,
    note_waiting,
    notify,
    open_gap,
    settle_effect,
    start_timing,
    wants_gap,
)
from cython.cimports.ndprof.capture.core.patterns import learn_pattern
from cython.cimports.ndprof.capture.core.repeats import fingerprint_of, note_computation
from cython.cimports.ndprof.capture.core.reruns import note_entry
from cython.cimports.ndprof.capture.core.rows import (
    COMPOSITE,
    COMPUTE,
    ELEMENT,
    PROGRAM,
    UNKNOWN,
    Epoch,
    Row,
    Site,
)
from cython.cimports.ndprof.capture.core.sections import current_scope_key
from cython.cimports.ndprof.capture.core.signature import (
    MAX_ARGUMENTS,
    ArgumentList,
    Arguments,
    OperandList,
    Operands,
    is_array,
    sign,
)
from cython.cimports.ndprof.capture.core.stacks import (
    MAX_DEPTH,
    comes_from_pyopencl,
    hash_stack,
    outer_function,
    past_numpy,
)
from cython.cimports.ndprof.capture.core.state import (
    Active,
    Thread,
    running_thread,
    session,
)
from cython.cimports.ndprof.capture.lines.calls import notice_call


def intercept(operation: Operation, call: Pending) -> Obj:
    """Run a hooked call, and return what it returns."""
    python = c.python_thread()
    thread: Thread = session.thread if python.id == session.thread_id else running_thread()
    if thread.muted or session.epoch is None:
        return call.original(call.a, call.b, call.c, call.d)
    thread.in_hook = True
    result: Obj = dispatch(operation, call, thread, c.frame_of(python))
    thread.in_hook = False
    return result


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def dispatch(operation: Operation, call: Pending, thread: Thread, frame: Frame) -> Obj:
    """Find the row of a call, if it has one, and run the call."""
    within: Flag = thread.active.row != cython.NULL and not operation.on_device
    if within and is_skipped_part(call, frame, thread):
        return forward(call, thread)
    entered_ns: i64 = 0
    if thread.active.timed or thread.gap_row:
        entered_ns = c.clock_ns()
        close_gap(thread, entered_ns)

    nested: Flag = False
    site: Obj = find_site(operation, frame, thread, cython.address(nested))
    if not site or cython.cast(Site, site).author >= COMPOSITE:
        if site and cython.cast(Site, site).author == COMPOSITE:
            return intercept_in_composite(cython.cast(Site, site), operation, call, thread, nested)
        for position in range(call.arguments.count):  # no op, but a reader all the same
            lineage.note_read(call.arguments.values[position])
        return forward(call, thread)
    operands = cython.declare(OperandList)
    signed: Operands = cython.address(operands)
    found: Obj = find_row(cython.cast(Site, site), frame, cython.address(call.arguments), signed)
    if not found:
        return forward(call, thread)

    row: Row = cython.cast(Row, found)  # counted, so that it outlives a reset during the call
    if not nested:
        thread.active = no_op()
    timed: Flag = thread.active.timed if row.internal else wants_timing(row, thread.active.timed)
    if timed or nested or row.epoch.observed:
        return record_unusual(row, call, signed, thread, frame, timed, entered_ns)
    if row.lacks_pattern and row.effect != UNKNOWN:
        learn_pattern(row, cython.address(call.arguments))
    return record(row, call, signed, thread, frame, no_op(), False, cython.NULL)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def find_site(
    operation: Operation, frame: Frame, thread: Thread, nested: cython.pointer[Flag]
) -> Obj:
    """Key on the instruction pointers of the stack, up to the enclosing op if there is one."""
    key: u64 = session.salt + operation.key
    if not thread.active.row:
        key = hash_stack(key, frame)
    else:
        depth: Size = MAX_DEPTH
        walker: Frame = frame
        while walker != thread.active.caller and walker and depth:
            key = mix(key, c.frame_instruction(walker))
            walker = walker.previous
            depth -= 1
        # The active op is on another greenlet's stack unless the walk met its caller.
        if walker == thread.active.caller:
            nested[0] = True
            key = mix(key, cython.cast(Row, thread.active.row).id)
    if session.open_sections:
        key = mix(key, current_scope_key())
    found: Obj = known_site(key) or cache_site(key | 1, operation, frame, thread, nested[0])
    session.latest_site = found
    return found


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def find_row(site: Site, frame: Frame, arguments: Arguments, operands: Operands) -> Obj:
    if site.in_library:
        notice_call(frame, False)
    operands.grain = site.grain
    sign(site.operation, arguments, operands)
    found: Obj = site.latest_row
    if not found or cython.cast(Row, found).signature != operands.hash:
        found = row_for(cython.cast(Epoch, session.epoch), site, arguments, operands)
    if site.patience and found:
        note_entry(cython.cast(Row, found), frame)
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
    internal: Flag,
    lap: cython.pointer[Lap],
) -> Obj:
    """Run and count a call. The commonest has constants for the last three, and a short version."""
    counted_row: Obj = outer.counted_row if internal else cython.cast(Obj, row)
    inputs = Inputs(destination_written=0, second_written=0)
    if not internal:
        session.serial += 1
        inputs = lineage.note_inputs(row, operands)
    destination: Obj = operands.arrays[row.destination] if row.destination >= 0 else cython.NULL
    allocated_before: i64 = thread.allocated
    births_before: u64 = lineage.births
    arguments: Arguments = cython.address(call.arguments)
    # Before the call, which may overwrite an operand.
    fingerprint: u64 = fingerprint_of(row, arguments) if row.patience else 0

    timed: Flag = lap != cython.NULL and lap.timed
    thread.active = Active(
        row=cython.cast(Obj, row),
        counted_row=counted_row,
        caller=frame,
        timed=timed,
        skips_parts=False,
    )
    if timed:
        lap.started_ns, lap.stalled_ns = start_timing(thread), thread.stalled_ns
    result: Obj = forward(call, thread)
    if timed:
        lap.ended_ns = c.clock_ns()
    leave(thread, cython.cast(Obj, row), frame, outer)

    allocated: i64 = thread.allocated - allocated_before
    if not internal:
        thread.allocated = allocated_before  # an op that called back does not claim them
    # If the call failed, its exception is set, so only plain C may run from here on.
    output: Obj = output_of(call, result)
    if row.epoch.retired or (not output and row.site.operation.quiet_failure):
        return result
    if lap and row.on_device and output == c.Py_NotImplemented:
        return result  # Python goes on to ask the other operand
    row.watch.calls += 1
    row.allocated += allocated
    if lap:
        lap.counted, lap.allocated = True, allocated
    elif row.surprised_at:
        note_surprise(row, allocated)
    if not output:
        return result

    computed: Flag = True
    if row.effect != ELEMENT and output != destination:
        computed = lineage.note_result(
            output, cython.cast(Row, counted_row), internal, births_before
        )
    if row.effect == UNKNOWN:
        settle_effect(row, arguments, output, computed)
    if destination:
        lineage.note_write(
            destination, cython.cast(Row, counted_row), row.effect == COMPUTE, internal
        )
    if row.has_side_effects:
        lineage.note_side_effects(row, operands, output, births_before)
    if row.patience:
        note_computation(row, fingerprint, output, destination, births_before)
    if internal:
        thread.latest_internal = cython.cast(Obj, row)
    elif row.effect == COMPUTE:
        note_sequence(row, thread, inputs)
    return result


def record_unusual(
    row: Row,
    call: Pending,
    operands: Operands,
    thread: Thread,
    frame: Frame,
    timed: Flag,
    entered_ns: i64,
) -> Obj:
    """Run and count a call that is timed, nested or observed."""
    outer: Active = thread.active
    excluded_before: i64 = thread.excluded_ns
    lap = Lap(timed=timed, counted=False, started_ns=0, ended_ns=0, stalled_ns=0, allocated=0)
    result: Obj = record(
        row, call, operands, thread, frame, outer, row.internal, cython.address(lap)
    )
    if not lap.counted:
        return result

    elapsed_ns: i64 = 0
    if timed:
        elapsed_ns = lap.ended_ns - lap.started_ns - session.clock_cost
        elapsed_ns -= thread.excluded_ns - excluded_before
        note_time(row, lap.started_ns, elapsed_ns, lap.allocated)
        note_waiting(row, thread, lap.stalled_ns, lap.ended_ns, elapsed_ns)
    elif row.surprised_at:
        elapsed_ns = note_surprise(row, lap.allocated)
    output: Obj = output_of(call, result)
    observed: Flag = row.epoch.observed and output != cython.NULL and not row.internal
    if observed and notify(row, row, cython.address(call.arguments), output, elapsed_ns) < 0:
        return fail(call, result)
    if timed:
        measures_gap: Flag = not row.internal and wants_gap(row, elapsed_ns)
        left_ns: i64 = c.clock_ns() if outer.timed or measures_gap else lap.ended_ns
        # An enclosing op keeps only the time of its internal calls: not ours, not a callback's.
        spent_ns: i64 = (
            left_ns - (entered_ns if outer.timed else lap.started_ns) + session.clock_cost
        )
        thread.excluded_ns = excluded_before + spent_ns - (elapsed_ns if row.internal else 0)
        if measures_gap:
            open_gap(row, thread, left_ns)
    return result


def is_skipped_part(call: Pending, frame: Frame, thread: Thread) -> Flag:
    """Whether the call is to be skipped, as pyopencl's use of NumPy or NumPy's small work."""
    if cython.cast(Row, thread.active.row).on_device:
        return comes_from_pyopencl(frame)
    if not cython.cast(Epoch, session.epoch).skips_small_parts:
        return False
    # A composite learns its effect from the calls that it makes directly.
    if cython.cast(Row, thread.active.row).site.operation.composite:
        return False
    for position in range(call.arguments.count):
        value: Obj = call.arguments.values[position]
        if is_array(value) and elements_of(value) >= SMALL_PART:
            return False
    return past_numpy(frame, thread.active.caller) == thread.active.caller


def wants_timing(row: Row, enclosing_timed: Flag) -> Flag:
    if row.watch.countdown and not enclosing_timed and not row.epoch.time_every_op:
        row.watch.countdown -= 1
        return False
    return True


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
        lineage.count_small_result(history_of(output))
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
    site: Obj = find_site(operation, frame.previous, thread, cython.address(nested))
    found: Obj = cython.NULL
    if site and cython.cast(Site, site).author == PROGRAM:
        signed: Operands = cython.address(operands)
        found = find_row(cython.cast(Site, site), frame.previous, cython.address(arguments), signed)
    if not found:
        return None

    row: Row = cython.cast(Row, found)
    session.serial += 1
    composite.row, composite.first = row, row.effect == UNKNOWN
    composite.inputs = lineage.note_inputs(row, cython.address(operands))
    row.watch.calls += 1
    composite.timed = wants_timing(row, nested and thread.active.timed)
    if composite.timed:
        composite.start(thread, start_timing(thread))
    return composite
