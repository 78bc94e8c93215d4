"""Tracers, profilers and debuggers see the same beside ndprof, and it counts the same."""

import sys
import textwrap

import pytest

PROGRAM = """
import io, sys
import numpy as np
from ndprof import OpProfiler

def work():
    a = np.ones((50, 50))
    for _ in range(3):
        a = a + np.full(50, np.sum(a))
    return a

def observe():
{body}

work()
alone = observe()
with OpProfiler() as run:
    profiled = observe()
assert profiled == alone, (profiled, alone)
assert alone
print(dict(sorted(run.profile.op_counts.items())))
"""
TOOLS = {
    "coverage": """
        import coverage
        tool = coverage.Coverage(data_file=None, branch=True, include=[__file__])
        tool.start(); work(); tool.stop()
        return sorted(tool.get_data().arcs(__file__))
    """,
    "cProfile": """
        import cProfile, pstats
        tool = cProfile.Profile()
        tool.runcall(work)
        return {key: value[:2] for key, value in pstats.Stats(tool).stats.items()}
    """,
    "pdb": """
        import pdb
        commands, screen = io.StringIO("step\\n" * 150 + "continue\\n"), io.StringIO()
        pdb.Pdb(stdin=commands, stdout=screen, nosigint=True, readrc=False).runcall(work)
        return [line for line in screen.getvalue().splitlines() if line.startswith("-> ")]
    """,
    "tracemalloc": """
        import tracemalloc
        tracemalloc.start()
        kept = work()
        arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
        traces = tracemalloc.take_snapshot().filter_traces([arrays]).traces
        tracemalloc.stop()
        return [(trace.size, trace.traceback[0].lineno) for trace in traces]
    """,
}


@pytest.mark.parametrize("tool", TOOLS)
def test_beside(tool, run_program):
    printed = run_program(PROGRAM.format(body=TOOLS[tool]))
    counts = eval(printed)
    assert [counts[name] for name in ("add", "full", "ones", "sum")] == [3, 3, 1, 3]


def test_a_subinterpreter_is_refused_and_the_main_one_goes_on(run_program):
    module = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
    inner = textwrap.dedent("""
        for _ in range(100):
            hash(len), compile("1", "", "eval")
        try:
            import ndprof.capture.core.state
        except ImportError as error:
            print("refused", "interpreter" in str(error), flush=True)
    """)
    printed = run_program(f"""
        import {module} as interpreters, numpy as np
        from ndprof import OpProfiler
        OpProfiler.enable()
        other = interpreters.create()
        interpreters.run_string(other, {inner!r})
        interpreters.destroy(other)
        np.ones(1)
        print(OpProfiler.snapshot().total_ops)
    """)
    assert printed == "refused True\n1\n"
