"""What ndprof does inside each process of a run: record, and at the end hand over or report."""

import os
import sys
from _thread import get_ident

from ndprof.processes import CAPTURE_VARIABLE, FOLDER_VARIABLE, REPORT_VARIABLE
from ndprof.processes.exits import Exits
from ndprof.processes.imports import ImportWatcher, OwnImports, program_folder
from ndprof.processes.inheritance import Inheritance
from ndprof.processes.interrupts import CtrlC

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ndprof.capture.recording import Recording
    from ndprof.model.data import ProfileData
    from ndprof.processes.leader import Leader
    from ndprof.processes.parts import Part

#: Frames that the profiler's own work may need, even where the program has reached its limit.
_HEADROOM = 1000
#: How long SIGTERM waits for a compiled call to return. The whole profile depends on the leader.
_LEADER_GRACE_SECONDS, _CHILD_GRACE_SECONDS = 30, 5
#: Resource trackers outlive the program, and loky's imports NumPy. Replay's ops are ndprof's own.
_NOT_THE_PROGRAM = (".resource_tracker import main", "ndprof.pricing.child import main")


def start() -> None:
    """Called before the program, in every Python process of the run."""
    command = " ".join(sys.orig_argv) if sys.argv[:1] == ["-c"] else ""
    if not any(helper in command for helper in _NOT_THE_PROGRAM):
        Agent().start()


class Agent:
    """The first process records from its start. A child does from when it imports NumPy."""

    def __init__(self) -> None:
        self._capture = os.environ[CAPTURE_VARIABLE]
        self._folder: str | None = None
        self._pid = os.getpid()
        self._exits = Exits(self)
        self._inheritance: Inheritance | None = None
        self._recording: Recording | None = None
        self._leader: Leader | None = None
        self._part: Part | None = None
        #: By thread, the promise for the child of its latest `fork`, until that makes its own.
        self._forking: dict[int, Part] = {}

    def start(self) -> None:
        if REPORT_VARIABLE in os.environ:
            with OwnImports([program_folder()]):
                from ndprof.processes.leader import Leader

                leader = Leader()
                leader.begin(self._record)
                self._leader = leader
                self._exits.catch_signals(_LEADER_GRACE_SECONDS)
        if folder := os.environ.get(FOLDER_VARIABLE):
            self._folder, self._inheritance = folder, Inheritance(folder)
        ImportWatcher("numpy", self._take_part)

    def _record(self) -> None:
        from ast import literal_eval

        from ndprof.capture.recording import Recording
        from ndprof.profiler import capture_options

        # Its own, so that the program's use of `OpProfiler` takes nothing from the run.
        recording = Recording()
        recording.start(capture_options(**literal_eval(self._capture)))
        self._recording = recording
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)

    def _take_part(self) -> None:
        if self._leader or self._part or not self._folder:
            return
        with OwnImports():
            from contextlib import suppress

            from ndprof.errors import UnsupportedError

            with suppress(UnsupportedError):  # the promise that is not kept will show in the report
                if not self._recording:
                    self._record()
                self._exits.catch_signals(_CHILD_GRACE_SECONDS)
        # Last, because a pool may end a child at any moment, and until now it has nothing to lose.
        self._promise_part()

    def _promise_part(self) -> None:
        self._pid, self._part = os.getpid(), self._new_part()
        self._part.promise()

    def _new_part(self) -> "Part":
        assert self._folder
        with OwnImports():
            from ndprof.processes.parts import Part

        return Part(self._folder)

    def _before_fork(self) -> None:
        # A fork server outlives the program, and makes no ops after its imports.
        if _caller() == "multiprocessing.forkserver":
            self._hand_over()
        # The program may end before the child has had a turn to run.
        if self._folder and "numpy" in sys.modules:
            self._forking[get_ident()] = part = self._new_part()
            part.promise()

    def _after_fork(self) -> None:
        if self._leader:
            self._leader.abdicate()
        self._leader = self._part = None
        if self._recording and not self._folder:
            self._recording.stop()
        # `subprocess` runs this for a `preexec_fn`, and then calls `exec` from C.
        elif "numpy" in sys.modules and _caller() != Inheritance.__module__:
            self._take_part()
        self._withdraw_parents_promise()
        if not self._part:
            self._exits.release_signals()

    def _withdraw_parents_promise(self) -> None:
        promised = self._forking.get(get_ident())
        if promised and promised.pid != os.getpid():
            promised.withdraw()

    def exiting(self, *, flush: bool, hurry: bool) -> None:
        self._withdraw_parents_promise()  # a signal may have come before `_after_fork` did
        # A child that was forked from C, or only a moment ago, holds its parent's counts.
        if self._pid != os.getpid() or not (self._leader or self._part):
            return
        if (limit := sys.getrecursionlimit()) < 1_000_000:
            sys.setrecursionlimit(limit + _HEADROOM)
        # People press it twice, and the second must not cost them the profile.
        with CtrlC(raises=False):
            if self._recording:
                self._recording.stop()
            if leader := self._leader:
                self._leader = None
                with OwnImports():
                    leader.conclude(self._snapshot, flush=flush, hurry=hurry)
            else:
                self._hand_over()

    def replacing(self, path: object, argv: "list[Any]", env: "Any") -> "Any":
        if not self._leader:
            self._hand_over()
            return self._inheritance.mended(argv, env) if self._inheritance else env
        if self._leader.will_start_again(path, argv, env) and self._inheritance:
            self._promise_part()
            self._hand_over()
            env = self._inheritance.mended(argv, env)
            return {**(os.environ if env is None else env), REPORT_VARIABLE: self._leader.settings}
        self.exiting(flush=False, hurry=False)
        return env

    def not_replaced(self) -> None:
        if self._recording and self._recording.running:
            self._take_part()

    def _hand_over(self) -> None:
        if self._part and self._recording:
            with OwnImports():
                self._part.deliver(self._snapshot())
            self._part = None
            self._recording.reset()

    def _snapshot(self) -> "ProfileData":
        assert self._recording
        return self._recording.snapshot()


def _caller() -> object:
    """Return the name of the module that called `fork`."""
    frame = sys._getframe(1).f_back
    return frame and frame.f_globals.get("__name__")
