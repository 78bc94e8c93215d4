"""Transfers that a program could do without."""

from collections.abc import Iterator
from typing import NamedTuple

from ndprof.graph.device_graph import LOOP_CALLS, DeviceGraph, calls_of, in_loops
from ndprof.graph.flow import Node
from ndprof.model.calls import Array, Effect
from ndprof.model.device import Command
from ndprof.model.rows import Relation

_FEWEST_TRIPS = 3
#: How far a download is followed through the host's ops.
_MOST_HOST_OPS = 32


class RoundTrip(NamedTuple):
    download: Node
    #: The host's ops in between.
    steps: list[Node]
    uploads: list[Node]


def element_indexing(graph: DeviceGraph) -> list[Node]:
    nodes = map(graph.flow.node, graph.commands.ops)
    return [node for node in nodes if node.call.effect is Effect.ELEMENT]


def is_element_read(graph: DeviceGraph, node: Node) -> bool:
    """Whether an op downloads one number out of a buffer that holds many."""
    for row in graph.commands.within(node.index, Command.DOWNLOAD):
        call = graph.flow.context.call(row)
        buffer, host = call.argument("mem"), call.argument("hostbuf")
        if isinstance(buffer, Array) and isinstance(host, Array):
            return host.size == 1 and buffer.nbytes >= LOOP_CALLS * host.nbytes
    return False


def round_trips(graph: DeviceGraph) -> Iterator[RoundTrip]:
    """Yield each download that is uploaded again."""
    uploads = set(graph.giving(Command.UPLOAD))
    for download in graph.giving(Command.DOWNLOAD) if uploads else ():
        if download.count < _FEWEST_TRIPS:
            continue
        reached, back = [download], []
        for node in reached:
            for reader in _host_readers(node):
                is_new_step = not (reader.call.op.device or reader in reached)
                if reader in uploads and reader.count >= _FEWEST_TRIPS:
                    back.append(reader)
                elif is_new_step and len(reached) < _MOST_HOST_OPS:
                    reached.append(reader)
        if back:
            yield RoundTrip(download, reached[1:], list(dict.fromkeys(back)))


def _host_readers(node: Node) -> Iterator[Node]:
    """Yield the ops that took a host array from this one, and did not just overwrite it."""
    tops = node.flow.context.tops
    for link in node.flow.feeds[1].get(node.index, ()):
        reader = node.flow.node(tops[link.target])
        arrays = reader.call.arrays
        if link.operand < len(arrays) and not arrays[link.operand].on_device:
            yield reader


def read_backs(graph: DeviceGraph) -> Iterator[list[Node]]:
    """Yield the downloads of loops whose data stays on the device.

    A loop that uploads new input as often as it downloads has to do both.
    """
    returning = {trip.download for trip in round_trips(graph)}
    for job in graph.jobs:
        reads = [n for n in job.downloads if n not in returning and not is_element_read(graph, n)]
        inputs = max(map(calls_of, in_loops(job.uploads, 1)), default=0)
        yield from (nodes for nodes in in_loops(reads) if calls_of(nodes) > 2 * inputs)


def repeated_uploads(graph: DeviceGraph) -> dict[int, int]:
    """Return, by row, the uploads of a host array that had not changed since its last.

    An op that uploads tables of its own, as `multi_put` does, gives the program no choice.
    """
    context, repeats = graph.flow.context, {}
    for node in graph.giving(Command.UPLOAD):
        rows = graph.commands.within(node.index, Command.UPLOAD)
        links = [link for row in rows for link in context.links_into(row, Relation.REPEATS)]
        if links and not all(array.on_device for array in node.call.arrays):
            repeats[node.index] = min(sum(link.count for link in links), node.count)
    return repeats
