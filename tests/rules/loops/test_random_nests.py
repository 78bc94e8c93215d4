"""Every safe patch of a random loop nest gives what the loop gives."""

import pytest
from random_nests import random_nest
from rule_harness import check

from ndprof.rules.registry import rule_named

NESTS = 40
DTYPES = ["f8", "i8", "f8", "u1"]


@pytest.mark.parametrize("rule", ["batch-loop", "python-numbers", "split-loop"])
def test_patches_keep_the_result(rule):
    patched = sum(
        bool(check(rule_named(rule), random_nest(seed), dtype=DTYPES[seed % len(DTYPES)]))
        for seed in range(NESTS)
    )
    assert 0 < patched < NESTS
