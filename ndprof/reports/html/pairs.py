"""The heat map of which op follows which."""

from typing import NamedTuple

from ndprof.aggregators.counts import Counts
from ndprof.reports.html.scales import cut_note, heat
from ndprof.summaries.analysis import Analysis
from ndprof.text.wording import counted, percent

_MOST_OPS = 10


class PairCell(NamedTuple):
    share: str
    heat: int
    tip: tuple[str, ...]


class PairMap(NamedTuple):
    ops: list[str]
    #: By previous op and then by next op; None for a pair that never occurred.
    cells: list[list[PairCell | None]]
    note: str


def pair_map(analysis: Analysis) -> PairMap:
    pairs = analysis.op_pairs
    total, most = pairs.total(), max(pairs.values(), default=0)
    involved = Counts((op, count) for pair, count in pairs.items() for op in pair)
    ops = list(involved)[:_MOST_OPS]

    def cell(previous: str, following: str) -> PairCell | None:
        if not (count := pairs[previous, following]):
            return None
        in_place = analysis.inplace_chains[previous, following]
        tip = (
            f"{previous} → {following}",
            f"{counted(count, 'time')}, {percent(count, total)} of all pairs",
            f"{in_place:,} of them in place" if in_place else "",
        )
        return PairCell(percent(count, total).removesuffix("%"), heat(count, most), tip)

    cells = [[cell(previous, following) for following in ops] for previous in ops]
    return PairMap(ops, cells, cut_note(len(ops), len(involved), "ops"))
