"""What a run leaves behind, in its streams and its files, and whether another run's agrees."""

import io
import itertools
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ndprof.fixing.printed import MOST_VARIATION, Printed, agreement, worst
from ndprof.fixing.runs import Run
from ndprof.fixing.trials.comparing import Frozen, difference, freeze
from ndprof.model.fixes import Agreement

STANDARD_OUTPUT, STANDARD_ERROR = "standard output", "standard error"
#: The search for the files that the program writes ends after so many.
_MOST_FILES_SEEN = 20_000
#: The files that are compared take at most this much memory for each run.
_MOST_FILE_BYTES = 64 * 2**20
#: Further runs of the original would show little more of what varies.
_MOST_ORIGINALS = 5
_NOT_OUTPUT = frozenset({"__pycache__", "node_modules", "site-packages"})
_ARRAYS = (".npy", ".npz")

#: The content of each stream and file, by its name.
Output = Mapping[str, bytes]


class Outputs:
    def __init__(self, first: Run, words: Sequence[str], tolerance: float) -> None:
        """`first` is a run of the original that has just ended. `tolerance` is for floats."""
        self._tolerance = tolerance
        self.files = list(_written_since(first.started, words))
        self._originals = [self.of(first)]
        self._nudged: list[Output] = []
        #: The files that a patch has changed, and whose format is not known.
        self.unreadable: set[str] = set()

    @property
    def samples(self) -> int:
        return len(self._originals)

    @property
    def is_empty(self) -> bool:
        return not any(self._originals[0].values())

    @property
    def varies(self) -> bool:
        return any(each != self._originals[0] for each in self._originals)

    def of(self, run: Run) -> Output:
        """Return the output of the latest run."""
        output = {STANDARD_OUTPUT: run.stdout, STANDARD_ERROR: run.stderr}
        return output | {name: _content(Path(name)) for name in self.files}

    def learn(self, run: Run, *, nudged: bool = False) -> None:
        """Note what varies, from a run of code that is known to be right."""
        known = self._nudged if nudged else self._originals
        if run.status == 0 and len(known) < _MOST_ORIGINALS:
            known.append(self.of(run))

    def compare(self, output: Output) -> Agreement | str:
        """Return how an output agrees with the original's, or else the name of what does not."""
        found = {name: self._agreement(name, content) for name, content in output.items()}
        return worst(found.values()) or next(name for name in found if not found[name])

    def _agreement(self, name: str, content: bytes) -> Agreement | None:
        if found := self._among(name, content, self._originals):
            return found
        is_explained = self._nudged and self._among(name, content, self._originals + self._nudged)
        return Agreement.SENSITIVE if is_explained else None

    def _among(self, name: str, content: bytes, outputs: Sequence[Output]) -> Agreement | None:
        first, *others = (output[name] for output in outputs)
        if content == first:
            return Agreement.SAME
        if b"\0" not in first:
            return agreement(
                Printed(content), list(map(Printed, [first, *others])), self._tolerance
            )
        if name.endswith(_ARRAYS) and (arrays := _arrays(first)):
            return self._of_arrays(_arrays(content), arrays, list(map(_arrays, others)))
        if any(other != first for other in others):
            return Agreement.VARIES
        self.unreadable.add(name)
        return Agreement.ROUNDING if self._tolerance else None

    def _of_arrays(
        self, new: dict[str, Frozen], old: dict[str, Frozen], others: list[dict[str, Frozen]]
    ) -> Agreement | None:
        found = difference(old, new)
        if not (found.mismatch or found.excess) and (found.identical or self._tolerance):
            return Agreement.SAME if found.identical else Agreement.ROUNDING
        changes = (difference(old, other) for other in others)
        is_usual = any(c.mismatch or c.explains(found, MOST_VARIATION) for c in changes)
        return Agreement.VARIES if is_usual else None


def _written_since(started: float, words: Sequence[str]) -> Iterator[str]:
    """Yield the files that have changed, in the working folder or among the arguments."""
    named = (word.rpartition("=")[2] for word in words[1:])
    paths = itertools.chain(named, itertools.islice(_files_below("."), _MOST_FILES_SEEN))
    room = _MOST_FILE_BYTES
    for path in map(Path, dict.fromkeys(map(os.path.normpath, paths))):
        try:
            status = path.stat()
        except (OSError, ValueError):
            continue
        is_ours = any(os.path.samestat(status, os.fstat(stream)) for stream in (1, 2))
        if path.is_file() and status.st_mtime >= started and status.st_size <= room and not is_ours:
            room -= status.st_size
            yield str(path)


def _files_below(top: str) -> Iterator[str]:
    for folder, folders, names in os.walk(top):
        folders[:] = [each for each in folders if each[0] != "." and each not in _NOT_OUTPUT]
        yield from (f"{folder}/{name}" for name in names if not name.startswith("."))


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _arrays(content: bytes) -> dict[str, Frozen]:
    """Return the arrays of a file that NumPy has saved, or none if they cannot be read."""
    try:
        loaded = np.load(io.BytesIO(content))
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else loaded
        return {name: freeze(array) for name, array in arrays.items()}
    except (EOFError, OSError, ValueError, zipfile.BadZipFile):
        return {}
