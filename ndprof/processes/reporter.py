"""The process that waits beside the program, saves its profile as it runs, and reports at its end.

It is forked before the program starts, so it has none of the program's mocks, threads or limits,
and it outlives a program that is killed. It is nobody's child and in a session of its own, so the
program's `wait` does not find it, and signals to the job pass it by.
"""

import contextlib
import gc
import importlib
import os
import sys
import time
from collections.abc import Callable

from ndprof.errors import NdprofError
from ndprof.processes.interrupts import Interrupts
from ndprof.processes.job import Job, open_channel

#: The profile is saved after this long, and then each time the run has doubled or at the longest
#: interval. With the agents' longest, that keeps it under 30 s old.
_FIRST_SAVE_SECONDS, _LONGEST_INTERVAL_SECONDS = 2.0, 10.0
#: How often to look whether the program has died, where its channel cannot tell.
_LOOK_SECONDS = 0.25
_CHUNK_BYTES = 2**20


def start_reporter(job: Job) -> None:
    """Fork the reporter, and put in `job` how to reach it."""
    try:
        job.channel, own_end = open_channel()
        if go_between := os.fork():
            os.close(own_end)
            with contextlib.suppress(ChildProcessError):  # SIGCHLD is ignored
                os.waitpid(go_between, 0)
            job.reporter = int(os.read(job.channel, 20))
            return
    except (OSError, ValueError) as error:
        raise NdprofError(f"cannot start the process that reports: {error}") from error
    try:
        os.setsid()
        if reporter := os.fork():
            os.write(own_end, str(reporter).encode())
        else:
            _serve(job, own_end)
    finally:
        os._exit(0)


def main() -> None:
    """A second reporter, for a program that has lost the first. Standard input is its channel."""
    job = Job.parse(sys.argv[1])
    job.saves, job.versions = False, {}  # the first may have written the files
    _serve(job, os.dup(0))


def _serve(job: Job, channel: int) -> None:
    import select

    _keep_only({channel, 2, *job.streams})
    if not sys.flags.safe_path:
        del sys.path[0]  # which may be the program's folder
    message = bytearray()
    listening = [channel]

    def has_ended() -> bool:
        ready, _, _ = select.select(listening, [], [], _LOOK_SECONDS)
        if ready and (chunk := os.read(channel, _CHUNK_BYTES)):
            message.extend(chunk)
            return False
        if ready:
            listening.clear()
        return bool(ready and message) or not reporter.program_is_running()

    try:
        reporter = Reporter(job)
        if not reporter.follow(has_ended, message):
            os.write(channel, b"\1")
    except OSError:  # nobody is waiting any more
        pass
    except Exception:
        sys.excepthook(*sys.exc_info())


def _keep_only(kept: set[int]) -> None:
    """A reader sees the end of the program's output only once every copy of it is closed."""
    null = os.open(os.devnull, os.O_RDWR)
    for number in {0, 1} - kept:
        os.dup2(null, number)
    listed = os.listdir("/dev/fd") if os.access("/dev/fd", os.R_OK) else ()  # noqa: PTH208
    for number in set(map(int, listed)) - kept - {0, 1}:
        with contextlib.suppress(OSError):
            os.close(number)


class Reporter:
    def __init__(self, job: Job) -> None:
        self._interrupts = Interrupts()
        gc.disable()  # tables hold no cycles
        from ndprof.processes.gathering import Gathering

        self._job = job
        self._gathering = Gathering(job.folder)
        self._writer = importlib.import_module(job.writer).Writer(job, self._interrupts)
        # Where that takes no time from the program, the report's modules load beside it.
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        if cores != 1:
            self._writer.prepare()

    def program_is_running(self) -> bool:
        from ndprof.processes.gathering import is_running

        return is_running(self._job.program)

    def follow(self, has_ended: Callable[[], bool], message: bytearray) -> bool:
        """Wait for the program's end, and report. Return whether every output was written.

        `has_ended` waits a moment, and gathers in `message` what the program sends.
        """
        from ndprof.processes.gathering import read_handover

        gathering = self._gathering
        try:
            started, due = time.monotonic(), _FIRST_SAVE_SECONDS
            while not has_ended():
                if self._job.saves and not message and (age := time.monotonic() - started) > due:
                    self._writer.save(gathering.total(None))
                    due = age + min(age, _LONGEST_INTERVAL_SECONDS)
                    gc.collect()
            _offer_to_the_oom_killer()
            own = read_handover(bytes(message))
            message.clear()
            if own or os.name != "posix":
                gathering.wait_for_children()
            data = gathering.total(own)
        finally:
            gathering.remove_folder()
        if own := own or gathering.own:
            os.environ.update(own.variables)
        succeeded: bool = self._writer.report(data, killed=not own)
        return succeeded


def _offer_to_the_oom_killer() -> None:
    """If replay exhausts the memory, Linux must not pick the program, which is still waiting."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:  # noqa: PTH123
        score.write("1000")
