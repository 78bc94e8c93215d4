"""The duties of a run's first process: send its tables to the reporter, and wait for the report."""

import contextlib
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from ndprof.capture.core.ending import await_report, send
from ndprof.capture.snapshot import Tables
from ndprof.model.record import to_msgpack
from ndprof.processes import JOB_VARIABLE
from ndprof.processes.imports import OwnImports
from ndprof.processes.inheritance import is_isolated, is_python
from ndprof.processes.job import Job, open_channel
from ndprof.processes.launch import withdraw_variables
from ndprof.processes.parts import FINAL, Handover, Part
from ndprof.unmocked import system

#: The variables that decide how many threads NumPy's libraries use, and which device.
_STEERING = re.compile(
    r"(OPENBLAS|MKL|OMP|BLIS|VECLIB|NPY|NUMPY|OCL|POCL|PYOPENCL)_\w+|\w+_VISIBLE_DEVICES", re.ASCII
)
_SECOND_REPORTER = "from ndprof.processes.reporter import main; main()"
_SIGKILL = 9


class Leader:
    """Made before the program starts."""

    def __init__(self) -> None:
        self.job = Job.parse(os.environ.pop(JOB_VARIABLE))
        self.notes: list[str] = []
        self._identity = _identity(self.job.channel) if self.job.reporter else None
        self.keep_channel(across_exec=False)
        self._environment, self._python = dict(os.environ), sys.executable
        withdraw_variables(self._environment)
        if not self.job.children:
            withdraw_variables(os.environ)

    def keep_channel(self, *, across_exec: bool) -> None:
        if self._has_channel():
            system.set_inheritable(self.job.channel, across_exec)

    def abdicate(self) -> None:
        """Called in a forked child, whose copy of the channel would hide the leader's death."""
        if self._has_channel():
            system.close(self.job.channel)

    def will_start_again(self, path: object, argv: Sequence[Any], env: Any) -> bool:
        """Whether ndprof is sure to be there after this `exec`, and so to report in the end."""
        if not is_python(argv):
            return False
        with OwnImports():
            import shutil
            from pathlib import Path

        # Python finds its packages by the name that it is called by.
        called = shutil.which(os.fsdecode(argv[0]), path=os.pathsep.join(os.get_exec_path(env)))
        home = Path(sys.executable).parent
        same = all(isinstance(p, str) and Path(p).parent == home for p in (path, called))
        if self.job.children and self.job.reporter and same and not is_isolated(argv):
            return True
        self.notes.append("The program went on in another Python, by exec. Those ops are missing.")
        return False

    def conclude(self, tables: Tables, part: Part, *, at_exit: bool) -> int:
        """Hand over, and wait for the report. Return the status that a failure calls for, or 0.

        With `at_exit` the wait follows the shutdown of the interpreter, and sets the status itself.
        """
        entries = list(os.environ.items())
        handover = Handover(tables, {name: it for name, it in entries if _STEERING.fullmatch(name)})
        if self.job.reporter and self._send(to_msgpack(handover)):
            part.withdraw()
            return await_report(self.job.channel, self.job.reporter, at_exit=at_exit)
        part.write(handover, FINAL)
        return 0

    def _send(self, message: bytes) -> bool:
        intact = self._has_channel()
        if intact and send(self.job.channel, message):
            return True
        # The reporter was killed, or else the program has closed every file that it did not know.
        first = self.job.reporter
        try:
            self._start_second_reporter()
        except (OSError, ImportError):
            return False
        if not intact:
            with contextlib.suppress(OSError):
                system.kill(first, _SIGKILL)
        return bool(send(self.job.channel, message))

    def _start_second_reporter(self) -> None:
        with OwnImports():
            self.job.channel, other_end = open_channel()
        self.job.reporter = system.posix_spawn(
            self._python,
            [self._python, "-P", "-c", _SECOND_REPORTER, str(self.job)],
            self._environment,
            file_actions=[(system.POSIX_SPAWN_DUP2, other_end, 0)],
        )
        system.close(other_end)

    def _has_channel(self) -> bool:
        return self._identity is not None and _identity(self.job.channel) == self._identity


def _identity(descriptor: int) -> tuple[int, int] | None:
    try:
        status = system.fstat(descriptor)
    except OSError:
        return None
    return status.st_dev, status.st_ino
