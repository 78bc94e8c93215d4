"""Run a Python program as `python` would, and report on the array ops of all its processes."""

# ruff: noqa: PTH109, PTH118  (pathlib is slow to import)

import argparse
import os

from ndprof.commands import UsageError, options
from ndprof.commands.files import STANDARD_OUTPUT
from ndprof.commands.program import add_program_arguments, is_missing, take_program
from ndprof.processes import launch
from ndprof.processes.job import Job
from ndprof.processes.ranks import mpi_rank, rank_path, version_at_start

#: The arguments that name a file to write.
OUTPUTS = ("output", "report", "html")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_program_arguments(parser)
    group = parser.add_argument_group("where the results go")
    group.add_argument("-o", "--output", metavar="FILE", help="also save the profile")
    group.add_argument(
        "--no-sources",
        action="store_true",
        help="leave source lines and patches out of -o and --html",
    )
    where = group.add_mutually_exclusive_group()
    where.add_argument(
        "--report", metavar="OUT", help="a file for the report, or - for stdout (default: stderr)"
    )
    where.add_argument("-q", "--quiet", action="store_true", help="print no report")

    group = parser.add_argument_group("recording")
    group.add_argument("--no-children", action="store_true", help="do not profile child processes")
    group.add_argument(
        "--time-every-op",
        action="store_true",
        help="time every call, also of short ops that run many times",
    )
    group.add_argument("--events", action="store_true", help="keep a timeline for a Chrome trace")
    group.add_argument(
        "--panic",
        choices=("nan", "inf", "any"),
        help="raise at the first op whose output holds a NaN, an infinity, or either",
    )
    group.add_argument(
        "--panic-exempt",
        default="",
        metavar="MODULES",
        help="modules whose ops never panic, separated by commas",
    )
    group.add_argument(
        "--long-op-ms", type=options.amount, metavar="MS", help="warn when an op takes longer"
    )

    group = parser.add_argument_group(
        "measuring the fixes on made-up arrays, after the program has ended"
    )
    group.add_argument(
        "--replay-seconds",
        type=options.amount,
        default=2.0,
        metavar="S",
        help="the most time to spend (default: 2)",
    )
    group.add_argument(
        "--replay-mb",
        type=options.amount,
        default=512,
        metavar="MB",
        help="the most memory to use (default: 512)",
    )
    group.add_argument("--no-replay", action="store_true", help="estimate, and measure nothing")
    options.add_report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    program = take_program(args)
    options.ReportRequest(args)
    if args.panic_exempt and not args.panic:
        raise UsageError("--panic-exempt needs --panic")
    streams = _settle_outputs(args, program)
    if is_missing(program):
        # Python has its own words for this, and no empty profile should replace a good one.
        return launch.become(launch.python_command(program))
    capture = ("time_every_op", "events", "panic", "panic_exempt", "long_op_ms")
    job = Job(
        writer="ndprof.commands.run_report",
        request=vars(args),
        streams=streams,
        children=not args.no_children,
        versions={vars(args)[key]: version_at_start(vars(args)[key]) for key in args.names},
        saves=args.output is not None,
    )
    return launch.launch(program, {name: getattr(args, name) for name in capture}, job)


def _settle_outputs(args: argparse.Namespace, program: list[str]) -> list[int]:
    """Name each file in full, and check that it will do. Return the open streams among them."""
    streams = [1] if args.report == STANDARD_OUTPUT else []
    args.rank = mpi_rank()
    args.names = {}
    for key in OUTPUTS:
        name = getattr(args, key)
        if name is None or (key, name) == ("report", STANDARD_OUTPUT):
            continue
        if name == STANDARD_OUTPUT:
            raise UsageError(f"--{key} needs a file: standard output is the program's")
        from ndprof.model.output import check_writable, descriptor_of

        if (descriptor := descriptor_of(name)) is not None:
            streams.append(descriptor)
        own = name if args.rank is None else rank_path(name, args.rank)
        check_writable(own, inputs=program, for_profile=key == "output")
        path = os.path.join(os.getcwd(), own)
        if any(os.path.realpath(path) == os.path.realpath(getattr(args, k)) for k in args.names):
            raise UsageError(f"{name} is named for two outputs")
        args.names[key] = name
        setattr(args, key, path)
    return streams
