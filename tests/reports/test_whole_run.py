"""The reports on a run whose times are chosen."""

import io
import json

import pytest
from made_profile import VECTOR, Builder
from msgspec.structs import replace

from ndprof import PenaltyCause, print_dashboard
from ndprof.model.data import Source
from ndprof.model.ending import EndedBy, Ending
from ndprof.model.findings import Finding, Safety
from ndprof.model.lines import LibraryCall, LineTime, Usage
from ndprof.model.merge import merge
from ndprof.model.record import NOWHERE
from ndprof.model.rows import Scope, SectionTimes
from ndprof.model.stacks import Frame
from ndprof.model.storage import from_bytes, to_bytes
from ndprof.profile import Profile
from ndprof.reports.diff_json import diff_json
from ndprof.reports.diff_text import write_diff
from ndprof.reports.exports import ExportOptions, export
from ndprof.reports.finding_words import background, changed_lines
from ndprof.reports.json_report import json_report
from ndprof.summaries.diff import diff

MS = 10**6
EXP, BLUR, SLEEP = (Frame("a.py", lineno, "f", lineno) for lineno in (1, 2, 3))
TEXT = ((1, "b = exp(a)"), (2, "c = blur(b)"), (3, "sleep(0.1)"))
PATCH = "--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n-    b = exp(a)\n+    b = fast(a)\n c = blur(b)\n"
FINDING = Finding(
    PenaltyCause.SLOW_IDIOM, (EXP,), 0.15, 4, True, "Be quick.", row_losses=((0, 0.15),)
)
CRASH = (Ending(EndedBy.EXCEPTION, name="KeyError"),)


def made(blur_ms=700, start_ms=0, **fields):
    """A second of work and sleep, after half a second of imports."""
    builder = Builder()
    builder.op("exp", [EXP], total_ns=200 * MS)
    builder.op("asarray", [BLUR, Frame("lib.py", 1, "blur", library="lib")], total_ns=10 * MS)
    builder.op("ones", [SLEEP], total_ns=1)
    busy_ns = (250 + blur_ms) * MS
    tables = {
        "lines": (
            LineTime(0, 0, ops_ns=200 * MS, page_faults=7, thread_ns=200 * MS),
            LineTime(1, 0, library_ns=blur_ms * MS, overhead_ns=50 * MS),
            LineTime(3, 0, waiting_ns=100 * MS),
        ),
        "library_calls": (
            LibraryCall("lib.blur", 1, 0, 40, (blur_ms + 50) * MS, 50 * MS, True, (VECTOR,)),
        ),
        "import_ns": 500 * MS,
        "wall_ns": (850 + blur_ms) * MS,
        "usage": Usage(page_faults=7),
        "busy_spans": ((start_ms * MS, start_ms * MS + busy_ns),),
        "import_spans": (((start_ms - 500) * MS, start_ms * MS),),
        "sources": (Source("a.py", TEXT),),
        "findings": (),
    }
    return builder.data(**tables | fields)


def dashboard(data, **options):
    print_dashboard(Profile(data), file=(text := io.StringIO()), width=120, **options)
    return [" ".join(line.split()) for line in text.getvalue().splitlines()]


def test_the_public_figures():
    profile = Profile(from_bytes(to_bytes(made())))
    assert profile.line_seconds == {("a.py", 2): 0.75, ("a.py", 1): 0.2, ("a.py", 3): 0.1}
    assert (profile.import_seconds, profile.run_ns, profile.page_faults) == (0.5, 1000 * MS, 7)
    assert profile.library_calls["lib.blur"][1:4] == (40, 0.75, True)


def test_the_first_screen_has_the_lines_and_what_remains():
    lines = dashboard(made())
    assert "~700 ms 70% - 100% - - a.py:2 c = blur(b)" in lines
    assert "~500 ms (imports, not part of the run)" in lines
    assert lines[lines.index("What remains: large costs with no known fix") + 2] == "100% lib.blur"
    assert "40 ~700 ms 70% ~17.5 ms lib.blur(float64[100])" in lines
    assert any(line.startswith("Findings: none, but 80% of the run") for line in lines)


def test_ops_that_take_longer_than_the_wall_time_are_said_to_overlap():
    headline = dashboard(made(wall_ns=100 * MS))[0]
    assert "100 ms wall time, 210 ms in array ops that ran side by side" in headline


def test_a_line_that_a_finding_explains_does_not_remain():
    assert [it.line.frame.lineno for it in Profile(made()).remains] == [2, 1, 3]
    assert [it.line.frame.lineno for it in Profile(made(findings=(FINDING,))).remains] == [2, 3]


@pytest.mark.parametrize(("lost", "left_ms"), [(0.4, [300]), (0.6, [])])
def test_a_large_part_of_the_run_remains_although_most_of_its_line_is_saved(lost, left_ms):
    finding = replace(FINDING, stack=(BLUR,), lost_seconds=lost, row_losses=((1, lost),))
    remains = Profile(made(findings=(finding,))).remains
    assert [it.ns / MS for it in remains if it.line.frame.lineno == 2] == pytest.approx(left_ms)


@pytest.mark.parametrize(("start_ms", "share"), [(0, 0.5), (5000, 1)])
def test_processes_that_work_together_share_the_wall_time(start_ms, share):
    parts = [made(findings=(FINDING,), start_ms=start) for start in (0, start_ms)]
    profile = Profile(merge(parts))
    assert profile.account.clock.of_finding(profile.findings()[0]) == pytest.approx(
        300 * MS * share
    )
    assert profile.line_seconds["a.py", 1] == 0.4
    assert profile.library_calls["lib.blur"].calls == 80
    assert profile.account.clock.of_row(0, 100) == 100 * share


def test_a_serial_phase_keeps_its_time_beside_a_parallel_one():
    def process(stack, start_ms):
        span = start_ms * MS, (start_ms + 1000) * MS
        line = LineTime(stack, 0, interpreter_ns=1000 * MS, window=span)
        nothing = {"library_calls": (), "import_ns": 0, "import_spans": ()}
        return made(lines=(line,), busy_spans=(span,), wall_ns=2000 * MS, **nothing)

    profile = Profile(merge([process(0, 0), *[process(1, 1000)] * 4]))
    assert [line.split.total for line in profile.account.lines] == [1000 * MS] * 2


def test_a_section_keeps_its_share_of_a_finding_about_no_op():
    data = made(findings=(replace(FINDING, stack=(BLUR,), row_losses=()),))
    data = replace(
        data,
        scopes=(*data.scopes, Scope(("s",))),
        sections=(SectionTimes("s", 1, 250 * MS, 250 * MS, 250 * MS),),
        lines=(*data.lines, LineTime(1, 1, library_ns=250 * MS)),
    )
    (finding,) = Profile(data).only("s").findings()
    assert finding.lost_seconds == 0.15 / 4


def test_an_idle_worker_changes_no_share():
    idle = Builder().data(lines=(LineTime(NOWHERE, 0, waiting_ns=1500 * MS),))
    profile = Profile(merge([made(), replace(idle, scopes=made().scopes)]))
    assert profile.run_ns == profile.account.total.total == 1000 * MS
    assert profile.account.lines[2].split.waiting == 100 * MS


def test_every_report_says_that_the_program_failed():
    profile = Profile(made(endings=CRASH))
    write_diff(diff(profile, profile), text := io.StringIO())
    reports = [
        text.getvalue(),
        "\n".join(dashboard(profile.data)),
        "\n".join(dashboard(profile.data, show="ops")),
        *(
            export(profile, to, ExportOptions()).decode()
            for to in ("callgrind", "speedscope", "dot")
        ),
    ]
    assert all("uncaught KeyError" in report for report in reports)
    assert json.loads(json_report(profile))["ending"]["failed"]


def test_a_finding_shows_its_rule_and_patch_unless_sources_are_left_out():
    finding = replace(
        FINDING, rule="quick", safety=Safety.ASSUMES, assumption="no NaN", patch=PATCH
    )
    data = made(findings=(finding,))
    lines = dashboard(data)
    at = lines.index("Rule: quick, assumes no NaN")
    assert lines[at + 1 : at + 3] == ["- b = exp(a)", "+ b = fast(a)"]
    (found,) = json.loads(json_report(Profile(data)))["findings"]
    assert (found["rule"], found["safety"], found["patch"]) == ("quick", "assumes", PATCH)
    assert from_bytes(to_bytes(data, sources=False)).findings == (replace(finding, patch=""),)


def test_a_short_diff_keeps_lines_that_look_like_headers():
    header = "--- a/a\r\n+++ b/a\r\n@@ -1 +1 @@\r\n"
    patch = header + "--- x\r\n+++ x\r\n y\r\n-\tz\r\n\\ No newline\n+\t\tz\n"
    assert changed_lines(patch) == ["- -- x", "+ ++ x", "...", "-     z", "+         z"]


def test_the_first_screen_shows_the_whole_new_line_and_only_names_its_helper():
    helper = "+\n+\n+def fast(a):\n" + "+    a += 1\n" * 20 + "+\n+\n def f():\n"
    call = f"b = fast({', '.join(['a'] * 60)})"
    patch = PATCH.replace("@@\n", f"@@\n{helper}").replace("b = fast(a)", call)
    lines = dashboard(made(findings=(replace(FINDING, patch=patch),)))
    at = lines.index("+ def fast(a): ...")
    assert lines[at + 1 : at + 3] == ["...", "- b = exp(a)"]
    assert " ".join(lines[at + 3 : at + 5]) == f"+ {call}"
    assert lines[at + 5] == "... 20 more lines with --show findings"


def test_a_file_of_the_users_keeps_its_name_beside_a_librarys():
    own, installed = Frame("/me/frame.py", 1, "f"), Frame("/lib/frame.py", 1, "g", library="lib")
    (builder := Builder()).op("exp", [own, installed])
    sources = Profile(builder.data()).sources
    assert [sources.path(it, short=True) for it in (own, installed)] == ["frame.py", "lib/frame.py"]


def test_a_finding_says_when_it_adds_up_other_lines():
    finding = replace(FINDING, lost_seconds=0.16, row_losses=((0, 0.15), (1, 0.01)))
    text = " ".join(dashboard(made(findings=(finding,)), show="findings"))
    assert "Also paid at a.py:2: the figures add those in, and 150 ms of the loss" in text


def test_a_finding_at_a_call_says_which_lines_of_the_library_it_adds_up():
    builder = Builder()
    for lineno in (5, 9):
        builder.op("divide", [BLUR, Frame("lib.py", lineno, "blur", library="lib")], 30, 500 * MS)
    of_call = replace(FINDING, stack=(BLUR,), lost_seconds=0.7, row_losses=((0, 0.3), (1, 0.4)))
    of_ops = replace(of_call, call=builder.calls[0])
    analysis = Profile(builder.data())
    (sentence,) = background(analysis, of_ops)
    assert sentence.endswith("400 ms in 30 ops at lib.py:9, 300 ms in 30 ops at lib.py:5.")
    # The time of a whole call is not that of the few ops which it happens to make.
    assert background(analysis, of_call) == []


def test_exports_with_stacks_cover_the_whole_run():
    folded = export(Profile(made()), "folded", ExportOptions()).decode().splitlines()
    assert f"f (a.py:2);lib.blur {690 * MS}" in folded
    assert sum(int(line.split()[-1]) for line in folded) == 1500 * MS + 1


def test_a_diff_has_the_lines_and_the_library_calls():
    report = json.loads(diff_json(diff(Profile(made()), Profile(made(blur_ms=100)))))
    assert (report["lines"][0]["after"]["line"], report["lines"][0]["seconds"]) == (2, [0.7, 0.1])
    assert report["library_calls"][0]["total_seconds"] == [0.7, 0.1]
    assert report["run_seconds"] == [1.0, 0.4]


def test_a_small_finding_in_unchanged_code_is_not_new():
    small = replace(FINDING, lost_seconds=0.01)
    edited = (Source("a.py", ((1, "b = exp(a.T)"), *TEXT[1:])),)

    def statuses(**fields):
        return [change.status for change in diff(Profile(made()), Profile(made(**fields))).findings]

    assert statuses(findings=(small,)) == []
    assert statuses(findings=(small,), sources=edited) == ["new"]
    assert statuses(findings=(FINDING,)) == ["new"]


@pytest.mark.parametrize(("faults", "statuses"), [(100_500, []), (900_000, ["new"])])
def test_page_faults_are_a_new_finding_only_if_their_count_changed(faults, statuses):
    finding = replace(FINDING, cause=PenaltyCause.PAGE_FAULTS)
    before = made(usage=Usage(page_faults=100_000))
    after = made(usage=Usage(page_faults=faults), findings=(finding,))
    assert [change.status for change in diff(Profile(before), Profile(after)).findings] == statuses
