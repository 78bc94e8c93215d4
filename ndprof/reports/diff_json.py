"""A comparison of two profiles as one JSON object. docs/commands.md lists the keys."""

from collections.abc import Mapping
from itertools import islice

from ndprof.reports.json_report import (
    JsonObject,
    ending_object,
    finding_object,
    json_text,
    place_object,
)
from ndprof.summaries.diff import Change, Changes, Diff, FindingChange, LineChange, SiteChange


def diff_json(diff: Diff, *, limit: int | None = None) -> str:
    """Return the report. `limit` cuts each list."""
    old, new = diff.before.sources, diff.after.sources

    def finding(change: FindingChange) -> JsonObject:
        return {
            "cause": change.cause.value,
            "status": change.status,
            "lost_seconds": _seconds(change.lost_ns),
            "before": change.before and finding_object(old, change.before),
            "after": change.after and finding_object(new, change.after),
        }

    def site(change: SiteChange) -> JsonObject:
        return {
            "op": change.op,
            "before": change.before and place_object(old, change.before),
            "after": change.after and place_object(new, change.after),
            **_figures(change.changes),
        }

    def line(change: LineChange) -> JsonObject:
        return {
            "before": change.before and place_object(old, change.before),
            "after": change.after and place_object(new, change.after),
            "seconds": _seconds(change.time_ns),
        }

    def named(key: str, changes: Mapping[str, Changes]) -> list[JsonObject]:
        return [{key: name, **_figures(changes[name])} for name in islice(changes, limit)]

    return json_text(
        {
            "notes": diff.notes,
            "wall_seconds": _seconds(diff.wall_ns),
            "endings": [ending_object(diff.before.data), ending_object(diff.after.data)],
            "run_seconds": _seconds(diff.run_ns),
            "import_seconds": _seconds(diff.import_ns),
            "page_faults": list(diff.page_faults),
            "peak_bytes": list(diff.peak_bytes),
            "total": _figures(diff.total),
            "findings": list(map(finding, diff.findings[:limit])),
            "penalties": {cause.value: list(change) for cause, change in diff.penalties.items()},
            "lines": list(map(line, diff.lines[:limit])),
            "library_calls": named("name", diff.library_calls),
            "sites": list(map(site, diff.sites[:limit])),
            "ops": named("op", diff.ops),
            "sections": named("section", diff.sections),
        }
    )


def _seconds(change: Change) -> list[float]:
    return [time_ns / 1e9 for time_ns in change]


def _figures(changes: Changes) -> JsonObject:
    return {
        "calls": list(changes.calls),
        "total_seconds": _seconds(changes.time_ns),
        "allocated_bytes": list(changes.allocated_bytes),
        "estimated": changes.sampled,
    }
