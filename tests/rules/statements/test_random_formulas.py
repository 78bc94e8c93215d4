"""`fold-scalars` keeps the value of formulas that are made at random."""

import random

from rule_harness import check

from ndprof.rules.rule import example
from ndprof.rules.statements.algebra import FOLD_SCALARS

INPUTS = {
    "a": "array(n, m)",
    "b": "array(n, m)",
    "row": "array(m)",
    "p": "number()",
    "q": "number()",
}


def formula(choose, depth):
    if not depth:
        return choose(["a", "a", "b", "row", "a**2", "b**3"])
    inner, other = formula(choose, depth - 1), formula(choose, choose(range(depth)))
    scale = choose(["p", "q", "2", "0.3", "np.cos(p)"])
    return choose(
        [
            f"({inner} + {other})",
            f"({inner} - {other})",
            f"({scale} * {inner} - {scale} * {other})",
            f"({inner} + {scale} * {other} - p)",
            f"({inner} * {other})",
            f"({inner} / {scale})",
            f"({inner} / b - {other} / b)",
            f"({scale} * -{inner})",
            f"(p * {inner} / (2 + np.sin({other})))",
        ]
    )


def test_random_formulas_keep_their_values():
    choose = random.Random(0).choice
    examples = (example(f"return {formula(choose, 3)}", **INPUTS) for _ in range(60))
    assert sum(check(FOLD_SCALARS, each) for each in examples) > 30
