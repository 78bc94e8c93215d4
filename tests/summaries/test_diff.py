import json
import runpy
import textwrap

import numpy as np
import pytest
from made_profile import Builder
from msgspec.structs import replace

from ndprof import OpProfiler, PenaltyCause
from ndprof.commands import main
from ndprof.model.environment import Environment
from ndprof.model.findings import Finding, InnerLoss
from ndprof.model.stacks import Frame
from ndprof.model.storage import save
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.diff import diff

PROGRAM = """
def step(a):
    b = a + a
    b = a * 2
    for _ in range(3):
        b = a + a
    return b.sum()
step(A)
"""


@pytest.fixture
def record(tmp_path):
    def run(name, source, sources=True):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
        arrays = {"A": np.ones(8)}
        with OpProfiler() as profiler:
            runpy.run_path(str(path), arrays)
        data = replace(profiler.profile.data, findings=())
        return Analysis(data if sources else replace(data, sources=()))

    return run


def lines(changes):
    """Return `(op, line before, line after, change in calls)` for each site."""
    return {
        (s.op, s.before and s.before.lineno, s.after and s.after.lineno, s.changes.calls.delta)
        for s in changes.sites
    }


@pytest.mark.parametrize("sources", [True, False])
@pytest.mark.parametrize("name", ["old/job.py", "elsewhere/new/job.py", "old/renamed.py"])
def test_sites_match_after_lines_and_files_have_moved(record, name, sources):
    before = record("old/job.py", PROGRAM, sources)
    moved = "\n\n" + PROGRAM.replace("    b = a * 2", "    # doubled\n    b = a * 2")
    assert lines(diff(before, record(name, moved, sources))) == {
        ("add", 3, 5, 0),
        ("multiply", 4, 7, 0),
        ("add", 6, 9, 0),
        ("sum", 7, 10, 0),
    }


def test_a_renamed_function_and_an_edited_expression_still_match(record):
    edited = PROGRAM.replace("a * 2", "2*a").replace("b.sum()", "b.max()").replace("(3)", "(5)")
    assert lines(diff(record("a/job.py", PROGRAM), record("b/job.py", edited))) == {
        ("add", 3, 3, 0),
        ("multiply", 4, 4, 0),
        ("add", 6, 6, 2),
        ("sum", 7, None, -1),
        ("max", None, 7, 1),
    }
    renamed = record("c/job.py", PROGRAM.replace("step", "advance"))
    assert all(s.before and s.after for s in diff(record("a/job.py", PROGRAM), renamed).sites)


def test_removing_one_of_two_equal_expressions_keeps_the_other(record):
    fewer = PROGRAM.replace("    b = a + a\n    b = a * 2", "    b = a * 2")
    assert {("add", 3, None, -1), ("add", 6, 5, 0)} < lines(
        diff(record("a/job.py", PROGRAM), record("b/job.py", fewer))
    )


def made(folder, shift, causes, numpy="2.4"):
    builder, findings = Builder(), []
    for line, (op, cause) in enumerate(zip(["exp", "sin", "cos"], causes, strict=True), shift):
        stack = (Frame(f"/{folder}/job.py", line, "f"),)
        builder.op(op, stack, shift, shift * 10**6, allocated_bytes=1000 * shift)
        if cause:
            findings.append(Finding(cause, stack, line / 1e3, 2.0, True, "advice"))
    environments = (Environment("1", "Python 3", numpy, "", "", ""),)
    return builder.data(findings=tuple(findings), environments=environments)


def test_a_finding_remains_when_another_cause_inside_its_library_becomes_the_costliest():
    causes = PenaltyCause.UNUSED_RESULT, PenaltyCause.REPEATED_OP
    inside = tuple(InnerLoss(cause, Frame("lib.py", 1, "g"), 0.1, "advice") for cause in causes)
    sides = [made("old", 1, [cause, None, None]) for cause in causes]
    sides = [replace(it, findings=(replace(it.findings[0], inside=inside),)) for it in sides]
    assert [change.status for change in diff(*map(Analysis, sides)).findings] == ["remains"]


def test_a_finding_remains_when_another_of_its_sites_becomes_the_costliest():
    data = made("old", 1, [PenaltyCause.STRIDED, None, None])
    one, other = data.frames[:2]
    sides = [
        Analysis(replace(data, findings=(replace(data.findings[0], stack=(a,), also_at=(b,)),)))
        for a, b in [(one, other), (other, one)]
    ]
    assert [change.status for change in diff(*sides).findings] == ["remains"]


def test_the_command_shows_what_was_gained_and_lost(tmp_path, capsys):
    strided, mixed = PenaltyCause.STRIDED, PenaltyCause.MIXED_ORDER
    save(made("old", 1, [strided, mixed, None], "1.26"), tmp_path / "before")
    save(made("new", 5, [strided, None, mixed]), tmp_path / "after")
    line = ["diff", str(tmp_path / "before"), str(tmp_path / "after")]

    assert main([*line, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [(f["cause"], f["status"], f["lost_seconds"]) for f in report["findings"]] == [
        ("mixed_order", "new", [0, 0.007]),
        ("strided", "remains", [0.001, 0.005]),
        ("mixed_order", "gone", [0.002, 0]),
    ]
    assert (report["total"]["calls"], report["total"]["allocated_bytes"]) == (
        [3, 15],
        [3000, 15000],
    )

    assert main(line) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "3.00 ms 15.0 ms +12.0 ms +400% in array ops" in text
    assert "2.00 ms 0 ns -2.00 ms gone mixed C/F order job.py:2" in text
    assert "1.00 ms 5.00 ms +4.00 ms +4 +4.00 kB exp job.py:5" in text
    assert "Before: ndprof 1, Python 3, NumPy 1.26" in text
