"""How well a finding predicts what its patch gains, on public kernels.

    python bench/predictions.py CHECKOUT ... [--minutes N]

The checkouts are those of `loop_kernels.py`. Each kernel is profiled, its first safe patch is
applied to a copy, and both are timed without the profiler. Gains are shares of the kernel's time.
"""

import argparse
import copy
import os
import pickle
import random
import runpy
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from loop_kernels import agree, load, names_in, timed
from tabulate import tabulate

from ndprof import OpProfiler

#: A kernel is called again until this much is profiled, so that its lines get enough samples.
PROFILED_SECONDS = 0.2
#: Smaller gains are lost in the noise of the timings.
LEAST_SHARE = 0.1


def compare(checkout: Path, name: str, folder: Path) -> list[object] | None:
    """Return a kernel's row, or None if it does not run or has no such patch."""
    source, function_name, inputs = load(checkout, name)
    shutil.copy(source, folder / "kernel.py")
    (folder / "inputs.pickle").write_bytes(pickle.dumps(inputs))
    if (old := timed(folder, function_name)) is None:
        return None
    function = runpy.run_path(str(folder / "kernel.py"))[function_name]
    calls = min(max(round(PROFILED_SECONDS / old[0]), 1), 20)
    copies = [copy.deepcopy(inputs) for _ in range(calls)]
    os.chdir(folder)
    with OpProfiler() as run:
        for arguments in copies:
            function(*arguments)
    finding = next((each for each in run.profile.findings() if each.safety == "safe"), None)
    if (
        finding is None
        or (predicted := 1e9 * finding.lost_seconds / run.profile.run_ns) < LEAST_SHARE
    ):
        return None
    subprocess.run(["git", "apply"], input=finding.patch, text=True, check=True)
    new = timed(folder, function_name)
    if new is None or not agree(old[1], new[1]):
        raise SystemExit(f"the safe patch of {finding.rule} changes the result of {name}")
    return [name, finding.rule, finding.measured, predicted, 1 - new[0] / old[0]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkouts", nargs="+", type=Path)
    parser.add_argument("--minutes", type=float, default=30, help="start no kernel after this")
    args = parser.parse_args()
    kernels = [(path.resolve(), name) for path in args.checkouts for name in names_in(path)]
    random.Random(0).shuffle(kernels)
    deadline, start, rows = time.monotonic() + 60 * args.minutes, Path.cwd(), []
    for checkout, name in (each for each in kernels if time.monotonic() < deadline):
        with tempfile.TemporaryDirectory() as folder:
            rows += filter(None, [compare(checkout, name, Path(folder))])
            os.chdir(start)
    print(
        tabulate(sorted(rows), ["kernel", "rule", "measured", "predicted", "real"], floatfmt=".0%")
    )
    errors = [abs(predicted - real) for *_, predicted, real in rows]
    print(
        f"median error {100 * statistics.median(errors):.0f} points, worst {100 * max(errors):.0f}"
    )


if __name__ == "__main__":
    main()
