"""A loop whose data stays on the device downloads something each time round."""

from collections.abc import Iterator, Mapping

from ndprof.graph.flow import Node
from ndprof.model.device import Command
from ndprof.model.findings import PenaltyCause
from ndprof.rules.device.bench import Bench, rule_for
from ndprof.rules.device.causes import element_access, round_trip
from ndprof.rules.device.scene import LOOP_CALLS, Scene, all_calls, calls_of, in_loops
from ndprof.rules.saving import Saving, Stage
from ndprof.text.wording import byte_size, counted


def affected(scene: Scene) -> Mapping[int, int]:
    return all_calls(_loops(scene))


def claims(scene: Scene, bench: Bench) -> Iterator[Saving]:
    for nodes in _loops(scene):
        site, calls = max(nodes, key=scene.cost_ns), calls_of(nodes)
        work = scene.work(site, Command.DOWNLOAD, Command.MAP)
        rows = {
            node.index: (
                scene.cost_ns(node) + scene.work(node, *Command).idle_ns,
                1 - 1 / LOOP_CALLS,
            )
            for node in nodes
        }
        yield Saving(
            rule_for(PenaltyCause.READ_BACK),
            site,
            rows,
            f"{byte_size(work.nbytes / site.count)} is read back {counted(calls, 'time')} while"
            " the data stays on the device. Read every tenth pass only, or collect the values on"
            " the device and read them once; for a check, reduce on the device first.",
            caveat="It is the gain from reading every tenth pass.",
            stage=Stage.HOIST,
            divisible=True,
            calls=calls,
        )


def _loops(scene: Scene) -> Iterator[list[Node]]:
    """A loop that uploads new input as often as it downloads has to do both."""
    returning = {download for download, _, _ in round_trip.trips(scene)}
    for job in scene.jobs:
        reads = [
            node
            for node in job.downloads
            if node not in returning and not element_access.is_element_read(scene, node)
        ]
        inputs = max(map(calls_of, in_loops(job.uploads, 1)), default=0)
        yield from (nodes for nodes in in_loops(reads) if calls_of(nodes) > 2 * inputs)
