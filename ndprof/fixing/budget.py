"""How long the search may go on."""

import time

#: Unless the user says otherwise: this long, or this many times the first run if that is longer.
_LEAST_SECONDS, _RUNS = 45.0, 7


class Budget:
    def __init__(self, seconds: float | None) -> None:
        self._given, self._started = seconds, time.monotonic()
        self.seconds = _LEAST_SECONDS if seconds is None else seconds

    def fit_to(self, run_seconds: float) -> None:
        if self._given is None:
            self.seconds = max(_LEAST_SECONDS, _RUNS * run_seconds)

    @property
    def left(self) -> float:
        return self.seconds - (time.monotonic() - self._started)
