"""What remains: the large costs for which no finding has a fix."""

from collections.abc import Iterable
from typing import NamedTuple

from ndprof.model.data import ProfileData
from ndprof.model.findings import Finding
from ndprof.model.stacks import Frame, passes
from ndprof.summaries.lines import Line, TimeAccount
from ndprof.text.sources import user_frame

#: A cost is large from this share of the run, and from the time that a few samples stand for.
LEAST_SHARE = 0.05
LEAST_NS = 5_000_000
#: Less than half of a line may be the error of a price, unless it is this share of the run.
_SURE_SHARE = 0.2


class Remainder(NamedTuple):
    line: Line
    #: The line's wall time, less what the findings would save there.
    ns: float


def what_remains(
    data: ProfileData, account: TimeAccount, findings: Iterable[Finding]
) -> list[Remainder]:
    """Return the large lines that would keep much of their time after every fix, largest first."""
    least_ns = max(LEAST_SHARE * account.clock.run_ns, LEAST_NS)
    sure_ns = _SURE_SHARE * account.clock.run_ns
    stacks = {line.frame: [data.stack(stack) for stack in line.stacks] for line in account.lines}
    left = {line.frame: line.split.total for line in account.lines}
    for finding in findings:
        places = places_of(data, finding)
        covered = [line for line in left if any(passes(stack, places) for stack in stacks[line])]
        covered_ns = sum(left[line] for line in covered)
        for line in covered:
            left[line] *= max(1 - account.clock.of_finding(finding) / max(covered_ns, 1), 0)
    large = [
        Remainder(line, left[line.frame])
        for line in account.lines
        if left[line.frame] >= max(least_ns, min(line.split.total / 2, sure_ns))
    ]
    return sorted(large, key=lambda remainder: -remainder.ns)


def places_of(data: ProfileData, finding: Finding) -> set[Frame]:
    """Return the user's expressions and loops where a finding's time is lost."""
    stacks = {data.rows[row].stack for row, _ in finding.row_losses}
    frames = [user_frame(finding.stack), *(user_frame(data.stack(stack)) for stack in stacks)]
    return {frame for frame in (*frames, *finding.also_at) if frame and not frame.library}
