"""The page of `ndprof fix`: before and after, each patch, and how it was checked."""

from datetime import UTC, datetime

from ndprof.model.fixes import FixResult, Timing
from ndprof.reports import fix_text
from ndprof.reports.figures import ESTIMATE_NOTE
from ndprof.reports.html.patches import patch_of
from ndprof.reports.html.rendering import render
from ndprof.reports.html.scales import fraction
from ndprof.reports.html.subject import Subject, date_text
from ndprof.text.wording import counted, duration


def fix_page(result: FixResult) -> str:
    """The page is meant to be shared, so it leaves out the program's arguments."""
    gain, _, agreement = fix_text.verdict(result).replace("->", "→").rpartition(", ")
    rejected = fix_text.worth_listing(result.rejected)
    changes = [
        {
            "change": change,
            "saved": duration(1e9 * change.seconds_saved, sampled=True),
            "compiling": duration(1e9 * change.compile_seconds) if change.compile_seconds else "",
            "verification": fix_text.verification(change.checks),
            "patch": patch_of(change.diff),
        }
        for change in result.changes
    ]
    return render(
        "fix.html",
        subject=Subject(fix_text.program_name(result), date_text(datetime.now(UTC))),
        result=result,
        gain=gain,
        agreement=agreement,
        timings=_timings(result),
        changes=changes,
        whole=patch_of(result.diff) if result.diff else None,
        tally=fix_text.tally(rejected),
        rejected=[(fix_text.change_place(each.change), each.reason) for each in rejected],
        notes=result.notes,
        small_print=f"{ESTIMATE_NOTE} The whole patch is measured, and its changes share the gain.",
        environments=[],
    )


def _timings(result: FixResult) -> list[tuple[str, float, str]]:
    """Return the name, the length of the bar and the figures of each version that was timed."""
    versions = {"Before": result.before, "After": result.after}
    if result.allocator:
        settings = " ".join(f"{name}={value}" for name, value in result.allocator.variables.items())
        versions[f"With `{settings}`, which keeps freed memory"] = result.allocator.timing
    timed = {name: timing for name, timing in versions.items() if timing}
    longest = max((timing.seconds for timing in timed.values()), default=0)
    return [(name, fraction(it.seconds, longest), _figures(it)) for name, it in timed.items()]


def _figures(timing: Timing) -> str:
    wall, processor = (duration(1e9 * it) for it in (timing.wall_seconds, timing.processor_seconds))
    return f"{wall} wall time, {processor} processor time; best of {counted(timing.runs, 'run')}"
