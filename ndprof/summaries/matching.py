"""Finds the same expression in two profiles, after lines, functions or folders have moved."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from ndprof.model.stacks import Frame
from ndprof.summaries.analysis import Analysis

#: An expression and the name of an op that it makes.
Site = tuple[Frame, str]
Item = TypeVar("Item", bound=Hashable)


class _Traits(NamedTuple):
    site: Site
    op: str
    #: As the earlier profile names it.
    file: str
    function: str
    #: The expression and its whole line, without spaces. None without the source.
    text: str | None
    line: str | None
    columns: tuple[int, int]
    lines_into_function: int


#: What two sites must share, from the most certain to the least. Sites that share it pair up in
#: line order, if there are as many on each side.
_RESEMBLANCES = (
    ("file", "function", "text", "line"),
    ("file", "function", "text"),
    ("file", "function", "text", "columns", "lines_into_function"),
    ("file", "text"),  # the function was renamed
    ("function", "text"),  # or moved to another file
    ("file", "function", "columns"),  # there is no source to compare
    ("file", "function", "columns", "lines_into_function"),
    ("file", "function"),  # the expression was edited
)
#: How many parts of two paths are compared, counted from the end.
_LONGEST_TAIL = 16


def match_sites(
    before: Analysis, before_sites: Iterable[Site], after: Analysis, after_sites: Iterable[Site]
) -> dict[Site, Site]:
    """Return the earlier site for each later one that has a counterpart."""
    files = _match_files(before, after)
    pairing = _Pairing(_traits(before, before_sites, {}), _traits(after, after_sites, files))
    for names in _RESEMBLANCES:
        pairing.pair(partial(_known, attrgetter("op", *names)))
    return {later.site: earlier.site for later, earlier in pairing.pairs.items()}


def _known(read: Callable[[_Traits], tuple[object, ...]], traits: _Traits) -> Hashable:
    key = read(traits)
    return None if None in key else key


def _traits(analysis: Analysis, sites: Iterable[Site], files: Mapping[str, str]) -> list[_Traits]:
    def squeezed(text: str | None) -> str | None:
        return "".join(text.split()) if text else None

    return [
        _Traits(
            site=(frame, op),
            op=op,
            file=files.get(frame.filename, frame.filename),
            function=frame.function,
            text=squeezed(analysis.sources.expression(frame)),
            line=squeezed(analysis.sources.line(frame.filename, frame.lineno)),
            columns=(frame.colno, frame.end_colno),
            lines_into_function=frame.lineno - frame.first_lineno,
        )
        for frame, op in sorted(sites)
    ]


def _match_files(before: Analysis, after: Analysis) -> dict[str, str]:
    """Pair files by their whole path, then by ever shorter tails of it."""
    sides = [{f.filename: f.library for f in side.data.frames} for side in (before, after)]
    libraries = sides[0] | sides[1]
    parts = {name: tuple(re.split(r"[/\\]", name)) for name in libraries}

    def tail(length: int, name: str) -> Hashable:
        return libraries[name], parts[name][-length:]

    pairing = _Pairing(*map(sorted, sides))
    pairing.pair(str)
    for length in range(_LONGEST_TAIL, 0, -1):
        pairing.pair(partial(tail, length), most=1)
    # One file of the user's own left on each side is a renamed script.
    pairing.pair(lambda name: None if libraries[name] else "", most=1)
    return pairing.pairs


class _Pairing(Generic[Item]):
    """Pairs up the items of two sides in rounds, each of which sees only what is left."""

    def __init__(self, earlier: list[Item], later: list[Item]) -> None:
        self._left = earlier, later
        #: The earlier item of each later one.
        self.pairs: dict[Item, Item] = {}

    def pair(self, key: Callable[[Item], Hashable], most: int | None = None) -> None:
        """Pair in order where each side has as many with a key, and at most `most`."""
        groups: defaultdict[Hashable, tuple[list[Item], list[Item]]] = defaultdict(lambda: ([], []))
        for side, items in enumerate(self._left):
            for item in items:
                groups[key(item)][side].append(item)
        groups.pop(None, None)
        for earlier, later in groups.values():
            if len(earlier) == len(later) and (most is None or len(later) <= most):
                self.pairs.update(zip(later, earlier, strict=True))
        taken = set(self.pairs.values())
        self._left = (
            [item for item in self._left[0] if item not in taken],
            [item for item in self._left[1] if item not in self.pairs],
        )
