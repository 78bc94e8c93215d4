"""What a page is about: the program, and when it ran."""

from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

from ndprof.graph.branches import ROOT
from ndprof.summaries.analysis import Analysis
from ndprof.text.wording import counted

_NAMES_WITHOUT_A_FILE = {"<string>": "python -c", "<stdin>": "standard input"}


class Subject(NamedTuple):
    program: str
    date: str

    def __str__(self) -> str:
        return f"{self.program}, {self.date}"


def subject_of(analysis: Analysis) -> Subject:
    """A profile of format 1 has no date, so its page has that on which it was written."""
    spans = analysis.data.busy_spans + analysis.data.import_spans
    if not spans:
        return Subject(_program(analysis), f"page of {date_text(datetime.now(UTC))}")
    started = datetime.fromtimestamp(min(spans)[0] / 1e9, UTC)
    return Subject(_program(analysis), date_text(started))


def date_text(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"


def _program(analysis: Analysis) -> str:
    """Return the file in which the stacks start. A profile holds no command line."""
    branches = analysis.context.branches
    outermost = [
        branches.frame(branch)
        for branch in set(branches.of_stack)
        if branches.parent(branch) == ROOT
    ]
    own = [frame for frame in outermost if not frame.library]
    scripts = [frame for frame in own if frame.function == "<module>"]
    files = Counter(analysis.sources.path(frame, short=True) for frame in scripts or own)
    if not files:
        return "A program"
    [(name, _)] = files.most_common(1)
    others = f" and {counted(len(files) - 1, 'other file')}" if len(files) > 1 else ""
    return _NAMES_WITHOUT_A_FILE.get(name, name) + others
