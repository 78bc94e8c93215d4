"""How the processes of a run ended."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

from msgspec.structs import replace

from ndprof.model.record import Natural, Record


class EndedBy(StrEnum):
    EXIT = "exit"
    #: `os.exec*` of a program that ndprof could not follow.
    EXEC = "exec"
    EXCEPTION = "exception"
    SIGNAL = "signal"
    #: It was killed, crashed or was still running, so its figures stop at its last checkpoint.
    PARTIAL = "partial"


class Ending(Record, frozen=True, order=True):
    """One way in which processes ended. It never holds an exception's message."""

    by: EndedBy
    #: The exit status, for `EXIT`.
    status: int = 0
    #: The exception's type or the signal, such as `KeyError` or `SIGTERM`.
    name: str = ""
    #: Whether the program started these processes. A pool ends its workers by a signal.
    child: bool = False
    processes: Natural = 1

    @property
    def failed(self) -> bool:
        return self.status != 0 or self.by not in (EndedBy.EXIT, EndedBy.EXEC)

    def __str__(self) -> str:
        """Say what happened, in words that follow "The program"."""
        return {
            EndedBy.EXIT: f"exited with status {self.status}",
            EndedBy.EXEC: "replaced itself with another program",
            EndedBy.EXCEPTION: f"ended with an uncaught {self.name}",
            EndedBy.SIGNAL: f"was ended by {self.name}",
            EndedBy.PARTIAL: "was killed, crashed or had not ended, so this profile is partial",
        }[self.by]


def add_endings(endings: Iterable[Ending]) -> tuple[Ending, ...]:
    """Return each distinct ending once, with the number of its processes."""
    counts = Counter[Ending]()
    for ending in endings:
        counts[replace(ending, processes=1)] += ending.processes
    return tuple(sorted(replace(ending, processes=count) for ending, count in counts.items()))


def worst_ending(endings: Iterable[Ending]) -> Ending | None:
    """Return how the program itself ended, or the worst of several ranks or runs."""
    own = (ending for ending in endings if not ending.child)
    return max(own, key=lambda it: (it.failed, list(EndedBy).index(it.by)), default=None)
