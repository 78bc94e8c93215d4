"""What `pytest --opprof` adds to trivial tests, to NumPy's `lib` suite and to call-heavy suites.

Usage: python bench/pytest_overhead.py [trivial | numpy [MODULE...] | heavy [MODULE...]]
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

TESTS = 5000
ROUNDS = 2
HEAVY = ("scipy.optimize.tests.test_optimize", "scipy.stats.tests.test_morestats")
SUITE = """
import numpy as np
import pytest

a = np.ones(8)

@pytest.mark.parametrize("n", range({tests}))
def test_trivial(n):
    {body}
"""


def cpu_seconds(folder: str, *arguments: str) -> float:
    """Run pytest. Its CPU time varies less with the machine's load than its wall time."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(done.stdout[-3000:] + done.stderr[-3000:])
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(folder: str, *arguments: str) -> tuple[float, float]:
    """Return the best times without and with the flag, taken in turns."""
    times = [
        (cpu_seconds(folder, *arguments), cpu_seconds(folder, *arguments, "--opprof"))
        for _ in range(ROUNDS)
    ]
    return min(plain for plain, _ in times), min(profiled for _, profiled in times)


def trivial_tests(folder: str) -> None:
    for title, body in (("no ops", "assert n >= 0"), ("two ops", "assert (a + n).sum() > 0")):
        Path(folder, "test_trivial.py").write_text(SUITE.format(tests=TESTS, body=body))
        plain, profiled = compare(folder, "test_trivial.py")
        added_ms = (profiled - plain) / TESTS * 1000
        print(
            f"{TESTS:,} tests with {title}: {plain:.1f} s, {profiled:.1f} s with --opprof; "
            f"adds {added_ms:.2f} ms a test (target: under 1 ms)"
        )


def numpy_suite(folder: str, modules: list[str]) -> None:
    plain, profiled = compare(folder, "--pyargs", *modules)
    print(
        f"{' '.join(modules)}: {plain:.1f} s, {profiled:.1f} s with --opprof; "
        f"adds {profiled / plain - 1:.0%} (target: under 10%)"
    )


def heavy_suite(folder: str, modules: Sequence[str]) -> None:
    chosen = ("-m", "not slow and not xslow", "--pyargs", *modules)
    plain = cpu_seconds(folder, *chosen)
    saved = cpu_seconds(folder, *chosen, "--opprof-save=suite.ndprof")
    print(
        f"{' '.join(modules)}: {plain:.1f} s, {saved:.1f} s with --opprof-save; "
        f"{saved / plain:.2f}x (target: 1.5x)"
    )


def main() -> None:
    which, *modules = sys.argv[1:] or ["all"]
    with tempfile.TemporaryDirectory() as folder:
        if which in ("all", "trivial"):
            trivial_tests(folder)
        if which in ("all", "numpy"):
            numpy_suite(folder, modules or ["numpy.lib"])
        if which in ("all", "heavy"):
            heavy_suite(folder, modules or HEAVY)


if __name__ == "__main__":
    main()
