"""Runs the program with its probes, and adds up what they record about each proposal."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from ndprof.fixing.proposals import Proposal
from ndprof.fixing.runs import Contents, Program, Run
from ndprof.fixing.trials.instrumenting import Station, instrumented, stations_for
from ndprof.fixing.trials.records import COUNTS, PLANS, RECORDS, Plans, Record
from ndprof.model.fixes import Checks, Outcome
from ndprof.text.wording import counted, percent

#: One probe stops after so long, unless values of a new kind come.
_PROBE_SECONDS = 0.5
#: A region must get faster by this share, and by that much more if there was only one turn.
_LEAST_GAIN, _NOISE_OF_ONE_TURN = 0.03, 0.12
#: A trial that has begun may go on for about this long after the time for trials is over.
_OVERRUN_SECONDS = 90


class Fault(NamedTuple):
    outcome: Outcome
    reason: str


def run_trials(
    program: Program,
    contents: Contents,
    proposals: Sequence[Proposal],
    seconds: float,
    limit: float,
) -> tuple[Run | None, dict[Proposal, Fault]]:
    """Note on each proposal what its trials show. Return the run, and the proposals that failed.

    Trials take about `seconds` in all, and the program without them at most `limit`.
    """
    for proposal in proposals:
        proposal.checks = Checks(unchecked="what it changes lies too far apart")
    if not (stations := stations_for(proposals)):
        return None, {}
    if all(s.region.obstacle for s in stations) and not any(
        p.candidate.rewrite.disjoint for p in proposals
    ):
        for station in stations:
            for contender in station.contenders:
                contender.proposal.checks = Checks(unchecked=station.region.obstacle)
        return None, {}
    purpose = f"trying {counted(len(proposals), 'candidate')} on the program's own values"
    settings = {"probe_seconds": _PROBE_SECONDS, "total_seconds": seconds}
    run, folder = _run(
        program, purpose, contents, stations, limit + seconds + _OVERRUN_SECONDS, settings
    )
    entries = _entries(folder)
    records = defaultdict(list)
    for record in msgspec.json.Decoder(Record).decode_lines((folder / RECORDS).read_bytes()):
        records[record.probe, record.version].append(record)
    faults = {}
    for number, station in enumerate(stations):
        counts = {process: each[number] for process, each in entries.items()}
        for version, (proposal, *_) in enumerate(station.contenders):
            found = records[number, version]
            if run.status == 0 and any(counts.values()) and not any(r.overlaps for r in found):
                proposal.assumption = proposal.candidate.rewrite.assumption
            if fault := _weigh(proposal, found, counts, station.region.obstacle):
                faults[proposal] = fault
    return run, faults


def run_nudged(
    program: Program, contents: Contents, proposals: Sequence[Proposal], limit: float
) -> Run:
    """Run the old code, with a rounding error added to the values that the proposals work on."""
    purpose = "seeing what a rounding error does to the output"
    return _run(program, purpose, contents, stations_for(proposals), limit, {"nudges": True})[0]


def _run(
    program: Program,
    purpose: str,
    contents: Contents,
    stations: Sequence[Station],
    limit: float,
    settings: dict[str, float | bool],
) -> tuple[Run, Path]:
    folder = program.scratch / f"trials-{program.runs}"
    folder.mkdir()
    plans = Plans(plans=tuple(station.plan() for station in stations), **settings)
    (folder / PLANS).write_bytes(msgspec.json.encode(plans))
    (folder / RECORDS).touch()
    return program.run(purpose, {**contents, **instrumented(stations, str(folder))}, limit), folder


def _entries(folder: Path) -> dict[int, list[int]]:
    """Return how often each process came to each probe."""
    return {
        int(path.name.rpartition("-")[2]): memoryview(content).cast("Q").tolist()
        for path in folder.glob(f"{COUNTS}-*")
        if (content := path.read_bytes())
    }


def _weigh(
    proposal: Proposal, records: Sequence[Record], counts: dict[int, int], obstacle: str
) -> Fault | None:
    agreeing = [record for record in records if record.error is not None]
    timed = [record for record in records if record.turns]
    reasons = (record.reason for record in records if record.reason and not record.outcome)
    proposal.checks = Checks(
        calls=sum(counts.values()),
        compared=len(timed),
        perturbed=sum(record.perturbed for record in agreeing),
        identical=bool(timed) and all(record.identical for record in agreeing),
        largest_error=max((record.error or 0 for record in timed), default=0),
        sensitive=any(record.sensitive for record in timed),
        unchecked="" if timed else obstacle or next(reasons, "no call of it could be compared"),
    )
    for record in records:
        if record.outcome:
            where = "on perturbed values" if record.perturbed else f"on call {record.entry:,}"
            return Fault(record.outcome, f"{record.reason} {where}")
    if not timed:
        return None
    old, new = _total_seconds(timed, counts)
    proposal.compile_seconds = max(record.compile_ns for record in timed) / 1e9
    proposal.seconds_saved, proposal.seconds_left = old - new - proposal.compile_seconds, new
    proposal.is_timed = True
    margin = _LEAST_GAIN + _NOISE_OF_ONE_TURN / sum(record.turns for record in timed)
    if new > old * (1 - margin):
        return Fault(Outcome.DOES_NOT_PAY, f"it takes {percent(new, old)} of the old code's time")
    if proposal.seconds_saved <= 0:
        return Fault(Outcome.DOES_NOT_PAY, "compiling it takes longer than it saves")
    return None


def _total_seconds(timed: Sequence[Record], counts: dict[int, int]) -> tuple[float, float]:
    """Return the old and the new time of all entries. Each is taken to be like the nearest tried."""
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
