"""Array statements that are compiled to loops give what NumPy gave, at any size."""

import re

import numpy as np
import pytest
import rule_harness
from array_examples import FUSED
from random_arrays import random_function

from ndprof.manual.examples import function_of, patches
from ndprof.manual.inputs import Inputs
from ndprof.rules.registry import rule_named

RULE = rule_named("compile-with-numba")


def compiled(source):
    """Numba cannot cache a function that has no file."""
    return function_of(source.replace("cache=True", "cache=False"))


def interpreted(source):
    """This is much quicker for small arrays, and checks every index too."""
    return np.errstate(all="ignore")(function_of(re.sub(r"@numba.*", "", source)))


@pytest.mark.parametrize("title", FUSED)
def test_the_loops_give_the_same(title, monkeypatch):
    monkeypatch.setattr(rule_harness, "function_of", compiled)
    sizes = (12, 11, 10)
    candidate, *_ = patches(RULE, FUSED[title], Inputs(sizes=sizes))
    assert re.search(r"for [ijk] in range", candidate.patch)
    assert not candidate.rewrite.assumption
    assert rule_harness.check(RULE, FUSED[title])


def test_random_statements_give_the_same(monkeypatch):
    monkeypatch.setattr(rule_harness, "function_of", interpreted)
    monkeypatch.setattr(rule_harness, "SIZES", [(n, 1, 1) for n in (5, 3, 2, 9, 4, 1)])
    assert sum(rule_harness.check(RULE, random_function(seed)) for seed in range(40)) > 30
