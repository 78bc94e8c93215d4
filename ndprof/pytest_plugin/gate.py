"""Judges the body of a test by its budget and by the baseline."""

from pathlib import Path
from typing import NamedTuple

import pytest

from ndprof.model.data import ProfileData
from ndprof.pytest_plugin.baseline import Standing
from ndprof.pytest_plugin.baseline_file import Entry
from ndprof.pytest_plugin.left_out import left_out_rows, library_rows
from ndprof.pytest_plugin.naming import Naming
from ndprof.pytest_plugin.settings import Settings
from ndprof.summaries.analysis import Analysis
from ndprof.testing.budget import Budget
from ndprof.testing.measures import BudgetError
from ndprof.testing.tally import Tally

BUDGET = pytest.StashKey[Budget]()
_PLACE = pytest.StashKey[tuple[Path, str]]()
_HOW_TO_ACCEPT = "If that is intended, run again with --opprof-update-baseline."


class Verdict(NamedTuple):
    problems: str
    #: Whether the test would pass without the ops that installed libraries made.
    blames_libraries: bool
    #: The test's name in the baseline, and its counts.
    counts: tuple[str, Entry] | None


class Gate:
    def __init__(self, settings: Settings, baseline: dict[str, Entry]) -> None:
        self._settings, self._baseline = settings, baseline
        path = settings.baseline
        self._naming = Naming(path, baseline, settings.root) if path else None

    def applies_to(self, item: pytest.Item) -> bool:
        checks_baseline = self._naming and not self._settings.updates_baseline
        return bool(checks_baseline or item.get_closest_marker("opprof_budget"))

    def locate(self, item: pytest.Item) -> None:
        """Name the test. That looks at files, so it comes before any fixture can fake them."""
        if self._naming:
            item.stash[_PLACE] = self._naming.of(item)

    def judge(self, item: pytest.Item, body: ProfileData) -> Verdict:
        analysis = Analysis(body)
        left_out = left_out_rows(analysis, str(item.path))
        problems, counts = self._check(item, Tally(analysis, left_out))
        by_libraries = library_rows(analysis) - left_out if problems else set()
        blames_libraries = bool(
            by_libraries and not self._check(item, Tally(analysis, left_out | by_libraries))[0]
        )
        return Verdict(problems, blames_libraries, counts)

    def _check(self, item: pytest.Item, tally: Tally) -> tuple[str, tuple[str, Entry] | None]:
        problems, counts = [], None
        if (budget := item.stash.get(BUDGET, None)) and (breaches := budget.breaches(tally)):
            problems.append(f"over budget: {breaches}")
        if self._naming:
            root, name = item.stash[_PLACE]
            standing = Standing(tally, root) if tally.analysis.data.rows else None
            counts = name, standing.entry if standing else Entry()
            compared = name in self._baseline and not self._settings.updates_baseline
            if standing and compared:
                worse = standing.regressions(self._baseline[name], self._settings.tolerance)
                if worse:
                    problems.append(f"worse than the baseline: {worse}\n\n{_HOW_TO_ACCEPT}")
        return "\n\n".join(problems), counts


def budget_of(markers: list[pytest.Mark]) -> Budget:
    """For each key, the marker closest to the test decides."""
    if any(mark.args for mark in markers):
        raise BudgetError("every limit needs its key, as in ops=100")
    return Budget({key: limit for mark in reversed(markers) for key, limit in mark.kwargs.items()})
