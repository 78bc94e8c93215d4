"""Each kind of loop gets a patch that keeps its result, and no trap gets a wrong one."""

import pytest
from loop_examples import COMPREHENSIONS, FUNCTIONS, GROUPS, LOOPS, SELECTIVE, SEQUENTIAL, TRAPS
from rule_harness import check

from ndprof.manual.examples import patches
from ndprof.manual.inputs import Inputs
from ndprof.rules.registry import rule_named
from ndprof.rules.rule import example

MUST_PATCH = {
    "batch-loop": LOOPS,
    "batch-comprehension": COMPREHENSIONS,
    "batch-function": FUNCTIONS,
    "python-numbers": SEQUENTIAL,
    "sort-for-groups": GROUPS,
    "split-loop": SEQUENTIAL | SELECTIVE,
}


@pytest.mark.parametrize(
    ("rule", "title"), [(rule, title) for rule, cases in MUST_PATCH.items() for title in cases]
)
def test_it_is_patched_rightly(rule, title):
    assert check(rule_named(rule), MUST_PATCH[rule][title])


@pytest.mark.parametrize("title", TRAPS)
def test_a_trap_is_left_alone_or_patched_rightly(title):
    for rule in MUST_PATCH:
        check(rule_named(rule), TRAPS[title])


@pytest.mark.parametrize(("rows", "is_batched"), [(10, True), (1000, False)])
def test_no_batch_has_a_single_pass(rows, is_batched):
    code = f"""
        total = 0.0
        for k in range(size):
            total += np.sin(np.ones(({rows}, 1000)) * k).sum()
        return total
    """
    assert bool(patches(rule_named("batch-loop"), example(code, size="k"), Inputs())) == is_batched


def test_no_gain_is_promised_for_a_diagonal_of_unknown_length():
    code = """
        for _ in range(size):
            for i in range(1, len(square) - 1):
                square[i] += square[i - 1] + square[i + 1]
                for j in range(1, len(square)):
                    square[i, j] = (square[i, j] * square[i, j - 1]) / 9
    """
    case = example(code, square="array(n, n)", size="k")
    found = patches(rule_named("batch-loop"), case, Inputs(sizes=(40, 1, 7)))
    assert max(each.rewrite.saving for each in found if "diagonal" in each.patch) < 0.5
