"""Keeps the ranks of a job from writing over each other's files, without importing MPI."""

# ruff: noqa: PTH108, PTH110, PTH113, PTH116, PTH118, PTH122  (pathlib is slow to import)

import contextlib
import os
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
    """Return what `write_own` needs to know of an output from the time that the run began."""
    _remove(_claim_for(path))  # left by a run that was killed as it wrote
    return _version(path)


def write_own(path: str, version: str, write: Callable[[str], object]) -> list[str]:
    """Call `write` with `path`, or with another name if another process wrote that meanwhile.

    Under a launcher that is not known, all ranks have the same `path`. Return what the user must
    be told, which is nothing if the name was free.
    """
    with _claim(path) as is_first:
        if _is_special(path) or (is_first and _version(path) in (version, "")):
            write(path)
            return []
    spare = _with_label(path, os.urandom(4).hex())
    write(spare)
    return [f"Another process wrote {path} during this run, so this one wrote {spare}."]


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
    return os.path.exists(path) and not os.path.isfile(path)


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
