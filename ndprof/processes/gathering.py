"""Adds up the parts in a run's folder, with a note on each kind of loss."""

import contextlib
import itertools
import os
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ndprof.model.data import ProfileData
from ndprof.model.ending import EndedBy, Ending
from ndprof.processes.losses import LOG, read_losses
from ndprof.processes.parts import FINAL, IDLE, OPEN, Handover

#: How long to wait for children that are still running, as they may be ending too.
PATIENCE_SECONDS = 2.0

_ALL, _LATEST = "ops are missing", "ops since the last checkpoint are missing"
_LOSSES = {
    "killed": ("ended without handing over a profile, as after SIGKILL or a crash", _LATEST),
    "running": ("had not ended when the program did", _LATEST),
    "foreign": ("used NumPy in a Python where ndprof is not installed", _ALL),
    "isolated": ("ran Python with -I, -E or -S, which keep ndprof out", _ALL),
    "hidden": ("ran Python without ndprof's variables, as behind env -i, sudo or ssh", _ALL),
    "unreadable": ("wrote a profile that could not be read", _ALL),
}
_FOLDER_REMOVED = "The ops of any child processes are missing: their temporary folder was removed."


def read_handover(content: bytes) -> Handover | None:
    try:
        return msgspec.msgpack.decode(content, type=Handover)
    except msgspec.DecodeError:
        return None


def is_running(pid: int) -> bool:
    """A process that has died but has not been waited for is not."""
    import psutil  # slow to import, and few runs need it

    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.AccessDenied)


class Gathering:
    """Can be asked again and again during a run. Finished processes are read only once."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self._finished: list[ProfileData] = []
        self._read: set[str] = set()
        #: The first process's last part, if that came through the folder.
        self.own: Handover | None = None

    def wait_for_children(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline and any(
            is_running(_pid(path.stem)) for path in self._folder.glob(f"*.{OPEN}")
        ):
            time.sleep(0.01)

    def total(self, own: Handover | None) -> ProfileData:
        """Return the sum so far. Without `own`, the first process counts to its last checkpoint."""
        try:
            losses = read_losses((self._folder / LOG).read_bytes())
            names = {path.stem for path in self._folder.iterdir()} - {LOG} - self._read
            notes = []
        except OSError:
            losses, names, notes = {}, set(), [_FOLDER_REMOVED]
        unfinished: list[ProfileData] = []
        finished = _sum(itertools.chain(self._finished, self._sort(names, losses, unfinished)))
        self._finished = [finished] if finished else []
        parts = [*self._finished, *unfinished, *([own.tables.completed()] if own else [])]
        data = _sum(parts) or ProfileData()
        notes += (_note(*loss) for loss in sorted(Counter(losses.values()).items()))
        endings = data.endings if data.ending else (*data.endings, Ending(EndedBy.PARTIAL))
        return replace(data, notes=(*data.notes, *notes), endings=endings)

    def remove_folder(self) -> None:
        # Renamed first, so that a child that is still running can add nothing to it.
        with contextlib.suppress(OSError):
            self._folder = self._folder.rename(f"{self._folder}.closed")
        shutil.rmtree(self._folder, ignore_errors=True)

    def _sort(
        self, names: set[str], losses: dict[str, str], unfinished: list[ProfileData]
    ) -> Iterator[ProfileData]:
        """Yield the parts that are final, and put the others and their losses aside."""
        for name in sorted(names):
            state, content = self._latest(name)
            handover = read_handover(content)
            is_own = handover and handover.tables.data.ending
            if content and not handover:
                losses[name] = "unreadable"
            elif state == OPEN and not is_own:
                losses.setdefault(name, "running" if is_running(_pid(name)) else "killed")
            if handover and state == FINAL:
                self._read.add(name)
                self.own = handover if is_own else self.own
                yield handover.tables.completed()
            elif handover:
                unfinished.append(handover.tables.completed())

    def _latest(self, name: str) -> tuple[str, bytes]:
        # Twice, because the process may be moving from one state to another.
        for state in (FINAL, IDLE, OPEN) * 2:
            with contextlib.suppress(OSError):
                return state, (self._folder / f"{name}.{state}").read_bytes()
        return "", b""


def _sum(parts: Iterable[ProfileData]) -> ProfileData | None:
    parts = iter(parts)
    first, second = next(parts, None), next(parts, None)
    if first is None or second is None:
        return first
    from ndprof.model.merge import merge

    return merge(itertools.chain((first, second), parts))


def _pid(name: str) -> int:
    return int(name.partition("-")[0])


def _note(cause: str, count: int) -> str:
    if cause.isdecimal():
        reason = os.strerror(int(cause))
        what, missing = f"could not write to the temporary folder ({reason})", _LATEST
    else:
        what, missing = _LOSSES.get(cause, _LOSSES["unreadable"])
    if count == 1:
        return f"1 child process {what}. Its {missing}."
    return f"{count:,} child processes {what}. Their {missing}."
