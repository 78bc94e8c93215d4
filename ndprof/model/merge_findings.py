"""Adds up findings that were priced apart, by cause, rule and stack."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from ndprof.model.data import ProfileData
from ndprof.model.findings import Finding, PenaltyCause, rank
from ndprof.model.stacks import Frame


class FindingTotals:
    """The findings of many parts. There are none to give once a part's rows come unpriced."""

    def __init__(self) -> None:
        self._groups: defaultdict[tuple[PenaltyCause, str, tuple[Frame, ...]], _Group]
        self._groups = defaultdict(_Group)
        self._any_priced = self._any_unpriced = False

    def add(self, part: ProfileData, rows: Sequence[int]) -> None:
        """Add the findings of `part`, whose rows have the numbers `rows` in the sum."""
        if part.findings is None:
            self._any_unpriced |= bool(part.rows)
            return
        self._any_priced = True
        for finding in part.findings:
            self._groups[finding.cause, finding.rule, finding.stack].add(finding, rows)

    def result(self, places: Sequence[int]) -> tuple[Finding, ...] | None:
        """Return the findings in order of rank, given the final place of each row."""
        if self._any_unpriced or not self._any_priced:
            return None
        findings = [group.total(places) for group in self._groups.values()]
        return tuple(sorted(findings, key=lambda f: (rank(f), f.cause.value, f.rule, f.stack)))


class _Group:
    """Findings with one cause, rule and stack. Losses add as whole nanoseconds, and so exactly."""

    def __init__(self) -> None:
        self._findings: list[Finding] = []
        self._row_losses_ns: Counter[int] = Counter()

    def add(self, finding: Finding, rows: Sequence[int]) -> None:
        self._findings.append(replace(finding, row_losses=()))
        for row, seconds in finding.row_losses:
            self._row_losses_ns[rows[row]] += round(seconds * 1e9)

    def total(self, places: Sequence[int]) -> Finding:
        findings = self._findings
        errors = [f.relative_error for f in findings if f.relative_error is not None]
        return replace(
            max(findings, key=_example_rank),
            lost_seconds=sum(map(_lost_ns, findings)) / 1e9,
            speedup=_joint_speedup(findings),
            measured=all(finding.measured for finding in findings),
            calls=sum(finding.calls for finding in findings),
            relative_error=max(errors, default=None),
            wrong_result=any(finding.wrong_result for finding in findings),
            caveat=max(finding.caveat for finding in findings),
            row_losses=tuple(
                sorted((places[row], lost / 1e9) for row, lost in self._row_losses_ns.items())
            ),
        )


def _lost_ns(finding: Finding) -> int:
    return round(finding.lost_seconds * 1e9)


def _example_rank(finding: Finding) -> tuple[object, ...]:
    """The largest operands give the advice. Ranking by loss would depend on the grouping."""
    size = sum(array.nbytes for array in finding.call.arrays) if finding.call else 0
    return size, finding.advice, finding.origins, finding.also_at, repr(finding.call)


def _joint_speedup(findings: Sequence[Finding]) -> float:
    """Return the time of all the affected ops over the time that they take once fixed."""
    speedups = {finding.speedup for finding in findings}
    gains = [finding for finding in findings if finding.speedup > 1]
    fixed_ns = math.fsum(_lost_ns(finding) / (finding.speedup - 1) for finding in gains)
    if len(speedups) == 1 or not fixed_ns:
        return max(speedups)
    return 1 + sum(map(_lost_ns, gains)) / fixed_ns
