"""Files and tables give dtypes that few examples have. A patch is right for them, or not made."""

import pytest
from rule_harness import check

from ndprof.rules.patterns import Pattern
from ndprof.rules.registry import rule_named, source_rules
from ndprof.rules.rule import example

RULES = [rule for rule in source_rules() if isinstance(rule.pattern, Pattern)]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_it_keeps_the_byte_order(rule):
    for case in (rule.example, *rule.more_examples):
        for name, made in case.inputs.items():
            if made.startswith("array(") and "dtype" not in made:
                check(rule, case.given(**{name: f"({made}).astype('>f8')"}))


@pytest.mark.parametrize(
    ("rule", "code", "dtype"),
    [
        ("power-by-multiplying", "return a**1.5", "O"),
        ("dot-of-stack", "return np.dot(a[None], w)", "m8[s]"),
        ("dot-of-slice", "return np.dot(a, w)", "m8[s]"),
        ("flipped-factor", "return np.dot(a[::-1], w)", "m8[s]"),
        ("part-of-product", "return np.dot(a, w)[:2]", "m8[s]"),
        ("diagonal-factor", "return a.dot(np.diag(w))", "m8[s]"),
        ("inverse-as-solve", "return np.linalg.inv(square) @ a", "g"),
    ],
)
def test_it_calls_nothing_that_refuses_the_dtype(rule, code, dtype):
    case = example(code, a="array(n, k) * 9", w="array(k)", square="invertible(n)")
    assert check(rule_named(rule), case)
    check(rule_named(rule), case.given(a=f"(array(n, k) * 9).astype({dtype!r})"))
