"""The patches that compile with Numba run, and give what the loops gave."""

import json
import runpy

import numpy as np
import pytest
from rule_harness import assert_same

from ndprof.manual.examples import function_of, patches, source_of
from ndprof.manual.inputs import Inputs
from ndprof.rules.registry import rule_named
from ndprof.rules.rule import example
from ndprof.source.edits import edited

RULE = rule_named("compile-with-numba")
HELPERS = """
import math
import types

RATE = 0.5

def damped(value):
    return RATE * value

def magnitude(value):
    if value < 0:
        return -value
    elif value >= 0:
        return value
"""
CASES = {
    "results, attributes and a helper": """
        filter_, level = types.SimpleNamespace(out=np.zeros(len(x)), gain=2.0), 0.0
        for t in range(len(filter_.out)):
            level = damped(level) + filter_.gain * x[t] / x[0]
            filter_.out[t] = level
        return filter_.out, level
    """,
    "a store that a read-only array never gets": """
        x.flags.writeable = len(x) == 5
        total = 0.0
        for t in range(len(x)):
            if x[t] > 9:
                x[t] = total
            total = total / 2 + x[t]
        return float(total)
    """,
    "a list that may be empty": """
        level, gains = 0.0, [0.5] * (len(x) == 5)
        for t in range(len(x)):
            for gain in gains:
                level = gain * level + x[t]
        return float(level)
    """,
    "an attribute that only some objects have": """
        filter_, level = types.SimpleNamespace(), 0.0
        if len(x) == 5:
            filter_.gain = x
        for t in range(len(x) if len(x) == 5 else 0):
            level = filter_.gain[t] * level + x[t]
        return float(level)
    """,
    "a factor of 8 bits that left no rows": """
        gain, level = np.ubyte(100), 0.0
        for t in range(len(x)):
            level = level / 2 + x[t] + gain * t
        return float(level)
    """,
    "a function that returns from its loop": """
        for t in range(len(x)):
            if x[t] > 3.5:
                return t
        return -1
    """,
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("title", CASES)
def test_compiled_code_gives_the_same(title, tmp_path):
    case = example(CASES[title], HELPERS, x="array(n)")
    [candidate] = patches(RULE, case, Inputs())
    path = tmp_path / "patched.py"
    path.write_text(edited(candidate.module.file, candidate.edits), encoding="utf-8")
    old, new = function_of(source_of(case)), runpy.run_path(str(path))["f"]
    for values in ("plain", "ties", "nan"):
        [x] = Inputs(sizes=(40, 1, 1), values=values).make(case.inputs)
        assert_same(old(x), new(x))
    assert "cache=True" in candidate.patch


def safety_of_storing(value, dtype):
    code = f"for t in range(len(x)):\n    x[t] = {value}"
    [candidate] = patches(RULE, example(code, HELPERS, x="array(n)"), Inputs(dtype=dtype))
    return candidate.safety


@pytest.mark.parametrize(
    "value",
    [
        "math.sqrt(x[t - 1])",
        "round(float(x[t - 1]), 2)",
        "np.median(x[: t + 1])",
        "sorted(x)[0]",
        "magnitude(x[t - 1])",
        "x[t - 1] * 2 ** (9 - t)",
        "x[t - 1] / (1 << t)",
    ],
)
def test_what_numba_does_otherwise_is_an_assumption(value):
    assert safety_of_storing(value, "f8") == "assumes"


def test_powers_that_stay_small_are_safe():
    assert safety_of_storing("x[t - 1] * (-1) ** t + t**2 + 2.0**t", "f8") == "safe"


@pytest.mark.parametrize(
    ("call", "is_named"),
    [
        ("np.argsort(x)[0]", True),
        ("np.argsort(x, kind='mergesort')[0]", False),
        ("np.linalg.det(np.diag(x))", True),
    ],
)
def test_each_function_that_differs_is_named(call, is_named):
    code = f"for t in range(len(x)):\n    x[t] = np.median(x) + {call}"
    [candidate] = patches(RULE, example(code, x="array(n)"), Inputs())
    assert (call.partition("(")[0] in candidate.assumption) == is_named


def test_a_comparison_of_a_float32_is_safe_only_where_numpy_widens_it_too():
    is_widened = np.float32(0.1) > 0.1  # as before NumPy 2
    assert safety_of_storing("x[t - 1] > 0.1", "f4") == ("safe" if is_widened else "assumes")


@pytest.mark.parametrize(
    ("value", "safeties"),
    [
        ("~(t > 2)", []),
        ("~is_on", []),
        ("~(is_on & (t > 2))", []),
        ("(x[t] > 1) + (x[t - 1] > 1)", []),
        ("~given", ["assumes"]),
        ("~t", ["safe"]),
        ("~(x[t] > 1)", ["safe"]),
        ("~(is_on & (x[t] > 1))", ["safe"]),
        ("is_on + (t > 2)", ["safe"]),
    ],
)
def test_truth_values_compute_as_they_did(value, safeties):
    code = f"is_on = len(x) > 2\nfor t in range(len(x)):\n    x[t] = x[t - 1] + ({value})"
    found = patches(RULE, example(code, x="array(n)", given="3"), Inputs())
    assert sorted({each.safety for each in found}) == safeties


def test_random_draws_are_not_compiled():
    case = example("for t in range(len(x)):\n    x[t] += x[t - 1] * np.random.rand()", x="array(n)")
    assert not patches(RULE, case, Inputs())


def test_fix_tries_it_only_when_asked(box):
    box.write(
        "main.py",
        """
        import numpy as np

        def recent(level, t):
            total = 0.0
            for back in range(1, 4):
                total += level[t - back]
            return total

        level = np.linspace(0, 1, 50_000)
        for t in range(3, len(level)):
            level[t] += 0.1 * recent(level, t)
        print(level[-1].round(6))
        """,
    )

    def rules_tried(*options):
        status, out, err = box.python(
            "-m", "ndprof", "fix", "--json", "--budget", "6", *options, "main.py"
        )
        assert status == 0, err
        return out

    assert RULE.name not in json.dumps(json.loads(rules_tried()))
    result = json.loads(rules_tried("--numba"))
    assert RULE.name in json.dumps(result)
    assert not [each for each in result["rejected"] if each["outcome"] in ("differs", "fails")]
