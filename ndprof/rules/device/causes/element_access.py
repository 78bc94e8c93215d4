"""Single elements of a device array are read or written."""

from collections.abc import Iterator, Mapping

from ndprof.graph.flow import Node, site_key
from ndprof.model.calls import Array, Effect
from ndprof.model.device import Command
from ndprof.model.findings import PenaltyCause
from ndprof.rules.device.bench import Bench, rule_for
from ndprof.rules.device.scene import LOOP_CALLS, Scene, all_calls, calls_of, in_loops
from ndprof.rules.saving import Saving, Stage
from ndprof.text.wording import counted

#: Moving the whole array is taken to cost as much as this many single elements, or 1% of them.
_BULK_CALLS = 3


def affected(scene: Scene) -> Mapping[int, int]:
    """A read is counted at its index. It is the download that follows that costs."""
    return all_calls([_indexing(scene)])


def is_element_read(scene: Scene, node: Node) -> bool:
    """Whether an op downloads one number out of a buffer that holds many."""
    for row in scene.commands.within(node.index, Command.DOWNLOAD):
        call = scene.flow.context.call(row)
        buffer, host = call.argument("mem"), call.argument("hostbuf")
        if isinstance(buffer, Array) and isinstance(host, Array):
            return host.size == 1 and buffer.nbytes >= LOOP_CALLS * host.nbytes
    return False


def claims(scene: Scene, bench: Bench) -> Iterator[Saving]:
    reads = [node for node in scene.giving(Command.DOWNLOAD) if is_element_read(scene, node)]
    indexing = _indexing(scene)
    writes = [node for node in indexing if node.call.destination is not None]
    for nodes in in_loops([*reads, *writes]):
        calls, site = calls_of(nodes), max(nodes, key=scene.cost_ns)
        share = min(1 - _BULK_CALLS / calls, 0.99)
        views = [view for view in indexing if view not in writes and _same_line(view, site)]
        advice = (
            f"{counted(calls, 'element')} are written one at a time, each by a command of its own."
            " Fill a NumPy array and upload it once, or write them in a kernel."
            if site in writes
            else f"{counted(calls, 'element')} are read one at a time, each by a transfer that the"
            " host waits for. Call `.get()` once on the whole array, and index the NumPy array."
        )
        rows = {node.index: (scene.cost_ns(node), share) for node in (*nodes, *views)}
        yield Saving(
            rule_for(PenaltyCause.SCALAR_ACCESS),
            site,
            rows,
            advice,
            root=(PenaltyCause.SCALAR_ACCESS, site_key(site)),
            stage=Stage.HOIST,
            divisible=True,
            calls=calls,
        )


def _indexing(scene: Scene) -> list[Node]:
    nodes = map(scene.flow.node, scene.commands.ops)
    return [node for node in nodes if node.call.effect is Effect.ELEMENT]


def _same_line(one: Node, other: Node) -> bool:
    here, there = (node.flow.context.site(node.index) for node in (one, other))
    return bool(here and there and (here.filename, here.lineno) == (there.filename, there.lineno))
