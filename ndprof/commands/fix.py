"""Make a Python program faster: find patches, check them on its own data, and measure the gain.

The diff goes to standard output. No file is changed without --apply.
"""

import argparse
import importlib.util
import signal
import sys
import tempfile
from pathlib import Path

from ndprof.commands import UsageError, files, options
from ndprof.commands.program import add_program_arguments, is_missing, take_program
from ndprof.errors import NdprofError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ndprof.fixing.options import Options
    from ndprof.model.fixes import FixResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_program_arguments(parser)
    group = parser.add_argument_group("which patches")
    group.add_argument(
        "--assume",
        action="store_true",
        help="also those that need a fact about your data, such as no NaN; a comment states it",
    )
    group.add_argument(
        "--exact", action="store_true", help="only those whose results were the same to the bit"
    )
    group.add_argument("--numba", action="store_true", help="also those that compile with Numba")
    options.add_ignore_argument(group)
    group.add_argument(
        "--budget",
        type=options.amount,
        metavar="SECONDS",
        help="stop searching after about this long (default: 45, or seven runs of the program)",
    )
    group = parser.add_argument_group("where the results go")
    group.add_argument("--apply", action="store_true", help="write the patch to the files")
    group.add_argument("--json", action="store_true", help="write JSON for scripts, not the diff")
    group.add_argument("--html", metavar="OUT", help="also write a page for a pull request")


def run(args: argparse.Namespace) -> int:
    import json

    import msgspec

    from ndprof.reports.fix_text import fix_account

    words = take_program(args)
    if is_missing(words):
        raise NdprofError(f"there is no file {words[0]}")
    if args.html == files.STANDARD_OUTPUT:
        raise UsageError("--html needs a file, since the diff goes to standard output")
    if args.html is not None:
        files.check_output(args.html, words[:1])
    result = _fix(words, _options(args))
    print("\n" + fix_account(result), end="", file=sys.stderr, flush=True)
    output = json.dumps(msgspec.to_builtins(result), indent=2) + "\n" if args.json else result.diff
    files.write_output(files.STANDARD_OUTPUT, output.encode(errors="surrogateescape"))
    if args.html is not None:
        from ndprof.reports.html import fix_page

        options.write_page(args.html, fix_page(result))
    return 0


def _fix(words: list[str], chosen: "Options") -> "FixResult":
    from ndprof.fixing.applying import STOP_SIGNALS
    from ndprof.fixing.runs import Program
    from ndprof.fixing.session import Session

    for number in STOP_SIGNALS:  # so that the program is ended with us
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    _tell("The program will run several times, each time with all its side effects.")
    with tempfile.TemporaryDirectory(prefix="ndprof-", ignore_cleanup_errors=True) as scratch:
        session = None
        try:
            session = Session(Program(words, Path(scratch), _tell), chosen, _tell)
            return session.run()
        except KeyboardInterrupt:
            if session and session.has_applied:
                _tell("Stopped, after the patch was written.")
            else:
                _tell("Stopped. No source is changed.")
            raise


def _options(args: argparse.Namespace) -> "Options":
    from ndprof.fixing.options import Options
    from ndprof.rules.ignoring import ignored_by_project

    if args.numba and not importlib.util.find_spec("numba"):
        raise NdprofError("--numba needs Numba; install it with `pip install numba`")
    return Options(
        applies=args.apply,
        assume=args.assume,
        exact=args.exact,
        dependencies=["numba"] if args.numba else [],
        ignored=[*args.ignore, *ignored_by_project(str(Path.cwd()))],
        budget_seconds=args.budget,
    )


def _tell(line: str) -> None:
    print(f"ndprof: {line}", file=sys.stderr, flush=True)
