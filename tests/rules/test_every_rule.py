"""Every source rule keeps the contract of a patch, and needs each of its conditions."""

import dataclasses

import pytest
from rule_harness import DisagreementError, check, check_memory, check_widely

from ndprof.rules.patterns import Pattern
from ndprof.rules.registry import source_rules

RULES = source_rules(ignored=["compile-with-numba"])  # which is tested among the neighbours
EXPRESSION_RULES = [rule for rule in RULES if isinstance(rule.pattern, Pattern)]
each_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)


@each_rule
def test_it_patches_its_examples_rightly(rule):
    for example in (rule.example, *rule.more_examples):
        assert check(rule, example), f"no patch for {example.code}"


@each_rule
def test_it_is_right_on_other_types(rule):
    check_widely(rule, rule.example)


@pytest.mark.parametrize("rule", EXPRESSION_RULES, ids=lambda rule: rule.name)
def test_it_needs_little_more_memory(rule):
    check_memory(rule, rule.example)
    check_memory(rule, rule.example, dtype="u1")


@each_rule
def test_it_falls_into_no_trap(rule):
    unmet = [e for condition in rule.conditions for e in condition.counterexamples(rule.example)]
    for example in (*rule.traps, *unmet):
        check(rule, example)


@pytest.mark.parametrize(
    ("rule", "condition"),
    [
        pytest.param(rule, condition, id=f"{rule.name}: {condition.words}")
        for rule in RULES
        for condition in rule.conditions
    ],
)
def test_the_harness_fails_without_the_condition(rule, condition):
    others = [each for each in rule.conditions if each is not condition]
    weakened = dataclasses.replace(rule, conditions=others)

    def check_counterexamples():
        for example in condition.counterexamples(rule.example):
            check(weakened, example)

    with pytest.raises(DisagreementError):
        check_counterexamples()
