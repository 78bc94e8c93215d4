"""How long the search may go on."""

import time

#: Unless the user says otherwise: this long, and so many times what a run takes beyond a short one.
_LEAST_SECONDS, _RUNS, _SHORT_SECONDS = 45.0, 7, 2.5


class Budget:
    def __init__(self, seconds: float | None) -> None:
        self._given, self._started = seconds, time.monotonic()
        self.seconds = _LEAST_SECONDS if seconds is None else seconds

    def fit_to(self, run_seconds: float) -> None:
        if self._given is None:
            self.seconds = _LEAST_SECONDS + _RUNS * max(run_seconds - _SHORT_SECONDS, 0)

    @property
    def left(self) -> float:
        return self.seconds - (time.monotonic() - self._started)
