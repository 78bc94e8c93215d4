import codecs
import textwrap

import pytest
from pytest_suite import Suite


@pytest.fixture
def suite(pytester, monkeypatch):
    return Suite(pytester, monkeypatch)


def solver(suite, expression="C + C", times=10, above=""):
    suite.write(
        f"""
        {above}
        def step():
            return {expression}
        def test_solve():
            -C
            for _ in range({times}):
                step()
        def test_nothing(): pass
        """
    )


def test_a_baseline_reads_well_and_fails_what_got_worse(suite):
    solver(suite)
    suite.run("--opprof-update-baseline").stdout.fnmatch_lines(["*2 tests added, 0 changed*"])
    assert suite.baseline.read_text() == textwrap.dedent(
        """\
        {
          "ndprof_baseline": 1,
          "tests": {
            "test_it.py::test_nothing": {},
            "test_it.py::test_solve": {
              "total": {"ops": 11, "allocated": 140800},
              "sites": {
                "test_it.py in step: C + C": {"ops": 10, "allocated": 128000},
                "test_it.py in test_solve: -C": {"ops": 1, "allocated": 12800}
              }
            }
          }
        }
        """
    )
    check = f"--opprof-baseline={suite.baseline}"
    solver(suite, times=11, above="\n")
    suite.run(check, "--opprof-tolerance=10%").assert_outcomes(passed=2)
    result = suite.run(check, "--opprof-tolerance=9%")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        [
            "worse than the baseline: ops rose from 11 to 12 (+9.1%, tolerance 9%)",
            "  test_it.py:9:12: C + C: from 10 to 11",
        ]
    )
    solver(suite, "C + F")
    suite.run(check, "--opprof-tolerance=50%").stdout.fnmatch_lines(
        ["*mixed_order rose from 0 to 10", "  test_it.py:8:12: C + F: 10, at a new site"]
    )
    solver(suite, times=2, above="def test_new(): C + F")
    result = suite.run(check)
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(["*1 test not in it*test_new", "*1 test improved*test_solve"])


def test_an_update_keeps_tests_that_failed_or_did_not_run(suite):
    solver(suite)
    suite.run("--opprof-update-baseline")
    before = suite.totals()
    solver(suite, "(C + F).missing", above="def test_né(): -C")
    suite.run("--opprof-update-baseline", "-k", "not nothing").assert_outcomes(passed=1, failed=1)
    assert suite.totals() == {**before, "test_né": {"ops": 1, "allocated": 40 * 40 * 8}}


def test_a_baseline_saved_by_another_editor_reads_the_same(suite):
    solver(suite, times=1)
    suite.run("--opprof-update-baseline")
    text = suite.baseline.read_text().replace("\n", "\r\n")
    solver(suite, times=2)
    for content in (codecs.BOM_UTF8 + text.encode(), text.encode("utf-16")):
        suite.baseline.write_bytes(content)
        suite.run(f"--opprof-baseline={suite.baseline}").assert_outcomes(passed=1, failed=1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<<<<<<< HEAD", "not JSON: Expecting value: line 1"),
        ('{"name": "other"}', "not an ndprof baseline"),
        ('{"ndprof_baseline": 2}', "format 2"),
        ('{"ndprof_baseline": 1, "tests": {"a": {}, "a": {}}}', "'a' twice"),
        ('{"ndprof_baseline": 1, "tests": {"a": {"total": {"ops": -1}}}}', "'a'"),
        ('{"ndprof_baseline": 1, "tests": {"a": {"total": {"opps": 1}}}}', "'opps'"),
    ],
)
def test_an_unreadable_baseline_is_never_overwritten(suite, content, message):
    solver(suite)
    suite.baseline.write_text(content)
    result = suite.run("--opprof-update-baseline")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()
    assert suite.baseline.read_text() == content
