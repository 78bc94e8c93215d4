import re
import textwrap

import numpy as np
import pytest
from pytest_suite import Suite
from running import posix_only

import ndprof
from ndprof.pytest_plugin import whole_run
from ndprof.pytest_plugin.options import OPTIONS
from ndprof.testing import assert_no_copy


@pytest.fixture
def suite(pytester, monkeypatch):
    return Suite(pytester, monkeypatch)


def test_unused_it_imports_neither_numpy_nor_the_core(suite):
    suite.pytester.makepyfile(
        """
        import sys
        def test_light():
            assert "numpy" not in sys.modules
            assert {name for name in sys.modules if name.startswith("ndprof")} == {
                "ndprof", "ndprof.pytest_plugin", "ndprof.pytest_plugin.options", "ndprof.version"
            }
        """
    )
    suite.run_apart().assert_outcomes(passed=1)


REPORTED = """
    @pytest.fixture
    def big():
        return np.ones((1500, 1500)), np.ones((1500, 1500), order="F")

    def test_heavy(big):
        with ndprof.section("solver"):
            assert (big[0] + big[1]).any()

    @mark.parametrize("n", [0, 1])
    def test_light(n):
        for _ in range(n):
            C * 2
    """


def test_the_summary_has_the_heaviest_tests_and_the_dashboard(suite):
    suite.write(REPORTED)
    result = suite.run("--opprof", "--opprof-save=run.ndprof", "--opprof-html=run.html")
    result.assert_outcomes(passed=3)
    text = result.stdout.str()
    assert re.search(r" 2 +18.0 MB +(add|any) +test_it.py::test_heavy\n", text)
    assert re.search(r" 2 +36.0 MB +ones +test_it.py::test_heavy \(setup\)\n", text)
    assert "test_light[0]" not in text
    result.stdout.fnmatch_lines(
        ["*test_light[[]1]", "Total ops: 5 *", "Findings*", "Mixed C/F*1 event*"]
    )
    data = ndprof.load(suite.path / "run.ndprof")
    assert dict(data.op_counts) == {"ones": 2, "add": 1, "any": 1, "multiply": 1}
    assert data.data.processes == 1
    assert data.data.wall_ns >= data.op_ns
    assert "big[0] + big[1]" in (suite.path / "run.html").read_text(encoding="utf-8")


def test_parts_sections_and_limits_can_be_chosen(suite):
    suite.write(REPORTED)
    text = suite.run("--opprof-show=tests", "--opprof-limit=1").stdout.str()
    assert "top 1 of 3" in text
    assert "Total ops" not in text
    text = suite.run("--opprof-show=summary", "--opprof-section=solver").stdout.str()
    assert "Total ops: 2 " in text
    assert "Heaviest" not in text
    result = suite.run("--opprof-section=solvr")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "this profile has 'solver'" in result.stdout.str()


def test_every_option_has_an_ini_twin(suite):
    settings = {
        "opprof": "true",
        "opprof_save": "run.ndprof",
        "opprof_html": "run.html",
        "opprof_show": "tests, ops",
        "opprof_section": "s",
        "opprof_limit": "1",
        "opprof_time_every_op": "yes",
        "opprof_full_detail": "yes",
        "opprof_baseline": "counts.json",
        "opprof_update_baseline": "true",
        "opprof_tolerance": "5%",
        "opprof_panic": "nan",
        "opprof_panic_exempt": "gaps",
        "opprof_long_op_ms": "0.0",
    }
    assert {*settings, "opprof_replay_seconds"} == {option.name for option in OPTIONS}
    suite.ini("\n".join(f"{name} = {value}" for name, value in settings.items()))
    suite.pytester.makepyfile(gaps="def gaps(a): return a * float('nan')")
    suite.write(
        """
        import gaps
        def test_exempt():
            with ndprof.section("s"):
                gaps.gaps(C)
                for _ in range(5000):
                    C[0, 0]
        def test_nan():
            C * np.nan
        """
    )
    (suite.path / "elsewhere").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir("elsewhere")
        result = suite.run("..")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        [
            "*PanicError: multiply gave 1,600 NaN*",
            "* 5,001 *test_exempt",
            "*top 1 of 2",
            "*gaps.py:1:21: warning: multiply took *, over the limit of 0 ms: a * float('nan')",
        ]
    )
    assert not ndprof.load(suite.path / "run.ndprof").sampled
    assert (suite.path / "run.html").exists()
    assert "test_exempt" in (suite.path / "counts.json").read_text()
    suite.run("--opprof-panic=inf").assert_outcomes(passed=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--opprof-show=findngs"], "did you mean 'findings'"),
        (["--opprof-limit=-1"], "whole number"),
        (["--opprof-panic=nans"], "'nan', 'inf' or 'any'"),
        (["--opprof", "--opprof-tolerance=0.1"], "such as 5%"),
        (["--opprof-baseline=none.json"], "write it with --opprof-update-baseline"),
        (["--opprof-save=no/folder.ndprof"], "folder does not exist"),
        (["--opprof-save", "test_it.py"], "it is a program"),
        (["--opprof-save=a", "--opprof-html=a"], "a file each"),
        (["--opprof-save="], "needs a value"),
        (["-o", "opprof_long_op_ms=soon"], "opprof_long_op_ms in the ini options"),
    ],
)
def test_bad_options_stop_the_run_before_any_test(suite, arguments, message):
    suite.write("def test_it(): pass")
    result = suite.run(*arguments)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()


def test_a_breach_shows_the_limit_the_count_and_the_source(suite):
    suite.write(
        """
        def step():
            return C + F

        @mark.opprof_budget(mixed_order=1, allocated="20 kB", ops=3)
        def test_over():
            for _ in range(3):
                step()

        @mark.opprof_budget(mixed_order=0)
        def test_own_failure():
            assert step() is None, "its own"

        @mark.opprof_budget(mixd_order=0)
        def test_misspelt(): pass

        @mark.opprof_budget(5)
        def test_no_key(): pass
        """
    )
    result = suite.run()
    result.assert_outcomes(failed=2, errors=2)
    result.stdout.fnmatch_lines(
        [
            "*did you mean 'mixed_order'?",
            "*every limit needs its key*",
            "over budget: mixed_order is 3, over the limit of 1",
            "*3x  test_it.py:12:9 in test_over  step()",
            "*3x  `-test_it.py:7:12 in step  C + F",
            "allocated is 38.4 kB (38,400 B), over the limit of 20.0 kB (20,000 B)",
            "E * its own",
        ]
    )
    assert "= opprof =" not in result.stdout.str()


BODIES = """
    pytestmark = mark.opprof_budget(ops=LIMIT)

    @pytest.fixture
    def made():
        yield C + 1
        C + 2

    @pytest.fixture(scope="module")
    def shared():
        return C + 3

    @functools.lru_cache(
        maxsize=None
    )
    def table():
        return np.arange(5) * 2

    @mark.parametrize("n", [1, 2])
    def test_fixtures(made, request, n):
        request.getfixturevalue("shared")
        np.testing.assert_allclose(made + n, 2 + n)

    @mark.parametrize("n", [1, 2])
    def test_one_off_work(n):
        import lazy
        lazy.promote(float)
        np.finfo(np.float16).tiny
        table() + 1

    @mark.asyncio
    async def test_async(made):
        await asyncio.sleep(0)
        await asyncio.to_thread(np.negative, made)

    class TestCase(unittest.TestCase):
        def setUp(self):
            self.a = C + 1
            self.addCleanup(np.negative, C)
        def tearDown(self):
            C + 1
        def test_method(self):
            -self.a

    class TestAsyncCase(unittest.IsolatedAsyncioTestCase):
        async def asyncSetUp(self):
            self.a = C + 1
        async def test_method(self):
            -self.a

    @mark.opprof_budget(ops=None)
    def test_lifted():
        C + C + C
    """


LAZY = """
    import numpy as np
    TABLE, known = np.ones(9) * 2, {}
    def promote(kind):
        if kind not in known:
            known[kind] = np.result_type(kind, TABLE)
    """


def write_bodies(suite, limit):
    library = suite.path / "site-packages"
    library.mkdir(exist_ok=True)
    (library / "lazy.py").write_text(textwrap.dedent(LAZY))
    suite.ini("pythonpath = site-packages")
    suite.write(BODIES.replace("LIMIT", str(limit)))


def test_a_budget_measures_exactly_the_body(suite):
    write_bodies(suite, 1)
    suite.run().assert_outcomes(passed=8)
    write_bodies(suite, 0)
    result = suite.run()
    result.assert_outcomes(passed=1, failed=7)
    assert result.stdout.lines.count("over budget: ops is 1, over the limit of 0") == 7


def test_counts_are_the_same_alone_in_order_and_under_xdist_with_coverage(suite):
    write_bodies(suite, 1)
    suite.run("--opprof-update-baseline").assert_outcomes(passed=8)
    in_order = suite.baseline.read_text()
    suite.run("--opprof-update-baseline", "-k", "2").assert_outcomes(passed=2)
    assert suite.baseline.read_text() == in_order
    suite.baseline.unlink()
    result = suite.run_apart(
        "--opprof-update-baseline", "-n2", "--cov=.", "--opprof-limit=0", "--opprof-save=run.ndprof"
    )
    result.assert_outcomes(passed=8)
    assert suite.baseline.read_text() == in_order
    result.stdout.fnmatch_lines(["*test_it.py::test_lifted"])
    profile = ndprof.load(suite.path / "run.ndprof")
    assert (profile.data.processes, profile.op_counts["negative"]) == (2, 4)


def test_a_crashed_worker_is_owned_up_to(suite):
    suite.write("def test_crash(): os._exit(1)\ndef test_next(): C + 1")
    result = suite.run_apart("-n1", "--opprof")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*1 crashed worker*"])


@posix_only
def test_tests_may_fork_and_profile_for_themselves(suite):
    suite.write(
        """
        @mark.opprof_budget(ops=2)
        @mark.filterwarnings("ignore::DeprecationWarning")
        def test_it():
            C + 1
            ndprof.OpProfiler.enable()
            C * 2
            if not (child := os.fork()):
                C - 1
                os._exit(0)
            os.waitpid(child, 0)
            ndprof.OpProfiler.disable()
            assert ndprof.OpProfiler.snapshot().total_ops == 1
            ndprof.OpProfiler.reset()
        """
    )
    result = suite.run("--opprof")
    result.assert_outcomes(passed=1)
    assert "Total ops: 2 " in result.stdout.str()


def test_the_fixture_measures_blocks(opprof):
    a = np.ones(4)
    with opprof:
        a + a
    assert dict(opprof.profile.op_counts) == {"add": 1}
    assert_no_copy(opprof)
    with opprof(time_every_op=True) as first:
        a * a
    with opprof() as second:
        a - a
    assert dict(first.profile.op_counts) == {"multiply": 1}
    assert opprof.profile is second.profile


@pytest.mark.parametrize("limit", ["MOST_DETAILED_ROWS", "MOST_ROWS"])
def test_a_large_suite_loses_detail_and_no_count(suite, monkeypatch, limit):
    monkeypatch.setattr(whole_run, limit, 10)
    monkeypatch.setattr(whole_run, "CHEAP_NS", 10**10)
    suite.write(
        """
        @mark.parametrize("n", range(2, 8))
        def test_it(n):
            np.percentile(np.arange(n), 50)
        @mark.opprof_budget(object_dtype=0, ops=2)
        def test_budget():
            np.median(np.array([1, 2, 3], object))
        """
    )
    suite.run("--opprof-save=cut.ndprof").assert_outcomes(passed=6, failed=1)
    suite.run("--opprof-save=full.ndprof", "--opprof-full-detail")
    cut, full = (ndprof.load(suite.path / name) for name in ("cut.ndprof", "full.ndprof"))
    assert (cut.op_counts, cut.class_counts) == (full.op_counts, full.class_counts)
    assert cut.allocated_bytes == full.allocated_bytes
    if limit == "MOST_ROWS":
        assert len(cut.data.stacks) < len(full.data.stacks)
    else:
        assert len(cut.data.rows) < len(full.data.rows) / 2
        assert {site.key: site.count for site in cut.by_site} == {
            site.key: site.count for site in full.by_site
        }
    assert (len(cut.data.notes), full.data.notes) == (1, ())


def test_later_tests_keep_their_own_counts_and_the_callers_of_large_calls(suite, monkeypatch):
    monkeypatch.setattr(whole_run, "MOST_DETAILED_ROWS", 0)
    suite.write(
        """
        def double(a):
            return np.apply_along_axis(lambda v: v * 2, 0, a)
        def test_first():
            np.zeros(1)
        @mark.parametrize("calls", [100, 300])
        def test_small(calls):
            for _ in range(calls):
                double(np.zeros(4))
        def test_overlap(opprof):
            with opprof:
                double(np.zeros(5))
            assert len(opprof.profile.data.stack(opprof.profile.data.rows[1].stack)) > 1
        def test_large():
            double(np.zeros(5000))
        """
    )
    result = suite.run("--opprof", "--opprof-show=tests", "--opprof-save=run.ndprof")
    result.assert_outcomes(passed=5)
    result.stdout.fnmatch_lines(["* 900 *test_small[[]300]"])
    result.stdout.fnmatch_lines(["* 300 *test_small[[]100]"])
    data = ndprof.load(suite.path / "run.ndprof").data
    callers = {
        call.arrays[0].shape: {frame.function for frame in data.stack(row.stack)}
        for row in data.rows
        if (call := data.calls[row.call]).op.name == "apply_along_axis"
    }
    assert callers[4,] == {"double"}
    assert callers[5000,] >= {"test_large", "double"}
