"""Tells when a worker of `multiprocessing.Pool` starts a task, and when it has finished one.

Leaving `with Pool()` terminates the workers, and on Windows no handler runs then. So a worker has
to save its ops before it sends a result.
"""

import sys
from collections.abc import Callable
from typing import Any

_WORKER = ("multiprocessing.pool", "worker")


class PoolTasks:
    """Takes the place of the pickler that a pool's queues use for each task and each result."""

    def __init__(self, started: Callable[[], None], finished: Callable[[], None]) -> None:
        self._started, self._finished = started, finished
        # A spawned worker may import NumPy before the queues.
        self.is_watching = not {"multiprocessing.spawn", "multiprocessing.queues"}.isdisjoint(
            sys.modules
        )
        if self.is_watching:
            from multiprocessing import queues

            self._pickler = vars(queues)["_ForkingPickler"]
            vars(queues)["_ForkingPickler"] = self

    def loads(self, *arguments: Any) -> Any:
        if _called_by_worker():
            self._started()
        return self._pickler.loads(*arguments)

    def dumps(self, *arguments: Any) -> Any:
        content = self._pickler.dumps(*arguments)
        if _called_by_worker():
            self._finished()
        return content


def _called_by_worker() -> bool:
    caller = sys._getframe(2).f_back  # past the pickler's method and the queue's
    return bool(caller and (caller.f_globals.get("__name__"), caller.f_code.co_name) == _WORKER)
