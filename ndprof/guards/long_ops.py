"""Warns of ops that take too long, in the form that compilers use."""

import contextlib
import sys
from collections.abc import Callable

from ndprof.guards.caller import describe_caller, outwards, working_directory
from ndprof.model.calls import Op
from ndprof.text.terminal import printable
from ndprof.text.wording import duration

#: Gets what tells a site from the others, and the warning.
Emit = Callable[[str, str], None]


def write_to_stderr(site: str, warning: str) -> None:
    # Not `warnings.warn`, which the program's filters could turn into an exception.
    with contextlib.suppress(AttributeError, OSError, ValueError):  # it is missing or closed
        sys.stderr.write(warning + "\n")
        sys.stderr.flush()


class LongOpWarner:
    """Reports each expression once, however many call stacks lead to it."""

    def __init__(self, limit_ms: float, emit: Emit = write_to_stderr) -> None:
        self._limit_ms = limit_ms
        self._emit = emit
        self._directory = working_directory()
        self._reported: set[str] = set()

    def __call__(self, op: Op, elapsed_ns: int) -> None:
        frames = list(outwards(sys._getframe().f_back))
        location, expression = describe_caller(frames[0] if frames else None, self._directory)
        site = f"{location} {op.name} {expression}"
        if site in self._reported:
            return
        self._reported.add(site)
        warning = (
            f"{location}: warning: {printable(op.name)} took {duration(elapsed_ns)}, "
            f"over the limit of {self._limit_ms:g} ms{': ' * bool(expression)}{expression}"
        )
        if len(frames) > 1:
            location, expression = describe_caller(frames[-1], self._directory)
            warning += f"\n{location}: note: called from {expression or 'here'}"
        self._emit(site, warning)
