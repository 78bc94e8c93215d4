"""Where the run's time went: the costliest ops, the others, and everything else."""

from typing import NamedTuple

from ndprof.reports.html.scales import fraction
from ndprof.summaries.analysis import Analysis
from ndprof.text.wording import duration, percent

#: The colours of the named ops, from the strongest.
_HEATS = (5, 4, 3)


class Share(NamedTuple):
    name: str
    style: str
    width: float
    percent: str
    time: str


def time_shares(analysis: Analysis) -> list[Share]:
    def share(name: str, style: str, ns: int, sampled: bool) -> Share:
        whole = analysis.run_ns
        return Share(name, style, fraction(ns, whole), percent(ns, whole), duration(ns, sampled))

    shares = [
        share(group.key, f"heat{heat}", group.total_ns, group.sampled)
        for group, heat in zip(analysis.by_op, _HEATS, strict=False)
    ]
    others = analysis.by_op[len(_HEATS) :]
    others_ns = sum(group.total_ns for group in others)
    shares.append(share("other ops", "heat2", others_ns, any(group.sampled for group in others)))
    shares.append(
        share("not in ops", "outside", analysis.run_ns - analysis.op_ns, analysis.sampled)
    )
    return [each for each in shares if each.width]
