"""Each kind of loop gets a patch that keeps its result, and no trap gets a wrong one."""

import pytest
from loop_examples import COMPREHENSIONS, FUNCTIONS, GROUPS, LOOPS, SELECTIVE, SEQUENTIAL, TRAPS
from rule_harness import check

from ndprof.rules.registry import rule_named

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
