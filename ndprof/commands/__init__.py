"""The `ndprof` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`.

Only the chosen module is imported, and it imports its work inside `run`, so help is quick.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

import ndprof
from ndprof.errors import NdprofError

COMMANDS = {
    "run": "run a Python program and report on its array ops",
    "fix": "make a Python program faster, with a patch that is checked and timed",
    "rules": "list the rules that findings come from, or explain one",
    "report": "print the dashboard of a saved profile",
    "diff": "compare two saved profiles",
    "merge": "add up saved profiles into one",
    "export": "convert a saved profile for another tool",
}
_FAILED = 1
#: What a shell reports for a command that SIGINT or SIGPIPE ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class UsageError(NdprofError):
    """Options that cannot be used as given. It is printed with the usage, and exits with 2."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default that of the process, and return its exit code."""
    words = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser(
        prog="ndprof",
        description="An op-level profiler for NumPy and pyopencl programs.",
        epilog="`ndprof fix script.py` makes a program faster, and `ndprof run script.py` shows "
        "where its time goes. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"ndprof {ndprof.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    name = parser.parse_args(words[:1]).command

    command = importlib.import_module(f"{__name__}.{name}")
    parser = argparse.ArgumentParser(
        prog=f"ndprof {name}", description=command.__doc__, allow_abbrev=False
    )
    command.add_arguments(parser)
    args = parser.parse_args(words[1:])
    try:
        status: int = command.run(args)
    except UsageError as error:
        parser.error(_one_line(error))
    except NdprofError as error:
        print(f"ndprof: error: {_one_line(error)}", file=sys.stderr)
        _drop_unwritable_output()
        return _FAILED
    except BrokenPipeError:
        _drop_unwritable_output()
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status


def _drop_unwritable_output() -> None:
    """Python flushes stdout once more on its way out, and would report the failure again."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _one_line(error: Exception) -> str:
    from ndprof.text.terminal import printable

    return printable(str(error))
