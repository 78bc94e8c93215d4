"""The PROGRAM of a command line: a script, `-m MODULE`, `-c CODE` or a command on the PATH."""

# ruff: noqa: PTH110, PTH123  (pathlib is slow to import)

import argparse
import os
import sys

from ndprof.commands import UsageError

#: Enough of a command's file to hold its `#!` line, or pip's shell lines in place of a long one.
_HEAD_BYTES = 4096


def add_program_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (SCRIPT | -m MODULE | -c CODE) [ARGS ...]"
    parser.epilog = "Options go before the program. Whatever follows its name is the program's."
    rest = argparse.REMAINDER
    parser.add_argument(
        "script",
        nargs=rest,
        metavar="SCRIPT",
        help="a file, folder or zip file, or a Python command on the PATH",
    )
    parser.add_argument("-m", nargs=rest, action=_Program, help="run a module, named next")
    parser.add_argument("-c", nargs=rest, action=_Program, help="run the code that follows")
    parser.set_defaults(program=[])


def take_program(args: argparse.Namespace) -> list[str]:
    """Remove the program from `args`, and return it as the arguments for `python`."""
    program: list[str] = [*vars(args).pop("program"), *vars(args).pop("script")]
    if program[:1] == ["--"] and not (program[1:] and program[1].startswith("-")):
        del program[0]
    if not program:
        raise UsageError("name a script, or give -m MODULE or -c CODE")
    if is_missing(program):
        program[0] = _console_script(program[0]) or program[0]
    return program


def is_missing(program: list[str]) -> bool:
    """Whether it names a script that does not exist."""
    return not (program[0].startswith("-") or os.path.exists(program[0]))


def _console_script(name: str) -> str | None:
    import shutil
    import zipfile

    if not (path := shutil.which(name)):
        return None
    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return path  # Python has its own words for this
    first, second, *_ = [*head.splitlines(), b"", b""]
    is_script = first.startswith(b"#!") and (b"python" in first or second.startswith(b"'''exec'"))
    # On Windows it is a launcher with a zip file at its end, which Python can run.
    if is_script or zipfile.is_zipfile(path):
        return path
    if name.startswith("python"):
        raise UsageError(f"leave out {name!r}: the program follows ndprof's options directly")
    raise UsageError(f"there is no file {name!r}, and the command {path} is not a Python script")


class _Program(argparse.Action):
    """Takes `-m` or `-c` and the rest of the line."""

    def __call__(
        self, parser: object, args: argparse.Namespace, words: object, flag: str | None = None
    ) -> None:
        assert isinstance(words, list)
        if not words:
            raise argparse.ArgumentError(self, "expected one argument")
        # After `-mname`, argparse would take the program's options for ours.
        if len(words) == 1 and f"{flag}{words[0]}" in sys.argv:
            raise argparse.ArgumentError(self, "needs a space after it")
        args.program = [flag, *words]
