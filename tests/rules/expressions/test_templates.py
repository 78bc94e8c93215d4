"""A template is written in the user's own terms, wherever the expression stands."""

import ast
import tracemalloc

import numpy as np
import pytest
from rule_harness import check

from ndprof.manual.examples import function_of, patches
from ndprof.manual.inputs import Inputs
from ndprof.replay.allowed import is_pure_code
from ndprof.rules.registry import rule_named, source_rules
from ndprof.rules.rule import example
from ndprof.source.edits import edited

CUBE = rule_named("power-by-multiplying")
UNIQUE = rule_named("unique-of-integers")
INTEGERS = "array(n, dtype='i8')"


def patched(rule, case):
    candidate = patches(rule, case, Inputs())[0]
    return edited(candidate.module.file, candidate.edits)


@pytest.mark.parametrize(
    "code",
    [
        "return (x + 1) ** 3",
        "return [(x + i) ** 3 for i in range(2)]",
        "return (lambda y: (y + 1) ** 3)(x)",
        "return (x + 1) ** 3 if len(x) else x",
        "if len(x): x = (x + 1) ** 3\nreturn x",
        "values = 2\nreturn (x + values) ** 3, values",
    ],
)
def test_an_operand_that_is_used_again_is_computed_once(code):
    case = example(code, x="array(n)")
    assert check(CUBE, case)
    sums = [node for node in ast.walk(ast.parse(patched(CUBE, case))) if type(node) is ast.Add]
    assert len(sums) == 1


@pytest.mark.parametrize(
    "code",
    [
        "return np.random.random(len(x)) ** 3",
        "return np.random.random() + np.random.random(len(x)) ** 3",
        "return [y for y in (x + 1) ** 3]",
        "return [np.random.random(2) ** 3 for _ in x]",
        "return len(x) > 1 and np.random.random(2) ** 3",
    ],
)
def test_draws_keep_their_number_and_their_order(code):
    check(CUBE, example(code, x="array(n)"))


@pytest.mark.parametrize(
    ("preamble", "call"),
    [
        ("import numpy as xp", "xp.unique"),
        ("from numpy import unique as distinct", "distinct"),
        ("from numpy import *", "unique"),
    ],
)
def test_any_import_of_numpy_is_understood(preamble, call):
    assert check(UNIQUE, example(f"return {call}(a)", preamble, a=INTEGERS))


def test_a_comment_inside_a_call_stays():
    case = example("return np.unique(  # the ids\n    a,  # all of them\n)", a=INTEGERS)
    assert check(UNIQUE, case)
    assert {"# the ids", "# all of them"} <= {
        line[line.index("#") :] for line in patched(UNIQUE, case).splitlines() if "#" in line
    }


def test_a_long_sliding_window_is_not_copied():
    case = example(
        "return sliding_window_view(x, len(taps), axis=1) @ taps",
        "from numpy.lib.stride_tricks import sliding_window_view",
        x="array(n, m)",
        taps="array(k)",
    )
    function = function_of(patched(rule_named("stack-of-small-products"), case))
    x, taps = np.ones((20, 4000)), np.ones(500)
    tracemalloc.start()
    function(x, taps)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * x.nbytes


@pytest.mark.parametrize(
    ("dtype", "scale", "is_safe"), [("f8", "d", True), ("f4", "3", True), ("f4", "d", False)]
)
def test_scales_are_folded_only_where_their_product_fits(dtype, scale, is_safe):
    case = example(f"return a * 4 * {scale} * {scale}", a=f"array(n, dtype={dtype!r})", d="1e2")
    (candidate,) = patches(rule_named("fold-scalars"), case, Inputs())
    assert is_safe == (not candidate.rewrite.assumption)


def test_patches_share_one_helper():
    case = example("return np.unique(a), np.unique(a + 1)", a=INTEGERS)
    found = [c for c in patches(UNIQUE, case, Inputs()) if c.rewrite.variant == "unique_by_sorting"]
    tree = ast.parse(edited(found[0].module.file, [edit for c in found for edit in c.edits]))
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    assert (len(found), names) == (2, ["_unique_by_sorting", "f"])


def test_replay_may_run_every_benchmark():
    for rule in source_rules(ignored=["compile-with-numba"]):
        for candidate in patches(rule, rule.example, Inputs()):
            if benchmark := candidate.rewrite.benchmark:
                assert is_pure_code(benchmark.old), benchmark.old
                assert is_pure_code(benchmark.new), benchmark.new
