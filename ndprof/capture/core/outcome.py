"""The bookkeeping that only some calls need: a row's first, the timed ones, the watched ones."""

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.clock import op_clock, op_clock_ns
from cython.cimports.ndprof.capture.core.describe import (
    describe_result,
    elements_of,
    selects_element,
)
from cython.cimports.ndprof.capture.core.native import ArrayFields, Flag, Obj, Size, i64
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.outcome import (
    GAP_SPACING,
    LONGEST_GAP_NS,
    RARE_STALL_INTERVAL_NS,
    STALL_INTERVAL_NS,
    Lap,
)
from cython.cimports.ndprof.capture.core.repeats import judge_repeats
from cython.cimports.ndprof.capture.core.rows import (
    COMPUTE,
    ELEMENT,
    EXACT,
    INSPECT,
    VIEW,
    Epoch,
    Row,
)
from cython.cimports.ndprof.capture.core.signature import (
    BY_TYPE,
    Arguments,
    OperandList,
    Operands,
    is_array,
    sign,
)
from cython.cimports.ndprof.capture.core.state import Thread, current_thread, session
from cython.cimports.ndprof.capture.core.stopwatch import PROOF_CALLS, TINY_NS, add_sample


def settle_effect(
    row: Row, arguments: Arguments, operands: Operands, result: Obj, computed: Flag
) -> None:
    """Learn from a row's first success what its calls do."""
    again = cython.declare(OperandList)
    operation: Operation = row.site.operation
    if operands.has_list:  # which the call may have changed
        operands = cython.address(again)
        operands.grain = BY_TYPE
        sign(operation, arguments, operands)
    if selects_element(operation, arguments):
        row.effect = ELEMENT
        if not row.on_device and row.destination < 0:
            kind: Size = cython.cast(ArrayFields, operands.arrays[0]).descr.type_num
            row.has_side_effects |= kind == c.NPY_VOID
    elif operation.inspects:
        row.effect = INSPECT
    else:
        row.effect = COMPUTE if computed or row.destination >= 0 else VIEW

    elements: Size = elements_of(result) if is_array(result) else 0
    # An index does not go through all of the array that it is applied to.
    for position in range(operation.indexes, 0 if row.on_device else operands.count):
        elements += elements_of(operands.arrays[position])
    judge_repeats(row, elements, operands.count)
    if operation.has_fixed_steps and row.detail == EXACT:
        row.has_fixed_steps = has_plain_operands(operands)
    row.result = describe_result(result, row.on_device)


def has_plain_operands(operands: Operands) -> Flag:
    """Whether there are any, and all are arrays of numbers, of no subclass and in no list."""
    if operands.on_device or operands.has_list:
        return False
    for position in range(operands.count):
        array: Obj = operands.arrays[position]
        is_exact: Flag = c.Py_TYPE(array) == session.array_type
        if not is_exact or cython.cast(ArrayFields, array).descr.type_num >= c.NPY_OBJECT:
            return False
    return operands.count > 0


def start_timing(row: Row, thread: Thread) -> i64:
    """Return the time, with the thread's `stalled_ns` brought up to date.

    That is a system call, which slows the op after it. So a row that is sampled seldom makes one.
    """
    now: i64 = op_clock_ns()
    is_sampled: Flag = row.watch.credit >= PROOF_CALLS and not row.watch.times_all
    if now - thread.stall_known_at < (RARE_STALL_INTERVAL_NS if is_sampled else STALL_INTERVAL_NS):
        return now
    stalled_ns(thread, now)
    return op_clock_ns()


def stalled_ns(thread: Thread, now: i64) -> i64:
    """Read a clock that runs only while the thread has no processor. It may be a little behind."""
    if now - thread.stall_known_at >= STALL_INTERVAL_NS:
        # A thread whose turn is over loses its core in this call, which is not our doing.
        in_hook, thread.in_hook = thread.in_hook, False
        thread.stalled_ns, thread.stall_known_at = now - c.own_cpu_ns(), now
        thread.in_hook = in_hook
    return thread.stalled_ns


def note_time(row: Row, started_ns: i64, elapsed_ns: i64, allocated: i64) -> None:
    """Take the duration of a timed call."""
    if row.epoch.event_limit and not row.internal:
        row.epoch.log_event(row.id, started_ns, max(elapsed_ns, 1))
    if elapsed_ns < TINY_NS:
        row.site.samples += 1
        row.usual_bytes = max(row.usual_bytes, 2 * allocated)
    elif allocated > row.usual_bytes and row.watch.timed:  # its values decide how long it takes
        row.watch.times_all, row.watch.countdown = True, 0
    add_sample(cython.address(row.watch), elapsed_ns, row.site.samples)
    row.skips_parts = row.has_fixed_steps and row.watch.countdown and has_regular_parts(row)


def has_regular_parts(row: Row) -> Flag:
    """Whether NumPy has made the same calls, once each, in every call of the row."""
    part: Obj = row.next_part
    while part and cython.cast(Row, part).watch.calls == row.watch.calls:
        part = cython.cast(Row, part).next_part
    return not part


def count_parts(row: Row) -> None:
    """Count the calls that NumPy made inside, which were let through unseen."""
    part: Obj = row.next_part
    while part:
        if cython.cast(Row, part).allocated:
            usual: i64 = cython.cast(Row, part).allocated // cython.cast(Row, part).watch.calls
            cython.cast(Row, part).allocated += usual
        cython.cast(Row, part).watch.calls += 1
        part = cython.cast(Row, part).next_part


def note_lap(row: Row, thread: Thread, lap: cython.pointer[Lap], allocated: i64) -> i64:
    """Take the times of a timed call that has been counted, and return its own."""
    elapsed_ns: i64 = lap.ended_ns - lap.started_ns - op_clock.cost_ns
    elapsed_ns -= thread.excluded_ns - lap.excluded_ns
    note_time(row, lap.started_ns, elapsed_ns, allocated)
    note_waiting(row, thread, lap.stalled_ns, lap.ended_ns, elapsed_ns)
    return elapsed_ns


def end_lap(
    row: Row, thread: Thread, lap: cython.pointer[Lap], elapsed_ns: i64, entered_ns: i64
) -> None:
    """`entered_ns` is when the hook began, if an enclosing op is being timed, and otherwise 0."""
    measures_gap: Flag = not row.internal and wants_gap(row, elapsed_ns)
    left_ns: i64 = op_clock_ns() if entered_ns or measures_gap else lap.ended_ns
    # An enclosing op keeps only the time of its internal calls: not ours, not a callback's.
    spent_ns: i64 = left_ns - (entered_ns or lap.started_ns) + op_clock.cost_ns
    thread.excluded_ns = lap.excluded_ns + spent_ns - (elapsed_ns if row.internal else 0)
    if measures_gap:
        open_gap(row, thread, left_ns)


def note_waiting(row: Row, thread: Thread, stalled_before: i64, now: i64, elapsed_ns: i64) -> None:
    """Note for how much of a timed call its thread stood still. A device has its own account."""
    if elapsed_ns >= STALL_INTERVAL_NS and not row.on_device:
        row.waited_ns += max(min(stalled_ns(thread, now) - stalled_before, elapsed_ns), 0)


def note_surprise(row: Row, allocated: i64) -> i64:
    """Time an untimed call from the moment that it asked for unusually much. Return the time."""
    started_ns: i64 = row.surprised_at
    elapsed_ns: i64 = op_clock_ns() - started_ns
    row.surprised_at = 0
    if elapsed_ns >= TINY_NS:
        note_time(row, started_ns, elapsed_ns, allocated)
    else:  # which leaves out too much of so short a call to be a sample
        row.usual_bytes = 2 * allocated
    return elapsed_ns


def wants_gap(row: Row, elapsed_ns: i64) -> Flag:
    """Whether to measure the gap after a timed call. That reads the clock twice more."""
    return elapsed_ns < TINY_NS and (
        row.watch.timed <= GAP_SPACING or row.watch.timed % GAP_SPACING == 0
    )


def open_gap(row: Row, thread: Thread, now: i64) -> None:
    """Start to measure the interpreter's time from this op to the next."""
    c.Py_INCREF(cython.cast(Obj, row))
    c.Py_XDECREF(thread.gap_row)
    thread.gap_row, thread.gap_start = cython.cast(Obj, row), now


def close_gap(thread: Thread, now: i64) -> None:
    if not thread.gap_row:
        return
    row: Row = cython.cast(Row, thread.gap_row)
    c.Py_XDECREF(thread.gap_row)
    thread.gap_row = cython.NULL
    gap: i64 = now - thread.gap_start - op_clock.cost_ns
    if gap < LONGEST_GAP_NS:
        row.watch.gap_ns += max(gap, 0)
        row.watch.gaps += 1


def notify(
    row: Row, counted: Row, arguments: Arguments, output: Obj, elapsed_ns: i64
) -> cython.int:
    """Call the epoch's observers. Return -1, with the exception set, if one raised.

    `counted` is `row` itself, or the composite that made the call.
    """
    epoch: Epoch = counted.epoch
    thread: Thread = current_thread()
    thread.muted += 1
    answer: Obj = c.Py_None
    is_long: Flag = elapsed_ns > epoch.long_op_ns and not counted.site.reported_long
    if is_long and epoch.on_long_op is not None:
        counted.site.reported_long = True
        answer = c.call_unwrapped(epoch.on_long_op, (counted.site.operation.op, elapsed_ns))
        c.Py_XDECREF(answer)
    # What a device writes may not have arrived yet.
    writes: Flag = (row.effect == COMPUTE or row.destination >= 0) and not row.on_device
    if answer and epoch.watcher is not None and writes:
        operands = cython.declare(OperandList)
        operands.grain = BY_TYPE
        sign(row.site.operation, arguments, cython.address(operands))
        if 0 <= row.destination < operands.count:
            output = operands.arrays[row.destination]
        passed = tuple([cython.cast(object, arguments.values[i]) for i in range(arguments.count)])
        within = None if counted is row else counted.site.operation.op
        told = (row.site.operation.op, row.names, passed, cython.cast(object, output), within)
        answer = c.call_unwrapped(epoch.watcher, told)
        c.Py_XDECREF(answer)
    thread.muted -= 1
    return 0 if answer else -1
