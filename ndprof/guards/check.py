"""Checks one op's output, and words what it finds. Imported once NumPy has been."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from ndprof.guards import scan
from ndprof.guards.caller import Caller
from ndprof.guards.error import PanicError
from ndprof.guards.invocation import Invocation
from ndprof.guards.origin import Origin, origin_of
from ndprof.guards.outputs import Written, index_in_destination, writes_just, written_by
from ndprof.model.calls import Op
from ndprof.text.terminal import printable
from ndprof.text.wording import dtype_name

_READERS = frozenset({"load", "loadtxt"})
_REMEMBERED_OUTPUTS = 32


class Checker:
    def __init__(self, mode: str) -> None:
        self._test = scan.TESTS[mode]
        self._kinds = [scan.NAN, scan.INF] if mode == "any" else [self._test]
        #: The ids of the latest arrays found clean. An op in place leaves no other evidence.
        self._clean: deque[int] = deque(maxlen=_REMEMBERED_OUTPUTS)
        self.forget: Callable[[], None] = self._clean.clear

    def passes(
        self, op: Op, names: tuple[str, ...], arguments: Any, output: Any, within: Op | None
    ) -> bool:
        """Return whether all that the op wrote is free of the values looked for."""
        if within and not _writes_the_result(op, within):
            self.forget()
            return True
        kind = type(output)
        if kind is np.float64 and math.isfinite(output):
            return True
        if kind is np.ndarray and writes_just(output, op, names, arguments):
            if output.dtype.kind in "fc" and scan.array_holds(output, self._test):
                return False
            self._clean.append(id(output))
            return True
        # It may be new and uninitialised, at the address of one that was clean.
        while op.name != "setitem" and id(output) in self._clean:
            self._clean.remove(id(output))
        return not self._spoilt(Invocation(op, names, arguments, output))

    def error(self, call: Invocation, within: Op | None, caller: Caller) -> PanicError | None:
        """Describe an op that did not pass; None if another thread has mended its output."""
        if not (spoilt := self._spoilt(call)):
            return None
        counts = {
            kind: number
            for kind in self._kinds
            if (number := sum(scan.count(written.part, kind) for written in spoilt))
        }
        count = sum(scan.count(written.part, self._test) for written in spoilt)
        found = " and ".join(f"{number:,} {kind.label}" for kind, number in counts.items())
        if len(counts) > 1:
            found = f"{count:,} non-finite values ({found})"
        name = (within or call.op).name
        index, where = self._first(call, spoilt[0])
        if name in _READERS:
            # They give the values their shape afterwards.
            values = spoilt[0].part.values
            index = (int(np.ravel_multi_index(index, values.shape)) if index else 0,)
            where = f"among {values.size:,} values, the first at flat index {index[0]}"
            origin = Origin(True, "Inherited: they were read from the input.")
        else:
            origin = origin_of(call, list(counts), self._clean)
            if within and origin.inherited:
                origin = Origin(True, "Inherited: they come from the fill value.")
        lines = (
            f"{printable(name)} gave {found} {where}",
            f"  {caller.location}: {caller.expression}".removesuffix(": "),
            f"  {origin.explanation}",
        )
        error = PanicError("\n".join(lines))
        error.op, error.count, error.index, error.inherited = name, count, index, origin.inherited
        error.location, error.expression = caller
        return error

    def _spoilt(self, call: Invocation) -> list[Written]:
        test = self._test
        return [written for written in written_by(call, test) if scan.holds(written.part, test)]

    def _first(self, call: Invocation, written: Written) -> tuple[tuple[int, ...], str]:
        array, index = written.part.values, scan.first_index(written.part, self._test)
        if written.selector:
            array = scan.plain(call.output)
            index = index_in_destination(call, written.selector, index)
        dtype = dtype_name(array.dtype.str)
        if not index:
            return index, f"as a {dtype} scalar"
        shape = ",".join(map(str, array.shape))
        position = index[0] if len(index) == 1 else index
        return index, f"in {dtype}[{shape}], the first at index {position}"


def _writes_the_result(op: Op, within: Op) -> bool:
    """Other ops inside NumPy's plain Python functions may use NaN for NumPy's own ends."""
    return within.name in _READERS or (within.name, op.name) == ("full", "copyto")
