"""What `ndprof run` reports and saves, however the program ends."""

import json
import signal

import pytest
from running import NDPROF, Sandbox, posix_only

WORK = "import os, sys, numpy as np\na = np.ones(4)\nfor _ in range(5): a * 2\n"


@pytest.fixture
def box(tmp_path):
    return Sandbox(tmp_path)


def test_the_report_goes_to_stderr_and_quotes_the_code(box):
    status, out, err = box.run("-o", "out.ndprof", "-c", WORK + "print('mine')")
    assert (status, out) == (0, "mine\n")
    assert "a * 2" in err
    assert err.endswith("Open it with: ndprof report out.ndprof\n")
    assert box.saved().op_counts["multiply"] == 5
    assert box.saved().data.findings is not None


def test_json_on_stdout_follows_the_programs_output(box):
    _, out, err = box.run("--json", "--report", "-", "-c", WORK + "print('mine')")
    first, _, rest = out.partition("\n")
    assert (first, err) == ("mine", "")
    assert json.loads(rest)["total_ops"] == 6


def test_recording_options(box):
    data = box.profile(WORK, "--events", "--no-sources", "--html", "page.html").data
    page = (box.folder / "page.html").read_text(encoding="utf-8")
    assert "multiply" in page
    assert "a * 2" not in page
    assert len(data.events) >= 6
    assert not data.sources


def test_guards(box):
    program = "import numpy as np\nnp.ones(2) * np.inf"
    status, _, err = box.run("-q", "--panic", "inf", "-c", "import numpy as np; np.ones(2) / 0")
    assert status == 1
    assert "no operand held Inf" in err
    assert "multiply took" in box.run("-q", "--long-op-ms", "1e-6", "-c", program)[2]
    assert box.run("-q", "--panic", "nan", "-c", program) == (0, "", "")


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("os._exit(3)", 3),
        ("os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')", 0),
        ("from ndprof import OpProfiler as P; P.enable(); P.disable(); P.reset()", 0),
        ("sys.setrecursionlimit(12)", 0),
        ("sys.path.clear(); os.environ.clear()", 0),
        (
            "import signal; signal.signal(15, print); signal.signal(15, signal.SIG_DFL)\n"
            "os.kill(os.getpid(), 15)",
            -15,
        ),
        ("os.execv('/bin/sh', ['sh', '-c', 'exit 4'])", 4),
    ],
    ids=["_exit", "lost folder", "own profiler", "recursion", "cleared", "re-raised", "exec"],
)
@posix_only
def test_the_profile_is_saved_however_the_program_ends(box, ending, status):
    assert box.profile(WORK + ending, status=status).op_counts["multiply"] == 5


def test_a_profile_is_saved_after_an_exception_and_holds_the_last_ops(box):
    program = WORK + "import atexit; atexit.register(lambda: a * 2); 1 / 0"
    status, _, err = box.run("-o", "out.ndprof", "-c", program)
    assert status == 1
    assert err.index("ZeroDivisionError") < err.index("Total ops")
    assert box.saved().op_counts["multiply"] == 6


@posix_only
def test_a_program_that_runs_itself_again_gets_one_report(box):
    again = "if not sys.argv[1:]: os.execve(sys.executable, [sys.executable, __file__, '2'], {})"
    assert box.profile(WORK + again).op_counts["multiply"] == 10


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_from_outside(box, number):
    program = WORK + "print(flush=True); import time\nwhile True: time.sleep(0.01)"
    process = box.start(*NDPROF, "run", "-o", "out.ndprof", "-c", program)
    process.stdout.readline()
    process.send_signal(number)
    status, _, err = box.finish(process)
    assert status == -number
    assert "Total ops: 6" in err
    assert box.saved().op_counts["multiply"] == 5


@posix_only
def test_the_report_gets_past_a_redirected_stderr(box):
    program = WORK + "sys.stderr.close(); os.dup2(os.open('log', os.O_CREAT | os.O_WRONLY), 2)"
    assert "Total ops: 6" in box.run("-c", program)[2]
    assert not (box.folder / "log").read_text()


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["-o", "nowhere/out.ndprof"], 1, "its folder does not exist"),
        (["--report", "."], 1, "it names a folder"),
        (["-o", "main.py"], 1, "it is also an input"),
        (["--html", "other.py"], 1, "it is a program"),
        (["-o", "same", "--report", "./same"], 2, "two outputs"),
        (["-o", "-"], 2, "needs a file"),
        (["--show", "nothing"], 2, "no part 'nothing'"),
        (["--replay-seconds", "nan"], 2, "needs a number"),
        (["-mmain"], 2, "needs a space"),
    ],
)
def test_bad_options_are_refused_before_the_run(box, options, status, message):
    box.write("main.py", "print('ran')")
    box.write("other.py", "")
    found, out, err = box.run(*options, "main.py")
    assert (found, out) == (status, "")
    assert message in err.splitlines()[-1]
    assert sorted(path.name for path in box.folder.iterdir()) == ["main.py", "other.py"]


def test_an_output_that_fails_late_fails_the_run_and_loses_nothing_else(box):
    (box.folder / "results").mkdir()
    program = (
        WORK + "import shutil; shutil.rmtree('results'); (log := open('log', 'w')).write('kept')"
    )
    status, _, err = box.run("-o", "results/out.ndprof", "-c", program)
    assert status == 120
    assert "Total ops: 6" in err
    assert err.splitlines()[-1].startswith("ndprof: error: cannot write")
    assert (box.folder / "log").read_text() == "kept"


def test_a_misspelt_section_does_not_cost_the_report(box):
    status, _, err = box.run("--section", "solvr", "-c", WORK)
    assert status == 120
    assert "Total ops: 6" in err
    assert "solvr" in err.splitlines()[-1]


def test_a_run_inside_a_run(box):
    inner = [*NDPROF, "run", "-q", "--no-children", "-o", "inner.ndprof", "-c", WORK]
    outer = box.profile(f"import subprocess; subprocess.run({inner!r}, check=True)")
    assert box.saved("inner.ndprof").total_ops == 6
    assert (outer.total_ops, outer.data.notes) == (0, ())


def test_pytest_has_nothing_to_warn_of(box):
    box.write("test_it.py", "def test_it(): assert True")
    status, out, _ = box.run("-q", "-m", "pytest", "-Werror::pytest.PytestAssertRewriteWarning")
    assert (status, "already imported" in out) == (0, False)
