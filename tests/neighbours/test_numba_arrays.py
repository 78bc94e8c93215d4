"""Array statements that are compiled to loops give what NumPy gave, at any size."""

import functools
import re

import pytest
import rule_harness
from array_examples import FUSED

from ndprof.manual.examples import function_of, patches
from ndprof.manual.inputs import Inputs
from ndprof.rules.registry import rule_named

RULE = rule_named("compile-with-numba")


@pytest.fixture(autouse=True)
def without_cache(monkeypatch):
    """Numba cannot cache a function that has no file."""

    @functools.wraps(function_of)
    def uncached(source):
        return function_of(source.replace("cache=True", "cache=False"))

    monkeypatch.setattr(rule_harness, "function_of", uncached)


@pytest.mark.parametrize("title", FUSED)
def test_the_loops_give_the_same(title):
    sizes = (12, 11, 10)
    [candidate] = patches(RULE, FUSED[title], Inputs(sizes=sizes))
    assert re.search(r"for [ijk] in range", candidate.patch)
    assert not candidate.rewrite.assumption
    assert rule_harness.check(RULE, FUSED[title])
