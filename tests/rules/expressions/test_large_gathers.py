"""A gather of narrow elements lists no more positions than a patch has memory for."""

import tracemalloc

import numpy as np

from ndprof.manual.examples import function_of, patches
from ndprof.manual.inputs import Inputs
from ndprof.rules.registry import rule_named
from ndprof.rules.rule import example
from ndprof.source.edits import edited


def test_a_large_enlargement_of_an_image_needs_no_flat_positions():
    case = example("return a[i[:, None], i]", a="array(n, n, dtype='u1')", i="indices(k, below=n)")
    [candidate] = patches(rule_named("take-for-pairs"), case, Inputs())
    enlarge = function_of(edited(candidate.module.file, candidate.edits))
    tracemalloc.start()
    try:
        result = enlarge(np.ones((60, 60), "u1"), np.arange(6000) // 100)
        assert tracemalloc.get_traced_memory()[1] < 2 * result.nbytes
    finally:
        tracemalloc.stop()
