"""The hot path: finds a call's row, runs the call, and counts it."""

# mypy: disable-error-code="untyped-decorator"
# Cython's decorators have no types, and only they can make a function of this file inline.

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core import lineage
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.composite import CompositeCall, attached_to, read_arguments
from cython.cimports.ndprof.capture.core.intercept import SMALL_PART, Pending
from cython.cimports.ndprof.capture.core.lineage import Inputs
from cython.cimports.ndprof.capture.core.lookup import cache_site, composite_at, row_for
from cython.cimports.ndprof.capture.core.native import Flag, Frame, Obj, Size, i64, mix, u64
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.outcome import (
    close_gap,
    note_sequence,
    note_time,
    notify,
    open_gap,
    settle_effect,
)
from cython.cimports.ndprof.capture.core.repeats import elements_of, fingerprint_of, note_repeats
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
    past_numpy,
)
from cython.cimports.ndprof.capture.core.state import (
    Active,
    Thread,
    running_thread,
    session,
)
from cython.cimports.ndprof.capture.core.stopwatch import TINY_NS
from cython.cimports.ndprof.capture.core.table import slot_for
from cython.cimports.ndprof.capture.lines.calls import notice_call


def intercept(operation: Operation, call: Pending) -> Obj:
    """Run a hooked call, and return what it returns."""
    python = c.python_thread()
    if python.id != session.thread_id:
        running_thread()
    thread: Thread = session.thread
    if thread.muted or session.epoch is None:
        return forward(call)
    within: Flag = thread.active.row != cython.NULL and not operation.on_device
    if within and is_skipped_part(call, c.frame_of(python), thread):
        return forward(call)
    entered_ns: i64 = 0
    if thread.active.timed or thread.gap_row:
        entered_ns = c.clock_ns()
        close_gap(thread, entered_ns)

    frame: Frame = c.frame_of(python)
    nested: Flag = False
    site: Obj = find_site(operation, frame, thread, cython.address(nested))
    if not site or cython.cast(Site, site).author >= COMPOSITE:
        if site and cython.cast(Site, site).author == COMPOSITE:
            return intercept_in_composite(cython.cast(Site, site), operation, call, thread, nested)
        for position in range(call.arguments.count):  # no op, but a reader all the same
            lineage.note_read(call.arguments.values[position])
        return forward(call)
    if cython.cast(Site, site).in_library:
        notice_call(frame, False)
    operands = cython.declare(OperandList)
    signed: Operands = cython.address(operands)
    found: Obj = find_row(
        operation, cython.cast(Site, site), cython.address(call.arguments), signed
    )
    if not found:
        return forward(call)

    row: Row = cython.cast(Row, found)  # counted, so that it outlives a reset during the call
    if not nested:
        thread.active = no_op()
    timed: Flag = thread.active.timed if row.internal else wants_timing(row, thread.active.timed)
    # With constants, the compiler makes a short version of `record` for the commonest call.
    if not (timed or nested or row.epoch.observed):
        return record(row, call, signed, thread, frame, no_op(), False, False, 0)
    return record(row, call, signed, thread, frame, thread.active, True, timed, entered_ns)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def find_site(
    operation: Operation, frame: Frame, thread: Thread, nested: cython.pointer[Flag]
) -> Obj:
    """Key on the instruction pointers of the stack, up to the enclosing op if there is one."""
    key: u64 = session.salt + operation.key
    enclosing: Frame = thread.active.caller
    walker: Frame = frame
    depth: Size = MAX_DEPTH
    while walker != enclosing and walker and depth:
        key = mix(key, c.frame_instruction(walker))
        walker = walker.previous
        depth -= 1
    # The active op is on another greenlet's stack unless the walk met its caller.
    if thread.active.row and walker == enclosing:
        nested[0] = True
        key = mix(key, cython.cast(Row, thread.active.row).id)
    if session.open_sections:
        key = mix(key, current_scope_key())
    key |= 1

    # Ops come in the same order each time round a loop. Guessing the site, and only checking the
    # key, lets the processor go on while it is still walking the stack.
    previous: Obj = session.latest_site
    if previous and cython.cast(Site, previous).next_key == key:
        found: Obj = cython.cast(Site, previous).next_site
    else:
        found = cython.cast(Obj, slot_for(cython.cast(Epoch, session.epoch).site_cache, key).value)
        found = found or cache_site(key, operation, frame, thread, nested[0])
        if previous:
            cython.cast(Site, previous).next_key = key
            cython.cast(Site, previous).next_site = found
    session.latest_site = found
    return found


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def find_row(operation: Operation, site: Site, arguments: Arguments, operands: Operands) -> Obj:
    operands.bucketed = site.bucketed
    sign(operation, arguments, operands)
    if site.latest_signature == operands.hash:
        return site.latest_row
    return row_for(cython.cast(Epoch, session.epoch), site, arguments, operands)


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
    unusual: Flag,
    timed: Flag,
    entered_ns: i64,
) -> Obj:
    """Run and count a call. Only an `unusual` one is nested, timed or observed."""
    internal: Flag = unusual and row.internal
    counted_row: Obj = outer.counted_row if internal else cython.cast(Obj, row)
    inputs = Inputs(destination_written=0, second_written=0)
    if not internal:
        session.serial += 1
        inputs = lineage.note_inputs(row, operands)
    destination: Obj = operands.arrays[row.destination] if row.destination >= 0 else cython.NULL
    allocated_before: i64 = thread.allocated
    excluded_before: i64 = thread.excluded_ns
    births_before: u64 = lineage.births
    arguments: Arguments = cython.address(call.arguments)
    # Before the call, which may overwrite an operand.
    fingerprint: u64 = fingerprint_of(row, arguments, operands) if timed else 0

    thread.active = Active(
        row=cython.cast(Obj, row), counted_row=counted_row, caller=frame, timed=timed
    )
    started_ns: i64 = c.clock_ns() if timed else 0
    result: Obj = forward(call)
    ended_ns: i64 = c.clock_ns() if timed else 0
    leave(thread, cython.cast(Obj, row), frame, outer)

    allocated: i64 = thread.allocated - allocated_before
    if not internal:
        thread.allocated = allocated_before  # an op that called back does not claim them
    # If the call failed, its exception is set, so only plain C may run from here on.
    output: Obj = output_of(call, result)
    if row.epoch.retired or (not output and row.site.operation.quiet_failure):
        return result
    if unusual and row.on_device and output == c.Py_NotImplemented:
        return result  # Python goes on to ask the other operand
    row.watch.calls += 1
    row.allocated += allocated

    if output:
        if fingerprint:
            row.computes = fingerprint
        computed: Flag = True
        if row.effect != ELEMENT and output != destination:
            computed = lineage.note_result(
                output, cython.cast(Row, counted_row), internal, births_before
            )
        if row.effect == UNKNOWN:
            settle_effect(row, arguments, output, computed)
        if destination:
            whole: Flag = row.effect == COMPUTE
            lineage.note_write(destination, cython.cast(Row, counted_row), whole, internal)
        if internal:
            thread.latest_internal = cython.cast(Obj, row)
        elif row.effect == COMPUTE:
            note_sequence(row, thread, inputs)
    if not unusual:
        return result

    elapsed_ns: i64 = 0
    if timed:
        elapsed_ns = ended_ns - started_ns - session.clock_cost
        elapsed_ns -= thread.excluded_ns - excluded_before
        calls: i64 = note_time(row, started_ns, elapsed_ns)
        # The untimed calls up to the next sample are taken to repeat if this one did.
        if fingerprint and not (
            output and row.may_repeat and note_repeats(row, fingerprint, calls)
        ):
            row.computes = 0
    observed: Flag = row.epoch.observed and output != cython.NULL and not internal
    if observed and notify(row, row, arguments, output, elapsed_ns) < 0:
        return fail(call, result)
    if timed:
        measures_gap: Flag = not internal and elapsed_ns < TINY_NS
        left_ns: i64 = c.clock_ns() if outer.timed or measures_gap else ended_ns
        # An enclosing op keeps only the time of its internal calls: not ours, not a callback's.
        spent_ns: i64 = left_ns - (entered_ns if outer.timed else started_ns) + session.clock_cost
        thread.excluded_ns = excluded_before + spent_ns - (elapsed_ns if internal else 0)
        if measures_gap:
            open_gap(row, thread, left_ns)
    return result


def no_op() -> Active:
    return Active(row=cython.NULL, counted_row=cython.NULL, caller=cython.NULL, timed=False)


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


def forward(call: Pending) -> Obj:
    return call.original(call.a, call.b, call.c, call.d)


def output_of(call: Pending, result: Obj) -> Obj:
    """Return the result as an object: None for a status that means success, NULL for a failure."""
    if not call.returns_status:
        return result
    return c.Py_None if cython.cast(cython.int, cython.cast(Size, result)) >= 0 else cython.NULL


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
    frame: Frame = c.frame_of(c.python_thread())
    for _ in range(site.composite_depth - 1):
        frame = frame.previous
    composite: CompositeCall
    known: Obj = attached_to(frame)
    if known:
        composite = cython.cast(CompositeCall, known)
    else:
        named = composite_at(frame) if site.composite.named_by_instance else site.composite
        composite = begin_composite(named, frame, thread)
        if composite is None:
            return forward(call)

    row = cython.cast(Obj, composite.row)
    outer: Active = thread.active
    if not nested:
        outer = no_op()
    allocated_before: i64 = thread.allocated
    thread.active = Active(row=row, counted_row=row, caller=frame.previous, timed=composite.timed)
    thread.latest_internal = cython.NULL
    result: Obj = intercept(operation, call)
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
        lineage.count_small_result(lineage.history_of(output))
    composite.extend(thread, inner, output)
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
        if cython.cast(Site, site).in_library:
            notice_call(frame.previous, False)
        signed: Operands = cython.address(operands)
        found = find_row(operation, cython.cast(Site, site), cython.address(arguments), signed)
    if not found:
        return None

    row: Row = cython.cast(Row, found)
    session.serial += 1
    composite.row, composite.first = row, row.effect == UNKNOWN
    composite.inputs = lineage.note_inputs(row, cython.address(operands))
    row.watch.calls += 1
    composite.timed = wants_timing(row, nested and thread.active.timed)
    if composite.timed:
        composite.started_ns, composite.excluded_ns = c.clock_ns(), thread.excluded_ns
    return composite
