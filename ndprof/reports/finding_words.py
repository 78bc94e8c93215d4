"""The sentences about findings that every report shares. Code in them is in `backticks`."""

import re
from collections import Counter, defaultdict
from itertools import groupby

from ndprof.model.calls import Call
from ndprof.model.findings import LARGEST_SPEEDUP, Finding, PenaltyCause, Safety
from ndprof.model.rows import Detail
from ndprof.model.stacks import Frame, passes
from ndprof.reports.figures import share_of_run
from ndprof.reports.line_words import failure
from ndprof.summaries.analysis import Analysis
from ndprof.text.sources import Sources, user_frame
from ndprof.text.terminal import clip
from ndprof.text.wording import cause_title, counted, describe_operands, duration

#: No findings is good news only where at least this share of the run is in ops, which rules read.
_EXPLAINED_SHARE = 0.5
_PLACES_SHOWN = 3
_QUOTED_COLUMNS = 48
#: The names of the files, and the remark about a last line with no newline.
_PATCH_HEADERS = re.compile(r"^--- .*\n\+\+\+ .*\n(?=@@)|^\\.*\n", re.MULTILINE)
#: A body that is new up to the blank line after it, which that of a changed function is not.
_ADDED_FUNCTION = re.compile(r"^(\+def .*:)\n(?:\+[ \t].*\n)+(?=[+ ]\n)", re.MULTILINE)
_CAUSES_OUTSIDE_OPS = (PenaltyCause.PAGE_FAULTS, PenaltyCause.SCALAR_ACCESS, PenaltyCause.TINY_OPS)


def no_findings(analysis: Analysis) -> str:
    """Say what the lack of findings means, which is not always that the program is fast."""
    if failure(analysis.data):
        return "none in the part that ran; the program did not end normally"
    own_ns = analysis.account.total.ops if analysis.data.lines else analysis.op_ns
    if own_ns < _EXPLAINED_SHARE * analysis.run_ns:
        share = share_of_run(analysis, analysis.run_ns - own_ns)
        return f"none, but {share} of the run is outside your array ops, where few rules reach"
    return "none; no known fix would save time here"


def lost_time(*findings: Finding) -> str:
    """Return what they lose together, with a `~` if any of it is an estimate."""
    lost_ns = sum(finding.lost_seconds for finding in findings) * 1e9
    return duration(lost_ns, any(each.lost_seconds and not each.measured for each in findings))


def loss(analysis: Analysis, *findings: Finding) -> str:
    """Return `412 ms lost, 38% of the run`."""
    lost_ns = sum(map(analysis.account.clock.of_finding, findings))
    return f"{lost_time(*findings)} lost, {share_of_run(analysis, lost_ns)} of the run"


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
    return [*sentences, *_other_places(analysis, finding), *_library_lines(analysis, finding)]


def _other_places(analysis: Analysis, finding: Finding) -> list[str]:
    """Say where else the finding's time and calls come from, and how much is on its own line."""
    if finding.cause is PenaltyCause.PAGE_FAULTS:
        return ["The figures are those of the whole run, and this is its costliest expression."]
    data, sources = analysis.data, analysis.sources
    paid = finding.stack[-1] if finding.stack else None
    elsewhere_ns, frames = 0.0, list(finding.also_at)
    for row, lost in sorted(finding.row_losses, key=lambda loss: -loss[1]):
        stack = data.stack(data.rows[row].stack)
        if paid and stack and not passes(stack, [paid]):
            elsewhere_ns += lost * 1e9
            frames.append(stack[-1] if paid.library else user_frame(stack) or stack[-1])
    # Two expressions can start at one column, as `a * 2` and `a * 2 + b` do.
    named = dict.fromkeys(sources.location(frame, short=True) for frame in frames)
    named.pop(sources.location(paid, short=True), None)
    if not named:
        return []
    places = list(named)[:_PLACES_SHOWN]
    more = f" and {len(named) - len(places):,} more" if len(named) > len(places) else ""
    text = f"Also paid at {', '.join(places)}{more}"
    if elsewhere_ns:
        here = duration(max(finding.lost_seconds * 1e9 - elsewhere_ns, 0), not finding.measured)
        text += f": the figures add those in, and {here} of the loss is on this line"
    return [f"{text}."]


def _library_lines(analysis: Analysis, finding: Finding) -> list[str]:
    """Say how a loss at the user's call divides, where it is that of ops on a library's lines."""
    # Other losses include time outside ops, which their rows only stand in for.
    is_of_ops = finding.call and finding.cause not in _CAUSES_OUTSIDE_OPS
    if not is_of_ops or not finding.stack or finding.stack[-1].library:
        return []
    losses: defaultdict[str, float] = defaultdict(float)
    calls = Counter[str]()
    for row, lost in finding.row_losses:
        if lost > 0 and (frame := analysis.context.sites[row]) and frame.library:
            place = analysis.sources.location(frame, column=False, short=True)
            losses[place] += lost * 1e9
            calls[place] += analysis.data.rows[row].count
    if len(losses) < 2:
        return []
    parts = [
        f"{duration(losses[place], not finding.measured)} in {counted(calls[place], 'op')} "
        f"at {place}"
        for place in sorted(losses, key=lambda place: -losses[place])[:_PLACES_SHOWN]
    ]
    rest = len(losses) - len(parts)
    more = f", and less on {counted(rest, 'other line')}" if rest else ""
    return [f"Lost inside the library: {', '.join(parts)}{more}."]


def inner_losses(analysis: Analysis, finding: Finding) -> list[str]:
    """Return a sentence for each of the losses inside the library that the finding adds up."""
    return [
        f"{duration(inner.lost_seconds * 1e9, True)}, {cause_title(inner.cause)}, at "
        f"{_quoted(analysis.sources, inner.frame)}: {inner.advice}"
        for inner in finding.inside
    ]


def rule_and_safety(finding: Finding) -> str:
    """Return `trace-of-product, safe`, or "" for a finding that was saved without a rule."""
    if finding.safety is Safety.ASSUMES:
        return f"{finding.rule}, assumes {finding.assumption.rstrip('.')}"
    return f"{finding.rule}, {finding.safety}" if finding.rule else ""


def changed_lines(patch: str, *, helpers: bool = True) -> list[str]:
    """Return a patch's removed and added lines, with `...` where others lie between.

    Without `helpers`, each function that it adds to a module is cut to its first line.
    """
    body = _PATCH_HEADERS.sub("", patch.replace("\r\n", "\n"))
    if not helpers:
        body = _ADDED_FUNCTION.sub(r"\1 ...\n", body)
    lines = [line[:1] + line[1:].expandtabs(4) for line in body.split("\n")]
    runs = groupby(lines, lambda line: line.startswith(("+", "-")))
    blocks = [[it for it in block if it[1:].strip()] for is_change, block in runs if is_change]
    # One margin for all, so that a line which leaves its loop is seen to.
    margin = min((len(it) - len(it[1:].lstrip()) for block in blocks for it in block), default=1)
    shown = [[f"{line[0]} {line[margin:]}".rstrip() for line in block] for block in blocks if block]
    return [line for block in shown for line in ("...", *block)][1:]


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
