"""Records each phase of each test, in the process that runs it, and fails tests over a limit."""

import contextlib
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from ndprof.capture.recording import Recording, RowTotals, unrecorded
from ndprof.capture.snapshot import Tables
from ndprof.guards.long_ops import LongOpWarner
from ndprof.model import storage
from ndprof.model.data import ProfileData
from ndprof.pytest_plugin.baseline_file import Entry
from ndprof.pytest_plugin.gate import BUDGET, Gate, budget_of
from ndprof.pytest_plugin.outcome import KEY, Outcome, Weight
from ndprof.pytest_plugin.second_run import DOUBT, IS_SECOND
from ndprof.pytest_plugin.settings import Settings
from ndprof.pytest_plugin.whole_run import WholeRun
from ndprof.testing.measures import BudgetError

Wrapper = Generator[None, Any, Any]

_UNITTEST_STEPS = ("_callSetUp", "_callTearDown", "_callCleanup")
_NOTHING = Tables(ProfileData())


class Measuring:
    def __init__(self, settings: Settings, baseline: dict[str, Entry], every_test: bool) -> None:
        self._settings = settings
        self.gate = Gate(settings, baseline)
        self._is_second_run = False
        self._every_test = every_test
        self.whole_run = WholeRun(settings.full_detail)
        #: A test's own code, and everything around it. They never run together.
        self._body, self._fixtures = Recording(), Recording()
        #: Of the running phase, and of the one whose report has yet to be made.
        self._outcome, self._finished = Outcome(), Outcome()
        self._called: list[RowTotals] = []
        self._capture = settings.capture
        if settings.long_op_ms is not None:
            warner = LongOpWarner(settings.long_op_ms, self._note_long_op)
            self._capture = self._capture._replace(on_long_op=warner)

    def read_budget(self, item: pytest.Item, markers: list[pytest.Mark]) -> None:
        __tracebackhide__ = True
        try:
            with unrecorded():
                item.stash[BUDGET] = budget_of(markers)
        except BudgetError as error:
            raise pytest.fail.Exception(f"opprof_budget: {error}", pytrace=False) from None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        __tracebackhide__ = True
        self._is_second_run = item.stash.get(IS_SECOND, False)
        self.gate.locate(item)
        with self._around_test():
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self) -> Wrapper:
        __tracebackhide__ = True
        with self._around_test():
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        __tracebackhide__ = True
        budget = item.stash.get(BUDGET, None)
        if not (budget or self._every_test):
            return (yield)
        counted = bool(budget or self._settings.baseline)
        if self._is_brief and not counted:
            with self._around_test():
                return (yield)
        # No figure that is held against a limit may be an estimate.
        self._body.start(self._capture._replace(time_every_op=True) if counted else self._capture)
        try:
            with self._without_unittest_fixtures(item):
                result = yield
        finally:
            self._body.stop()
            body = self._take(self._body, counted)
            self._end_phase(body)
        if counted:
            self._judge(item, body)
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self) -> Wrapper:
        """A body may ask for a fixture, which an earlier test may or may not have set up."""
        __tracebackhide__ = True
        with self._outside_body():
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Wrapper:
        report = yield
        if self._finished:
            setattr(report, KEY, self._finished)
            self._finished = Outcome()
        return report

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        output = getattr(session.config, "workeroutput", None)
        if output is not None and self._settings.keeps_profile:
            output[KEY] = storage.to_bytes(self.whole_run.result())

    @property
    def _is_brief(self) -> bool:
        # A row that tests share is soon sampled, and then a long op could go untimed.
        can_share = not self._is_second_run and self._settings.long_op_ms is None
        return can_share and self.whole_run.is_large

    def _start_outside_body(self) -> Recording:
        recording = self.whole_run.later_tests if self._is_brief else self._fixtures
        recording.start(self._capture._replace(brief=self._is_brief))
        return recording

    @contextlib.contextmanager
    def _around_test(self) -> Iterator[None]:
        __tracebackhide__ = True
        if not self._every_test:
            yield
            return
        recording = self._start_outside_body()
        try:
            yield
        finally:
            recording.stop()
            self._end_phase()

    @contextlib.contextmanager
    def _outside_body(self) -> Iterator[None]:
        __tracebackhide__ = True
        if not self._body.running:
            yield
            return
        self._body.stop()
        recording = self._start_outside_body()
        try:
            yield
        finally:
            recording.stop()
            self._body.start(self._body.options)

    @contextlib.contextmanager
    def _without_unittest_fixtures(self, item: pytest.Item) -> Iterator[None]:
        """A `TestCase` runs `setUp`, `tearDown` and its cleanups within pytest's call phase."""
        __tracebackhide__ = True
        case = getattr(item, "instance", None)
        steps = [name for name in _UNITTEST_STEPS if hasattr(type(case), name)]
        for name in steps:
            setattr(case, name, self._as_fixture(getattr(case, name)))
        try:
            yield
        finally:
            for name in steps:
                delattr(case, name)

    def _as_fixture(self, step: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            with self._outside_body():
                return step(*args, **kwargs)

        return run

    def _take(self, recording: Recording, counted: bool = False) -> Tables:
        """Empty a recording, and return what it held if there is a use for that."""
        self.whole_run.wall_ns += 0 if self._is_second_run else recording.wall_ns
        wanted = counted or self._settings.keeps_profile
        tables = _NOTHING
        if self._settings.weighs_tests:
            self._called += recording.take_called_rows()
        if wanted and not recording.is_empty:
            with unrecorded():
                tables = recording.tables()
        recording.reset()
        return tables

    def _end_phase(self, body: Tables = _NOTHING) -> None:
        parts = [part for part in (body, self._take(self._fixtures)) if part is not _NOTHING]
        called, self._called = self._called, []
        if self._settings.keeps_profile and not self._is_second_run:
            for part in parts:
                with unrecorded():
                    self.whole_run.add(part)
            if self._settings.weighs_tests and (called := called + self.whole_run.take_growth()):
                self._outcome["weight"] = _weigh(called, self._settings.section)
            if self.whole_run.later_tests.has_overlapped:  # each overlap has tables of its own
                self.whole_run.add_later_tests()
        self._finished, self._outcome = self._outcome, Outcome()

    def _judge(self, item: pytest.Item, body: Tables) -> None:
        __tracebackhide__ = True
        with unrecorded():
            verdict = self.gate.judge(item, body.completed())
        if verdict.counts:
            self._finished["counts"] = verdict.counts
        if self._is_second_run or (verdict.blames_libraries and IS_SECOND in item.stash):
            item.stash[DOUBT] = verdict.problems
        elif verdict.problems:
            _fail(verdict.problems)

    def _note_long_op(self, site: str, warning: str) -> None:
        self._outcome.setdefault("long_ops", {})[site] = warning


def _fail(message: str) -> None:
    """pytest complains of a traceback in which every frame is hidden, so this one is not."""
    pytest.fail(message, pytrace=False)


def _weigh(rows: list[RowTotals], section: str | None) -> Weight:
    time_by_op: Counter[str] = Counter()
    sampled, ops, allocated = False, 0, 0
    for _, op, scope, calls, timed, ns, row_bytes in rows:
        if calls and (not section or section in scope.sections):
            time_by_op[op.name] += ns
            sampled |= timed < calls
            ops += calls
            allocated += row_bytes
    costliest = max(time_by_op, key=time_by_op.__getitem__, default="")
    return Weight(
        ns=time_by_op.total(), sampled=sampled, ops=ops, allocated=allocated, costliest=costliest
    )
