"""speedscope's own format: one weighted sample for each stack and op."""

import msgspec

from ndprof.model.stacks import Frame
from ndprof.reports.exports import ExportOptions
from ndprof.reports.exports._stacks import weighted_stacks
from ndprof.reports.line_words import failure
from ndprof.summaries.analysis import Analysis
from ndprof.text.terminal import printable
from ndprof.version import __version__

_TITLES_AND_UNITS = {
    "time": ("Time", "nanoseconds"),
    "calls": ("Array ops", "none"),
    "bytes": ("Array bytes allocated", "bytes"),
}


def export(analysis: Analysis, options: ExportOptions) -> bytes:
    frames = [_frame(analysis, frame) for frame in analysis.data.frames]
    stacks = list(weighted_stacks(analysis, options.weight, range(len(frames))))
    names = dict.fromkeys(op for _, op, _ in stacks)
    ops = {op: number for number, op in enumerate(names, len(frames))}
    # Sorted, so that the view in time order, which opens first, is a flame graph too.
    samples = sorted(((*stack, ops[op]), weight) for stack, op, weight in stacks)
    weights = [weight for _, weight in samples]
    title, unit = _TITLES_AND_UNITS[options.weight]
    title = ". ".join(filter(None, (title, failure(analysis.data))))
    profile = {
        "type": "sampled",
        "name": title,
        "unit": unit,
        "startValue": 0,
        "endValue": sum(weights),
        "samples": [stack for stack, _ in samples],
        "weights": weights,
    }
    return msgspec.json.encode(
        {
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "exporter": f"ndprof {__version__}",
            "name": title,
            "shared": {"frames": [*frames, *({"name": printable(op)} for op in ops)]},
            "profiles": [profile],
        }
    )


def _frame(analysis: Analysis, frame: Frame) -> dict[str, object]:
    sources = analysis.sources
    function = printable(frame.function)
    expression = sources.expression(frame)
    return {
        "name": f"{function}: {expression}" if expression else f"{function}:{frame.lineno}",
        "file": sources.path(frame),
        "line": frame.lineno,
        "col": sources.column(frame) or 1,
    }
