"""A hooked callable of pyopencl, and one call of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import cython
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.native import Flag, Native, Obj, Objs, Pointer, Size, u64
from cython.cimports.ndprof.capture.core.operations import Operation
from cython.cimports.ndprof.capture.core.signature import MAX_ARGUMENTS, Arguments
from cython.cimports.ndprof.capture.opencl.queues import Track
from msgspec.structs import replace

from ndprof.capture.opencl.catalog import PLUMBING
from ndprof.model.calls import Op
from ndprof.model.device import Command

MAX_VARIANTS = 4096
READ: tuple[str, ...] = tuple(
    """
    queue kernel self flags size pool hostbuf is_blocking allow_empty_ndrange region
    program options name src dst svm mem_objects
    """.split()  # noqa: SIM905
)


@cython.no_gc
@cython.cclass
class Entry:
    """With no `op`, calls are not counted, and only go through `before` and `after`."""

    original: Native
    function: object
    latest: Operation | None
    latest_device: object
    latest_kernel: object
    latest_command: object
    #: The position of each parameter of `READ`, or -1.
    at: list[Size]

    def __init__(
        self, op: Op | None, parameters: Sequence[str] = (), destination: str = "", form: str = ""
    ) -> None:
        """The arguments are as in the catalog."""
        self.op, self.command = op, op and op.command
        self.reflected, self.in_place = form == "reflected", form == "in place"
        self.constructs = form == "constructor"
        self.positions = {name.lstrip("-"): at for at, name in enumerate(parameters)}
        for number in range(len(READ)):
            self.at[number] = self.positions.get(READ[number], -1)
        self.launches = op is not None and not op.name
        self.hidden_names = PLUMBING | {name[1:] for name in parameters if name[0] == "-"}
        self.hidden = 0
        for name in self.hidden_names.intersection(self.positions):
            self.hidden |= cython.cast(u64, 1) << cython.cast(Size, self.positions[name])
        self.shown = tuple([name for name in self.positions if name not in self.hidden_names])
        if self.in_place:
            self.shown += ("out",)
        self.destination = destination
        self.operations: dict[object, Operation] = {}
        #: Gets the arguments and the keywords, and returns others to try first, or None.
        self.before: Callable[..., Any] | None = None
        #: Gets the arguments, the keywords and the result, and returns the result or an error.
        self.after: Callable[..., Any] | None = None
        #: Whether `after` must also see the calls that are made while ndprof's own code runs.
        self.always = False

    def takes(self, parameter: Size) -> Flag:
        return self.at[parameter] >= 0

    def operation(self, device: str, kernel: Any, command: Any) -> Operation:
        """Return the variant for a device, and for the name and the program of a kernel."""
        same: Flag = kernel is self.latest_kernel and command is self.latest_command
        if not (same and device is self.latest_device):
            key = device, kernel, command
            self.latest = self.operations.get(key) or self.new_operation(*key)
            self.latest_device, self.latest_kernel, self.latest_command = key
        return self.latest

    def new_operation(self, device: str, kernel: Any, command: Any) -> Operation:
        if len(self.operations) == MAX_VARIANTS:
            self.operations.clear()
        assert self.op is not None
        name = self.op.name or f"kernel.{kernel[0]}"
        op = replace(
            self.op, name=name, device=device, command=command, kernel=kernel[0], program=kernel[1]
        )
        operation: Operation = Operation(op, self.shown)
        self.operations[device, kernel, command] = operation
        if self.destination:
            operation.destination = self.shown.index(self.destination)
        operation.quiet_failure |= command is Command.FETCH  # as `hasattr` asks for
        return operation


@cython.no_gc
@cython.freelist(8)
@cython.cclass
class Invocation:
    """The arguments of a running call, borrowed, in the vectorcall convention."""

    entry: Entry
    values: Objs
    positional: Size
    flagged_count: Pointer
    keywords: Obj
    operation: Operation
    command: object
    track: Track | None

    def forward(self) -> Obj:
        function = cython.cast(Pointer, self.entry.function)
        return self.entry.original(function, self.values, self.flagged_count, self.keywords)

    def given(self, parameter: Size, default: Any = None) -> Any:
        position: Size = self.entry.at[parameter]
        if 0 <= position < self.positional:
            return cython.cast(object, self.values[position])
        for keyword in range(c.Py_SIZE(self.keywords) if self.keywords else 0):
            if cython.cast(tuple, self.keywords)[keyword] == READ[parameter]:
                return cython.cast(object, self.values[self.positional + keyword])
        return default

    def unpacked(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        names = cython.cast(tuple, self.keywords) if self.keywords else ()
        count: Size = self.positional + len(names)
        values = tuple([cython.cast(object, self.values[at]) for at in range(count)])
        return values[: self.positional], dict(zip(names, values[self.positional :], strict=True))

    def show(self, arguments: Arguments) -> None:
        """Fill in the arguments that rows describe, as NumPy would have been given them."""
        entry: Entry = self.entry
        count: Size = 0
        for position in range(min(self.positional, MAX_ARGUMENTS - 1)):
            if not (entry.hidden >> position) & 1:
                arguments.values[count] = self.values[position]
                count += 1
        if entry.reflected and count == 2:
            arguments.values[0], arguments.values[1] = self.values[1], self.values[0]
        elif entry.in_place and count == 2:
            arguments.values[2], count = self.values[0], 3
        arguments.positional = count
        for keyword in range(c.Py_SIZE(self.keywords) if self.keywords else 0):
            name = cython.cast(tuple, self.keywords)[keyword]
            shown = type(name) is str and name not in entry.hidden_names and name[:1] != "_"
            if shown and count < MAX_ARGUMENTS:
                arguments.names[count - arguments.positional] = cython.cast(Obj, name)
                arguments.values[count] = self.values[self.positional + keyword]
                count += 1
        arguments.count = count
