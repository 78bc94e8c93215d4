"""What ndprof does inside each process of a run: record, take checkpoints, and hand over."""

import os
import sys
from _thread import get_ident

from ndprof.processes import CAPTURE_VARIABLE, FOLDER_VARIABLE, JOB_VARIABLE
from ndprof.processes.exits import Exits
from ndprof.processes.imports import ImportWatcher, OwnImports, program_folder
from ndprof.processes.inheritance import Inheritance
from ndprof.unmocked import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ndprof.model.ending import Ending
    from ndprof.processes.leader import Leader
    from ndprof.processes.parts import Part
    from ndprof.processes.pool_tasks import PoolTasks
    from ndprof.processes.recorder import Recorder

#: How long SIGTERM waits for compiled code that keeps the GIL. A child must seem to end at once.
_LEADER_GRACE_SECONDS, _CHILD_GRACE_SECONDS = 30, 0.4
#: Resource trackers outlive the program, and loky's imports NumPy. Replay's ops are ndprof's own.
_NOT_THE_PROGRAM = (".resource_tracker", "ndprof.pricing.child", "ndprof.processes.reporter")


def start() -> None:
    """Called before the program, in every Python process of the run."""
    if JOB_VARIABLE in os.environ or not _is_helper():
        Agent().start()


def _is_helper() -> bool:
    program = "".join(sys.orig_argv[-len(sys.argv) :][:1])
    if sys.argv[:1] == ["-c"]:
        return any(f"{helper} import main" in program for helper in _NOT_THE_PROGRAM)
    # A run inside this one forks a reporter of its own.
    return os.path.basename(program) == "ndprof"  # noqa: PTH119


class Agent:
    """The first process records from its start. A child does from when it imports NumPy."""

    def __init__(self) -> None:
        self._capture = os.environ[CAPTURE_VARIABLE]
        self._folder: str | None = None
        self._exits = Exits(self)
        self._inheritance: Inheritance | None = None
        self._recorder: Recorder | None = None
        self._leader: Leader | None = None
        self._part: Part | None = None
        self._pool_tasks: PoolTasks | None = None
        #: By thread, the promise for the child of its latest `fork`, until that makes its own.
        self._forking: dict[int, Part] = {}

    def start(self) -> None:
        if JOB_VARIABLE in os.environ:
            with OwnImports([program_folder()]):
                self._lead()
        if folder := os.environ.get(FOLDER_VARIABLE):
            self._folder, self._inheritance = folder, Inheritance(folder)
        ImportWatcher("numpy", self._take_part)

    def _lead(self) -> None:
        from ndprof.errors import NdprofError
        from ndprof.processes.leader import Leader
        from ndprof.processes.parts import Part

        self._leader = leader = Leader()
        try:
            self._record(_LEADER_GRACE_SECONDS)
        except NdprofError as error:  # the program must not run unprofiled
            print(f"ndprof: error: {error}", file=sys.stderr, flush=True)
            os._exit(1)
        self._part = Part(leader.job.folder)

    def _record(self, grace_seconds: float) -> None:
        from ndprof.capture.core import watchdog
        from ndprof.processes.recorder import FIRST_CHECKPOINT_SECONDS, Recorder

        self._exits.watch(grace_seconds)
        watchdog.start(self._on_time, self._exits.terminate, FIRST_CHECKPOINT_SECONDS)
        if not self._recorder:
            self._recorder = Recorder(self._capture, is_main_program=bool(self._leader))
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)

    def _take_part(self) -> None:
        if self._leader or self._part or not self._folder:
            return
        with OwnImports():
            from ndprof.errors import UnsupportedError
            from ndprof.processes.parts import IDLE, OPEN, Part
            from ndprof.processes.pool_tasks import PoolTasks, is_starting_worker

            try:
                self._record(_CHILD_GRACE_SECONDS)
            except UnsupportedError:
                self._exits.release_signals()  # the promise that is not kept shows in the report
            if not (self._pool_tasks and self._pool_tasks.is_watching):
                self._pool_tasks = PoolTasks(self._task_started, self._task_finished)
        # Last, because a pool may end a child at any moment, and until now it has nothing to lose.
        self._part = Part(self._folder, IDLE if is_starting_worker() else OPEN)
        self._exits.exclusively(self._part.promise)

    def _on_time(self) -> float:
        if not self._leader or self._leader.job.saves:
            self._with_part(lambda recorder, part: recorder.checkpoint(part))
        return self._recorder.seconds_to_next_checkpoint() if self._recorder else 1

    def _task_started(self) -> None:
        self._with_part(lambda recorder, part: part.reopen())
        if self._pool_tasks and self._recorder and not self._recorder.saves_each_task:
            self._pool_tasks.stop()

    def _task_finished(self) -> None:
        self._with_part(lambda recorder, part: recorder.task_finished(part))

    def _with_part(self, work: "Callable[[Recorder, Part], None]") -> None:
        def if_recording() -> None:
            # A child that was forked from C, or only a moment ago, holds its parent's counts.
            if self._recorder and self._part and self._part.pid == system.getpid():
                work(self._recorder, self._part)

        self._exits.exclusively(if_recording)

    def _before_fork(self) -> None:
        from ndprof.processes.parts import Part

        # A fork server outlives the program, and makes no ops after its imports.
        if _caller() == "multiprocessing.forkserver":
            self._hand_over(None)
        # The program may end before the child has had a turn to run.
        if self._folder and "numpy" in sys.modules:
            self._forking[get_ident()] = part = Part(self._folder)
            part.promise()

    def _after_fork(self) -> None:
        assert self._recorder
        if self._leader:
            self._leader.abdicate()
        self._leader = self._part = None
        self._recorder.is_child = True
        if not self._folder:
            self._recorder.recording.stop()
        # `subprocess` runs this for a `preexec_fn`, and then calls `exec` from C.
        elif "numpy" in sys.modules and _caller() != Inheritance.__module__:
            self._take_part()
        self._withdraw_parents_promise()
        if not self._part:
            self._exits.release_signals()

    def _withdraw_parents_promise(self) -> None:
        promised = self._forking.get(get_ident())
        if promised and promised.pid != system.getpid():
            promised.withdraw()

    def exiting(self, ending: "Ending", *, at_exit: bool) -> int:
        self._withdraw_parents_promise()  # a signal may have come before `_after_fork` did
        recorder, part, leader = self._recorder, self._part, self._leader
        if not (recorder and part and part.pid == system.getpid()):
            return 0
        recorder.release_reserve()
        if at_exit:  # otherwise a thread that has been stopped for good may hold its lock
            recorder.recording.stop()
        if not leader:
            self._hand_over(ending)
            return 0
        self._leader = self._part = None
        return leader.conclude(recorder.tables(ending, leader.notes), part, at_exit=at_exit)

    def replacing(self, path: object, argv: "list[Any]", env: "Any") -> "Any":
        leader = self._leader
        if leader and not leader.will_start_again(path, argv, env):
            from ndprof.model.ending import EndedBy, Ending

            self.exiting(Ending(EndedBy.EXEC), at_exit=False)
            return env
        self._hand_over(None)
        env = self._inheritance.mended(argv, env) if self._inheritance else env
        if not leader:
            return env
        leader.keep_channel(across_exec=True)
        return {**(os.environ if env is None else env), JOB_VARIABLE: str(leader.job)}

    def not_replaced(self) -> None:
        if self._leader:
            from ndprof.processes.parts import Part

            self._leader.keep_channel(across_exec=False)
            self._part = self._part or Part(self._leader.job.folder)
        elif self._recorder and self._recorder.is_child:
            self._take_part()

    def _hand_over(self, ending: "Ending | None") -> None:
        if self._part and self._recorder and self._part.pid == system.getpid():
            part, self._part = self._part, None
            self._recorder.deliver(part, ending)
            if not ending:  # the process goes on
                self._recorder.recording.reset()


def _caller() -> object:
    """Return the name of the module that called `fork`."""
    frame = sys._getframe(1).f_back
    return frame and frame.f_globals.get("__name__")
