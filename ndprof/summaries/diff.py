"""What changed between two profiles, as plain data for the text, JSON and HTML reports."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from ndprof.model.findings import Finding, PenaltyCause
from ndprof.model.stacks import Frame
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.groups import Group, OpSite
from ndprof.summaries.matching import Site, match_sites

#: A loss above this share of the other run would have been a finding there, had it existed.
NOISE_SHARE = 0.1


class Change(NamedTuple):
    before: int
    after: int

    @property
    def delta(self) -> int:
        return self.after - self.before


class Changes(NamedTuple):
    """The figures of some ops, or of a section. What one profile lacks is 0 there."""

    calls: Change
    time_ns: Change
    allocated_bytes: Change
    #: Whether the time is an estimate, before and after.
    sampled: tuple[bool, bool] = (False, False)


class SiteChange(NamedTuple):
    op: str
    #: None for a site that is new or gone, and on both sides for ops with no stack.
    before: Frame | None
    after: Frame | None
    changes: Changes


class LineChange(NamedTuple):
    """One of the user's lines. Its frame is None where it is new or gone."""

    before: Frame | None
    after: Frame | None
    time_ns: Change


class FindingChange(NamedTuple):
    """One cause at one expression, over all the stacks that lead there."""

    cause: PenaltyCause
    #: The costliest such finding in each profile.
    before: Finding | None
    after: Finding | None
    lost_ns: Change
    #: Whether any of the loss is an estimate, before and after.
    estimated: tuple[bool, bool]

    @property
    def wrong_result(self) -> bool:
        return any(finding.wrong_result for finding in (self.before, self.after) if finding)

    @property
    def status(self) -> str:
        return "new" if self.before is None else "gone" if self.after is None else "remains"


class Diff(NamedTuple):
    """Everything but the penalties is in order of the change in time, the largest first."""

    #: Their `sources` give the text of each side's frames.
    before: Analysis
    after: Analysis
    wall_ns: Change
    #: Without imports and the profiler's own time.
    run_ns: Change
    import_ns: Change
    page_faults: Change
    peak_bytes: Change
    total: Changes
    findings: list[FindingChange]
    #: How many ops have each cause, where either profile has any.
    penalties: dict[PenaltyCause, Change]
    #: Both are empty unless both profiles have line times. A call's time is an estimate.
    lines: list[LineChange]
    library_calls: dict[str, Changes]
    sites: list[SiteChange]
    ops: dict[str, Changes]
    #: Calls and time are the section's own, and not those of its ops.
    sections: dict[str, Changes]
    #: What a reader must know to trust the comparison.
    notes: list[str]


class _Figures(NamedTuple):
    calls: int = 0
    time_ns: int = 0
    allocated_bytes: int = 0
    sampled: bool = False


def diff(before: Analysis, after: Analysis) -> Diff:
    """Compare two profiles. Sites match though lines, functions or folders have moved."""
    old, new = ({site.key: site for site in side.by_op_site} for side in (before, after))
    matches = match_sites(before, _sites(before, old), after, _sites(after, new))
    penalties = {
        cause: Change(*(sum(side.penalties.events(cause).values()) for side in (before, after)))
        for cause in PenaltyCause
    }
    have_lines = before.data.lines and after.data.lines
    findings = _finding_changes(before, after, matches)
    return Diff(
        before=before,
        after=after,
        wall_ns=Change(before.data.wall_ns, after.data.wall_ns),
        run_ns=Change(before.run_ns, after.run_ns),
        import_ns=Change(before.data.import_ns, after.data.import_ns),
        page_faults=Change(before.page_faults, after.page_faults),
        peak_bytes=Change(before.peak_bytes, after.peak_bytes),
        total=_compare(_total(before), _total(after)),
        findings=[change for change in findings if not _is_noise(change, before, after)],
        penalties={cause: change for cause, change in penalties.items() if any(change)},
        lines=_line_changes(before, after) if have_lines else [],
        library_calls=_compare_named(_called(before), _called(after)) if have_lines else {},
        sites=_site_changes(old, new, matches),
        ops=_compare_named(_ops(before), _ops(after)),
        sections=_compare_named(_sections(before), _sections(after)),
        notes=_notes(before, after),
    )


def _sites(analysis: Analysis, keys: Iterable[tuple[Frame | None, str]]) -> list[Site]:
    """Return the sites of ops, and the frames of findings that lie at none of them."""
    sites = [(frame, op) for frame, op in keys if frame]
    others = {finding.stack[-1] for finding in analysis.findings() if finding.stack}
    return sites + [(frame, "") for frame in others.difference(frame for frame, _ in sites)]


def _site_changes(
    old: Mapping[tuple[Frame | None, str], OpSite],
    new: Mapping[tuple[Frame | None, str], OpSite],
    matches: Mapping[Site, Site],
) -> list[SiteChange]:
    gone = dict(old)
    changes = []
    for (frame, op), site in new.items():
        key = matches.get((frame, op)) if frame else (None, op)
        earlier = gone.pop(key, None) if key else None
        figures = _compare(_figures(earlier), _figures(site))
        changes.append(SiteChange(op, earlier.key[0] if earlier else None, frame, figures))
    for (frame, op), site in gone.items():
        changes.append(SiteChange(op, frame, None, _compare(_figures(site), _Figures())))
    return sorted(changes, key=lambda change: -abs(change.changes.time_ns.delta))


def _line_changes(before: Analysis, after: Analysis) -> list[LineChange]:
    gone, new = (
        {(line.frame, ""): round(line.split.total) for line in side.account.lines}
        for side in (before, after)
    )
    matches = match_sites(before, gone, after, new)
    changes = []
    for site, time_ns in new.items():
        earlier = matches.get(site)
        earlier_ns = gone.pop(earlier) if earlier else 0
        changes.append(
            LineChange(earlier[0] if earlier else None, site[0], Change(earlier_ns, time_ns))
        )
    changes += (LineChange(frame, None, Change(ns, 0)) for (frame, _), ns in gone.items())
    return sorted(changes, key=lambda change: -abs(change.time_ns.delta))


def _is_noise(change: FindingChange, before: Analysis, after: Analysis) -> bool:
    """Whether a small finding came or went although its code and its operands stayed the same.

    Findings under a share of the run are left out, so timing alone takes one over that line.
    """
    finding, own, other = (
        (change.after, after, before) if change.after else (change.before, before, after)
    )
    if change.status == "remains" or change.wrong_result or not (finding and finding.stack):
        return False
    if change.cause is PenaltyCause.PAGE_FAULTS:  # it is about the run, and not about its line
        return math.isclose(before.page_faults, after.page_faults, rel_tol=NOISE_SHARE)
    if max(change.lost_ns) > NOISE_SHARE * other.run_ns:
        return False
    line = finding.stack[-1].function, _line_key(own, finding.stack[-1])
    return _calls_by_line(own, *line) == _calls_by_line(other, *line)


def _line_key(analysis: Analysis, frame: Frame) -> object:
    """Return what tells a line from the others of its function: its text, or else its place."""
    text = analysis.sources.line(frame.filename, frame.lineno)
    return frame.lineno - frame.first_lineno if text is None else text.strip()


def _calls_by_line(analysis: Analysis, function: str, key: object) -> set[object] | None:
    """Return the forms of the ops below a line, or None if the profile has no such line."""
    data = analysis.data
    frames = {
        index
        for index, frame in enumerate(data.frames)
        if frame.function == function and _line_key(analysis, frame) == key
    }
    if not frames:  # the head of a loop is seldom a frame
        lines: set[object] = {text.strip() for it in data.sources for _, text in it.lines}
        return set() if key in lines else None
    below = [False] * (len(data.stacks) + 1)
    for index, node in enumerate(data.stacks):
        below[index] = node.frame in frames or below[node.parent]
    return {data.calls[row.call] for row in data.rows if below[row.stack] and not row.internal}


def _finding_changes(
    before: Analysis, after: Analysis, matches: Mapping[Site, Site]
) -> list[FindingChange]:
    earlier_frames: dict[Frame | None, Frame | None] = {None: None}
    earlier_frames.update((later[0], earlier[0]) for later, earlier in matches.items())
    groups: dict[Hashable, tuple[list[Finding], list[Finding]]] = {}
    # Which of a finding's sites, or of the causes in a library, is the costliest can change.
    leaders: dict[Hashable, Hashable] = {}
    for finding in before.findings():
        keys = _paid_at(finding)
        groups.setdefault(keys[0], ([], []))[0].append(finding)
        for site in keys:
            leaders.setdefault(site, keys[0])
    for finding in after.findings():
        keys = _paid_at(finding)
        known = [(cause, earlier_frames[f]) for cause, f in keys if f in earlier_frames]
        found = [k for k in known if k in groups] + [leaders[k] for k in known if k in leaders]
        key = found[0] if found else ("new", *keys[0])
        groups.setdefault(key, ([], []))[1].append(finding)
    changes = [
        FindingChange(
            cause=(old or new)[0].cause,
            before=next(iter(old), None),
            after=next(iter(new), None),
            lost_ns=Change(_lost_ns(old), _lost_ns(new)),
            estimated=(_any_estimated(old), _any_estimated(new)),
        )
        for old, new in groups.values()
    ]
    return sorted(changes, key=lambda change: (not change.wrong_result, -abs(change.lost_ns.delta)))


def _paid_at(finding: Finding) -> list[tuple[PenaltyCause, Frame | None]]:
    place = finding.stack[-1] if finding.stack else None
    own = [(finding.cause, frame) for frame in (place, *finding.also_at)]
    return own + [(inner.cause, place) for inner in finding.inside]


def _lost_ns(findings: Iterable[Finding]) -> int:
    return round(sum(finding.lost_seconds for finding in findings) * 1e9)


def _any_estimated(findings: Iterable[Finding]) -> bool:
    return not all(finding.measured for finding in findings)


def _figures(group: Group[object] | None) -> _Figures:
    if group is None:
        return _Figures()
    return _Figures(group.count, group.total_ns, group.allocated_bytes, group.sampled)


def _total(analysis: Analysis) -> _Figures:
    return _Figures(analysis.total_ops, analysis.op_ns, analysis.allocated_bytes, analysis.sampled)


def _ops(analysis: Analysis) -> dict[str, _Figures]:
    return {group.key: _figures(group) for group in analysis.by_op}


def _called(analysis: Analysis) -> dict[str, _Figures]:
    return {
        name: _Figures(calls.calls, round(analysis.account.wall_ns(calls)), sampled=True)
        for name, calls in analysis.library_calls.items()
    }


def _sections(analysis: Analysis) -> dict[str, _Figures]:
    return {
        name: _Figures(section.calls, round(section.total_seconds * 1e9), section.allocated_bytes)
        for name, section in analysis.sections.items()
    }


def _compare(before: _Figures, after: _Figures) -> Changes:
    return Changes(
        Change(before.calls, after.calls),
        Change(before.time_ns, after.time_ns),
        Change(before.allocated_bytes, after.allocated_bytes),
        (before.sampled, after.sampled),
    )


def _compare_named(old: dict[str, _Figures], new: dict[str, _Figures]) -> dict[str, Changes]:
    changes = {
        name: _compare(old.get(name, _Figures()), new.get(name, _Figures())) for name in old | new
    }
    return dict(sorted(changes.items(), key=lambda item: -abs(item[1].time_ns.delta)))


def _notes(before: Analysis, after: Analysis) -> list[str]:
    sides = {"Before": before.data, "After": after.data}
    notes = [
        f"{name}: the program {data.ending}."
        for name, data in sides.items()
        if data.ending and data.ending.failed
    ]
    if set(before.data.environments) != set(after.data.environments):
        notes.append("The two were recorded in different environments, which affects times.")
        notes += (f"{name}: {each}" for name, data in sides.items() for each in data.environments)
    return notes + [f"{name}: {note}" for name, data in sides.items() for note in data.notes]
