"""The page about one profile."""

from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import escape

from ndprof.model.findings import PenaltyCause
from ndprof.reports import figures, finding_words, line_words
from ndprof.reports.html.annotated import annotated_source
from ndprof.reports.html.cards import MOST_CARDS, card_of
from ndprof.reports.html.chains import hottest_chains
from ndprof.reports.html.costs import costliest_lines, remaining_costs
from ndprof.reports.html.device import device_view
from ndprof.reports.html.flame import flame_graph
from ndprof.reports.html.links import Links
from ndprof.reports.html.overhead import overhead_view
from ndprof.reports.html.pairs import pair_map
from ndprof.reports.html.rendering import render
from ndprof.reports.html.scales import cut_note
from ndprof.reports.html.shares import time_bars
from ndprof.reports.html.subject import subject_of
from ndprof.reports.html.tables import totals_tables
from ndprof.summaries.analysis import Analysis
from ndprof.text.wording import byte_size, counted, duration

_MOST_ENVIRONMENTS = 5
_NOTEBOOK_HEIGHT = 690


class Tile(NamedTuple):
    label: str
    value: str
    detail: str = ""


def report_page(analysis: Analysis, causes: Sequence[PenaltyCause] = ()) -> str:
    """Return the page, with a flame graph of `causes` alone if any are given.

    It prices the findings if that has not been done.
    """
    findings, data, links = analysis.findings(), analysis.priced, Links(analysis)
    lost_ns = sum(map(analysis.account.clock.of_finding, findings))
    wrong = sum(finding.wrong_result for finding in findings)
    cards = [
        card_of(analysis, finding, number, links)
        for number, finding in enumerate(findings[:MOST_CARDS], 1)
    ]
    costliest, remains = costliest_lines(analysis, links), remaining_costs(analysis, links)
    small_print = (
        figures.ESTIMATE_NOTE,
        figures.SAMPLING_NOTE if analysis.sampled else "",
        line_words.SAMPLING_NOTE if data.lines else "",
        "The run is the wall time without imports and the profiler's own." if data.lines else "",
    )
    return render(
        "report.html",
        subject=subject_of(analysis),
        failure=line_words.failure(data),
        has_ops=analysis.total_ops > 0,
        wrong=counted(wrong, "wrong result") if wrong else "",
        lost=finding_words.lost_time(*findings),
        is_time_lost=lost_ns > 0,
        lost_share=figures.share_of_run(analysis, lost_ns),
        how_many=counted(len(findings), "finding"),
        no_findings=finding_words.no_findings(analysis),
        tiles=_tiles(analysis),
        bars=time_bars(analysis),
        costliest=costliest,
        remains=remains,
        notes=data.notes,
        cards=cards,
        cards_note=cut_note(MOST_CARDS, len(findings), "findings"),
        source=annotated_source(analysis, links),
        flame=flame_graph(analysis, causes),
        tables=totals_tables(analysis),
        pairs=pair_map(analysis),
        chains=hottest_chains(analysis),
        overhead=overhead_view(analysis),
        device=device_view(analysis),
        small_print=" ".join(filter(None, small_print)),
        environments=[str(each) for each in data.environments[:_MOST_ENVIRONMENTS]],
    )


def notebook_view(analysis: Analysis) -> str:
    """Return the page inside an element that a notebook can show."""
    height = _NOTEBOOK_HEIGHT if analysis.total_ops else _NOTEBOOK_HEIGHT * 2 // 3
    return render("notebook.html", page=escape(report_page(analysis)), height=height)


def _tiles(analysis: Analysis) -> list[Tile]:
    data = analysis.data
    processes = f"{duration(data.process_ns)} over {data.processes:,} processes"
    expressions = counted(len(analysis.by_site), "expression")
    in_ops_ns = analysis.account.clock.of_rows(analysis.context.ops)
    import_ns = analysis.account.clock.import_ns
    imports = f"without {duration(import_ns, True)} of imports" if import_ns else ""
    return [
        Tile("Wall time", duration(data.wall_ns), processes if data.processes > 1 else ""),
        *([Tile("The run", duration(analysis.run_ns), imports)] if data.lines else []),
        Tile(
            "In array ops",
            duration(in_ops_ns, analysis.sampled),
            f"{figures.share_of_run(analysis, in_ops_ns)} of the run",
        ),
        Tile("Ops", f"{analysis.total_ops:,}", f"in {expressions}"),
        Tile(
            "Allocated",
            byte_size(analysis.allocated_bytes),
            f"peak {byte_size(analysis.peak_bytes)}",
        ),
    ]
