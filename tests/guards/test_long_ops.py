import re
import sys
import time
import warnings

import numpy as np

from ndprof import OpProfiler

slow = np.frompyfunc(lambda x: time.sleep(0.03), 1, 1)


def test_each_site_is_reported_once_as_a_compiler_would(capsys, monkeypatch, request):
    monkeypatch.chdir(request.path.parent)
    a = np.ones(1)

    def step():
        return "é", slow(a)

    with warnings.catch_warnings(action="error"), OpProfiler(long_op_ms=20):
        monkeypatch.chdir("..")
        step()
        step()
    (line,) = capsys.readouterr().err.splitlines()
    place = f"test_long_ops.py:{step.__code__.co_firstlineno + 1}:21"
    time_ms = re.fullmatch(
        rf"{place}: warning: .+ took ([\d.]+) ms, over the limit of 20 ms: slow\(a\)", line
    )[1]
    assert float(time_ms) >= 30


def test_quick_ops_are_not_reported(capsys):
    with OpProfiler(long_op_ms=60_000):
        np.ones(10) + 1
    assert capsys.readouterr().err == ""


def test_a_python_function_of_numpy_is_reported_at_its_caller(capsys):
    with OpProfiler(long_op_ms=0):
        np.ones(100_000)
    assert re.fullmatch(
        r".*test_long_ops.py:\d+:9: warning: ones took .*: np.ones\(100_000\)\n",
        capsys.readouterr().err,
    )


def test_an_op_in_a_library_also_names_the_users_line(capsys):
    from scipy.special import softmax

    a = np.ones(100_000)
    softmax(a)
    with OpProfiler(long_op_ms=0):
        softmax(a)
    assert re.search(
        r"scipy.*: warning: exp took .*\n.*test_long_ops.py:\d+:9: note: called from softmax\(a\)",
        capsys.readouterr().err,
    )


def test_a_missing_stderr_does_not_stop_the_program(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    with OpProfiler(long_op_ms=0):
        assert np.ones(100_000).sum() == 100_000
