import os
import subprocess
import sys
import textwrap

import pytest
from hypothesis import settings
from running import Sandbox

from ndprof import OpProfiler

# Tests run side by side, and BLAS threads that wait for a core would upset what replay measures.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _profiler_starts_off():
    yield
    OpProfiler.disable()
    OpProfiler.reset()


@pytest.fixture
def box(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture
def run_program(tmp_path):
    """Run source as a script in a fresh interpreter, and return what it printed."""

    def run(source, *python_options):
        script = tmp_path / "program.py"
        script.write_text(textwrap.dedent(source), encoding="utf-8")
        command = [sys.executable, *python_options, str(script)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def pytest_terminal_summary(terminalreporter):
    for reason in _forbidden_skips(terminalreporter.config):
        terminalreporter.write_line(f"skipped, which NDPROF_NO_SKIPS forbids: {reason}", red=True)


def pytest_sessionfinish(session):
    if _forbidden_skips(session.config):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def _forbidden_skips(config):
    """A test skips where a tool or a device is missing. CI installs them all, and must notice."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not os.environ.get("NDPROF_NO_SKIPS") or reporter is None:
        return []
    reasons = {report.longrepr[2] for report in reporter.stats.get("skipped", [])}
    return sorted(reason for reason in reasons if "needs NumPy" not in reason)
