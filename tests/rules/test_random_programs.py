"""On random programs full of views, writes and helpers, safe patches leave the result alone."""

import random
import textwrap

import pytest
from rule_harness import check, check_together

from ndprof.rules.registry import rule_named, source_rules
from ndprof.rules.rule import Example

RULES = [rule for rule in source_rules() if ".statements." in rule.replacement.__module__]
PREAMBLE = """
class Box:
    pass

def scaled(x):
    return x * 2

def same(x):
    return x

def bump(x, wanted=True):
    if wanted:
        x += 1

def keep(box, x):
    box.held = x
"""
INPUTS = {"a": "array(n, n)", "b": "array(n, n)", "flag": "n > 4"}
NAMES = ["a", "b", "c", "d"]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.written = []

    def name(self):
        return self.random.choice(NAMES)

    def view(self):
        x = self.name()
        views = [x, x, x, f"{x}.T", f"{x}[::-1]", f"same({x})", f"np.asarray({x})", "box.held"]
        return self.random.choice([*views, "kept[-1]", f"({x} if flag else {self.name()})"])

    def value(self, depth=2):
        if self.written and self.random.random() < 0.3:
            return self.random.choice(self.written)
        if not depth:
            return self.random.choice([self.name(), self.view()])
        x, y = self.value(depth - 1), self.value(self.random.randrange(depth))
        forms = [f"({x} + {y})", f"({x} * 0.5)", f"np.sin({x})", f"({x} - {y})", f"scaled({x})"]
        self.written.append(self.random.choice([*forms, "np.zeros(a.shape)", f"{x}.copy()"]))
        return self.written[-1]

    def statement(self, depth):
        x, value = self.name(), self.value(self.random.randint(1, 2))
        simple = [
            *[f"{x} = {value}"] * 5,
            f"{x} = {self.view()}",
            f"{x} = {x} + 1",
            f"{x} += {value}",
            f"{x}[:1] = {value}[:1]",
            f"np.negative({x}, {self.name()})",
            f"{x}, {self.name()} = {self.name()}, {value}",
            f"bump({self.view()}, not flag)",
            f"keep(box, {x})",
            f"box.held = {value}",
            f"kept.append({self.random.choice([x, value])})",
            *[f"total += {value}.sum()"] * 3,
            f"total += sum([{value}.sum() for _ in range(2)])",
        ]
        if not depth or self.random.random() < 0.6:
            return self.random.choice(simple)
        header = ["for _ in range(3):"] * 3 + ["if flag:", "if not flag:", f"for row in {x}[:2]:"]
        header = self.random.choice(header)
        body = self.block(depth - 1) + ("\nrow *= 0.5" if "row" in header else "")
        return f"{header}\n{textwrap.indent(body, '    ')}"

    def block(self, depth):
        return "\n".join(self.statement(depth) for _ in range(self.random.randint(2, 4)))

    def program(self):
        start = "c, d = a + b, a - b\nbox, kept, total = Box(), [c * 2], 0.0\nbox.held = d * 2"
        results = ", ".join(self.random.sample([*NAMES, "kept", "box.held"], 2))
        return f"{start}\n{self.block(2)}\nreturn total, {results}"


@pytest.mark.parametrize("batch", range(4))
def test_safe_patches_keep_the_result(batch):
    programs = [Writer(seed).program() for seed in range(6 * batch, 6 * (batch + 1))]
    examples = [Example(program, INPUTS, PREAMBLE) for program in programs]
    assert sum(check(rule, example) for example in examples for rule in RULES) > 5


@pytest.mark.parametrize("batch", range(4))
def test_patches_that_are_made_together_keep_the_result(batch):
    rules = [*RULES, rule_named("needless-copy")]
    programs = [Writer(seed).program() for seed in range(25 * batch, 25 * (batch + 1))]
    assert max(check_together(rules, Example(each, INPUTS, PREAMBLE)) for each in programs) > 1
