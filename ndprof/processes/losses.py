"""A log of the children whose ops are lost, and why.

It is made with the folder, and so has a block of its own: a line still fits on a full disk.
"""

import os

from ndprof.unmocked import append_bytes

#: `boot/sitecustomize.py` knows this name too.
LOG = "losses"


def log_loss(folder: str, child: str, cause: str) -> None:
    """`cause` is a word or an errno, and the latest one holds. "" takes the loss back."""
    try:
        append_bytes(f"{folder}{os.sep}{LOG}", f"{child} {cause}\n".encode())
    except OSError:  # the run is over
        return


def read_losses(content: bytes) -> dict[str, str]:
    """Return the cause for each child."""
    lines = content.decode(errors="replace").splitlines()
    causes = dict(line.partition(" ")[::2] for line in lines)
    return {child: cause for child, cause in causes.items() if cause}
