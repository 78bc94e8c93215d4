"""The first screen, apart from the findings, and the last lines."""

from ndprof.model.stacks import Frame
from ndprof.reports import device_figures, figures, line_words
from ndprof.reports.dashboard.page import INDENT, Page, Style
from ndprof.summaries.groups import Site
from ndprof.text.sources import user_frame
from ndprof.text.terminal import clip, clip_start, columns
from ndprof.text.wording import byte_size, counted, duration

#: From this width on, the details of an expression line up under its place.
_ROOMY = 100


def write_summary(page: Page) -> None:
    analysis, wall = page.analysis, figures.wall_time(page.analysis.data)
    if not analysis.total_ops:
        page.heading("ndprof", f"{wall}, no array ops recorded (total ops: 0)")
    else:
        in_ops = f"{duration(analysis.op_ns, analysis.sampled)} in array ops"
        if analysis.op_ns > analysis.data.wall_ns:
            in_ops += " that ran side by side"
        page.heading("ndprof", f"{wall}, {in_ops} ({figures.share_in_ops(analysis)} of the run)")
        expressions = counted(len(analysis.by_site), "expression")
        page.paragraph(
            f"Total ops: {analysis.total_ops:,} in {expressions}"
            f"; {byte_size(analysis.allocated_bytes)} allocated"
            f", peak {byte_size(analysis.peak_bytes)}"
        )
        if on_device := device_figures.headline(analysis):
            page.paragraph(f"OpenCL: {on_device}")
    if analysis.data.lines:
        page.paragraph(f"The run took {line_words.whole_run(analysis)}")
    write_notes(page)


def write_notes(page: Page) -> None:
    if failure := line_words.failure(page.analysis.data):
        page.paragraph(f"{failure} The figures cover only what ran until then.", "", Style.ALERT)
    for note in page.analysis.data.notes:
        page.paragraph(note, "Note: ")


def write_expressions(page: Page) -> None:
    sites = page.top("Worst expressions by time", page.analysis.by_site)
    callers = [_users_caller(page, site) for site in sites]
    one_caller = len(sites) > 1 and len(set(callers)) == 1
    for site, caller in zip(sites, callers, strict=True):
        margin = _write_expression(page, site)
        if caller and not one_caller:
            _write_caller(page, f"{margin}from", caller)
    if one_caller and callers[0]:
        _write_caller(page, f"{INDENT}All from", callers[0])


def _users_caller(page: Page, site: Site) -> Frame | None:
    in_library = site.key is not None and site.key.library
    return user_frame(page.analysis.context.stack(site.costliest)) if in_library else None


def _write_caller(page: Page, lead: str, caller: Frame) -> None:
    page.add(page.paint(clip(f"{lead} {page.site(caller)}", page.width), Style.DIM))


def _write_expression(page: Page, site: Site) -> str:
    """Add the site's figures, place, source and operands, and return the margin of the last."""
    analysis, sources = page.analysis, page.sources
    time = duration(site.total_ns, site.sampled)
    share = figures.share_in_ops(analysis, site.rows)
    lead = f"{INDENT}{time:>8} {share:>5}  "
    margin = " " * (len(lead) if page.width >= _ROOMY else 6)
    room = page.width - len(lead)
    place, expression = sources.place(site.key), sources.expression(site.key)
    if columns(place) > room:
        place = clip_start(sources.location(site.key), room)
    head = lead + page.paint(place, Style.PLACE)
    if not expression or columns(place) + 2 + columns(expression) <= room:
        page.add(f"{head}  {page.paint(expression, Style.BOLD)}")
    else:
        page.add(head, margin + page.paint(clip(expression, page.width - len(margin)), Style.BOLD))

    page.paragraph(figures.site_calls(analysis, site), margin)
    return margin


def write_footer(page: Page) -> None:
    page.add("")
    legend = (
        figures.ESTIMATE_NOTE,
        figures.SAMPLING_NOTE if page.analysis.sampled else "",
        line_words.SAMPLING_NOTE if page.analysis.data.lines else "",
        "[+3] is three folded frames.",
    )
    page.paragraph(" ".join(filter(None, legend)), "", Style.DIM)
    for environment in page.analysis.data.environments[: page.limit()]:
        page.paragraph(f"Recorded with {environment}", style=Style.DIM)
    if page.is_overview:
        flag = page.options.flag_prefix
        page.paragraph(
            f"For more, choose parts ({flag}show findings,penalties) or a limit ({flag}limit 20).",
            style=Style.DIM,
        )
