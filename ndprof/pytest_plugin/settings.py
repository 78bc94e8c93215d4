"""The options, checked before any test runs."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from ndprof.errors import NdprofError
from ndprof.model.output import check_writable
from ndprof.processes.ranks import OwnFile
from ndprof.profiler import OptionError, capture_options
from ndprof.reports.dashboard import DashboardOptions

DEFAULT_BASELINE = "opprof-baseline.json"
#: The plugin's own part of the report.
TESTS_PART = "tests"


@contextlib.contextmanager
def usage_errors() -> Iterator[None]:
    try:
        yield
    except NdprofError as error:
        raise pytest.UsageError(f"opprof: {error}") from error


class Settings:
    def __init__(self, config: pytest.Config, options: Mapping[str, Any]) -> None:
        get = options.get
        self.root = config.rootpath
        self.prints: bool = get("opprof", False)
        self.save: Path | None = get("opprof_save")
        self.html: Path | None = get("opprof_html")
        self.keeps_profile = bool(self.prints or self.save or self.html)
        self.full_detail: bool = get("opprof_full_detail", False)
        self.section: str | None = get("opprof_section")
        self.limit: int | None = get("opprof_limit")

        parts = " ".join(get("opprof_show", ())).lower().replace(",", " ").split()
        self.parts = [part for part in parts if part != TESTS_PART]
        self.shows_tests = not parts or TESTS_PART in parts or "all" in parts
        self.weighs_tests = self.prints and self.shows_tests
        self.shows_dashboard = not parts or bool(self.parts)
        DashboardOptions(show=self.parts, limit=self.limit)
        self.replay_seconds: float = get("opprof_replay_seconds", 2.0)
        if not 0 <= self.replay_seconds < math.inf:
            raise OptionError(f"the seconds for replay must be 0 or more: {self.replay_seconds}")

        self.updates_baseline: bool = get("opprof_update_baseline", False)
        default = config.rootpath / DEFAULT_BASELINE if self.updates_baseline else None
        self.baseline: Path | None = get("opprof_baseline", default)
        self.tolerance = _percentage(get("opprof_tolerance", "0"))

        self.long_op_ms: float | None = get("opprof_long_op_ms")
        self.capture = capture_options(
            time_every_op=get("opprof_time_every_op", False),
            panic=get("opprof_panic"),
            panic_exempt=get("opprof_panic_exempt", ()),
            long_op_ms=self.long_op_ms,
        )
        self._check_outputs(config)
        self.files = {path: OwnFile(str(path)) for path in (self.save, self.html) if path}

    def _check_outputs(self, config: pytest.Config) -> None:
        files = [path for path in (self.save, self.html, self.baseline) if path]
        if len({path.resolve() for path in files}) < len(files):
            raise OptionError("the profile, the HTML report and the baseline need a file each")
        for path in files:
            if path != self.baseline or self.updates_baseline:
                inputs = [config.inipath] if config.inipath else []
                check_writable(path, inputs=inputs, for_profile=path == self.save)


def _percentage(text: str) -> float:
    number = text.strip().removesuffix("%")
    with contextlib.suppress(ValueError):
        # A bare 0.1 could mean a tenth or a tenth of a percent.
        if 0 <= float(number) < math.inf and (text.strip().endswith("%") or not float(number)):
            return float(number)
    raise OptionError(f"the tolerance must be a percentage with its sign, such as 5%, not {text!r}")
