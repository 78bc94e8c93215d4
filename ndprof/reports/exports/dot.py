"""The dataflow graph in Graphviz's language: producers to consumers, weighted by bytes."""

from collections.abc import Iterator

from ndprof.reports.exports import ExportOptions
from ndprof.reports.line_words import failure
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.dataflow import dataflow
from ndprof.text.terminal import clip, printable
from ndprof.text.wording import byte_size, counted, duration

_LABEL_WIDTH = 60
_WIDEST_PEN = 8


def export(analysis: Analysis, options: ExportOptions) -> bytes:
    return "".join(f"{line}\n" for line in _lines(analysis, options.limit or None)).encode()


def _lines(analysis: Analysis, limit: int | None) -> Iterator[str]:
    shown, count = dataflow(analysis, limit)
    title = "Array bytes passed between ops" if count else "No op read the result of another"
    if len(shown) < count:
        title += f": the largest {len(shown):,} of {count:,} flows"
    yield "digraph dataflow {"
    heading = _label(title, failure(analysis.data))
    yield f"  graph [label={heading}, labelloc=t, fontname=Helvetica];"
    yield '  node [shape=box, style="rounded,filled", fillcolor="#eef3f8", fontname=Helvetica];'
    yield '  edge [color="#4477aa", fontname=Helvetica, fontsize=11];'
    ends = dict.fromkeys(site for flow in shown for site in (flow.producer, flow.consumer))
    numbers = {site: number for number, site in enumerate(ends)}
    for site, number in numbers.items():
        frame, op = site.key
        label = _label(
            f"{op}, {counted(site.count, 'call')}, {duration(site.total_ns, site.sampled)}",
            clip(analysis.sources.expression(frame), _LABEL_WIDTH),
            analysis.sources.location(frame, short=True),
        )
        yield f"  n{number} [label={label}];"
    for flow in shown:
        pen = 1 + (_WIDEST_PEN - 1) * flow.nbytes / max(shown[0].nbytes, 1)
        label = _label(f" {'~' * flow.estimated}{byte_size(flow.nbytes)}")
        yield (
            f"  n{numbers[flow.producer]} -> n{numbers[flow.consumer]} "
            f"[label={label}, penwidth={pen:.2f}, weight={round(pen)}, bytes={flow.nbytes}];"
        )
    yield "}"


def _label(*lines: str) -> str:
    """Quote text, in which Graphviz would expand backslash codes and HTML entities."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines if line) + '"'
