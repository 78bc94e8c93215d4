"""The lines of one dashboard, and the layout that its parts share."""

import enum
import os
from collections.abc import Sequence
from typing import TextIO, TypeVar

from ndprof.model.stacks import Frame
from ndprof.reports.dashboard.options import NARROWEST, DashboardOptions
from ndprof.summaries.analysis import Analysis
from ndprof.text.terminal import clip, columns, encodable, printable, wrap

Item = TypeVar("Item")

INDENT = "  "
_WIDTH_IN_A_PIPE = 110
_OVERVIEW_ROWS = 5
_CHOSEN_PART_ROWS = 20
#: With less room than this, the text of a table goes below its figures.
_LEAST_TEXT_COLUMNS = 24


class Style(enum.StrEnum):
    """Select Graphic Rendition codes that read well on light and dark terminals."""

    BOLD = "1"
    DIM = "2"
    ALERT = "1;31"
    REMOVED = "31"
    FIX = "32"
    PLACE = "36"


class Page:
    def __init__(self, analysis: Analysis, file: TextIO, options: DashboardOptions) -> None:
        self.analysis = analysis
        self.sources = analysis.sources
        self.options = options
        self.encoding: str | None = getattr(file, "encoding", None)
        self.width = options.width or _width_of(file)
        self._color = _takes_color(file) if options.color is None else options.color
        #: Whether the reader has chosen neither parts nor a limit, and so wants it short.
        self.is_overview = not options.show and options.limit is None
        self._lines: list[str] = []
        self._after_one_liner = False

    def text(self) -> str:
        return encodable("".join(f"{line.rstrip()}\n" for line in self._lines), self.encoding)

    def limit(self, overview: int = _OVERVIEW_ROWS) -> int | None:
        """Return how many rows a part may have, or None for all."""
        if self.options.limit is None:
            return overview if self.is_overview else _CHOSEN_PART_ROWS
        return self.options.limit or None

    def paint(self, text: str, style: Style | None) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self._color and style and text else text

    def add(self, *lines: str) -> None:
        """Add lines that are printable and fit already."""
        self._lines += lines
        self._after_one_liner = False

    def paragraph(self, text: str, indent: str = "", style: Style | None = None) -> None:
        """Add text of any length. Later lines hang below a first `indent` such as `1. `."""
        for number, line in enumerate(wrap(printable(text), self.width - len(indent))):
            self.add((" " * len(indent) if number else indent) + self.paint(line, style))

    def heading(self, title: str, detail: str = "") -> None:
        if self._lines:
            self.add("")
        self._titled(title, detail)

    def nothing(self, title: str, detail: str = "none") -> None:
        """Add the one line of an empty part."""
        if self._lines and not self._after_one_liner:
            self.add("")
        self._titled(title, detail)
        self._after_one_liner = True

    def _titled(self, title: str, detail: str) -> None:
        first, *rest = wrap(f"{title}: {detail}" if detail else title, self.width)
        self.add(self.paint(first[: len(title)], Style.BOLD) + first[len(title) :], *rest)

    def top(
        self, title: str, items: Sequence[Item], detail: str = "", overview: int = _OVERVIEW_ROWS
    ) -> Sequence[Item]:
        """Start a part that lists `items`, and return those that the limit leaves."""
        shown = items[: self.limit(overview)]
        if not items:
            self.nothing(title)
        else:
            cut = f"top {len(shown):,} of {len(items):,}" if len(shown) < len(items) else ""
            self.heading(title, ", ".join(filter(None, (detail, cut))))
        return shown

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """Add figures on the left and, in the last column, text that is cut to fit."""
        if not rows:
            return
        from tabulate import tabulate  # slow to import, and not every dashboard has a table

        header, *lines = tabulate(
            [row[:-1] for row in (headers, *rows)],  # as a row, since headers get extra padding
            tablefmt="plain",
            stralign="right",
            disable_numparse=True,
        ).splitlines()
        widest = max(map(len, (header, *lines)))  # a row may end in empty cells
        header, *lines = (line.ljust(widest) for line in (header, *lines))
        room = self.width - len(f"{INDENT}{header}  ")
        beside = all(min(columns(row[-1]), _LEAST_TEXT_COLUMNS) <= room for row in (headers, *rows))
        header = clip(f"{INDENT}{header}  {headers[-1] if beside else ''}".rstrip(), self.width)
        self.add(self.paint(header, Style.DIM))
        for line, row in zip(lines, rows, strict=True):
            figures, text = f"{INDENT}{line}  ", printable(row[-1])
            if beside:
                self.add(clip(figures + text, self.width))
            else:
                self.add(clip(figures.rstrip(), self.width), clip(2 * INDENT + text, self.width))

    def site(self, frame: Frame | None, op: str = "") -> str:
        """Return a site as a table shows it, with `op` in the place of missing source."""
        text = self.sources.expression(frame) or printable(op)
        return f"{self.sources.location(frame, short=True)}  {text}"


def _takes_color(file: TextIO) -> bool:
    return file.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _width_of(file: TextIO) -> int:
    # `shutil.get_terminal_size` would measure stdout, which may be the program's own pipe.
    if (asked := os.environ.get("COLUMNS", "")).isdecimal():
        return max(int(asked), NARROWEST)
    try:
        return max(os.get_terminal_size(file.fileno()).columns or _WIDTH_IN_A_PIPE, NARROWEST)
    except (OSError, AttributeError):
        return _WIDTH_IN_A_PIPE
