"""Builds profiles with chosen figures, for tests whose expected values must be exact."""

import struct
import zlib
from pathlib import Path

from ndprof.aggregators.timing import Timing
from ndprof.model.calls import Array, Call, Family, Op
from ndprof.model.data import ProfileData
from ndprof.model.record import NOWHERE
from ndprof.model.rows import Row, Scope
from ndprof.model.stacks import StackNode

SAMPLE = Path(__file__).parent / "samples" / "format-1.ndprof"
VECTOR = Array("<f8", 8, (100,), (8,))


class Builder:
    def __init__(self):
        self.frames, self.stacks, self.calls, self.scopes, self.rows = [], [], [], [], []

    def op(self, name, frames, count=1, total_ns=1000, inside=(), warming=(), **fields):
        """Add a row, and return its index."""
        stack = self.stack(frames)
        call = Call(Op(name, Family.UFUNC, inputs=1), (VECTOR,), ("x1",), result=VECTOR)
        scope = _index(self.scopes, Scope(tuple(inside), tuple(warming)))
        timing = Timing(count, count, total_ns, total_ns // count, total_ns // count)
        self.rows.append(Row(_index(self.calls, call), stack, scope, timing, **fields))
        return len(self.rows) - 1

    def stack(self, frames):
        """Add a stack, and return its index."""
        stack = NOWHERE
        for frame in frames:
            stack = _index(self.stacks, StackNode(stack, _index(self.frames, frame)))
        return stack

    def data(self, **fields):
        tables = {name: tuple(table) for name, table in vars(self).items()}
        return ProfileData(
            **tables, **{"wall_ns": 10**6, "process_ns": 10**6, "processes": 1} | fields
        )


def framed(body, version=1, size=None):
    """Return a file around `body`, as docs/file-format.md describes it."""
    packed = zlib.compress(body)
    return b"\x89ndprof\n" + struct.pack("<IQQ", version, len(packed), size or len(body)) + packed


def _index(table, item):
    if item not in table:
        table.append(item)
    return table.index(item)
