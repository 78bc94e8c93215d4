"""The public assertions. Each takes a `Profile`, or the `OpProfiler` of a finished block."""

from collections.abc import Iterable, Mapping

from ndprof.capture.recording import unrecorded
from ndprof.model.calls import Effect
from ndprof.model.findings import PenaltyCause
from ndprof.ops.table import OpClass
from ndprof.profiler import OpProfiler
from ndprof.summaries.analysis import Analysis
from ndprof.testing.budget import Budget
from ndprof.testing.measures import MEASURES, Amounts, BudgetError, Measure, calls_where
from ndprof.testing.tally import Tally
from ndprof.text.wording import cause_title, counted

Measured = Analysis | OpProfiler


def assert_within_budget(profile: Measured, /, **limits: int | str | None) -> None:
    """Fail if a count or a size is over its limit. The keys are those of `opprof_budget`."""
    __tracebackhide__ = True
    with unrecorded():
        tally = tally_of(profile)
        problems = Budget(limits, tally.analysis.op_counts).breaches(tally)
    if problems:
        raise AssertionError(problems)


def assert_no_penalty(profile: Measured, *causes: PenaltyCause | str) -> None:
    """Fail if an op had one of the causes, or any cause if none is given."""
    __tracebackhide__ = True
    chosen = [_cause(cause) for cause in causes] or PenaltyCause
    if problems := occurrences(profile, _titled(chosen)):
        raise AssertionError(problems)


def assert_no_copy(profile: Measured) -> None:
    """Fail if an op copied an array: on request, by fancy indexing, or to cast or repack it."""
    __tracebackhide__ = True
    if problems := occurrences(profile, {"copy": Measure(_copies)}):
        raise AssertionError(problems)


def assert_used_blas(profile: Measured) -> None:
    """Fail unless there was a product, and every product ran on BLAS."""
    __tracebackhide__ = True
    if problems := occurrences(profile, _titled([PenaltyCause.BLAS_FALLBACK])):
        raise AssertionError(problems)
    analysis = tally_of(profile).analysis
    rows = range(len(analysis.data.rows))
    if not any(analysis.class_name(row) in (OpClass.BLAS, OpClass.LAPACK) for row in rows):
        ops = ", ".join(group.key for group in analysis.by_op[:10])
        raise AssertionError(f"no op ran on BLAS; {f'the ops were {ops}' if ops else 'none ran'}")


def tally_of(profile: Measured) -> Tally:
    analysis = getattr(profile, "profile", profile)
    if not isinstance(analysis, Analysis):
        raise TypeError(f"expected a Profile or an OpProfiler, not {type(profile).__name__}")
    return Tally(analysis)


def occurrences(profile: Measured, measures: Mapping[str, Measure]) -> str:
    """Describe the ops that each of the titled measures counts; "" if there are none."""
    with unrecorded():
        tally = tally_of(profile)
        reports = []
        for title, measure in measures.items():
            if amounts := tally.amounts(measure):
                headline = f"{title} in {counted(sum(amounts.values()), 'op')}, expected none"
                reports.append("\n  ".join([headline, *tally.tree(measure, amounts)]))
    return "\n\n".join(reports)


def _titled(causes: Iterable[PenaltyCause]) -> dict[str, Measure]:
    return {f"{cause_title(cause)} ({cause.value})": MEASURES[cause.value] for cause in causes}


def _cause(given: PenaltyCause | str) -> PenaltyCause:
    try:
        return PenaltyCause(given.lower() if isinstance(given, str) else given)
    except ValueError:
        causes = ", ".join(cause.value for cause in PenaltyCause)
        raise BudgetError(f"there is no cause {given!r}; choose from {causes}") from None


def _copies(analysis: Analysis) -> Amounts:
    copies = dict(calls_where(_is_copy)(analysis))
    for cause in (PenaltyCause.HIDDEN_COPY, PenaltyCause.HIDDEN_CAST, PenaltyCause.BLAS_COPY):
        for row, calls in analysis.penalties.events(cause).items():
            copies[row] = max(calls, copies.get(row, 0))
    return copies


def _is_copy(analysis: Analysis, row: int) -> bool:
    call = analysis.context.call(row)
    gathers = call.op.name in ("getitem", "take", "compress") and call.effect is Effect.COMPUTE
    return gathers or analysis.class_name(row) == OpClass.COPY
