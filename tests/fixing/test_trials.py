"""What trials show about right and wrong rewrites, in one run of one program."""

import contextlib
import textwrap

import numpy as np
import pytest
from made_rule import made_rule
from running import posix_only

from ndprof.fixing.proposals import Proposal
from ndprof.fixing.runs import Program
from ndprof.fixing.trials.evidence import run_trials
from ndprof.graph.context import Context
from ndprof.model.fixes import Outcome
from ndprof.rules.search import candidates
from ndprof.source.module import Project

pytestmark = posix_only

PROGRAM = """
    import multiprocessing, threading
    import numpy as np

    BALLAST = np.arange(200_000.0)
    tally = np.zeros(1)

    def slow(value):
        np.sqrt(BALLAST)
        return value

    def counted(x):
        tally[0] += 1
        return x

    def logged(x):
        with open("log.txt", "a") as file:
            file.write("once")
        return x

    class Body:
        def __init__(self):
            self.__speed = np.ones(3)

        def push(self, x):
            self.__speed = slow(self.__speed) + x[:3]

    def in_method(x): Body().push(x)
    def in_test(x):
        if slow(x).sum() > 0:
            return x
    def in_comprehension(x): return [slow(each) + 1 for each in x.reshape(2, -1)]
    def in_lambda(x): return (lambda y: slow(y) + 2)(x)
    def in_generator(x):
        def items():
            yield slow(x) + 3
        return list(items())
    def in_closure(x):
        def inner():
            nonlocal x
            x = slow(x) + 4
        inner()
        return x
    def with_jumps(x):
        for step in range(4):
            if slow(x)[step] > 2.5:
                break
            elif step:
                continue
        return step
    def wrong_jump(x):
        for step in range(4):
            if slow(x)[0] < 9:
                break
        return step
    def rounding(x): return slow(x) / 3 / 7
    def wrong_value(x): return slow(x) * 5
    def wrong_dtype(x): return slow(x) * 6
    def fixed_point(x): return np.abs(slow(x - 1))
    def drops_nan(x): return np.maximum(slow(x), 7)
    def raises(x): return slow(x) * 8
    def warns(x): return slow(x) * 9
    def never_ends(x): return slow(x) * 10
    def slower(x): return x * 11
    def writes_argument(x):
        x = slow(x) * 12
        return x.sum()
    def through_view(x):
        tail = x[1:]
        tail[:] = slow(x)[:-1].copy()
    def skips_draw(x):
        rng = np.random.default_rng(0)
        return slow(x) + 0 * rng.random()
    def skips_global(x): return counted(slow(x))
    def loses_name(x):
        for item in x:
            slow(item)
        return item
    def dead_name(x):
        for unused in x:
            slow(unused + 1)
        return x
    def second_kind(x): return slow(x) * 0.5 * 2
    def apart(x, y): x[:] = slow(y) + 13
    def overlapping(x, y): x[:] = slow(y) + 14
    def prints(x): return print("printed") or slow(x) + 15
    def writes_file(x): return logged(slow(x))
    def chaotic(x):
        x = x / 7
        for _ in range(80):
            x = 3.9 * x * (1 - x)
        return x
    def rare_branch(x, every=100):
        for step in range(3, 9):
            x = slow(x) * (2 if step % every == 0 else 1)
        return x
    def list_for_numpy(x):
        squares = [slow(each) ** 2 for each in x]
        return np.max(squares)
    def mapped(x): x[:] = slow(x) + 19
    def in_thread(x): return slow(x) + 16
    def in_child(x): return slow(x) + 17

    if __name__ == "__main__":
        def fresh(): return np.arange(1.0, 7.0)
        for function in (
            in_method, in_test, in_comprehension, in_lambda, in_generator, in_closure, with_jumps,
            wrong_jump, rounding, wrong_value, wrong_dtype, fixed_point, drops_nan, raises, warns,
            never_ends, slower, writes_argument, through_view, skips_draw, skips_global, loses_name,
            dead_name, prints, writes_file, chaotic, rare_branch, list_for_numpy,
        ):
            function(fresh())
        for entry in range(12):
            second_kind(fresh().astype(int) if entry == 10 else fresh())
            apart(fresh(), fresh())
            overlapping(same := fresh(), same[::-1] if entry == 10 else fresh())
        mapped(np.asarray(np.memmap("mapped", float, "w+", shape=2)))
        total = fresh()
        total = slow(total) + 18
        thread = threading.Thread(target=in_thread, args=(fresh(),))
        thread.start(), thread.join()
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.map(in_child, [fresh()] * 3)
        print(tally, total)
"""
JUMPS = "if {}[step] > 2.5:\n    break\nelif step:\n    continue"
PAIR = {"disjoint": frozenset({("x", "y")})}
REWRITES = {
    "slow(self.__speed) + x[:3]": "self.__speed + x[:3]",
    "slow(x).sum()": "x.sum()",
    "slow(each) + 1": "each + 1",
    "slow(y) + 2": "y + 2",
    "slow(x) + 3": "x + 3",
    "slow(x) + 4": "x + 4",
    JUMPS.format("slow(x)"): JUMPS.format("x"),
    "if slow(x)[0] < 9:\n    break": "if x[0] < 9:\n    continue",
    "slow(x) / 3 / 7": "x * (1 / 3) * (1 / 7)",
    "slow(x) * 5": "x * 5.001",
    "slow(x) * 6": "(x * 6).astype('f4')",
    "np.abs(slow(x - 1))": "x - 1 + 0 * (x[0] == 1 or np.inf)",
    "np.maximum(slow(x), 7)": "np.where(x > 7, x, 7)",
    "slow(x) * 8": "x.missing",
    "slow(x) * 9": "np.where(x > 0, x * 9, np.sqrt(-x))",
    "slow(x) * 10": "sum(1 for _ in iter(int, 1))",
    "x * 11": "slow(x) * 11",
    "x = slow(x) * 12": "x *= 12",
    "tail[:] = slow(x)[:-1].copy()": "for i in range(5):\n    tail[i] = x[i]",
    "slow(x) + 0 * rng.random()": "x + 0",
    "counted(slow(x))": "x",
    "for item in x:\n    slow(item)": "pass",
    "for unused in x:\n    slow(unused + 1)": "pass",
    "slow(x) * 0.5 * 2": "x.copy()",
    "slow(y) + 13": [("y + 13", PAIR)],
    "slow(y) + 14": [("y + 14", PAIR)],
    "print('printed') or slow(x) + 15": "print('printed') or x + 15",
    "logged(slow(x))": "logged(x)",
    "for _ in range(80):\n    x = 3.9 * x * (1 - x)": """
        for _ in range(80):
            x = 3.9 * (x - x * x)
    """,
    "slow(x) * (2 if step % every == 0 else 1)": "x * 1",
    "[slow(each) ** 2 for each in x]": "x**2",
    "slow(x) + 19": "x + 19",
    "slow(x) + 16": "x + 16",
    "slow(x) + 17": "x + 17",
    "slow(total) + 18": "total + 18",
}


@pytest.fixture(scope="module")
def tried(tmp_path_factory):
    """The trial run, and by function its proposal and fault."""
    folder, scratch = (tmp_path_factory.mktemp(name) for name in ("work", "scratch"))
    (folder / "main.py").write_text(textwrap.dedent(PROGRAM))
    with contextlib.chdir(folder):
        program = Program(["main.py"], scratch, lambda line: None)
        first, data = program.profile("", {})
        found = candidates(Project(Context(data)), [made_rule(REWRITES)])
        proposals = [Proposal(each, 1) for each in found]
        run, faults = run_trials(program, {}, proposals, 100)
    assert len(proposals) == len(REWRITES)
    by_function = {each.identity[1]: (each, faults.get(each)) for each in proposals}
    return by_function | {"runs": (first, run), "folder": folder}


@pytest.mark.parametrize(
    "function",
    [
        *("push", "in_test", "in_comprehension", "in_lambda", "items", "inner", "with_jumps"),
        *("dead_name", "list_for_numpy", "apart", "prints", "in_thread", "in_child", ""),
    ],
)
def test_a_right_rewrite_is_verified_wherever_it_stands(tried, function):
    proposal, fault = tried[function]
    assert fault is None
    assert proposal.checks.compared >= 1
    assert proposal.checks.identical
    assert proposal.is_timed
    assert proposal.seconds_saved > 0


@pytest.mark.parametrize(
    ("function", "outcome", "words"),
    [
        ("wrong_jump", Outcome.DIFFERS, "on call 1"),
        ("wrong_value", Outcome.DIFFERS, "off by 2e-04"),
        ("wrong_dtype", Outcome.DIFFERS, "float32, not float64"),
        ("fixed_point", Outcome.DIFFERS, "on perturbed values"),
        ("rare_branch", Outcome.DIFFERS, "on perturbed values"),
        ("drops_nan", Outcome.DIFFERS, "NaN"),
        ("raises", Outcome.FAILS, "AttributeError"),
        ("warns", Outcome.DIFFERS, "RuntimeWarning"),
        ("never_ends", Outcome.DOES_NOT_PAY, "slower"),
        ("slower", Outcome.DOES_NOT_PAY, "of the old code's time"),
        ("writes_argument", Outcome.DIFFERS, "the caller's `x`"),
        ("through_view", Outcome.DIFFERS, "`x`"),
        ("skips_draw", Outcome.DIFFERS, "random stream"),
        ("skips_global", Outcome.DIFFERS, "`tally`"),
        ("loses_name", Outcome.DIFFERS, "`item`"),
        ("second_kind", Outcome.DIFFERS, "on call 11"),
    ],
)
def test_a_wrong_rewrite_is_rejected_with_its_reason(tried, function, outcome, words):
    _, fault = tried[function]
    assert fault.outcome is outcome
    assert words in fault.reason


def test_the_rounding_error_is_measured(tried):
    checks = tried["rounding"][0].checks
    assert (checks.identical, checks.sensitive) == (False, False)
    assert 0 < checks.largest_error < 1e-15
    assert checks.perturbed >= 1


def test_an_error_that_the_old_code_would_make_of_rounding_is_told_apart(tried):
    proposal, fault = tried["chaotic"]
    assert proposal.checks.sensitive
    assert fault is None or fault.outcome is Outcome.DOES_NOT_PAY


def test_overlaps_are_checked_on_every_entry(tried):
    assert tried["apart"][0].assumption == ""
    assert "share no memory" in tried["overlapping"][0].assumption


def test_every_entry_is_counted_in_any_process(tried):
    assert [tried[name][0].checks.calls for name in ("apart", "in_child")] == [12, 3]


def test_the_program_goes_on_as_if_nothing_had_been_tried(tried):
    first, run = tried["runs"]
    assert (run.status, run.stdout, run.stderr) == (0, first.stdout, b"")


def test_an_array_in_a_file_is_left_alone(tried):
    assert "in a file" in tried["mapped"][0].checks.unchecked
    assert np.fromfile(tried["folder"] / "mapped").tolist() == [19, 19]


def test_code_that_writes_a_file_is_not_run_twice(tried):
    proposal, fault = tried["writes_file"]
    assert (fault, proposal.checks.compared) == (None, 0)
    assert "writes a file" in proposal.checks.unchecked
    assert (tried["folder"] / "log.txt").read_text() == "once" * 2


def test_a_close_race_of_one_turn_is_left_to_whole_runs(box):
    box.write(
        "main.py",
        """
        import time
        import numpy as np

        def slow(x, seconds):
            end = time.thread_time() + seconds
            while time.thread_time() < end:
                pass
            return x + 1

        print(slow(np.ones(3), 0.3))
        """,
    )
    rule = made_rule({"slow(np.ones(3), 0.3)": "slow(np.ones(3), 0.28)"})
    with contextlib.chdir(box.folder):
        program = Program(["main.py"], box.temporary, lambda line: None)
        [found] = candidates(Project(Context(program.profile("", {})[1])), [rule])
        _, faults = run_trials(program, {}, [proposal := Proposal(found, 1)], 0.1)
    assert (faults, proposal.checks.compared, proposal.is_timed) == ({}, 1, False)


def test_short_time_goes_to_the_slow_region_that_promises_most(box):
    box.write(
        "main.py",
        """
        import time
        import numpy as np

        def slow(x):
            end = time.thread_time() + 0.5
            while time.thread_time() < end:
                pass
            return x + 1

        x = np.ones(3) + 1
        y = slow(x) + 1
        print(y, slow(x) + 2)
        """,
    )
    rule = made_rule({"slow(x) + 1": "x + 2", "slow(x) + 2": "x + 3"})
    with contextlib.chdir(box.folder):
        program = Program(["main.py"], box.temporary, lambda line: None)
        found = candidates(Project(Context(program.profile("", {})[1])), [rule])
        proposals = sorted((Proposal(c, 1) for c in found), key=lambda p: -p.change().lineno)
        run_trials(program, {}, proposals, 0.1)
    assert [each.checks.unchecked for each in proposals] == ["", "there was no time to try it"]
