import asyncio
import inspect
import threading
import time

import numpy as np
import pytest

from ndprof import OpProfiler, section

A = np.ones(100)
NAP = 0.01


def test_loops_and_repeated_names_add_up():
    with OpProfiler() as run:
        for _ in range(3):
            with section("step"):
                A + A
        with section("step"):
            A * A
        A - A
    step = run.profile.sections["step"]
    assert (step.calls, step.ops, step.allocated_bytes) == (4, 4, 4 * A.nbytes)
    assert dict(run.profile.only("step").op_counts) == {"add": 3, "multiply": 1}
    assert run.profile.only("step", skip_warmup=True).total_ops == 3


def test_nesting_splits_total_and_self_time():
    with OpProfiler() as run, section("outer"):
        time.sleep(NAP)
        with section("inner"):
            time.sleep(NAP)
            A + A
    outer, inner = run.profile.sections["outer"], run.profile.sections["inner"]
    assert outer.self_seconds + inner.total_seconds == pytest.approx(outer.total_seconds)
    assert min(outer.self_seconds, inner.self_seconds) >= NAP
    assert (outer.ops, outer.first_seconds) == (1, outer.total_seconds)


def test_recursion_counts_time_and_ops_once():
    @section("dive")
    def dive(depth):
        time.sleep(NAP / 5)
        return (A + A).size and depth and dive(depth - 1)

    with OpProfiler() as run:
        dive(4)
    found = run.profile.sections["dive"]
    assert (found.calls, found.ops) == (5, 5)
    assert NAP <= found.self_seconds == found.total_seconds <= run.profile.data.wall_ns / 1e9
    frames = {frame.function for frame in run.profile.data.frames}
    assert "timed" not in frames


def test_threads_keep_their_own_sections():
    barrier = threading.Barrier(2)

    def work(name, ops):
        with section(name):
            barrier.wait()
            for _ in range(ops):
                A + A
            barrier.wait()

    with OpProfiler() as run:
        other = threading.Thread(target=work, args=("other", 3))
        other.start()
        work("main", 5)
        other.join()
    assert {name: s.ops for name, s in run.profile.sections.items()} == {"other": 3, "main": 5}


def test_async_tasks_keep_their_own_sections_and_overlap_counts_once():
    @section("task")
    async def task(name, ops):
        with section(name):
            for _ in range(ops):
                A + A
                await asyncio.sleep(NAP)

    async def main():
        with section("all"):
            await asyncio.gather(task("a", 2), task("b", 3))

    assert inspect.iscoroutinefunction(task)
    with OpProfiler() as run:
        asyncio.run(main())
    found = run.profile.sections
    assert {name: s.ops for name, s in found.items()} == {"all": 5, "task": 5, "a": 2, "b": 3}
    assert found["task"].total_seconds + found["all"].self_seconds == pytest.approx(
        found["all"].total_seconds
    )


def test_an_exception_closes_the_section():
    with OpProfiler() as run:
        with pytest.raises(KeyError), section("fails"):
            raise KeyError
        A + A
    assert (run.profile.sections["fails"].calls, run.profile.sections["fails"].ops) == (1, 0)


def test_a_decorated_generator_leaves_its_consumer_outside():
    @section("produce")
    def produce():
        try:
            sent = yield A + A
            yield sent
        except KeyError:
            return "caught"

    with OpProfiler() as run:
        generator = produce()
        next(generator) * 2
        assert generator.send(7) == 7
        with pytest.raises(StopIteration, match="caught"):
            generator.throw(KeyError)
    assert dict(run.profile.only("produce").op_counts) == {"add": 1}


def test_sections_left_out_of_order():
    first, second = section("first"), section("second")
    with OpProfiler() as run:
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        A + A
        second.__exit__(None, None, None)
        A + A
    assert {name: s.ops for name, s in run.profile.sections.items()} == {"first": 0, "second": 1}


def test_nothing_is_kept_while_off_and_a_pause_is_not_timed():
    with section("off"):
        OpProfiler.enable()
    with section("paused"):
        OpProfiler.disable()
        time.sleep(NAP)
    profile = OpProfiler.snapshot()
    assert list(profile.sections) == ["paused"]
    assert profile.sections["paused"].total_seconds <= profile.data.wall_ns / 1e9


@pytest.mark.parametrize(("warmup", "kept"), [(0, 10), (1, 9), (3, 7), (10, 10)])
def test_skipping_warm_up_leaves_out_its_calls_with_their_ops(warmup, kept):
    with OpProfiler() as run:
        for _ in range(10):
            with section("step", warmup=warmup):
                A + A
    step = run.profile.only(skip_warmup=True).sections["step"]
    assert (step.calls, step.ops) == (kept, kept)


def test_skipping_warm_up_leaves_out_the_time_of_all_its_calls():
    with OpProfiler() as run:
        for nap in (0, NAP, 0):
            with section("step", warmup=2):
                time.sleep(nap)
    whole, warm = (p.sections["step"] for p in (run.profile, run.profile.only(skip_warmup=True)))
    assert whole.total_seconds - warm.total_seconds >= NAP


def test_blocks_inside_a_recording_keep_calls_and_ops_in_step():
    with OpProfiler() as run:
        for _ in range(2):
            with OpProfiler():
                for _ in range(3):
                    with section("step"):
                        A + A
    step = run.profile.only(skip_warmup=True).sections["step"]
    assert step.calls == step.ops < 6


def test_endless_names_are_capped():
    with OpProfiler() as run:
        for number in range(10_050):
            with section(str(number)):
                pass
    assert run.profile.sections["(other sections)"].calls == 50
    assert "section names" in run.profile.data.notes[0]


def test_a_missing_name_is_explained():
    with pytest.raises(TypeError, match="needs a name"):
        section(test_a_missing_name_is_explained)


def test_overlapping_calls_each_last_their_own_time():
    together = threading.Barrier(4)

    @section("job")
    def job():
        together.wait()
        time.sleep(0.02)

    with OpProfiler() as run:
        threads = [threading.Thread(target=job) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    for profile in (run.profile, run.profile.only(skip_warmup=True)):
        figures = profile.sections["job"]
        assert 0.02 <= figures.steady_seconds <= figures.total_seconds + 1e-9


def test_a_recursive_call_is_no_later_call():
    @section("descend")
    def descend(depth):
        np.ones(1)
        return depth and descend(depth - 1)

    with OpProfiler() as run:
        descend(4)
    figures = run.profile.only(skip_warmup=True).sections["descend"]
    assert (figures.calls, figures.ops, figures.steady_seconds) == (5, 5, None)


@pytest.mark.parametrize("decorator", [staticmethod, classmethod, property])
def test_a_descriptor_is_refused(decorator):
    with pytest.raises(TypeError, match=f"put it below @{decorator.__name__}"):
        section("step")(decorator(len))
