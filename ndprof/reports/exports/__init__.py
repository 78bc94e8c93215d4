"""Profiles in other tools' formats. Each format is one module with an `export` function."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, NamedTuple

from ndprof.errors import NdprofError

if TYPE_CHECKING:
    from ndprof.summaries.analysis import Analysis


class Format(NamedTuple):
    #: How to open the file, whose name fills the braces.
    reader: str
    #: The fields of `ExportOptions` that apply.
    options: tuple[str, ...] = ()


FORMATS = {
    "callgrind": Format("kcachegrind {0}, or callgrind_annotate {0}"),
    "chrome": Format("https://ui.perfetto.dev, or speedscope {0}"),
    "csv": Format("a spreadsheet, or pandas.read_csv", ("table",)),
    "dot": Format("dot -Tsvg -O {0}", ("limit",)),
    "folded": Format("flamegraph.pl {0} > flame.svg", ("weight",)),
    "pstats": Format("snakeviz {0}, or python -m pstats {0}"),
    "speedscope": Format("speedscope {0}, or https://www.speedscope.app", ("weight",)),
}
#: Each is a function of `records`.
TABLES = ("sites", "ops", "sections", "lines", "library_calls")
#: The attribute of a `Cost` that each weight reads.
WEIGHTS = {"time": "ns", "calls": "ops", "bytes": "bytes"}


class ExportOptions(NamedTuple):
    table: str = "sites"
    weight: str = "time"
    #: How many edges a graph keeps, since Graphviz takes minutes over thousands. 0 for all.
    limit: int = 100


class ExportError(NdprofError, ValueError):
    """The profile lacks what the format needs."""


def export(analysis: Analysis, format_name: str, options: ExportOptions) -> bytes:
    """Return the content of a file in one of `FORMATS`."""
    content: bytes = importlib.import_module(f"{__name__}.{format_name}").export(analysis, options)
    return content
