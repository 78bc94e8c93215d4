"""The Chrome trace event format: the event log as a timeline, with a track for each thread.

Each OpenCL queue has a track too, and so have the waits of a thread for a device.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator

import msgspec

from ndprof.model.record import NOWHERE
from ndprof.model.rows import Event, Lane
from ndprof.reports import line_words
from ndprof.reports.exports import ExportError, ExportOptions
from ndprof.summaries.analysis import Analysis
from ndprof.text.terminal import printable
from ndprof.text.wording import describe_operands


class _TraceEvent(msgspec.Struct, omit_defaults=True, gc=False):
    ph: str
    name: str
    pid: int
    tid: int
    #: In microseconds, as `dur` is.
    ts: float
    dur: float | None = None
    cat: str = ""
    args: dict[str, str] | None = None
    id: str = ""


#: The name, the category and the details of an event.
_Labels = tuple[str, str, dict[str, str] | None]


def export(analysis: Analysis, options: ExportOptions) -> bytes:
    if not analysis.data.events:
        raise ExportError(
            "a Chrome trace needs the event log, and this profile has none; "
            "record it with `ndprof run --events`, or export to speedscope"
        )
    threads: defaultdict[tuple[int, int, Lane], list[Event]] = defaultdict(list)
    for event in sorted(analysis.data.events, key=lambda e: (e.start_ns, -e.duration_ns, e.row)):
        threads[event.process, event.thread, event.lane].append(event)
    origin_ns = min(events[0].start_ns for events in threads.values())
    describe = _describer(analysis)
    trace = []
    # Threads are renumbered, because readers keep only 32 bits of an identifier.
    for track, ((process, _, _), events) in enumerate(threads.items(), 1):
        title = {"name": _title(analysis, events[0])}
        trace.append(_TraceEvent("M", "thread_name", process, track, 0, args=title))
        trace += _track(events, track, origin_ns, describe)
    notes = [printable(note) for note in line_words.notes(analysis.data)]
    return msgspec.json.encode(
        {"traceEvents": trace, "displayTimeUnit": "ns", "otherData": {"notes": notes}}
    )


def _title(analysis: Analysis, event: Event) -> str:
    if event.lane is Lane.QUEUE and event.row != NOWHERE:
        return f"queue {event.thread} on {printable(analysis.context.call(event.row).op.device)}"
    return f"thread {event.thread}" + " waiting for a device" * (event.lane is Lane.WAITING)


def _track(
    events: list[Event], track: int, origin_ns: int, describe: Callable[[Event], _Labels]
) -> Iterator[_TraceEvent]:
    open_until: list[int] = []
    for number, event in enumerate(events):
        name, category, details = describe(event)
        start_ns = event.start_ns - origin_ns
        end_ns = start_ns + event.duration_ns
        while open_until and open_until[-1] <= start_ns:
            open_until.pop()
        place = name, event.process, track
        if open_until and end_ns > open_until[-1]:
            # Async tasks overlap without nesting, which only asynchronous events may do.
            for phase, time_ns in ("b", start_ns), ("e", end_ns):
                identifier = f"{track}.{number}"
                yield _TraceEvent(phase, *place, time_ns / 1e3, None, category, details, identifier)
        else:
            open_until.append(end_ns)
            yield _TraceEvent(
                "X", *place, start_ns / 1e3, event.duration_ns / 1e3, category, details
            )


def _describer(analysis: Analysis) -> Callable[[Event], _Labels]:
    data, sources = analysis.data, analysis.sources
    operands = functools.cache(lambda call: printable(describe_operands(data.calls[call])))
    site = functools.cache(lambda frame: (sources.place(frame), sources.expression(frame)))

    @functools.cache
    def op_labels(row: int) -> _Labels:
        place, expression = site(analysis.context.site(row))
        details = {"at": place, "expression": expression, "operands": operands(data.rows[row].call)}
        return printable(analysis.op_name(row)), "op", details

    def describe(event: Event) -> _Labels:
        if event.row == NOWHERE:
            return printable(event.section), "section", None
        if event.lane is Lane.THREAD:
            return op_labels(event.row)
        name, _, details = op_labels(analysis.context.tops[event.row])
        if event.lane is Lane.WAITING:
            return name, "wait", details
        op = analysis.context.call(event.row).op
        kernel = {"kernel": printable(op.kernel)} if op.kernel else {}
        return name, str(op.command), {**(details or {}), **kernel}

    return describe
