"""Calls of NumPy's plain Python functions, such as `np.ones`.

The interpreter runs those without any pointer that could be hooked. Such a call is noticed at
the first op that it makes, and timed from there to the end of its last.
"""

from __future__ import annotations

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.clock import op_clock, op_clock_ns
from cython.cimports.ndprof.capture.core.describe import describe_result
from cython.cimports.ndprof.capture.core.lineage import Inputs
from cython.cimports.ndprof.capture.core.native import Flag, Frame, Obj, Size, i64
from cython.cimports.ndprof.capture.core.outcome import (
    note_sequence,
    note_time,
    note_waiting,
    open_gap,
    stalled_ns,
    wants_gap,
)
from cython.cimports.ndprof.capture.core.rows import COMPUTE, Row
from cython.cimports.ndprof.capture.core.signature import (
    MAX_ARGUMENTS,
    Arguments,
    is_array,
    shown_items,
)
from cython.cimports.ndprof.capture.core.stacks import frame_argument
from cython.cimports.ndprof.capture.core.state import Thread, current_thread


@cython.no_gc_clear
@cython.cclass
class CompositeCall(dict):  # type: ignore[type-arg]
    """One running call. It is the frame's `locals()` dictionary, so it ends with the frame."""

    row: Row
    timed: Flag
    in_sequence: Flag
    first: Flag
    inputs: Inputs
    started_ns: i64
    excluded_ns: i64
    elapsed_ns: i64
    stalled_ns: i64
    allocated: i64

    def __dealloc__(self) -> None:
        if self.timed and not self.row.epoch.retired:
            note_time(self.row, self.started_ns, self.elapsed_ns, self.allocated)
            ended_ns: i64 = self.started_ns + self.elapsed_ns
            note_waiting(self.row, current_thread(), self.stalled_ns, ended_ns, self.elapsed_ns)
            if wants_gap(self.row, self.elapsed_ns):
                open_gap(self.row, current_thread(), op_clock_ns())

    def attach(self, frame: Frame) -> None:
        earlier: Obj = frame.f_locals
        if earlier:
            self.update(cython.cast(object, earlier))
        c.Py_INCREF(cython.cast(Obj, self))
        frame.f_locals = cython.cast(Obj, self)
        c.Py_XDECREF(earlier)

    def start(self, thread: Thread, started_ns: i64) -> None:
        self.timed, self.started_ns = True, started_ns
        self.excluded_ns, self.stalled_ns = thread.excluded_ns, thread.stalled_ns

    def extend(self, thread: Thread, inner: Row, output: Obj, allocated: i64) -> None:
        """Take in an op that the function has just made. `inner` is None if it failed."""
        row: Row = self.row
        self.allocated += allocated
        if row.surprised_at and not self.timed:
            stalled_ns(thread, op_clock_ns())
            self.start(thread, row.surprised_at)
        row.surprised_at = 0
        if self.timed:
            elapsed: i64 = op_clock_ns() - self.started_ns - (thread.excluded_ns - self.excluded_ns)
            thread.excluded_ns += elapsed - self.elapsed_ns + op_clock.cost_ns
            self.excluded_ns += elapsed - self.elapsed_ns
            self.elapsed_ns = elapsed
        if inner is None:
            return
        inner.wanted |= row.wanted
        if self.first:
            if row.effect != COMPUTE:
                row.effect = inner.effect
            if is_array(output):
                row.result = describe_result(output, False)
        if row.effect == COMPUTE and not self.in_sequence:
            self.in_sequence = True
            note_sequence(row, thread, self.inputs)


def attached_to(frame: Frame) -> Obj:
    """Return the call that a frame is already known to be, or NULL."""
    held: Obj = frame.f_locals
    if held and type(cython.cast(object, held)) is CompositeCall:
        return held if cython.cast(CompositeCall, held).row is not None else cython.NULL
    return cython.NULL


def read_arguments(frame: Frame, arguments: Arguments) -> None:
    """Read the positional arguments as they are now, defaults included."""
    code = cython.cast(cython.pointer[c.PyCodeObject], c.frame_code(frame))
    count: Size = min(code.co_argcount, MAX_ARGUMENTS)
    for position in range(count):
        arguments.values[position] = frame_argument(frame, position)
    if code.co_flags & c.CO_VARARGS:
        extra: Obj = frame_argument(frame, code.co_argcount + code.co_kwonlyargcount)
        for index in range(min(shown_items(extra, 0), MAX_ARGUMENTS - count)):
            arguments.values[count] = c.PySequence_Fast_ITEMS(extra)[index]
            count += 1
    arguments.count = arguments.positional = count
