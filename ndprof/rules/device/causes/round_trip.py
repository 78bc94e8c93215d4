"""Data comes back to the host, and goes up again, in a loop."""

from collections.abc import Iterator, Mapping

from ndprof.graph.flow import Node
from ndprof.model.calls import Effect
from ndprof.model.device import Command
from ndprof.model.findings import PenaltyCause
from ndprof.rules.device.bench import Bench, rule_for
from ndprof.rules.device.scene import Scene, all_calls
from ndprof.rules.saving import Saving, Stage
from ndprof.text.wording import byte_size, counted

_FEWEST_TRIPS = 3
_MOST_HOST_OPS = 32


def trips(scene: Scene) -> Iterator[tuple[Node, list[Node], list[Node]]]:
    """Yield each download that is uploaded again, with the host's ops between, and the uploads."""
    uploads = set(scene.giving(Command.UPLOAD))
    for download in scene.giving(Command.DOWNLOAD) if uploads else ():
        if download.count < _FEWEST_TRIPS:
            continue
        reached, back = [download], []
        for node in reached:
            for reader in _host_readers(node):
                if reader in uploads and reader.count >= _FEWEST_TRIPS:
                    back.append(reader)
                elif not (reader.call.op.device or reader in reached):
                    reached += [reader] * (len(reached) < _MOST_HOST_OPS)
        if back:
            yield download, reached[1:], list(dict.fromkeys(back))


def affected(scene: Scene) -> Mapping[int, int]:
    return all_calls([download, *uploads] for download, _, uploads in trips(scene))


def claims(scene: Scene, bench: Bench) -> Iterator[Saving]:
    for download, between, uploads in trips(scene):
        passes = min(download.count, max(upload.count for upload in uploads))
        rows = {
            node.index: (scene.cost_ns(node), (min(passes, node.count) - 1) / node.count)
            for node in (download, *uploads)
        }
        nbytes = scene.work(download, Command.DOWNLOAD).nbytes // download.count
        steps = [node.name for node in between if node.call.effect is not Effect.VIEW]
        names = ", ".join(list(dict.fromkeys(steps))[:4])
        upload_line = scene.commands.users_line(uploads[0].index)
        there = scene.flow.sources.location(upload_line, column=False)
        fix = f"Do the steps between ({names}) on the device" if names else "Leave it on the device"
        yield Saving(
            rule_for(PenaltyCause.ROUND_TRIP),
            download,
            rows,
            f"{byte_size(nbytes)} comes to the host and goes back at {there},"
            f" {counted(passes, 'time')}. {fix}, and download once at the end.",
            caveat="It takes those steps to cost no more on the device." if names else "",
            stage=Stage.HOIST,
            divisible=True,
            calls=passes,
        )


def _host_readers(node: Node) -> Iterator[Node]:
    """Yield the ops that took a host array from this one, and did not just overwrite it."""
    tops = node.flow.context.tops
    for link in node.flow.feeds[1].get(node.index, ()):
        reader = node.flow.node(tops[link.target])
        arrays = reader.call.arrays
        if link.operand < len(arrays) and not arrays[link.operand].on_device:
            yield reader
