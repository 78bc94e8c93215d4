"""A function may also have run on lists, which leaves no row. A generator runs where it is read."""

import pytest

from ndprof.manual.examples import patches
from ndprof.manual.inputs import Inputs
from ndprof.rules.registry import rule_named
from ndprof.rules.rule import example

GENERATOR = """
def cubes(a):
    for i in range(len(a)):
        a[i] = a[i] ** 3
    yield a

def rows(a, i):
    yield a[i]

def pick(a, i):
    return a[i]

def relayed(a):
    yield from cubes(a)

def drain(items):
    return list(items)
"""


def safe_patches(code, rule="batch-loop"):
    case = example(code, GENERATOR, a="array(n)", b="array(n, 3)", i="indices(m, below=n)")
    found = patches(rule_named(rule), case, Inputs())
    return [each for each in found if not each.rewrite.assumption]


READINGS = [
    "for each in {}:\n    pass",
    "for _, each in enumerate({}):\n    pass",
    "list({})",
    "next({})",
    "[each for each in {}]",
    "list(each for each in {})",
    "[only] = {}",
    "items = {}\nfor each in items:\n    pass",
    "drain(items={})",
]


@pytest.mark.parametrize("reading", READINGS)
def test_a_generator_that_only_had_arrays_is_patched_safely(reading):
    assert safe_patches(reading.format("cubes(a)"))
    assert safe_patches(reading.format("rows(b, i)"), "take-for-rows")


def test_several_generators_that_had_arrays_are_patched_safely():
    assert safe_patches("list(cubes(a))\nlist(relayed(a + 1))")


@pytest.mark.parametrize("reading", READINGS)
def test_a_generator_that_also_had_a_list_is_not(reading):
    assert not safe_patches("list(cubes(a))\n" + reading.format("cubes([1, 2])"))
    assert not safe_patches("list(rows(b, i))\n" + reading.format("rows([1], 0)"), "take-for-rows")


@pytest.mark.parametrize(
    "code",
    [
        "list(zip(cubes(a), cubes([1, 2])))",
        "for each in [cubes(a), cubes([1, 2])]:\n    list(each)",
        "items = cubes([1, 2])\nfor _ in range(2):\n    list(items)\n    items = cubes(a)",
    ],
)
def test_nor_are_generators_that_the_run_cannot_tell_apart(code):
    assert not safe_patches(code)


@pytest.mark.parametrize("use", ["if {}:\n    pass", "{} or 1", "1 if {} else 2"])
def test_a_call_on_a_list_is_noticed_in_a_test(use):
    assert safe_patches("pick(b, i)\n" + use.format("len(pick(b, i))"), "take-for-rows")
    assert not safe_patches("pick(b, i)\n" + use.format("pick([1], 0)"), "take-for-rows")
