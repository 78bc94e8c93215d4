"""When a change of an array's order in memory is safe."""

import textwrap

import pytest

from ndprof.manual.examples import patches
from ndprof.manual.inputs import Inputs
from ndprof.model.findings import Safety
from ndprof.rules.registry import rule_named
from ndprof.rules.rule import example

LOOP = "b = np.zeros(a.shape)\nfor t in range(a.shape[1]):\n    b[:, t] = a[:, t]\n"
HELPERS = "def total(c):\n    return c.sum()\n\ndef flat(c):\n    c.ravel()[0] = 0\n"


@pytest.mark.parametrize(
    ("after", "safety"),
    [
        ("return b", Safety.SAFE),
        ("return np.exp(b * 2).sum(axis=0)", Safety.SAFE),
        ("return total(b + 1)", Safety.SAFE),
        ("b.ravel()[0] = 1", Safety.ASSUMES),
        ("c = b * 2\nc.reshape(-1)[0] = 1", Safety.SAFE),
        ("flat(b)", Safety.ASSUMES),
        ("return b * 2", Safety.SAFE),
        ("return b.T * 2", Safety.ASSUMES),
        ("return b[0]", Safety.ASSUMES),
        ("return b.strides", Safety.ASSUMES),
        ("return len(b.flatten('K'))", Safety.ASSUMES),
        ("kept = []\nkept.append(b)", Safety.ASSUMES),
    ],
)
def test_safety(after, safety):
    sample = example(LOOP + after, HELPERS, a="array(n, m)")
    found = patches(rule_named("store-by-columns"), sample, Inputs())
    assert [each.safety for each in found] == [safety]


@pytest.mark.parametrize(("after", "count"), [("return b * 2", 1), ("return (b * 2).sum()", 0)])
def test_c_order_comes_back_only_where_the_new_order_would_show(after, count):
    sample = example(LOOP + after, a="array(n, m)")
    [found] = patches(rule_named("store-by-columns"), sample, Inputs())
    assert found.patch.count("np.ascontiguousarray(b * 2)") == count


def test_a_call_with_a_single_column_does_not_keep_an_array_in_c_order():
    helper = "def filled(a):\n" + textwrap.indent(LOOP + "return b.sum()", "    ")
    sample = example("return filled(a), filled(a[:, :1])", helper, a="array(n, m)")
    assert patches(rule_named("store-by-columns"), sample, Inputs())
