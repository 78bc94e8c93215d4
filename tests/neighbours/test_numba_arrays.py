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
from ndprof.rules.rule import example
from ndprof.source.edits import edited

RULE = rule_named("compile-with-numba")


def patches_for_long_axes(rule, case, inputs=None):
    """Loops over a few elements are written more simply."""
    return patches(rule, case, Inputs(sizes=(12, 11, 10)))


def compiled(source):
    """There is no file for a cache, and some of the sizes put an index out of range."""
    return function_of(source.replace("cache=True", "boundscheck=True"))


def interpreted(source):
    """This is much quicker for small arrays, and checks every index too."""
    return np.errstate(all="ignore")(function_of(re.sub(r"@numba.*", "", source)))


@pytest.mark.parametrize("title", FUSED)
def test_the_loops_give_the_same(title, monkeypatch):
    monkeypatch.setattr(rule_harness, "function_of", compiled)
    monkeypatch.setattr(rule_harness, "patches", patches_for_long_axes)
    candidate, *_ = patches_for_long_axes(RULE, FUSED[title])
    assert re.search(r"for [ijk] in range", candidate.patch)
    assert not candidate.rewrite.assumption
    assert rule_harness.check(RULE, FUSED[title])


@pytest.mark.parametrize("search", [patches, patches_for_long_axes])
def test_random_statements_give_the_same(search, monkeypatch):
    monkeypatch.setattr(rule_harness, "function_of", interpreted)
    monkeypatch.setattr(rule_harness, "patches", search)
    monkeypatch.setattr(rule_harness, "SIZES", [(n, 1, 1) for n in (5, 3, 2, 9, 4, 1)])
    assert sum(rule_harness.check(RULE, random_function(seed)) for seed in range(30)) > 20


@pytest.mark.parametrize("code", ["return x * y + 1", "x[:] = 2 * y", "return (x * 2) @ y"])
def test_shapes_that_do_not_fit_still_raise(code):
    [candidate] = patches_for_long_axes(RULE, example(code, x="array(n)", y="array(n)"))
    new = interpreted(edited(candidate.module.file, candidate.edits))
    with pytest.raises(ValueError, match=r"broadcast|mismatch"):
        new(np.ones(4), np.ones(5))


@pytest.mark.parametrize(
    "code",
    [
        "h = 7\nfor t in range(len(x)):\n    h = h * 31 + t\n    x[t] = h % 10",
        "d = 1.0\nfor t in range(len(x)):\n    d -= 0.125\n    x[t] = 1.0 / (d + 9) + x[t] / x[0]",
    ],
    ids=["an integer that grows", "both kinds of division"],
)
def test_what_numba_cannot_keep_is_an_assumption(code):
    [candidate] = patches(RULE, example(code, x="array(n)"), Inputs())
    assert candidate.rewrite.assumption


def test_a_counter_in_an_attribute_stays_outside(monkeypatch):
    monkeypatch.setattr(rule_harness, "function_of", compiled)
    case = example(
        """
        state = types.SimpleNamespace(u=x, steps=0)
        state.u += 2 * y
        state.steps += 1
        state.v = state.u * y + state.steps
        return state
        """,
        "import types",
        x="array(n)",
        y="array(n)",
    )
    assert rule_harness.check(RULE, case) == 2
