"""Stretches of time, and how those of several processes overlap."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable

#: The start and the end, in nanoseconds since 1970, so that those of two machines compare.
Span = tuple[int, int]


def hull(spans: Iterable[Span | None]) -> Span | None:
    """Return the span from the first start to the last end, or None if there is none."""
    edges = [edge for span in spans if span for edge in span]
    return (min(edges), max(edges)) if edges else None


class Overlap:
    """Tells, for any stretch of time, how much of it some spans cover and how often."""

    def __init__(self, spans: Iterable[Span]) -> None:
        changes = Counter[int]()
        for start, end in spans:
            changes[start] += 1
            changes[end] -= 1
        self._edges = sorted(changes)
        #: At each edge: the time covered so far, the spans' sum so far, and how many are open.
        self._totals: list[tuple[int, int, int]] = []
        covered_ns = summed_ns = open_spans = previous = 0
        for edge in self._edges:
            covered_ns += edge - previous if open_spans else 0
            summed_ns += (edge - previous) * open_spans
            open_spans, previous = open_spans + changes[edge], edge
            self._totals.append((covered_ns, summed_ns, open_spans))
        #: How long at least one span was open.
        self.covered_ns = covered_ns

    def share(self, within: Span | None = None) -> float:
        """Return the time covered over the sum of the spans: 1 for one at a time, 0.5 for two."""
        if not self._edges:
            return 1.0
        before, after = map(self._until, within or (self._edges[0], self._edges[-1]))
        return (after[0] - before[0]) / (after[1] - before[1]) if after[1] > before[1] else 1.0

    def _until(self, moment: int) -> tuple[int, int]:
        if not (index := bisect_right(self._edges, moment)):
            return 0, 0
        covered_ns, summed_ns, open_spans = self._totals[index - 1]
        since_ns = moment - self._edges[index - 1]
        return covered_ns + since_ns * min(open_spans, 1), summed_ns + since_ns * open_spans
