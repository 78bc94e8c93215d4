"""Compare two saved profiles: the ops, time, bytes and findings that were gained and lost."""

import argparse

from ndprof.commands import files, options
from ndprof.errors import NdprofError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="BEFORE", help="the earlier profile")
    parser.add_argument("after", metavar="AFTER", help="the later profile")
    files.add_output_argument(parser)
    options.add_selection_arguments(parser)
    options.add_layout_arguments(parser)


@files.collector_paused()
def run(args: argparse.Namespace) -> int:
    from ndprof.reports.diff_json import diff_json
    from ndprof.reports.diff_text import write_diff
    from ndprof.summaries.analysis import Analysis
    from ndprof.summaries.diff import diff

    def side(path: str) -> Analysis:
        data = files.load_profiles([path])
        try:
            return Analysis(options.selected(data, args))
        except NdprofError as error:
            raise NdprofError(f"{path}: {error}") from error

    layout = options.dashboard_options(args)
    options.check_outputs(args, [args.before, args.after])
    changes = diff(side(args.before), side(args.after))
    if args.html is not None:
        from pathlib import Path

        from ndprof.reports.html import diff_page

        names = Path(args.before).name, Path(args.after).name
        if names[0] == names[1]:
            names = args.before, args.after
        options.write_page(args.html, diff_page(changes, names))
    if options.wants_text(args):
        with files.text_output(args.output) as stream:
            if args.json:
                stream.write(diff_json(changes, limit=args.limit or None))
            else:
                write_diff(changes, stream, layout)
    return 0
