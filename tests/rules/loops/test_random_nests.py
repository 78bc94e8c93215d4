"""Every safe patch of a random loop nest gives what the loop gives."""

import pytest
from random_nests import random_nest
from rule_harness import check

from ndprof.rules.registry import rule_named

DTYPES = ["f8", "i8", "f8", "u1"]


@pytest.mark.parametrize(
    ("rule", "kind", "count"),
    [
        *((rule, "loop", 40) for rule in ("batch-loop", "python-numbers", "split-loop")),
        *(
            ("batch-loop", kind, 12)
            for kind in ("table", "triangle", "carrying", "holding", "through_lists")
        ),
    ],
)
def test_patches_keep_the_result(rule, kind, count):
    patched = sum(
        bool(check(rule_named(rule), random_nest(seed, kind), dtype=DTYPES[seed % len(DTYPES)]))
        for seed in range(count)
    )
    assert patched > 0
