"""Hints for transfers that a loop repeats."""

from collections.abc import Iterator

from ndprof.graph.device_graph import LOOP_CALLS, calls_of, in_loops
from ndprof.graph.flow import Node, site_key
from ndprof.model.calls import Effect
from ndprof.model.device import Command
from ndprof.model.findings import PenaltyCause
from ndprof.penalties.device import transfers
from ndprof.rules.device.costs import DeviceCosts, device_hint
from ndprof.rules.rule import Rule
from ndprof.rules.saving import Saving, Stage
from ndprof.text.wording import byte_size, counted

#: Moving the whole array is taken to cost as much as this many single elements, or 1% of them.
_BULK_CALLS, _LARGEST_BULK_SAVING = 3, 0.99
_STEPS_NAMED = 4


@device_hint(
    "device-element-access",
    PenaltyCause.SCALAR_ACCESS,
    "A loop reads or writes single elements of a device array, each with a command of its own."
    " Move the whole array at once.",
    "return [x[i].get() for i in range(len(x))]",
)
def element_access(rule: Rule, costs: DeviceCosts) -> Iterator[Saving]:
    graph = costs.graph
    reads = [n for n in graph.giving(Command.DOWNLOAD) if transfers.is_element_read(graph, n)]
    indexing = transfers.element_indexing(graph)
    writes = [node for node in indexing if node.call.destination is not None]
    for nodes in in_loops([*reads, *writes]):
        calls, site = calls_of(nodes), max(nodes, key=costs.of)
        share = min(1 - _BULK_CALLS / calls, _LARGEST_BULK_SAVING)
        views = [view for view in indexing if view not in writes and _same_line(view, site)]
        advice = (
            f"{counted(calls, 'element')} are written one at a time, each by a command of its own."
            " Fill a NumPy array and upload it once, or write them in a kernel."
            if site in writes
            else f"{counted(calls, 'element')} are read one at a time, each by a transfer that the"
            " host waits for. Call `.get()` once on the whole array, and index the NumPy array."
        )
        yield Saving(
            rule,
            site,
            {node.index: (costs.of(node), share) for node in (*nodes, *views)},
            advice,
            caveat="It takes no kernel to use the array in between.",
            root=(rule, site_key(site)),
            stage=Stage.HOIST,
            divisible=True,
            calls=calls,
        )


def _same_line(one: Node, other: Node) -> bool:
    here, there = (node.flow.context.site(node.index) for node in (one, other))
    return bool(here and there and (here.filename, here.lineno) == (there.filename, there.lineno))


@device_hint(
    "round-trip",
    PenaltyCause.ROUND_TRIP,
    "Data comes back from the device and goes up again, pass after pass. Do the steps in between"
    " on the device.",
    "for _ in range(100):\n    x = cla.to_device(queue, np.sqrt(x.get())) * 2",
)
def round_trip(rule: Rule, costs: DeviceCosts) -> Iterator[Saving]:
    graph = costs.graph
    for download, between, uploads in transfers.round_trips(graph):
        passes = min(download.count, max(upload.count for upload in uploads))
        rows = {
            node.index: (costs.of(node), (min(passes, node.count) - 1) / node.count)
            for node in (download, *uploads)
        }
        nbytes = graph.work(download, Command.DOWNLOAD).nbytes // download.count
        steps = [node.name for node in between if node.call.effect is not Effect.VIEW]
        names = ", ".join(list(dict.fromkeys(steps))[:_STEPS_NAMED])
        upload_line = graph.commands.users_line(uploads[0].index)
        there = graph.flow.sources.location(upload_line, column=False)
        fix = f"Do the steps between ({names}) on the device" if names else "Leave it on the device"
        yield Saving(
            rule,
            download,
            rows,
            f"{byte_size(nbytes)} comes to the host and goes back at {there},"
            f" {counted(passes, 'time')}. {fix}, and download once at the end.",
            caveat="It takes those steps to cost no more on the device." if names else "",
            stage=Stage.HOIST,
            divisible=True,
            calls=passes,
        )


@device_hint(
    "read-back",
    PenaltyCause.READ_BACK,
    "A loop whose data stays on the device downloads something in every pass, and the device"
    " stands idle meanwhile. Read less often.",
    "for _ in range(100):\n    x *= 2\n    history.append(x.get())",
)
def read_back(rule: Rule, costs: DeviceCosts) -> Iterator[Saving]:
    graph = costs.graph
    for nodes in transfers.read_backs(graph):
        site, calls = max(nodes, key=costs.of), calls_of(nodes)
        work = graph.work(site, Command.DOWNLOAD, Command.MAP)
        rows = {
            node.index: (costs.of(node) + graph.work(node, *Command).idle_ns, 1 - 1 / LOOP_CALLS)
            for node in nodes
        }
        caveat = "It is the gain from reading every tenth pass."
        if not graph.is_in_order(site):
            caveat += " The read is also a wait, which other commands may need for their order."
        yield Saving(
            rule,
            site,
            rows,
            f"{byte_size(work.nbytes / site.count)} is read back {counted(calls, 'time')} while"
            " the data stays on the device. Read every tenth pass only, or collect the values on"
            " the device and read them once; for a check, reduce on the device first.",
            caveat=caveat,
            stage=Stage.HOIST,
            divisible=True,
            calls=calls,
        )


@device_hint(
    "repeated-upload",
    PenaltyCause.REPEATED_UPLOAD,
    "A host array is uploaded again although it has not changed. Upload it once, and keep the"
    " device array.",
    "for _ in range(100):\n    x += cla.to_device(queue, weights)",
)
def repeated_upload(rule: Rule, costs: DeviceCosts) -> Iterator[Saving]:
    for row, repeats in transfers.repeated_uploads(costs.graph).items():
        node = costs.graph.flow.node(row)
        nbytes = costs.graph.work(node, Command.UPLOAD).nbytes / node.count
        yield Saving(
            rule,
            node,
            {row: (costs.of(node), repeats / node.count)},
            f"{repeats:,} of {counted(node.count, 'upload')} sent {byte_size(nbytes)} that had"
            " been sent before. Upload it once, before the loop, and keep the device array. If a"
            " kernel overwrites it, copy it on the device.",
            caveat="A write that does not go through NumPy, as from compiled code, may have been"
            " missed.",
            stage=Stage.HOIST,
            calls=repeats,
        )
