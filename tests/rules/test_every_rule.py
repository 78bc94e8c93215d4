"""Every source rule keeps the contract of a patch, and needs each of its conditions."""

import dataclasses

import pytest
from rule_harness import DisagreementError, check, check_widely

from ndprof.rules.registry import source_rules

RULES = source_rules()
each_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)


@each_rule
def test_it_patches_its_examples_rightly(rule, tmp_path):
    for example in (rule.example, *rule.more_examples):
        assert check(rule, example, tmp_path), f"no patch for {example.code}"


@each_rule
def test_it_is_right_on_other_types(rule, tmp_path):
    check_widely(rule, rule.example, tmp_path)


@each_rule
def test_it_falls_into_no_trap(rule, tmp_path):
    unmet = [e for condition in rule.conditions for e in condition.counterexamples(rule.example)]
    for example in (*rule.traps, *unmet):
        check(rule, example, tmp_path)


@pytest.mark.parametrize(
    ("rule", "condition"),
    [
        pytest.param(rule, condition, id=f"{rule.name}: {condition.words}")
        for rule in RULES
        for condition in rule.conditions
    ],
)
def test_the_harness_fails_without_the_condition(rule, condition, tmp_path):
    others = [each for each in rule.conditions if each is not condition]
    weakened = dataclasses.replace(rule, conditions=others)

    def check_counterexamples():
        for example in condition.counterexamples(rule.example):
            check(weakened, example, tmp_path)

    with pytest.raises(DisagreementError):
        check_counterexamples()
