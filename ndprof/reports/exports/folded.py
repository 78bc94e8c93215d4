"""Folded stacks, as `flamegraph.pl` reads them: `outer;inner;op weight`."""

import functools

from ndprof.reports.exports import ExportOptions
from ndprof.reports.exports._stacks import weighted_stacks
from ndprof.summaries.analysis import Analysis
from ndprof.text.terminal import printable


def export(analysis: Analysis, options: ExportOptions) -> bytes:
    labels = [
        _label(f"{frame.function} ({analysis.sources.location(frame, column=False)})")
        for frame in analysis.data.frames
    ]
    # A number after a space at the end of a stack would be read as a second weight.
    op_label = functools.cache(lambda op: _label(op).replace(" ", "_"))
    return b"".join(
        f"{';'.join((*frames, op_label(op)))} {weight}\n".encode()
        for frames, op, weight in weighted_stacks(analysis, options.weight, labels)
    )


def _label(text: str) -> str:
    """The format has no way to escape its separator."""
    return printable(text).replace(";", ",")
