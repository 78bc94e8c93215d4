"""The sentences about findings that every report shares. Code in them is in `backticks`."""

from ndprof.model.calls import Call
from ndprof.model.findings import LARGEST_SPEEDUP, Finding
from ndprof.model.rows import Detail
from ndprof.model.stacks import Frame
from ndprof.summaries.analysis import Analysis
from ndprof.text.sources import Sources, user_frame
from ndprof.text.terminal import clip
from ndprof.text.wording import counted, describe_operands, duration, percent

NO_FINDINGS = "none; no known fix would save time here"

_PLACES_SHOWN = 3
_QUOTED_COLUMNS = 48


def lost_time(*findings: Finding) -> str:
    """Return what they lose together, with a `~` if any of it is an estimate."""
    lost_ns = sum(finding.lost_seconds for finding in findings) * 1e9
    return duration(lost_ns, any(each.lost_seconds and not each.measured for each in findings))


def loss(analysis: Analysis, *findings: Finding) -> str:
    """Return `412 ms lost, 38% of the run`."""
    lost_ns = sum(finding.lost_seconds for finding in findings) * 1e9
    return f"{lost_time(*findings)} lost, {percent(lost_ns, analysis.run_ns)} of the run"


def total(analysis: Analysis) -> str:
    """Return the loss of all findings, after the number of wrong results if there are any."""
    findings = analysis.findings()
    lost = loss(analysis, *findings)
    wrong = sum(finding.wrong_result for finding in findings)
    return f"{counted(wrong, 'wrong result')}; {lost}" if wrong else lost


def gain(finding: Finding) -> str:
    """Return `measured: 6.1x`, or `estimated: avoidable` where nothing of the op is left."""
    speedup = finding.speedup
    how = "measured" if finding.measured else "estimated"
    if speedup >= 0.999 * LARGEST_SPEEDUP:
        return f"{how}: avoidable"
    digits = 0 if speedup >= 99.95 else 1 if speedup >= 1.25 else 2
    return f"{how}: {speedup:,.{digits}f}x"


def affected_calls(analysis: Analysis, finding: Finding) -> str:
    """Return `add, 200 calls: float64[8,8] C + float64[8,8] F`, or "" if it names no call."""
    if finding.call is None:
        return ""
    operands = describe_operands(finding.call)
    if operands and finding.calls > 1 and _has_other_forms(analysis, finding, finding.call):
        operands = f"e.g. {operands}"
    calls = f"{finding.call.op.name}, {counted(finding.calls, 'call')}"
    return f"{calls}: {operands}" if operands else calls


def _has_other_forms(analysis: Analysis, finding: Finding, shown: Call) -> bool:
    data, operands = analysis.data, describe_operands(shown)
    forms = {(data.rows[row].call, data.rows[row].detail) for row, _ in finding.row_losses}
    return any(
        detail is not Detail.EXACT or describe_operands(data.calls[call]) != operands
        for call, detail in forms
        if data.calls[call].op == shown.op
    )


def background(analysis: Analysis, finding: Finding) -> list[str]:
    """Say which of the user's lines led there, where the operand is from, and who else pays."""
    sources, paid = analysis.sources, finding.stack[-1] if finding.stack else None
    sentences = []
    if paid and paid.library and (caller := user_frame(finding.stack)):
        sentences.append(f"Your code gets there from {_quoted(sources, caller)}.")
    if steps := [_quoted(sources, frame, op, paid) for op, frame in finding.origins]:
        del steps[_PLACES_SHOWN - 1 : -1]
        sentences.append(f"The operand comes from {', and that from '.join(steps)}.")
    # Two expressions can start at one column, as `a * 2` and `a * 2 + b` do.
    named = dict.fromkeys(sources.location(frame, short=True) for frame in finding.also_at)
    named.pop(sources.location(paid, short=True), None)
    if others := list(named):
        places = others[:_PLACES_SHOWN]
        more = f" and {len(others) - len(places):,} more" if len(others) > len(places) else ""
        sentences.append(f"Also paid at {', '.join(places)}{more}.")
    return sentences


def reservations(finding: Finding) -> list[str]:
    """Say what to know before applying the fix."""
    sentences = []
    if finding.relative_error:
        error = f"{finding.relative_error:.1e}"
        sentences.append(f"The fix changes rounding: relative error {error} on synthetic data.")
    if finding.caveat:
        sentences.append(f"Caveat: {finding.caveat}")
    return sentences


def _quoted(sources: Sources, frame: Frame, op: str = "", here: Frame | None = None) -> str:
    """Return the expression and its line, with the op's name where the source is missing."""
    where = sources.location(frame, column=False, short=bool(frame.library))
    text = clip(sources.expression(frame), _QUOTED_COLUMNS) or op
    if here and text and (frame.filename, frame.lineno) == (here.filename, here.lineno):
        return f"`{text}` here"
    return f"`{text}` at {where}" if text else where
