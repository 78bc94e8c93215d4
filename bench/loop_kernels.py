"""Compares `ndprof fix`, with and without `--numba`, to `numba.njit` on public kernels.

Give it checkouts of spcl/npbench or of serge-sans-paille/numpy-benchmarks. Each kernel becomes a
program that calls it for a moment. Every figure is the best time of one call, without
compilation, and `njit` counts as 1x where it fails or loses. So that a moment is enough, the
program for `--numba` has started Numba already. Freed memory is kept in every run, since page
faults would else change each figure by chance.
"""

import argparse
import copy
import inspect
import json
import os
import pickle
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import npbench
import numpy as np
from tabulate import tabulate

from ndprof.ops.allocator import allocator_settings

PROGRAM = """\
import copy
import pickle

import numpy as np

import kernel
{imports}
with open("inputs.pickle", "rb") as file:
    inputs = pickle.load(file)
for _ in range({calls}):
    arguments = {arguments}
    result = kernel.{function}(*arguments)
for each in (*(result if isinstance(result, tuple) else [result]), *arguments):
    if isinstance(each, np.ndarray | np.number | float | int):
        print(f"{{np.abs(each).mean():.4g}}")
"""
STARTED = """\
import numba


@numba.njit(cache=True)
def nothing():
    pass


nothing()
"""
#: How long the program calls the kernel, and how long one timing does.
PROGRAM_SECONDS, TIMING_SECONDS = 0.4, 0.2
COMPILE_LIMIT_SECONDS = 120
ENVIRONMENT = {**os.environ, **allocator_settings(), "OPENBLAS_NUM_THREADS": "1"}


def names_in(checkout: Path) -> list[str]:
    files = [*checkout.glob("bench_info/*.json"), *checkout.glob("numpy_benchmarks/*/*.py")]
    return sorted(path.stem for path in files)


def load(checkout: Path, name: str) -> tuple[Path, str, list[Any]]:
    """Return a kernel's file, the name of its function, and its inputs."""
    if (checkout / "bench_info").is_dir():
        [kernel] = npbench.kernels(checkout, [name])
        return kernel.path, kernel.function.__name__, kernel.inputs
    path = checkout / "numpy_benchmarks" / "benchmarks" / f"{name}.py"
    header = dict(re.findall(r"^#\s*(setup|run): (.*)", path.read_text(), re.MULTILINE))
    function, _, arguments = header["run"].partition("(")
    names: dict[str, Any] = {}
    exec(header["setup"], names)
    return path, function, eval(f"(lambda *given: list(given))({arguments}", names)


def time_here(function_name: str, *, compiled: bool) -> None:
    """Print the best time of the kernel in this folder, and keep what it gives."""
    sys.path.insert(0, "")
    names = vars(__import__("kernel"))
    if compiled:
        import numba

        own = {k: f for k, f in names.items() if inspect.isfunction(f) and f.__module__ == "kernel"}
        names.update({key: numba.njit(function) for key, function in own.items()})
    inputs, times = pickle.loads(Path("inputs.pickle").read_bytes()), []
    while len(times) < 3 or (sum(times[1:]) < TIMING_SECONDS and len(times) < 200):
        arguments = copy.deepcopy(inputs)
        started = time.thread_time()
        result = names[function_name](*arguments)
        times.append(time.thread_time() - started)
    Path("outputs.pickle").write_bytes(pickle.dumps((result, arguments)))
    print(min(times[1:]))


def timed(folder: Path, function: str, *options: str) -> tuple[float, Any] | None:
    command = [sys.executable, str(Path(__file__).resolve()), "--time", function, *options]
    try:
        output = run(command, folder, COMPILE_LIMIT_SECONDS)
    except subprocess.SubprocessError:
        return None
    return float(output.split()[-1]), pickle.loads((folder / "outputs.pickle").read_bytes())


def run(command: list[str], folder: Path, seconds: float | None = None) -> str:
    settings: dict[str, Any] = {"capture_output": True, "text": True, "check": True}
    return subprocess.run(command, cwd=folder, env=ENVIRONMENT, timeout=seconds, **settings).stdout


def agree(old: Any, new: Any) -> bool:
    if isinstance(old, list | tuple):
        return len(old) == len(new) and all(map(agree, old, new))
    if np.asarray(old).dtype.kind not in "fc":
        return np.array_equal(old, new)
    scale = np.abs(np.nan_to_num(old, posinf=0, neginf=0)).max(initial=0)
    tolerance = np.finfo(np.asarray(old).dtype).eps ** 0.4
    return np.allclose(old, new, tolerance, tolerance * scale, equal_nan=True)


def measure(checkout: Path, name: str, folder: Path, args: argparse.Namespace) -> list[Any] | None:
    """Return the row of one kernel, or None if it does not run on this NumPy."""
    source, function, inputs = load(checkout, name)
    original = folder / "original"
    original.mkdir(parents=True)
    shutil.copy(source, original / "kernel.py")
    (original / "inputs.pickle").write_bytes(pickle.dumps(inputs))
    if (old := timed(original, function)) is None:
        return None
    compiled = timed(original, function, "--njit") if "njit" in args.compare else None
    row: list[Any] = [name, old[0] * 1e3, None]
    if "njit" in args.compare:
        row[-1] = max(old[0] / compiled[0], 1) if compiled else 1.0
    rules = []
    for mode in "plain", "--numba":
        gain = None
        if mode.strip("-") in args.compare:
            gain = 1.0
            patched = Path(shutil.copytree(original, folder / mode.strip("-")))
            write_program(patched, function, inputs, old, mode)
            if changes := fix(patched, mode, args.budget):
                new = timed(patched, function)
                is_right = new is not None and agree(old[1], new[1])
                gain = old[0] / new[0] if new and is_right else 1.0
                rules += changes if is_right else [f"WRONG with {mode}"]
        row.append(gain)
    return [*row, ", ".join(dict.fromkeys(rules))]


def write_program(
    folder: Path, function: str, inputs: list[Any], timing: tuple[float, Any], mode: str
) -> None:
    """The inputs are copied for each call only if the kernel changes them."""
    seconds, (_, inputs_after) = timing
    arguments = "inputs"
    if not all(map(np.array_equal, inputs, inputs_after)):
        arguments, started = "copy.deepcopy(inputs)", time.thread_time()
        copy.deepcopy(inputs)
        seconds += time.thread_time() - started
    calls, imports = max(round(PROGRAM_SECONDS / seconds), 1), "import started\n"
    settings = {"arguments": arguments, "imports": "" if mode == "plain" else imports}
    (folder / "main.py").write_text(PROGRAM.format(calls=calls, function=function, **settings))
    (folder / "started.py").write_text(STARTED)


def fix(folder: Path, mode: str, budget: float) -> list[str]:
    """Patch the kernel, and return the rules that changed it."""
    options = ["--json", "--budget", str(budget), *([mode] if mode != "plain" else [])]
    options.append("--ignore=keep-freed-memory")  # the kernel is timed without `main.py`
    account = run([sys.executable, "-m", "ndprof", "fix", *options, "main.py"], folder)
    (folder / "result.json").write_text(account)
    result = json.loads(account)
    if result["diff"]:
        (folder / "fix.diff").write_text(result["diff"])
        run(["patch", "-p1", "-i", "fix.diff"], folder)
    return [each["rule"] for each in result["changes"] if each["path"] == "kernel.py"]


def rows(args: argparse.Namespace, folder: Path) -> Iterator[list[Any]]:
    kernels = [(path.resolve(), name) for path in args.checkouts for name in names_in(path)]
    # In a fixed random order, so that the kernels that fit in the time are a fair sample.
    random.Random(0).shuffle(kernels)
    deadline = time.monotonic() + 60 * args.minutes
    for checkout, name in kernels:
        is_wanted = name in (args.only or [name]) and name not in args.skip
        if is_wanted and time.monotonic() < deadline:
            row = measure(checkout, name, folder / checkout.name / name, args)
            print(
                tabulate([row or [name, "does not run"]], floatfmt=".2f", tablefmt="plain"),
                file=sys.stderr,
            )
            yield from [row] if row else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkouts", nargs="*", type=Path)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these kernels alone")
    parser.add_argument("--skip", nargs="+", default=[], metavar="NAME", help="all but these")
    parser.add_argument(
        "--compare", nargs="+", choices=(kinds := ["njit", "plain", "numba"]), default=kinds
    )
    parser.add_argument("--minutes", type=float, default=180, help="start no kernel after this")
    parser.add_argument("--budget", type=float, default=45, help="seconds for each `ndprof fix`")
    parser.add_argument(
        "--keep", type=Path, help="a new folder in which to leave the patched copies"
    )
    parser.add_argument("--time", help=argparse.SUPPRESS)
    parser.add_argument("--njit", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.time:
        time_here(args.time, compiled=args.njit)
        return
    with tempfile.TemporaryDirectory() as scratch:
        table = sorted(rows(args, (args.keep or Path(scratch)).resolve()))
    if not table:
        parser.error("no kernel was found")
    columns = ([row[column] for row in table] for column in (2, 3, 4))
    means = [statistics.geometric_mean(each) if all(each) else None for each in columns]
    headers = ["kernel", "ms", "numba.njit", "ndprof fix", "with --numba", "rules"]
    print(
        tabulate(
            [*table, [f"geometric mean of {len(table)}", None, *means]], headers, floatfmt=".2f"
        )
    )


if __name__ == "__main__":
    main()
