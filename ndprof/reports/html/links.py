"""Links from the places that a page names to their lines in Source, and back to the cards."""

import re
from collections.abc import Iterable
from itertools import chain
from urllib.parse import quote

from markupsafe import Markup

from ndprof.model.findings import Finding
from ndprof.model.stacks import Frame
from ndprof.reports.html.rendering import prose
from ndprof.summaries.analysis import Analysis
from ndprof.text.sources import Sources

#: A file's name and a line's number.
Place = tuple[str, int]


class Links:
    """Source has to show every line that is linked to, so it is made last."""

    def __init__(self, analysis: Analysis) -> None:
        self._sources = sources = analysis.sources
        frames = chain(analysis.data.frames, *map(_frames_of, analysis.findings()))
        self._frames: dict[Place, Frame] = {}
        for frame in frames:
            self._frames.setdefault((frame.filename, frame.lineno), frame)
        one_per_file = {frame.filename: frame for frame in self._frames.values()}
        self._files = {
            sources.path(frame, short): filename
            for short in (True, False)
            for filename, frame in one_per_file.items()
        }
        paths = "|".join(map(re.escape, self._files))
        self._location = re.compile(rf"(?<![\w/\\.-])({paths}):(\d+)(?::\d+)?")
        #: A frame on each line that is linked to, and the numbers of the cards that do so.
        self.targets: dict[Frame, set[int]] = {}

    def linked(self, sentence: str, card: int | None = None) -> Markup:
        """Return a sentence as markup, with a link on each `file:line` that has source."""

        def with_links(text: str) -> Markup:
            pieces, end = [], 0
            for match in self._location.finditer(text):
                frame = self._frames.get((self._files.get(match[1], ""), int(match[2])))
                if frame and self._sources.marked_lines(frame):
                    pieces += [text[end : match.start()], self._link(frame, match[0], card)]
                    end = match.end()
            return Markup().join([*pieces, text[end:]])

        return prose(sentence, with_links)

    def _link(self, frame: Frame, text: str, card: int | None) -> Markup:
        self.targets.setdefault(frame, set()).update([card] if card else [])
        return Markup('<a href="#{}">{}</a>').format(anchor(self._sources, frame), text)


def anchor(sources: Sources, frame: Frame) -> str:
    """Return the id of the frame's line in Source, such as `solver.py:41`."""
    return f"{quote(sources.path(frame, short=True))}:{frame.lineno}"


def _frames_of(finding: Finding) -> Iterable[Frame]:
    origins = (frame for _, frame in finding.origins)
    return chain(finding.stack, finding.also_at, origins, (loss.frame for loss in finding.inside))
