"""Replaces this process with a Python that runs the program, and that ndprof starts inside."""

import os
import sys
from collections.abc import Mapping, MutableMapping, Sequence

from ndprof.errors import NdprofError
from ndprof.processes import BOOT_FOLDER, CAPTURE_VARIABLE, FOLDER_VARIABLE, JOB_VARIABLE
from ndprof.processes.job import Job
from ndprof.processes.losses import LOG
from ndprof.unmocked import write_bytes

#: Python's own status for output that could not be written.
_OUTPUT_FAILED = 120


def launch(program: Sequence[str], capture: Mapping[str, object], job: Job) -> int:
    """Run `python *program` under the options `capture`. Only Windows returns, with the status."""
    from ndprof.processes.reporter import start_reporter

    command = python_command(program)
    withdraw_variables(os.environ)  # of a run around this one
    job.folder, job.program = _private_folder(), os.getpid()
    if os.name == "posix":
        start_reporter(job)
        os.set_inheritable(job.channel, True)
    path = os.environ.get("PYTHONPATH")
    variables = {
        "PYTHONPATH": BOOT_FOLDER + (os.pathsep + path if path else ""),
        CAPTURE_VARIABLE: ascii(capture),
        FOLDER_VARIABLE: job.folder,
        JOB_VARIABLE: str(job),
    }
    if os.name != "posix":
        return _run_and_report(command, variables, job)
    os.environ.update(variables)
    return become(command)


def _run_and_report(command: Sequence[str], variables: Mapping[str, str], job: Job) -> int:
    """Windows cannot fork, and there this process stays as the program's parent."""
    import subprocess

    from ndprof.processes.reporter import Reporter

    def has_ended() -> bool:
        try:
            process.wait(1)
        except subprocess.TimeoutExpired:
            return False
        return True

    with subprocess.Popen(command, env={**os.environ, **variables}) as process:
        succeeded = Reporter(job).follow(has_ended, bytearray())
        return _signed(process.wait()) if succeeded else _OUTPUT_FAILED


def _private_folder() -> str:
    import tempfile

    try:
        folder = os.path.abspath(tempfile.mkdtemp(prefix="ndprof-"))  # noqa: PTH100
        write_bytes(f"{folder}{os.sep}{LOG}", b"\n")
    except OSError as error:
        raise NdprofError(
            f"cannot make a temporary folder: {error.strerror}; set TMPDIR"
        ) from error
    return folder


def withdraw_variables(environment: MutableMapping[str, str]) -> None:
    """Leave an environment as it was before `launch`."""
    for name in (CAPTURE_VARIABLE, FOLDER_VARIABLE):
        environment.pop(name, None)
    first, _, rest = environment.get("PYTHONPATH", "").partition(os.pathsep)
    if first == BOOT_FOLDER and rest:
        environment["PYTHONPATH"] = rest
    elif first == BOOT_FOLDER:
        del environment["PYTHONPATH"]


def python_command(program: Sequence[str]) -> list[str]:
    """Return the command line, with the options that `python ... -m ndprof` was given."""
    *options, last = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1] or [""]
    if last == "ndprof" and options and options[-1].startswith("-") and options[-1].endswith("m"):
        last = options.pop() + last
    if not (last.startswith("-") and last.endswith("mndprof")):
        return [sys.executable, *program]
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise NdprofError("python's -I, -E and -S keep ndprof out of the program; run without them")
    joined = last.removesuffix("mndprof")  # as in -um
    return [sys.executable, *options, *([joined] if joined != "-" else []), *program]


def become(command: Sequence[str]) -> int:
    if os.name == "posix":
        # Python set this itself, on finding the C locale. The next one must find that too.
        asked_for_utf8 = "utf8" in sys._xoptions or os.environ.get("PYTHONUTF8")
        coerced = sys.flags.utf8_mode and not asked_for_utf8 and sys.version_info < (3, 15)
        if coerced and os.environ.get("LC_CTYPE", "").endswith("UTF-8"):
            os.environ["LC_CTYPE"] = "C"
        os.execv(command[0], list(command))
    # On Windows, `exec` would give the shell its prompt back at once.
    import signal
    import subprocess

    with subprocess.Popen(command) as process:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the program gets Ctrl-C too
        return _signed(process.wait())


def _signed(status: int) -> int:
    """Windows gives 32 bits, as 0xC000013A for Ctrl-C, and `sys.exit` takes them only signed."""
    return status - 2**32 if status >= 2**31 else status
