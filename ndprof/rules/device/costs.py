"""What the hints for a device go by: each op's part in the wall time, and measurements."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from ndprof.graph.device_commands import COMPUTING, TRANSFERS
from ndprof.graph.device_graph import DeviceGraph
from ndprof.graph.flow import Node
from ndprof.model.device import Command
from ndprof.model.findings import PenaltyCause
from ndprof.replay.device.measuring import measure_on
from ndprof.replay.session import Session
from ndprof.rules.rule import Example, Rule
from ndprof.rules.saving import Saving

if TYPE_CHECKING:
    from ndprof.replay.device.timer import DeviceTimer

Result = TypeVar("Result")


class DeviceCosts:
    def __init__(self, graph: DeviceGraph, session: Session, least_ns: float) -> None:
        self.graph = graph
        #: A smaller loss is no finding, and so not worth measuring.
        self.least_ns = least_ns
        self._session = session

    def of(self, node: Node) -> float:
        """Return an op's host time without builds, and the part of the host's waits it caused."""
        graph = self.graph
        host_ns = min(node.steady_ns, graph.commands.running_ns(node.index))
        if node.call.op.command is Command.WAIT:
            host_ns = 0
        exposed, latent = self._waits
        return (
            max(host_ns, graph.work(node, *TRANSFERS).run_ns)
            + exposed * graph.work(node, *COMPUTING).run_ns
            + latent * graph.work(node, *Command).wait_ns
        )

    def of_all(self, nodes: Iterable[Node]) -> float:
        return sum(map(self.of, nodes))

    def measure(
        self, node: Node, experiment: Callable[[DeviceTimer], Result], *, builds: bool = False
    ) -> Result | None:
        """Return what an experiment finds on the device of an op, or None if it cannot be run."""
        return measure_on(self.graph.device_of(node), self._session, experiment, builds=builds)

    @cached_property
    def _waits(self) -> tuple[float, float]:
        """The share of device time that the host waited for, and that of waits which is latency."""
        commands = self.graph.commands
        computing = commands.work(commands.of(*COMPUTING))
        waited_ns = commands.work(commands.of(*Command)).wait_ns
        steady_ns = max(waited_ns - computing.startup_ns, 0)
        if computing.timed < computing.commands / 2:
            return 0, 0
        exposed = min(steady_ns / max(computing.run_ns, 1), 1)
        return exposed, max(steady_ns - computing.run_ns, 0) / max(waited_ns, 1)


Finder = Callable[[Rule, DeviceCosts], Iterable[Saving]]


@dataclass(frozen=True, kw_only=True, eq=False)
class DeviceRule(Rule):
    finder: Finder


def device_hint(
    name: str, cause: PenaltyCause, explanation: str, example: str
) -> Callable[[Finder], DeviceRule]:
    """Make a rule of the function that finds its savings. In `example`, `x` is on a device."""
    return lambda finder: DeviceRule(
        name=name, cause=cause, explanation=explanation, example=Example(example), finder=finder
    )
