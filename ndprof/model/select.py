"""Cuts a profile to one section, or to the calls after warm-up."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from operator import attrgetter

from msgspec.structs import replace

from ndprof.errors import NdprofError
from ndprof.model.data import ProfileData
from ndprof.model.findings import Finding, rank
from ndprof.model.lines import LineTime, Usage
from ndprof.model.record import NOWHERE
from ndprof.model.rows import Row, Scope, SectionTimes
from ndprof.model.stacks import Frame, passes


class UnknownSectionError(NdprofError, LookupError):
    """The profile has no section of that name."""


def select(
    data: ProfileData, *, section: str | None = None, skip_warmup: bool = False
) -> ProfileData:
    """Return the part of `data` inside `section`, the sections nested in it included.

    A section's warm-up calls, by default its first in each process, are left out only if it has
    other calls too.
    """
    if section is None and not skip_warmup:
        return data
    times = {entry.name: entry for entry in data.sections}
    if section is not None and section not in times:
        known = ", ".join(map(repr, sorted(times))) or "none"
        raise UnknownSectionError(f"no section is named {section!r}; this profile has {known}")
    repeated = {name for name, entry in times.items() if entry.calls_after_warmup}
    cut = _Cut(data.scopes, section, repeated if skip_warmup else set())
    names = set(times) if section is None else {section, *cut.nested_names()}
    sections = tuple(
        _steady_state(entry) if entry.name in cut.skipped else entry
        for entry in data.sections
        if entry.name in names
    )
    notes = [] if section is None else [f"This covers only the section {section!r}."]
    if partial := sorted(cut.partial_names() & names):
        listed = ", ".join(map(repr, partial))
        notes.append(f"The calls and times of {listed} include calls outside this selection.")
    if skip_warmup and repeated.isdisjoint(names):
        notes.append("No warm-up was skipped: that needs a section with calls after its warm-up.")
    elif skip_warmup:
        notes.append("The warm-up calls of each repeated section are left out.")

    process_ns, processes = data.process_ns, data.processes
    if section is not None:
        process_ns = times[section].total_ns
        processes = min(processes, times[section].first_calls or processes)
    warmup_ns = sum(times[name].warmup_ns for name in cut.outermost_warmups())
    process_ns = max(process_ns - warmup_ns, 0)
    # Sections keep no time per process, so over many processes this takes the mean.
    if section is None:
        wall_ns = max(data.wall_ns - warmup_ns // max(processes, 1), 0)
    else:
        wall_ns = process_ns // max(processes, 1)

    rows, places = _kept_rows(data.rows, cut.kept)
    lines = tuple(line for line in data.lines if cut.kept[line.scope])
    shares = sorted([*_shares(data, places), *_shares_without_rows(data, lines)], key=rank)
    return replace(
        data,
        lines=lines,
        library_calls=tuple(call for call in data.library_calls if cut.kept[call.scope]),
        # Imports belong to no section, and a cut to one has only the time of its lines.
        import_ns=data.import_ns if section is None else 0,
        usage=_usage_of(lines, data),
        scopes=cut.scopes,
        rows=rows,
        links=tuple(
            replace(link, source=places[link.source], target=places[link.target])
            for link in data.links
            if link.source in places and link.target in places
        ),
        sections=sections,
        events=tuple(
            replace(event, row=places.get(event.row, NOWHERE))
            for event in data.events
            if event.row in places or (event.row == NOWHERE and event.section in names)
        ),
        findings=None if data.findings is None else tuple(shares),
        wall_ns=wall_ns,
        process_ns=process_ns,
        processes=processes,
        notes=(*data.notes, *notes),
    )


class _Cut:
    """Which scopes a selection keeps, and what that means for their sections."""

    def __init__(self, scopes: Sequence[Scope], section: str | None, skipped: Set[str]) -> None:
        self._whole = scopes
        self._section = section
        self.skipped = skipped
        #: Without the sections around the chosen one. Empty for a scope outside it.
        self.scopes = tuple(map(self._from_section, scopes))
        self.kept = [
            (section is None or bool(scope.sections)) and not self._warmups(scope)
            for scope in self.scopes
        ]

    def _from_section(self, scope: Scope) -> Scope:
        if self._section is None:
            return scope
        if self._section not in scope.sections:
            return Scope()
        inner = scope.sections[scope.sections.index(self._section) :]
        return Scope(inner, tuple(name for name in scope.warming if name in inner))

    def _warmups(self, scope: Scope) -> list[str]:
        return [name for name in scope.sections if name in self.skipped and name in scope.warming]

    def nested_names(self) -> set[str]:
        return {name for scope in self.scopes for name in scope.sections}

    def outermost_warmups(self) -> set[str]:
        """Return the sections whose skipped call does not lie inside another skipped call."""
        names = {name for scope in self.scopes for name in self._warmups(scope)[:1]}
        if self._section is not None and self._section in self.skipped:
            names.add(self._section)
        return names

    def partial_names(self) -> set[str]:
        """Return the sections that lose ops to the cut other than those of their own warm-up."""
        return {
            name
            for whole, scope, kept in zip(self._whole, self.scopes, self.kept, strict=True)
            for name in whole.sections
            if name not in scope.sections or not (kept or name in self._warmups(scope))
        }


def _usage_of(lines: Sequence[LineTime], data: ProfileData) -> Usage:
    """Divide processor time as the lines' work is divided, and the kernel's as their faults."""

    def share(field: str) -> float:
        kept, whole = (sum(map(attrgetter(field), part)) for part in (lines, data.lines))
        return float(kept / whole) if whole else 0.0

    return replace(
        data.usage,
        user_ns=round(data.usage.user_ns * share("working_ns")),
        system_ns=round(data.usage.system_ns * share("page_faults")),
        page_faults=sum(line.page_faults for line in lines),
    )


def _steady_state(entry: SectionTimes) -> SectionTimes:
    # Later calls that overlapped the warm-up lasted at least as long as their mean.
    warm_ns = max(entry.total_ns + entry.overlap_ns - entry.warmup_ns, 0)
    mean_ns = min(warm_ns // entry.calls_after_warmup, entry.total_ns)
    total_ns = max(entry.total_ns - entry.warmup_ns, mean_ns)
    return replace(
        entry,
        calls=entry.calls - entry.warmup_calls,
        total_ns=total_ns,
        self_ns=entry.self_ns * total_ns // max(entry.total_ns, 1),
        first_ns=0,
        first_calls=0,
        overlap_ns=max(warm_ns - total_ns, 0),
        warmup_calls=0,
        warmup_ns=0,
    )


def _kept_rows(
    rows: Sequence[Row], kept_scopes: Sequence[bool]
) -> tuple[tuple[Row, ...], dict[int, int]]:
    """Return the rows in those scopes, and the new index of each by its old one."""
    kept: list[Row] = []
    places: dict[int, int] = {}
    for index, row in enumerate(rows):
        if row.parent in places if row.internal else kept_scopes[row.scope]:
            places[index] = len(kept)
            kept.append(replace(row, parent=places.get(row.parent, NOWHERE)))
    return tuple(kept), places


def _shares(data: ProfileData, places: Mapping[int, int]) -> Iterator[Finding]:
    """Yield the part of each finding that falls on the kept rows."""
    rows = data.rows
    for finding in data.findings or ():
        if losses := [(row, lost) for row, lost in finding.row_losses if row in places]:
            all_calls = sum(rows[row].count for row, _ in finding.row_losses)
            kept_calls = sum(rows[row].count for row, _ in losses)
            yield replace(
                _at_kept_sites(finding, data, losses),
                lost_seconds=sum(lost for _, lost in losses),
                calls=round(finding.calls * kept_calls / max(all_calls, 1)),
                row_losses=tuple((places[row], lost) for row, lost in losses),
            )


def _shares_without_rows(data: ProfileData, kept: Sequence[LineTime]) -> Iterator[Finding]:
    """Yield the part of each finding about no op, such as a library call, by the lines' time."""
    for finding in data.findings or ():
        if not finding.row_losses:
            kept_ns, whole_ns = (
                sum(it.total_ns for it in lines if passes(data.stack(it.stack), finding.stack[-1:]))
                for lines in (kept, data.lines)
            )
            if kept_ns:
                share = kept_ns / whole_ns
                lost, calls = finding.lost_seconds * share, round(finding.calls * share)
                yield replace(finding, lost_seconds=lost, calls=calls)


def _at_kept_sites(
    finding: Finding, data: ProfileData, losses: Sequence[tuple[int, float]]
) -> Finding:
    """Keep a finding with many sites from pointing at those that the cut has removed."""

    def sites(row_losses: Iterable[tuple[int, float]]) -> set[Frame]:
        stacks = {data.rows[row].stack for row, _ in row_losses} - {NOWHERE}
        return {data.frames[data.stacks[stack].frame] for stack in stacks}

    removed = sites(finding.row_losses) - sites(losses)
    if not removed.isdisjoint(finding.stack[-1:]):
        row = data.rows[max(losses, key=lambda loss: loss[1])[0]]
        finding = replace(finding, stack=data.stack(row.stack), call=data.calls[row.call])
    removed.update(finding.stack[-1:])
    return replace(finding, also_at=tuple(f for f in finding.also_at if f not in removed))
