"""The three ways to turn a rule off: an option, the project's settings and a comment."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path

from ndprof.errors import NdprofError
from ndprof.rules.candidate import Candidate
from ndprof.rules.registry import rule_named

_COMMENT = re.compile(r"#\s*ndprof:\s*ignore\b(?:\[([^\]]*)\])?")


class SettingsError(NdprofError, ValueError):
    """The project's settings cannot be read."""


def ignores(line: str, rule: str) -> bool:
    """Whether a line ends in `# ndprof: ignore`, alone or with the rule's name in brackets."""
    comment = _COMMENT.search(line)
    return comment is not None and (
        comment[1] is None or rule in comment[1].replace(",", " ").split()
    )


def is_ignored_by_comment(candidate: Candidate) -> bool:
    """Whether the comment is on the first line of its site, or on any line that it would change."""
    file, site = candidate.module.file, candidate.rewrite.site
    statement = file.statement(site)
    last = statement.lineno if hasattr(statement, "body") else statement.end_lineno or 0
    lines = [*file.lines[statement.lineno - 1 : last], file.lines[site.lineno - 1]]
    for edit in candidate.rewrite.draft.edits:
        if edit.start < edit.end:
            lines += file.lines[file.lineno_at(edit.start) - 1 : file.lineno_at(edit.end - 1)]
    return any(ignores(line, candidate.rule.name) for line in lines)


def ignored_by_project(directory: str) -> Iterable[str]:
    """Return `ignore` of `[tool.ndprof]` in the nearest `pyproject.toml`, from a folder upwards."""
    for folder in (Path(directory), *Path(directory).parents) if directory else ():
        if (path := folder / "pyproject.toml").is_file():
            try:
                settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            except (OSError, ValueError) as error:
                raise SettingsError(f"cannot read {path}: {error}") from error
            names = settings.get("tool", {}).get("ndprof", {}).get("ignore", [])
            if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
                raise SettingsError(f"{path}: `ignore` of [tool.ndprof] must be a list of names")
            try:
                return [rule_named(name).name for name in names]
            except NdprofError as error:
                raise SettingsError(f"{path}: {error}") from error
    return ()
