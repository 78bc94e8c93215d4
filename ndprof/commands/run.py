"""Run a Python program as `python` would, and report on the array ops of all its processes."""

# ruff: noqa: PTH109, PTH110, PTH118  (pathlib is slow to import)

import argparse
import os
import sys

from ndprof.commands import UsageError, options
from ndprof.processes import launch
from ndprof.processes.ranks import mpi_rank, rank_path, version_at_start

#: The arguments that name a file to write.
OUTPUTS = ("output", "report", "html")
STANDARD_OUTPUT = "-"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (SCRIPT | -m MODULE | -c CODE) [ARGS ...]"
    parser.epilog = "Options go before the program. Whatever follows its name is the program's."
    rest = argparse.REMAINDER
    parser.add_argument("script", nargs=rest, metavar="SCRIPT", help="a file, folder or zip file")
    parser.add_argument("-m", nargs=rest, action=_Program, help="run a module, named next")
    parser.add_argument("-c", nargs=rest, action=_Program, help="run the code that follows")
    parser.set_defaults(program=[])

    group = parser.add_argument_group("where the results go")
    group.add_argument("-o", "--output", metavar="FILE", help="also save the profile")
    group.add_argument(
        "--no-sources", action="store_true", help="leave source lines out of it, and of --html"
    )
    where = group.add_mutually_exclusive_group()
    where.add_argument(
        "--report", metavar="OUT", help="a file for the report, or - for stdout (default: stderr)"
    )
    where.add_argument("-q", "--quiet", action="store_true", help="print no report")

    group = parser.add_argument_group("recording")
    group.add_argument("--no-children", action="store_true", help="leave child processes alone")
    group.add_argument(
        "--time-every-op", action="store_true", help="do not sample the time of hot, tiny ops"
    )
    group.add_argument("--events", action="store_true", help="keep a timeline for a Chrome trace")
    group.add_argument(
        "--panic", choices=("nan", "inf", "any"), help="raise at the first op that makes one"
    )
    group.add_argument(
        "--panic-exempt",
        default="",
        metavar="MODULES",
        help="modules that may, with commas between",
    )
    group.add_argument(
        "--long-op-ms", type=_amount, metavar="MS", help="warn when an op takes longer"
    )

    group = parser.add_argument_group("pricing the findings, after the program has ended")
    group.add_argument(
        "--replay-seconds", type=_amount, default=2.0, metavar="S", help="default: 2"
    )
    group.add_argument("--replay-mb", type=_amount, default=512, metavar="MB", help="default: 512")
    group.add_argument("--no-replay", action="store_true", help="estimate, and measure nothing")
    options.add_report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    program = _take_program(args)
    options.ReportRequest(args)
    if args.panic_exempt and not args.panic:
        raise UsageError("--panic-exempt needs --panic")
    _settle_outputs(args, program)
    if not (program[0].startswith("-") or os.path.exists(program[0])):
        # Python has its own words for this, and no empty profile should replace a good one.
        return launch.become(launch.python_command(program))
    capture = ("time_every_op", "events", "panic", "panic_exempt", "long_op_ms")
    return launch.launch(
        program,
        {name: getattr(args, name) for name in capture},
        "ndprof.commands.run_report",
        vars(args),
        children=not args.no_children,
        uses_stdout=args.report == STANDARD_OUTPUT,
    )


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


def _amount(text: str) -> float:
    try:
        if 0 <= float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"needs a number, 0 or more: {text!r}")


def _take_program(args: argparse.Namespace) -> list[str]:
    """Return the arguments for `python`, and keep them out of the environment."""
    program: list[str] = [*vars(args).pop("program"), *vars(args).pop("script")]
    if program[:1] == ["--"] and not (program[1:] and program[1].startswith("-")):
        del program[0]
    if not program:
        raise UsageError("name a script, or give -m MODULE or -c CODE")
    return program


def _settle_outputs(args: argparse.Namespace, program: list[str]) -> None:
    """Name each file in full, as the program may change directory, and check that it will do."""
    args.rank = mpi_rank()
    args.names, args.versions = {}, {}
    for key in OUTPUTS:
        name = getattr(args, key)
        if name is None or (key, name) == ("report", STANDARD_OUTPUT):
            continue
        if name == STANDARD_OUTPUT:
            raise UsageError(f"--{key} needs a file: standard output is the program's")
        from ndprof.model.output import check_writable

        own = name if args.rank is None else rank_path(name, args.rank)
        check_writable(own, inputs=program, for_profile=key == "output")
        path = os.path.join(os.getcwd(), own)
        if any(os.path.realpath(path) == os.path.realpath(getattr(args, k)) for k in args.names):
            raise UsageError(f"{name} is named for two outputs")
        args.names[key], args.versions[key] = name, version_at_start(path)
        setattr(args, key, path)
