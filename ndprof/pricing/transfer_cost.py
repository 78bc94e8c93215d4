"""What the transfers of a profile cost, also where their queue kept no times."""

import functools
from typing import NamedTuple

from ndprof.graph.device_commands import TRANSFERS, Commands
from ndprof.model.device import Command, Device
from ndprof.replay.device.measuring import measure_on
from ndprof.replay.device.steps import DOWNLOAD, UPLOAD, Step
from ndprof.replay.session import Session


class TransferCost(NamedTuple):
    #: None if it cannot be known.
    seconds: float | None
    #: Whether copies of the same sizes stood in for some of the transfers.
    estimated: bool


def transfer_cost(commands: Commands, session: Session) -> TransferCost:
    """Without its queue's times, a copy cannot be told from the wait before it, and is redone."""

    @functools.cache
    def copy_ns(device: Device | None, is_upload: bool, nbytes: int) -> float | None:
        step = Step(UPLOAD if is_upload else DOWNLOAD, "|u1")
        return measure_on(device, session, lambda timer: timer.device_ns([step], max(nbytes, 1)))

    total_ns, estimated = 0.0, False
    for row in commands.of(*TRANSFERS):
        work = commands.timed_work([row])
        if work.timed == work.commands:
            total_ns += max(commands.host_ns([row]), work.run_ns)
            continue
        device = work.queues[0].device if work.queues and commands.surely_copies(row) else None
        each_ns = copy_ns(
            device, commands.kind(row) is Command.UPLOAD, work.nbytes // work.commands
        )
        if each_ns is None:
            return TransferCost(None, False)
        total_ns, estimated = total_ns + each_ns * work.commands, True
    return TransferCost(total_ns / 1e9, estimated)
