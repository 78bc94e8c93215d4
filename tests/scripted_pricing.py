"""Prices real recordings whose times are set by hand, with a replay that reads a scripted clock."""

import runpy
import subprocess
import textwrap

import numpy as np
from msgspec.structs import replace
from set_times import with_times

from ndprof import OpProfiler
from ndprof.pricing.budget import ReplayBudget
from ndprof.pricing.findings import price
from ndprof.replay.clock import Clock
from ndprof.rules.registry import all_rules, source_rules

MS = 1_000_000


class ScriptedClock(Clock):
    """A call takes as long as `cost` says for its operands."""

    def __init__(self, cost):
        self.cost, self.elapsed = cost, 0

    def now(self):
        return self.elapsed

    def time(self, function, *arguments):
        function(*arguments)
        self.elapsed += (ns := self.cost(*arguments))
        return ns


class ClockByName(ScriptedClock):
    """A call takes what is given for the first of some NumPy names in its code, or else 1 ms."""

    def __init__(self, **times_ns):
        super().__init__(None)
        self.times_ns = times_ns

    def time(self, function, *arguments):
        function(*arguments)
        names = getattr(getattr(function, "__code__", None), "co_names", ())
        return next((ns for name, ns in self.times_ns.items() if name in names), MS)


def by_order(*operands):
    orders = {each.flags.c_contiguous for each in operands if isinstance(each, np.ndarray)}
    return 4 * MS if len(orders) > 1 else MS


def recorded(program, **times):
    with OpProfiler() as run:
        kept = program()
    del kept
    return with_times(run.profile.data, **times)


def recorded_file(source, folder, **times):
    """Record a program from a file of its own, which leaves what it computed in `result`."""
    path = folder / "program.py"
    path.write_text("import numpy as np\n" + textwrap.dedent(source), encoding="utf-8")
    return replace(recorded(lambda: runpy.run_path(str(path)), **times), directory=str(folder))


def results_before_and_after(patch, folder):
    before = runpy.run_path(str(folder / "program.py"))["result"]
    subprocess.run(["git", "apply"], cwd=folder, input=patch, text=True, check=True)
    return before, runpy.run_path(str(folder / "program.py"))["result"]


def findings(data, clock=None, only=None):
    """Return the findings of the hints, or of the rules named. Without a clock, estimates."""
    others = set(all_rules()) - set(only) if only else {rule.name for rule in source_rules()}
    clock = ScriptedClock(clock) if callable(clock) else clock
    data = replace(data, ignored_rules=tuple(others))
    priced = price(data, ReplayBudget(seconds=60) if clock else None, clock)
    assert priced.notes == data.notes
    return list(priced.findings)
