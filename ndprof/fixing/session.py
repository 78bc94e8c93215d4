"""The course of `ndprof fix`: rounds while they gain, the allocator, and the result."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from ndprof.errors import NdprofError
from ndprof.fixing.applying import apply
from ndprof.fixing.budget import Budget
from ndprof.fixing.judge import LEAST_NOISE, SYSTEM_SHARE, Judge, faults_differ, has_many_faults
from ndprof.fixing.options import Options
from ndprof.fixing.outputs import Outputs
from ndprof.fixing.proposals import Fault
from ndprof.fixing.rounds import Round, Search
from ndprof.fixing.runs import Program, ProgramError, Run
from ndprof.model.data import ProfileData
from ndprof.model.fixes import Allocator, Change, FixResult, Timing
from ndprof.ops.allocator import allocator_settings
from ndprof.replay.comparison import tolerance
from ndprof.rules.statements.freed_memory import KEEP_FREED_MEMORY
from ndprof.source.edits import relative_path, unified_diff
from ndprof.text.wording import duration

#: A further round needs a profile, trials, which take two runs' time, a plain run and a last one.
_RUNS_PER_ROUND = 5
#: From this length on, the user is told what the runs will cost, and none is made for precision.
_LONG_SECONDS = 8
#: The times that are reported are the best of so many runs, if there is time for them.
_RUNS_FOR_A_FIGURE = 3
_PAGE_FAULTS = (
    "Page faults take a part of these times, and any edit can change their number by chance."
)
_NO_OUTPUT = "The program prints nothing and writes no file, so whole runs could compare little."


class Session:
    def __init__(self, program: Program, options: Options, tell: Callable[[str], None]) -> None:
        """Run the program once. Raises `ProgramError` if that fails."""
        self._program, self._options, self._tell = program, options, tell
        self._budget = Budget(options.budget_seconds)
        first, data = program.profile("profiling", {})
        if first.status != 0 or data is None:
            raise ProgramError(_why_it_fails(first))
        self._profiled = first, data
        self._is_long = first.wall_seconds > _LONG_SECONDS
        self._budget.fit_to(first.wall_seconds)
        dtypes = {array.dtype for call in data.calls for array in call.arrays}
        outputs = self._outputs = Outputs(
            first, program.words, 0 if options.exact else tolerance(dtypes)
        )
        self._judge = Judge(program, self._budget, first, outputs)
        self._search = Search(program, options, self._budget, self._judge, outputs)
        self._notes: list[str] = []
        self.has_applied = False

    def run(self) -> FixResult:
        """Return the changes that agree and pay."""
        if self._is_long:
            one, whole = self._profiled[0].wall_seconds, self._budget.seconds
            self._tell(
                f"One run takes {duration(1e9 * one)}, so the search may take "
                f"{duration(1e9 * whole)}. --budget sets that."
            )
        try:
            return self._search_and_close()
        except KeyboardInterrupt:
            if self._outputs.files and self._program.last_contents and not self.has_applied:
                self._tell("A trial wrote the output files last. Another Ctrl-C leaves them so.")
                self._program.run("renewing the program's output", {})
            raise

    def _search_and_close(self) -> FixResult:
        for number in itertools.count(1):
            has_gained = Round(self._search, number, *self._profiled).run()
            if not (has_gained and (profiled := self._profile_again())):
                break
            self._profiled = profiled
        self._search.drop_if_slight()
        allocator = self._allocator()
        self._close()
        return self._result(allocator)

    def _profile_again(self) -> tuple[Run, ProfileData] | None:
        contents = self._search.contents
        if self._budget.left < _RUNS_PER_ROUND * self._judge.wait_seconds(contents):
            self._notes.append("There was no time for another round, which may find more.")
            return None
        run, data = self._program.profile("profiling the patched program", contents)
        return (run, data) if run.status == 0 and data else None

    def _allocator(self) -> Allocator | None:
        variables, judge, contents = allocator_settings(), self._judge, self._search.contents
        if not variables or self._budget.left < 3 * judge.wait_seconds(contents):
            return None
        # A profiler changes the heap, and the page faults with it, so a plain run tells more.
        runs = judge.runs(contents)
        run = runs[-1] if runs else self._profiled[0] if self._is_long else judge.run(contents)
        if not has_many_faults(run):
            return None
        gain = judge.weigh(contents, contents, None, variables=variables, ends_faults=True)
        timing = None if isinstance(gain, Fault) else judge.timing(contents, variables)
        return Allocator(variables=variables, timing=timing) if timing else None

    def _close(self) -> None:
        """Write the patch if asked to, and let the code on disk have the last word in its files."""
        judge, contents = self._judge, self._search.contents
        if contents and not self._is_long:
            self._time_both()
        if contents and self._options.applies:
            self._apply()
        elif self._program.last_contents not in ({}, contents if self._is_long else {}):
            judge.run({})

    def _time_both(self) -> None:
        """One slow run of the original would pass for a gain, as would more runs of the patch."""
        judge, contents = self._judge, self._search.contents
        while self._budget.left > 2 * judge.wait_seconds({}):
            old, new = len(judge.runs({})), len(judge.runs(contents)) + self._options.applies
            if old >= new >= _RUNS_FOR_A_FIGURE:
                return
            if judge.run(contents if new < old else {}).status != 0:
                return

    def _apply(self) -> None:
        contents = self._search.contents
        try:
            apply(self._search.originals, contents)
        except NdprofError:
            self._program.run("renewing the program's output", {})
            raise
        self.has_applied = True
        with contextlib.suppress(KeyboardInterrupt):  # the account must still be given
            if not self._is_long or self._program.last_contents != contents:
                self._judge.run_applied(contents)

    def _result(self, allocator: Allocator | None) -> FixResult:
        search, judge, contents = self._search, self._judge, self._search.contents
        # Only the last runs have shown how quick the program is without those settings.
        after = judge.timing(contents)
        if allocator and after and allocator.timing.seconds > (1 - SYSTEM_SHARE) * after.seconds:
            allocator = None
        names = {path: relative_path(path, str(Path.cwd())) for path in sorted(contents)}
        diffs = (
            unified_diff(names[path], search.originals[path], contents[path]) for path in names
        )
        unreadable = sorted(self._outputs.unreadable) if contents else []
        notes = [f"{name} differs, and its format does not tell how much." for name in unreadable]
        if contents and self._outputs.is_empty:
            notes.append(_NO_OUTPUT)
        plain = judge.runs({}), judge.runs(contents)
        if any(each.rule == KEEP_FREED_MEMORY.name for each in search.changes):
            settings = " ".join(f"{name}={value}" for name, value in allocator_settings().items())
            notes.append(f"To do without the change {KEEP_FREED_MEMORY.name}, run with {settings}.")
        elif contents and (allocator or any(map(faults_differ, *plain))):
            notes.append(_PAGE_FAULTS)
        return FixResult(
            program=tuple(self._program.words),
            runs_tests=self._program.is_pytest,
            before=judge.timing({}),
            after=after if contents else None,
            agreement=judge.agreement(contents) if contents else None,
            changes=tuple(_sharing_the_gain(search.changes, judge.timing({}), after)),
            rejected=tuple(search.rejections.values()),
            diff=b"".join(diffs).decode(errors="surrogateescape"),
            files=tuple(names.values()),
            applied=self.has_applied,
            allocator=allocator,
            runs=self._program.runs,
            notes=(*self._notes, *search.failures.notes, *notes),
        )


def _sharing_the_gain(
    changes: list[Change], before: Timing | None, after: Timing | None
) -> Iterator[Change]:
    """Yield the changes, the best first, with savings that add up to no more than runs show."""
    if before and after and changes:
        shown = max(before.seconds - after.seconds, LEAST_NOISE * before.seconds)
        scale = min(shown / sum(each.seconds_saved for each in changes), 1)
        for change in sorted(changes, key=lambda each: -each.seconds_saved):
            yield replace(change, seconds_saved=scale * change.seconds_saved)


def _why_it_fails(run: Run) -> str:
    if run.exception == EOFError.__name__:
        return (
            "the program waits for input, and these runs have no terminal; "
            "put the answers in a file, and add `< FILE`"
        )
    if run.status == 0:
        return "the program left no profile; see what `ndprof run` says of it"
    return f"the program fails without any patch, with {run.failure}; nothing was changed"
