"""Runs the program with its probes, and adds up what they record about each proposal."""

from collections import defaultdict
from collections.abc import Sequence
from hashlib import sha256
from itertools import pairwise
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ndprof.fixing.proposals import Fault, Proposal
from ndprof.fixing.runs import Contents, Program, Run
from ndprof.fixing.trials.instrumenting import Station, instrumented, stations_for
from ndprof.fixing.trials.records import COUNTS, PLANS, RECORDS, Plan, Plans, Record
from ndprof.fixing.trials.regions import Region
from ndprof.model.fixes import Checks, Outcome
from ndprof.rules.loops.busy import unprofiled_nanoseconds
from ndprof.text.wording import counted, percent

#: One probe stops after so long, unless values of a new kind come.
_PROBE_SECONDS = 0.5
#: A region must get faster by this share, and by that much more if there was only one turn.
_LEAST_GAIN, _NOISE_OF_ONE_TURN = 0.03, 0.12
#: The times of all entries add up to at most so many times what the profile has sampled.
_PROFILE_SLACK = 1.25
#: A trial that has begun may go on for about this long after the time for trials is over.
_OVERRUN_SECONDS = 90


def run_trials(
    program: Program, contents: Contents, proposals: Sequence[Proposal], seconds: float
) -> tuple[Run | None, dict[Proposal, Fault]]:
    """Note on each proposal what about `seconds` of trials show. Return the run, and the faults.

    The proposals come in the order of their promise.
    """
    if not (stations := _affordable(_stations(proposals), seconds)):
        return None, {}
    purpose = f"trying {counted(len(proposals), 'candidate')} on the program's own values"
    plans = Plans(plans=_plans(stations), probe_seconds=_PROBE_SECONDS, total_seconds=seconds)
    run, folder = _run(program, purpose, contents, stations, plans)
    if run.status == 0:  # it has gone on with its own code
        program.last_contents = contents
    entries, records, faults = _entries(folder), defaultdict(list), {}
    for record in msgspec.json.Decoder(Record).decode_lines((folder / RECORDS).read_bytes()):
        records[record.probe, record.version].append(record)
    for number, station in enumerate(stations):
        counts = {process: each[number] for process, each in entries.items()}
        for version, (proposal, _) in enumerate(station.contenders):
            found = records[number, version]
            if run.status == 0 and any(counts.values()) and not any(r.overlaps for r in found):
                proposal.assumption = proposal.candidate.rewrite.assumption
            proposal.checks = _checks(found, sum(counts.values()), station.region.obstacle)
            if run.status == 0 and not any(counts.values()):
                faults[proposal] = Fault(
                    Outcome.DOES_NOT_PAY, "a run with other text never got there"
                )
            elif fault := _fault(found) or _note_times(proposal, station.region, found, counts):
                faults[proposal] = fault
    return run, faults


def needs_no_trial(proposal: Proposal) -> bool:
    """Whether trials could show nothing about it. If so, its checks now say why."""
    return not _stations([proposal])


def _stations(proposals: Sequence[Proposal]) -> list[Station]:
    """Return the places where a probe can learn something, and note why it cannot elsewhere."""
    stations = stations_for(proposals)
    obstacles = {each.proposal: s.region.obstacle for s in stations for each in s.contenders}
    for proposal in proposals:
        is_setting = proposal.candidate.rewrite.hope
        reason = "it holds for the whole run" if is_setting else "its parts lie too far apart"
        proposal.checks = Checks(unchecked=obstacles.get(proposal, reason))
    return [each for each in stations if each.pairs or not each.region.obstacle]


def _affordable(stations: Sequence[Station], seconds: float) -> list[Station]:
    """Leave out slow regions that would take the time of earlier ones, which promise more."""
    found: list[Station] = []
    for station in stations:
        region = station.region
        cost = 0 if region.obstacle else region.seconds_an_entry * (1 + len(station.contenders))
        if not found or cost <= max(seconds, _PROBE_SECONDS):
            found.append(station)
            seconds -= cost
        else:
            for proposal, _ in station.contenders:
                proposal.checks = Checks(unchecked="there was no time to try it")
    return found


def run_nudged(program: Program, contents: Contents, proposals: Sequence[Proposal]) -> Run:
    """Run the old code, with a rounding error added to the values that the proposals work on."""
    purpose, stations = "seeing what a rounding error does to the output", stations_for(proposals)
    return _run(program, purpose, contents, stations, Plans(plans=_plans(stations), nudges=True))[0]


def _plans(stations: Sequence[Station]) -> tuple[Plan, ...]:
    return tuple(station.plan() for station in stations)


def _run(
    program: Program, purpose: str, contents: Contents, stations: Sequence[Station], plans: Plans
) -> tuple[Run, Path]:
    folder = program.scratch / f"trials-{program.runs}"
    folder.mkdir()
    plans = replace(plans, plans=tuple(_saved(plan, folder) for plan in plans.plans))
    (folder / PLANS).write_bytes(msgspec.json.encode(plans))
    (folder / RECORDS).touch()
    probed = {**contents, **instrumented(stations, str(folder))}
    extra_seconds = plans.total_seconds + _OVERRUN_SECONDS
    return program.run(purpose, probed, extra_seconds=extra_seconds), folder


def _saved(plan: Plan, folder: Path) -> Plan:
    """Give a file to each preamble that compiles."""
    versions = list(plan.versions)
    for number, version in enumerate(versions):
        if version.compiles:
            path = folder / f"preamble_{sha256(version.preamble.encode()).hexdigest()}.py"
            path.write_text(version.preamble, encoding="utf-8")
            versions[number] = replace(version, filename=str(path))
    return replace(plan, versions=tuple(versions))


def _entries(folder: Path) -> dict[int, list[int]]:
    """Return how often each process came to each probe."""
    return {
        int(path.name.rpartition("-")[2]): memoryview(content).cast("Q").tolist()
        for path in folder.glob(f"{COUNTS}-*")
        if (content := path.read_bytes())
    }


def _checks(records: Sequence[Record], calls: int, obstacle: str) -> Checks:
    agreeing = [record for record in records if record.error is not None]
    timed = [record for record in agreeing if record.turns]
    reasons = (record.reason for record in records if record.reason and not record.outcome)
    return Checks(
        calls=calls,
        compared=len(timed),
        perturbed=len(agreeing) - len(timed),
        identical=bool(timed) and all(record.identical for record in agreeing),
        largest_error=max((record.error or 0.0 for record in agreeing), default=0.0),
        sensitive=any(record.sensitive for record in timed),
        unchecked="" if timed else obstacle or next(reasons, "no call of it could be repeated"),
    )


def _fault(records: Sequence[Record]) -> Fault | None:
    for record in records:
        if record.outcome:
            where = "on perturbed values" if record.perturbed else f"on call {record.entry:,}"
            return Fault(record.outcome, f"{record.reason} {where}")
    return None


def _note_times(
    proposal: Proposal, region: Region, records: list[Record], counts: dict[int, int]
) -> Fault | None:
    """Give a proposal the times that its trials took, and return a fault if it is no faster."""
    if not (timed := [record for record in records if record.turns]):
        return None
    old, new = _total_seconds(timed, counts)
    if len(timed) < sum(counts.values()):  # the entries that were tried may be the long ones
        profiled = region.module.seen.nanoseconds(*region.nodes) / 1e9
        scale = min(_PROFILE_SLACK * profiled / old, 1) or 1
        old, new = scale * old, scale * new
    turns = sum(record.turns for record in timed)
    margin = _LEAST_GAIN + _NOISE_OF_ONE_TURN / turns
    if turns == 1 and abs(new - old) < margin * old and not proposal.dependency:
        return None  # one turn cannot tell, so whole runs will
    proposal.compile_seconds = max(record.compile_ns for record in timed) / 1e9
    proposal.start_seconds = timed[0].start_ns / 1e9 if proposal.dependency else 0
    proposal.seconds_saved, proposal.seconds_left = old - new, new
    proposal.region_seconds = unprofiled_nanoseconds(region.module, *region.nodes) / 1e9
    proposal.is_timed = True
    if new > old * (1 - margin):
        return Fault(Outcome.DOES_NOT_PAY, f"it takes {percent(new, old)} of the old code's time")
    return None


def _total_seconds(timed: Sequence[Record], counts: dict[int, int]) -> tuple[float, float]:
    """Return the old and the new time of all entries, each being like the nearest one tried."""
    by_process = defaultdict(list)
    for record in sorted(timed, key=lambda record: record.entry):
        by_process[record.process].append(record)
    old = new = covered = 0.0
    for process, records in by_process.items():
        middles = [(a.entry + b.entry) // 2 for a, b in pairwise(records)]
        bounds = [0, *middles, max(counts.get(process, 0), records[-1].entry)]
        for record, (low, high) in zip(records, pairwise(bounds), strict=True):
            old += record.old_ns * (high - low)
            new += record.new_ns * (high - low)
        covered += bounds[-1]
    scale = max(sum(counts.values()) / covered, 1) / 1e9
    return old * scale, new * scale
