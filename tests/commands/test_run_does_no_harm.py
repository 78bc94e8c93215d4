"""Under `ndprof run` a program ends as it does alone, and no way of ending loses its profile."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from running import NDPROF, posix_only

import ndprof
from ndprof.model.ending import EndedBy, Ending
from ndprof.processes.gathering import is_running

pytestmark = posix_only

WORK = "import os, sys, time, numpy as np\na = np.ones(4)\nfor _ in range(5): a * 2\n"
#: It has a finding, so replay takes a while.
SLOW = WORK + "b = np.ones((1000, 1000))\nfor _ in range(5): b + b.T\n"
WAIT = "print(flush=True); time.sleep(100)"


def eventually(look):
    deadline = time.monotonic() + 60
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def reporter_in(folder, program):
    """Return the one process besides the program that works in its folder."""
    (found,) = (
        process
        for process in psutil.process_iter(["cwd"])
        if process.info["cwd"] == str(folder) and process.pid != program.pid
    )
    return found


@pytest.mark.parametrize(
    ("code", "status", "ending"),
    [
        ("try: sys.exit(3)\nexcept SystemExit as error: error.code", 0, Ending(EndedBy.EXIT)),
        ("sys.exit(3)", 3, Ending(EndedBy.EXIT, 3)),
        ("class Stop(SystemExit): pass\nraise Stop('secret')", 1, Ending(EndedBy.EXIT, 1)),
        ("os._exit(260)", 4, Ending(EndedBy.EXIT, 4)),
        ("raise KeyError('secret')", 1, Ending(EndedBy.EXCEPTION, name="KeyError")),
        ("os.kill(os.getpid(), 1)", -1, Ending(EndedBy.SIGNAL, name="SIGHUP")),
        ("os.execv('/bin/sh', ['sh', '-c', ''])", 0, Ending(EndedBy.EXEC)),
        ("os.kill(os.getpid(), 9)", -9, Ending(EndedBy.PARTIAL)),
    ],
)
def test_the_profile_says_how_the_program_ended(box, code, status, ending):
    assert box.run("-qo", "out.ndprof", "--no-replay", "-c", WORK + code)[0] == status
    assert box.saved().data.endings == (ending,)


def test_endings_add_up_over_processes_and_runs(box):
    forks = "for _ in range(2): os.wait() if os.fork() else (a * 2, os._exit(7))"
    first = box.profile(WORK + forks).data
    assert first.endings == (Ending(EndedBy.EXIT), Ending(EndedBy.EXIT, 7, "", True, 2))
    assert not first.ending.failed
    box.run("-qo", "failed.ndprof", "-c", "1 / 0")
    box.python("-m", "ndprof", "merge", "out.ndprof", "failed.ndprof", "-o", "both.ndprof")
    assert box.saved("both.ndprof").data.ending.name == "ZeroDivisionError"


def test_a_job_that_is_killed_whole_leaves_the_ops_of_all_its_processes(box):
    box.write("main.py", WORK + "if not os.fork(): a * 2; time.sleep(100)\n" + WAIT)
    job = box.start(*NDPROF, "run", "-o", "out.ndprof", "main.py", start_new_session=True)
    path = box.folder / "out.ndprof"
    try:
        eventually(lambda: path.exists() and ndprof.load(path).op_counts.get("multiply") == 6)
        on_disk = box.saved()
    finally:
        os.killpg(job.pid, signal.SIGKILL)
    status, _, err = box.finish(job)
    assert status == -signal.SIGKILL
    assert "partial profile" in err
    for profile in (on_disk, box.saved()):
        assert profile.data.ending.by is EndedBy.PARTIAL
        assert profile.op_counts["multiply"] == 6
        (script,) = (each for each in profile.data.sources if each.filename.endswith("main.py"))
        assert "a * 2" in dict(script.lines)[3]


@pytest.mark.parametrize("while_reporting", [False, True])
def test_the_reporters_death_costs_neither_the_profile_nor_the_status(box, while_reporting):
    code = SLOW + "print(flush=True); input(); sys.exit(3)"
    program = box.start(*NDPROF, "run", "-qo", "out.ndprof", "-c", code)
    program.stdout.readline()
    reporter = reporter_in(box.folder, program)
    if while_reporting:
        print(file=program.stdin, flush=True)
        eventually((box.folder / "out.ndprof").exists)
        eventually(lambda: not any(box.temporary.iterdir()))
    with contextlib.suppress(psutil.NoSuchProcess):
        reporter.kill()
    eventually(lambda: not is_running(reporter.pid))
    assert box.finish(program, "" if while_reporting else "\n")[0] == 3
    assert box.saved().op_counts["multiply"] == 5


@pytest.mark.parametrize("end", ["os._exit(3)", "os.kill(os.getpid(), 15); time.sleep(9)", "pass"])
def test_no_thread_works_on_during_the_report(box, end):
    program = f"""{SLOW}
import threading
def late():
    while not os.path.exists("out.ndprof") or not ended: time.sleep(0.001)
    os.write(1, b"late")
ended = False
threading.Thread(target=late, daemon=True).start()
ended = True; {end}
"""
    assert box.run("-qo", "out.ndprof", "--replay-seconds", "0.1", "-c", program)[1:] == ("", "")
    assert box.saved().op_counts["multiply"] == 5


@pytest.mark.parametrize(
    "hazard",
    [
        "mock.patch('builtins.open', mock.mock_open()).start(); mock.patch('os.stat').start()",
        "mock.patch('time.perf_counter_ns', return_value=0).start(); sys.modules.clear()",
        "import freezegun; freezegun.freeze_time('2001-01-01').start()",
        "import pyfakefs.fake_filesystem_unittest as fake; fake.Patcher().setUp()",
        "os.closerange(3, 1000)",
        "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))",
    ],
    ids=["files", "clock and modules", "freezegun", "pyfakefs", "closed files", "no more files"],
)
def test_what_the_program_leaves_behind_changes_no_figure(box, hazard):
    profile = box.profile(f"{WORK}from unittest import mock\n{hazard}\n")
    assert (profile.op_counts["multiply"], profile.data.notes) == (5, ())
    assert 0 < profile.data.wall_ns < 120e9
    [source] = (each for each in profile.data.sources if Path(each.filename).name == "main.py")
    assert "a * 2" in dict(source.lines)[3]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_a_program_that_runs_out_of_memory_has_its_profile(box):
    program = """
import psutil, resource
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 30_000_000,) * 2)
kept = []
while True: kept.append(np.ones(1000))
"""
    assert box.run("-qo", "out.ndprof", "--no-replay", "-c", WORK + program)[0] == 1
    assert box.saved().op_counts["multiply"] == 5


def test_checkpoints_show_no_thread_child_or_interruption(box):
    program = """
import ctypes, psutil, threading, warnings
warnings.simplefilter("always")
print(ctypes.CDLL(None).usleep(600_000), threading.active_count(), psutil.Process().children())
for _ in range(20): os.wait() if os.fork() else os._exit(0)
"""
    assert box.run("-qo", "out.ndprof", "--no-replay", "-c", WORK + program) == (0, "0 1 []\n", "")


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/7", "job.log"])
def test_an_open_stream_is_written_to_in_place(box, name):
    log = box.write("job.log", "earlier\n")
    command = [*NDPROF, "run", "--report", name, "-c", WORK + "print('mine')"]
    assert box.finish(box.start("sh", "-c", '"$@" >> job.log 7>&1', "sh", *command))[0] == 0
    assert log.read_text().startswith("earlier\nmine\nndprof")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(
    ("words", "redirection", "status"),
    [
        (["run", "--report", "-", "-c", "pass"], "> /dev/full", 120),
        (["run", "--report", "-", "-c", "import os; os._exit(0)"], "> /dev/full", 120),
        (["report", "out.ndprof"], ">&-", 1),
    ],
)
def test_a_failed_output_gives_one_line(box, words, redirection, status):
    ndprof.OpProfiler.snapshot().save(box.folder / "out.ndprof")
    shell = box.start("sh", "-c", f'"$@" {redirection}', "sh", *NDPROF, *words)
    found, _, err = box.finish(shell)
    (line,) = err.splitlines()
    assert found == status
    assert line.startswith("ndprof: error: cannot write standard output: ")


def test_a_script_from_a_named_pipe_is_read_once(box):
    os.mkfifo(box.folder / "pipe.py")
    program = box.start(*NDPROF, "run", "pipe.py")
    (box.folder / "pipe.py").write_text(WORK)
    assert "Total ops: 6" in box.finish(program)[2]


def test_a_command_on_the_path_is_run(box):
    tool = box.write("bin/tool", f"#!{sys.executable}\n{WORK}print(sys.argv)")
    other = box.write("bin/other", "#!/bin/sh\n")
    for path in (tool, other):
        path.chmod(0o755)
    box.env["PATH"] = f"{tool.parent}{os.pathsep}{box.env['PATH']}"
    alone = subprocess.check_output(["tool", "-x"], env=box.env, text=True)
    assert box.run("-qo", "out.ndprof", "tool", "-x") == (0, alone, "")
    assert box.saved().total_ops == 6
    status, _, err = box.run("other")
    assert status == 2
    assert "is not a Python script" in err
    box.write("tool", "print('the file')")
    assert box.run("-q", "tool")[1] == "the file\n"
