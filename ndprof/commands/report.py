"""Print the dashboard of a saved profile. It needs neither the program nor NumPy."""

import argparse

from ndprof.commands import files, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a profile; several are added up")
    files.add_output_argument(parser)
    options.add_report_arguments(parser)


@files.collector_paused()
def run(args: argparse.Namespace) -> int:
    from ndprof.summaries.analysis import Analysis

    request = options.ReportRequest(args)
    options.check_outputs(args, args.files)
    analysis = Analysis(files.load_profiles(args.files))
    if args.html is not None:
        options.write_page(args.html, request.page(analysis))
    if options.wants_text(args):
        with files.text_output(args.output) as stream:
            request.write(analysis, stream)
    return 0
