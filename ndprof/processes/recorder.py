"""One process's recording, and the checkpoints that keep it from being lost with the process."""

import contextlib
import os
import sys
import time
from ast import literal_eval
from collections.abc import Sequence

from msgspec.structs import replace

from ndprof.capture.recording import Recording
from ndprof.capture.snapshot import Tables
from ndprof.capture.sources import COMMAND
from ndprof.model.ending import EndedBy, Ending
from ndprof.model.record import NOWHERE
from ndprof.processes.parts import FINAL, IDLE, OPEN, Handover, Part
from ndprof.profiler import capture_options

#: Checkpoints come each time the run has doubled in length, so a short job that is killed has one.
FIRST_CHECKPOINT_SECONDS = 0.25
_LONGEST_INTERVAL_SECONDS = 15
#: Where SIGTERM can save a pool's worker too, checkpoints after its tasks get this much CPU time.
_TASK_ALLOWANCE_NS = 150_000_000
#: Given back at the end, so that a program that has run out of memory can still hand over.
_RESERVE_BYTES = 2**21
_BOOTSTRAPS = ("multiprocessing.spawn import spawn_main", "multiprocessing.forkserver import main")
_UNFINISHED = Ending(EndedBy.PARTIAL)


class Recorder:
    def __init__(self, capture: str, *, is_main_program: bool) -> None:
        """`capture` spells the options. Forked children of the main program run its code too."""
        self._runs_other_command = not is_main_program and "-c" in sys.orig_argv
        self._reserve = bytes(_RESERVE_BYTES)  # never touched, so it is only address space
        self._tasks_ns, self._cpu_ns = 0, time.thread_time_ns  # before any mock
        self._has_saved_task = False
        self.is_child = not is_main_program
        # Its own, so that the program's use of `OpProfiler` takes nothing from the run.
        self.recording = Recording()
        self.recording.start(capture_options(**literal_eval(capture)))

    def checkpoint(self, part: Part) -> None:
        with contextlib.suppress(MemoryError):
            if not part.is_idle:
                self._write(part, _UNFINISHED, OPEN)
            elif not (self._has_saved_task or self.recording.is_empty):
                self._write(part, None, IDLE)  # the ops of a worker's imports and initializer

    def seconds_to_next_checkpoint(self) -> float:
        age = self.recording.wall_ns / 1e9
        return min(max(age, FIRST_CHECKPOINT_SECONDS), _LONGEST_INTERVAL_SECONDS)

    @property
    def saves_each_task(self) -> bool:
        return self._tasks_ns < _TASK_ALLOWANCE_NS or os.name != "posix"

    def task_finished(self, part: Part) -> None:
        started_ns = self._cpu_ns()
        self._write(part, None, IDLE)
        self._has_saved_task = True
        self._tasks_ns += self._cpu_ns() - started_ns

    def release_reserve(self) -> None:
        self._reserve = b""

    def deliver(self, part: Part, ending: Ending | None) -> None:
        """Write the last part, or take the promise back if there is nothing to tell."""
        if self.recording.is_empty:
            part.withdraw()
        else:
            self._write(part, ending, FINAL)

    def tables(self, ending: Ending | None, notes: Sequence[str] = ()) -> Tables:
        tables = self.recording.tables()
        endings = (replace(ending, child=self.is_child),) if ending else ()
        data = replace(tables.data, endings=endings, notes=(*tables.data.notes, *notes))
        tables = replace(tables, data=data)
        return _without_command(tables) if self._runs_other_command else tables

    def _write(self, part: Part, ending: Ending | None, state: str) -> None:
        part.write(Handover(self.tables(ending)), state)


def _without_command(tables: Tables) -> Tables:
    """A child's `-c` text may hold data, and multiprocessing's would pass for the user's code."""
    data = tables.data
    bootstrap = any(start in word for word in sys.orig_argv for start in _BOOTSTRAPS)
    roots = {node.frame for node in data.stacks if node.parent == NOWHERE}
    frames = list(data.frames)
    for index, frame in enumerate(frames):
        if frame.filename == COMMAND and not bootstrap:
            frames[index] = replace(frame, filename="<child -c>")
        elif frame.filename == COMMAND and index in roots:
            frames[index] = replace(frame, filename="<multiprocessing>", library="stdlib")
    evidence = tuple(item for item in tables.evidence if item.filename != COMMAND)
    return Tables(replace(data, frames=tuple(frames)), evidence)
