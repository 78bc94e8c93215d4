"""Each cause's rule, and the fixes that it offers. Nothing here depends on how long an op takes."""

import re
from pathlib import Path

import numpy as np
import pytest

from ndprof import OpProfiler, PenaltyCause
from ndprof.penalties.counts import CALL_RULES, ROW_RULES

PAGE = (Path(__file__).parents[2] / "docs" / "causes.md").read_text(encoding="utf-8")
PRELUDE = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
EXAMPLES = dict(re.findall(r"^### ([A-Z_]+)\n.*?```python\n(.*?)```", PAGE, re.DOTALL | re.M))


def profiled(function):
    with OpProfiler() as run:
        result = function()
    return run.profile, result


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_manuals_examples_have_their_cause_and_lose_it(name):
    scope = {}
    exec(PRELUDE + EXAMPLES[name], scope)
    (slow, expected), (fast, actual) = profiled(scope["slow"]), profiled(scope["fast"])
    assert slow.penalty_tree(PenaltyCause[name]).events > 0
    assert fast.penalty_tree(PenaltyCause[name]).events == 0
    np.testing.assert_allclose(np.array(actual, float), np.array(expected, float))


def test_the_manual_has_every_cause_of_the_host():
    assert set(EXAMPLES) == {
        cause.name for cause in [*CALL_RULES, *ROW_RULES, PenaltyCause.SLOW_IDIOM]
    }
