"""Runs a test once more where it may have failed only by filling a library's cache.

Nothing shows which of a library's ops fill a cache, but a second run makes none of them.
"""

from collections.abc import Callable

import pytest
from _pytest.runner import runtestprotocol

from ndprof.pytest_plugin.outcome import KEY

#: Whether the test is running for the second time. A test without it gets no second run.
IS_SECOND = pytest.StashKey[bool]()
#: What is wrong with the latest run, where a second may put that right.
DOUBT = pytest.StashKey[str]()


class SecondRuns:
    def __init__(self, is_judged: Callable[[pytest.Item], bool]) -> None:
        self._is_judged = is_judged

    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        # Whether a test failed as expected is settled within its run.
        if not self._is_judged(item) or item.get_closest_marker("xfail"):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        reports, doubt = _run(item, nextitem, is_second=False)
        if doubt:
            _settle(reports[1], doubt, *_run(item, nextitem, is_second=True))
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True


def _run(
    item: pytest.Item, nextitem: pytest.Item | None, *, is_second: bool
) -> tuple[list[pytest.TestReport], str]:
    item.stash[IS_SECOND], item.stash[DOUBT] = is_second, ""
    return runtestprotocol(item, log=False, nextitem=nextitem), item.stash[DOUBT]


def _settle(
    call: pytest.TestReport, doubt: str, again: list[pytest.TestReport], still_wrong: str
) -> None:
    if still_wrong or not all(report.passed for report in again):
        call.outcome, call.longrepr = "failed", still_wrong or doubt
        return
    if counts := getattr(again[1], KEY, {}).get("counts"):
        getattr(call, KEY)["counts"] = counts
