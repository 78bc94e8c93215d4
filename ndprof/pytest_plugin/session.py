"""Sets the plugin's parts up for one pytest session."""

from collections.abc import Mapping
from typing import Any

import pytest

from ndprof.pytest_plugin.baseline_file import read_baseline
from ndprof.pytest_plugin.measuring import Measuring
from ndprof.pytest_plugin.second_run import SecondRuns
from ndprof.pytest_plugin.settings import Settings, usage_errors

_MEASURING = pytest.StashKey[Measuring]()


def measure_every_test(config: pytest.Config, options: Mapping[str, Any]) -> None:
    with usage_errors():
        settings = Settings(config, options)
        path = settings.baseline
        is_new = settings.updates_baseline and path and not path.exists()
        baseline = read_baseline(path) if path and not is_new else {}
    measuring = _register(config, Measuring(settings, baseline, every_test=True))
    if not hasattr(config, "workerinput"):
        from ndprof.pytest_plugin.reporting import Reporting

        config.pluginmanager.register(Reporting(settings, baseline, measuring.whole_run))


def measuring_for(config: pytest.Config) -> Measuring:
    """Return what measures tests. Without options, the first budget sets it up."""
    if _MEASURING in config.stash:
        return config.stash[_MEASURING]
    return _register(config, Measuring(Settings(config, {}), {}, every_test=False))


def _register(config: pytest.Config, measuring: Measuring) -> Measuring:
    config.stash[_MEASURING] = measuring
    config.pluginmanager.register(measuring)
    config.pluginmanager.register(SecondRuns(measuring.gate.applies_to))
    return measuring
