"""The files through which each process hands its tables to the reporter.

A process has one file, whose suffix tells its state. It is empty until the first checkpoint.
"""

import contextlib
import os

import msgspec

from ndprof.capture.snapshot import Tables
from ndprof.model.record import to_msgpack
from ndprof.processes.losses import log_loss
from ndprof.unmocked import system, write_bytes

#: It is recording; it is a worker without a task; it has ended.
OPEN, IDLE, FINAL = "open", "idle", "final"


class Handover(msgspec.Struct, frozen=True):
    tables: Tables
    #: What the program set in its environment to steer NumPy, BLAS or OpenCL. Replay needs it too.
    variables: dict[str, str] = {}


class Part:
    """One process's promise of its tables. No failure here may disturb the process."""

    def __init__(self, folder: str, state: str = OPEN) -> None:
        self.pid = system.getpid()
        self._folder, self._name = folder, f"{self.pid}-{system.urandom(4).hex()}"
        self._state = state
        self._logged = False

    def promise(self) -> None:
        try:
            write_bytes(self._path(self._state), b"")
        except OSError as error:
            self._log(str(error.errno))

    def withdraw(self) -> None:
        self._remove(self._state)
        self._log("")

    def write(self, handover: Handover, state: str) -> None:
        try:
            write_bytes(self._path("draft"), to_msgpack(handover))
            system.replace(self._path("draft"), self._path(state))
        except OSError as error:
            self._remove("draft")
            self._log(str(error.errno))
            return
        if state != self._state:
            self._remove(self._state)
        self._state = state
        self._log("")

    def reopen(self) -> None:
        if self._state == IDLE:
            with contextlib.suppress(OSError):
                system.replace(self._path(IDLE), self._path(OPEN))
                self._state = OPEN

    @property
    def is_idle(self) -> bool:
        return self._state == IDLE

    def _path(self, suffix: str) -> str:
        return f"{self._folder}{os.sep}{self._name}.{suffix}"

    def _remove(self, suffix: str) -> None:
        with contextlib.suppress(OSError):
            system.unlink(self._path(suffix))

    def _log(self, cause: str) -> None:
        if self._logged != bool(cause):
            self._logged = bool(cause)
            log_loss(self._folder, self._name, cause)
