"""A formula in blocks suits any shape, and still reads as one line."""

from ndprof.manual.examples import patches
from ndprof.manual.inputs import Inputs
from ndprof.rules.rule import example
from ndprof.rules.statements.blocks import CACHE_BLOCKS


def test_the_height_of_a_block_does_not_depend_on_the_shape_that_ran():
    case = example("return 0.5 * (a - 1) ** 2 + a", a="array(n, m)")
    wide, tall = (patches(CACHE_BLOCKS, case, Inputs(sizes=s)) for s in [(2, 9000, 1), (900, 2, 1)])
    assert wide[0].edits == tall[0].edits


def test_many_named_steps_are_not_joined():
    steps = [f"t{k} = a * {k} + 1" for k in range(6)]
    code = "\n".join([*steps, "return t0 * t1 + t2 * t3 + t4 * t5"])
    assert not patches(CACHE_BLOCKS, example(code, a="array(n, m)"), Inputs())
