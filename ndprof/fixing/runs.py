"""Runs the user's program, as it is or with other text for some files, and keeps its output."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ndprof.errors import NdprofError
from ndprof.model import storage
from ndprof.model.data import ProfileData
from ndprof.processes.launch import python_command
from ndprof.processes.overlay import overlay_variables

#: The text of files, by their real paths.
Contents = Mapping[str, bytes]

#: Of a longer output, only the start is compared.
_MOST_OUTPUT_BYTES = 8 * 2**20
_CHUNK_BYTES = 2**16
#: A run counts as hanging after so many times the first one's wall time, plus this long.
_HANG_RATIO, _HANG_SECONDS = 5, 10.0
#: How long a process that the program left behind may keep its output open.
_STRAGGLER_SECONDS = 2.0
#: The last exception in a traceback. Its message may quote the program's values.
_EXCEPTION = re.compile(rb"^Traceback .*\n(?:\s.*\n)*([\w.]+)", re.MULTILINE)


class ProgramError(NdprofError):
    """The program cannot be run to its end."""


@dataclass(frozen=True)
class Run:
    #: None if it was stopped for taking too long.
    status: int | None
    stdout: bytes
    stderr: bytes
    #: As `time.time` gives it.
    started: float
    wall_seconds: float
    processor_seconds: float
    system_seconds: float
    peak_bytes: int
    page_faults: int = 0

    @property
    def seconds(self) -> float:
        """Its length, without the time for which other programs held it up."""
        return min(self.wall_seconds, self.processor_seconds)

    @property
    def exception(self) -> str:
        return b"".join(_EXCEPTION.findall(self.stderr)[-1:]).decode()

    @property
    def failure(self) -> str:
        """How it ended, as in "it ends with ..."."""
        if self.status is not None and self.status < 0:
            return f"signal {-self.status}"
        return self.exception or f"status {self.status}"


class Program:
    def __init__(self, words: Sequence[str], scratch: Path, progress: Callable[[str], None]):
        """`words` are the arguments for `python`."""
        self.words = list(words)
        self.runs = 0
        #: The text whose results are in the program's output files.
        self.last_contents: Contents = {}
        self.scratch = scratch
        self._progress = progress
        self._input = _Input()
        self._limit_seconds = threading.TIMEOUT_MAX

    @property
    def is_pytest(self) -> bool:
        first = self.words[1] if self.words[0] == "-m" else Path(self.words[0]).name
        return first in ("pytest", "py.test", "pytest.exe")

    def run(
        self,
        purpose: str,
        contents: Contents,
        *,
        variables: Mapping[str, str] | None = None,
        extra_seconds: float = 0,
    ) -> Run:
        """`extra_seconds` are what `contents` may add before the run counts as hanging."""
        return self._run(purpose, python_command(self.words), contents, variables, extra_seconds)

    def profile(self, purpose: str, contents: Contents) -> tuple[Run, ProfileData | None]:
        path = self.scratch / f"profile-{self.runs}"
        python, *words = python_command(self.words)
        command = [python, "-P", "-m", "ndprof.fixing.profiling", str(path), *words]
        run = self._run(purpose, command, contents)
        return run, storage.load(path) if path.exists() else None

    def _run(
        self,
        purpose: str,
        command: Sequence[str],
        contents: Contents,
        variables: Mapping[str, str] | None = None,
        extra_seconds: float = 0,
    ) -> Run:
        self.runs, self.last_contents = self.runs + 1, contents
        self._progress(f"run {self.runs}: {purpose}")
        overlay = {}
        if contents:
            overlay = overlay_variables(contents, str(self.scratch / "overlay"))
            # Nothing that is compiled from other text may stay beside the user's files.
            overlay["NUMBA_CACHE_DIR"] = str(self.scratch / "numba")
        pipe, date, started = subprocess.PIPE, time.time(), time.perf_counter()
        # A session of its own has no terminal to wait for, and can be ended with all its children.
        process = subprocess.Popen(
            command,
            env={**os.environ, **overlay, **(variables or {})},
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            bufsize=0,
            start_new_session=True,
        )
        outputs = bytearray(), bytearray()
        with _ended_after(process, self._limit_seconds + extra_seconds) as overdue:
            _in_background(self._input.feed, process.stdin)
            streams = zip((process.stdout, process.stderr), outputs, strict=True)
            readers = [_in_background(_read, *each) for each in streams]
            usage = _wait(process)
            wall = time.perf_counter() - started
            for reader in readers:
                reader.join(_STRAGGLER_SECONDS)
        if self.runs == 1:
            self._limit_seconds = _HANG_RATIO * wall + _HANG_SECONDS
        status = None if overdue.is_set() else process.returncode
        stdout, stderr = map(bytes, outputs)
        return Run(status, stdout, stderr, date, wall, *(usage or (wall, 0, 0)))


class _Input:
    """Our own standard input, which every run gets from its start. A terminal's is left alone."""

    def __init__(self) -> None:
        self._chunks = [] if sys.stdin and not os.isatty(0) else [b""]
        self._reading = threading.Lock()

    def feed(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:
            position = 0
            while chunk := self._chunk(position):
                pipe.write(chunk)
                position += 1

    def _chunk(self, position: int) -> bytes:
        # Only as it is asked for: the input may never end, and most programs read none.
        if position == len(self._chunks):
            with self._reading:
                if position == len(self._chunks):
                    self._chunks.append(os.read(0, _CHUNK_BYTES))
        return self._chunks[position]


def _in_background(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _read(pipe: IO[bytes], output: bytearray) -> None:
    with pipe:
        while chunk := pipe.read(_CHUNK_BYTES):
            output += chunk[: _MOST_OUTPUT_BYTES - len(output)]


@contextlib.contextmanager
def _ended_after(process: subprocess.Popen[bytes], seconds: float) -> Iterator[threading.Event]:
    """End a process and its children on leaving, or once it is overdue, which the event tells."""
    overdue = threading.Event()

    def end() -> None:
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)

    def expire() -> None:
        overdue.set()
        end()

    timer = threading.Timer(seconds, expire)
    try:
        timer.start()
        yield overdue
    finally:
        timer.cancel()
        end()
        process.wait()


def _wait(process: subprocess.Popen[bytes]) -> tuple[float, float, int, int] | None:
    """Return its processor time, the system's part of that, its peak of memory and its faults."""
    if sys.platform == "win32":
        process.wait()
        return None
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_utime + usage.ru_stime, usage.ru_stime, usage.ru_maxrss * unit, usage.ru_minflt
