"""Profiles the example of a rule, and lets the rule patch it."""

import dataclasses
import tempfile
import textwrap
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ndprof.graph.context import Context
from ndprof.manual.inputs import Inputs
from ndprof.profiler import OpProfiler
from ndprof.rules.candidate import Candidate
from ndprof.rules.rule import Example, SourceRule
from ndprof.rules.search import candidates
from ndprof.source.module import Project


def source_of(example: Example) -> str:
    """Return the example as a module with a function `f`."""
    body = textwrap.indent(textwrap.dedent(example.code).strip("\n"), "    ")
    preamble = textwrap.dedent(example.preamble)
    return f"import numpy as np\n{preamble}\n\ndef f({', '.join(example.inputs)}):\n{body}\n"


def function_of(source: str, filename: str = "<example>") -> Callable[..., Any]:
    names: dict[str, Any] = {}
    exec(compile(source, filename, "exec"), names)
    function: Callable[..., Any] = names["f"]
    return function


def patches(rule: SourceRule[Any], example: Example, inputs: Inputs) -> list[Candidate]:
    """Return what a rule writes for an example, whether or not it pays at so small a size.

    There is nothing where the example does not run, as on inputs that it cannot take.
    """
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "example.py")
        path.write_text(source_of(example), encoding="utf-8")
        try:
            function = function_of(source_of(example), str(path))
            arguments = inputs.make(example.inputs)
            with OpProfiler() as run:
                function(*arguments)
        except Exception:
            return []
        eager = dataclasses.replace(rule, pays=lambda found: rule.pays(found) or True)
        data = run.profile.data
        own = tuple(source for source in data.sources if source.filename == str(path))
        found = candidates(
            Project(Context(replace(data, sources=own))), [eager], dependencies=["numba"]
        )
        return [each for each in found if each.edits]
