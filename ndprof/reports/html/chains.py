"""The dataflow graph, laid out as a list of ops with an arc from each producer to its consumer."""

from collections.abc import Sequence
from typing import NamedTuple

from ndprof.reports.html.scales import cut_note, fraction, heat
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.dataflow import Flow, dataflow
from ndprof.summaries.groups import OpSite
from ndprof.text.terminal import clip
from ndprof.text.wording import byte_size, counted, duration

_MOST_FLOWS = 14
_LONGEST_EXPRESSION = 80


class Step(NamedTuple):
    op: str
    expression: str
    location: str
    time: str
    heat: int
    tip: tuple[str, ...]


class Arc(NamedTuple):
    #: Positions in `Chains.steps`.
    producer: int
    consumer: int
    #: Its bytes, as a part of the largest flow's.
    weight: float
    tip: tuple[str, ...]


class Chains(NamedTuple):
    steps: list[Step]
    arcs: list[Arc]
    note: str


def hottest_chains(analysis: Analysis) -> Chains:
    shown, count = dataflow(analysis, _MOST_FLOWS)
    places = {site: place for place, site in enumerate(_in_order(shown))}
    hottest_ns = max((site.total_ns for site in places), default=0)
    arcs = [
        Arc(
            places[flow.producer],
            places[flow.consumer],
            fraction(flow.nbytes, shown[0].nbytes),
            (_bytes(flow), f"{_name(analysis, flow.producer)} → {_name(analysis, flow.consumer)}"),
        )
        for flow in shown
    ]
    steps = [_step(analysis, site, shown, hottest_ns) for site in places]
    return Chains(steps, arcs, cut_note(len(shown), count, "flows"))


def _in_order(flows: Sequence[Flow]) -> list[OpSite]:
    """Return the ops chain by chain, the heaviest first, and in each as they first ran."""
    chain_of: dict[OpSite, int] = {}
    for rank, flow in enumerate(flows):
        joined = {chain_of.setdefault(site, rank) for site in (flow.producer, flow.consumer)}
        chain_of |= {site: min(joined) for site, chain in chain_of.items() if chain in joined}
    return sorted(chain_of, key=lambda site: (chain_of[site], min(site.rows)))


def _step(analysis: Analysis, site: OpSite, flows: Sequence[Flow], hottest_ns: int) -> Step:
    (frame, op), sources = site.key, analysis.sources
    time = duration(site.total_ns, site.sampled)
    expression = clip(sources.expression(frame), _LONGEST_EXPRESSION)
    inputs = [
        f"{_bytes(flow)} from {_name(analysis, flow.producer)}"
        for flow in flows
        if flow.consumer is site
    ]
    return Step(
        op=op,
        expression=expression,
        location=sources.location(frame, column=False, short=True),
        time=time,
        heat=heat(site.total_ns, hottest_ns),
        tip=(
            f"{op}, {counted(site.count, 'call')}, {time}",
            expression,
            sources.location(frame),
            *inputs,
        ),
    )


def _name(analysis: Analysis, site: OpSite) -> str:
    frame, op = site.key
    return f"{op} at {analysis.sources.location(frame, short=True)}"


def _bytes(flow: Flow) -> str:
    return "~" * flow.estimated + byte_size(flow.nbytes)
