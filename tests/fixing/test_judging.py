"""What whole runs decide about patches that trials cannot refute."""

import contextlib
import textwrap

import pytest
from made_rule import made_rule

from ndprof.fixing import rounds, runs
from ndprof.fixing.applying import ChangedFileError, apply
from ndprof.fixing.budget import Budget
from ndprof.fixing.judge import Judge
from ndprof.fixing.options import Options
from ndprof.fixing.outputs import Outputs
from ndprof.fixing.proposals import Fault
from ndprof.fixing.session import Session
from ndprof.model.fixes import Agreement, Outcome
from ndprof.model.output import OutputError

#: `slow` burns a fixed amount of processor time, and `opaque` keeps trials away.
START = """
    import os, time
    import numpy as np

    def slow(value, seconds=0.1):
        end = time.process_time() + seconds
        while time.process_time() < end:
            np.ones(50_000)
        return value

    def opaque(value):
        open(os.devnull, "w").close()
        return value

    x = np.arange(1.0, 7.0)
"""


@pytest.fixture
def fix(box, monkeypatch):
    def run(program, rewrites, **options):
        box.write("main.py", textwrap.dedent(START) + textwrap.dedent(program))
        monkeypatch.setattr(rounds, "source_rules", lambda ignored: [made_rule(rewrites)])
        monkeypatch.setattr("ndprof.fixing.session.allocator_settings", dict)
        with contextlib.chdir(box.folder):
            program = runs.Program(["main.py"], box.temporary, lambda line: None)
            return Session(program, Options(budget_seconds=600, **options), print).run()

    return run


def outcomes(result):
    return [each.outcome for each in result.rejected]


def test_a_rejected_patch_does_not_have_the_last_word_in_a_file(fix, box):
    result = fix("np.save('out.npy', opaque(slow(x)))", {"opaque(slow(x))": "opaque(-x)"})
    assert (result.diff, outcomes(result)) == ("", [Outcome.DIFFERS])
    assert "out.npy" in result.rejected[0].reason
    assert (box.folder / "out.npy").read_bytes().endswith(b"\x18@")


def test_the_reported_times_rest_on_several_runs_and_do_not_favour_the_patch(fix):
    result = fix("print(slow(x) + 1)", {"slow(x) + 1": "x + 1"})
    assert result.before.runs >= result.after.runs >= 3


def test_a_program_without_output_is_called_so(fix):
    result = fix("y = slow(x) + 1", {"slow(x) + 1": "x + 1"})
    assert len(result.changes) == 1
    assert any("prints nothing" in note for note in result.notes)


def test_a_patch_that_fails_or_hangs_is_dropped_for_its_rival(fix, monkeypatch):
    monkeypatch.setattr(runs, "_HANG_SECONDS", 1)
    variants = [
        ("opaque(x) + z", {}),
        ("opaque(time.sleep(999))", {}),
        ("opaque(x + 0.0 + 0.0 + 0.0 + 0.0)", {}),
    ]
    result = fix("print(opaque(slow(x)))", {"opaque(slow(x))": variants})
    assert outcomes(result) == [Outcome.FAILS, Outcome.HANGS]
    assert "NameError" in result.rejected[0].reason
    assert "+print(opaque(x + 0.0 + 0.0 + 0.0 + 0.0))" in result.diff
    assert result.changes[0].checks.compared == 0


def test_a_gain_in_one_place_that_is_lost_in_another_does_not_pay(fix):
    program = """
        a = np.ones((2, 2))
        b = slow(a, 0.05).copy()
        print(slow(b, 0.2 if np.isfortran(b) else 0))
    """
    result = fix(program, {"slow(a, 0.05).copy()": "a.copy(order='F')"})
    assert (result.diff, outcomes(result)) == ("", [Outcome.DOES_NOT_PAY])


def test_a_patch_that_whole_runs_could_never_show_is_not_offered(fix):
    result = fix("y = slow(x, 0.01)\nprint(slow(y, 0.6))", {"slow(x, 0.01)": "x"})
    assert (result.diff, result.after, outcomes(result)) == ("", None, [Outcome.DOES_NOT_PAY])


def test_a_large_change_that_no_trial_can_check_goes_in_before_the_others(fix):
    program = """
        def items():
            if len(x):
                for k in (1, 2):
                    yield slow(x, 0.2) * k

        print(list(items()), slow(x, 0.05) + 1)
    """
    loop = "for k in (1, 2):\n    yield slow(x, 0.2) * k"
    result = fix(program, {loop: "yield from (x, 2 * x)", "slow(x, 0.05) + 1": "x + 1"})
    assert [(each.round, each.checks.compared > 0) for each in result.changes] == [
        (1, False),
        (2, True),
    ]


class Scripted:
    """A program whose runs take the given times, by whether they are patched."""

    is_pytest = True

    def __init__(self, old, new):
        self.old, self.new = old, new

    def run(self, purpose, contents, **options):
        user, system, faults = self.new if contents else self.old
        return runs.Run(0, b"", b"", 0, user + system, user + system, system, 0, faults)


@pytest.mark.parametrize(("faults", "is_kept"), [(30_000, True), (900_000, False)])
def test_the_systems_time_counts_against_a_patch_only_with_more_page_faults(box, faults, is_kept):
    program = Scripted(old=(5, 0.2, 30_000), new=(4, 2, faults))
    first = program.run("", {})
    with contextlib.chdir(box.folder):
        judge = Judge(program, Budget(600), first, Outputs(first, [], 0))
        assert isinstance(judge.weigh({}, {"a.py": b""}, saving=1), Fault) != is_kept


def test_whole_runs_hold_a_change_to_the_share_that_its_rule_asks_for(fix):
    rewrites = {"opaque(slow(x, 0.4))": [("opaque(slow(x, 0.25))", {"least_share": 0.6})]}
    result = fix("print(opaque(slow(x, 0.4)))", rewrites)
    assert (result.diff, outcomes(result)) == ("", [Outcome.DOES_NOT_PAY])


CHAOS = """
    y = slow(x) / 3 / 7
    for _ in range(200):
        y = 3.9 * y * (1 - y)
    print(y)
"""
ROUNDS_OTHERWISE = {"slow(x) / 3 / 7": "x * (1 / 3) * (1 / 7)"}


def test_a_chaotic_program_is_patched_and_called_so(fix):
    result = fix(CHAOS, ROUNDS_OTHERWISE)
    assert (len(result.changes), result.agreement) == (1, Agreement.SENSITIVE)


def test_exact_keeps_only_what_is_identical(fix):
    rewrites = ROUNDS_OTHERWISE | {"slow(x) + 1": "x + 1"}
    result = fix(CHAOS + "    print(slow(x) + 1)", rewrites, exact=True)
    assert "+print(x + 1)" in result.diff
    assert (outcomes(result), result.agreement) == ([Outcome.NOT_IDENTICAL], Agreement.SAME)


@pytest.mark.parametrize("assume", [False, True])
def test_an_assumption_is_asked_for_and_then_stated(fix, assume):
    rewrites = {"np.abs(slow(x))": [("x + 0", {"assumption": "`x` is positive"})]}
    result = fix("if x.any():\n    print(\n        np.abs(slow(x))\n    )", rewrites, assume=assume)
    assert outcomes(result) == ([] if assume else [Outcome.NEEDS_ASSUMPTION])
    assert ("+    # Assumes that `x` is positive.\n     print(" in result.diff) == assume


def test_a_later_round_works_on_the_patched_text_and_takes_the_plainer_patch(fix, box):
    variants = [("slow(x, 0.1) + 0 + 0", {}), ("slow(x, 0.1)", {})]
    rewrites = {"slow(x, 0.25)": variants, "slow(x, 0.1)": "x"}
    result = fix("y = slow(x, 0.25)\nprint(y)\n", rewrites, applies=True)
    assert sorted(each.round for each in result.changes) == [1, 2]
    assert (box.folder / "main.py").read_text().endswith("y = x\nprint(y)\n")


def test_two_copies_that_each_make_the_other_needless_do_not_go_together(fix):
    program = "y = slow(x).copy()\nz = slow(y).copy()\nz += 1\nprint(z)"
    rewrites = {"slow(x).copy()": "x", "slow(y).copy()": "y"}
    assert sorted(each.round for each in fix(program, rewrites).changes) == [1, 2]


def test_nothing_is_written_if_one_file_has_changed(box):
    paths = [str(box.write(name, b"old")) for name in ("a.py", "b.py")]
    box.write("b.py", b"edited")
    with pytest.raises(ChangedFileError, match=r"b\.py"):
        apply(dict.fromkeys(paths, b"old"), dict.fromkeys(paths, b"new"))
    assert [path.read_bytes() for path in sorted(box.folder.iterdir())] == [b"old", b"edited"]


def test_what_was_written_is_undone_if_a_later_file_fails(box):
    # Its name is as long as a name can be in a path this deep, and the draft's would be longer.
    first, folder = box.write("a.py", b"old"), box.folder
    while len(str(folder)) < 4070:
        folder /= "d" * min(200, 4075 - len(str(folder)))
    paths = [str(first), str(box.write(folder / "b.py", b"old"))]
    with pytest.raises(OutputError):
        apply(dict.fromkeys(paths, b"old"), dict.fromkeys(paths, b"new"))
    assert first.read_bytes() == b"old"
