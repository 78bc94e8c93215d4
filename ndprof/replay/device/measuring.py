"""Runs an experiment on a device, where that is possible and within the replay budget."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from ndprof.model.device import Device
from ndprof.replay.session import Session

if TYPE_CHECKING:
    from ndprof.replay.device.timer import DeviceTimer

Result = TypeVar("Result")

#: Of the time that is left: for kernels that the program has built, and for new ones.
_SHARE, _SHARE_WITH_BUILD = 0.35, 0.9


def measure_on(
    device: Device | None,
    session: Session,
    experiment: Callable[[DeviceTimer], Result],
    *,
    builds: bool = False,
) -> Result | None:
    """Return what the experiment finds, or None if it cannot be run. Only this imports pyopencl."""
    if device is None:
        return None

    def run(deadline: float, nbytes: int) -> Result:
        from ndprof.replay.device.timer import DeviceTimer

        return experiment(DeviceTimer(device, deadline, nbytes))

    return session.within(_SHARE_WITH_BUILD if builds else _SHARE, run)
