"""No patch reads a variable or an attribute earlier than the old code did, if it may be unset."""

import pytest
from rule_harness import check

from ndprof.manual.examples import patches
from ndprof.manual.inputs import Inputs
from ndprof.rules.registry import rule_named
from ndprof.rules.rule import example

MODEL = """
import math

class Model:
    def fit(self, x):
        if len(x):
            self.v, self.keep, self.codes = x * 2, [0], (x > 1).astype(int)
        return self
"""
#: Each reads what `fit` sets only in the passes of its loop.
LOOPS = {
    "convert-once": "return [(x * 2)[model.keep].sum() + each for each in x]",
    "hoist-invariant": "return [each + model.v * 2 for each in x]",
    "batch-loop": "for i in range(len(x)):\n    x[i] += model.v[i]",
    "python-numbers": "for i in range(len(x)):\n    x[i] = math.tanh(x[i - 1] + model.v[i])",
    "split-loop": "s = 0.0\nfor i in range(len(x)):\n    s = math.tanh(s + model.v[i] * x[i])",
    "reuse-buffer": "for i in range(len(x)):\n    w = np.ones_like(model.v)\n    x[i] = w.sum()",
    "search-in-loop": "return [i in model.codes for i in range(len(x))]",
    "sort-for-groups": "return [np.sort(x[model.codes == i]) for i in range(len(x))]",
}
LOCALS = "if len(x):\n    v, keep, codes = x * 2, [0], (x > 1).astype(int)\n"


@pytest.mark.parametrize("rule", LOOPS)
def test_an_attribute_that_only_the_passes_need_is_not_read_without_one(rule):
    code = f"model = Model().fit(x)\n{LOOPS[rule]}"
    assert check(rule_named(rule), example(code, MODEL, x="array(n)"))


@pytest.mark.parametrize("rule", LOOPS)
def test_nor_is_such_a_variable(rule):
    code = LOCALS + LOOPS[rule].replace("model.", "")
    check(rule_named(rule), example(code, MODEL, x="array(n)"))


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ("growing-array", "for each in x:\n    v = np.append(v, each)"),
        ("pandas-elements", "for i in range(len(x)):\n    x[i] += table.loc[i, 'v']"),
    ],
)
def test_nor_is_the_start_of_an_array_or_a_table(rule, code):
    start = "if len(x):\n    v, table = x * 2, pd.DataFrame({'v': x * 2})\n"
    check(rule_named(rule), example(start + code, "import pandas as pd", x="array(n)"))


@pytest.mark.parametrize("rule", ["batch-loop", "python-numbers"])
@pytest.mark.parametrize(
    ("setting", "test", "array"),
    [
        ("self.v = x * 2", "self.is_on", "self.v"),
        ("self.part = types.SimpleNamespace(v=x * 2)", "self.part is not None", "self.part.v"),
    ],
)
def test_an_option_that_is_off_needs_no_attributes(rule, setting, test, array):
    preamble = f"""
        import types

        class Filter:
            def __init__(self, x, is_on):
                self.is_on, self.part = is_on, None
                if is_on:
                    {setting}

            def run(self, x):
                for i in range(len(x)):
                    if {test}:
                        x[i] += {array}[i] + {array}[i : i + 2].sum()
    """
    case = example("Filter(x, is_on).run(x)", preamble, x="array(n)", is_on="n == 5")
    assert check(rule_named(rule), case)


@pytest.mark.parametrize(
    ("members", "is_guarded"),
    [
        ("def __init__(self): self.keep = [0]", False),
        ("def __init__(self): self.reset()", False),
        ("keep = [0]", False),
        ("keep: list", False),
        ("def __init__(self):\n        if self: self.keep = [0]", True),
        ("pass", True),
    ],
)
def test_what_every_object_has_needs_no_guard(members, is_guarded):
    preamble = f"""
class Picker:
    {members}
    def reset(self): self.keep = [0]
    def pick(self, rows):
        return [row[self.keep] for row in rows]
"""
    code = "picker = Picker()\npicker.reset()\nreturn picker.pick(a)"
    case = example(code, preamble, a="array(n, m)")
    [candidate] = patches(rule_named("convert-once"), case, Inputs())
    assert ("else None" in candidate.patch) == is_guarded
