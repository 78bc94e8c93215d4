"""Unchanged code passes and worse code fails, wherever and beside whatever the tests run."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pytest_suite import Suite

SAMPLES = Path(__file__).parent.parent / "samples"
LIBRARY = """
import numpy as np
table = []
def lookup():
    if not table:
        table.extend(np.ones(9) * n for n in range(20))
    return table[0] + 1
"""


@pytest.fixture
def suite(pytester, monkeypatch):
    return Suite(pytester, monkeypatch)


@pytest.mark.parametrize("written_in", [".", "tests"])
@pytest.mark.parametrize("home", [".", "tests", "elsewhere"])
def test_a_baseline_holds_from_any_folder(pytester, monkeypatch, home, written_in):
    root = pytester.path
    (root / "elsewhere").mkdir()
    (root / "tests").mkdir()
    (root / "tests/test_far.py").write_text(
        "import os, numpy\ndef test_it(): [numpy.ones(3) for _ in range(int(os.environ['N']))]"
    )

    def run(folder, count, *options):
        monkeypatch.chdir(root / folder)
        monkeypatch.setenv("N", str(count))
        baseline = f"--opprof-baseline={root / home / 'base.json'}"
        return pytester.runpytest_inprocess("-p", "no:asyncio", baseline, *options)

    run(written_in, 1, "--opprof-update-baseline")
    written = (root / home / "base.json").read_text()
    for folder in (".", "tests"):
        run(folder, 100).assert_outcomes(failed=1)
        run(folder, 1, "--opprof-update-baseline").assert_outcomes(passed=1)
        assert (root / home / "base.json").read_text() == written


def with_library(suite, body):
    folder = suite.pytester.mkdir("site-packages")
    (folder / "cached.py").write_text(LIBRARY)
    suite.pytester.syspathinsert(folder)
    suite.write(f"from cached import lookup\ndef test_first(): lookup()\n{body}")


def test_what_a_library_caches_on_first_use_fails_no_test(suite, monkeypatch):
    body = "@mark.opprof_budget(ops=5)\ndef test_second(): [lookup() for _ in os.environ['N']]"
    with_library(suite, body)
    monkeypatch.setenv("N", "1")
    suite.run("--opprof-update-baseline").assert_outcomes(passed=2)
    check = ("-k", "second", f"--opprof-baseline={suite.baseline}")
    suite.run("-k", "second").assert_outcomes(passed=1)
    suite.run(*check, "--opprof-save=run.ndprof").assert_outcomes(passed=1)
    monkeypatch.setenv("N", "12")
    result = suite.run(*check)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*ops rose from 1 to 2*"])


def test_only_a_librarys_ops_earn_a_second_run_and_it_must_pass(suite):
    body = """
runs = []
@mark.opprof_budget(ops=1)
def test_own(): runs.append("own"); C + C + C
@mark.opprof_budget(ops=0)
def test_once(): assert "once" not in runs; runs.append("once"); lookup()
def test_runs(): assert runs == ["own", "once"]
"""
    with_library(suite, body)
    result = suite.run()
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["over budget: ops is 1, over the limit of 0"])


def test_the_ops_of_other_plugins_are_not_the_tests(suite):
    folder = suite.pytester.mkdir("site-packages")
    (folder / "seeder.py").write_text(
        "import numpy as np\n"
        "def pytest_runtest_call(): np.random.seed(1)\n"
        "def pytest_pyfunc_call(): np.zeros(2)\n"
    )
    suite.pytester.syspathinsert(folder)
    suite.write("def test_it(): C + C")
    suite.run("-p", "seeder", "--opprof-update-baseline")
    assert suite.totals()["test_it"]["ops"] == 1


@pytest.mark.parametrize("options", [(), ("--opprof-save=run.ndprof",)])
def test_mocks_fail_no_test(suite, options):
    suite.write(
        """
        import sys, time, freezegun
        from unittest import mock
        pytestmark = mark.opprof_budget(mixed_order=0, add=1)

        @pytest.fixture(params=["files", "modules", "stat", "frozen"])
        def mocked(request):
            if request.param == "files":
                yield request.getfixturevalue("fs")
                return
            with {
                "modules": lambda: mock.patch.dict(sys.modules, {"matplotlib": None}),
                "stat": lambda: mock.patch("os.stat"),
                "frozen": lambda: freezegun.freeze_time("2001-01-01"),
            }[request.param]():
                yield

        def test_mocked(mocked): C + C
        def test_clock(monkeypatch):
            monkeypatch.setattr(time, "perf_counter_ns", iter([0, 5]).__next__)
            started = time.perf_counter_ns()
            C + C
            assert time.perf_counter_ns() - started == 5
        def test_over(): C + F
        """
    )
    result = suite.run_apart(*options)
    result.assert_outcomes(passed=5, failed=1)
    result.stdout.fnmatch_lines(["*test_over  C + F"])


def test_a_baseline_of_the_first_release_passes(suite):
    shutil.copy(SAMPLES / "baseline_suite.txt", suite.path / "test_it.py")
    # They were written with these versions, and others allocate a little more or less.
    tolerance = "0%" if np.__version__.startswith(("1.26.", "2.4.")) else "50%"
    baseline = f"--opprof-baseline={SAMPLES}/baseline-0.1.0-numpy{np.__version__[0]}.json"
    result = suite.run(baseline, f"--opprof-tolerance={tolerance}")
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(["*3 tests within the baseline*"])


def test_a_rule_newer_than_the_baseline_fails_only_code_that_changed(suite):
    suite.write("def test_it(): F.reshape(-1).sum()")
    suite.run("--opprof-update-baseline")
    older = json.loads(suite.baseline.read_text())
    entry = older["tests"]["test_it.py::test_it"]
    assert entry["total"].pop("hidden_copy")
    for counts in entry["sites"].values():
        counts.pop("hidden_copy", None)
    suite.baseline.write_text(json.dumps(older))
    check = f"--opprof-baseline={suite.baseline}"
    suite.run(check).assert_outcomes(passed=1)
    suite.write("def test_it(): C.T.reshape(-1).sum()")
    suite.run(check).stdout.fnmatch_lines(["*hidden_copy rose from 0*"])


def test_an_old_pluggy_runs_tests_and_refuses_only_to_measure(suite):
    suite.pytester.makeconftest("import pluggy; pluggy.__version__ = '1.0.0'")
    suite.write("def test_it(): pass")
    suite.run_apart().assert_outcomes(passed=1)
    result = suite.run_apart("--opprof")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "pluggy 1.2" in result.stderr.str()
