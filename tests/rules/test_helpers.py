"""A function that a patch has added is not patched to call itself."""

from ndprof.graph.context import Context
from ndprof.rules.registry import rule_named
from ndprof.rules.search import candidates
from ndprof.source.edits import edited
from ndprof.source.module import Project


def test_a_fallback_that_ran_is_left_alone(box):
    def offered(program):
        project = Project(Context(box.profile(program).data))
        return list(candidates(project, [rule_named("take-for-pairs")]))

    [candidate] = offered("""
        import numpy as np

        back = -np.arange(5000) % 50 - 50
        print(np.ones((50, 50))[back, back].sum())
    """)
    assert offered(edited(candidate.module.file, candidate.edits)) == []
