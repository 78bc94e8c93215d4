"""Lets causes measure on a device, where that is possible and within the replay budget."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from ndprof.model.findings import PenaltyCause
from ndprof.replay.session import Session
from ndprof.rules.rule import Rule

if TYPE_CHECKING:
    from ndprof.replay.device.lab import Lab

Result = TypeVar("Result")

#: Of the time that is left: for kernels that the program has built, and for new ones.
_SHARE, _SHARE_WITH_BUILD = 0.35, 0.9


@functools.cache
def rule_for(cause: PenaltyCause) -> Rule:
    """Each cause on a device has one rule."""
    return Rule(name=cause.value.replace("_", "-"), cause=cause, explanation="")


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
            from ndprof.replay.device.lab import Lab

            return experiment(Lab(device, deadline, nbytes))

        share = _SHARE_WITH_BUILD if builds else _SHARE
        return self._session.within(share, run)
