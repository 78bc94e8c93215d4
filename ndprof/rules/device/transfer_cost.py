"""What the transfers of a profile cost, also where their queue kept no times."""

import functools
import operator
from typing import NamedTuple

from ndprof.graph.device_commands import TRANSFERS, Commands
from ndprof.model.device import Command
from ndprof.replay.device.steps import DOWNLOAD, UPLOAD, Step
from ndprof.replay.session import Session
from ndprof.rules.device.bench import Bench

#: A mapping may copy nothing, so no copy stands for it.
_STEPS = {Command.UPLOAD: Step(UPLOAD, "|u1"), Command.DOWNLOAD: Step(DOWNLOAD, "|u1")}


class TransferCost(NamedTuple):
    #: None if it cannot be known.
    seconds: float | None
    #: Whether copies of the same sizes stood in for some of the transfers.
    estimated: bool


def transfer_cost(commands: Commands, session: Session) -> TransferCost:
    """Without its queue's times, a copy cannot be told from the wait before it, and is redone."""
    bench = Bench(session, 0)

    @functools.cache
    def copy_ns(device: str, step: Step, nbytes: int) -> float | None:
        return bench.measure(device, operator.methodcaller("device_ns", [step], max(nbytes, 1)))

    total_ns, estimated = 0.0, False
    for row in commands.of(*TRANSFERS):
        work, op = commands.timed_work([row]), commands.context.call(row).op
        if work.timed == work.commands:
            total_ns += max(commands.host_ns([row]), work.run_ns)
            continue
        step = op.command and _STEPS.get(op.command)
        each_ns = step and copy_ns(op.device, step, work.nbytes // work.commands)
        if not each_ns:
            return TransferCost(None, False)
        total_ns, estimated = total_ns + each_ns * work.commands, True
    return TransferCost(total_ns / 1e9, estimated)
