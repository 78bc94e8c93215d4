"""`Profile`: what a run recorded, with everything that can be asked of it."""

import contextlib
import functools
import io
import os
from collections.abc import Callable
from typing import Any

from ndprof.model.data import ProfileData
from ndprof.pricing.budget import ReplayBudget
from ndprof.summaries.analysis import Analysis
from ndprof.text.wording import counted, duration

Guard = Callable[[], contextlib.AbstractContextManager[object]]


class Profile(Analysis):
    """An immutable profile, from `OpProfiler.snapshot()`, a `with OpProfiler()` block or `load`."""

    def __init__(
        self,
        data: ProfileData,
        replay: ReplayBudget | None = None,
        guard: Guard = contextlib.nullcontext,
        *,
        from_file: bool = False,
    ) -> None:
        """`guard` surrounds replay, to keep it out of a profiler that is still running.

        Replay runs what the data names, so a profile that came `from_file` never replays.
        """
        super().__init__(data, None if from_file else replay)
        self._guard = guard
        self._from_file = from_file

    @functools.cached_property
    def priced(self) -> ProfileData:
        with self._guard():
            return super().priced

    def with_replay(self, seconds: float = 2.0, megabytes: float = 512) -> "Profile":
        """Return this profile with another budget for pricing its findings; 0 turns replay off.

        A loaded profile keeps the findings that it was saved with, and never replays.
        """
        budget = ReplayBudget(seconds, megabytes) if seconds and megabytes else None
        return Profile(self.data, budget, self._guard, from_file=self._from_file)

    def ignoring(self, *rules: str) -> "Profile":
        """Return this profile without the findings of the rules that have these names."""
        from ndprof.rules.registry import rule_named

        data = self.data.ignoring([rule_named(rule).name for rule in rules])
        return Profile(data, self.replay, self._guard, from_file=self._from_file)

    def only(self, section: str | None = None, *, skip_warmup: bool = False) -> "Profile":
        """Return the part that ran inside `section`, or without the sections' warm-up calls."""
        from ndprof.model.select import select

        part = select(self.data, section=section, skip_warmup=skip_warmup)
        return Profile(part, self.replay, self._guard, from_file=self._from_file)

    def save(self, path: str | os.PathLike[str], *, sources: bool = True) -> None:
        """Write the profile, with its findings, so that `load` and `ndprof report` can read it."""
        from ndprof.model import storage

        storage.save(self.priced, path, sources=sources)

    def to_html(self) -> str:
        """Return the report as one page, which needs no other file and no network."""
        with self._guard():
            from ndprof.reports.html import report_page

            return report_page(self)

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write the page. After any failure, what was at `path` before is still there."""
        from ndprof.model.output import write_file

        write_file(path, self.to_html().encode())

    def __reduce__(self) -> tuple[object, ...]:
        """Leave out what was worked out, except for findings. Only its own process replays."""
        return functools.partial(Profile, from_file=True), (self.priced,)

    def __repr__(self) -> str:
        from ndprof.reports.figures import wall_time

        in_ops = f"{counted(self.total_ops, 'op')} in {duration(self.op_ns, self.sampled)}"
        return f"<Profile: {in_ops}, {wall_time(self.data)}>"

    def _repr_html_(self) -> str:
        """How a notebook shows it."""
        with self._guard():
            from ndprof.reports.html import notebook_view

            return notebook_view(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """How IPython shows it without HTML: as the dashboard, unless it is inside a container."""
        if len(printer.stack) > 1:
            printer.text(repr(self))
            return
        with self._guard():
            from ndprof.reports.dashboard import write_dashboard

            write_dashboard(self, text := io.StringIO())
        printer.text(text.getvalue().rstrip())


def load(path: str | os.PathLike[str]) -> Profile:
    """Read a saved profile. Nothing in the file is ever run."""
    from ndprof.model import storage

    return Profile(storage.load(path), from_file=True)
