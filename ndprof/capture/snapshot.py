"""Turns what the core has counted into a `ProfileData`."""

import functools
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from ndprof.capture import opencl
from ndprof.capture.cells import as_cells
from ndprof.capture.core.export import Exporter
from ndprof.capture.core.rows import Epoch, Gauge
from ndprof.capture.core.stacks import Place
from ndprof.capture.environment import describe_software, with_machine
from ndprof.capture.lines.authors import library_of
from ndprof.capture.lines.export import TimeExporter
from ndprof.capture.lines.names import public_name
from ndprof.capture.lines.refining import refined
from ndprof.capture.sources import Evidence, evidence_for, with_sources
from ndprof.model.data import ProfileData
from ndprof.model.rows import Scope, SectionTimes
from ndprof.model.stacks import Frame
from ndprof.unmocked import system

CAP_NOTES = {
    "rows": "There were too many distinct calls to keep apart. Counts by op are exact, but some "
    "calls have no call stack, section or operands.",
    "links": "There were too many distinct pairs of calls. Pairs, chains and producers are "
    "incomplete.",
    "arrays": "Too many arrays were alive to follow each. For the smallest, pairs and producers "
    "are incomplete, and the bytes that they hold may be charged to another op.",
    "depth": "Some call stacks were too deep, and only their innermost frames are kept.",
    "sections": "There were too many section names. Later ones count as '(other sections)'.",
    "device": "Some OpenCL calls could not be read, so the device figures are incomplete.",
    "events": "The event log filled up. Later calls are counted, but are not on the timeline.",
    "lines": "There were too many distinct stacks to keep apart. Some time is in no line, and some "
    "library calls are not named.",
    "sampler": "The system did not let ndprof sample this process, so the times of lines cover "
    "only their array ops.",
}


class Tables(msgspec.Struct, frozen=True):
    """A snapshot without what any process on this machine can add: the source and the CPU."""

    data: ProfileData
    evidence: tuple[Evidence, ...] = ()

    def completed(self) -> ProfileData:
        environments = tuple(map(with_machine, self.data.environments))
        return replace(with_sources(self.data, self.evidence), environments=environments)


def take_tables(epochs: list[Epoch], gauge: Gauge, wall_ns: int, directory: str) -> Tables:
    """It imports nothing, takes no lock and reads no file, so it is safe at any moment."""
    tables = Exporter(epochs, gauge)
    times = TimeExporter(epochs, tables)
    caps = {cap for epoch in epochs for cap in tuple(epoch.caps_reached)} | times.caps_reached
    data = ProfileData(
        frames=tuple(map(_frame, tables.places)),
        stacks=tuple(tables.stacks),
        calls=tables.calls,
        scopes=tables.scopes,
        rows=tuple(tables.rows),
        links=tuple(tables.links),
        sections=_sections(tables.sections, tables.scopes),
        events=tuple(tables.events),
        wall_ns=wall_ns,
        process_ns=wall_ns,
        processes=1,
        notes=(*(note for cap, note in CAP_NOTES.items() if cap in caps), *opencl.notes),
        environments=(describe_software(),),
        directory=directory,
        lines=tuple(times.lines),
        library_calls=tuple(
            replace(call, name=public_name(call.name)) for call in times.library_calls
        ),
        import_ns=times.import_ns,
        usage=times.usage,
        busy_spans=tuple(times.busy_spans),
        import_spans=tuple(times.import_spans),
    )
    evidence = evidence_for({place.code for place in tables.places}, working_directory())
    # Ops with short stacks cannot be set against the samples of their lines.
    is_comparable = not any(epoch.is_brief for epoch in epochs)
    return Tables(*as_cells(refined(data) if is_comparable else data, evidence))


def working_directory() -> str:
    try:
        return system.getcwd()
    except OSError:  # the program removed it
        return ""


@functools.lru_cache(maxsize=4096)
def _frame(place: Place) -> Frame:
    code = place.code
    return Frame(
        code.filename,
        place.lineno,
        code.function,
        place.end_lineno,
        place.colno,
        place.end_colno,
        code.first_lineno,
        library_of(code.filename),
    )


def _sections(parts: Iterable[SectionTimes], scopes: Iterable[Scope]) -> tuple[SectionTimes, ...]:
    """Add up each name's epochs, earliest first."""
    totals: dict[str, SectionTimes] = {}
    for part in parts:
        if earlier := totals.get(part.name):
            part = SectionTimes(
                part.name,
                earlier.calls + part.calls,
                earlier.total_ns + part.total_ns,
                earlier.self_ns + part.self_ns,
                earlier.first_ns,
                recursive_calls=earlier.recursive_calls + part.recursive_calls,
                overlap_ns=earlier.overlap_ns + part.overlap_ns,
                warmup_calls=earlier.warmup_calls + part.warmup_calls,
                warmup_ns=earlier.warmup_ns + part.warmup_ns,
            )
        totals[part.name] = part
    # A section that was entered before the recording began has ops, but no call.
    for scope in scopes:
        for name in scope.sections:
            totals.setdefault(name, SectionTimes(name, 0, 0, 0, 0, first_calls=0))
    return tuple(totals.values())
