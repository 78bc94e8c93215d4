"""Gathers what the tests recorded, here or in xdist's workers, writes the files, and reports."""

import io
import sys
from typing import TYPE_CHECKING, Any

import pytest
from msgspec.structs import replace

from ndprof.capture.recording import unrecorded
from ndprof.errors import NdprofError
from ndprof.model import storage
from ndprof.model.data import ProfileData
from ndprof.model.merge import merge
from ndprof.profile import Profile
from ndprof.profiler import live_profile
from ndprof.pytest_plugin.baseline import improved
from ndprof.pytest_plugin.baseline_file import Entry, update_baseline
from ndprof.pytest_plugin.outcome import KEY, Outcome, Weight
from ndprof.pytest_plugin.settings import Settings
from ndprof.pytest_plugin.whole_run import WholeRun
from ndprof.reports.dashboard import DashboardOptions, write_dashboard
from ndprof.reports.dashboard.options import NARROWEST
from ndprof.reports.dashboard.page import Page
from ndprof.text.terminal import printable
from ndprof.text.wording import byte_size, counted, duration

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

_HEAVIEST_TESTS = 10
_NAMES_SHOWN = 3


class Reporting:
    def __init__(self, settings: Settings, baseline: dict[str, Entry], local: WholeRun) -> None:
        self._settings = settings
        self._baseline = baseline
        self._local = local
        self._from_workers: list[ProfileData] = []
        self._lost_workers = 0
        self._weights: list[tuple[Weight, str]] = []
        self._counts: dict[str, Entry] = {}
        self._long_ops: dict[str, str] = {}
        #: The whole run, and the part of it that reports are about.
        self._profile: Profile | None = None
        self._chosen: Profile | None = None
        self._messages: list[str] = []
        self._errors: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        outcome: Outcome = vars(report).pop(KEY, {})
        if "weight" in outcome and outcome["weight"]["ops"]:
            phase = "" if report.when == "call" else f" ({report.when})"
            self._weights.append((outcome["weight"], report.nodeid + phase))
        if "counts" in outcome and report.passed:
            name, entry = outcome["counts"]
            self._counts[name] = entry
        for site, warning in outcome.get("long_ops", {}).items():
            self._long_ops.setdefault(site, warning)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        # xdist calls this twice for a worker that was interrupted.
        output = getattr(node, "workeroutput", None)
        if output is None:
            self._lost_workers += 1
        elif content := output.pop(KEY, None):
            self._from_workers.append(storage.from_bytes(content, "a worker's profile"))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.config.option.collectonly or not session.testscollected:
            return
        with unrecorded():
            for step in (self._settle_baseline, self._add_up, self._save, self._save_html):
                try:
                    step()
                except NdprofError as error:
                    self._errors.append(str(error))
        if self._errors and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def _settle_baseline(self) -> None:
        if not (path := self._settings.baseline):
            return
        new = [name for name in self._counts if name not in self._baseline]
        known = {name: now for name, now in self._counts.items() if name in self._baseline}
        if self._settings.updates_baseline:
            update_baseline(path, self._counts)
            changed = sum(self._baseline[name] != now for name, now in known.items())
            self._messages.append(
                f"updated the baseline {path}: {counted(len(new), 'test')} added, "
                f"{changed:,} changed, {len(known) - changed:,} unchanged"
            )
            return
        self._messages.append(f"{counted(len(known), 'test')} within the baseline {path}")
        better = [name for name, now in known.items() if improved(self._baseline[name], now)]
        for names, state in ((new, "not in it, and so not checked"), (better, "improved")):
            if names:
                more = ["..."] if len(names) > _NAMES_SHOWN else []
                listed = ", ".join([*sorted(names)[:_NAMES_SHOWN], *more])
                self._messages.append(f"{counted(len(names), 'test')} {state}: {listed}")
        if new or better:
            self._messages.append("record that with --opprof-update-baseline")

    def _add_up(self) -> None:
        if not self._settings.keeps_profile:
            return
        data = merge(self._from_workers) if self._from_workers else self._local.result()
        if self._lost_workers:
            lost = f"The ops of {counted(self._lost_workers, 'crashed worker')} are missing."
            data = replace(data, notes=(*data.notes, lost))
        self._profile = profile = live_profile(data).with_replay(self._settings.replay_seconds)
        section = self._settings.section
        self._chosen = Profile(profile.priced).only(section) if section else profile

    def _save(self) -> None:
        if self._profile and (path := self._settings.save):
            displaced = self._settings.files[path].write(self._profile.save)
            self._messages += displaced or [f"saved the profile to {path}"]

    def _save_html(self) -> None:
        if self._chosen and (path := self._settings.html):
            displaced = self._settings.files[path].write(self._chosen.save_html)
            self._messages += displaced or [f"wrote the HTML report to {path}"]

    def pytest_terminal_summary(self, terminalreporter: "TerminalReporter") -> None:
        terminal = terminalreporter
        if self._chosen and self._settings.prints:
            terminal.section("opprof")
            with unrecorded():
                terminal.write(self._report(self._chosen, terminal))
        if self._long_ops:
            terminal.section("opprof long ops")
            for warning in self._long_ops.values():
                terminal.line(warning)
        for message in self._messages:
            terminal.line(f"opprof: {printable(message)}")
        for message in self._errors:
            terminal.line(f"opprof: error: {printable(message)}", red=True)

    def _report(self, profile: Profile, terminal: "TerminalReporter") -> str:
        settings, columns = self._settings, terminal.config.get_terminal_writer().fullwidth
        options = DashboardOptions(
            show=settings.parts,
            limit=settings.limit,
            flag_prefix="--opprof-",
            width=max(columns, NARROWEST) if sys.stdout.isatty() else None,
            color=terminal.hasmarkup,
        )
        text = io.StringIO()
        if settings.shows_tests:
            page = Page(profile, text, options)
            self._list_tests(page)
            text.write(page.text() + ("\n" if settings.shows_dashboard else ""))
        if settings.shows_dashboard:
            write_dashboard(profile, text, options)
        return text.getvalue()

    def _list_tests(self, page: Page) -> None:
        heaviest = sorted(self._weights, key=lambda item: (-item[0]["ns"], item[1]))
        shown = page.top("Heaviest tests", heaviest, "by time in array ops", _HEAVIEST_TESTS)
        page.table(
            ("time", "ops", "allocated", "costliest", "test"),
            [
                (
                    duration(weight["ns"], weight["sampled"]),
                    f"{weight['ops']:,}",
                    byte_size(weight["allocated"]),
                    printable(weight["costliest"]),
                    name,
                )
                for weight, name in shown
            ],
        )
