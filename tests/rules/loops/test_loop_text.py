"""A batched loop reads as someone would have written it, and stays right for all sizes."""

import pytest
from rule_harness import check

from ndprof.manual.examples import patches
from ndprof.manual.inputs import Inputs
from ndprof.rules.registry import rule_named
from ndprof.rules.rule import example


def new_lines(code, rule="batch-loop", **inputs):
    case = example(code, x="array(3 * n)", y="array(3 * n)", **inputs)
    assert check(rule_named(rule), case)
    [candidate] = patches(rule_named(rule), case, Inputs())
    added = (line for line in candidate.patch.split("\n")[2:] if line.startswith("+"))
    return [line[1:].strip() for line in added]


@pytest.mark.parametrize(
    ("value", "line"),
    [
        ("x[i - 1] + x[i + 4]", "u[5:-4] = x[4:-5] + x[9:]"),
        ("x[i - 1] + y[i + 1]", "u[5:nx - 4] = x[4:nx - 5] + y[6:nx - 3]"),
    ],
)
def test_the_slices_of_a_loop_have_one_style(value, line):
    code = f"""
        nx = len(x)
        u = np.zeros(nx)
        for i in range(5, nx - 4):
            u[i] = {value}
        return u
    """
    assert line in new_lines(code)


@pytest.mark.parametrize(
    ("value", "line"),
    [
        ("[x[i] * y[i] for i in range(len(x))]", "values = list(x * y[:len(x)])"),
        ("[float(x[i]) for i in range(len(x))]", "values = x.tolist()"),
    ],
)
def test_a_new_list_is_assigned_its_items(value, line):
    lines = new_lines(f"return {value}", "batch-comprehension")
    assert line in lines
    assert "values = []" not in lines


def test_an_empty_list_stays_for_where_there_is_no_pass():
    lines = new_lines("return max(x[i] * 2 for i in range(len(x)))", "batch-comprehension")
    assert lines[:2] == ["values = []", "if len(x) > 0:"]
    assert lines[-2].startswith("values = [operand[0], ")


@pytest.mark.parametrize(
    ("header", "width"),
    [("i in range(3)", "i"), ("i, _ in enumerate('abc')", "i"), ("i in range(3)", "i + 1")],
)
def test_a_counter_is_not_tested_for_none(header, width):
    code = f"""
        for {header}:
            width = {width}
            for j in range(len(y)):
                y[j] += x[j : j + {"i" if width == "i" else "width"}].sum()
            print(end="")
    """
    [test] = (line for line in new_lines(code) if line.startswith("if "))
    assert "None" not in test
    assert " and (" not in test


def test_nor_is_what_was_found_to_be_an_array():
    code = (
        "for i in range(len(x)):\n    if extra is not None:\n        x[i] += extra[i : i + 2].sum()"
    )
    test = new_lines(code, extra="array(3 * n + 1) if n == 5 else None")[0]
    assert test.startswith("if type(extra) is np.ndarray")
    assert "None" not in test


@pytest.mark.parametrize(
    "store",
    [
        "y[i] = total / hits if hits else 0.0",
        "y[i] = 1 / total if abs(total) > 1e-9 else 0.0",
        "y[i] = 1 / (total + 1e-9)",
        "y[i] = total / max(hits, 1)",
        "y[i] = x[i] / total",
    ],
)
def test_a_division_that_cannot_raise_is_not_checked(store):
    code = f"""
        for i in range(len(y)):
            total, hits = 0.0, 0
            for j in range(len(x)):
                if x[j] > y[i]:
                    total += x[j]
                    hits += 1
            {store}
    """
    case = example(code, x="array(n)", y="array(n)")
    assert check(rule_named("batch-loop"), case)
    found = patches(rule_named("batch-loop"), case, Inputs())
    assert any("np.add.at" in each.patch for each in found)
    assert not any("raise" in each.patch or each.rewrite.assumption for each in found)


@pytest.mark.parametrize("step", ["part = max(0.0, x[i])", "part += max(0.0, x[i])"])
@pytest.mark.parametrize(
    ("result", "is_safe"), [("1 / (2 * part)", False), ("part / 2", True), ("x / part", True)]
)
def test_a_zero_from_the_passes_matters_only_to_a_later_division_of_numbers(step, result, is_safe):
    code = f"part = 0.0\nfor i in range(len(x)):\n    {step}\n    x[i] *= 2\nreturn {result}"
    [candidate] = patches(rule_named("batch-loop"), example(code, x="array(n)"), Inputs())
    assert ("zero" not in candidate.rewrite.assumption) == is_safe
