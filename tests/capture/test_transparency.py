"""The profiled program behaves as it does alone."""

import pytest

PRELUDE = """
import gc, pickle, sys, traceback, tracemalloc, warnings, weakref
import numpy as np
from ndprof import OpProfiler

def observe():
{body}

observed = []
for step in ('warm', 'warm', 'alone', 'enable', 'hot', 'disable'):
    getattr(OpProfiler, step, int)()
    observed.append(observe())
assert OpProfiler.snapshot().total_ops
for profiled in observed[3:]:
    assert profiled == observed[2], (profiled, observed[2])
"""

OBSERVATIONS = {
    "temporary elision": """
        a = np.ones(500_000)
        tracemalloc.start()
        (a * 2 + a) * 3 - a
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return round(peak / a.nbytes)
    """,
    "hashes and equality of builtins": """
        a = np.ones(2)
        builtins = [np.zeros, np.array, np.add.reduce, np.frompyfunc, np.random.rand, len]
        same = a.conj == a.conjugate, a.sum == a.sum, a.sum == a.prod
        return [hash(f) for f in builtins], np.zeros.__hash__(), same
    """,
    "introspection and pickling": """
        things = [np.zeros, np.add, np.sum, np.ones, np.ndarray.sum]
        return [(type(f), repr(f), f.__doc__, pickle.dumps(f)) for f in things], type(np.ones(1))
    """,
    "warning locations": """
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            np.ones(2) / 0
            np.mean(np.empty(0))
            np.ones(2, complex).astype(float)
        return [(str(w.message), w.filename, w.lineno) for w in caught]
    """,
    "tracebacks": """
        texts = []
        a = np.ones(2)
        for statement in ("a + np.ones(3)", "a[5]", "np.sum(a, 4)", "np.ones(-1)", "del a[0]",
                          "a[::0]", "a.fill()", "np.add(**{1: 2})", "np.random.rand('x')",
                          "a[0] = 'x'", "np.full(2, 'x', float)", "import nothing_by_this_name"):
            try:
                exec(statement)
            except Exception:
                texts.append(traceback.format_exc())
        return texts
    """,
    "recursion depth": """
        a, deepest = np.ones(2), [0]
        def dive(depth):
            np.sum(a + a); np.ones(1)
            deepest[0] = depth
            dive(depth + 1)
        try:
            dive(0)
        except RecursionError:
            return deepest
    """,
    "lifetimes of arrays, frames and code": """
        class Local: pass
        def function(local):
            return np.ones(3) + 1
        local, code = Local(), compile("np.ones(2)", "<made>", "eval")
        array = function(local)
        eval(code, globals(), {})
        function_of_ufunc = lambda x: x
        np.frompyfunc(function_of_ufunc, 1, 1)(array)
        array.resize(10)
        counts = sys.getrefcount(array), weakref.getweakrefcount(array)
        references = [weakref.ref(x) for x in (array, local, code, function_of_ufunc)]
        del array, local, code, function_of_ufunc
        return counts, [reference() for reference in references]
    """,
    "calls of the program's own methods": """
        seen = []
        class Spy(np.ndarray):
            def __getattribute__(self, name):
                seen.append(name)
                return super().__getattribute__(name)
        class Index:
            def __index__(self):
                seen.append("index")
                return 1
        class Integer(np.int64):
            __index__ = Index.__index__
        a = np.ones((30, 30)).view(Spy)
        a + a; a[Index():]; a[Integer(1):]; a.sum(Integer(1)); np.zeros(Index())
        return seen
    """,
    "trace and profile events": """
        events = []
        def note(frame, event, argument):
            events.append((frame.f_code.co_name, event))
        sys.setprofile(note)
        np.sum(np.ones(3) + 1); np.zeros(2)[0]
        sys.setprofile(None)
        return events
    """,
    "locals of NumPy's functions": """
        with np.printoptions(precision=2):
            return repr(np.full(2, 1 / 3))
    """,
    "a frame of NumPy's that dies in a cycle": """
        def fail():
            try:
                np.full(3, [1, 2])
            except ValueError as error:
                error.itself = error
                return error.__traceback__.tb_next.tb_frame.f_code.co_name
        names = [fail() for _ in range(3)]
        gc.collect()
        return names
    """,
    "objects that the collector sees": """
        np.ones(3) + 1
        return [kind for kind in map(type, gc.get_objects()) if kind.__name__ in ("Row", "Site")]
    """,
    "collections and small integers": """
        grown = np.append(np.ones(1), 1)
        gc.collect()
        before = gc.get_stats()[0]["collections"], sys.getrefcount(7)
        for _ in range(500):
            grown = np.append(grown, np.ones(7))
        return gc.get_stats()[0]["collections"] - before[0], sys.getrefcount(7) - before[1]
    """,
    "random streams": """
        np.random.seed(1)
        return np.random.rand(3).tolist(), np.random.default_rng(1).normal(size=3).tolist()
    """,
}


@pytest.mark.parametrize("name", OBSERVATIONS)
def test_same_with_and_without_the_profiler(name, run_program):
    assert run_program(PRELUDE.format(body=OBSERVATIONS[name])) == ""
