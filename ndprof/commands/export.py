"""Convert a saved profile for another tool."""

import argparse
import os
import sys

from ndprof.commands import UsageError, files, options
from ndprof.reports.exports import FORMATS, TABLES, WEIGHTS, ExportOptions, export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    defaults = ExportOptions()
    parser.add_argument("files", nargs="+", metavar="FILE", help="a profile; several are added up")
    parser.add_argument(
        "-f", "--format", required=True, choices=FORMATS, metavar="FORMAT", help="%(choices)s"
    )
    files.add_output_argument(parser)
    options.add_selection_arguments(parser)
    group = parser.add_argument_group("for some formats")
    group.add_argument("--table", choices=TABLES, help=f"csv (default: {defaults.table})")
    group.add_argument(
        "--weight", choices=WEIGHTS, help=f"folded and speedscope (default: {defaults.weight})"
    )
    group.add_argument(
        "--limit",
        type=options.row_limit,
        metavar="N",
        help=f"dot: the N largest flows, 0 for all (default: {defaults.limit})",
    )


@files.collector_paused()
def run(args: argparse.Namespace) -> int:
    from ndprof.reports.line_words import notes
    from ndprof.summaries.analysis import Analysis
    from ndprof.text.terminal import printable

    chosen = FORMATS[args.format]
    given = {
        name: value for name in ExportOptions._fields if (value := vars(args)[name]) is not None
    }
    if unused := [name for name in given if name not in chosen.options]:
        raise UsageError(f"--{unused[0]} does not apply to the format {args.format}")
    if args.format == "pstats" and args.output == files.STANDARD_OUTPUT and os.isatty(1):
        raise UsageError("pstats is a binary format; name a file with -o")
    files.check_output(args.output, args.files)
    analysis = Analysis(options.selected(files.load_profiles(args.files), args))
    files.write_output(args.output, export(analysis, args.format, ExportOptions(**given)))
    for note in notes(analysis.data):  # most formats have no place for them
        print(f"Note: {printable(note)}", file=sys.stderr)
    files.say_written(args.output, f"the {args.format} export", chosen.reader)
    return 0
