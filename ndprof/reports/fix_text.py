"""The account that `ndprof fix` gives of what it tried, kept and measured."""

import shlex
from collections import Counter
from collections.abc import Iterator

from ndprof.model.fixes import Agreement, Change, Checks, FixResult, Outcome, Rejection, Timing
from ndprof.text.terminal import printable
from ndprof.text.wording import counted, duration

AGREEMENTS = {
    Agreement.SAME: "with the same output",
    Agreement.ROUNDING: "with the same output up to rounding",
    Agreement.VARIES: "with the same output but for what varies from run to run",
    Agreement.SENSITIVE: "with the same output but for what any rounding error changes",
}
#: What a count of rejected candidates is followed by, for one and for more.
_OUTCOMES = {
    Outcome.NEEDS_ASSUMPTION: (
        "more needs an assumption (--assume)",
        "more need an assumption (--assume)",
    ),
    Outcome.DOES_NOT_PAY: ("was tried and did not pay", "were tried and did not pay"),
    Outcome.DIFFERS: ("gave another result", "gave another result"),
    Outcome.FAILS: ("failed", "failed"),
    Outcome.HANGS: ("hung", "hung"),
    Outcome.NEEDS_MEMORY: ("took too much memory", "took too much memory"),
    Outcome.NOT_IDENTICAL: ("was not bit-identical (--exact)", "were not bit-identical (--exact)"),
    Outcome.OUT_OF_TIME: ("was not timed (--budget)", "were not timed (--budget)"),
}
#: Wall times are given unless they exceed the processor's by more than this factor.
_BUSY_MACHINE = 1.15
#: Whole runs do not show a speed-up below this.
_VISIBLE_RATIO = 1.03
_INDENT = "   "


def fix_account(result: FixResult) -> str:
    return "".join(f"{printable(line.expandtabs(4))}\n" for line in _lines(result))


def headline(result: FixResult) -> str:
    words = result.program
    name = f"-m {words[1]}" if words[0] == "-m" else words[0]
    if not (result.before and result.after and result.agreement):
        return f"{name}: found no patch that pays"
    agreement = "and the tests pass" if result.runs_tests else AGREEMENTS[result.agreement]
    return f"{name}: {speed_up(result.before, result.after)}, {agreement}"


def speed_up(before: Timing, after: Timing) -> str:
    """Return `2.36 s -> 410 ms, 5.8x`."""
    is_quiet = all(each.wall_seconds <= _BUSY_MACHINE * each.seconds for each in (before, after))
    old, new = (
        each.wall_seconds if is_quiet else each.processor_seconds for each in (before, after)
    )
    ratio = f"{old / new:.{1 if old >= 2 * new else 2}f}x"
    ratio = ratio if old / new >= _VISIBLE_RATIO else "too little for whole runs to show"
    return f"{_seconds(old)} -> {_seconds(new)}{'' if is_quiet else ' of processor time'}, {ratio}"


def verification(checks: Checks) -> str:
    """Return what was compared, and how well it agreed."""
    if not checks.compared:
        return f"checked by whole runs only: {checks.unchecked}"
    perturbed = f" and {counted(checks.perturbed, 'perturbed copy', 'perturbed copies')}"
    compared = f"verified on {checks.compared:,} of {counted(checks.calls, 'call')}"
    error = (
        f"largest rounding error {checks.largest_error:.0e}" if checks.largest_error else "equal"
    )
    error += ", as the old code's is for a rounded input" if checks.sensitive else ""
    return f"{compared}{perturbed if checks.perturbed else ''}, {'identical' if checks.identical else error}"


def _lines(result: FixResult) -> Iterator[str]:
    yield headline(result)
    for number, change in enumerate(result.changes, 1):
        yield ""
        yield from _change(number, change)
    if result.rejected:
        yield ""
        yield _tally(result.rejected)
        yield from (f"{_INDENT}{_place(each.change)}: {each.reason}" for each in result.rejected)
    if (allocator := result.allocator) and (timing := result.after or result.before):
        settings = " ".join(f"{name}={value}" for name, value in allocator.variables.items())
        yield ""
        yield f"Keeping freed memory gains {'more' if result.changes else 'time'}, with no change to the code: {speed_up(timing, allocator.timing)}."
        yield f"{_INDENT}{settings} python {shlex.join(result.program)}"
    yield ""
    yield from result.notes
    if result.applied:
        yield f"Wrote {', '.join(result.files)}."
    elif result.changes:
        yield "Run again with --apply, or pipe into `git apply`."
    else:
        yield "Nothing was changed. `ndprof run` shows where the time goes, with hints."


def _change(number: int, change: Change) -> Iterator[str]:
    saved = duration(1e9 * change.seconds_saved, sampled=True)
    yield f"{number}. {saved} saved    {change.rule}    {change.safety.value}    {verification(change.checks)}"
    yield f"{_INDENT}{change.path}:{change.lineno}"
    if change.assumption:
        yield f"{_INDENT}It assumes that {change.assumption}."
    if change.compile_seconds:
        yield f"{_INDENT}Compiling takes {_seconds(change.compile_seconds)}, which the saving allows for."
    lines = change.diff.replace("\r", "").split("\n")[2:]
    yield from (_INDENT + line for line in lines if line.startswith(("-", "+")))


def _tally(rejected: tuple[Rejection, ...]) -> str:
    counts = Counter(each.outcome for each in rejected)
    parts = (
        f"{counts[key]} {words[counts[key] > 1]}."
        for key, words in _OUTCOMES.items()
        if counts[key]
    )
    return " ".join(parts)


def _place(change: Change) -> str:
    variant = f" ({change.variant})" if change.variant else ""
    return f"{change.path}:{change.lineno} {change.rule}{variant}"


def _seconds(seconds: float) -> str:
    return duration(1e9 * seconds)
