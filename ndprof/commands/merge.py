"""Add up saved profiles, such as those of MPI ranks or of repeated runs, in any order."""

import argparse

from ndprof.commands import files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="the profiles")
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="the file to write")
    parser.add_argument(
        "--no-sources", action="store_true", help="leave source lines and patches out"
    )


@files.collector_paused()
def run(args: argparse.Namespace) -> int:
    from ndprof.model.storage import to_bytes
    from ndprof.text.wording import counted

    files.check_output(args.output, args.files, for_profile=True)
    data = files.load_profiles(args.files)
    files.write_output(args.output, to_bytes(data, sources=not args.no_sources))
    what = f"the sum of {counted(len(args.files), 'profile')}"
    files.say_written(args.output, what, "ndprof report {0}")
    return 0
