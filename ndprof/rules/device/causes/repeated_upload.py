"""A host array is uploaded again although it has not changed."""

from collections.abc import Iterator, Mapping

from ndprof.model.device import Command
from ndprof.model.findings import PenaltyCause
from ndprof.model.rows import Relation
from ndprof.rules.device.bench import Bench, rule_for
from ndprof.rules.device.scene import Scene
from ndprof.rules.saving import Saving, Stage
from ndprof.text.wording import byte_size, counted

_CAVEAT = "A write that does not go through NumPy, as from compiled code, may have been missed."


def affected(scene: Scene) -> Mapping[int, int]:
    """An op that uploads tables of its own, as `multi_put` does, gives the program no choice."""
    context, repeats = scene.flow.context, {}
    for node in scene.giving(Command.UPLOAD):
        rows = scene.commands.within(node.index, Command.UPLOAD)
        links = [link for row in rows for link in context.links_into(row, Relation.REPEATS)]
        if links and not all(array.on_device for array in node.call.arrays):
            repeats[node.index] = min(sum(link.count for link in links), node.count)
    return repeats


def claims(scene: Scene, bench: Bench) -> Iterator[Saving]:
    for row, repeats in affected(scene).items():
        node = scene.flow.node(row)
        nbytes = scene.work(node, Command.UPLOAD).nbytes / node.count
        yield Saving(
            rule_for(PenaltyCause.REPEATED_UPLOAD),
            node,
            {row: (scene.cost_ns(node), repeats / node.count)},
            f"{repeats:,} of {counted(node.count, 'upload')} sent {byte_size(nbytes)} that had"
            " been sent before. Upload it once, before the loop, and keep the device array. If a"
            " kernel overwrites it, copy it on the device.",
            caveat=_CAVEAT,
            stage=Stage.HOIST,
            calls=repeats,
        )
