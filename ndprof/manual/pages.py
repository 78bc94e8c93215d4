"""The rules as a list, one by one, and as a page of the docs."""

import difflib
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from tabulate import tabulate

from ndprof.model.findings import Safety
from ndprof.rules.rule import Example, Rule, SourceRule
from ndprof.source.edits import edited

WIDEST = 100
_INTRODUCTION = """\
# Rules

Each finding comes from one of these rules, which are grouped by [cause](causes.md#causes).
`ndprof rules` lists them, and `ndprof rules NAME` explains one. [Findings](causes.md) says what a
safe patch is, and how to turn a rule off.

A rule that shows a diff writes a patch. It also matches other spellings than its example's, and may
have more than one patch. The others give advice, though those about memory order add a patch where
they can. An example's first line gives its inputs: `array(n, m)` is any n x m array of float64,
`mask` holds booleans, and `indices` holds integers. In the OpenCL examples, `x` is on the device.

<!-- Written by `ndprof rules --markdown`. Change the rule, not this page. -->
"""


class _Entry(NamedTuple):
    paragraphs: list[str]
    #: The example, and the language in which to show it.
    code: str = ""
    language: str = "py"


def listing(rules: Sequence[Rule], width: int) -> str:
    rows = [(rule.name, _kind(rule), _summary(rule)) for rule in sorted(rules, key=_place)]
    room = max(width - max(len(rule.name) for rule in rules) - len("  gives    "), 30)
    table = tabulate(rows, ("rule", "gives", "finds"), "plain", maxcolwidths=[None, None, room])
    lines = "".join(f"{line.rstrip()}\n" for line in table.splitlines())
    return f"{lines}\n`ndprof rules NAME` explains one.\n"


def explanation(rule: Rule, width: int) -> str:
    entry = _entry(rule)
    paragraphs = [textwrap.fill(text, width, break_on_hyphens=False) for text in entry.paragraphs]
    example = [textwrap.indent(entry.code, "    ")] if entry.code else []
    ignoring = f"To turn it off for one line, end that line with `# ndprof: ignore[{rule.name}]`."
    return (
        "\n\n".join([f"{rule.name} ({rule.cause.value})", *paragraphs, *example, ignoring]) + "\n"
    )


def markdown(rules: Sequence[Rule]) -> str:
    parts, cause = [_INTRODUCTION.rstrip()], None
    for rule in sorted(rules, key=_place):
        if rule.cause is not cause:
            cause = rule.cause
            parts.append(f"## `{cause.value}`")
        entry = _entry(rule)
        parts.append(f"### {rule.name}")
        parts += (textwrap.fill(text, WIDEST, break_on_hyphens=False) for text in entry.paragraphs)
        parts += [f"```{entry.language}\n{entry.code}\n```"] if entry.code else []
    return "\n\n".join(parts) + "\n"


def _entry(rule: Rule) -> _Entry:
    inputs = _inputs(rule.example) if rule.example else []
    parts = [*inputs, rule.example.preamble, rule.example.code] if rule.example else []
    code = "\n".join(textwrap.dedent(part).strip("\n") for part in parts if part)
    if not isinstance(rule, SourceRule):
        return _Entry([rule.explanation], code)
    from ndprof.manual.examples import patches  # only here is NumPy needed
    from ndprof.manual.inputs import Inputs

    conditions = "; ".join(condition.words for condition in rule.conditions)
    paragraphs = [rule.explanation, *([f"It applies where {conditions}."] if conditions else [])]
    found = next(iter(patches(rule, rule.example, Inputs())), None)
    if found is None:
        return _Entry(paragraphs, code)
    is_safe = found.safety is Safety.SAFE
    paragraphs.append(
        "This patch is safe:" if is_safe else f"This assumes that {found.assumption}:"
    )
    file = found.module.file
    old, new = file.text.splitlines(), edited(file, found.edits).splitlines()
    difference = list(difflib.unified_diff(old, new, n=len(old), lineterm=""))[3:]
    shown = [line.rstrip() for line in difference if line[1:] != "import numpy as np"]
    shown[:0] = (f" {line}" for line in inputs)
    return _Entry(paragraphs, "\n".join(line for line in shown if line[1:]), "diff")


def _inputs(example: Example) -> list[str]:
    """Return the comment that says what an example runs on, if it takes anything."""
    given = "; ".join(f"{name} = {made}" for name, made in example.inputs.items())
    return [f"# {given}"] if given else []


def _kind(rule: Rule) -> str:
    return "patch" if isinstance(rule, SourceRule) else "hint"


def _summary(rule: Rule) -> str:
    return rule.explanation.partition(". ")[0].removesuffix(".") + "."


def _place(rule: Rule) -> tuple[int, str]:
    return list(type(rule.cause)).index(rule.cause), rule.name
