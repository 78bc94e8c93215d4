"""The page about one profile."""

from typing import NamedTuple

from markupsafe import escape

from ndprof.reports import figures, finding_words
from ndprof.reports.html.annotated import annotated_source
from ndprof.reports.html.cards import MOST_CARDS, card_of
from ndprof.reports.html.chains import hottest_chains
from ndprof.reports.html.device import device_view
from ndprof.reports.html.flame import flame_graph
from ndprof.reports.html.overhead import overhead_view
from ndprof.reports.html.pairs import pair_map
from ndprof.reports.html.rendering import render
from ndprof.reports.html.scales import cut_note
from ndprof.reports.html.shares import time_shares
from ndprof.reports.html.tables import totals_tables
from ndprof.summaries.analysis import Analysis
from ndprof.text.wording import byte_size, counted, duration, percent

_MOST_ENVIRONMENTS = 5
_NOTEBOOK_HEIGHT = 690


class Tile(NamedTuple):
    label: str
    value: str
    detail: str = ""


def report_page(analysis: Analysis) -> str:
    """Return the page. It prices the findings if that has not been done."""
    findings, data = analysis.findings(), analysis.priced
    shared = {
        "notes": data.notes,
        "tables": totals_tables(analysis),
        "environments": [str(each) for each in data.environments[:_MOST_ENVIRONMENTS]],
        "small_print": figures.ESTIMATE_NOTE + f" {figures.SAMPLING_NOTE}" * analysis.sampled,
    }
    if not analysis.total_ops:
        return render("empty.html", wall_time=figures.wall_time(data), **shared)
    lost_ns = sum(finding.lost_seconds for finding in findings) * 1e9
    wrong = sum(finding.wrong_result for finding in findings)
    return render(
        "report.html",
        wrong=counted(wrong, "wrong result") if wrong else "",
        lost=finding_words.lost_time(*findings),
        in_ops=duration(analysis.op_ns, analysis.sampled),
        is_time_lost=lost_ns > 0,
        lost_share=percent(lost_ns, analysis.run_ns),
        how_many=counted(len(findings), "finding"),
        no_findings=finding_words.no_findings(analysis),
        tiles=_tiles(analysis),
        shares=time_shares(analysis),
        cards=[card_of(analysis, finding) for finding in findings[:MOST_CARDS]],
        cards_note=cut_note(MOST_CARDS, len(findings), "findings"),
        source=annotated_source(analysis),
        flame=flame_graph(analysis),
        pairs=pair_map(analysis),
        chains=hottest_chains(analysis),
        overhead=overhead_view(analysis),
        device=device_view(analysis),
        **shared,
    )


def notebook_view(analysis: Analysis) -> str:
    """Return the page inside an element that a notebook can show."""
    height = _NOTEBOOK_HEIGHT if analysis.total_ops else _NOTEBOOK_HEIGHT * 2 // 3
    return render("notebook.html", page=escape(report_page(analysis)), height=height)


def _tiles(analysis: Analysis) -> list[Tile]:
    data = analysis.data
    processes = f"{duration(data.process_ns)} over {data.processes:,} processes"
    expressions = counted(len(analysis.by_site), "expression")
    return [
        Tile("Wall time", duration(data.wall_ns), processes if data.processes > 1 else ""),
        Tile(
            "In array ops",
            duration(analysis.op_ns, analysis.sampled),
            figures.share_in_ops(analysis),
        ),
        Tile("Ops", f"{analysis.total_ops:,}", f"in {expressions}"),
        Tile(
            "Allocated",
            byte_size(analysis.allocated_bytes),
            f"peak {byte_size(analysis.peak_bytes)}",
        ),
    ]
