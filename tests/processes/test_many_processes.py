"""`ndprof run` counts the ops of every process of a job exactly once, or says that it could not."""

import errno
import os
import shutil
import signal
import textwrap
import venv

import pytest
from running import NDPROF, Sandbox, posix_only

pytestmark = posix_only

PRELUDE = """
import multiprocessing as mp, os, subprocess, sys, time
import numpy as np

def work(count):
    a = np.ones(4)
    for _ in range(count):
        a * 2
    return count

CHILD = [sys.executable, "-c", "import main; main.work(10)"]

if __name__ == "__main__":
    work(1)
"""


@pytest.fixture
def box(tmp_path):
    return Sandbox(tmp_path)


def job(body):
    return PRELUDE + textwrap.indent(textwrap.dedent(body), "    ")


JOBS = {
    **{
        f"{method} pool": f"""
            with mp.get_context("{method}").Pool(2) as pool:
                pool.map(work, [10] * 3)
        """
        for method in ("fork", "spawn", "forkserver")
    },
    "fork server with NumPy loaded": """
        context = mp.get_context("forkserver")
        context.set_forkserver_preload(["numpy"])
        with context.Pool(1, maxtasksperchild=1) as pool:
            pool.map(work, [15] * 2)
    """,
    "pool left open": "pool = mp.get_context('fork').Pool(2); pool.map(work, [10] * 3)",
    "pools ended at once": """
        for _ in range(10):
            with mp.get_context("fork").Pool(3) as pool:
                pool.apply(work, [3])
    """,
    "futures": """
        from concurrent.futures import ProcessPoolExecutor
        with ProcessPoolExecutor(2) as pool:
            list(pool.map(work, [10] * 3))
    """,
    "loky": """
        import joblib
        joblib.Parallel(2)(joblib.delayed(work)(10) for _ in range(3))
    """,
    "subprocess": """
        subprocess.run(CHILD, preexec_fn=os.getpid)
        subprocess.run(["sh", "-c", '"$@"', "sh", *CHILD])
        subprocess.run([sys.executable, "-c", "pass"])
        os.spawnv(os.P_WAIT, sys.executable, CHILD)
    """,
    "subprocess with its own environment": """
        subprocess.run(CHILD, env={})
        subprocess.run(CHILD, env={**os.environ, "PYTHONPATH": "."}, close_fds=False)
        os.environ.clear()
        subprocess.run(CHILD)
    """,
    "children that the program does not wait for": """
        for _ in range(3):
            if not os.fork():
                work(10)
                break
    """,
    "grandchildren": """
        if not os.fork():
            work(10)
            if not os.fork():
                work(20)
                sys.exit()
            os.wait()
            os._exit(0)
        os.wait()
    """,
}


@pytest.mark.parametrize("name", JOBS)
def test_counts_are_exact(box, name):
    profile = box.profile(job(JOBS[name]))
    assert (profile.op_counts["multiply"], profile.data.notes) == (31, ())
    assert profile.data.processes > 1
    if "pool" in name:
        own = {frame.filename for frame in profile.data.frames if not frame.library}
        assert own == {str(box.folder / "main.py")}
    assert any("a * 2" in text for source in profile.data.sources for _, text in source.lines)


def test_children_can_be_left_alone(box):
    program = job(JOBS["fork pool"]) + "\n    subprocess.run(CHILD)"
    profile = box.profile(program, "--no-children")
    assert (profile.op_counts["multiply"], profile.data.processes) == (1, 1)


def test_each_kind_of_loss_is_reported(box, tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    box.write("elsewhere/numpy.py", "")
    program = f"""
        other = {str(tmp_path / "other/bin/python")!r}
        subprocess.run([other, "-c", "import numpy"], cwd="elsewhere")
        subprocess.run([sys.executable, "-W", "ignore", "-uI", "-c", "pass"])
        if not os.fork():
            os.kill(os.getpid(), 9)
        os.wait()
        read, write = os.pipe()
        if not os.fork():
            os.close(write)
            os.read(read, 1)  # until the parent has gone
            os._exit(0)
    """
    profile = box.profile(job(program))
    assert profile.op_counts["multiply"] == 1
    for cause in ("not installed", "-I", "SIGKILL", "had not ended"):
        (note,) = (note for note in profile.data.notes if cause in note)
        assert note.startswith("1 child process ")


def test_a_function_sent_to_a_worker_keeps_its_file_and_source(box):
    program = """
        import joblib
        joblib.Parallel(2)([joblib.delayed(lambda: np.hypot(3, [4]))()])
    """
    profile = box.profile(job(program))
    (site,) = (site.key[0] for site in profile.by_op_site if site.key[1] == "hypot")
    assert site.filename.endswith("main.py")
    assert profile.sources.expression(site) == "np.hypot(3, [4])"


def test_sigterm_ends_a_child_that_is_stuck_in_compiled_code(box):
    program = """
        stuck = "import itertools, numpy; print(); sum(itertools.repeat(0))"
        child = subprocess.Popen([sys.executable, "-uc", stuck], stdout=subprocess.PIPE)
        child.stdout.readline()
        time.sleep(0.2)
        child.terminate()
        assert child.wait() == -15
    """
    (note,) = box.profile(job(program)).data.notes
    assert "without handing over" in note


def test_ctrl_c_while_the_parts_are_gathered_loses_nothing(box):
    program = """
        import atexit
        read, write = os.pipe()
        atexit.register(os.write, write, b".")
        if not os.fork():
            work(10)
            os.read(read, 1)
            time.sleep(0.3)  # by now the parent is waiting for this child
            os.kill(os.getppid(), 2)
            os._exit(0)
    """
    assert box.profile(job(program)).op_counts["multiply"] == 11


def test_sigterm_to_the_whole_job(box):
    program = """
        read, write = os.pipe()
        if os.fork():
            os.read(read, 1)
            os.killpg(0, 15)
        else:
            work(10)
            os.write(write, b".")
        time.sleep(60)
    """
    box.write("main.py", job(program))
    process = box.start(*NDPROF, "run", "-qo", "out.ndprof", "main.py", start_new_session=True)
    assert box.finish(process) == (-signal.SIGTERM, "", "")
    assert box.saved().op_counts["multiply"] == 11


@pytest.mark.skipif(not shutil.which("ompi_info"), reason="needs Open MPI")
def test_each_mpi_rank_writes_its_own_file(box):
    box.write("main.py", job("work(10 * int(os.environ['OMPI_COMM_WORLD_RANK']))"))
    mpirun = [
        "mpirun",
        "--allow-run-as-root",
        "--oversubscribe",
        "--host",
        "localhost:3",
        "-n",
        "3",
    ]
    mpirun += ["--mca", "plm", "isolated", "--mca", "oob_tcp_if_include", "lo"]
    status, _, err = box.finish(box.start(*mpirun, *NDPROF, "run", "-o", "job.ndprof", "main.py"))
    assert status == 0, err
    assert err.count("Total ops") == 1
    assert "job.rank*.ndprof" in err
    files = [f"job.rank{rank}.ndprof" for rank in range(3)]
    assert [box.saved(file).op_counts["multiply"] for file in files] == [1, 11, 21]
    assert box.python("-m", "ndprof", "merge", *files, "-o", "out.ndprof")[0] == 0
    assert box.saved().op_counts["multiply"] == 33


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pools_finished_tasks_need_no_signal_handler(box, method):
    program = f"""
        import multiprocessing.popen_fork as processes
        processes.Popen.terminate = processes.Popen.kill  # as on Windows
        with mp.get_context("{method}").Pool(1) as pool:
            pool.map(work, [3] * 10, chunksize=1)
    """
    profile = box.profile(job(program))
    assert (profile.op_counts["multiply"], profile.data.notes) == (31, ())


def test_a_worker_that_is_killed_before_its_first_task_is_no_loss(box):
    profile = box.profile("""
        import multiprocessing as mp, os, pathlib, time
        import numpy

        if __name__ == "__main__":
            with mp.get_context("spawn").Pool(1) as pool:
                while not os.path.exists("imported"):
                    time.sleep(0.01)
                for worker in mp.active_children():
                    worker.terminate = worker.kill  # as on Windows
        else:
            pathlib.Path("imported").touch()
            time.sleep(100)
    """)
    assert profile.data.notes == ()


@posix_only
def test_a_python_behind_another_program_is_profiled_or_has_a_note(box):
    profile = box.profile("""
        import os, subprocess, sys
        code = "import numpy; numpy.ones(2)"
        subprocess.run(f"{sys.executable} -c '{code}'", shell=True, env={})
        subprocess.run(["env", "-i", sys.executable, "-c", code])
        os.system(f"PYTHONPATH=. {sys.executable} -c '{code}'")
    """)
    (note,) = profile.data.notes
    assert (profile.total_ops, note[:17]) == (1, "2 child processes")


def test_a_killed_child_counts_to_its_last_checkpoint(box):
    program = """
        if not os.fork():
            work(10)
            folder = pathlib.Path(os.environ["NDPROF_RUN_FOLDER"])
            (part,) = folder.glob(f"{os.getpid()}-*.open")
            while b"multiply" not in part.read_bytes():
                time.sleep(0.05)
            os.kill(os.getpid(), 9)
        os.wait()
    """
    profile = box.profile("import pathlib" + job(program))
    assert profile.op_counts["multiply"] == 11
    assert "last checkpoint" in profile.data.notes[0]


def test_terminate_does_not_wait_for_a_long_op(box):
    program = """
        read, write = os.pipe()
        def stuck():
            work(10)
            a = np.broadcast_to(1, (10**7, 10**7))
            os.write(write, b".")
            a.sum()
        child = mp.get_context("fork").Process(target=stuck)
        child.start()
        os.read(read, 1)
        time.sleep(0.05)
        child.terminate()
        child.join()
        assert child.exitcode == -15
    """
    profile = box.profile(job(program))
    assert (profile.op_counts["multiply"], profile.data.notes) == (11, ())


def test_gevent_with_fork(box):
    program = """
        gevent.sleep(0)
        child = mp.get_context("fork").Process(target=work, args=[10])
        child.start()
        child.join()
    """
    profile = box.profile("import gevent.monkey; gevent.monkey.patch_all()" + job(program))
    assert (profile.op_counts["multiply"], profile.data.notes) == (11, ())


def test_a_part_that_cannot_be_written_gets_a_note_with_the_cause(box):
    program = """
        import resource
        if not os.fork():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
            work(10)
            os._exit(0)
        os.wait()
    """
    (note,) = box.profile(job(program)).data.notes
    assert os.strerror(errno.EFBIG) in note


def test_a_childs_command_is_kept_out_and_the_programs_is_kept_whole(box):
    box.env["TOKEN"] = "marked-4711"
    child = "f'import numpy; token = {os.environ[\"TOKEN\"]!r}; numpy.ones(3)'"
    code = f"import os, subprocess, sys, numpy\n\n\n\nnumpy.ones(2)\nc = {child}\n"
    code += "subprocess.run([sys.executable, '-c', c])"
    assert box.run("-qo", "out.ndprof", "--no-replay", "-c", code) == (0, "", "")
    data = box.saved().data
    assert box.saved().op_counts["ones"] == 2
    assert "marked-4711" not in repr(data)
    (source,) = (source for source in data.sources if source.filename == "<string>")
    assert [text for _, text in source.lines] == code.split("\n")
