"""Chains of subscripts and of functions along axes mean in a batch what they meant in one pass."""

import random

import numpy as np
import pytest
from rule_harness import check

from ndprof.rules.registry import rule_named
from ndprof.rules.rule import example

_START = """
order, keep = np.array([2, 0, 1]), np.array([True, False, True])
pairs, weights = np.array([[0, 1], [2, 0], [1, 1]]), np.array([1.0, -2.0, 0.5])
"""
_INDICES = [
    *("i", "i", "j", "0", "-1", ":", ":", ":", "1:", "::-1", "None", "i : i + 1", "j : j + 2"),
    *("order", "order[i]", "keep", "pairs", "pairs[i]", "(order + i) % 3", "[j, 0]"),
]
_ALONG = "cumsum sum max argmax mean std sort argsort flip diff expand_dims linalg.norm".split()  # noqa: SIM905
_MOVES = [
    *(f"np.{name}({{a}}, axis={{axis}})" for name in _ALONG),
    *("np.roll({a}, i, axis={axis})", "np.roll({a}, j)", "np.roll({a}, 1, axis={axis})"),
    *("{a}.max(axis={axis}, keepdims=True)", "{a}.sum(axis=(0, {axis}))", "{a}.sum()"),
    *("np.swapaxes({a}, 0, {axis})", "np.moveaxis({a}, {axis}, 0)", "{a}.T"),
    *("{a}.ravel()", "{a}.reshape(3, -1)", "np.take({a}, order, axis={axis})"),
    *("np.trace({a})", "np.diagonal({a})", "np.diag({a})", "np.triu({a})", "np.tile({a}, 2)"),
    *("np.repeat({a}, 2, axis={axis})", "np.outer({a}, {b})", "np.cross({a}, {b})"),
    *("({a} * (i + 1))", "({a} * {b})", "({a} - weights)", "np.where({a} > 1, {b}, j)"),
    *("({a} @ {b})", "np.dot({a}, {b})", "({a} @ weights)", "np.inner({a}, {b})"),
    *("np.tensordot({a}, {b}, 1)", "np.einsum('...k,k->...', {a}, weights)"),
    *("np.stack([{a}, {b}], axis={axis})", "np.concatenate([{a}, {b}], axis={axis})"),
    *("np.array([{a}, {b}])", "np.hstack([{a}, {b}])", "np.vstack([{a}, {b}])"),
    *("({a} * len({b}))", "({a} + {b}.shape[{axis}])", "({a} + {b}.size + {b}.ndim)"),
]
_PASSES = [{"i": i, "j": j} for i in range(3) for j in range(2)]


def _chain(draw, steps, *, only_subscripts=False):
    code = "a"
    for _ in range(steps):
        if only_subscripts or draw.random() < 0.6:
            items = draw.choices(_INDICES, k=draw.randint(1, 3))
            if draw.random() < 0.15:
                items.insert(draw.randint(0, len(items)), "...")
            code += f"[{', '.join(items)}]"
        else:
            other = _chain(draw, draw.randint(1, 2), only_subscripts=True)
            code = draw.choice(_MOVES).format(a=code, b=other, axis=draw.choice([0, 1, 2, -1]))
    return code


def _runnable(draw, *, only_subscripts):
    """Return an expression that depends on `i`, and the one shape that it has in every pass."""
    names = {"np": np, "a": np.ones((3, 3, 3, 3))}
    exec(_START, names)
    while True:
        code = _chain(draw, draw.randint(1, 4), only_subscripts=only_subscripts)
        try:
            shapes = {np.shape(eval(code, names | each)) for each in _PASSES}
        except (AttributeError, IndexError, TypeError, ValueError, Warning):
            continue
        if "i" in compile(code, "", "eval").co_names and len(shapes) == 1:
            shape = shapes.pop()
            if 0 < np.prod(shape) < 2000:
                return code, (3, 2, *shape)


#: `place` is made of subscripts alone. `table[i, j]` has the shape of the first that a body names.
_BODIES = [
    "table[i, j] = {value}",
    "table[0, j] += {value}",
    "b = {value}; table[i, j] = b * b",
    "if a[i, j, 0, 0] > 1: table[i, j] = {value}",
    "table[i, j] = {value} if a[j, i, 0, 0] > 1 else -1",
    "table[0, 0] = np.maximum(table[0, 0], {value})",
    "b = {value}; b = b + table[i, j]; table[i, j] = b.T.T[...]",
    "b = ({value}) * 1.0; b *= 2; table[i, j] = b",
    "b = np.zeros_like(table[i, j]); b[...] = {value}; table[i, j] = b - b.mean()",
    "total = total + {value}",
    "if np.any({value} > 2): total += 1",
    "if np.sum({value}) > total: total = np.sum({value})",
    "items.append({value})",
    "items.append(sum([np.sum({value}) * j for j in range(2)]))",
    "if a[i, j, 0, 0] > 1: {place} = table[i, j]",
    "{place} = table[i, j]",
    "{place} += table[i, j]",
    "{place} = {place} * 2 + table[i, j]",
    "{place} = table[i, j] + np.sum({value})",
    "b = {place}; b += table[i, j]",
    "b = {place}; a[i, j] += 1; table[i, j] = b",
    "b = {value}; a[i] *= 2; table[i, j] = b",
]
_HEADERS = [
    ("i in range(3)", "j in range(2)"),
    ("j in range(2)", "i in range(3)"),
    ("i in range(2, -1, -1)", "j in range(i)"),
    ("i in order", "j in range(2)"),
]


def loop(seed):
    draw = random.Random(seed)
    body, (outer, inner) = draw.choice(_BODIES), draw.choice(_HEADERS)
    place, place_shape = _runnable(draw, only_subscripts=True)
    value, value_shape = _runnable(draw, only_subscripts=False)
    shape = place_shape if "{place}" in body else value_shape
    table = f"table = np.arange({np.prod(shape)}.0).reshape({shape})"
    steps = body.format(place=place, value=value).replace("; ", "\n        ")
    nest = f"for {outer}:\n    for {inner}:\n        {steps}"
    code = f"{_START}{table}\ntotal, items = 0.0, []\n{nest}\nreturn table, total, items"
    return example(code, a="array(3, 3, 3, 3)")


@pytest.mark.filterwarnings("error::DeprecationWarning")
@pytest.mark.parametrize("first", range(0, 200, 50))
def test_each_patch_gives_what_the_loop_gave(first):
    rule = rule_named("batch-loop")
    assert sum(bool(check(rule, loop(seed))) for seed in range(first, first + 50)) >= 10
