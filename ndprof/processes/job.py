"""What the launcher tells the program's first process and the reporter."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: The channel is numbered from here, so that the program's files get the numbers they would alone.
_FIRST_PRIVATE_DESCRIPTOR = 200


class Job:
    """It holds only literals, and travels as text."""

    #: The module with the `Writer`, and what that is asked for.
    writer: str
    request: "dict[str, Any]"
    #: The open files that the outputs go to, besides standard error.
    streams: list[int]
    #: For each output file, its `version_at_start`.
    versions: dict[str, str]
    #: Whether to profile child processes, and whether to save the profile as the run goes.
    children: bool
    saves: bool
    folder: str
    #: The process IDs of the program and of the reporter, and the program's end of their socket.
    program: int
    reporter = channel = 0

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)

    @classmethod
    def parse(cls, text: str) -> "Job":
        from ast import literal_eval

        return cls(**literal_eval(text))

    def __str__(self) -> str:
        return ascii(vars(self))


def open_channel() -> tuple[int, int]:
    """Return the two ends of a socket between the program and the reporter."""
    import fcntl
    from _socket import socketpair

    ends = []
    for end in socketpair():
        lowest = _FIRST_PRIVATE_DESCRIPTOR if os.sysconf("SC_OPEN_MAX") > 250 else 3
        ends.append(fcntl.fcntl(end.fileno(), fcntl.F_DUPFD_CLOEXEC, lowest))
        end.close()
    return ends[0], ends[1]
