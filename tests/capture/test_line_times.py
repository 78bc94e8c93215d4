"""Every moment of a run has a place. The bounds are wide, because a loaded machine samples late."""

import asyncio
import mmap
import os
import sys
import threading
import time

import numpy as np
import psutil
import pytest
from running import posix_only

from ndprof import OpProfiler, section


def here(offset):
    return __file__, sys._getframe(1).f_lineno + offset


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end: pass  # fmt: skip  # noqa: E701


SPIN = __file__, spin.__code__.co_firstlineno + 2


def split_at(profile, place):
    lines = profile.account.lines
    return next(it.split for it in lines if (it.frame.filename, it.frame.lineno) == place)


def test_each_line_gets_its_time_by_what_it_does():
    a, out = np.ones((2, 500, 500))
    with OpProfiler() as run:
        time.sleep(0.2)
        spin(0.2)
        for _ in range(30):
            np.matmul(a, a, out)
    sleep, product = here(-4), here(-1)
    profile = run.profile
    assert profile.line_seconds[sleep] == pytest.approx(0.2, rel=0.5)
    assert profile.line_seconds[SPIN] == pytest.approx(0.2, rel=0.5)
    assert sum(profile.line_seconds.values()) == pytest.approx(profile.data.wall_ns / 1e9, rel=0.3)
    for place, part in {sleep: "waiting", SPIN: "interpreter", product: "ops"}.items():
        split = split_at(profile, place)
        assert getattr(split, part) > 0.7 * split.total
    assert split_at(profile, product).ops == pytest.approx(profile.op_ns, rel=0.05)


def test_an_operator_that_holds_the_gil_keeps_its_own_time():
    base = 7
    with OpProfiler() as run:
        power = base**700_000
        power.bit_length()
    assert next(iter(run.profile.line_seconds)) == here(-2)


def test_a_line_keeps_its_callers():
    with OpProfiler() as run:
        spin(0.05)
    data = run.profile.data
    stack = data.stack(max(data.lines, key=lambda line: line.total_ns).stack)
    assert [(frame.filename, frame.lineno) for frame in stack[-2:]] == [here(-3), SPIN]


def test_imports_are_in_no_line_and_no_share(box):
    box.write("slow.py", "import time\ntime.sleep(0.4)")
    profile = box.profile("import slow, time\ntime.sleep(0.2)")
    assert profile.import_seconds > 0.3
    assert all(name.endswith("main.py") for name, _ in profile.line_seconds)
    assert profile.run_ns / 1e9 == pytest.approx(sum(profile.line_seconds.values()), rel=0.3)


def test_a_module_can_profile_itself_as_it_is_imported(box):
    box.write(
        "job.py",
        """
        import time, ndprof
        with ndprof.OpProfiler() as run:
            time.sleep(0.1)
        print(run.profile.import_seconds, next(iter(run.profile.line_seconds))[1])
        """,
    )
    assert box.python("-c", "import job") == (0, "0.0 4\n", "")


def test_a_section_keeps_its_own_lines():
    with OpProfiler() as run:
        with section("asleep"):
            time.sleep(0.1)
        spin(0.1)
    assert next(iter(run.profile.only("asleep").line_seconds)) == here(-2)
    assert SPIN in run.profile.line_seconds.keys() - run.profile.only("asleep").line_seconds.keys()


def test_a_task_is_not_in_the_section_of_one_that_waits():
    async def waits():
        with section("waits"):
            await asyncio.sleep(0)

    async def works():
        spin(0.3)

    async def both():
        await asyncio.gather(waits(), works())

    with OpProfiler() as run:
        asyncio.run(both())
    assert run.profile.only("waits").line_seconds.get(SPIN, 0) < run.profile.line_seconds[SPIN] / 2


def test_threads_share_the_wall_time_and_waiting_for_them_gets_none():
    a = np.ones((400, 400))

    def work():
        for _ in range(10):
            a @ a

    threads = [threading.Thread(target=work) for _ in range(8)]
    with OpProfiler() as run:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    profile, wall_ns = run.profile, run.profile.data.wall_ns
    assert next(iter(profile.line_seconds)) == (__file__, work.__code__.co_firstlineno + 2)
    assert sum(profile.line_seconds.values()) < 1.3 * wall_ns / 1e9
    assert 0.4 * wall_ns < profile.account.clock.of_rows(profile.context.ops) < 1.3 * wall_ns


@posix_only
def test_idle_workers_are_in_no_share(box):
    profile = box.profile("""
        import multiprocessing, time, numpy
        def work(_):
            end = time.perf_counter() + 0.3
            while time.perf_counter() < end: numpy.ones(1000)
        with multiprocessing.get_context("fork").Pool(4) as pool:
            for number in range(3):
                pool.apply(work, (number,))
    """)
    assert profile.run_ns <= profile.data.wall_ns
    assert profile.line_seconds[str(box.folder / "main.py"), 5] > 0.6  # of three times 0.3 s
    assert profile.account.total.total == pytest.approx(profile.run_ns, rel=0.2)


@pytest.mark.skipif(
    getattr(psutil.Process().memory_info(), "num_page_faults", None) == 0,
    reason="needs a system that counts page faults, which Wine does not",
)
def test_page_faults_are_counted_by_line():
    pages = 20_000
    with mmap.mmap(-1, pages * mmap.PAGESIZE) as memory, OpProfiler() as run:
        for offset in range(0, len(memory), mmap.PAGESIZE): memory[offset] = 1  # fmt: skip  # noqa: E701
        time.sleep(0.05)
    line = max(run.profile.account.lines, key=lambda line: line.page_faults)
    assert (line.frame.filename, line.frame.lineno) == here(-3)
    assert run.profile.page_faults == pytest.approx(pages, rel=0.2)


@posix_only
def test_the_program_notices_nothing(run_program):
    printed = run_program(
        """
        import ctypes, os, signal, sys, time, ndprof; from threading import active_count
        ndprof.OpProfiler.enable()
        print(ctypes.CDLL(None).usleep(100_000))  # which any signal would cut short
        print(active_count(), len(sys._current_frames()), sys.gettrace(), sys.getprofile())
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.kill(os.getpid(), signal.SIGUSR1)
        print(signal.sigwait([signal.SIGUSR1]).name)
        for _ in range(20):
            if os.fork() == 0:
                os._exit(0)
            os.wait()
        time.sleep(0.2)
        print(ndprof.OpProfiler.snapshot().line_seconds[__file__, 13] > 0.1)
        """,
        "-Werror",
    )
    assert printed.splitlines() == ["0", "1 1 None None", "SIGUSR1", "True"]


def test_frames_code_and_threads_may_die_while_they_are_read(run_program):
    printed = run_program("""
        import threading, time, greenlet, ndprof
        def deep(n):
            return sum(deep(n - 1) for _ in "x") if n % 50 == 1 else n and deep(n - 1)
        def churn():
            for number in range(20):
                code = compile(f"(lambda: deep({number * 20}))()", f"made{number}.py", "exec")
                exec(code, {"deep": deep})
                greenlet.greenlet(deep).switch(30)
        with ndprof.OpProfiler() as run:
            end = time.perf_counter() + 1.5
            while time.perf_counter() < end:
                threads = [threading.Thread(target=churn) for _ in range(3)]
                for thread in threads: thread.start()
                churn()
                for thread in threads: thread.join()
        print(sum(run.profile.line_seconds.values()) * 1e9 / run.profile.data.wall_ns)
    """)
    assert float(printed) == pytest.approx(1, rel=0.3)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs Linux")  # noqa: PTH112
def test_the_sampler_leaves_when_nothing_records(run_program):
    run_program("""
        import os, time, ndprof
        threads = len(os.listdir("/proc/self/task"))  # an emulator has its own
        with ndprof.OpProfiler():
            time.sleep(0.01)
        while len(os.listdir("/proc/self/task")) > threads:
            time.sleep(0.05)
    """)
