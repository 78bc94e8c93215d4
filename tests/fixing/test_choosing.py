"""Among changes to the same text, the combination that leaves the least time wins."""

from dataclasses import replace

import pytest
from rule_harness import check_together, either_of

from ndprof.fixing.choosing import compatible
from ndprof.fixing.proposals import Proposal
from ndprof.manual.examples import patches
from ndprof.manual.inputs import Inputs
from ndprof.rules.registry import rule_named
from ndprof.rules.rule import example


@pytest.fixture
def rivals():
    """A change to three statements, and one each to the first and to the last."""
    case = example("u = x * y + 1\nv = np.exp(u)\nreturn v * x + u", x="array(n)", y="array(n)")
    found = patches(rule_named("compile-with-numba"), case, Inputs(sizes=(300, 1, 1)))
    found.sort(key=lambda each: (-len(each.region), each.region[0].lineno))
    return [Proposal(each, 1) for each in found]


def timed(proposal, *, old, new, profiled):
    proposal.seconds_saved, proposal.seconds_left = old - new, new
    proposal.region_seconds, proposal.is_timed = profiled, True
    return proposal


@pytest.mark.parametrize(("left", "is_whole_better"), [(0.5, False), (0.1, True)])
def test_parts_win_if_together_they_save_more(rivals, left, is_whole_better):
    whole = timed(rivals[0], old=1, new=left, profiled=1)
    parts = [timed(each, old=0.4, new=0.05, profiled=0.4) for each in rivals[1:]]
    assert compatible([whole, *parts]) == ([whole] if is_whole_better else parts)


@pytest.mark.parametrize(("left", "do_blocks_wait"), [(0.7, True), (0.9, False)])
def test_a_change_that_comes_last_waits_for_one_that_saves_half_as_much(left, do_blocks_wait):
    case = example("return np.exp(a * b) + a * b + 1", a="array(n)", b="array(n)")
    rules = rule_named("common-subexpression"), rule_named("cache-blocks")
    found = sorted(patches(either_of(rules), case, Inputs()), key=lambda each: len(each.patch))
    sharing, blocks = (
        Proposal(replace(each, rule=rule), 1) for each, rule in zip(found, rules, strict=True)
    )
    timed(blocks, old=1, new=0.5, profiled=1)
    timed(sharing, old=1, new=left, profiled=1)
    assert compatible([blocks, sharing]) == [sharing if do_blocks_wait else blocks]


def test_a_slow_trial_of_the_old_code_gives_no_advantage(rivals):
    faster = timed(rivals[0], old=1.0, new=0.01, profiled=1)
    lucky = timed(rivals[1], old=1.2, new=0.06, profiled=1)
    assert compatible([lucky, faster]) == [faster]


def test_a_line_in_a_loop_is_not_taken_for_its_twin_before_the_loop():
    case = example("y = x**3\nfor _ in range(2):\n    y = x**3\nreturn y", x="array(n)")
    found = patches(rule_named("power-by-multiplying"), case, Inputs())
    assert len({Proposal(each, 1).identity for each in found}) == len(found) == 2


def test_two_copies_are_not_dropped_at_once():
    case = example("y = 1.0 * x\nz = 1.0 * x\nreturn (y * z).sum()", x="array(n)")
    first, second = (Proposal(c, 1) for c in patches(rule_named("needless-copy"), case, Inputs()))
    assert first.excludes(second)


@pytest.mark.parametrize(
    ("names", "code"),
    [
        (
            "hoist-invariant needless-copy",
            "for k in range(3):\n    b = np.exp(x)\n    u = b.copy()\n    u[0] += k\n    x @ u",
        ),
        (
            "common-subexpression in-place",
            "r = np.hypot(x, x)\ns = r\nd = np.exp(s)\nreturn d, x / np.hypot(x, x)",
        ),
        (
            "reuse-buffer needless-copy",
            "for k in range(5):\n    u = np.empty(5)\n    u[:] = x * k\n    x = u.copy()",
        ),
        (
            "compute-when-needed cache-blocks",
            "c = x + x\nif len(x) > 3:\n    return (x[:, None] + c).sum()",
        ),
    ],
)
def test_changes_that_are_right_only_alone_exclude_each_other(names, code):
    rules = list(map(rule_named, names.split()))
    found = patches(either_of(rules), example(code, x="array(n)"), Inputs())
    proposals = [Proposal(each, 1) for each in found]
    assert len(proposals) > 1
    assert check_together(rules, example(code, x="array(n)"), turns=8)
    assert len(compatible(proposals)) < len(proposals)


def test_a_block_that_several_changes_empty_gets_a_pass():
    case = example("if len(x):\n    a = x * x\n    b = x + x\n    c = -x\nreturn x", x="array(n)")
    assert check_together([rule_named("dead-store")], case) == 3


def test_a_function_is_not_changed_along_with_the_loop_that_takes_it_in():
    helper = "def distance(p, q):\n    return np.sqrt(np.sum((p - q) ** 2))"
    case = example("return [distance(p, q) for p in a]", helper, a="array(n, k)", q="array(k)")
    rules = rule_named("batch-comprehension"), rule_named("function-for-method")
    found = sorted(
        patches(either_of(rules), case, Inputs()), key=lambda each: each.region[0].lineno
    )
    inner = timed(Proposal(found[0], 1), old=1, new=0.7, profiled=1)
    loop = timed(Proposal(found[-1], 1), old=1, new=0.1, profiled=1)
    assert compatible([inner, loop]) == [loop]
