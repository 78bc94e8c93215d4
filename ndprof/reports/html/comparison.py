"""The page that compares two profiles."""

from collections.abc import Mapping

from ndprof.reports import diff_figures
from ndprof.reports.diff_figures import CHANGE_HEADERS, LOSS_HEADERS, TOTAL_HEADERS, change_figures
from ndprof.reports.html.annotated import annotated_source
from ndprof.reports.html.cards import MOST_CARDS, card_of
from ndprof.reports.html.links import Links
from ndprof.reports.html.rendering import render
from ndprof.reports.html.scales import cut_note
from ndprof.reports.html.subject import subject_of
from ndprof.reports.html.tables import Table, TableRow, site_row, table_of
from ndprof.summaries.diff import Changes, Diff, FindingChange, LineChange, SiteChange


def diff_page(diff: Diff, names: tuple[str, str] = ("before", "after")) -> str:
    """Return the page. `names` are those of the two files."""
    present = [(change.status, change.after) for change in diff.findings if change.after]
    present.sort(key=lambda pair: (not pair[1].wrong_result, pair[0] != "new"))
    penalties = sorted(
        (TableRow(*named) for named in diff_figures.penalty_figures(diff).items()),
        key=lambda row: -abs(row.figures[-1].value),
    )
    losses = table_of(
        "Losses",
        ("finding", *LOSS_HEADERS),
        diff.findings,
        lambda change: _finding_row(diff, change),
        "change",
    )
    tables = [
        table_of(
            "Your lines",
            ("line", *CHANGE_HEADERS[:3]),
            diff.lines,
            lambda change: _line_row(diff, change),
            "change",
        ),
        table_of(
            "Library calls",
            ("function", *CHANGE_HEADERS[:-1]),
            list(diff.library_calls),
            lambda name: TableRow(name, change_figures(diff.library_calls[name])[:-1]),
            "change",
        ),
        table_of(
            "Expressions",
            ("expression", *CHANGE_HEADERS),
            diff.sites,
            lambda change: _site_row(diff, change),
            "change",
        ),
        _named_table("op", diff.ops),
        _named_table("section", diff.sections),
        Table("Counts of penalties", ("cause", *TOTAL_HEADERS), penalties, "change", ""),
    ]
    statuses = [change.status for change in diff.findings]
    links = Links(diff.after)
    cards = [
        (status, card_of(diff.after, finding, number, links))
        for number, (status, finding) in enumerate(present[:MOST_CARDS], 1)
    ]
    sides = zip(names, (diff.before, diff.after), strict=True)
    return render(
        "diff.html",
        subject=" → ".join(f"{name} ({subject_of(side)})" for name, side in sides),
        totals=diff_figures.total_figures(diff),
        gone=statuses.count("gone"),
        new=statuses.count("new"),
        remaining=statuses.count("remains"),
        losses=losses,
        cards=cards,
        source=annotated_source(diff.after, links),
        cards_note=cut_note(MOST_CARDS, len(present), "findings"),
        tables=[table for table in tables if table.rows],
        notes=diff.notes,
        small_print=diff_figures.DIFF_NOTE,
        environments=[],
    )


def _finding_row(diff: Diff, change: FindingChange) -> TableRow:
    title, sources, frame = diff_figures.finding_subject(diff, change)
    return site_row(sources, frame, f"{title} ({change.status})", diff_figures.loss_figures(change))


def _line_row(diff: Diff, change: LineChange) -> TableRow:
    status, sources, frame = diff_figures.line_subject(diff, change)
    return site_row(sources, frame, status, diff_figures.line_figures(change))


def _site_row(diff: Diff, change: SiteChange) -> TableRow:
    op, sources, frame = diff_figures.site_subject(diff, change)
    row = site_row(sources, frame, op, change_figures(change.changes))
    was = diff_figures.earlier_expression(diff, change)
    return row._replace(place=f"{row.place} · was {was}") if was else row


def _named_table(noun: str, changes: Mapping[str, Changes]) -> Table:
    def row(name: str) -> TableRow:
        return TableRow(name, change_figures(changes[name]))

    return table_of(f"{noun.title()}s", (noun, *CHANGE_HEADERS), list(changes), row, "change")
