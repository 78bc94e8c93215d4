"""The line that `keep-freed-memory` writes does to glibc what the rule says."""

import subprocess
import sys

import pytest

from ndprof.graph.context import Context
from ndprof.manual.examples import patches
from ndprof.manual.inputs import Inputs
from ndprof.ops.allocator import has_glibc
from ndprof.rules.rule import example
from ndprof.rules.search import candidates
from ndprof.rules.statements.freed_memory import KEEP_FREED_MEMORY
from ndprof.source.edits import edited
from ndprof.source.module import Project

CHURN = example("return sum(each.sum() for each in [a + k for k in range(20)])", a="array(n)")
COUNTING = """
from resource import RUSAGE_SELF, getrusage

f(a := np.ones(50_000))
before = getrusage(RUSAGE_SELF).ru_minflt
for _ in range(20):
    f(a)
print(getrusage(RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(not has_glibc(), reason="needs glibc")
def test_freed_arrays_are_not_faulted_in_again():
    [candidate] = patches(KEEP_FREED_MEMORY, CHURN, Inputs())
    program = edited(candidate.module.file, candidate.edits) + COUNTING
    faults = int(subprocess.check_output([sys.executable, "-c", program]))
    assert faults < 2000  # as many as one pass has pages


@pytest.mark.skipif(not has_glibc(), reason="needs glibc")
def test_the_line_runs_only_where_the_script_is_the_program(box):
    profile = box.profile("""
        import numpy as np
        def main():
            for k in range(100):
                np.ones(100_000) + k
        if __name__ == "__main__":
            main()
    """)
    [candidate] = candidates(Project(Context(profile.data)), [KEEP_FREED_MEMORY])
    guarded = edited(candidate.module.file, candidate.edits).partition('"__main__":')[2]
    assert guarded.splitlines()[-2:] == ["    np.empty(4_000_000)", "    main()"]


@pytest.mark.skipif(not has_glibc(), reason="needs glibc")
def test_the_line_comes_after_an_import_of_numpy_that_it_adds(box):
    profile = box.profile("""
        from numpy import ones

        for k in range(100):
            ones(100_000) + k
    """)
    [candidate] = candidates(Project(Context(profile.data)), [KEEP_FREED_MEMORY])
    program = edited(candidate.module.file, candidate.edits)
    assert program.index("import numpy as np") < program.index("np.empty(4_000_000)")


@pytest.mark.skipif(not has_glibc(), reason="needs glibc")
def test_the_line_does_not_part_a_statement_from_its_comment(box):
    profile = box.profile("""
        import numpy as np
        # How many.
        count = 100
        for k in range(count):
            np.ones(100_000) + k
    """)
    [candidate] = candidates(Project(Context(profile.data)), [KEEP_FREED_MEMORY])
    program = edited(candidate.module.file, candidate.edits)
    assert "np.empty(4_000_000)\n\n# How many.\ncount = 100" in program
