"""Lets causes measure on a device, where that is possible and within the replay budget."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from ndprof.pricing.replay.session import Session

if TYPE_CHECKING:
    from ndprof.analysis.device.lab import Lab

Result = TypeVar("Result")

#: Of the time that is left: for kernels that the program has built, and for new ones.
_SHARE, _SHARE_WITH_BUILD = 0.35, 0.9


class Bench:
    def __init__(self, session: Session, least_ns: float) -> None:
        self._session = session
        #: A smaller loss is no finding, and so not worth measuring.
        self.least_ns = least_ns

    def measure(
        self, device: str, experiment: Callable[[Lab], Result], *, builds: bool = False
    ) -> Result | None:
        """Return what the experiment finds, or None if it cannot be run."""

        def run(deadline: float, nbytes: int) -> Result:
            from ndprof.analysis.device.lab import Lab

            return experiment(Lab(device, deadline, nbytes))

        share = _SHARE_WITH_BUILD if builds else _SHARE
        return self._session.within(share, run)
