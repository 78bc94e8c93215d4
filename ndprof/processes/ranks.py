"""Keeps the ranks of a job from writing over each other's files, without importing MPI."""

# ruff: noqa: PTH105, PTH108, PTH112, PTH116, PTH118, PTH122  (pathlib is slow to import)

import contextlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterator

#: An MPI library's own launcher comes before a scheduler's, inside which it may have been started.
_RANK_VARIABLES = (
    "OMPI_COMM_WORLD_RANK",  # Open MPI
    "PMI_ID",  # MPICH's Hydra, with -pmi-port
    "PMI_RANK",  # MPICH and Intel MPI
    "MV2_COMM_WORLD_RANK",  # MVAPICH
    "PMIX_RANK",
    "PALS_RANKID",  # HPE Cray's mpiexec
    "ALPS_APP_PE",  # Cray's aprun
    "FLUX_TASK_RANK",
)
#: Variables whose numbers differ between one run and the next, and do not tell ranks apart.
_NO_RANK = re.compile("PID|SESSION|WINDOW|SHLVL|COLUMNS|LINES|THREADS|JOB_?ID")
#: The extended attribute of an output that holds its writer's `_place_in_job`.
_PLACE = "user.ndprof.place"
#: No writing takes longer, so an older claim was left by a run that was killed.
_CLAIM_SECONDS = 60


def mpi_rank() -> int | None:
    names: tuple[str, ...] = _RANK_VARIABLES
    # Slurm also numbers the one task of a plain batch script.
    if os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1":
        names = (*names, "SLURM_PROCID")
    ranks = (os.environ.get(name, "") for name in names)
    return next((int(rank) for rank in ranks if rank.isdecimal()), None)


def rank_path(path: str, rank: int | str) -> str:
    """Return `run.rank3.ndprof` for `run.ndprof`. A device or a folder keeps its name."""
    return _with_label(path, f"rank{rank}")


def version_at_start(path: str) -> str:
    """Return what `OwnFile` needs to know of an output from the time that the run began."""
    with contextlib.suppress(OSError):
        if time.time() - os.stat(_claim_for(path)).st_mtime > _CLAIM_SECONDS:
            _remove(_claim_for(path))
    return _version(path)


class OwnFile:
    """An output that never replaces another rank's, though both have the same `path`.

    It takes another name if another process writes to it during the run. What another rank wrote
    before the run is moved aside, since that may as well be an earlier run's.
    """

    def __init__(self, path: str, version: str | None = None, *, by_rank: bool = False) -> None:
        """`by_rank` says that the path has the rank in it already."""
        self._path, self._spare = path, ""
        self._place = "" if by_rank else _place_in_job()
        self._moved: list[str] = []
        self._version = version_at_start(path) if version is None else version

    def write(
        self, write: Callable[[str], object], may_replace: Callable[[str], bool] | None = None
    ) -> list[str]:
        """Call `write` with the name. Return what the user must be told, if that has changed.

        `may_replace` tells which files of other processes are to be replaced all the same.
        """
        with _claim(self._path) as is_first:
            is_free = _is_special(self._path) or (
                is_first
                and (
                    _version(self._path) in (self._version, "")
                    or (may_replace is not None and may_replace(self._path))
                )
            )
            if is_free:
                self._move_aside()
                write(self._path)
                _mark(self._path, self._place)
                self._version = _version(self._path)
                if self._spare:
                    _remove(self._spare)
                return self._moved
        moved = _with_label(self._path, self._place)
        if self._version and _version(moved) == self._version:  # this run's checkpoint
            self._spare = moved
        self._spare = self._spare or _with_label(self._path, os.urandom(4).hex())
        write(self._spare)
        return [
            f"Another process wrote {self._path} during this run, so this one wrote {self._spare}."
        ]

    def _move_aside(self) -> None:
        place = _marked_place(self._path)
        if self._place and place not in ("", self._place):
            from ndprof.model.output import named_errors

            kept = _with_label(self._path, place)
            with named_errors(kept):
                os.replace(os.path.realpath(self._path), kept)
            self._moved = [
                f"Wrote {self._path}. The one before may be another rank's, and is kept as {kept}."
            ]


def _place_in_job() -> str:
    """Return what tells ranks apart under any launcher: the host, and the numbers in variables."""
    from zlib import crc32

    variables = sorted(os.environ.items())
    numbers = [(name, it) for name, it in variables if it.isdecimal() and not _NO_RANK.search(name)]
    host = os.uname().nodename if sys.platform == "linux" else ""
    return f"{crc32(ascii((host, numbers)).encode()):08x}"


def _mark(path: str, place: str) -> None:
    if sys.platform == "linux" and not _is_special(path):
        with contextlib.suppress(OSError):  # the file system has no extended attributes
            os.setxattr(path, _PLACE, place.encode())


def _marked_place(path: str) -> str:
    if sys.platform == "linux" and not _is_special(path):
        with contextlib.suppress(OSError, ValueError):
            return bytes.fromhex(os.getxattr(path, _PLACE).decode()).hex()
    return ""


@contextlib.contextmanager
def _claim(path: str) -> Iterator[bool]:
    """Making a file that must not exist is atomic even on shared file systems without locks."""
    with contextlib.ExitStack() as release:
        is_first = True
        try:
            if not _is_special(path):
                os.close(os.open(_claim_for(path), os.O_CREAT | os.O_EXCL))
                release.callback(_remove, _claim_for(path))
        except OSError as error:  # any other is for the writing to report
            is_first = not isinstance(error, FileExistsError)
        yield is_first


def _with_label(path: str, label: str) -> str:
    stem, suffix = os.path.splitext(path)
    return path if _is_special(path) else f"{stem}.{label}{suffix}"


def _is_special(path: str) -> bool:
    from ndprof.model.output import is_stream

    return os.path.isdir(path) or is_stream(path)


def _version(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def _claim_for(path: str) -> str:
    folder, name = os.path.split(os.path.realpath(path))
    return os.path.join(folder, f".{name}.claim")


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
