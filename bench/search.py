"""How the time to find and price fixes grows with a function's length and a project's size.

    python bench/search.py

Each figure is the wall time of a whole command. `ndprof run` is timed without replay.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

STEP = """\
    a{n} = np.sin(x * {n}.5) + y * y
    b{n} = (a{n} - x).sum() / (y * y).sum()
    for i in range(3):
        total += b{n} * np.abs(x).max() + a{n}[i]
"""
START = "import numpy as np\n\ndef f(x, y):\n    total = 0.0\n"
ARGUMENTS = "*np.random.default_rng(0).random((2, 20_000))"


def long_function(folder: Path, lines: int) -> None:
    body = "".join(STEP.format(n=n) for n in range(lines // 4))
    (folder / "main.py").write_text(f"{START}{body}    return total\n\nf({ARGUMENTS})\n")


def many_files(folder: Path, files: int) -> None:
    for n in range(files):
        (folder / f"part{n}.py").write_text(f"{START}{STEP.format(n=n)}    return total\n")
    calls = "".join(f"import part{n}\npart{n}.f(*data)\n" for n in range(files))
    (folder / "main.py").write_text(f"import numpy as np\ndata = [{ARGUMENTS}]\n{calls}")


def seconds(folder: Path, *command: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *command], cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - start


def main() -> None:
    rows = []
    for write, unit, sizes in (
        (long_function, "lines", (200, 2000)),
        (many_files, "files", (100, 1000)),
    ):
        for size in sizes:
            with tempfile.TemporaryDirectory() as name:
                write(folder := Path(name), size)
                alone = seconds(folder, "main.py")
                profiled = seconds(folder, "-m", "ndprof", "run", "--no-replay", "main.py")
                fixed = seconds(folder, "-m", "ndprof", "fix", "main.py")
            rows.append((f"{size:,} {unit}", alone, profiled, fixed))
    print(tabulate(rows, ["program", "alone, s", "ndprof run, s", "ndprof fix, s"], floatfmt=".2f"))
    print("target: at most ten times as long at ten times the size")


if __name__ == "__main__":
    main()
