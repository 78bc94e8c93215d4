"""Tells when a worker of `multiprocessing.Pool` starts a task, and when it has finished one.

Leaving `with Pool()` terminates the workers, and on Windows no handler runs then. So a worker has
to save its ops before it sends a result.
"""

import sys
from collections.abc import Callable
from typing import Any

_WORKER = ("multiprocessing.pool", "worker")


def is_starting_worker() -> bool:
    """Whether this is a pool's worker that is still importing the program."""
    module = sys.modules.get("multiprocessing.process")
    process = module.current_process() if module else None
    return bool(process and getattr(process, "_inheriting", False) and "PoolWorker" in process.name)


class PoolTasks:
    """Takes the place of the pickler that a pool's queues use for each task and each result."""

    def __init__(self, started: Callable[[], None], finished: Callable[[], None]) -> None:
        self._started, self._finished = started, finished
        # A spawned worker may import NumPy before the queues.
        self.is_watching = any(f"multiprocessing.{it}" in sys.modules for it in ("spawn", "queues"))
        if self.is_watching:
            from multiprocessing import queues

            self._pickler = vars(queues)["_ForkingPickler"]
            vars(queues)["_ForkingPickler"] = self

    def stop(self) -> None:
        vars(sys.modules["multiprocessing.queues"])["_ForkingPickler"] = self._pickler
        self.is_watching = False

    def __getattr__(self, name: str) -> Any:
        """Queues call the real methods themselves, so that their tracebacks gain no frame."""
        caller = sys._getframe(1).f_back
        if caller and (caller.f_globals.get("__name__"), caller.f_code.co_name) == _WORKER:
            if name == "loads":
                return self._load_task
            self._finished()
        return getattr(self._pickler, name)

    def _load_task(self, content: bytes) -> object:
        task = self._pickler.loads(content)
        if task is not None:  # which tells the worker to end
            self._started()
        return task
