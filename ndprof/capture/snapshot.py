"""Turns what the core has counted into a `ProfileData`."""

import functools
from collections.abc import Iterable

from ndprof.capture import opencl
from ndprof.capture.cells import as_cells
from ndprof.capture.core.export import Exporter
from ndprof.capture.core.rows import Epoch, Gauge
from ndprof.capture.core.stacks import Place
from ndprof.capture.environment import describe_environment
from ndprof.capture.sources import library_of, sources_of
from ndprof.model.data import ProfileData
from ndprof.model.rows import Scope, SectionTimes
from ndprof.model.stacks import Frame

CAP_NOTES = {
    "rows": "There were too many distinct calls to keep apart. Counts by op are exact, but some "
    "calls have no call stack, section or operands.",
    "links": "There were too many distinct pairs of calls. Pairs, chains and producers are "
    "incomplete.",
    "depth": "Some call stacks were too deep, and only their innermost frames are kept.",
    "sections": "There were too many section names. Later ones count as '(other sections)'.",
    "device": "Some OpenCL calls could not be read, so the device figures are incomplete.",
    "events": "The event log filled up. Later calls are counted, but are not on the timeline.",
}


def take_snapshot(epochs: list[Epoch], gauge: Gauge, wall_ns: int, directory: str) -> ProfileData:
    tables = Exporter(epochs, gauge)
    caps = {cap for epoch in epochs for cap in tuple(epoch.caps_reached)}
    data = ProfileData(
        frames=tuple(map(_frame, tables.places)),
        stacks=tuple(tables.stacks),
        calls=tables.calls,
        scopes=tables.scopes,
        rows=tuple(tables.rows),
        links=tuple(tables.links),
        sections=_sections(tables.sections, tables.scopes),
        events=tuple(tables.events),
        sources=sources_of(tables.places),
        wall_ns=wall_ns,
        process_ns=wall_ns,
        processes=1,
        notes=(*(note for cap, note in CAP_NOTES.items() if cap in caps), *opencl.notes),
        environments=(describe_environment(),),
        directory=directory,
    )
    return as_cells(data)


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
            )
        totals[part.name] = part
    # A section that was entered before the recording began has ops, but no call.
    for scope in scopes:
        for name in scope.sections:
            totals.setdefault(name, SectionTimes(name, 0, 0, 0, 0, first_calls=0))
    return tuple(totals.values())
