"""How much slower real programs run under the profiler, through each way in.

    python bench/slowdown.py [--interfaces] [NAME ...]

Through the API, runs alternate between off and on, and a figure is the median ratio.
`--interfaces` times whole processes that run all the programs
once, so those figures include start-up, replay and the report.
"""

import argparse
import io
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from pathlib import Path

from real_programs import PROGRAMS, Job
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from ndprof import OpProfiler, print_dashboard

SCALES = {"small": 1, "large": 16}
TARGETS = {"small": 1.15, "large": 1.05}
SECONDS_EACH = 2
SCRIPT = """
import sys, warnings
sys.path.insert(0, {folder!r})
from real_programs import PROGRAMS
def test_all():
    warnings.simplefilter("ignore")
    for make in PROGRAMS.values():
        make({scale})()
if __name__ == "__main__":
    test_all()
"""
RUN = "exec(open('test_job.py').read())"
INTERFACES = {
    "ndprof run": (["test_job.py"], ["-m", "ndprof", "run", "test_job.py"]),
    "pytest": (["-m", "pytest"], ["-m", "pytest", "--opprof"]),
    "%ndprof": (
        ["-m", "IPython", "-c", RUN],
        ["-m", "IPython", "--ext=ndprof", "-c", f"%ndprof {RUN}"],
    ),
}


def measure(job: Job) -> tuple[float, int, float, float]:
    """Return the seconds alone, the ops, the slowdown, and the seconds that the dashboard takes."""
    job()
    alone, ratios = [], []
    deadline = time.perf_counter() + SECONDS_EACH
    while len(ratios) < 5 or time.perf_counter() < deadline:
        alone.append(timeit.timeit(job, "gc.enable()", number=1))
        with OpProfiler() as run:  # a new one, so that each run pays for making its rows
            ratios.append(timeit.timeit(job, "gc.enable()", number=1) / alone[-1])
    report = timeit.timeit(lambda: print_dashboard(run.profile, file=io.StringIO()), number=1)
    return statistics.median(alone), run.profile.total_ops, statistics.median(ratios), report


def time_interfaces(scale: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        script = SCRIPT.format(folder=str(Path(__file__).parent.resolve()), scale=scale)
        Path(folder, "test_job.py").write_text(script)

        def seconds(arguments: list[str]) -> float:
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, *arguments], cwd=folder, capture_output=True, check=True
            )
            return time.perf_counter() - start

        for name, commands in INTERFACES.items():
            alone, profiled = map(
                min, zip(*(map(seconds, commands) for _ in range(3)), strict=True)
            )
            print(f"  {name}: {alone:.1f} s alone, {profiled:.1f} s with the report")


def main() -> None:
    parser = argparse.ArgumentParser(description="The slowdown of real programs.")
    parser.add_argument("names", nargs="*", default=list(PROGRAMS))
    parser.add_argument("--interfaces", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    for title, scale in SCALES.items():
        print(f"{title} inputs")
        if options.interfaces:
            time_interfaces(scale)
            continue
        rows = [(name, *measure(PROGRAMS[name](scale))) for name in options.names]
        headers = ["program", "seconds alone", "ops", "slowdown", "dashboard seconds"]
        print(tabulate(rows, headers, floatfmt=".3f", intfmt=","))
        mean = statistics.geometric_mean(row[3] for row in rows)
        print(f"geometric mean {mean:.3f}x (target: {TARGETS[title]}x)\n", flush=True)


if __name__ == "__main__":
    main()
