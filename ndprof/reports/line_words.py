"""The figures and sentences about the whole run that every report shares."""

from ndprof.model.calls import Call, Family, Op
from ndprof.model.data import ProfileData
from ndprof.model.lines import LibraryCall
from ndprof.reports.figures import ABSENT, Figure, share_of_run
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.lines import LibraryCalls, Line, Split
from ndprof.text.wording import describe_operands, duration, percent

LINE_HEADERS = ("time", "share", "ops", "library", "Python", "waiting", "faults")
LIBRARY_HEADERS = ("calls", "time", "share", "each")
SAMPLING_NOTE = "Lines and library calls are timed by sample, and 12+ calls are 12 or more."

_SPLIT_TITLES = ("in your array ops", "in library calls", "in Python", "waiting")
#: A part below this share of its whole is not worth a phrase.
_LEAST_MENTIONED = 0.005


def notes(data: ProfileData) -> list[str]:
    """Return all that qualifies the figures, for a report that has one place for it."""
    return list(filter(None, (failure(data), *data.notes)))


def failure(data: ProfileData) -> str:
    """Return the sentence that a report opens with if the program did not end well, or ""."""
    return f"The program {data.ending}." if data.ending and data.ending.failed else ""


def whole_run(analysis: Analysis) -> str:
    """Return `1.20 s without imports (~310 ms): 60% in your array ops, 40% waiting`."""
    account, run_ns = analysis.account, analysis.run_ns
    # The parts are sampled, and the run is timed.
    parts = _shares(account.total, max(account.total.total, run_ns))
    apart = {"imports": account.clock.import_ns, "the profiler": account.clock.overhead_ns}
    left_out = " and ".join(
        f"{name} ({duration(ns, True)})"
        for name, ns in apart.items()
        if ns > _LEAST_MENTIONED * run_ns
    )
    text = f"{duration(run_ns)} without {left_out}" if left_out else duration(run_ns)
    return f"{text}: {parts}" if parts else text


def line_figures(analysis: Analysis, line: Line) -> list[Figure]:
    total = line.split.total
    return [
        Figure(duration(total, True), total),
        Figure(share_of_run(analysis, total), total),
        *(Figure(percent(part, total), part) if part else ABSENT for part in line.split),
        Figure(f"{line.page_faults:,}", line.page_faults) if line.page_faults else ABSENT,
    ]


def library_figures(analysis: Analysis, calls: LibraryCalls) -> list[Figure]:
    wall_ns = analysis.account.wall_ns(calls)
    each_ns = sum(form.total_ns - form.overhead_ns for form in calls.forms) / max(calls.calls, 1)
    return [
        Figure(call_count(calls), calls.calls),
        Figure(duration(wall_ns, True), wall_ns),
        Figure(share_of_run(analysis, wall_ns), wall_ns),
        Figure(duration(each_ns, True), each_ns) if calls.exact else ABSENT,
    ]


def call_count(calls: LibraryCalls) -> str:
    """Return `2,500`, or `12+` for a lower bound."""
    return f"{calls.calls:,}" if calls.exact else f"{calls.calls:,}+"


def library_operands(form: LibraryCall) -> str:
    op = Op(form.name, Family.FUNCTION)
    return describe_operands(Call(op, form.arguments, form.names))


def library_call(calls: LibraryCalls) -> str:
    """Return `scipy.fft.fft2(float64[512,512] C)`, with the operands of the costliest form."""
    operands = library_operands(calls.forms[0])
    return f"{calls.name}({operands})" if operands else calls.name


def what_a_line_does(line: Line) -> str:
    """Return the line's split, or its library calls if those take most of it."""
    split, calls = line.split, line.library_calls
    if not calls or sum(each.seconds for each in calls) < line.seconds / 2:
        return _shares(split, split.total)
    large = [each for each in calls if each.seconds >= calls[0].seconds / 10]
    return ", ".join(f"{percent(each.seconds, line.seconds)} {each.name}" for each in large)


def _shares(split: Split, whole_ns: float) -> str:
    parts = sorted(zip(split, _SPLIT_TITLES, strict=True), key=lambda part: -part[0])
    return ", ".join(
        f"{percent(part_ns, whole_ns)} {title}"
        for part_ns, title in parts
        if part_ns > _LEAST_MENTIONED * whole_ns
    )
