"""Any nesting of products, sums and transposes is contracted rightly, or left alone."""

import numpy as np
from rule_harness import check

from ndprof.rules.registry import rule_named
from ndprof.rules.rule import example

INPUTS = {"v": "array(m)", "a": "array(m, m)", "s": "array(m, m)", "t": "array(2, m, m)"}
STEPS = [
    "({} * {})",
    "({} @ {})",
    "np.dot({}, {})",
    "np.inner({}, {})",
    "np.outer({}, v)",
    "np.einsum('...i,...i', {}, {})",
    "({} ** 2)",
    "{}.T",
    "{}[None]",
    "{}[..., None]",
    "{}.swapaxes(0, -1)",
    "{}.sum(0)",
]
ENDS = {
    "{}.sum()": ("sum-of-products", "sum-of-matrix-product"),
    "{}.mean(-1, keepdims=True)": ("sum-of-products", "sum-of-matrix-product"),
    "np.trace({})": ("trace-of-product",),
    "{}.diagonal(0, -2, -1)": ("diagonal-of-product",),
    "{} @ v": ("product-of-product", "matrix-chain-order"),
}


def expression(random, depth):
    if not depth:
        return random.choice(list(INPUTS))
    operands = (expression(random, random.integers(depth)) for _ in range(2))
    return random.choice(STEPS[: 6 if depth == 1 else None]).format(*operands)


def test_random_contractions_keep_the_contract():
    random, count = np.random.default_rng(0), 0
    for end, names in [*ENDS.items()] * 6:
        case = example(f"return {end.format(expression(random, 3))}", **INPUTS)
        count += sum(check(rule_named(name), case) for name in names)
    assert count >= 15
