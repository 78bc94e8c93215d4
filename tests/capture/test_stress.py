"""Hard use, each in a process of its own, where a crash fails one test."""

import os

import pytest

HEADER = """
        import os, signal, sys, threading, time
        import numpy as np
        from ndprof import OpProfiler, section
        from ndprof.model.validation import validate
        a = np.ones(1000)
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def test_toggling_and_snapshots_against_32_busy_threads(run_program):
    printed = run_program(f"""{HEADER}
        sys.setswitchinterval(1e-5)
        stop, wrong = False, []
        def work():
            while not stop:
                with section("work"):
                    total = np.apply_along_axis(lambda r: (r + np.ones(1000)).sum(), 0, a)
                wrong.extend([total] * int(total != 2000))
        threads = [threading.Thread(target=work) for _ in range(32)]
        for thread in threads: thread.start()
        deadline = time.monotonic() + 1.5
        while time.monotonic() < deadline:
            for step in "enable snapshot reset snapshot disable snapshot enable reset".split():
                result = getattr(OpProfiler, step)()
                if result: validate(result.data)
        stop = True
        for thread in threads: thread.join()
        print(wrong)
    """)
    assert printed == "[]\n"


@posix
def test_a_child_forked_during_an_op_starts_from_zero(run_program):
    printed = run_program(f"""{HEADER}
        OpProfiler.enable()
        a * a
        child = int(np.apply_along_axis(lambda row: os.fork(), 0, a))
        a + a
        if child: os.waitpid(child, 0)
        counts = OpProfiler.snapshot().op_counts
        print(counts["multiply"], counts["add"], flush=True)
    """)
    assert printed == "0 1\n1 1\n"


def test_deep_stacks(run_program):
    printed = run_program(f"""{HEADER}
        for level in range(1, 1051):
            exec(f"def dive{{level}}(): a + a; dive{{level - 1}}()")
        dive0 = lambda: a + a
        for dive in (dive900, dive1050):
            with OpProfiler() as run:
                dive()
            data = run.profile.data
            print(run.profile.total_ops, len(data.stack(data.rows[-1].stack)), len(data.notes))
            sys.setrecursionlimit(5000)
    """)
    assert printed == "901 902 0\n1051 1024 1\n"


def test_100_000_generated_code_objects(run_program):
    printed = run_program(f"""{HEADER}
        small = np.ones(2)
        with OpProfiler() as run:
            for number in range(100_000):
                eval(compile("small + small", f"<made {{number}}>", "eval"))
        print(run.profile.total_ops, len(run.profile.data.rows))
    """)
    assert printed == "100000 100000\n"


def test_past_the_row_cap_counts_stay_exact_and_the_report_says_so(run_program):
    printed = run_program(f"""{HEADER}
        from ndprof import PenaltyCause
        strided = np.ones(4)[::2]
        for level in range(1, 19):
            exec(f"def branch{{level}}(): branch{{level - 1}}(); branch{{level - 1}}()")
        branch0 = lambda: strided + strided
        with OpProfiler() as run:
            branch18()
        profile = run.profile
        print(profile.total_ops, profile.penalty_tree(PenaltyCause.STRIDED).events)
        print(len(profile.data.rows), "too many distinct calls" in profile.data.notes[0])
    """)
    assert printed == f"{2**18} {2**18}\n250001 True\n"


@posix
def test_signal_handlers_that_make_ops_and_raise(run_program):
    printed = run_program(f"""{HEADER}
        def handler(*_):
            np.cos(a)
            raise TimeoutError
        signal.signal(signal.SIGALRM, handler)
        OpProfiler.enable()
        for _ in range(200):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0005)
                while True: np.std(a); np.ones(3)
            except TimeoutError:
                pass
        print(OpProfiler.snapshot().op_counts["cos"])
    """)
    assert printed == "200\n"


@posix
def test_no_signal_is_lost_while_a_new_site_is_described(run_program):
    printed = run_program(f"""{HEADER}
        def handler(*_):
            raise TimeoutError
        signal.signal(signal.SIGALRM, handler)
        lost = []
        sys.unraisablehook = lost.append
        OpProfiler.enable()
        for number in range(300):
            code = compile("np.sort(a + a);" * 40, f"site {{number}}", "exec")
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.00005)
                exec(code)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except TimeoutError:
                pass
        print(len(lost))
    """)
    assert printed == "0\n"


def test_greenlets_that_leave_ops_out_of_order(run_program):
    pytest.importorskip("greenlet")
    printed = run_program(f"""{HEADER}
        from greenlet import greenlet, getcurrent
        main = getcurrent()
        def work():
            np.apply_along_axis(lambda row: main.switch() or 0, 0, a)
            a + a
        OpProfiler.enable()
        for _ in range(100):
            workers = [greenlet(work) for _ in range(3)]
            for worker in workers * 2:
                worker.switch()
                a * a
        counts = OpProfiler.snapshot().op_counts
        print(counts["apply_along_axis"], counts["add"], counts["multiply"])
    """)
    assert printed == "300 300 600\n"


def test_ops_in_finalisers_and_at_interpreter_exit(run_program):
    printed = run_program(f"""{HEADER}
        import gc
        class Cycle:
            def __init__(self): self.me = self
            def __del__(self, ones=np.ones): ones(2).sum()
        gc.set_threshold(1)
        OpProfiler.enable()
        for size in range(500):
            Cycle(); np.full(size, 1.0)
        gc.collect()
        print(OpProfiler.snapshot().op_counts["sum"])
        last = Cycle()
        def forever():
            while True: a + a
        threading.Thread(target=forever, daemon=True).start()
    """)
    assert printed == "500\n"


@posix
def test_memory_is_flat(run_program):
    printed = run_program(f"""{HEADER}
        import resource
        def peak_after(loops):
            for step in range(loops):
                np.zeros(step % 5000 + 1)[: step % 977].sum()
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        OpProfiler.enable()
        early, late = [peak_after(loops) for loops in (50_000, 200_000)]
        print(late / early < 1.02)
    """)
    assert printed == "True\n"


@posix
def test_a_million_live_arrays_cost_little_and_their_bytes_come_back(run_program):
    printed = run_program(f"""{HEADER}
        import resource
        def peak_megabytes():
            kept = [np.empty(3) for _ in range(1_000_000)]
            kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            return kilobytes / (1e6 if sys.platform == "darwin" else 1e3)
        alone = peak_megabytes()
        with OpProfiler() as run:
            added = peak_megabytes() - alone
            large = np.empty(2_000_000)
            large + large
        print(added < 50, run.profile.peak_bytes, "Too many arrays" in run.profile.data.notes[0])
    """)
    assert printed == "True 32000000 True\n"


@posix
def test_no_memory_is_read_that_the_op_does_not_read(run_program):
    printed = run_program(f"""{HEADER}
        import ctypes, mmap
        array = np.ones(1_000_000)
        guarded = ctypes.c_void_p((array.ctypes.data // mmap.PAGESIZE + 4) * mmap.PAGESIZE)
        assert not ctypes.CDLL(None).mprotect(guarded, 4 * 2**20, 0)
        with OpProfiler() as run:
            for _ in range(3):
                np.size(array), np.zeros_like(array), array.T, array[:300].sum()
                array[np.arange(300)], np.take(array, np.arange(300))
        print(run.profile.op_counts["size"], flush=True)
        os._exit(0)
    """)
    assert printed == "3\n"
