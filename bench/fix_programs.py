"""What `ndprof fix --apply` gains on public programs.

    python bench/fix_programs.py [--only NAME ...] [--keep FOLDER] CHECKOUT ...

Each checkout is a clone of a repository in `public_programs.py`, under its own name, and is left as
it is. In a copy, only step counts are changed and plotting is turned off; five programs also run
with larger arrays. Packages for plots and progress bars are replaced by one that prints a sum of
each array that it gets, so the results are compared.

The gain is given for the whole process, and for its work: that is without Python's start and end
and without imports, which no patch can shorten. For the gain of rewrites alone, with the allocator
as it is, add `--fix-option=--ignore=keep-freed-memory`.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

from public_programs import GROUPS, PROGRAMS, REPLACED, Program
from tabulate import tabulate

STAND_IN = """
class StandIn:
    def __call__(self, *arguments, **keywords):
        for each in arguments:
            if getattr(each, "ndim", 0) and each.dtype.kind == "f":
                print(each.shape, abs(each[each == each]).sum())
        return arguments[0] if [*map(type, arguments)] == [range] else self

    def __getattr__(self, name):
        if name.startswith("__") or name == "ndim":
            raise AttributeError(name)
        return self

    def __iter__(self):
        return iter([self])

    def subplots(self, *arguments, **keywords):
        return self, self

    def __getitem__(self, key):
        return self

    def __setitem__(self, key, value):
        pass

    def __repr__(self):
        return ""


__getattr__ = lambda name: getattr(StandIn(), name)
"""
#: As `sitecustomize`, this prints the processor time of a run's work, last on standard error.
WORK_TIMER = """
import atexit, builtins, sys
from time import process_time

plain_import, left_out = builtins.__import__, process_time()


def timed_import(*arguments, **keywords):
    global left_out
    builtins.__import__, started = plain_import, process_time()
    try:
        return plain_import(*arguments, **keywords)
    finally:
        left_out += process_time() - started
        builtins.__import__ = timed_import


builtins.__import__ = timed_import
atexit.register(lambda: print(f"\\n{process_time() - left_out}", file=sys.stderr))
"""
#: The folder and the environment in which a copy runs.
Place = tuple[Path, dict[str, str]]


def prepare(program: Program, checkout: Path, folder: Path) -> Place:
    """Copy a program, and put the stand-ins beside it."""
    copy, packages = folder / checkout.name, folder / "site-packages"
    shutil.copytree(checkout, copy, ignore=shutil.ignore_patterns(".git"))
    (copy / ".git").mkdir()
    cwd = copy / program.cwd
    for name in REPLACED:
        first, *rest = name.split(".")
        path = (cwd if (cwd / first).is_dir() else packages) / first
        for part in ["", *rest]:
            (path := path / part).mkdir(parents=True, exist_ok=True)
            if not (path / "__init__.py").exists():
                (path / "__init__.py").write_text(STAND_IN)
    for old, new in program.settings:
        script = cwd / program.words[0]
        if old.encode() not in script.read_bytes():
            sys.exit(f"{script} has changed: it does not hold {old!r}")
        script.write_bytes(script.read_bytes().replace(old.encode(), new.encode()))
    path = os.pathsep.join(map(str, (packages, copy)))
    return cwd, {**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}


def python(words: list[str], stdin: str, place: Place) -> subprocess.CompletedProcess[str]:
    command, (cwd, env) = [sys.executable, *words], place
    done = subprocess.run(command, input=stdin, cwd=cwd, env=env, capture_output=True, text=True)
    if done.returncode:
        raise ChildProcessError(done.stderr[-2000:])
    return done


def seconds(program: Program, place: Place, timer: Path) -> tuple[float, float]:
    """Return a run's time, without that for which it waited for a core, and that of its work."""
    cwd, env = place
    env = {**env, "PYTHONPATH": f"{timer}{os.pathsep}{env['PYTHONPATH']}"}
    before, started = getrusage(RUSAGE_CHILDREN), time.perf_counter()
    done = python(program.words, program.stdin, (cwd, env))
    wall, after = time.perf_counter() - started, getrusage(RUSAGE_CHILDREN)
    busy = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return min(wall, busy), float(done.stderr.split()[-1])


def measure(
    program: Program, checkout: Path, folder: Path, options: list[str], rounds: int
) -> list[object]:
    old, new = (prepare(program, checkout, folder / name) for name in ("old", "new"))
    for place in (old, new) if program.preparation else ():
        python(*program.preparation, place)
    started = time.perf_counter()
    command = ["-m", "ndprof", "fix", "--apply", "--json", *options, *program.words]
    account = python(command, program.stdin, new).stdout
    spent, result = time.perf_counter() - started, json.loads(account)
    (folder / "result.json").write_text(account)
    (timer := folder / "timer").mkdir()
    (timer / "sitecustomize.py").write_text(WORK_TIMER)
    places = (old, new) if result["changes"] else (old,)
    turns = [[seconds(program, place, timer) for place in places] for _ in range(rounds)]
    row: list[object] = []
    for part in (0, 1):
        before, after = (min(turn[side][part] for turn in turns) for side in (0, -1))
        row += [before, after, before / after]
    return [*row, spent, ", ".join(dict.fromkeys(change["rule"] for change in result["changes"]))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkouts", nargs="+", type=Path)
    parser.add_argument(
        "--only",
        action="append",
        choices=[*PROGRAMS, *GROUPS],
        metavar="NAME",
        help=f"a program, or one of these groups: {', '.join(GROUPS)}",
    )
    parser.add_argument(
        "--keep", type=Path, help="a new folder in which to leave the patched copies"
    )
    parser.add_argument("--fix-option", action="append", default=[], help="as --numba")
    parser.add_argument("--rounds", type=int, default=3, help="a time is the best of so many")
    args = parser.parse_args()
    checkouts = {path.resolve().name: path.resolve() for path in args.checkouts}
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in dict.fromkeys(
            n for only in args.only or GROUPS for n in GROUPS.get(only, [only])
        ):
            program, folder = PROGRAMS[name], (args.keep or Path(scratch)).resolve() / name
            if checkout := checkouts.get(program.repository.partition("/")[2]):
                rows.append(
                    [name, *measure(program, checkout, folder, args.fix_option, args.rounds)]
                )
                whole, work = rows[-1][3], rows[-1][6]
                print(f"{name}: {whole:.2f}x, its work {work:.2f}x", file=sys.stderr, flush=True)
    if not rows:
        parser.error("none of these is a checkout of a program that this knows")
    headers = ["program", "process, s", "after", "speed-up", "work, s", "after", "speed-up"]
    print(tabulate(rows, [*headers, "ndprof fix, s", "rules"], floatfmt=".2f"))
    for title, group in GROUPS.items():
        if part := [row for row in rows if row[0] in group]:
            whole, work = (statistics.geometric_mean(row[at] for row in part) for at in (3, 6))
            print(f"geometric mean of {len(part)}, {title}: {whole:.2f}x, their work {work:.2f}x")


if __name__ == "__main__":
    main()
