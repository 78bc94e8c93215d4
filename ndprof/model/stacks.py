"""Call stacks, down to the sub-expression."""

from collections.abc import Iterable, Sequence

from ndprof.model.record import IndexOrNowhere, Natural, Position, Record


class Frame(Record, frozen=True, order=True, cache_hash=True):
    """An expression in a function."""

    filename: str
    lineno: Position
    function: str
    end_lineno: Position = 0
    #: UTF-8 byte offsets from 0, as in `traceback`. Both are 0 where Python kept no columns.
    colno: Position = 0
    end_colno: Position = 0
    #: The line on which the function starts.
    first_lineno: Position = 0
    #: The installed package that holds the file, `stdlib`, or "" for the user's own code.
    library: str = ""


class StackNode(Record, frozen=True):
    """A stack, as its innermost frame and the stack that called it."""

    #: Index of an earlier node, or `NOWHERE`.
    parent: IndexOrNowhere
    #: Index into `ProfileData.frames`.
    frame: Natural


def passes(stack: Sequence[Frame], places: Iterable[Frame]) -> bool:
    """Whether a stack has a frame on the lines of any of the places."""
    return any(
        frame.filename == place.filename
        and place.lineno <= frame.lineno <= max(place.end_lineno, place.lineno)
        for place in places
        for frame in stack
    )
