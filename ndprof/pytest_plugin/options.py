"""The plugin's options. Each is declared once, for the command line and for the ini file."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pluggy
import pytest


class Option(NamedTuple):
    #: The ini name. The flag is the same with dashes.
    name: str
    kind: Literal["bool", "string", "path", "args", "int", "float"]
    metavar: str
    help: str


OPTIONS = (
    Option("opprof", "bool", "", "profile array ops, and print the heaviest tests and a dashboard"),
    Option("opprof_save", "path", "PATH", "save the profile of the whole run"),
    Option("opprof_html", "path", "PATH", "write the HTML report of the whole run"),
    Option("opprof_show", "args", "PARTS", "print only these parts, such as tests,findings"),
    Option("opprof_section", "string", "NAME", "report only the ops inside this ndprof.section"),
    Option("opprof_limit", "int", "N", "at most N rows in each part; 0 for all"),
    Option("opprof_replay_seconds", "float", "SECONDS", "time to measure the fixes (default: 2)"),
    Option("opprof_time_every_op", "bool", "", "time every call, even of short, frequent ops"),
    Option("opprof_full_detail", "bool", "", "keep every call of a large suite, at more cost"),
    Option("opprof_baseline", "path", "PATH", "fail tests whose counts are above this file's"),
    Option("opprof_update_baseline", "bool", "", "write the counts of passing tests to that file"),
    Option("opprof_tolerance", "string", "PERCENT", "the rise that a baseline allows, such as 5%"),
    Option("opprof_panic", "string", "{nan,inf,any}", "fail at the first op that gives NaN or Inf"),
    Option("opprof_panic_exempt", "args", "MODULES", "modules whose ops never panic"),
    Option("opprof_long_op_ms", "float", "MS", "warn of ops that take longer than this"),
)
#: Each of these makes the plugin record every test.
SWITCHES = (
    "opprof",
    "opprof_save",
    "opprof_html",
    "opprof_baseline",
    "opprof_update_baseline",
    "opprof_panic",
    "opprof_long_op_ms",
)
#: On the command line, these ask for the report that they shape.
SHAPERS = ("opprof_show", "opprof_section", "opprof_limit")
_NUMBERS = {"int": int, "float": float}


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("opprof", "profiling of array ops (ndprof)")
    for name, kind, metavar, help_text in OPTIONS:
        how: dict[str, Any] = {"action": "store_true"}
        if kind != "bool":
            action = "append" if kind == "args" else "store"
            how = {"action": action, "metavar": metavar, "type": _NUMBERS.get(kind, str)}
        flag = "--" + name.replace("_", "-")
        group.addoption(flag, dest=name, default=None, help=help_text.replace("%", "%%"), **how)
        # pytest has had numeric ini types since 8.4.
        as_text = kind in ("path", "string") or (kind in _NUMBERS and _version(pytest) < (8, 4))
        ini_type: Any = None if as_text else kind
        parser.addini(name, help_text, type=ini_type, default=None)


@functools.cache
def require_versions() -> None:
    """Any pytest can load the plugin, but measuring needs its stash and pluggy's new wrappers."""
    if _version(pytest) < (7, 0) or _version(pluggy) < (1, 2):
        raise pytest.UsageError(
            "opprof needs pytest 7 and pluggy 1.2, or later; "
            f"these are pytest {pytest.__version__} and pluggy {pluggy.__version__}"
        )


def _version(package: Any) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", package.__version__)[:2]))


def read_options(config: pytest.Config) -> dict[str, Any]:
    """Return the options that are set, by name. The command line overrides the ini file."""
    chosen = {}
    for name, kind, *_ in OPTIONS:
        value, folder = config.getoption(name), config.invocation_params.dir
        if value is None:
            value, ini_file = _from_ini(config, name, kind), getattr(config, "inipath", None)
            if value is not None and kind == "path":
                folder = ini_file.parent if ini_file else getattr(config, "rootpath", folder)
        elif value == "":
            raise pytest.UsageError(f"--{name.replace('_', '-')} needs a value")
        if value is not None and value is not False:
            chosen[name] = folder / Path(value).expanduser() if kind == "path" else value
    if any(config.getoption(name) is not None for name in SHAPERS):
        chosen["opprof"] = True
    return chosen


def _from_ini(config: pytest.Config, name: str, kind: str) -> Any:
    try:
        value = config.getini(name)
        if value is None or value in ("", []):
            return None
        return _NUMBERS[kind](value) if kind in _NUMBERS else value
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise pytest.UsageError(f"{name} in the ini options: {error}") from error
