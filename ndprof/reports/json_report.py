"""A profile's figures as one JSON object, for scripts. docs/commands.md lists the keys."""

import json
import math
from collections.abc import Collection, Mapping
from itertools import islice

import msgspec

from ndprof.model.data import ProfileData
from ndprof.model.findings import Finding, PenaltyCause
from ndprof.model.stacks import Frame
from ndprof.reports import records
from ndprof.summaries.analysis import Analysis
from ndprof.text.sources import Sources
from ndprof.text.wording import describe_call

#: Raised when a key is removed or changes its meaning. New keys may appear at any time.
SCHEMA = 1

JsonObject = dict[str, object]


def json_report(
    analysis: Analysis, *, limit: int | None = None, causes: Collection[PenaltyCause] = ()
) -> str:
    """Return the report. `limit` cuts each list; `causes` narrows findings and penalties."""
    data = analysis.data
    causes = causes or list(PenaltyCause)

    def table(source: records.Table) -> list[JsonObject]:
        return [dict(zip(source.columns, row, strict=True)) for row in islice(source.rows, limit)]

    def pairs(counts: Mapping[tuple[str, str], int]) -> list[JsonObject]:
        return [
            {"previous": previous, "next": following, "count": count}
            for (previous, following), count in islice(counts.items(), limit)
        ]

    findings = [finding for finding in analysis.findings() if finding.cause in causes]
    return json_text(
        {
            "wall_seconds": data.wall_ns / 1e9,
            "process_seconds": data.process_ns / 1e9,
            "processes": data.processes,
            "ending": ending_object(data),
            "run_seconds": analysis.run_ns / 1e9,
            "import_seconds": analysis.import_seconds,
            "page_faults": analysis.page_faults,
            "total_ops": analysis.total_ops,
            "op_seconds": analysis.op_ns / 1e9,
            "estimated": analysis.sampled,
            "allocated_bytes": analysis.allocated_bytes,
            "peak_bytes": analysis.peak_bytes,
            "environments": list(map(msgspec.structs.asdict, data.environments)),
            "notes": data.notes,
            "findings": [finding_object(analysis.sources, entry) for entry in findings[:limit]],
            "penalties": {
                cause.value: sum(analysis.penalties.events(cause).values()) for cause in causes
            },
            "lines": table(records.lines(analysis)),
            "library_calls": table(records.library_calls(analysis)),
            "remains": [
                {**place_object(analysis.sources, line.frame), "seconds": left_ns / 1e9}
                for line, left_ns in analysis.remains[:limit]
            ],
            "sites": table(records.sites(analysis)),
            "ops": table(records.ops(analysis)),
            "classes": table(records.classes(analysis)),
            "sections": table(records.sections(analysis)),
            "op_pairs": pairs(analysis.op_pairs),
            "class_pairs": pairs(analysis.class_pairs),
            "inplace_chains": pairs(analysis.inplace_chains),
            "inverted_chains": pairs(analysis.inverted_chains),
            "gemm_orders": dict(analysis.gemm_orders),
            "device": analysis.device._asdict(),
        }
    )


def json_text(report: JsonObject) -> str:
    """Return one line of ASCII, which any stream can take and no terminal acts on."""
    return json.dumps({"schema": SCHEMA, **report}, allow_nan=False) + "\n"


def ending_object(data: ProfileData) -> JsonObject | None:
    if not (ending := data.ending):
        return None
    return {"by": ending.by, "status": ending.status, "name": ending.name, "failed": ending.failed}


def place_object(sources: Sources, frame: Frame | None) -> JsonObject:
    return dict(zip(records.PLACE_COLUMNS, records.place_cells(sources, frame), strict=True))


def finding_object(sources: Sources, finding: Finding) -> JsonObject:
    return {
        "cause": finding.cause.value,
        "rule": finding.rule,
        "safety": finding.safety.value,
        "assumption": finding.assumption,
        "patch": finding.patch,
        "library_patch": finding.library_patch,
        "lost_seconds": finding.lost_seconds,
        "speedup": _finite(finding.speedup),
        "measured": finding.measured,
        "wrong_result": finding.wrong_result,
        "advice": finding.advice,
        "caveat": finding.caveat,
        "relative_error": _finite(finding.relative_error),
        "calls": finding.calls,
        "call": finding.call and describe_call(finding.call),
        "stack": [place_object(sources, frame) for frame in finding.stack],
        "also_at": [place_object(sources, frame) for frame in finding.also_at],
        "inside": [
            {
                "cause": inner.cause.value,
                "lost_seconds": inner.lost_seconds,
                "advice": inner.advice,
                **place_object(sources, inner.frame),
            }
            for inner in finding.inside
        ],
        "origins": [{"op": op, **place_object(sources, frame)} for op, frame in finding.origins],
    }


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None
