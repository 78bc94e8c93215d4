"""A measure's amounts in one profile, and where they come from."""

from collections.abc import Container

from ndprof.summaries.analysis import Analysis
from ndprof.summaries.trees import CallSiteTree
from ndprof.testing.measures import Amounts, Measure
from ndprof.text.wording import byte_size

_BRANCHES = 10
_WIDTH = 110


class Tally:
    def __init__(self, analysis: Analysis, left_out: Container[int] = ()) -> None:
        """`left_out` has the rows that are not to count."""
        self.analysis = analysis
        self._left_out = left_out

    def amounts(self, measure: Measure) -> Amounts:
        found = measure.amounts(self.analysis).items()
        return {row: amount for row, amount in found if amount and row not in self._left_out}

    def tree(self, measure: Measure, amounts: Amounts) -> list[str]:
        """Draw the call sites of `amounts`, with their source."""
        context, sources = self.analysis.context, self.analysis.sources
        if not measure.in_bytes:
            return CallSiteTree(context, sources, amounts).lines(width=_WIDTH, limit=_BRANCHES)
        # A tree would keep the slowest branches, and these are the largest.
        largest = sorted(amounts, key=amounts.__getitem__, reverse=True)[:_BRANCHES]
        calls = {row: context.data.rows[row].count for row in largest}
        tree = CallSiteTree(context, sources, calls, lambda row: f"[{byte_size(amounts[row])}] ")
        lines = tree.lines(width=_WIDTH, limit=None)
        if rest := sum(amounts.values()) - sum(amounts[row] for row in largest):
            lines.append(f"(not drawn: {byte_size(rest)} in smaller allocations)")
        return lines


def spell(measure: Measure, amount: int) -> str:
    """Word an amount exactly, so that it never reads the same as the limit that it is over."""
    if not measure.in_bytes:
        return f"{amount:,}"
    return f"{amount:,} B" if amount < 1000 else f"{byte_size(amount)} ({amount:,} B)"
