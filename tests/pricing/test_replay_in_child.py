"""A live profile is priced in a process of its own, whose death costs only the measurements."""

import json
import subprocess
import sys

import numpy as np
import pytest
from set_times import with_times

from ndprof import OpProfiler, PenaltyCause
from ndprof.profiler import live_profile


@pytest.fixture
def profile():
    a, b = np.ones((2, 150, 150), int)
    with OpProfiler() as run:
        product = a @ b
    assert product.any()
    return live_profile(with_times(run.profile.data, matmul=3_000_000)).with_replay(60)


def test_the_programs_mocks_do_not_reach_replay(profile, monkeypatch):
    monkeypatch.setattr(np, "matmul", None)
    monkeypatch.setattr("time.perf_counter_ns", lambda: 0)
    (finding,) = profile.findings()
    assert (finding.cause, finding.measured) == (PenaltyCause.BLAS_FALLBACK, True)


def test_a_death_of_the_child_leaves_estimates_and_a_note(profile, monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os; os._exit(9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert [finding.measured for finding in profile.findings()] == [False]
    assert "status 9" in profile.priced.notes[-1]


def test_what_the_child_prints_first_is_no_part_of_its_answer(profile, monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('hello', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert [finding.measured for finding in profile.findings()] == [True]


def test_the_child_is_not_profiled_by_a_run_around_the_program(tmp_path):
    (tmp_path / "program.py").write_text(
        "import time, numpy as np, ndprof\n"
        "with ndprof.OpProfiler() as run:\n"
        "    np.ones((150, 150), int) @ np.ones((150, 150), int), time.sleep(0.01)\n"
        "run.profile.findings()\n"
    )
    command = [sys.executable, "-m", "ndprof", "run", "--json", "--no-replay", "--report=-"]
    done = subprocess.run([*command, "program.py"], cwd=tmp_path, capture_output=True, check=True)
    ops = {op["op"]: op["calls"] for op in json.loads(done.stdout)["ops"]}
    assert ops == {"ones": 2, "matmul": 1}
