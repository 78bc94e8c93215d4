"""The host waits in a loop, and the device then has nothing to do until the host goes on."""

from collections.abc import Iterator, Mapping

from ndprof.graph.flow import Node
from ndprof.model.device import Command
from ndprof.model.findings import PenaltyCause
from ndprof.rules.device.bench import Bench, rule_for
from ndprof.rules.device.scene import Scene, all_calls, calls_of, in_loops
from ndprof.rules.saving import Saving, Stage
from ndprof.text.wording import counted, duration


def affected(scene: Scene) -> Mapping[int, int]:
    return all_calls(_loops(scene))


def claims(scene: Scene, bench: Bench) -> Iterator[Saving]:
    for nodes in _loops(scene):
        works = {node.index: scene.work(node, Command.WAIT) for node in nodes}
        idle_ns = sum(work.idle_ns for work in works.values())
        rows = {
            row: (work.wait_ns + work.idle_ns, work.idle_ns / (work.wait_ns + work.idle_ns))
            for row, work in works.items()
            if work.idle_ns
        }
        yield Saving(
            rule_for(PenaltyCause.IDLE_DEVICE),
            max(nodes, key=lambda node: works[node.index].idle_ns),
            rows,
            f"After these {counted(calls_of(nodes), 'wait')} the device stood idle for"
            f" {duration(idle_ns)} that the host's work could have overlapped. A queue keeps its"
            " commands in order by itself, and `.get()` waits as needed. Wait once, at the end.",
            caveat="A CPU device gains this only if the host has a core to spare.",
            stage=Stage.HOIST,
            calls=calls_of(nodes),
        )


def _loops(scene: Scene) -> list[list[Node]]:
    """The waits inside other ops are pyopencl's own, which keep the host from running far ahead."""
    waits = [node for node in scene.giving(Command.WAIT) if node.call.op.command is Command.WAIT]
    return in_loops(waits)
