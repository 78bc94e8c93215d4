"""The pytest plugin. Every pytest run loads this module, so it imports the rest only on use."""

# The annotations name classes that an old pytest lacks, and that must still run.
from __future__ import annotations

import contextlib
import importlib
from typing import TYPE_CHECKING

import pytest

from ndprof.pytest_plugin.options import SWITCHES, add_options, read_options, require_versions

if TYPE_CHECKING:
    from ndprof.pytest_plugin.fixture import OpProfFixture


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        'opprof_budget(ops=N, allocated="24 MB", mixed_order=0, ...): fail if the body of the test '
        "passes a limit on ops, bytes, a penalty cause, an op class or an op",
    )
    options = read_options(config)
    if any(name in options for name in SWITCHES) and not config.getoption("help"):
        require_versions()
        from ndprof.pytest_plugin.session import measure_every_test

        measure_every_test(config, options)


def pytest_collection_finish(session: pytest.Session) -> None:
    """Load what the tests will need now, before a fixture can fake files or `sys.modules`."""
    if any("opprof" in getattr(item, "fixturenames", ()) for item in session.items):
        for name in ("ndprof.pytest_plugin.fixture", "ndprof.profile", "ndprof.testing"):
            importlib.import_module(name)
    if any(item.get_closest_marker("opprof_budget") for item in session.items):
        with contextlib.suppress(pytest.UsageError):  # each test with a budget will say so
            require_versions()
            from ndprof.pytest_plugin.session import measuring_for

            measuring_for(session.config)


# Last, since a fixture may add the marker.
@pytest.hookimpl(trylast=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if markers := list(item.iter_markers("opprof_budget")):
        require_versions()
        from ndprof.pytest_plugin.session import measuring_for

        measuring_for(item.config).read_budget(item, markers)


@pytest.fixture
def opprof() -> OpProfFixture:
    """Measure a block's array ops: `with opprof: ...`, then read `opprof.profile`."""
    from ndprof.pytest_plugin.fixture import OpProfFixture

    return OpProfFixture()
