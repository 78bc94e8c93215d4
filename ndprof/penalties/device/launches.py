"""Kernels, and the waits and allocations around them, that cost more than they need to."""

from ndprof.graph.device_commands import typed_arrays
from ndprof.graph.device_graph import LOOP_CALLS, DeviceGraph, Job, in_loops
from ndprof.graph.flow import Node
from ndprof.model.calls import Family
from ndprof.model.device import Command

#: Up to here a job has the penalty. A larger one still gets a finding if NumPy proves faster.
_SMALL_ELEMENTS = 65_536
#: A longer chain would make a kernel that nobody wants to read.
_MOST_CHAINED_OPS = 32
_DOUBLES = ("<f8", "<c16")


def offloaded_jobs(graph: DeviceGraph) -> list[Job]:
    """Return the jobs whose data goes up, through kernels and back."""
    return [job for job in graph.jobs if job.uploads and job.kernels and job.downloads]


def is_small(job: Job) -> bool:
    return job.size <= _SMALL_ELEMENTS


def needless_waits(graph: DeviceGraph) -> list[list[Node]]:
    """Return the waits in loops that order nothing: no two queues, and no host memory.

    The waits inside other ops are pyopencl's own, which keep the host from running far ahead.
    """
    if graph.lends_host_memory:
        return []
    waits = [node for node in graph.giving(Command.WAIT) if node.call.op.command is Command.WAIT]
    return [nodes for nodes in in_loops(waits) if all(map(graph.is_in_order, nodes))]


def unpooled(graph: DeviceGraph) -> list[Node]:
    """Return the ops that allocate and free in a loop, and could take from a pool.

    A pool hands a buffer out again as soon as the host drops it. Only one in-order queue makes the
    new owner's commands wait for the old one's.
    """
    nodes = graph.giving(Command.ALLOCATE)
    freeing = [node for node in nodes if graph.work(node, Command.ALLOCATE).freed >= LOOP_CALLS]
    return [n for n in freeing if graph.is_in_order(n) and not graph.work(n, Command.ALLOCATE).lent]


def in_float64(graph: DeviceGraph) -> list[Node]:
    nodes = graph.giving(Command.LAUNCH)
    return [node for node in nodes if any(a.dtype in _DOUBLES for a in typed_arrays(node.call))]


def chains(graph: DeviceGraph) -> list[list[Node]]:
    """Return the elementwise ops in loops that hand on temporaries, producers before readers."""
    nodes = [
        node
        for node in graph.giving(Command.LAUNCH)
        if node.call.op.family is Family.UFUNC and node.count >= LOOP_CALLS and node.result
    ]
    members, found, taken = set(nodes), [], set()
    for last in reversed(nodes):
        if last in taken:
            continue
        chain = [last]
        for node in chain:
            for position in range(node.call.op.inputs):
                producer = temporary(node, position)
                if producer in members and producer not in chain and len(chain) < _MOST_CHAINED_OPS:
                    chain.append(producer)
        taken.update(chain)
        if len(chain) > 1:
            found.append(sorted(chain, key=lambda node: node.index))
    return found


def temporary(node: Node, position: int) -> Node | None:
    """Return the op whose result only this one reads, and then frees or overwrites."""
    producer, array = node.temporary(position), node.array(position)
    if producer is None or array is None or not array.shape:
        return None
    # An array's history is its buffer's, so a slice of a result seems to be that result.
    if producer.result is None or producer.result.shape != array.shape:
        return None
    is_overwritten = position == 0 and node.call.destination is not None
    return producer if is_overwritten or producer.is_freed_after(node) else None
