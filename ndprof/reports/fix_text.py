"""The account that `ndprof fix` gives of what it tried, kept and measured."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from ndprof.model.fixes import Agreement, Change, Checks, FixResult, Outcome, Rejection, Timing
from ndprof.text.terminal import printable
from ndprof.text.wording import counted, duration

#: An import or a function that a diff adds to a module, with the blank lines around it.
_SHARED = re.compile(
    r"^(?:\+\n)*(\+(?:import|from) .*\n|\+def .*\n(?:\+[ \t].*\n)+)(?:\+\n)*", re.MULTILINE
)
_AGREEMENTS = {
    Agreement.SAME: "with the same output",
    Agreement.ROUNDING: "with the same output up to rounding",
    Agreement.VARIES: "with the same output but for what varies from run to run",
    Agreement.SENSITIVE: "with the same output but for what any rounding error changes",
}
#: What follows a count of rejected candidates, in the order in which they are listed.
_OUTCOMES = {
    Outcome.NEEDS_ASSUMPTION: "more {needs} an assumption (--assume)",
    Outcome.NOT_IDENTICAL: "{was} not bit-identical (--exact)",
    Outcome.OUT_OF_TIME: "{was} not timed (--budget)",
    Outcome.DIFFERS: "gave another result",
    Outcome.FAILS: "failed",
    Outcome.HANGS: "hung",
    Outcome.NEEDS_MEMORY: "took too much memory",
    Outcome.DOES_NOT_PAY: "{was} tried and did not pay",
}
#: Wall times are given unless they exceed the processor's by more than this factor.
_BUSY_MACHINE = 1.15
#: Whole runs do not show a speed-up below this.
_VISIBLE_RATIO = 1.03
_INDENT = "   "


def fix_account(result: FixResult) -> str:
    return "".join(f"{printable(line.expandtabs(4))}\n" for line in _lines(result))


def headline(result: FixResult) -> str:
    return f"{program_name(result)}: {verdict(result)}"


def program_name(result: FixResult) -> str:
    words = result.program
    return f"-m {words[1]}" if words[0] == "-m" else words[0]


def verdict(result: FixResult) -> str:
    if not (result.before and result.after and result.agreement):
        return "no patch to offer"
    agreement = "and the tests pass" if result.runs_tests else _AGREEMENTS[result.agreement]
    return f"{speed_up(result.before, result.after)}, {agreement}"


def speed_up(before: Timing, after: Timing) -> str:
    """Return `2.36 s -> 410 ms, 5.8x`."""
    is_quiet = all(each.wall_seconds <= _BUSY_MACHINE * each.seconds for each in (before, after))
    old, new = (t.wall_seconds if is_quiet else t.processor_seconds for t in (before, after))
    ratio = f"{old / new:.{1 if old >= 2 * new else 2}f}x"
    ratio = ratio if old / new >= _VISIBLE_RATIO else "too little for whole runs to show"
    return f"{_seconds(old)} -> {_seconds(new)}{'' if is_quiet else ' of processor time'}, {ratio}"


def verification(checks: Checks) -> str:
    """Return what was compared, and how well it agreed."""
    if not checks.compared:
        return f"checked by whole runs only, as {checks.unchecked}"
    compared = f"verified on {checks.compared:,} of {counted(checks.calls, 'call')}"
    if checks.perturbed:
        compared += f" and {counted(checks.perturbed, 'perturbed copy', 'perturbed copies')}"
    if checks.identical:
        return f"{compared}, identical"
    error = (
        f"largest rounding error {checks.largest_error:.0e}" if checks.largest_error else "equal"
    )
    more = ", but for where the old code is as sensitive to rounding" if checks.sensitive else ""
    return f"{compared}, {error}{more}"


def worth_listing(rejected: Sequence[Rejection]) -> list[Rejection]:
    """Return one rejection for each rule, place and outcome: that of the best variant."""
    ranks = list(_OUTCOMES)
    best: dict[object, Rejection] = {}
    for each in sorted(rejected, key=lambda r: (ranks.index(r.outcome), -r.change.seconds_saved)):
        best.setdefault(
            (each.change.path, each.change.lineno, each.change.rule, each.outcome), each
        )
    return list(best.values())


def _lines(result: FixResult) -> Iterator[str]:
    yield headline(result)
    shown: set[str] = set()
    for number, change in enumerate(result.changes, 1):
        yield ""
        yield from _change(number, change, shown)
    if rejected := worth_listing(result.rejected):
        yield ""
        yield tally(rejected)
        yield from (f"{_INDENT}{change_place(each.change)}: {each.reason}" for each in rejected)
    if (allocator := result.allocator) and (timing := result.after or result.before):
        settings = " ".join(f"{name}={value}" for name, value in allocator.variables.items())
        yield ""
        yield f"Run it so that it keeps freed memory: {speed_up(timing, allocator.timing)}."
        yield f"{_INDENT}{settings} python {shlex.join(result.program)}"
    yield ""
    yield from result.notes
    if result.applied:
        yield f"Wrote {', '.join(result.files)}."
    elif result.changes:
        is_below = not any(name.startswith("../") for name in result.files)
        yield f"Run again with --apply{', or pipe into `git apply`' if is_below else ''}."
    else:
        yield "Nothing was changed. `ndprof run` shows where the time goes, and has hints."


def _change(number: int, change: Change, shown: set[str]) -> Iterator[str]:
    """Yield a change and its lines, without the imports and helpers that an earlier one added."""
    saved = f"{duration(1e9 * change.seconds_saved, sampled=True)} saved"
    columns = saved, change.rule, change.safety.value, verification(change.checks)
    yield f"{number}. {'    '.join(columns)}"
    yield f"{_INDENT}{change.path}:{change.lineno}"
    if change.compile_seconds:
        yield f"{_INDENT}A first run also takes {_seconds(change.compile_seconds)} to compile it."
    body = change.diff.replace("\r", "").partition("\n@@")[2]
    for shared in _SHARED.finditer(body):
        body = body.replace(shared[0], "") if shared[1] in shown else body
        shown.add(shared[1])
    yield from (_INDENT + line for line in body.split("\n") if line[:1] in ("-", "+"))


def tally(rejected: Sequence[Rejection]) -> str:
    one, more = {"was": "was", "needs": "needs"}, {"was": "were", "needs": "need"}
    return " ".join(
        f"{count} {_OUTCOMES[outcome].format_map(more if count > 1 else one)}."
        for outcome, count in Counter(each.outcome for each in rejected).items()
    )


def change_place(change: Change) -> str:
    variant = f" ({change.variant})" if change.variant else ""
    return f"{change.path}:{change.lineno} {change.rule}{variant}"


def _seconds(seconds: float) -> str:
    return duration(1e9 * seconds)
